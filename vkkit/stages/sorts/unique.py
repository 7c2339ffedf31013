"""Distinct values and their counts."""

from typing import Any

import numpy as np

from vkkit.kit import Array, Config, flat, stage, uploads
from vkkit.stages.scans.run_lengths import Runs, run_lengths
from vkkit.stages.sorts.sort import sort


def unique_reference(x: Any) -> tuple[np.ndarray, np.ndarray]:
    values, counts = np.unique(x, return_counts=True)
    return values, counts.astype(np.uint32)


@stage(
    space={"skips_digits": [False, True], "run_lengths.items": [16, 32, 64]},
    reference=unique_reference,
    rtol=0,
    atol=0,
    prepare=uploads("x"),
    rules="unique",
    planned=True,
)
def unique(x: Array, *, config: Config) -> Runs:
    """`np.unique(x, return_counts=True)`, with uint32 counts. The number of values stays on the device.

    All NaNs count as one value, which comes last.

        values, counts = vkkit.unique([7, 7, 2, 7])  # [2, 7] and [1, 3]
    """
    return run_lengths(sort(flat(x, "x"), bits="auto" if config["skips_digits"] else None))
