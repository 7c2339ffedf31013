"""Segments of exponentially distributed length, beside CUB. The data are uint32, so the outputs must be equal."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import vkkit
from benchmarks import cub
from benchmarks.harness import Bench, wall_time
from benchmarks.primitives import size
from vkkit.kit import compare, to_host

MEANS = [16, 1024, 2**20]
Peer = Callable[[], tuple[float, Any]]  # runs CUB, and gives its seconds and its output


@functools.lru_cache(1)
def _words(n: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 2**32, n, np.uint32)


def _offsets(n: int, mean: int) -> np.ndarray:
    ends = np.random.default_rng(1).exponential(mean, 2 * n // mean + 64).cumsum()
    return np.r_[0, ends[ends < n], n].astype(np.uint32)


def _numbers(offsets: np.ndarray) -> np.ndarray:
    """For each element, the number of its segment."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.uint32), np.diff(offsets))


# Each of these gives our stage, its arguments by name, and the peer.


def sort_work(bench: Bench, keys: np.ndarray, offsets: np.ndarray) -> tuple[Any, dict[str, np.ndarray], Peer]:
    values = np.arange(len(keys), dtype=np.uint32)

    def peer() -> tuple[float, Any]:
        outputs = [np.empty_like(keys), np.empty_like(values)]
        return cub.run(bench, "sort_segments", [keys, values, offsets], outputs, len(offsets) - 1), outputs

    return vkkit.sort_pairs, {"keys": keys, "values": values, "segments": offsets}, peer


def sum_work(bench: Bench, x: np.ndarray, offsets: np.ndarray) -> tuple[Any, dict[str, np.ndarray], Peer]:
    def peer() -> tuple[float, Any]:
        sums = np.empty(len(offsets) - 1, np.uint32)
        return cub.run(bench, "sum_segments", [x, offsets], [sums], len(sums)), sums

    return vkkit.reduce, {"x": x, "segments": offsets}, peer


def scan_work(bench: Bench, x: np.ndarray, offsets: np.ndarray) -> tuple[Any, dict[str, np.ndarray], Peer]:
    """CUB 3.0 has no scan by offsets. It gets a key for each element, made beforehand."""

    def peer() -> tuple[float, Any]:
        sums = np.empty_like(x)
        return cub.run(bench, "scan_by_key", [_numbers(offsets), x], [sums]), sums

    return vkkit.scan, {"x": x, "segments": offsets}, peer


def run_lengths_work(bench: Bench, words: np.ndarray, offsets: np.ndarray) -> tuple[Any, dict[str, np.ndarray], Peer]:
    x = words[_numbers(offsets)]

    def peer() -> tuple[float, Any]:
        values, counts, runs = np.empty_like(x), np.empty_like(x), np.empty(1, np.int32)
        seconds = cub.run(bench, "run_lengths", [x], [values, counts, runs])
        return seconds, (values[: runs[0]], counts[: runs[0]])

    return vkkit.run_lengths, {"x": x}, peer


def row(bench: Bench, name: str, required: float, stage: Any, arguments: dict[str, np.ndarray], peer: Peer) -> None:
    on_device = {key: vkkit.array(data) for key, data in arguments.items()}
    result, timing = bench.ours(lambda: stage(**on_device))
    reference = functools.partial(stage.reference, **arguments)
    seconds, expected = peer() if bench.cuda else (wall_time(reference, 1), reference())
    compare(to_host(result), expected)
    by_wall = stage is vkkit.sort_pairs  # CUB waits for the host to see how many segments there are of each size
    if bench.cuda:
        bench.add(name, timing, cub.name(), seconds, required, by_wall=by_wall)
    else:
        bench.add(name, timing, "NumPy", seconds)


def run(bench: Bench) -> None:
    n, label = size(bench, 26)
    works = {  # with the required ratio for each mean
        "sort pairs in segments": (sort_work, (1, 1.5, 8)),
        "sum of segments": (sum_work, (15, 0.9, 10)),
        "scan of segments": (scan_work, (1.2, 1.2, 1.2)),
        "run lengths": (run_lengths_work, (None, 1, None)),
    }
    for title, (work, ratios) in works.items():
        for mean, required in zip(MEANS, ratios, strict=True):
            mean = min(mean, n // 8)
            if required and bench.wants(name := f"{title}, mean {mean}, {label}"):
                with bench.attempt(name):
                    row(bench, name, required, *work(bench, _words(n), _offsets(n, mean)))
