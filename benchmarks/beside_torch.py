"""A row whose peer is one expression in PyTorch. Both sides get the same inputs, and must give the same answer."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

import vkkit
from benchmarks.harness import Bench, wall_time
from vkkit.kit import compare, to_host


@functools.lru_cache(3)
def reals(n: int, seed: int = 0) -> np.ndarray:
    """From 0 to 1. Sums of them do not cancel, so a relative tolerance serves."""
    return np.random.default_rng(seed).random(n, np.float32)


def _peer(
    bench: Bench, inputs: list[np.ndarray], in_torch: Callable[..., Any], in_numpy: Callable[..., Any]
) -> tuple[str, float, Any]:
    """Its name, its seconds and its answer. Without CUDA, PyTorch runs on the CPU if it is there, and else NumPy."""
    if not (bench.cuda or importlib.util.find_spec("torch")):
        return "NumPy", wall_time(lambda: in_numpy(*inputs), 1), in_numpy(*inputs)
    import torch

    tensors = [torch.from_numpy(data).to("cuda" if bench.cuda else "cpu") for data in inputs]
    call = functools.partial(in_torch, torch, *tensors)
    answer = call()
    answer = tuple(one.cpu().numpy() for one in answer) if isinstance(answer, tuple) else answer.cpu().numpy()
    return ("PyTorch", bench.torch(call), answer) if bench.cuda else ("CPU PyTorch", wall_time(call), answer)


def row(
    bench: Bench,
    name: str,
    required: float,
    inputs: Callable[[], list[np.ndarray]],
    ours: Callable[..., Any],
    in_torch: Callable[..., Any],
    in_numpy: Callable[..., Any],
    *,
    rtol: float = 0,
    settled: Callable[..., Any] = lambda answer, *inputs: answer,
    by_wall: bool = False,
) -> None:
    """`inputs` is called only if the row is wanted. `in_torch` gets the module `torch` before its tensors.

    `settled` turns either side's answer into what is compared, where more than one answer is right.
    """
    if not bench.wants(name):
        return
    with bench.attempt(name):
        data = inputs()
        arrays = [vkkit.array(one) for one in data]
        result, timing = bench.ours(lambda: ours(*arrays), rtol=max(rtol, 1e-6))
        peer, seconds, expected = _peer(bench, data, in_torch, in_numpy)
        compare(settled(to_host(result), *data), settled(expected, *data), rtol, atol=0)
        bench.add(name, timing, peer, seconds, required if bench.cuda else None, by_wall=by_wall)
