"""An array's lines along one axis, as the contiguous rows that the sorts take; and the way back."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vkkit.errors import UnsupportedError
from vkkit.kit import MAX_LENGTH, Array, empty
from vkkit.stages.arrays.elementwise import assign, copied, elementwise, same
from vkkit.stages.arrays.strided import Strided, dense_strides
from vkkit.stages.arrays.transpose import transpose


def _scaled(count: Array, most: int, factor: int) -> Array:
    return elementwise(lambda rows: np.minimum(rows, most) * factor, count)


class Lines:
    """The lines of `x` along `axis`, or with None its one flattened line.

    A count on the device stays with the first axis. If that is the axis of the lines, it becomes the rows' `width`.
    """

    def __init__(self, x: Array, axis: int | None) -> None:
        shape, count = x.full_shape, x.device_count
        if math.prod(shape) > MAX_LENGTH:
            raise UnsupportedError(f"A stage takes at most {MAX_LENGTH:,} elements; got {math.prod(shape):,}.")
        if axis is None:
            if count is not None and math.prod(shape[1:]) != 1:
                count = _scaled(count, x.capacity, math.prod(shape[1:]))
            shape, axis = (math.prod(shape),), 0
        if not isinstance(axis, int | np.integer) or isinstance(axis, bool):
            raise TypeError(f"axis is one whole number, or None for the flattened array; got {axis!r}.")
        axis = normalize_axis_index(int(axis), len(shape))
        self._before, self.length, self._after = shape[:axis], shape[axis], shape[axis + 1 :]
        self._count = count
        self.width = None if axis else count
        self._row_count = count if axis else None

    def as_rows(self, x: Array) -> Array:
        """An array of the same shape, with its lines last. A lone line has one dimension, and its own count."""
        if x.ndim == 1:
            return x
        outer, inner = math.prod(self._before), math.prod(self._after)
        shape, rows = (*self._before, *self._after, self.length), x.with_count(None)
        if outer * inner == 1 and self._row_count is None:
            return rows.reshape(self.length).with_count(self.width)
        if inner != 1 and self._count is None:
            rows = transpose(rows.reshape(outer, self.length, inner))
        elif inner != 1:  # slower, but it reads no row past the count
            rows = empty(shape, x.dtype)
            assign(self._in_place(rows, self.length, self._count).in_words(), same, Strided.of(x).in_words())
        return rows.reshape(shape).with_count(self._row_count)

    def restored(self, rows: Array, length: int | None = None) -> Array:
        """The inverse of `as_rows`, for the first `length` of each row."""
        length, count = self.length if length is None else length, self._count
        if self.width is not None and length < self.length:
            count = _scaled(self.width, length, 1)
        lines = self._in_place(rows, length, count)
        if lines.is_contiguous:
            return lines.view()
        if count is not None or length < rows.full_shape[-1]:
            return copied(lines)
        return transpose(rows.reshape(math.prod(self._before), -1, length)).reshape(lines.shape)

    def _in_place(self, rows: Array, length: int, count: Array | None) -> Strided:
        """The first `length` of each row, seen with the lines' axis where it was."""
        axis = len(self._before)
        *strides, step = dense_strides((*self._before, *self._after, rows.full_shape[-1]))
        shape = *self._before, length, *self._after
        return Strided(Strided.of(rows).array, shape, (*strides[:axis], step, *strides[axis:]), 0, count)
