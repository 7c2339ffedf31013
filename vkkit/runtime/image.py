"""Images that users make, fill and read back."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vkkit.errors import RecordingError, suggestion
from vkkit.runtime.array import Array, allocate, as_bytes, host_array, upload, view_of
from vkkit.runtime.execute import context, poison, selection, stream, transfer
from vkkit.runtime.execute.commands import Copy, Reset, Span
from vkkit.runtime.execute.program import start_untraced
from vkkit.runtime.operators import received, without_loss
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.formats import BY_VULKAN_NAME, FORMATS, Format
from vkkit.runtime.vulkan.image import FILTERS, WRAPS, Sampling
from vkkit.runtime.vulkan.image import Image as BareImage


class Image(BareImage):
    """Texels on a device, as [H, W, C] or [D, H, W, C]. Make one with `vkkit.image`.

    `shape` and `dtype` are those of `numpy()`. `format`, `filter` and `wrap` say how a shader sees it.
    """

    def __init__(self, device: Device, shape: tuple[int, ...], texel: Format, sampling: Sampling) -> None:
        now = context.current()
        if now.collector and now.collector.files:
            raise RecordingError("An image has memory of its own, so making one cannot be part of a plan.")
        depth, (height, width) = (shape[0], shape[1:3]) if len(shape) == 4 else (None, shape[:2])
        super().__init__(device, width, height, texel.vulkan, depth=depth, sampling=sampling)
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)
        self.filter, self.wrap = sampling
        if now.collector:
            now.collector.made.append(self.storage)

    def __repr__(self) -> str:
        return f"<Image {self.format}{list(self.shape)}, {self.filter}, {self.wrap}, on {self.device.name}>"

    def numpy(self) -> np.ndarray:
        """A copy on the host, as it lies in memory: rgba8 gives uint8. Waits for the work that makes it."""
        stream.before_readback("An image's numpy()", "Read it after the block, or pass the image itself on.")
        return transfer.contents(self).view(self.dtype).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("An image lives on the device, so NumPy cannot have it without a copy.")
        return np.asarray(self.numpy(), dtype)

    def array(self) -> Array:
        """The same as an Array, copied on the device."""
        result = allocate(self.device, self.shape, self.dtype)
        stream.emit(self.device, Copy(self, result))
        return result

    def write(self, data: ArrayLike | Array | Image) -> None:
        """Replaces the texels with as many, which convert without loss. Floats may go to a normalised format too."""
        source = _data(data)
        if isinstance(source, np.ndarray):  # Python's numbers have no width of their own
            source = _converted(data if isinstance(data, list | tuple) else source, self.texel, asked=False)
        if source.shape != self.shape:
            raise ValueError(f"Cannot write data of shape {source.shape} to an image of shape {self.shape}.")
        if isinstance(source, np.ndarray):
            source = upload(self.device, source) if context.current().collector else _staged(self.device, source)
        else:
            _require_fit(source, self.texel)
            selection.device_of([self.device, source.device])
        if source is not self:
            self.guard = None
            stream.emit(self.device, Copy(source, self))
        if self.initial is not None:  # a recording made it, and its runs start from the present contents from now on
            stream.emit(self.device, Copy(self, Span(self.initial, self.nbytes)))

    def empty_like(self) -> Image:
        """A new image like this one, whose texels are whatever the memory held."""
        return _unwritten(self._another())

    def copy(self) -> Image:
        """The same texels in memory of their own."""
        result = self._another()
        stream.emit(self.device, Copy(self, result))
        return result

    __copy__ = copy

    def __deepcopy__(self, memo: dict[Any, Any]) -> Image:
        return memo[self] if self in memo else self.copy()  # as an Array looks for its storage

    def _another(self) -> Image:
        return Image(self.device, self.shape, self.texel, self.sampling)


def image(
    data: ArrayLike | Array | Image, format: str | None = None, filter: str = "nearest", wrap: str = "clamp"
) -> Image:
    """A copy of `data` as an image, which a kernel binds as a storage or a sampled one.

    data: [H, W], [H, W, C] or [D, H, W, C], with 1, 2 or 4 channels. A tuple of sizes gives an unwritten image.
    format: GLSL's name, such as "rgba16f" or "r32ui". By default it follows from the data, and uint8 is "rgba8".
        Host data is converted to it. Floats for a normalised format are from 0 to 1.
    filter: "nearest" or "linear".
    wrap: what a sampler finds outside the image: "clamp", "repeat", "mirror", or "border", which is zero.
    """
    for name, value, choices in ("filter", filter, FILTERS), ("wrap", wrap, WRAPS):
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"image: {name} is one of {', '.join(map(repr, choices))}; got {value!r}.")
    device, sampling = selection.device(), Sampling(filter, wrap)
    if isinstance(data, tuple) and all(isinstance(size, int | np.integer) for size in data):
        shape = tuple(map(operator.index, data))
        return _unwritten(Image(device, shape, _format(shape, np.dtype(np.float32), format), sampling))
    source = _data(data)
    texel = _format(source.shape, source.dtype, format or getattr(source, "format", None))
    if isinstance(source, np.ndarray):
        source = _converted(source, texel, asked=True)
        result = Image(device, source.shape, texel, sampling)
        start_untraced(device, Copy(_staged(device, source), result))  # at once, as an array's upload is
        if context.current().collector:
            stream.emit(device, Reset(result, zeroed=False))
        return result
    _require_fit(source, texel)
    result = Image(source.device, source.shape, texel, sampling)
    stream.emit(source.device, Copy(source, result))
    return result


def _unwritten(new: Image) -> Image:
    if context.current().guards:
        start_untraced(new.device, *poison.poisoning(new))
    return new


def _staged(device: Device, values: np.ndarray) -> Span:
    rows = Span(device.pool.allocate(values.nbytes), values.nbytes)
    transfer.upload(as_bytes(values), rows.storage)
    return rows


def _data(data: Any) -> Any:
    """An Image, an Array whose length the host knows, or a NumPy array."""
    data = received(data)
    if isinstance(data, Array):
        rows = view_of(data, data.shape)
        return rows.copy() if rows.start % 16 else rows  # Vulkan copies from a multiple of the texel's size
    return data if isinstance(data, Image) else host_array(data)


def _format(shape: tuple[int, ...], dtype: np.dtype, name: str | None) -> Format:
    if not 2 <= len(shape) <= 4 or min(shape) < 1:
        raise ValueError(f"An image is [H, W], [H, W, C] or [D, H, W, C], and has texels; got {list(shape)}.")
    channels = shape[-1] if len(shape) > 2 else 1
    if channels not in (1, 2, 4):
        advice = "Add a fourth, as np.dstack does." if channels == 3 else "For a volume, add an axis: x[..., None]."
        raise ValueError(f"An image has 1, 2 or 4 channels; got {channels}, in {list(shape)}. {advice}")
    if name is None:
        for one in FORMATS.values():
            if (one.channels, one.dtype) == (channels, dtype):
                return one
        raise TypeError(f"No image holds {dtype}. Convert the data, or give a format such as '{'rgba'[:channels]}32f'.")
    texel = FORMATS.get(name) or BY_VULKAN_NAME.get(name) if isinstance(name, str) else None
    if texel is None:
        raise ValueError(f"image: {name!r} is not a format such as 'rgba8' or 'r32f'.{suggestion(name, FORMATS)}")
    if texel.channels != channels:
        raise ValueError(f"The format {name} has {texel.channels} channels, but {list(shape)} has {channels}.")
    return texel


def _require_fit(source: Array | Image, texel: Format) -> None:
    if source.dtype != texel.dtype:
        raise TypeError(f"{texel.name} holds {texel.dtype}, but {source!r} does not. Only host data is converted.")


def _converted(data: Any, texel: Format, asked: bool) -> np.ndarray:
    """Where the format was `asked` for, floats may be rounded to it."""
    values = host_array(data)
    if values.dtype.kind == "f" and texel.normalized:
        least = 0 if texel.dtype.kind == "u" else -1
        if not np.all((values >= least) & (values <= 1)):
            raise ValueError(f"Floats for {texel.name} are from {least} to 1. Clip them, or pass {texel.dtype}.")
        values = values.astype(np.float64)
        if texel.name.endswith("srgb"):  # a sampler decodes all but alpha
            colors = values[..., :3] if texel.channels == 4 else values
            colors[...] = np.where(colors <= 0.0031308, 12.92 * colors, 1.055 * colors ** (1 / 2.4) - 0.055)
        return np.asarray(np.rint(values * np.iinfo(texel.dtype).max), texel.dtype)
    if asked and texel.dtype.kind == "f" and values.dtype.kind in "biuf" and values.dtype != texel.dtype:
        with np.errstate(over="ignore"):
            rounded = values.astype(texel.dtype)
        if np.array_equal(np.isfinite(rounded), np.isfinite(values)):
            return rounded
    return without_loss(data, texel.dtype)
