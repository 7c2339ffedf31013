"""The ufuncs that can be traced: as GLSL, or else written in other ufuncs. Operands have the types of NumPy's loop."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def _calls(names: str) -> dict[str, str]:
    """Those that have a function of their own in shaders/arrays/elementwise. {all} stands for all the operands."""
    return {name: f"np_{name}({{all}})" for name in names.split()}


def _infix(**operators: str) -> dict[str, str]:
    return {name: f"{{0}} {operator} {{1}}" for name, operator in operators.items()}


_ARITHMETIC = _infix(add="+", subtract="-", multiply="*")

OF_INTEGERS = {
    **_ARITHMETIC,
    **_infix(equal="==", less="<", less_equal="<=", bitwise_and="&", bitwise_or="|", bitwise_xor="^"),
    **_calls("absolute floor_divide remainder fmod power left_shift right_shift"),
    **dict.fromkeys(["floor", "ceil", "trunc"], "{0}"),
    **dict.fromkeys(["isnan", "isinf"], "false"),
    "isfinite": "true",
    "negative": "-{0}",
    "invert": "~{0}",
}
OF_BOOLS = OF_INTEGERS | {"invert": "{0} ^ 1u"}
OF_FLOAT_BITS = _calls("equal less less_equal isnan isinf isfinite signbit absolute negative copysign")
OF_FLOATS = {
    **_ARITHMETIC,
    **_calls("floor rint divide floor_divide sqrt fmod exp exp2 expm1 log log2 log1p power"),
    **_calls("sin cos tan arcsin arccos arctan arctan2 arcsinh arccosh arctanh"),
}


def _true(x: Any) -> Any:
    return x.astype(bool)


def _remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    has_wrong_sign = (rest != 0) & ((rest < 0) != (b < 0))
    return np.copysign(np.where(has_wrong_sign, rest + b, rest), b)


def _over(a: Any, b: Any) -> Any:
    """The device's own quotient, which is much quicker. It may be 2.5 ulp off, and needs a moderate divisor."""
    return b.tape.line(b.dtype, f"{b.tape.value(a, b.dtype).name} / {b.name}", precise=True)


# These two work from exp(x / 2), so that they stay finite a little longer than exp(x) does.
def _sinh(x: Any) -> Any:
    grown = np.expm1(abs(x) * 0.5)
    half, inverse = grown * 0.5 * (grown + 2), _over(1, np.minimum(grown + 1, 2**30) ** 2)
    return np.where(abs(x) < 2**-30, x, np.copysign(half * (1 + inverse), x))  # half of x might be subnormal


def _cosh(x: Any) -> Any:
    root = np.exp(abs(x) * 0.5)
    half = root * 0.5 * root
    return half + _over(0.25, np.minimum(half, 2**60))


def _tanh(x: Any) -> Any:
    grown = np.expm1(2 * np.minimum(abs(x), 20))
    return np.copysign(_over(grown, grown + 2), x)


def _hypot(a: Any, b: Any) -> Any:
    """Scaled by a power of two where the squares would leave the range."""
    larger, edge = np.maximum(abs(a), abs(b)), 2.0 ** (np.finfo(a.dtype).maxexp // 2 - 24)
    scale = np.where(larger > edge, edge**-2, np.where(larger < 1 / edge, edge**2, a.dtype.type(1)))
    back = np.where(larger > edge, edge**2, np.where(larger < 1 / edge, edge**-2, a.dtype.type(1)))
    return np.where(np.isinf(a) | np.isinf(b), np.inf, np.sqrt((a * scale) ** 2 + (b * scale) ** 2) * back)


def _cbrt(x: Any) -> Any:
    rough = np.copysign(np.exp(np.log(abs(x)) * (1 / 3)), x)
    return np.where(np.isfinite(x) & (x != 0), rough + (x / (rough * rough) - rough) * (1 / 3), x)  # Newton's step


def _logaddexp(a: Any, b: Any) -> Any:
    return np.where(a == b, a + math.log(2), np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))))


COMPOSED: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "sign": lambda x: np.where(np.isnan(x), x, ((x > 0).astype(np.int8) - (x < 0)).astype(x.dtype)),
    "not_equal": lambda a, b: ~(a == b),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "minimum": lambda a, b: np.where((a < b) | np.isnan(a), a, b),
    "maximum": lambda a, b: np.where((a > b) | np.isnan(a), a, b),
    "fmin": lambda a, b: np.where((a < b) | np.isnan(b), a, b),
    "fmax": lambda a, b: np.where((a > b) | np.isnan(b), a, b),
    "logical_not": lambda x: ~_true(x),
    "logical_and": lambda a, b: _true(a) & _true(b),
    "logical_or": lambda a, b: _true(a) | _true(b),
    "logical_xor": lambda a, b: _true(a) ^ _true(b),
}
COMPOSED_OF_FLOATS: dict[str, Callable[..., Any]] = {
    "fabs": abs,
    "ceil": lambda x: -np.floor(-x),
    "trunc": lambda x: np.copysign(np.floor(abs(x)), x),
    "reciprocal": lambda x: 1 / x,
    "remainder": _remainder,
    "float_power": np.power,
    "cbrt": _cbrt,
    "hypot": _hypot,
    "log10": lambda x: np.log(x) * (1 / math.log(10)),
    "logaddexp": _logaddexp,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
}
# Float powers that NumPy also works out in these quicker, exact ways.
POWERS: dict[float, Callable[[Any], Any]] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, 1: np.positive}
