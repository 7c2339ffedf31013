"""Pickles that carry all that a stage needs to another process or machine: a notebook's code, kernels and arrays.

Arrays and images travel as their contents, and land on the device that is current where they are loaded.
A kernel travels as its text, includes and all, so it no longer follows its file.
"""

import copy
import functools
import hashlib
import io
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

from vkkit.runtime.compile.source import Source
from vkkit.runtime.execute import selection, stream, transfer
from vkkit.runtime.execute.commands import Copy, Span
from vkkit.runtime.execute.program import start_untraced
from vkkit.runtime.image import Image
from vkkit.runtime.kernel import Kernel
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image as BareImage
from vkkit.runtime.vulkan.memory import Storage
from vkkit.runtime.watch import Files

_CACHED = type(functools.cache(len))


def _storage(contents: np.ndarray, readonly: bool) -> Storage:
    storage = selection.device().pool.allocate(len(contents))
    storage.readonly = readonly
    if len(contents):
        transfer.upload(contents, storage)
    return storage


def _image(kind: Any, arguments: tuple[Any, ...], texels: np.ndarray) -> Any:
    rows = _storage(texels, readonly=False)
    image = kind(rows.device, *arguments)
    start_untraced(rows.device, Copy(Span(rows, rows.nbytes), image))
    return image


def _reduce_image(image: BareImage) -> tuple[Any, ...]:
    texels = transfer.contents(image)
    if isinstance(image, Image):
        return _image, (Image, (image.shape, image.texel, image.sampling), texels)
    depth = image.extent[2] if image.dimensions == 3 else None
    return _image, (BareImage, (image.width, image.height, image.texel.vulkan, None, depth, image.sampling), texels)


def _kernel_state(kernel: Kernel) -> dict[str, Any]:
    state: dict[str, Any] = vars(kernel) | {"_source": None, "_modules": {}, "_pipelines": {}}
    source = copy.copy(kernel._read())
    if isinstance(source, Source):
        source.files = Files()
        return state | {"_source": source}
    return state | {"_origin": kernel._origin.read_bytes()} if isinstance(kernel._origin, Path) else state


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):
    """An Array needs no rule. Its storage has one, so Arrays that share memory go on sharing it."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Storage):
            return _storage, (transfer.contents(value), value.readonly)
        if isinstance(value, BareImage):
            return _reduce_image(value)
        if isinstance(value, Device):
            return selection.device, ()
        if isinstance(value, Kernel):
            return object.__new__, (Kernel,), _kernel_state(value)
        if isinstance(value, _CACHED) and value.__module__ == "__main__":  # no other process could import it
            return _cached, (value.__wrapped__, value.cache_parameters())
        if reduce := getattr(type(value), "_reduce_by_value", None):  # a stage, whose __reduce__ would come back here
            return reduce(value)
        return super().reducer_override(value)


class _Fingerprinter(_Pickler):
    """Leaves out what changes each time that Python starts: where code was written, sets' order, classes' ids."""

    def persistent_id(self, value: Any) -> Any:
        return sorted(map(repr, value)) if type(value) in (set, frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return tuple, ((value.co_code, value.co_consts, value.co_names),)
        if isinstance(value, Source):
            return str, (value.text,)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:  # it cannot be imported, so it goes by value
            return str, ((value.__name__, value.__bases__),), *reduced[2:]
        return reduced


def dumps(value: Any, pickler: type[_Pickler] = _Pickler) -> bytes:
    """For `pickle.loads`."""
    stream.before_readback("Pickling")
    pickler(data := io.BytesIO()).dump(value)
    return data.getvalue()


def fingerprint(value: Any) -> str:
    """A hash of all that would travel. Equal values may differ in it, so it only tells that nothing has changed."""
    return hashlib.sha256(dumps(value, _Fingerprinter)).hexdigest()[:16]
