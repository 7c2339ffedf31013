"""Checks a call's arguments against what the shader declares, and packs its push constants."""

import contextlib
import dataclasses
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.runtime.array import Array, host_array, upload
from vkkit.runtime.compile.interface import Binding, Type
from vkkit.runtime.compile.packing import pack_into
from vkkit.runtime.execute.commands import Pointers
from vkkit.runtime.naming import Naming
from vkkit.runtime.vulkan.descriptors import RANGE_LIMITS
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.formats import SPIRV_NAMES
from vkkit.runtime.vulkan.image import Image

_NUMBERS = {"f": "floats", "i": "signed integers", "u": "unsigned integers"}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _fields(dtype: np.dtype, at: int = 0) -> Iterator[tuple[int, np.dtype]]:
    """The offset and type of each number in a NumPy record."""
    for start in range(at, at + dtype.itemsize, dtype.base.itemsize):
        if dtype.base.fields is None:
            yield start, dtype.base
        for field, offset, *_ in (dtype.base.fields or {}).values():
            yield from _fields(field, start + offset)


class _Buffer:
    """What an array must be like to stand for a buffer block."""

    def __init__(self, kernel: str, name: str, type_: Type, device: Device, kind: str = "reference") -> None:
        self._what, self._type, self._device = f"{kernel}: '{name}'", type_, device
        self._uniform, self._least_bytes = kind == "uniform", type_.nbytes
        self._range = device.limits[RANGE_LIMITS[kind]] if kind in RANGE_LIMITS else None
        self._accepted: Any = None  # the type and shape of the last array that passed
        self._dtypes = {leaf.scalar for leaf in type_.leaves()}
        self._takes_bytes = len(self._dtypes) > 1  # as quantised weights come
        # Where the block is just an array without a size: what one element holds, and whether it has gaps.
        (_, first), *others = type_.members.values() or [(0, Type())]
        self._stride = first.strides[0] if not others and first.shape[:1] == (0,) else 0
        self._element = set(first.scalars()) if self._stride else set()
        self._padded = sum(dtype.itemsize for _, dtype in self._element) < self._stride

    def checked(self, value: Any) -> Array:
        if type(value) is Array and (value.dtype, value.full_shape) == self._accepted:
            return value
        what = self._what
        if self._uniform and not isinstance(value, Array):
            value = self._packed(value, what)
        elif isinstance(value, np.ndarray) and self._type.readonly:
            value = upload(self._device, host_array(value))
        if not isinstance(value, Array):
            raise TypeError(f"{what} is a buffer and needs a vkkit.array(...), not {type(value).__name__}.")
        if value.dtype.names:
            self._check_records(value.dtype, what)
        elif value.dtype == np.uint8 and self._takes_bytes and value.nbytes % (self._stride or 1) == 0:
            pass
        elif value.dtype not in self._dtypes and not (value.dtype == bool and np.dtype("u1") in self._dtypes):
            holds = " and ".join(sorted(map(str, self._dtypes)))
            raise TypeError(
                f"{what} holds {holds} in the shader, but the array is {value.dtype}. "
                "Convert the data, or use .view(dtype) to pass its bits."
            )
        elif self._padded and value.nbytes // max(value.capacity, 1) % self._stride:
            raise TypeError(
                f"{what} pads each element to {self._stride} bytes, as vec3 and std140 do, but the array's rows are "
                f"{value.nbytes // value.capacity}. Use layout(scalar), or pad the rows."
            )
        if value.nbytes < self._least_bytes:
            raise ValueError(f"{what} needs at least {self._least_bytes} bytes, but the array has {value.nbytes}.")
        if self._range is not None and value.nbytes > self._range:
            raise UnsupportedError(
                f"{what} is {value.nbytes:,} bytes, past this device's range of {self._range:,} for a binding. "
                "Pass it as a buffer reference instead."
            )
        self._accepted = value.dtype, value.full_shape
        return value

    def _check_records(self, dtype: np.dtype, what: str) -> None:
        if self._stride and (dtype.itemsize != self._stride or not self._element <= set(_fields(dtype))):
            layout = ", ".join(f"{scalar} at {offset}" for offset, scalar in sorted(self._element))
            raise TypeError(f"{what} has elements of {self._stride} bytes ({layout}), which {dtype} does not match.")

    def _packed(self, value: Any, what: str) -> Array:
        """A uniform block takes host values as push constants do."""
        data = bytearray(self._least_bytes)
        pack_into(data, 0, self._type, value, what)
        return upload(self._device, np.frombuffer(data, np.dtype([("bytes", "u1")])))


class _SharedBuffer:
    """Blocks that share a binding. An array that can stand for any of them will do."""

    def __init__(self, views: list[_Buffer]) -> None:
        self._views = views

    def checked(self, value: Any) -> Array:
        first, *others = self._views
        try:
            return first.checked(value)
        except TypeError:
            for view in others:
                with contextlib.suppress(TypeError, ValueError):
                    return view.checked(value)
            raise


class _Image:
    """What an image must be like to stand for a binding."""

    def __init__(self, kernel: str, binding: Binding) -> None:
        self._what, self._wanted = f"{kernel}: '{binding.name}'", binding.image
        self._stores = binding.kind == "image"

    def checked(self, value: Any) -> Image:
        what, wanted = self._what, self._wanted
        if not isinstance(value, Image):
            raise TypeError(f"{what} needs a vkkit.image(...), not {type(value).__name__}.")
        if wanted is None:  # a sampler, which takes only the image's filter and wrap
            return value
        if value.dimensions != wanted.dimensions:
            shape = "[D, H, W, C]" if wanted.dimensions == 3 else "[H, W] or [H, W, C]"
            raise TypeError(f"{what} is a {wanted.dimensions}-D image in the shader, so {shape}; got {value!r}.")
        if self._stores and wanted.format and (format := SPIRV_NAMES.get(wanted.format)) != value.format:
            raise TypeError(
                f"{what} is {format} in the shader, but the image is {value.format}. Pass format='{format}'."
            )
        if value.texel.numbers != wanted.numbers:
            holds, gives = _NUMBERS[wanted.numbers], _NUMBERS[value.texel.numbers]
            raise TypeError(
                f"{what} holds {holds} in the shader, but {value.format} gives {gives}. Choose another format."
            )
        if self._stores and "STORAGE" not in value.usage:
            raise UnsupportedError(
                f"{what} is a storage image, and {value.device.name} can only sample {value.format}."
            )
        return value


def _checker(kernel: str, binding: Binding, device: Device) -> _Buffer | _SharedBuffer | _Image:
    if binding.kind not in RANGE_LIMITS:
        return _Image(kernel, binding)
    types = [dataclasses.replace(one, readonly=binding.type.readonly) for one in (binding.type, *binding.views)]
    views = [_Buffer(kernel, binding.name, type_, device, binding.kind) for type_ in types]
    return _SharedBuffer(views) if binding.views else views[0]


class Signature:
    """A shader's arguments by name: its bindings, and the members of its push-constant block."""

    def __init__(
        self, kernel: str, bindings: Sequence[Binding], push: Type, device: Device, unused: Sequence[Binding] = ()
    ) -> None:
        self._kernel, self._none, self._push_bytes = kernel, device.none_address, (push.nbytes + 3) & ~3
        self._naming = Naming(kernel, bindings, unused, push)
        self.names = self._naming.names
        self._bindings = [(one.name, one.type, _checker(kernel, one, device)) for one in bindings]
        names = {(one.set, one.binding): one.name for one in bindings}
        self._filtered = [(one.name, names[place]) for one in bindings for place in one.samplers if place in names]
        self._references, self._values = [], []
        for name, (offset, member) in self._naming.push.members.items():
            if member.pointee and not member.shape:
                self._references.append((name, offset, member.pointee, _Buffer(kernel, name, member.pointee, device)))
            else:
                plain = member.scalar is not None and not member.shape and member.scalar.itemsize == 4
                packer = struct.Struct("=" + member.scalar.char) if plain and member.scalar else None
                self._values.append((name, offset, member, packer))

    def bind(self, given: Mapping[Any, Any]) -> tuple[bytes, Pointers, list[Any], dict[str, Any], dict[str, Any]]:
        """The `constants`, `pointers`, `descriptors`, `reads` and `writes` of a Dispatch."""
        data, pointers, descriptors = bytearray(self._push_bytes), [], []
        reads: dict[str, Any] = {}
        writes: dict[str, Any] = {}
        if given.keys() != self.names.keys():
            given, writes = self._naming.resolve(given)
        for name, type_, checker in self._bindings:
            value = checker.checked(given[name])
            descriptors.append(value)
            if type_.readonly or not type_.writeonly:
                reads[name] = value
            if not type_.readonly:
                writes[name] = value
        for texture, sampler in self._filtered:
            given[texture].require_filter(given[sampler].sampling, f"{self._kernel}: '{sampler}' filters '{texture}'. ")
        for name, offset, type_, buffer in self._references:
            if (value := given[name]) is None:
                struct.pack_into("=Q", data, offset, self._none)
                continue
            value = buffer.checked(value)
            pointers.append((offset, value))
            if type_.readonly or not type_.writeonly:
                reads[name] = value
            if not type_.readonly:
                writes[name] = value
        for name, offset, member, packer in self._values:
            value = given[name]
            # The usual cases come first, without NumPy's overhead.
            if packer and type(value) is int and 0 <= value < 1 << 31:  # noqa: SIM114
                packer.pack_into(data, offset, value)
            elif packer and type(value) is float and packer.format == "=f" and abs(value) <= _FLOAT32_MAX:
                packer.pack_into(data, offset, value)
            elif isinstance(value, Array) and member.scalar == np.uint64 and not member.shape:
                pointers.append((offset, value))
                reads[name] = writes[name] = value
            else:
                pack_into(data, offset, member, value, f"{self._kernel}: '{name}'")
        return bytes(data), pointers, descriptors, reads, writes
