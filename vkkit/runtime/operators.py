"""Making, copying and writing arrays, from data of any origin."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vkkit.runtime import alignment
from vkkit.runtime.array import (
    Array,
    allocate,
    as_bytes,
    as_words,
    checked_dtype,
    host_array,
    mark_as_input,
    overlap,
    require_writable,
    upload,
    view_of,
    whole,
)
from vkkit.runtime.execute import context, program, selection, stream, transfer
from vkkit.runtime.execute.commands import Copy, Fill, Reset, Span
from vkkit.runtime.interop import dlpack
from vkkit.runtime.kernel import shader
from vkkit.runtime.vulkan.memory import ALIGNMENT

Shape = int | Sequence[int]


def empty(shape: Shape, dtype: DTypeLike = np.float32) -> Array:
    """An array whose contents are whatever the memory held."""
    sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence | np.ndarray) else [shape]))
    if any(size < 0 for size in sizes):
        raise ValueError(f"A shape has no negative sizes; got {sizes}.")
    return allocate(selection.device(), sizes, checked_dtype(dtype))


def fill(x: Array, word: int = 0) -> None:
    """Sets every 32-bit word of an array."""
    require_writable(x, "fill: the array")
    target = x if _is_whole_words(x) else x.empty_like()
    stream.emit(x.device, Fill(target, word % 2**32))
    if target is not x:
        stream.emit(x.device, Copy(target, x))


def zeros(shape: Shape, dtype: DTypeLike = np.float32) -> Array:
    """An array of zeros. Made inside a recording, it starts every run as zeros, or as `write` last left it."""
    result, now = empty(shape, dtype), context.current()
    if now.collector and now.collector.stages == now.stages:
        stream.emit(result.device, Reset(result, zeroed=True))
    else:  # a stage's own sums start from zero, whatever is written to its outputs
        fill(result)
    return result


def array(data: ArrayLike | Array, dtype: DTypeLike | None = None) -> Array:
    """A copy of `data` on the device, in its own type unless `dtype` asks for another."""
    device, given = selection.device(), stacked(received(data))
    if not isinstance(given, Array) or given.device is not device or (dtype is not None and given.dtype != dtype):
        return upload(device, host_array(given, dtype))
    return given.copy() if given is data else given


def asarray(data: ArrayLike | Array) -> Array:
    """`data` itself if it is on a device already."""
    return data if isinstance(data, Array) else array(data)


def received(data: Any) -> Any:
    """An Array or a NumPy array in place of what only DLPack can read. Anything else is returned as it is."""
    # A class has its instances' methods, and from NumPy 2.6 on that makes a dtype like np.uint64 look like a tensor.
    if isinstance(data, Array | np.ndarray | np.generic | type) or not hasattr(data, "__dlpack__"):
        return data
    if data.__dlpack_device__()[0] == dlpack.CPU:
        return data if hasattr(data, "__array__") else np.from_dlpack(data)
    result = dlpack.receive(data)
    if isinstance(result, Array):
        mark_as_input(result)
    return result


def stacked(data: Any) -> Any:
    """One Array in place of a list or tuple of Arrays of one shape and type. Anything else is returned as it is."""
    if not (isinstance(data, list | tuple) and data and all(isinstance(row, Array) for row in data)):
        return data
    first = data[0]
    if any((row.full_shape, row.dtype, row.device_count) != (first.full_shape, first.dtype, None) for row in data):
        return data
    device = selection.device_of(row.device for row in data)
    result = allocate(device, (len(data), *first.full_shape), first.dtype)
    for index, row in enumerate(data):
        stream.emit(device, Copy(row, view_of(result, row.full_shape, index * math.prod(row.full_shape))))
    return result


def copy(x: Array) -> Array:
    result = x.empty_like()
    _copy(x, result)
    return result if x.device_count is None else result.with_count(x.device_count.copy())


def deep_copy(x: Array, memo: dict[Any, Any]) -> Array:
    """Arrays that share memory, and are copied with one `memo`, share their copy too."""
    if x.storage not in memo:
        memo[x.storage] = whole(x).copy()
    result = Array(memo[x.storage].storage, x.full_shape, x.dtype, start=x.start)
    result.max_value = x.max_value
    return result if x.device_count is None else result.with_count(deep_copy(x.device_count, memo))


def copy_in_shader(source: Array, target: Array) -> None:
    source, target = (as_words(one, np.dtype(np.uint32)) for one in (source, target))
    words, config = source.capacity, {"local_size": min(512, source.device.limits["maxComputeWorkGroupInvocations"])}
    shader("runtime/copy")(source=source, target=target, words=words, threads=(words + 3) // 4, config=config)


def _is_whole_words(x: Array) -> bool:
    """Whether it can be written a word at a time, without harm to the rows around it."""
    return x.start % 4 == 0 and (x.nbytes % 4 == 0 or x.start + x.nbytes >= x.storage.nbytes)


def _copy(source: Array, target: Array) -> None:
    device = selection.device_of([source.device, target.device])
    if tape := context.current().tape:  # it is one step of a gradient, whichever way the bytes go
        tape.command(Copy(source, target))
        with context.Block(tape=None):
            _copy(source, target)
    elif source.start % ALIGNMENT or target.start % ALIGNMENT or not _is_whole_words(target):
        alignment.copy_bytes(source, target)
    elif device.vendor == "nvidia" and source.nbytes >= alignment.SHADER_COPY_BYTES:
        copy_in_shader(source, target)
    else:
        stream.emit(device, Copy(source, target))


def write(x: Array, data: ArrayLike | Array) -> None:
    require_writable(x, "This array")
    data = stacked(received(data))
    source = data if isinstance(data, Array) else without_loss(data, x.dtype)
    x, source = _live_rows(x), _live_rows(source) if isinstance(source, Array) else source
    if source.shape != x.shape:
        raise ValueError(f"Cannot write data of shape {source.shape} to an Array of shape {x.shape}.")
    if source.dtype != x.dtype:
        raise TypeError(f"Cannot write a {source.dtype} Array to a {x.dtype} Array.")
    if isinstance(source, Array):
        if (source.storage, source.start) != (x.storage, x.start):
            _copy(source.copy() if overlap(source, x) else source, x)
    elif (now := context.current()).collector or now.tape or x.start or not _is_whole_words(x):
        _copy(upload(x.device, source), x)
    else:
        transfer.upload(as_bytes(source), x.storage)
    restart_from(x)


def restart_from(x: Array) -> None:
    """If a recording made `x`, its runs start from the present contents from now on."""
    if (initial := initial_contents(x)) is not None:
        stream.emit(x.device, Copy(x, initial))


def _live_rows(x: Array) -> Array:
    if x.device_count is None:
        return x
    stream.before_readback("write() with a length on the device", "Use .with_count(None) for the whole capacity.")
    return view_of(x, x.shape)


def initial_contents(x: Array) -> Array | None:
    """If a recording made `x`: what each run starts it from, as an array like it."""
    storage = x.storage
    if storage.zeroed and storage.initial is None:
        initial = x.device.pool.allocate(storage.nbytes)
        program.start_untraced(x.device, Fill(Span(initial, initial.nbytes)))
        storage.initial = initial
    return None if storage.initial is None else Array(storage.initial, x.full_shape, x.dtype, x.device_count, x.start)


def without_loss(data: ArrayLike, dtype: np.dtype) -> np.ndarray:
    values = host_array(data)
    if values.dtype == dtype:
        return values
    if values.dtype.kind in "biuf" and dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
            if dtype.kind == "f" and not hasattr(data, "dtype"):  # Python's numbers have no width of their own
                fits = np.array_equal(np.isfinite(converted), np.isfinite(values))
            else:  # each comparison alone misses a case: a wrapped sign, or an integer that rounds
                fits = all(
                    np.array_equal(one, values, equal_nan=True) for one in (converted, converted.astype(values.dtype))
                )
        if fits:
            return converted
    raise TypeError(f"These {values.dtype} values do not fit {dtype}. Use .astype('{dtype}') if that is meant.")
