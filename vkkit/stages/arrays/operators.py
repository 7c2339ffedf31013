"""An Array's operators and casts."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkkit.kit import Array, asarray, require_writable, restart_from
from vkkit.stages.arrays.elementwise import assign, cast, elementwise
from vkkit.stages.arrays.strided import Strided
from vkkit.stages.matmul.matmul import matmul

_AS_THEY_ARE = (Array, int, float, complex, np.number, np.bool_)


def _operand(value: Any) -> Any:
    """None for what is neither a number nor an array, so that Python can ask the other side."""
    if isinstance(value, _AS_THEY_ARE):
        return value
    is_array = isinstance(value, list | tuple | range) or hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    return asarray(value) if is_array and not isinstance(value, type) else None


def computed(result: Any) -> Any:
    """Where NumPy would give a scalar, the result behaves like one."""
    if type(result) is Array and not result.full_shape:
        result.is_scalar = True
    return result


def operate(ufunc: np.ufunc, *given: Any) -> Any:
    if ufunc is np.matmul:
        return computed(matmul(*given))
    operands = [*map(_operand, given)]
    return NotImplemented if any(one is None for one in operands) else computed(elementwise(ufunc, *operands))


def operate_in_place(ufunc: np.ufunc, x: Array, other: Any) -> Any:
    is_scalar = getattr(x, "is_scalar", False) or (not x.ndim and x.max_value is not None)  # as a count is
    if is_scalar or (operand := other if ufunc is np.matmul else _operand(other)) is None:
        return NotImplemented
    require_writable(x, "This array")
    x.max_value = None
    if ufunc is np.matmul:
        x[...] = matmul(x, operand)
    else:
        assign(Strided.of(x), _in_place, ufunc, x, operand)
        restart_from(x)
    return x


def _in_place(ufunc: np.ufunc, x: Any, other: Any) -> Any:
    return ufunc(x, other, out=(x,))


def astype(x: Array, dtype: DTypeLike, copy: bool) -> Array:
    if np.dtype(dtype) == x.dtype:
        return x.copy() if copy else x
    return computed(elementwise(cast, x, np.dtype(dtype)))
