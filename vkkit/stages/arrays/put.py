"""Writing rows by index."""

import math

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    MAX_LENGTH,
    Array,
    Config,
    OutOfRangeError,
    as_words,
    empty,
    fault_flag,
    fill,
    glsl_type,
    overlap,
    shader,
    stage,
)
from vkkit.stages.arrays.elementwise import copied, store
from vkkit.stages.arrays.strided import Strided

_CHECK, _CLAIM, _WRITE = range(3)


def _serves_as_it_is(value: Array, shape: tuple[int, ...], x: Strided) -> bool:
    return (
        (value.full_shape, value.dtype) == (shape, x.dtype)
        and value.device_count is None
        and not overlap(value, x.array)
    )


@stage(planned=True, in_place=True, backward="vkkit.gradients.moves:put_backward")
def put(
    x: Strided, indices: Array, value: Array | np.generic, axis: int = 0, distinct: bool = False, *, config: Config
) -> None:
    """`x[indices] = value`, along that axis. `distinct` promises that no index comes twice."""
    outer, length, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if outer and indices.device_count is not None:
        raise ValueError("Indices whose length lives on the device can only select along the first axis.")
    if (table := x.table(axis)) is None:
        put(Strided.of(rows := copied(x)), indices, value, axis, distinct)
        store(x, rows)
        return
    shape, count = (*outer, *indices.full_shape, *inner), (x if outer else indices).device_count
    if count is None and isinstance(value, Array) and _serves_as_it_is(value, shape, x):
        values = value
    else:
        values = empty(shape, x.dtype)
        count = store(Strided.of(values.with_count(count)), value)
    if not values.nbytes:
        return
    word, slots, leading = table.words.dtype, math.prod(indices.full_shape), outer[0] if outer else indices.capacity
    if values.nbytes > MAX_LENGTH * word.itemsize:
        raise UnsupportedError(f"At most {MAX_LENGTH:,} words of {word} can be assigned by index at once.")

    contested = not distinct and slots > 1 and value.ndim > len(inner)
    refused, words = empty((), np.uint32), as_words(values, word)
    fill(refused)
    table.words.shown = x.view() if x.is_contiguous else x.array
    arguments = {
        "x": table.words,
        "values": words,
        "indices": indices.copy() if overlap(indices, x.array) else indices,
        "owners": empty(length, np.uint32) if contested else None,
        "refused": refused,
        "fault": fault_flag(OutOfRangeError, "An index on the device was out of range, so nothing was assigned."),
        "count": None if outer else x.device_count,
        "value_count": count,
        "capacity": length,
        "value_capacity": leading,
        "words_per_value_row": words.capacity // leading,
        "index_capacity": slots,
        "row_words": table.row_words,
        "first": table.first,
        "pitch": table.pitch % 2**32,
    }
    macros = {
        "WORD_BITS": 8 * word.itemsize,
        "INDEX": glsl_type(indices.dtype),
        "INDEX_BITS": 8 * indices.dtype.itemsize,
    }
    macros |= {"signed_indices": indices.dtype.kind == "i"}
    for step in (_CHECK, _CLAIM, _WRITE) if contested else (_CHECK, _WRITE):
        shader("put/put")(
            arguments, threads=words.capacity if step == _WRITE else slots, config=macros | {"step": step}
        )
