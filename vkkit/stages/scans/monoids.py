"""The operators of `scan` and `reduce`: the host's half of shaders/scans/segments/monoid.glsl."""

import itertools
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkkit.errors import UnsupportedError
from vkkit.kit import Array, Config, bits_of, ceil_div, empty, flatten, glsl_kind, glsl_type, rebuild, same_length
from vkkit.stages.arrays.formula import Formula
from vkkit.stages.arrays.tracer import register_type

POSITIONS = ("argmin", "argmax")
_OTHER_PUSH_BYTES = 64  # the most that a shader has beside the addresses of the inputs and results


def result_type(source: np.dtype, asked: DTypeLike | None) -> np.dtype:
    """Of a sum, a minimum or a maximum."""
    if asked is None:
        return np.dtype(f"{source.kind.replace('b', 'u')}{max(source.itemsize, 4)}")
    dtype = np.dtype(asked)
    if dtype.kind not in "iuf" or dtype.itemsize not in (4, 8):
        raise TypeError(f"dtype must be an integer or a float of 32 or 64 bits, not {dtype}.")
    if source.kind == "f" and dtype.kind != "f":
        raise TypeError(f"Floats cannot be accumulated as {dtype}. Round them first, or ask for a float.")
    return dtype.newbyteorder("=")


def _first_words(dtypes: Sequence[np.dtype]) -> list[int]:
    """Where each lies in a Value, and then where they end."""
    return [0, *itertools.accumulate(ceil_div(dtype.itemsize, 4) for dtype in dtypes)]


class Monoid:
    """An associative operator with an identity, and the arrays that it is applied to.

    `inputs` and `outputs` are the arrays and the results' types as the shader sees them, which may be as bits.
    """

    def __init__(self, inputs: list[Array], outputs: Sequence[np.dtype], words: int, macros: Config) -> None:
        self.inputs, self.outputs, self.words = inputs, outputs, words
        entries = []
        for number, (x, output, first_word) in enumerate(zip(inputs, outputs, _first_words(outputs), strict=False)):
            types = (f"{glsl_type(one)}, {glsl_type(one, 4)}, {one.itemsize}" for one in (x.dtype, output))
            entries.append(f"ARRAY({number}, {first_word}u, {', '.join(types)})")
        self.macros = macros | {"VALUE_WORDS": words, "ARRAYS": " ".join(entries)}

    def empty_results(self, shape: tuple[int, ...]) -> list[Array]:
        return [empty(shape, dtype) for dtype in self.outputs]

    def arguments(self, reads: bool, results: Sequence[Array] | None) -> dict[str, Array | None]:
        """The push constants that ARRAYS declares, for a dispatch that `reads` the inputs or not."""
        named: dict[str, Array | None] = {}
        for number, x in enumerate(self.inputs):
            named |= {f"x{number}": x if reads else None, f"result{number}": results[number] if results else None}
        return named

    def returned(self, results: list[Array]) -> Any:
        """The results as the caller gets them."""
        return results[0]


class Numbers(Monoid):
    """A "sum", "min" or "max". The last two need no arithmetic, so a device without float64 finds them from bits."""

    def __init__(self, x: Array, op: str, asked: DTypeLike | None) -> None:
        self._dtype = dtype = result_type(x.dtype, asked)
        as_bits = np.float64 in (x.dtype, dtype) and "shaderFloat64" not in x.device.features
        if as_bits and (op == "sum" or x.dtype != dtype):
            advice = "Convert it first, with np.asarray(x, np.float32)" if x.dtype == np.float64 else "Leave dtype out"
            raise UnsupportedError(
                f"The {op} of {x.dtype} as {dtype} needs shaderFloat64, which {x.device.name} lacks. {advice}."
            )
        self.stored = np.dtype(np.uint64) if as_bits else dtype
        self.number_macros = {  # those of shaders/scans/scan/number.glsl
            "OP": op.upper(),
            "OUTPUT": glsl_type(self.stored),
            "KIND": glsl_kind(dtype),
            "BITS": 8 * dtype.itemsize,
            "AS_BITS": as_bits,
        }
        macros = self.number_macros | {"MONOID": "NUMBERS"}
        super().__init__([bits_of(x) if as_bits else x], [self.stored], dtype.itemsize // 4, macros)

    def returned(self, results: list[Array]) -> Array:
        return results[0].view(self._dtype)


class Positions(Monoid):
    """An "argmin" or "argmax"."""

    def __init__(self, x: Array, op: str, asked: DTypeLike | None) -> None:
        if asked is not None and np.dtype(asked) != np.uint32:
            raise TypeError(f"The {op} is a uint32, not {np.dtype(asked)}. Leave dtype out.")
        macros = {"OP": op[3:].upper(), "KEY_BITS": 8 * x.dtype.itemsize, "KEY_KIND": glsl_kind(x.dtype)}
        words = 1 + ceil_div(x.dtype.itemsize, 4)
        super().__init__([bits_of(x)], [np.dtype(np.uint32)], words, macros | {"MONOID": "POSITIONS"})


class Function(Monoid):
    """A user's `op(earlier, later)`, of one array or of a tree of them."""

    def __init__(self, what: str, x: Any, op: Formula, identity: Any) -> None:
        arrays, self._structure = flatten(x)
        self._dtypes, device = tuple(one.dtype for one in arrays), arrays[0].device
        self._check(what, op)
        if len({(one.ndim, one.full_shape[1:]) for one in arrays}) > 1:
            raise ValueError(f"{what}: the arrays of x must have one shape; got {[one.full_shape for one in arrays]}.")
        if len(arrays) > (most := (device.limits["maxPushConstantsSize"] - _OTHER_PUSH_BYTES) // 16):
            raise UnsupportedError(f"On {device.name}, {what} takes up to {most} arrays at once; got {len(arrays)}.")
        inputs = same_length(what, {f"x[{number}]": bits_of(one) for number, one in enumerate(arrays)})
        macros = {"MONOID": "FUNCTION", "MERGE": self._merge(), "IDENTITY_WORDS": self._identity(what, identity)}
        words = _first_words(self._dtypes)[-1] + 1
        super().__init__(inputs, [one.dtype for one in inputs], words, op.macros(device) | macros)

    def _check(self, what: str, op: Formula) -> None:
        if not _alike(op.structure, self._structure):
            raise TypeError(f"{what}: op must return one value for each array of x, in their order.")
        if op.results != self._dtypes:
            given, returned = (", ".join(map(str, dtypes)) for dtypes in (self._dtypes, op.results))
            raise TypeError(f"{what}: op must keep its types, but makes {returned} of {given}. Convert with .astype().")
        if op.fault:
            raise TypeError(f"{what}: op must take any values, but this one can raise: {op.fault[1]}")

    def _merge(self) -> str:
        parts = list(enumerate(zip(self._dtypes, _first_words(self._dtypes), strict=False)))
        operands = [
            f"load_{dtype}(get_{max(8 * dtype.itemsize, 32)}({side}, {word}u))"
            for side in ("earlier", "later")
            for _, (dtype, word) in parts
        ]
        lines = [f"{register_type(dtype)} r{number};" for number, (dtype, _) in parts]
        lines += [f"formula({', '.join([*operands, *(f'r{number}' for number, _ in parts)])});"]
        lines += [f"put(merged, {word}u, bits_{dtype}(r{number}));" for number, (dtype, word) in parts]
        return " ".join(lines)

    def _identity(self, what: str, identity: Any) -> str:
        values, structure = flatten(identity)
        if not _alike(structure, self._structure) or not all(isinstance(one, Real | np.bool_) for one in values):
            raise TypeError(
                f"{what}: a function needs identity=, with one number for each array of x, in their order. "
                f"That is its result for no elements, such as 1 for a product. Got {identity!r}."
            )
        data = b""
        for value, dtype in zip(values, self._dtypes, strict=True):
            low, high = (0, 1) if dtype.kind in "bf" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if dtype.kind != "f" and not (low <= value <= high and value == int(value)):
                raise ValueError(f"{what}: the identity {value} is no {dtype}, which runs from {low} to {high}.")
            data += dtype.type(value).tobytes().ljust(4, b"\0")
        return ", ".join(f"{word}u" for word in np.frombuffer(data, np.uint32))

    def returned(self, results: list[Array]) -> Any:
        return rebuild(self._structure, [one.view(dtype) for one, dtype in zip(results, self._dtypes, strict=True)])


def _alike(one: Any, other: Any) -> bool:
    """Whether the leaves of two trees' structures pair up. A plain tuple may stand for any container."""
    if one is None or other is None:
        return one is other
    (_, names, children), (_, other_names, others) = one, other
    named_alike = names is None or other_names is None or names == other_names
    return named_alike and len(children) == len(others) and all(map(_alike, children, others))
