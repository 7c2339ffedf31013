"""Array expressions, beside PyTorch's eager ones."""

import math
import operator
from typing import Any

import numpy as np

import vkkit
from benchmarks.beside_torch import reals, row
from benchmarks.harness import Bench
from benchmarks.primitives import size


def formula(x: Any, y: Any, z: Any) -> Any:
    return np.where(x > 0.5, x * y + z, np.exp(-x))


def run(bench: Bench) -> None:
    n, label = size(bench, 26)
    side = math.isqrt(n)
    row(
        bench,
        f"x + y, {label}",
        0.95,
        lambda: [reals(n, seed) for seed in range(2)],
        operator.add,
        lambda torch, x, y: x + y,
        operator.add,
    )
    row(
        bench,
        f"where(x > 0.5, x * y + z, exp(-x)), fused, {label}",
        3,
        lambda: [reals(n, seed) for seed in range(3)],
        lambda x, y, z: vkkit.elementwise(formula, x, y, z),
        lambda torch, x, y, z: torch.where(x > 0.5, x * y + z, torch.exp(-x)),
        formula,
        rtol=1e-5,
    )
    row(
        bench,
        f"transpose, {side}²",
        2.3,
        lambda: [reals(n).reshape(side, side)],
        lambda x: x.T,
        lambda torch, x: x.T.contiguous(),
        lambda x: x.T.copy(),
    )
