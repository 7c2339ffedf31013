"""unique, searchsorted and scatter, beside PyTorch. Indices have 32 bits on both sides."""

import numpy as np

import vkkit
from benchmarks.beside_torch import reals, row
from benchmarks.harness import Bench
from benchmarks.primitives import size


def _labels(n: int, distinct: int) -> np.ndarray:
    return np.random.default_rng(1).integers(0, distinct, n, np.int32)


def run(bench: Bench) -> None:
    (n, many), (m, few) = size(bench, 26), size(bench, 20)
    row(
        bench,
        f"unique with counts, {many} of {few} values",
        1.1,
        lambda: [_labels(n, m)],
        vkkit.unique,
        lambda torch, x: torch.unique(x, return_counts=True),
        vkkit.unique.reference,
        by_wall=True,  # PyTorch waits for the number of values
    )
    row(
        bench,
        f"searchsorted, {many} in {few}",
        1.5,
        lambda: [np.sort(reals(m, 1)), reals(n)],
        vkkit.searchsorted,
        lambda torch, a, v: torch.searchsorted(a, v, out_int32=True),
        np.searchsorted,
    )
    for kind, arrange, required in ("random", np.asarray, 0.95), ("sorted", np.sort, 3):
        row(
            bench,
            f"scatter-add, {many} into {few}, {kind} indices",
            required,
            lambda arrange=arrange: [reals(n), arrange(_labels(n, m))],
            lambda values, indices: vkkit.scatter(values, indices, m),
            lambda torch, values, indices: values.new_zeros(m).index_add_(0, indices, values),
            lambda values, indices: np.bincount(indices, values, m),
            rtol=1e-5,
        )
