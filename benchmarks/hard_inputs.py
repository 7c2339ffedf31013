"""The inputs that users bring and benchmarks forget. None may fall under half of the peer's speed."""

import numpy as np

from benchmarks.harness import Bench
from benchmarks.primitives import histogram_row, pairs_row, random_words, scan_row, size, sort_row

NO_CLIFF = 0.5


def run(bench: Bench) -> None:
    n, label = size(bench, 24)
    words = random_words(bench, 4 * n)
    keys, ascending = words[:n], np.sort(words[:n])
    kinds = {
        "sorted": ascending,
        "reversed": ascending[::-1].copy(),
        "all equal": np.full(n, 12345, np.uint32),
        "low entropy": np.bitwise_and.reduce(words.reshape(4, n)),  # a bit is set one time in sixteen
    }
    for kind, data in kinds.items():
        sort_row(bench, f"{kind}, {label}", data, 1 if kind == "all equal" else NO_CLIFF)
    pairs_row(bench, f"low entropy, {label}", kinds["low entropy"], 1)
    sort_row(bench, f"normal, {label}", np.random.default_rng(0).standard_normal(n, np.float32), NO_CLIFF)
    sort_row(bench, label, words[: 2 * n].view(np.uint64), 1.4)
    wide = np.bitwise_and.reduce(random_words(bench, 8 * n).view(np.uint64).reshape(4, n))
    sort_row(bench, f"low entropy, {label}", wide, NO_CLIFF)
    for odd in (1_001, 10_007) if bench.small else (1_001, 100_003, 3_000_017, 50_000_017):
        sort_row(bench, f"{odd:,}", random_words(bench, odd), NO_CLIFF)
        scan_row(bench, f"{odd:,}", random_words(bench, odd), NO_CLIFF)
    histogram_row(bench, f"all in one, {label}", np.full_like(keys, 77), 24, NO_CLIFF)
    n, label = size(bench, 28)
    histogram_row(bench, label, random_words(bench, n) >> 8, 24, NO_CLIFF)
