"""What OpSpecConstantOp does to integers, so that sizes can be known before the driver sees them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def _divide(a: int, b: int) -> int:
    """Towards zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


# By opcode. Some read their operands with a sign, and some without.
_OPERATIONS: dict[int, Callable[..., Any]] = {
    113: int, 114: int, 126: operator.neg, 128: operator.add, 130: operator.sub, 132: operator.mul,
    134: _divide, 135: _divide, 137: lambda a, b: a % (b or 1), 138: lambda a, b: a - b * _divide(a, b),
    139: lambda a, b: a % (b or 1),
    164: operator.eq, 165: operator.ne, 166: operator.or_, 167: operator.and_, 168: operator.not_,
    169: lambda test, a, b: a if test else b, 170: operator.eq, 171: operator.ne,
    172: operator.gt, 173: operator.gt, 174: operator.ge, 175: operator.ge,
    176: operator.lt, 177: operator.lt, 178: operator.le, 179: operator.le,
    194: lambda a, b: a >> (b & 63), 195: lambda a, b: a >> (b & 63), 196: lambda a, b: a << (b & 63),
    197: operator.or_, 198: operator.xor, 199: operator.and_, 200: operator.invert,
}  # fmt: skip
_SIGNED = {114, 135, 138, 139, 173, 175, 177, 179, 195}


def wrapped(value: Any, dtype: np.dtype, signed: bool) -> Any:
    if dtype.kind not in "iu" or isinstance(value, list):
        return value
    half = 1 << 8 * dtype.itemsize - 1
    return (value + half) % (2 * half) - half if signed else value % (2 * half)


def folded(opcode: int, operands: Sequence[Any], types: Sequence[np.dtype], result: np.dtype) -> Any:
    """One operation on numbers. LookupError if it is not one of these."""
    read = (wrapped(one, dtype, opcode in _SIGNED) for one, dtype in zip(operands, types, strict=True))
    return wrapped(_OPERATIONS[opcode](*read), result, result.kind == "i")
