"""The operators of `scan` and `reduce`: the host's half of shaders/scans/segments/monoid.glsl."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkkit.errors import UnsupportedError
from vkkit.kit import Array, Config, bits_of, ceil_div, empty, glsl_kind, glsl_type

POSITIONS = ("argmin", "argmax")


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


class Monoid:
    """An associative operator with an identity, and the arrays that it is applied to.

    `inputs` and `outputs` are the arrays and the results' types as the shader sees them, which may be as bits.
    """

    def __init__(self, inputs: list[Array], outputs: Sequence[np.dtype], words: int, macros: Config) -> None:
        self.inputs, self.outputs, self.words = inputs, outputs, words
        entries, first_word = [], 0
        for number, (x, output) in enumerate(zip(inputs, outputs, strict=True)):
            types = (f"{glsl_type(one)}, {glsl_type(one, 4)}, {one.itemsize}" for one in (x.dtype, output))
            entries.append(f"ARRAY({number}, {first_word}u, {', '.join(types)})")
            first_word += ceil_div(output.itemsize, 4)
        self.macros = macros | {"WORDS": words, "ARRAYS": " ".join(entries)}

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
