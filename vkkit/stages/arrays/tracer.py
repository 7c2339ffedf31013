"""What a traced function gets in place of its arrays. Each operation on a Value writes one line of GLSL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from vkkit.kit import Array
from vkkit.stages.arrays import ufuncs

BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64 = map(np.dtype, ("?", "f2", "f4", "f8", "i8", "u8"))
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
_OFFERED = "operators, ufuncs, np.where, np.clip, .astype and .view"


def register_type(dtype: np.dtype) -> str:
    """As in shaders/arrays/elementwise/types.glsl."""
    narrow, wide = {"f": ("float", "Double"), "i": ("int", "int64_t")}.get(dtype.kind, ("uint", "uint64_t"))
    return wide if dtype.itemsize == 8 else narrow


def traceable(dtype: DTypeLike) -> np.dtype:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TypeError(f"Array expressions take bools, integers and floats of up to 64 bits, not {dtype}.")
    return dtype.newbyteorder("=")


class Operation:
    """How a value came about, for gradients: `function(*operands)`, which are numbers or other Operations."""

    __slots__ = ("dtype", "function", "operands")

    def __init__(self, dtype: np.dtype, function: Callable[..., Any] | None, operands: Sequence[Any] = ()) -> None:
        self.dtype, self.function, self.operands = dtype, function, operands


def astype(x: Any, dtype: np.dtype) -> Any:
    return x.astype(dtype)


def view(x: Any, dtype: np.dtype) -> Any:
    return x.view(dtype)


class Tape:
    """The lines so far. Numbers are kept apart as words, so that other numbers need no new shader."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.words: list[int] = []
        self.doubles = False  # whether there is arithmetic in float64
        self.fault: tuple[type[Exception], str] | None = None
        self.operations: list[Operation] = []

    def noted(self, result: Value, function: Callable[..., Any] | None, *operands: Any) -> Value:
        """The result, as what that function makes of those operands. Inputs have no function."""
        origin = Operation(result.dtype, function, [getattr(one, "origin", one) for one in operands])
        self.operations.append(origin)
        return Value(self, result.dtype, result.name, origin)

    def line(self, dtype: np.dtype, code: str, precise: bool = False) -> Value:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{'precise ' if precise else ''}{register_type(dtype)} {name} = {code};")
        return Value(self, dtype, name)

    def value(self, operand: Any, dtype: np.dtype) -> Value:
        """A Value or a number, as that type."""
        if isinstance(operand, Value):
            if operand.tape is not self:
                raise ValueError("A traced function uses a value that it kept from an earlier call.")
            return operand.astype(dtype)
        with np.errstate(over="ignore"):
            bits = int(np.array(operand, dtype).view(f"u{dtype.itemsize}"))
        word, wide = len(self.words), dtype.itemsize == 8
        self.words += [bits % 2**32, bits >> 32] if wide else [bits]
        return self.line(dtype, f"load_{dtype}({'constant_words_from' if wide else 'constant_word'}({word}u))")

    def wrapped(self, dtype: np.dtype, code: str) -> Value:
        """An integer expression, cut to the width of that type."""
        if dtype.itemsize >= 4:
            return self.line(dtype, f"{register_type(dtype)}({code})")
        return self.line(dtype, f"load_{dtype}(uint({code}))")


def fail_if(condition: Value, error: type[Exception], message: str) -> None:
    """Has the next read-back raise `error`, if the condition holds for any element."""
    condition.tape.lines.append(f"failed = failed || {condition.name} != 0u;")
    condition.tape.fault = error, message


def number(operand: Any) -> Any:
    """A Value, a Python number, which has no width of its own, or a NumPy scalar."""
    if isinstance(operand, Value) or type(operand) in (int, float):
        return operand
    if isinstance(operand, Array) or np.ndim(operand):
        raise TypeError("A traced function uses an array from outside it. Pass that array as one more argument.")
    scalar = np.asarray(operand)
    traceable(scalar.dtype)
    return scalar[()]


def _sample(operand: Any) -> Any:
    """What NumPy can tell the type of a result from, and raise its own errors for."""
    return np.zeros(0, operand.dtype) if isinstance(operand, Value) else operand


class Value(NDArrayOperatorsMixin):
    """One element of an array."""

    def __init__(self, tape: Tape, dtype: np.dtype, name: str, origin: Operation | None = None) -> None:
        self.tape, self.dtype, self.name, self.origin = tape, dtype, name, origin

    def __repr__(self) -> str:
        return f"<traced {self.dtype}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__" or options or (out and not isinstance(out[0], Value)):
            raise TypeError(f"A traced function can only call np.{ufunc.__name__} plainly, with no keywords.")
        result = _apply(self.tape, ufunc, operands := [*map(number, inputs)])
        if ufunc is not np.divmod:
            result = self.tape.noted(result, ufunc, *operands)
        if not out:
            return result
        target = out[0]  # as in a += b
        if not np.can_cast(result.dtype, target.dtype, "same_kind"):
            raise TypeError(f"The {result.dtype} result cannot go into a {target.dtype} array. Use .astype first.")
        result = result.astype(target.dtype)
        target.name, target.origin = result.name, result.origin
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where and len(args) == 3:
            operands = [*map(number, args)]
            return self.tape.noted(_where(self.tape, *operands), np.where, *operands)
        if function is np.clip:
            return _clip(*args, **kwargs)
        if function in (np.round, np.around) and len(args) == 1 and not kwargs:
            return np.rint(self) if self.dtype.kind == "f" else self
        raise TypeError(f"np.{function.__name__} cannot be traced. A traced function may use {_OFFERED}.")

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return _clip(self, min, max)

    def view(self, dtype: DTypeLike) -> Value:
        if (dtype := traceable(dtype)).itemsize != self.dtype.itemsize:
            raise TypeError(f"Cannot view {self.dtype} as {dtype}: their sizes differ.")
        bits = self.tape.line(dtype, f"load_{dtype}(bits_{self.dtype}({self.name}))")
        return self.tape.noted(bits, astype if dtype == self.dtype else view, self, dtype)

    def astype(self, dtype: DTypeLike) -> Value:
        if (target := traceable(dtype)) == self.dtype:
            return Value(self.tape, target, self.name, self.origin)
        return self.tape.noted(self._converted(target), astype, self, target)

    def _converted(self, target: np.dtype) -> Value:
        tape, name, source = self.tape, self.name, self.dtype
        if (source, target) == (FLOAT16, FLOAT32):
            return Value(tape, target, name)
        if target == BOOL:
            return tape.line(BOOL, f"uint(!is_zero({name}))" if source.kind == "f" else f"uint({name} != 0)")
        if target.kind != "f":
            through = "uint64" if target == UINT64 else "int32" if np.can_cast(target, np.int32) else "int64"
            return tape.wrapped(target, f"to_{through}({name})" if source.kind == "f" else name)
        if 8 in (source.itemsize, target.itemsize):
            wide = name if source.kind == "f" else f"{'int64_t' if source.kind == 'i' else 'uint64_t'}({name})"
            return tape.line(target, f"to_{target}(number_of({wide}))")
        return tape.line(target, f"float({name})" if target == FLOAT32 else f"to_float16(float({name}))")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "A traced value is neither true nor false. Use np.where for `if`, & | ~ for `and`, `or` and `not`, "
            "and np.minimum and np.maximum for min and max."
        )

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"A traced value stands for one unknown element. A traced function may use {_OFFERED}.")

    __float__ = __int__ = __index__ = __array__ = __getitem__ = __len__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A traced value has no .{name}. A traced function may use {_OFFERED}.")


def _where(tape: Tape, condition: Any, a: Any, b: Any) -> Value:
    dtype = np.result_type(_sample(a), _sample(b))
    condition, a, b = tape.value(condition, BOOL), tape.value(a, dtype), tape.value(b, dtype)
    return tape.line(dtype, f"{condition.name} != 0u ? {a.name} : {b.name}")


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if isinstance(a, Value) and a.dtype.kind in "iu":  # a bound past the type's range is none
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _apply(tape: Tape, ufunc: np.ufunc, operands: list[Any]) -> Any:
    if ufunc is np.divmod:
        return np.floor_divide(*operands), np.remainder(*operands)
    if ufunc.signature or ufunc.nout != 1:
        raise _not_offered(ufunc, operands)
    if ufunc in _COMPARISONS and (known := _comparison_of_integers(tape, ufunc, *operands)) is not None:
        return known
    with np.errstate(all="ignore"):
        result = traceable(ufunc(*map(_sample, operands)).dtype)
    *loop, _ = ufunc.resolve_dtypes((*(getattr(one, "dtype", type(one)) for one in operands), None))
    # NumPy, too, works on float16 in float32, and rounds each result.
    values = [tape.value(one, dtype) for one, dtype in zip(operands, loop, strict=True)]
    values = [one.astype(FLOAT32) if one.dtype == FLOAT16 else one for one in values]
    if ufunc is np.power and isinstance(operands[1], Value) and loop[1].kind == "i":
        fail_if(values[1] < 0, ValueError, "Integers to negative integer powers are not allowed.")
    elif ufunc is np.power and not isinstance(operands[1], Value):
        if loop[1].kind == "i" and operands[1] < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
        if loop[1].kind == "f" and operands[1] in ufuncs.POWERS:
            return ufuncs.POWERS[operands[1]](values[0]).astype(result)
    return _evaluate(tape, ufunc, values, FLOAT32 if result == FLOAT16 else result).astype(result)


def _evaluate(tape: Tape, ufunc: np.ufunc, values: list[Value], result: np.dtype) -> Any:
    name, dtype, names = ufunc.__name__, values[0].dtype, [one.name for one in values]
    tables = {"b": ufuncs.OF_BOOLS, "f": ufuncs.OF_FLOAT_BITS}
    if template := tables.get(dtype.kind, ufuncs.OF_INTEGERS).get(name):
        code = template.format(*names, all=", ".join(names))
        return tape.line(result, code) if result.kind == "f" else tape.wrapped(result, code)
    if dtype.kind == "f" and (template := ufuncs.OF_FLOATS.get(name)):
        tape.doubles |= dtype == FLOAT64
        return tape.line(result, template.format(*names, all=", ".join(names)), precise=True)
    if composed := ufuncs.COMPOSED.get(name) or (dtype.kind == "f" and ufuncs.COMPOSED_OF_FLOATS.get(name)):
        return composed(*values)
    raise _not_offered(ufunc, values)


def _comparison_of_integers(tape: Tape, ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """NumPy compares any two integers exactly, even where no type holds both. None for other operands."""
    for own, other, compare in (a, b, ufunc), (b, a, lambda second, first: ufunc(first, second)):
        if type(own) is int and other.dtype.kind in "iu":
            limits = np.iinfo(other.dtype)
            if limits.min <= own <= limits.max:
                return compare(other.dtype.type(own), other)
            return tape.value(compare(1 if own > 0 else -1, 0), BOOL)
        if getattr(own, "dtype", BOOL).kind == "i" and getattr(other, "dtype", BOOL) == UINT64:
            return np.where(own < 0, compare(-1, 0), compare(own.astype(UINT64), other))
    return None


def _not_offered(ufunc: np.ufunc, operands: list[Any]) -> TypeError:
    types = " and ".join(str(one.dtype) for one in operands if isinstance(one, Value))
    return TypeError(f"np.{ufunc.__name__} of {types} cannot be traced. Write it with other ufuncs, or as a kernel.")
