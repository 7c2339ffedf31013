"""A row whose peer is one expression in PyTorch. Both sides get the same inputs, and must give the same answer."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

import vkkit
from benchmarks.harness import Bench, wall_time
from vkkit.kit import compare, flatten, to_host


@functools.lru_cache(3)
def reals(n: int, seed: int = 0) -> np.ndarray:
    """From 0 to 1. Sums of them do not cancel, so a relative tolerance serves."""
    return np.random.default_rng(seed).random(n, np.float32)


def whatever_the_ties(answer: Any, x: Any) -> tuple[Any, ...]:
    """torch.topk breaks ties in any order. So: the values, those that the indices name, and whether one repeats."""
    values, indices = answer[0], answer[1].long()
    return values, x.gather(-1, indices), (indices.sort().values.diff() == 0).any()


def _tensor(bench: Bench, x: vkkit.Array) -> Any:
    import torch

    x = x.with_count(None)[: len(x)] if x.device_count is not None else x
    x = x.view(np.int32) if x.dtype == np.uint32 else x  # which PyTorch can do little with
    return torch.from_dlpack(x) if bench.cuda else torch.from_numpy(x.numpy())


def _require_same(got: Any, expected: Any, rtol: float) -> None:
    """Every element is compared where it lies. Only a wrong answer goes to the host, for its message."""
    for ours, theirs in zip(got, expected, strict=True):
        ours = ours.to(theirs.dtype)
        if ours.shape != theirs.shape or not (ours.allclose(theirs, rtol, atol=0) if rtol else ours.equal(theirs)):
            compare(ours.cpu().numpy(), theirs.cpu().numpy(), rtol, atol=0)


def row(
    bench: Bench,
    name: str,
    required: float,
    inputs: Callable[[], list[Any]],
    ours: Callable[..., Any],
    in_torch: Callable[..., Any],
    in_numpy: Callable[..., Any] | None = None,
    *,
    rtol: float = 0,
    settled: Callable[..., Any] = lambda answer, *inputs: answer,
    by_wall: bool = False,
) -> None:
    """`inputs` is called only if the row is wanted. `in_torch` gets the module `torch` before its tensors.

    Without CUDA, PyTorch runs on the CPU if it is there, and otherwise the peer is `in_numpy`.
    `settled` turns either side's tensors into what is compared, where PyTorch may give one of several right answers.
    """
    if not bench.wants(name):
        return
    with bench.attempt(name):
        data = inputs()
        arrays = [vkkit.array(one) for one in data]
        result, timing = bench.ours(lambda: ours(*arrays), rtol=max(rtol, 1e-6))
        if not (bench.cuda or importlib.util.find_spec("torch")):
            compare(to_host(result), in_numpy(*data), rtol, atol=0)
            bench.add(name, timing, "NumPy", wall_time(lambda: in_numpy(*data), 1), by_wall=by_wall)
            return
        import torch

        tensors = [torch.as_tensor(one, device="cuda" if bench.cuda else "cpu") for one in data]
        call = functools.partial(in_torch, torch, *tensors)
        expected = call()
        peer = ("PyTorch", bench.torch(call), required) if bench.cuda else ("CPU PyTorch", wall_time(call))
        got = [_tensor(bench, one) for one in flatten(result)[0]]
        expected = expected if isinstance(expected, tuple) else [expected]
        _require_same(settled(got, *tensors), settled(expected, *tensors), rtol)
        bench.add(name, timing, *peer, by_wall=by_wall)
