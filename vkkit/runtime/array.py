"""Arrays in device memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vkkit.runtime.execute import context as stream
from vkkit.runtime.execute import poison
from vkkit.runtime.execute.commands import Copy, Fill, Span
from vkkit.runtime.vulkan import selection
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.memory import Storage

Shape = int | Sequence[int]


class Array:
    """A contiguous array on a device. Make one with `vkkit.array`, `empty` or `zeros`.

    Its length may live on the device: then `capacity` is what the host knows, `count` is a device scalar,
    and `shape`, `len()` and `numpy()` read that scalar back.
    """

    __slots__ = ("__weakref__", "_fixed_count", "bound", "device_count", "dtype", "full_shape", "nbytes", "storage")

    def __init__(self, storage: Storage, shape: tuple[int, ...], dtype: np.dtype, count: Array | None = None) -> None:
        self.storage, self.dtype = storage, dtype
        self.full_shape = shape  # at capacity
        self.nbytes = math.prod(shape) * dtype.itemsize  # at capacity
        self.device_count = count  # None while the host knows the length
        self.bound: int | None = None  # of a count or of indices: the largest value, where the host knows it
        self._fixed_count: Array | None = None

    @property
    def device(self) -> Device:
        return self.storage.device

    @property
    def ndim(self) -> int:
        return len(self.full_shape)

    @property
    def capacity(self) -> int:
        """The most rows that it can hold."""
        return self.full_shape[0] if self.full_shape else 1

    @property
    def count(self) -> Array:
        """The number of rows as a uint32 device scalar, for a kernel to bind or to take as `threads=`."""
        if self.device_count is not None:
            return self.device_count
        if self._fixed_count is None:
            with selection.using(self.device):
                self._fixed_count = array(np.uint32(self.capacity))
            self._fixed_count.bound = self.capacity
        return self._fixed_count

    @property
    def shape(self) -> tuple[int, ...]:
        if self.device_count is None:
            return self.full_shape
        stream.before_readback("The length of this array", "Use .capacity on the host, or .count on the device.")
        return (min(int(self.device_count), self.capacity), *self.full_shape[1:])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A 0-d Array has no length.")
        return self.shape[0]

    def __repr__(self) -> str:
        sizes = [str(size) for size in self.full_shape]
        if self.device_count is not None:
            sizes[0] = "≤" + sizes[0]
        return f"<Array {self.dtype}[{', '.join(sizes)}] on {self.device.name}>"

    def numpy(self) -> np.ndarray:
        """A copy on the host. Waits for the work that makes it."""
        stream.before_readback("Array.numpy()", "Read it after the block, or pass the Array itself on.")
        shape = self.shape
        data = self.device.staging.download(Span(self.storage, math.prod(shape) * self.dtype.itemsize))
        return data.view(self.dtype).reshape(shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("An Array lives on the device, so NumPy cannot have it without a copy.")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        from vkkit.runtime.interop import dlpack

        return dlpack.place(self)

    def __dlpack__(self, *, dl_device: tuple[int, int] | None = None, copy: bool | None = None, **_: Any) -> Any:
        """On NVIDIA, lends the memory itself to a CUDA library, once the work issued so far has finished."""
        from vkkit.runtime.interop import dlpack

        return dlpack.export(self, dl_device, copy)

    def item(self) -> Any:
        return self.numpy().item()

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def write(self, data: ArrayLike | Array) -> None:
        """Replaces the contents with as many values, of a type that converts without loss."""
        data = received(data)
        source = data if isinstance(data, Array) else _without_loss(data, self.dtype)
        if self.device_count is not None or (isinstance(source, Array) and source.device_count is not None):
            raise ValueError("write() needs lengths that the host knows. Use .with_count(None) for the whole capacity.")
        if source.shape != self.shape:
            raise ValueError(f"Cannot write data of shape {source.shape} to an Array of shape {self.shape}.")
        if source.dtype != self.dtype:
            raise TypeError(f"Cannot write a {source.dtype} Array to a {self.dtype} Array.")
        if isinstance(source, Array):
            if source.storage is not self.storage:
                _copy(source, self)
        elif stream.recording():
            stream.emit(self.device, Copy(_upload(self.device, source), self))
        else:
            stream.before_readback("write()", "")  # work issued earlier must see the old contents
            self.device.staging.upload(_bytes(source), self.storage)
        if self.storage.pristine is not None:
            stream.emit(self.device, Copy(self, self.storage.pristine))

    def copy(self) -> Array:
        result = allocate(self.device, self.full_shape, self.dtype)
        _copy(self, result)
        return result if self.device_count is None else result.with_count(self.device_count.copy())

    def reshape(self, *shape: Any) -> Array:
        """The same memory in another shape. One size may be -1."""
        wanted = shape[0] if len(shape) == 1 else shape
        sizes = np.broadcast_to(False, self.full_shape).reshape(wanted).shape
        if self.device_count is not None and sizes[:1] != self.full_shape[:1]:
            raise ValueError("This array's length lives on the device, so a reshape must keep its first axis.")
        return Array(self.storage, sizes, self.dtype, self.device_count)

    def view(self, dtype: DTypeLike) -> Array:
        """The same bytes as another type of the same size."""
        dtype = _checked(dtype)
        if dtype.itemsize != self.dtype.itemsize:
            raise TypeError(f"Cannot view {self.dtype} as {dtype}: their sizes differ.")
        return Array(self.storage, self.full_shape, dtype, self.device_count)

    def with_count(self, count: Array | None) -> Array:
        """The same memory, as long as a uint32 device scalar says; or, with None, at its whole capacity."""
        if count is not None:
            if not isinstance(count, Array) or count.dtype != np.uint32 or count.nbytes != 4 or not self.ndim:
                raise TypeError(f"A count is an Array of one uint32, for an array with rows; got {count!r}.")
            selection.device_of([self.device, count.device])
            count = count.reshape(())
            count.bound = self.capacity
        return Array(self.storage, self.full_shape, self.dtype, count)


def _checked(dtype: DTypeLike) -> np.dtype:
    dtype = np.dtype(dtype)
    if dtype.hasobject or not dtype.itemsize or not (dtype.kind in "biufc" or dtype.names):
        raise TypeError(f"An Array holds numbers, bools or records of them, not {dtype}. Convert the data first.")
    return dtype.newbyteorder("=")


def received(data: Any) -> Any:
    """An Array or a NumPy array in place of what only DLPack can read. Anything else is returned as it is."""
    if isinstance(data, Array | np.ndarray) or not hasattr(data, "__dlpack__"):
        return data
    from vkkit.runtime.interop import dlpack  # it builds on this module

    if data.__dlpack_device__()[0] != dlpack.CPU:
        return dlpack.receive(data)
    return data if hasattr(data, "__array__") else np.from_dlpack(data)


def host_array(data: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """`data` as a NumPy array of a type that a device can hold."""
    if np.ma.is_masked(data):
        raise ValueError("A masked array would lose its mask. Pass .filled(value) or .compressed().")
    values = np.asarray(data, dtype)
    return values.astype(_checked(values.dtype), copy=False)


def _without_loss(data: ArrayLike, dtype: np.dtype) -> np.ndarray:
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


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def allocate(device: Device, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    size = math.prod(shape) * dtype.itemsize
    guards = poison.active.get()
    storage = guards.allocate(device, size, f"{dtype}{list(shape)}") if guards else device.pool.allocate(size)
    return Array(storage, shape, dtype)


def as_words(x: Array, word: np.dtype) -> Array:
    """The same memory as one row of unsigned integers. Storage is padded, so the last may reach past the end."""
    return Array(x.storage, (-(-x.nbytes // word.itemsize),), word)


def copy_in_shader(source: Array, target: Array) -> None:
    from vkkit.runtime.kernel import shader  # it builds on this module

    source, target = (as_words(one, np.dtype(np.uint32)) for one in (source, target))
    shader("runtime/copy")(source=source, target=target, words=source.capacity, threads=(source.capacity + 3) // 4)


def _copy(source: Array, target: Array) -> None:
    device = selection.device_of([source.device, target.device])
    if device.family == "nvidia" and source.nbytes >= 1 << 22:  # an H100's own copy runs at under a third of that speed
        copy_in_shader(source, target)
    else:
        stream.emit(device, Copy(source, target))


def _upload(device: Device, values: np.ndarray) -> Array:
    result = allocate(device, values.shape, values.dtype)
    device.staging.upload(_bytes(values), result.storage)
    return result


def empty(shape: Shape, dtype: DTypeLike = np.float32) -> Array:
    """An array whose contents are whatever the memory held."""
    sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence | np.ndarray) else [shape]))
    if any(size < 0 for size in sizes):
        raise ValueError(f"A shape has no negative sizes; got {sizes}.")
    return allocate(selection.device(), sizes, _checked(dtype))


def zeros(shape: Shape, dtype: DTypeLike = np.float32) -> Array:
    """An array of zeros. Made inside a recording, it is cleared again on every run."""
    result = empty(shape, dtype)
    stream.emit(result.device, Fill(result))
    return result


def array(data: ArrayLike | Array, dtype: DTypeLike | None = None) -> Array:
    """A copy of `data` on the device, in its own type unless `dtype` asks for another."""
    result: Array = received(data)
    converts = isinstance(result, Array) and dtype is not None and result.dtype != dtype
    if not isinstance(result, Array) or result.device is not selection.device() or converts:
        result = _upload(selection.device(), host_array(result, dtype))
    elif result is data:
        return result.copy()
    if batch := stream.recording():
        batch.uploads.append(result)
    return result


def asarray(data: ArrayLike | Array) -> Array:
    """`data` itself if it is on a device already."""
    return data if isinstance(data, Array) else array(data)


def fault_flag(error: type[Exception], message: str) -> Array:
    """A uint32 that a shader sets to 1 on bad input, to have the next read-back raise `error(message)`."""
    return Array(selection.device().queue.fault_flag(error, message), (), np.dtype(np.uint32))
