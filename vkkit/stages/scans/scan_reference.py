"""`scan` and `reduce` in NumPy, and how close a result must be. Floats are accumulated in float64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkkit.kit import RELATIVE_TOLERANCE, compare, flatten, rebuild
from vkkit.stages.scans.lines import Lines
from vkkit.stages.scans.monoids import POSITIONS, result_type

Arrays = Sequence[np.ndarray]
Merge = Callable[[Arrays, Arrays], Arrays]

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def _running(merge: Merge, values: Arrays, heads: np.ndarray) -> Arrays:
    """Each row's total since the last head, by scanning the totals of pairs of rows."""

    def joined(earlier: Arrays, later: Arrays, restarts: np.ndarray) -> Arrays:
        return [np.where(restarts, own, both) for own, both in zip(later, merge(earlier, later), strict=True)]

    if len(heads) < 2:
        return values
    pairs = joined([one[:-1:2] for one in values], [one[1::2] for one in values], heads[1::2])
    odd = _running(merge, pairs, heads[:-1:2] | heads[1::2])
    even = joined([one[: (len(heads) - 1) // 2] for one in odd], [one[2::2] for one in values], heads[2::2])
    results = [one.copy() for one in values]
    for result, odd_rows, even_rows in zip(results, odd, even, strict=True):
        result[1::2], result[2::2] = odd_rows, even_rows
    return results


class _Prefixes:
    """Every inclusive prefix of each array, as [rows, columns]."""

    def __init__(self, x: Any, op: Any, dtype: DTypeLike | None, axis: Any, segments: Any, identity: Any) -> None:
        leaves, self._structure = flatten(x) if callable(op) else ([x], None)
        self.lines = lines = Lines.of(np.asarray(leaves[0]), axis, segments is not None)
        self.offsets = np.arange(lines.lines + 1) * lines.line_rows if segments is None else np.array(segments, int)
        self.heads = np.zeros(lines.rows + 1, bool)
        self.heads[self.offsets] = True
        arrays = [np.reshape(leaf, (lines.rows, lines.columns)) for leaf in leaves]
        with np.errstate(all="ignore"):
            if callable(op):
                self._arrays = self._of_function(arrays, op, identity)
            elif op in POSITIONS:
                self._arrays = [self._of_positions(arrays[0], op)]
            else:
                self._arrays = [self._of_numbers(arrays[0], op, dtype, segments is None)]

    def take(self, rows: Any, shape: Any) -> Any:
        """Some rows of each array. The row -1 holds the identity."""
        return rebuild(self._structure, [one[rows].reshape(shape) for one in self._arrays])

    def _scanned(self, merge: Merge, arrays: Arrays) -> Arrays:
        return _running(merge, arrays, self.heads[:-1, None])

    def _of_numbers(self, x: np.ndarray, op: str, asked: DTypeLike | None, by_lines: bool) -> np.ndarray:
        dtype, ufunc, lines = result_type(x.dtype, asked), _UFUNCS[op], self.lines
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        x = _precise(x.astype(dtype))
        if by_lines:
            x = ufunc.accumulate(x.reshape(lines.lines, lines.line_rows, lines.columns), 1, x.dtype).reshape(x.shape)
        else:
            (x,) = self._scanned(lambda earlier, later: [ufunc(*earlier, *later)], [x])
        return _with_identity(x, {"sum": 0, "min": high, "max": low}[op], dtype)

    def _of_positions(self, x: np.ndarray, op: str) -> np.ndarray:
        def merge(earlier: Arrays, later: Arrays) -> Arrays:
            a, b = earlier[0], later[0]
            stays = (a != a) | (a <= b if op == "argmin" else a >= b)
            return [np.where(stays, *both) for both in zip(earlier, later, strict=True)]

        positions = np.broadcast_to(np.arange(len(x))[:, None] % max(self.lines.line_rows, 1), x.shape)
        return _with_identity(self._scanned(merge, [x, positions])[1], 2**32 - 1, np.dtype(np.uint32))

    def _of_function(self, arrays: Arrays, op: Callable[..., Any], identity: Any) -> Arrays:
        def merge(earlier: Arrays, later: Arrays) -> Arrays:
            return flatten(op(rebuild(self._structure, earlier), rebuild(self._structure, later)))[0]

        prefixes = self._scanned(merge, [*map(_precise, arrays)])
        return [*map(_with_identity, prefixes, flatten(identity)[0], (one.dtype for one in arrays))]


def _precise(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float64) if x.dtype.kind == "f" else x


def _with_identity(rows: np.ndarray, identity: Any, dtype: np.dtype) -> np.ndarray:
    return np.concatenate([rows.astype(dtype), np.full((1, rows.shape[1]), identity, dtype)])


def scan_reference(
    x: Any,
    op: Any = "sum",
    exclusive: bool = False,
    dtype: DTypeLike | None = None,
    axis: int | None = None,
    segments: Any = None,
    identity: Any = None,
) -> Any:
    prefixes = _Prefixes(x, op, dtype, axis, segments, identity)
    lines = prefixes.lines
    rows = np.where(prefixes.heads[:-1], -1, np.arange(lines.rows) - 1) if exclusive else slice(-1)
    return prefixes.take(rows, lines.rows if lines.axis is None else lines.shape)


def reduce_reference(
    x: Any,
    op: Any = "sum",
    dtype: DTypeLike | None = None,
    axis: int | None = None,
    segments: Any = None,
    identity: Any = None,
) -> Any:
    prefixes = _Prefixes(x, op, dtype, axis, segments, identity)
    starts, ends, shape = prefixes.offsets[:-1], prefixes.offsets[1:], prefixes.lines.reduced_shape
    return prefixes.take(np.where(starts < ends, ends - 1, -1), shape if segments is None else (len(ends), *shape))


def _excused(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A device may flush subnormal numbers to zero, and a long product often passes through those."""
    if got.dtype.kind != "f" or got.shape != expected.shape:
        return got
    return np.where(np.maximum(abs(got), abs(expected)) <= np.finfo(got.dtype).smallest_normal, expected, got)


def check(reference: Callable[..., Any]) -> Callable[..., None]:
    """Exact, but for floats from a function, and for float sums, whose error is relative to the magnitudes so far."""

    def judge(result: Any, expected: Any, x: Any, op: Any, axis: Any, segments: Any) -> None:
        if callable(op):
            leaves, structure = flatten(result)
            compare(rebuild(structure, [*map(_excused, leaves, flatten(expected)[0])]), expected)
        elif op == "sum" and result.dtype.kind == "f":
            magnitudes = reference(np.nan_to_num(np.abs(x, dtype=np.float64), posinf=0), axis=axis, segments=segments)
            compare(result, expected, rtol=0, atol=RELATIVE_TOLERANCE[result.itemsize] * magnitudes)
        else:
            compare(result, expected, rtol=0, atol=0)

    return judge
