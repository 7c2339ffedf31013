"""Plain calls from small sizes up, beside PyTorch's plain calls. On small inputs this times the two hosts' work."""

from collections.abc import Callable
from typing import Any

import numpy as np

import vkkit
from benchmarks.harness import Bench, wall_time
from vkkit.kit import compare, to_host

POWERS = [10, 12, 14, 16, 18, 20, 22, 24]
REQUIRED = {("scan", 16): 0.4, ("scan", 24): 1.15, ("sort_pairs", 16): 1.1, ("sort_pairs", 20): 1.5}


def _row(bench: Bench, stage: Any, power: int, inputs: list[np.ndarray], peer: Callable[..., Any]) -> None:
    if not bench.wants(name := f"{stage.name}, int32, 2^{power}"):
        return
    arrays = [vkkit.array(data) for data in inputs]
    result, timing = bench.ours(lambda: stage(*arrays))
    if not bench.cuda:
        compare(to_host(result), stage.reference(*inputs))
        bench.add(name, timing, "NumPy", wall_time(lambda: stage.reference(*inputs)))
        return
    import torch

    tensor = torch.from_numpy(inputs[0]).cuda()
    expected = peer(torch, tensor)
    compare(to_host(result), [one.cpu().numpy() for one in expected] if isinstance(expected, tuple) else expected.cpu())
    seconds = bench.torch_plain(lambda: peer(torch, tensor))
    bench.add(name, timing, "PyTorch", seconds, by_wall=True, required_plain=REQUIRED.get((stage.name, power)))


def run(bench: Bench) -> None:
    powers = POWERS[:3] if bench.small else POWERS
    words = np.random.default_rng(0).integers(-(2**31), 2**31, 2 ** powers[-1], np.int32)
    for power in powers:
        _row(bench, vkkit.scan, power, [words[: 2**power]], lambda torch, x: torch.cumsum(x, 0, dtype=torch.int32))
    for power in powers:
        pairs = [words[: 2**power], np.arange(2**power, dtype=np.int32)]
        _row(bench, vkkit.sort_pairs, power, pairs, lambda torch, keys: torch.sort(keys, stable=True))
