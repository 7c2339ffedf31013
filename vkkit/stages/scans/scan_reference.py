"""`scan` and `reduce` in NumPy, and how close a result must be. Floats are accumulated in float64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkkit.kit import RELATIVE_TOLERANCE, compare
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
    """Every inclusive prefix as [rows, columns], and the identity in one more row, which the index -1 finds."""

    def __init__(self, x: Any, op: Any, dtype: DTypeLike | None, axis: Any, segments: Any) -> None:
        x = np.asarray(x)
        self.lines = lines = Lines.of(x, axis, segments is not None)
        self.offsets = np.arange(lines.lines + 1) * lines.line_rows if segments is None else np.array(segments, int)
        self.heads = np.zeros(lines.rows + 1, bool)
        self.heads[self.offsets] = True
        x = x.reshape(lines.rows, lines.columns)
        with np.errstate(all="ignore"):
            self.rows = self._positions(x, op) if op in POSITIONS else self._numbers(x, op, dtype, segments is None)

    def _numbers(self, x: np.ndarray, op: str, asked: DTypeLike | None, by_lines: bool) -> np.ndarray:
        dtype, ufunc, lines = result_type(x.dtype, asked), _UFUNCS[op], self.lines
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        x = x.astype(dtype).astype(np.float64 if dtype.kind == "f" else dtype, copy=False)
        if by_lines:
            x = ufunc.accumulate(x.reshape(lines.lines, lines.line_rows, lines.columns), 1, x.dtype).reshape(x.shape)
        else:
            (x,) = _running(lambda earlier, later: [ufunc(*earlier, *later)], [x], self.heads[:-1, None])
        return _with_identity(x, {"sum": 0, "min": high, "max": low}[op], dtype)

    def _positions(self, x: np.ndarray, op: str) -> np.ndarray:
        def merge(earlier: Arrays, later: Arrays) -> Arrays:
            a, b = earlier[0], later[0]
            stays = (a != a) | (a <= b if op == "argmin" else a >= b)
            return [np.where(stays, *both) for both in zip(earlier, later, strict=True)]

        positions = np.broadcast_to(np.arange(len(x))[:, None] % max(self.lines.line_rows, 1), x.shape)
        return _with_identity(_running(merge, [x, positions], self.heads[:-1, None])[1], 2**32 - 1, np.dtype("u4"))


def _with_identity(rows: np.ndarray, identity: Any, dtype: np.dtype) -> np.ndarray:
    return np.concatenate([rows.astype(dtype), np.full((1, rows.shape[1]), identity, dtype)])


def scan_reference(
    x: Any,
    op: Any = "sum",
    exclusive: bool = False,
    dtype: DTypeLike | None = None,
    axis: int | None = None,
    segments: Any = None,
) -> Any:
    prefixes = _Prefixes(x, op, dtype, axis, segments)
    lines = prefixes.lines
    chosen = np.where(prefixes.heads[:-1], -1, np.arange(lines.rows) - 1) if exclusive else slice(-1)
    return prefixes.rows[chosen].reshape(lines.rows if lines.axis is None else lines.shape)


def reduce_reference(
    x: Any, op: Any = "sum", dtype: DTypeLike | None = None, axis: int | None = None, segments: Any = None
) -> Any:
    prefixes = _Prefixes(x, op, dtype, axis, segments)
    starts, ends, shape = prefixes.offsets[:-1], prefixes.offsets[1:], prefixes.lines.reduced_shape
    return prefixes.rows[np.where(starts < ends, ends - 1, -1)].reshape(
        shape if segments is None else (len(ends), *shape)
    )


def check(reference: Callable[..., Any]) -> Callable[..., None]:
    """Exact, but for float sums: their error is relative to the sum of the magnitudes so far."""

    def judge(result: Any, expected: Any, x: Any, op: Any, axis: Any, segments: Any) -> None:
        atol: Any = 0
        if op == "sum" and result.dtype.kind == "f":
            magnitudes = np.nan_to_num(np.abs(x, dtype=np.float64), posinf=0)
            atol = RELATIVE_TOLERANCE[result.itemsize] * reference(magnitudes, axis=axis, segments=segments)
        compare(result, expected, rtol=0, atol=atol)

    return judge
