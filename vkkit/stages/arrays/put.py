"""Writing rows by index."""

import math

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    MAX_LENGTH,
    Array,
    OutOfRangeError,
    as_words,
    empty,
    fault_flag,
    fill,
    glsl_type,
    overlap,
    shader,
)
from vkkit.stages.arrays.elementwise import store
from vkkit.stages.arrays.strided import Strided

_CHECK, _CLAIM, _WRITE = range(3)


def put(x: Array, indices: Array, value: Array | np.generic, axis: int = 0, distinct: bool = False) -> None:
    """`x[indices] = value`, along that axis. `distinct` promises that no index comes twice."""
    outer, length, inner = x.full_shape[:axis], x.full_shape[axis], x.full_shape[axis + 1 :]
    if outer and indices.device_count is not None:
        raise ValueError("Indices whose length lives on the device can only select along the first axis.")
    values = empty((*outer, *indices.full_shape, *inner), x.dtype)
    counted = x if outer else indices  # which of them has the first axis of the values
    count = store(Strided.of(values.with_count(counted.device_count)), value)
    if not values.nbytes:
        return
    row_bytes, slots = math.prod(inner) * x.dtype.itemsize, math.prod(indices.full_shape)
    word = np.dtype(f"u{math.gcd(row_bytes, 8)}")
    if max(x.nbytes, values.nbytes) > MAX_LENGTH * word.itemsize:
        raise UnsupportedError(f"An array of {x.nbytes:,} bytes is too large to assign rows of {row_bytes} by index.")

    contested = not distinct and slots > 1 and value.ndim > len(inner)
    refused, words = empty((), np.uint32), as_words(values, word)
    fill(refused)
    arguments = {
        "x": as_words(x, word),
        "values": words,
        "indices": indices.copy() if overlap(indices, x) else indices,
        "owners": empty(length, np.uint32) if contested else None,
        "refused": refused,
        "fault": fault_flag(OutOfRangeError, "An index on the device was out of range, so nothing was assigned."),
        "count": None if outer else x.device_count,
        "value_count": count,
        "capacity": length,
        "value_capacity": counted.capacity,
        "words_per_value_row": words.capacity // counted.capacity,
        "index_capacity": slots,
        "row_words": row_bytes // word.itemsize,
    }
    config = {
        "WORD_BITS": 8 * word.itemsize,
        "INDEX": glsl_type(indices.dtype),
        "INDEX_BITS": 8 * indices.dtype.itemsize,
    }
    config |= {"signed_indices": indices.dtype.kind == "i"}
    for step in (_CHECK, _CLAIM, _WRITE) if contested else (_CHECK, _WRITE):
        shader("put/put")(
            arguments, threads=words.capacity if step == _WRITE else slots, config=config | {"step": step}
        )
