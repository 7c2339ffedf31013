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
    empty,
    fault_flag,
    glsl_type,
    host_array,
    length_of,
    shader,
    stage,
)
from vkkit.stages.arrays.elementwise import merged_leading_axes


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


def _along(x: Array, axis: int | None) -> tuple[Array, int]:
    if axis is None:
        return merged_leading_axes(x, x.ndim), 0
    if not x.ndim:
        raise ValueError("take: x is a scalar, and has no rows.")
    return x, normalize_axis_index(axis, x.ndim, "take")


def _prepare(arguments: dict[str, Any]) -> None:
    x, axis = asarray(arguments["x"]), arguments["axis"]
    length = math.prod(x.full_shape) if axis is None else x.full_shape[_along(x, axis)[1]]
    arguments.update(x=x, indices=uploaded_indices(arguments["indices"], length, "take"))


@stage(
    space={"local_size": [64, 128, 256, 512, 1024]},
    default={"local_size": 256},
    reference=take_reference,
    rtol=0,
    atol=0,
    prepare=_prepare,
    planned=True,
)
def take(x: Array, indices: Array, axis: int | None = 0, *, config: Config) -> Array:
    """`np.take(x, indices, axis)`, which by default is `x[indices]`. Negative indices count from the end.

    An index out of range raises IndexError: at once if it is on the host, else at the next read-back.
    """
    if indices.dtype.kind not in "iu":
        raise TypeError(f"take: indices must be integers, not {indices.dtype}. For a mask, use compact.")
    x, axis = _along(x, axis)
    outer, inner = x.full_shape[:axis], x.full_shape[axis + 1 :]
    if outer and indices.device_count is not None:
        raise ValueError("take: indices whose length lives on the device can only select along the first axis.")
    result = empty((*outer, *indices.full_shape, *inner), x.dtype)
    counted = x if outer else indices  # which of them has the result's first axis
    row_bytes = math.prod(inner) * x.dtype.itemsize
    word = np.dtype(f"u{math.gcd(row_bytes, 8)}")
    words = as_words(result, word)
    if words.capacity > MAX_LENGTH or (outer and as_words(x, word).capacity > MAX_LENGTH):
        raise UnsupportedError(f"take: a result of {result.nbytes:,} bytes is too large for rows of {row_bytes}.")
    tables = {"count": None, "capacity": x.full_shape[axis], "indices_per_table": math.prod(indices.full_shape)}
    shader("take/take")(
        x=as_words(x, word),
        indices=indices,
        result=words,
        fault=fault_flag(OutOfRangeError, "take: an index on the device was out of range. Its row was set to zero."),
        **(tables if outer else length_of(x)),
        index_count=counted.device_count,
        index_capacity=counted.capacity,
        indices_per_row=math.prod((*outer, *indices.full_shape)[1:]),
        threads=words.capacity,
        config={
            **config,
            "OUTER": bool(outer),
            "WORD_BITS": 8 * word.itemsize,
            "INDEX": glsl_type(indices.dtype),
            "INDEX_BITS": 8 * indices.dtype.itemsize,
            "row_words": max(row_bytes // word.itemsize, 1),
            "signed_indices": indices.dtype.kind == "i",
        },
    )
    return result.with_count(counted.device_count)
