"""The k best of each row. Chunks of a row give up their k best until few are left, and then those are sorted.

If k is too large for that, a radix selection finds each row's k-th best key, and those that reach it are sorted.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    Array,
    Config,
    bits_of,
    ceil_div,
    empty,
    glsl_kind,
    length_of,
    require_numbers,
    shader,
    stage,
    uploads,
    zeros,
)
from vkkit.stages.scans.scan import scan
from vkkit.stages.sorts.lines import Lines
from vkkit.stages.sorts.passes import most_threads
from vkkit.stages.sorts.reference import argsort_reference
from vkkit.stages.sorts.sort_segments import sort_segments

_SHORT_ROW = 64  # which would leave most of a workgroup with nothing to select from
_MOST_CHUNK = 32768  # chunk.glsl counts in 16 bits
_COUNT, _TALLY, _GATHER = range(3)  # the steps of radix.comp
_RADIX_THREADS = 128  # whole subgroups on every device
_SEARCH_WORDS = 6 + 256  # as in search.glsl


class TopK(NamedTuple):
    values: Array
    indices: Array


def top_k_reference(x: Any, k: int, axis: int | None = -1, largest: bool = True) -> tuple[np.ndarray, np.ndarray]:
    x, axis = (np.ravel(x), 0) if axis is None else (np.asarray(x), axis)
    indices = np.take(argsort_reference(x, largest, None, axis), np.arange(min(k, x.shape[axis])), axis)
    return np.take_along_axis(x, indices, axis), indices


def _chunk_for(rows: Array, wanted: int, config: Config) -> Config:
    """A workgroup that holds so many keys, or as many as the device allows."""
    device, length = rows.device, rows.full_shape[-1]
    threads, items = ceil_div(config["local_size"], device.subgroup_size) * device.subgroup_size, config["items"]
    room = min(_MOST_CHUNK, device.limits["maxComputeSharedMemorySize"] // 2)
    if items > 32 or threads * items > room:
        raise UnsupportedError(
            f"top_k takes up to 32 'items', and up to {room:,} in a workgroup; got {threads} x {items}."
        )
    while threads * items < wanted and 2 * threads <= min(most_threads(device), room // items):
        threads *= 2
    if items >= 16 and threads * (items // 4) >= length:
        items //= 4
    return {"local_size": threads, "items": items}


class _Rows(NamedTuple):
    """Keys that still include the k best of each row, with their indices, and how many of a row count."""

    keys: Array
    indices: Array | None
    width: Array | None

    def shortened(self, length: int, k: int, largest: bool, group: Config) -> tuple["_Rows", dict[str, Any], Config]:
        """Room for shorter rows, and the arguments and settings of a shader that fills it through chunk.glsl."""
        *outer, row_length = self.keys.full_shape
        best, indices = (empty((*outer, length), dtype) for dtype in (self.keys.dtype, np.uint32))
        arguments = {"keys": bits_of(self.keys), "indices": self.indices, "width": self.width, **length_of(self.keys)}
        arguments |= {"best_keys": bits_of(best), "best_indices": indices, "k": k, "largest": largest}
        arguments |= {"rows_each": math.prod(outer[1:]), "row_length": row_length, "next_row_length": length}
        settings = group | {"KEY_BITS": 8 * best.dtype.itemsize, "KEY_KIND": glsl_kind(best.dtype)}
        count = self.keys.device_count
        return _Rows(best.with_count(count), indices.with_count(count), self.width), arguments, settings


def _by_chunks(rows: _Rows, k: int, largest: bool, group: Config) -> _Rows:
    """The k best of each chunk."""
    (*outer, length), chunk = rows.keys.full_shape, group["local_size"] * group["items"]
    best, arguments, settings = rows.shortened(length // chunk * k + min(length % chunk, k), k, largest, group)
    width = None if rows.width is None else empty((), np.uint32)
    groups = math.prod(outer) * ceil_div(length, chunk)
    shader("top_k/select")(arguments, next_width=width, groups=groups, config=settings)
    return best._replace(width=width)


def _by_digits(rows: _Rows, k: int, largest: bool, items: int) -> _Rows:
    """The k best of each row."""
    *outer, length = rows.keys.full_shape
    lines, chunks = math.prod(outer), ceil_div(length, _RADIX_THREADS * items)
    best, arguments, settings = rows.shortened(k, k, largest, {"local_size": _RADIX_THREADS, "items": items})
    searches, tallies = zeros((lines, _SEARCH_WORDS), np.uint32), zeros((lines, 2, chunks), np.uint32)

    def issue(step: int, tallies: Array | None) -> None:
        tables = {"searches": searches, "tallies": tallies}
        shader("top_k/radix")(arguments | tables, groups=lines * chunks, config=settings | {"step": step})

    for shift in reversed(range(0, settings["KEY_BITS"], 8)):
        issue(_COUNT, None)
        sizes = {"rows": lines, "row_length": length, "width": rows.width, "k": k}
        shader("top_k/narrow")(sizes, searches=searches, shift=shift, groups=lines)
    issue(_TALLY, tallies)
    issue(_GATHER, scan(tallies, exclusive=True))
    return best


def _shortlist(rows: _Rows, k: int, largest: bool, config: Config) -> _Rows:
    """Shortens the rows until they are better sorted as they are."""
    while True:
        length = rows.keys.full_shape[-1]
        group = _chunk_for(rows.keys, wanted := min(max(config["shrink"], 2) * k, length), config)
        if length <= _SHORT_ROW or length < 2 * k:
            return rows
        if group["local_size"] * group["items"] < wanted:
            return _by_digits(rows, k, largest, config["items"])
        rows = _by_chunks(rows, k, largest, group)


@stage(
    space={"local_size": [32, 64, 128, 256], "items": [8, 16, 32], "shrink": [4, 8, 16]},
    default={"local_size": 32, "items": 32, "shrink": 8},
    reference=top_k_reference,
    rtol=0,
    atol=0,
    prepare=uploads("x"),
    rules="top_k",
    planned=True,
    backward="vkkit.gradients.moves:top_k_backward",
)
def top_k(x: Array, k: int, axis: int | None = -1, largest: bool = True, *, config: Config) -> TopK:
    """The k largest values along an axis, or the k smallest, and their uint32 indices: best first, ties by index.

    They are the first k that `sort` would give, so NaN counts as the largest. With axis=None, x is flattened.
    If the axis has its length on the device and that is under k, so is the result's.

        top_k([[1, 7, 7, 3], [4, 0, 2, 9]], 2)   # values [[7, 7], [9, 4]], indices [[1, 2], [3, 0]]
    """
    require_numbers(x, "x")
    lines = Lines(x, axis)
    if isinstance(k, Array | bool) or not hasattr(k, "__index__"):
        raise TypeError(f"top_k: k is a whole number on the host, since it sets the result's shape; got {k!r}.")
    if not 0 <= (k := operator.index(k)) <= lines.length:
        raise ValueError(f"top_k: k must be from 0 to the length of the axis, which is {lines.length:,}; got {k:,}.")
    rows = lines.as_rows(x)
    if rows.ndim == 1:
        rows = rows.with_count(None).reshape(1, lines.length)
    if not k:
        return TopK(*(lines.restored(empty(0, dtype), 0) for dtype in (x.dtype, np.dtype(np.uint32))))
    rows, indices, width = _shortlist(_Rows(rows, None, lines.width), k, bool(largest), config)
    best = sort_segments(rows, indices, None, width, bool(largest), (0, 8 * x.dtype.itemsize), kept=k)
    return TopK(*(lines.restored(one, k) for one in best))
