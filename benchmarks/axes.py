"""Sums, scans, sorts and the top k along an axis of a float32 matrix, beside PyTorch."""

import functools

import numpy as np

import vkkit
from benchmarks.beside_torch import reals, row, whatever_the_ties
from benchmarks.harness import Bench
from benchmarks.primitives import size

WIDTHS = [32, 1024, 65536]
SUM_TOLERANCE = 1e-4  # each side adds float32 in an order of its own


def _matrix(n: int, width: int) -> list[np.ndarray]:
    return [reals(n).reshape(-1, width)]


def _sum(bench: Bench, n: int, width: int, label: str, required: float, axis: int) -> None:
    row(
        bench,
        f"sum of {('columns', 'rows')[axis]}, {label}",
        required,
        lambda: _matrix(n, width),
        lambda x: vkkit.reduce(x, axis=axis),
        lambda torch, x: x.sum(axis),
        lambda x: x.sum(axis, np.float64),
        rtol=SUM_TOLERANCE,
    )


def _scan(bench: Bench, n: int, width: int, label: str, required: float) -> None:
    row(
        bench,
        f"scan of rows, {label}",
        required,
        lambda: _matrix(n, width),
        lambda x: vkkit.scan(x, axis=1),
        lambda torch, x: x.cumsum(1),
        lambda x: x.cumsum(1, np.float64),
        rtol=SUM_TOLERANCE,
    )


def _sort(bench: Bench, n: int, width: int, label: str, required: float) -> None:
    """Both give the keys and their places. PyTorch makes its own 64-bit places, where ours reads 32-bit ones."""
    row(
        bench,
        f"sort of rows with indices, {label}",
        required,
        lambda: [*_matrix(n, width), np.tile(np.arange(width, dtype=np.int32), (n // width, 1))],
        lambda x, places: vkkit.sort_pairs(x, places, axis=1),
        lambda torch, x, places: torch.sort(x, dim=1, stable=True),
        lambda x, places: (np.sort(x), np.argsort(x, kind="stable")),
    )


def _numpy_top(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    indices = np.argsort(-x, kind="stable")[..., :k]
    return np.take_along_axis(x, indices, -1), indices


def _top(bench: Bench, n: int, width: int, label: str, required: float, k: int = 16) -> None:
    row(
        bench,
        f"top {k:,} of {label}" if width == n else f"top {k:,} of rows, {label}",
        required,
        lambda: [reals(n)] if width == n else _matrix(n, width),
        lambda x: vkkit.top_k(x, k),
        lambda torch, x: torch.topk(x, k),
        lambda x: _numpy_top(x, k),
        settled=whatever_the_ties,
    )


def run(bench: Bench) -> None:
    n, label = size(bench, 26)
    required = {  # for each width
        functools.partial(_sum, axis=1): (3, 0.9, 0.9),
        functools.partial(_sum, axis=0): (0.9, 0.9, 0.9),
        _scan: (40, 1.3, 2),
        _sort: (5, 1.2, 1.5),
        _top: (4, 4, 2),
    }
    for work, ratios in required.items():
        for width, least in zip(WIDTHS, ratios, strict=True):
            width = min(width, n // 4)
            work(bench, n, width, f"{n // width} x {width}", least)
    _top(bench, n, n, label, 2, k=1000)
    row(
        bench,
        f"argmax, {label}",
        0.9,
        lambda: [reals(n)],
        lambda x: vkkit.reduce(x, "argmax"),
        lambda torch, x: x.argmax(),
        np.argmax,
    )
