"""What stands between an Array's brackets, worked out into strides and at most one array of indices."""

import operator
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import OutOfRangeError
from vkkit.kit import Array, ceil_div, host_array, received
from vkkit.stages.arrays.elementwise import elementwise, live_length
from vkkit.stages.arrays.strided import Positions, Strided
from vkkit.stages.arrays.take import uploaded_indices

_WHOLE = slice(None)
_FAR = 2**40  # past any length


class Selection(NamedTuple):
    """`indices` select from `sliced` along `axis`. They may be a mask, which may cover several axes from there on."""

    sliced: Strided
    indices: Array | None = None
    axis: int = 0
    is_advanced: bool = False  # whether NumPy, too, would give a copy


def _entry(given: Any) -> Any:
    if given is None or given is Ellipsis or isinstance(given, slice) or type(given) is int:
        return given
    if not isinstance(given := received(given), Array):
        given = np.zeros(0, int) if isinstance(given, list) and not given else np.asarray(given)
    if given.dtype.kind not in "biu" or (given.dtype == bool and not given.ndim):
        raise IndexError(f"An index is an integer, a slice, None, ..., a mask or integers; got {given!r}.")
    if isinstance(given, Array):
        return given
    return host_array(given) if given.ndim else int(given)


def _is_array(entry: Any) -> bool:
    return isinstance(entry, Array | np.ndarray)


def _axes_of(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return int(entry.ndim) if _is_array(entry) and entry.dtype == bool else 1


def _entries(x: Array, key: Any) -> list[Any]:
    """With a slice for each axis that `...` stands for, or that is left. One that stands for none stays."""
    entries = [*map(_entry, key if isinstance(key, tuple) else [key])]
    gaps, spare = [i for i, one in enumerate(entries) if one is Ellipsis], x.ndim - sum(map(_axes_of, entries))
    if len(gaps) > 1 or spare < 0:
        raise IndexError(f"{x!r} has {x.ndim} axes, and an index may have one `...`; got {key!r}.")
    if gaps and gaps[0] and not spare:
        return entries
    at = gaps[0] if gaps else len(entries)
    return [*entries[:at], *[_WHOLE] * spare, *entries[at + 1 :]]


def select(x: Array, key: Any) -> Selection:
    entries, count = _entries(x, key), x.device_count
    is_advanced = any(_is_array(one) and one.ndim for one in entries)
    if count is not None and entries[0] is None:
        raise IndexError("A length on the device can only be that of the first axis, so none can go before it.")
    if count is not None and isinstance(entries[0], int):
        entries[0] = np.array(entries[0])  # only the device can say if there is such a row
    elif entries and isinstance(entries[0], slice) and (count is not None or _has_arrays(entries[0])):
        entries[0], count = _slice_on_device(x, entries[0])
    _require_one_array(entries)

    whole, shape, strides, first, axis = Strided.of(x), list[int](), list[int](), 0, 0
    index, index_axis = None, 0
    for entry in (one for one in entries if one is not Ellipsis):
        sizes, steps = x.full_shape[axis : axis + _axes_of(entry)], whole.strides[axis : axis + _axes_of(entry)]
        axis += len(sizes)
        if entry is None:
            sizes, steps = (1,), (0,)
        elif isinstance(entry, int):
            if not -sizes[0] <= entry < sizes[0]:
                raise OutOfRangeError(f"The index {entry} is out of range for axis {axis - 1}, of size {sizes[0]}.")
            first, sizes, steps = first + entry % sizes[0] * steps[0], (), ()
        elif isinstance(entry, slice):
            if _has_arrays(entry):
                raise IndexError("Only a slice of the first axis can have bounds that live on the device.")
            chosen = range(*entry.indices(sizes[0]))
            first, sizes, steps = first + chosen.start * steps[0], (len(chosen),), (chosen.step * steps[0],)
        else:
            index, index_axis = _uploaded(entry, sizes, count is not None and not shape), len(shape)
        shape += sizes
        strides += steps
    return Selection(Strided(whole.array, tuple(shape), tuple(strides), first, count), index, index_axis, is_advanced)


def _require_one_array(entries: list[Any]) -> None:
    places = [i for i, one in enumerate(entries) if _is_array(one)]
    if len(places) > 1:
        raise IndexError(
            "Only one axis at a time can be selected by an array, or by a place that depends on a length on the "
            "device. Index in two steps; or, for x[i, j], use x.reshape(-1)[i * x.shape[1] + j]."
        )
    # NumPy would move the array's axes to the front, which few expect.
    advanced = [i for i, one in enumerate(entries) if _is_array(one) or isinstance(one, int)]
    is_first = places and (not entries[places[0]].ndim or all(isinstance(one, int) for one in entries[: places[0]]))
    if places and not is_first and advanced[-1] - advanced[0] >= len(advanced):
        raise IndexError(
            "An integer and an array cannot have a slice or `...` between them in one index. Index in two steps."
        )


def _uploaded(entry: Any, sizes: tuple[int, ...], is_counted: bool) -> Array:
    """The host knows how many rows its own mask keeps, so that becomes indices if it can."""
    if entry.dtype != bool:
        return uploaded_indices(entry, sizes[0], "Indexing")
    shape = entry.full_shape if isinstance(entry, Array) else entry.shape
    unknown = int(is_counted or getattr(entry, "device_count", None) is not None)
    if shape[unknown:] != sizes[unknown:]:
        raise IndexError(f"A mask of the shape {shape} does not fit axes of the shape {sizes}.")
    as_indices = isinstance(entry, np.ndarray) and entry.ndim == 1 and not is_counted
    return uploaded_indices(np.flatnonzero(entry) if as_indices else entry, sizes[0], "Indexing")


def _has_arrays(entry: slice) -> bool:
    return any(isinstance(one, Array) for one in (entry.start, entry.stop, entry.step))


def _bound(given: Any) -> Any:
    if isinstance(given, Array) and (given.ndim or given.dtype.kind not in "iu"):
        raise TypeError(f"A slice's bound on the device is one integer; got {given!r}.")
    return given if given is None or isinstance(given, Array) else max(-_FAR, min(operator.index(given), _FAR))


def _slice_on_device(x: Array, entry: slice) -> tuple[Any, Array | None]:
    """For a slice of the first axis whose ends only the device knows: what to select by, and the count before that.

    It stays a slice, with a new count, if the host knows where it starts. Otherwise it becomes indices.
    """
    start, stop, step = _bound(entry.start), _bound(entry.stop), 1 if entry.step is None else entry.step
    if isinstance(step, Array) or not (step := operator.index(step)):
        raise ValueError(f"A slice's step is a number on the host, and not zero; got {step!r}.")
    is_fixed = step > 0 and (start is None or (isinstance(start, int) and start >= 0))
    if is_fixed and not start and stop is None and step == 1:
        return entry, x.device_count
    first, length = elementwise(_range, x.device_count, x.capacity, start, stop, max(-_FAR, min(step, _FAR)))
    if is_fixed:
        return slice(start, None if isinstance(stop, Array) else stop, step), length
    most = min(-start, x.capacity) if isinstance(start, int) and step > 0 else x.capacity
    places = Positions((ceil_div(most, abs(step)),), length)
    return elementwise(_steps_from, places, first, max(-_FAR, min(step, _FAR))), x.device_count


def _range(count: Any, capacity: int, start: Any, stop: Any, step: int) -> tuple[Any, Any]:
    """Python's slice.indices, as the first index and the length."""
    n = live_length(count, capacity).astype(np.int64)
    ends = (0, n) if step > 0 else (n - 1, -1)

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return default
        given = given if isinstance(given, int) else given.astype(np.int64)
        return np.clip(np.where(given < 0, given + n, given), *(ends if step > 0 else ends[::-1]))

    start, stop = bound(start, ends[0]), bound(stop, ends[1])
    return start, np.maximum(-((start - stop) // step), 0).astype(np.uint32)


def _steps_from(position: Any, first: Any, step: int) -> Any:
    return (first + position.astype(np.int64) * step).astype(np.uint32)
