"""Gathering rows by index."""

import math
from typing import Any

import numpy as np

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


def take_reference(x: Any, indices: Any) -> np.ndarray:
    return np.asarray(np.asarray(x)[np.asarray(indices).astype(np.int64)])


def _prepare(arguments: dict[str, Any]) -> None:
    x = arguments["x"] = asarray(arguments["x"])
    if not isinstance(arguments["indices"], Array):
        indices = host_array(arguments["indices"])
        if indices.size and indices.dtype.kind in "iu" and x.ndim:
            for index in int(indices.min()), int(indices.max()):
                if not -x.capacity <= index < x.capacity:
                    raise OutOfRangeError(f"take: the index {index} is out of range for {x.capacity} rows.")
        arguments["indices"] = array(indices, None if indices.size else np.int32)  # NumPy makes [] a float array


@stage(
    space={"local_size": [64, 128, 256, 512, 1024]},
    default={"local_size": 256},
    reference=take_reference,
    rtol=0,
    atol=0,
    prepare=_prepare,
    planned=True,
)
def take(x: Array, indices: Array, *, config: Config) -> Array:
    """`x[indices]`, along the first axis. Negative indices count from the end.

    An index out of range raises IndexError: at once if it is on the host, else at the next read-back.
    """
    if indices.dtype.kind not in "iu":
        raise TypeError(f"take: indices must be integers, not {indices.dtype}. For a mask, use compact.")
    if not x.ndim:
        raise ValueError("take: x is a scalar, and has no rows.")
    result = empty((*indices.full_shape, *x.full_shape[1:]), x.dtype)
    row_bytes = math.prod(x.full_shape[1:]) * x.dtype.itemsize
    word = np.dtype(f"u{math.gcd(row_bytes, 8)}")
    words = as_words(result, word)
    if words.capacity > MAX_LENGTH:
        raise UnsupportedError(f"take: a result of {result.nbytes:,} bytes is too large for rows of {row_bytes}.")
    shader("take/take")(
        x=as_words(x, word),
        indices=indices,
        result=words,
        fault=fault_flag(OutOfRangeError, "take: an index on the device was out of range. Its row was set to zero."),
        **length_of(x),
        index_count=indices.device_count,
        index_capacity=indices.capacity,
        indices_per_row=math.prod(indices.full_shape[1:]),
        threads=words.capacity,
        config={
            **config,
            "WORD_BITS": 8 * word.itemsize,
            "INDEX": glsl_type(indices.dtype),
            "INDEX_BITS": 8 * indices.dtype.itemsize,
            "row_words": max(row_bytes // word.itemsize, 1),
            "signed_indices": indices.dtype.kind == "i",
        },
    )
    return result.with_count(indices.device_count)
