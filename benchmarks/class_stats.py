"""Class statistics and outliers, beside the same float64 results from PyTorch."""

from typing import Any

import numpy as np

import vkkit
from benchmarks.harness import Bench, wall_time
from vkkit.framework import checking
from vkkit.framework.trees import to_host

REQUIRED = 3


def with_vkkit(classes: Any, source: Any, target: Any, size: int) -> tuple[Any, Any]:
    stats = vkkit.class_stats(classes, source, target, num_classes=size)
    return stats, vkkit.class_outliers(classes, source, target, stats)


def with_numpy(classes: Any, source: Any, target: Any, size: int) -> tuple[Any, Any]:
    stats = vkkit.class_stats.reference(classes, source, target, num_classes=size)
    return stats, vkkit.class_outliers.reference(classes, source, target, stats)


def with_torch(classes: Any, source: Any, target: Any, size: int) -> tuple[Any, Any]:
    """It may assume that every row has a class and no NaN. bincount gathers in shared memory where it can."""
    import torch

    source, target = source.double(), target.double()
    difference = target - source
    change = difference / source
    rose, kept = change > 0, change.abs() < 20
    bins = 4 * classes + torch.where(kept, torch.where(rose, 0, torch.where(change < 0, 1, 2)), 3).int()
    counts, sums = (torch.bincount(bins, weights, 4 * size).view(size, 4) for weights in (None, change))
    count, within = counts.sum(1), counts[:, :3].sum(1)
    rise, fall = (sums[:, :2] / counts[:, :2].clamp(min=1)).unbind(1)
    ratio = torch.where(count > 0, torch.bincount(classes, target, size) / torch.bincount(classes, source, size), 1)
    stats = count, within, counts[:, 0], counts[:, 1], sums[:, :2].sum(1) / within.clamp(min=1), rise, fall, ratio

    excess = change - torch.where(rose, rise[classes], fall[classes])
    mark = torch.where(rose, (excess > 1).int(), 2 * (excess < -1).int()).masked_fill_(~change.isfinite(), -1)
    return stats, (difference, change, excess, mark)


def row(bench: Bench, name: str, columns: list[np.ndarray], size: int, required: float | None) -> None:
    arrays = [vkkit.array(column) for column in columns]
    (stats, rows), ours = bench.ours(lambda: with_vkkit(*arrays, size))
    if bench.cuda:
        import torch

        tensors = [torch.from_numpy(column).cuda() for column in columns]
        summary, (*_, marks) = with_torch(*tensors, size)
        summary, marks = [part.cpu().numpy() for part in summary], marks.to(torch.int8).cpu().numpy()
        peer = "PyTorch", bench.torch(lambda: with_torch(*tensors, size))  # bincount asks the host for its size
    else:
        summary, (*_, marks) = with_numpy(*columns, size)
        peer = "NumPy", wall_time(lambda: with_numpy(*columns, size), 1)
    checking.compare(to_host(stats[:8]), summary[:8], 1e-9, 1e-9)
    checking.compare(rows.mark.numpy(), marks)
    moved = 2 * sum(array.nbytes for array in arrays) + sum(array.nbytes for array in rows)
    bench.add(name, ours, *peer, required, by_wall=True, terabytes_per_second=round(moved / ours.device / 1e12, 3))


def run(bench: Bench) -> None:
    bits = 16 if bench.small else 26
    rng = np.random.default_rng(0)
    source, target = 1 + 99 * rng.random((2, 1 << bits), np.float32)
    for size, share, required in (1024, 0, REQUIRED), (1024, 0.99, REQUIRED), (2**20, 0, REQUIRED):
        name = f"class statistics, 2^{bits}, {size:,} classes" + (", skewed" if share else "")
        if bench.wants(name):
            classes = rng.integers(0, size, 1 << bits, np.int32)
            classes[rng.random(1 << bits, np.float32) < share] = 7
            with bench.attempt(name):
                row(bench, name, [classes, source, target], size, required)
