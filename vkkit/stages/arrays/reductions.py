"""An Array's reductions: `reduce`, with NumPy's result types, axes and errors."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from vkkit.errors import UnsupportedError
from vkkit.kit import Array, require_numbers
from vkkit.stages.arrays.elementwise import elementwise, live_length
from vkkit.stages.arrays.operators import computed
from vkkit.stages.arrays.tracer import fail_if
from vkkit.stages.scans.scan import reduce

Axis = int | tuple[int, ...] | None


def _axes(x: Array, axis: Axis) -> tuple[int, ...]:
    require_numbers(x, "An array to reduce")
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _reduced(x: Array, op: str, axes: tuple[int, ...], dtype: DTypeLike | None, keepdims: bool) -> Array:
    kept = [1 if axis in axes else size for axis, size in enumerate(x.full_shape)]
    if len(axes) == x.ndim:
        x = reduce(x, op, dtype)
    else:
        for axis in sorted(axes, reverse=True):
            x = reduce(x, op, dtype, axis)
    return x.reshape(kept) if keepdims else x


def _sum(x: Array, axes: tuple[int, ...], dtype: np.dtype, keepdims: bool) -> Array:
    """In at least 32 bits."""
    if dtype == np.float64 and "shaderFloat64" not in x.device.features:
        raise UnsupportedError(
            f"A sum in float64 needs shaderFloat64, which {x.device.name} lacks. Pass dtype=np.float32."
        )
    if dtype.kind == "b" or (x.dtype.kind == "f" and dtype.kind != "f"):
        x = x.astype(dtype)
    wide = np.dtype(f"{dtype.kind.replace('b', 'u')}{max(dtype.itemsize, 4)}")
    return _reduced(x, "sum", axes, wide, keepdims) if axes else x.astype(wide)


def total(x: Array, axis: Axis, dtype: DTypeLike | None, keepdims: bool) -> Array:
    axes, result = _axes(x, axis), np.zeros(0, x.dtype).sum(dtype=dtype).dtype
    return computed(_sum(x, axes, result, keepdims).astype(result, copy=False))


def mean(x: Array, axis: Axis, dtype: DTypeLike | None, keepdims: bool) -> Array:
    axes, result = _axes(x, axis), np.zeros(1, x.dtype).mean(dtype=dtype).dtype
    if result.kind != "f":
        raise TypeError(f"A mean is a float, not {result}. For a whole number, use .sum() // n.")
    count, others = x.device_count if 0 in axes else None, math.prod(x.full_shape[axis] for axis in axes if axis)
    sums = _sum(x, axes, result, keepdims)
    return computed(elementwise(_mean, sums, count, x.capacity if 0 in axes else 1, others, result))


def _mean(sums: Any, count: Any, capacity: int, others: int, dtype: np.dtype) -> Any:
    rows = capacity if count is None else live_length(count, capacity).astype(sums.dtype)
    return (sums / (rows * others)).astype(dtype)


def extreme(x: Array, op: str, axis: Axis, keepdims: bool) -> Array:
    axes, is_position = _axes(x, axis), op.startswith("arg")
    if is_position and isinstance(axis, tuple):
        raise TypeError(f"{op} takes one axis, or None; got {axis}.")
    if x.ndim and not axes:
        return x.copy()
    result, dtype = _reduced(x, op, axes, None, keepdims), np.dtype(np.int64) if is_position else x.dtype
    if x.device_count is None or 0 not in axes:
        return computed(result.astype(dtype, copy=False))
    return computed(elementwise(_unless_empty, result, x.device_count, dtype, op))


def _unless_empty(result: Any, count: Any, dtype: np.dtype, op: str) -> Any:
    fail_if(count == 0, ValueError, f"An array whose length on the device was 0 has no {op}.")
    return result.astype(dtype)
