"""Awkward shapes, types and data for the array stages, beside PyTorch and CUB. None may fall under 0.7 of its peer."""

import functools
import importlib.util
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import vkkit
from benchmarks import segments
from benchmarks.beside_torch import row, whatever_the_ties
from benchmarks.harness import Bench
from benchmarks.primitives import random_words, size

NO_CLIFF = 0.7
ROUNDING = {"rtol": 1e-4}  # each side adds float32 in an order of its own


class Case(NamedTuple):
    name: str
    inputs: Callable[[], list[Any]]
    ours: Callable[..., Any]
    peer: Callable[..., Any] | None = None  # if it is not spelt as ours is
    options: dict[str, Any] = {}  # noqa: RUF012


class Inputs:
    """Makes random tensors of about n elements, where the peer runs. NumPy would take longer than the timing."""

    def __init__(self, bench: Bench) -> None:
        import torch

        self.torch, self.n = torch, size(bench, 26)[0]
        self.place = {"device": "cuda" if bench.cuda else "cpu"}
        torch.manual_seed(0)

    def shape(self, width: int | None) -> tuple[int, ...]:
        return (self.n,) if width is None else (max(self.n // width, 1), width)

    def reals(self, width: int | None = None, dtype: str = "float32") -> Any:
        return self.torch.rand(self.shape(width), dtype=getattr(self.torch, dtype), **self.place)

    def whole(self, stop: int, width: int | None = None, dtype: str = "int32") -> Any:
        return self.torch.randint(stop, self.shape(width), dtype=getattr(self.torch, dtype), **self.place)

    def bytes(self, width: int | None = None) -> Any:
        return self.whole(256, width, "uint8")

    def longs(self, width: int | None = None) -> Any:
        return self.whole(2**63 - 1, width, "int64")

    def shuffled(self, n: int) -> Any:
        return self.torch.randperm(n, dtype=self.torch.int32, **self.place)

    def hot(self, stop: int) -> Any:
        """Indices, nine in ten of which are the same."""
        return self.whole(stop).masked_fill_(self.reals() < 0.9, 7)


def _expressions(make: Inputs, torch: Any) -> Iterator[Case]:
    yield Case("x + y, uint8", lambda: [make.bytes(), make.bytes()], operator.add)
    yield Case("x + y, float64", lambda: [make.reals(None, "float64") for _ in "xy"], operator.add)
    yield Case("x - row, rows of 3", lambda: [make.reals(3), make.reals(3)[0]], operator.sub)
    yield Case(
        "x * column, float16 rows of 1,025",
        lambda: [make.reals(1025, "float16"), make.reals(1025, "float16")[:, :1].contiguous()],
        operator.mul,
    )
    yield Case("x[1:] - x[:-1], uint8", lambda: [make.bytes()], lambda x: x[1:] - x[:-1])
    yield Case("x[:, ::2], rows of 33", lambda: [make.reals(33)], lambda x: x[:, ::2], lambda x: x[:, ::2].contiguous())
    yield Case("uint8 to float32", lambda: [make.bytes()], lambda x: x.astype(np.float32), lambda x: x.float())
    for name in "tan", "arcsin", "arctanh":  # among the functions that take the most arithmetic
        ours = functools.partial(vkkit.elementwise, getattr(np, name))
        yield Case(f"{name}(x)", lambda: [make.reals()], ours, getattr(torch, name), {"rtol": 1e-5})
    for name, divide in ("x // y", operator.floordiv), ("x % y", operator.mod):
        yield Case(f"{name}, quotients up to 1,000", lambda: [make.reals() * 1000, make.reals() + 1], divide)
    turned = lambda x: x.T, lambda x: x.T.contiguous()
    yield Case("transpose, uint8 rows of 4,097", lambda: [make.bytes(4097)], *turned)
    yield Case("transpose, rows of 3", lambda: [make.reals(3)], *turned)
    yield Case("transpose, float64 rows of 33", lambda: [make.reals(33, "float64")], *turned)


def _reductions(make: Inputs, torch: Any) -> Iterator[Case]:
    for width in 3, 33, 4097:
        yield Case(f"sum of rows of {width:,}", lambda w=width: [make.reals(w)], lambda x: x.sum(1), None, ROUNDING)
    yield Case("sum of 3 columns", lambda: [make.reals(3)], lambda x: x.sum(0), None, ROUNDING)
    yield Case("sum of 1,025 columns, int64", lambda: [make.longs(1025)], lambda x: x.sum(0))
    yield Case("max of uint8 rows of 1,025", lambda: [make.bytes(1025)], lambda x: x.max(1), lambda x: x.amax(1))
    yield Case("argmax of float16 rows of 33", lambda: [make.reals(33, "float16")], lambda x: x.argmax(1))
    for name, inputs, axis in (
        ("scan of float64 rows of 4,097", lambda: [make.reals(4097, "float64")], 1),
        ("scan down 3 rows", lambda: [make.reals(make.n // 3)], 0),
    ):
        yield Case(name, inputs, lambda x, a=axis: vkkit.scan(x, axis=a), lambda x, a=axis: x.cumsum(a), ROUNDING)
    yield Case(
        "scan by a function: products, int64",
        lambda: [make.longs() | 1],
        lambda x: vkkit.scan(x, operator.mul, identity=1),
        lambda x: x.cumprod(0),
    )
    yield Case(
        "reduce by a function: products of rows of 1,025",
        lambda: [make.reals(1025) / 50 + 0.99],
        lambda x: vkkit.reduce(x, operator.mul, axis=1, identity=1),
        lambda x: x.prod(1),
        ROUNDING,
    )


def _sorts(make: Inputs, torch: Any) -> Iterator[Case]:
    for name, inputs in {
        "rows of 33": lambda: [make.reals(33)],
        "rows of 1,025": lambda: [make.reals(1025)],
        "uint8 rows of 4,096": lambda: [make.bytes(4096)],
        "int64 rows of 4,097": lambda: [make.longs(4097)],
    }.items():
        yield Case(f"argsort of {name}", inputs, vkkit.argsort, lambda x: x.argsort(stable=True))
    for k, name, inputs in (
        (1, "rows of 33", lambda: [make.reals(33)]),
        (50, "float16 rows of 50,257", lambda: [make.reals(50257, "float16")]),
        (512, "rows of 1,025", lambda: [make.reals(1025)]),
        (1000, "sorted keys", lambda: [make.reals().sort().values]),
        (make.n // 64, "int64 keys", lambda: [make.longs()]),
    ):
        calls = lambda x, k=k: vkkit.top_k(x, k), lambda x, k=k: x.topk(k)
        yield Case(f"top {k:,} of {name}", inputs, *calls, {"settled": whatever_the_ties})


def _grouping(make: Inputs, torch: Any) -> Iterator[Case]:
    rows = make.n // 64
    for name, inputs in {
        "all equal": lambda: [make.whole(1)],
        "all distinct": lambda: [make.shuffled(make.n)],
        "uint8": lambda: [make.bytes()],
    }.items():
        yield Case(f"unique, {name}", inputs, vkkit.unique, lambda x: x.unique(return_counts=True), {"by_wall": True})
    search = vkkit.searchsorted, lambda a, v: torch.searchsorted(a, v, out_int32=True)
    yield Case("searchsorted in 7", lambda: [make.reals()[:7].sort().values, make.reals()], *search)
    yield Case(
        f"searchsorted in {rows:,}, sorted int64",
        lambda: [make.longs()[:rows].sort().values, make.longs().sort().values],
        *search,
    )
    for name, inputs in {
        "int32, one hot index": lambda: [make.whole(100), make.hot(rows)],
        "float64": lambda: [make.reals(None, "float64"), make.whole(rows)],
        "rows of 33": lambda: [make.reals(33), make.whole(rows)[: make.n // 33]],
    }.items():
        yield Case(
            f"scatter-add into {rows:,}, {name}",
            inputs,
            lambda values, indices: vkkit.scatter(values, indices, rows),
            lambda values, indices: values.new_zeros(rows, *values.shape[1:]).index_add_(0, indices, values),
            ROUNDING,
        )
    yield Case(
        "weighted histogram of uint8, float64 weights",
        lambda: [make.bytes(), make.reals(None, "float64")],
        lambda x, weights: vkkit.histogram(x, 256, (0, 256), weights).counts,
        lambda x, weights: x.bincount(weights, 256),
        {"rtol": 1e-10, "by_wall": True},
    )
    for name, inputs, axis in (
        ("take columns of 33", lambda: [make.reals(33), make.shuffled(33)], 1),
        ("take uint8 rows of 1,025", lambda: [make.bytes(1025), make.shuffled(make.n // 1025)], 0),
    ):
        yield Case(name, inputs, lambda x, i, a=axis: vkkit.take(x, i, a), lambda x, i, a=axis: x.index_select(a, i))


def cases(bench: Bench) -> Iterator[Case]:
    make = Inputs(bench)
    for part in _expressions, _reductions, _sorts, _grouping:
        yield from part(make, make.torch)


def _skewed(n: int) -> np.ndarray:
    """Offsets: a sixteenth of the elements are one segment, and the rest are in segments of 0 to 4."""
    lengths = np.random.default_rng(0).integers(0, 5, n // 2)
    lengths[n // 8] = n // 16
    ends = lengths.cumsum()
    return np.r_[0, ends[ends < n], n].astype(np.uint32)


def _beside_cub(bench: Bench) -> None:
    n, label = size(bench, 24)
    for name, work, offsets in (
        ("sort pairs in skewed segments", segments.sort_work, _skewed),
        ("sum of skewed segments", segments.sum_work, _skewed),
        ("scan of skewed segments", segments.scan_work, _skewed),
        ("run lengths, all distinct", segments.run_lengths_work, lambda n: np.arange(n + 1)),
    ):
        if bench.wants(name := f"{name}, {label}"):
            with bench.attempt(name):
                segments.row(bench, name, NO_CLIFF, *work(bench, random_words(bench, n), offsets(n)))


def run(bench: Bench) -> None:
    if importlib.util.find_spec("torch"):
        for name, inputs, ours, peer, options in cases(bench):
            row(bench, name, NO_CLIFF, inputs, ours, lambda torch, *xs, peer=peer or ours: peer(*xs), **options)
    else:
        print("Skipping the hard arrays that are beside PyTorch, which is not installed.")
    _beside_cub(bench)
