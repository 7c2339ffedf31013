"""Gathering rows by index."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    MAX_LENGTH,
    Array,
    Config,
    OutOfRangeError,
    array,
    as_words,
    asarray,
    ceil_div,
    empty,
    fault_flag,
    glsl_type,
    host_array,
    shader,
    stage,
)
from vkkit.stages.arrays.elementwise import copied
from vkkit.stages.arrays.strided import Strided, Table


def take_reference(x: Any, indices: Any, axis: int | None = 0) -> np.ndarray:
    return np.asarray(np.take(x, np.asarray(indices).astype(np.int64), axis))


def uploaded_indices(indices: Any, length: int, what: str) -> Array:
    """Those from the host are checked at once."""
    if isinstance(indices, Array):
        return indices
    indices = host_array(indices)
    if indices.size and indices.dtype.kind in "iu":
        for index in int(indices.min()), int(indices.max()):
            if not -length <= index < length:
                raise OutOfRangeError(f"{what}: the index {index} is out of range for {length} rows.")
    return array(indices, None if indices.size else np.int32)  # NumPy makes [] a float array


def _along(x: Array | Strided, axis: int | None) -> tuple[Strided, int]:
    if axis is None and isinstance(x, Array):
        x = x.reshape(-1)
    if not (rows := Strided.of(x)).shape:
        raise ValueError("take: x is a scalar, and has no rows.")
    return rows, normalize_axis_index(0 if axis is None else axis, len(rows.shape), "take")


def _prepare(arguments: dict[str, Any]) -> None:
    x, axis = arguments["x"], arguments["axis"]
    x = x if isinstance(x, Strided) else asarray(x)  # indexing passes a slice as it lies
    shape = Strided.of(x).shape
    length = math.prod(shape) if axis is None else shape[_along(x, axis)[1]]
    arguments.update(x=x, indices=uploaded_indices(arguments["indices"], length, "take"))


def table_of(rows: Strided, axis: int) -> Table:
    """Of a copy, if they do not lie as a table."""
    return rows.table(axis) or table_of(Strided.of(copied(rows)), axis)


@stage(
    space={"local_size": [64, 128, 256, 512, 1024], "items": [1, 2, 4, 8]},
    reference=take_reference,
    rtol=0,
    atol=0,
    prepare=_prepare,
    rules="take",
    planned=True,
    backward="vkkit.gradients.moves:take_backward",
)
def take(x: Array, indices: Array, axis: int | None = 0, *, config: Config) -> Array:
    """`np.take(x, indices, axis)`, which by default is `x[indices]`. Negative indices count from the end.

    An index out of range raises IndexError: at once if it is on the host, else at the next read-back.
    """
    if indices.dtype.kind not in "iu":
        raise TypeError(f"take: indices must be integers, not {indices.dtype}. For a mask, use compact.")
    if config["items"] > 32:
        raise UnsupportedError(f"take: config 'items' is at most 32; got {config['items']}.")
    rows, axis = _along(x, axis)
    outer, length, inner = rows.shape[:axis], rows.shape[axis], rows.shape[axis + 1 :]
    if outer and indices.device_count is not None:
        raise ValueError("take: indices whose length lives on the device can only select along the first axis.")
    result, table = empty((*outer, *indices.full_shape, *inner), rows.dtype), table_of(rows, axis)
    words, count = as_words(result, table.words.dtype), (rows if outer else indices).device_count
    if max(words.capacity, length * math.prod(outer)) > MAX_LENGTH:
        raise UnsupportedError(f"take: at most {MAX_LENGTH:,} rows go in, and as many words of {words.dtype} come out.")
    spaced = bool(table.first) or table.pitch != table.row_words
    shader("take/take")(
        ({"first": table.first, "pitch": table.pitch % 2**32} if spaced else {})
        | ({"indices_per_table": math.prod(indices.full_shape)} if outer else {}),
        x=table.words,
        indices=indices,
        result=words,
        fault=fault_flag(OutOfRangeError, "take: an index on the device was out of range. Its row was set to zero."),
        count=None if outer else rows.device_count,
        capacity=length,
        index_count=count,
        index_capacity=outer[0] if outer else indices.capacity,
        indices_per_row=math.prod((*outer, *indices.full_shape)[1:]),
        groups=ceil_div(words.capacity, config["local_size"] * config["items"]),
        config={
            **config,
            "SPACED": spaced,
            "OUTER": bool(outer),
            "WORD_BITS": 8 * words.dtype.itemsize,
            "INDEX": glsl_type(indices.dtype),
            "INDEX_BITS": 8 * indices.dtype.itemsize,
            "row_words": max(table.row_words, 1),
            "signed_indices": indices.dtype.kind == "i",
        },
    )
    return result.with_count(count)
