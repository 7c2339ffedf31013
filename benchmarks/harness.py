"""How everything is timed. A group of rows is a module with `run(bench)`."""

import shutil
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import vkkit
from vkkit.runtime.execute.commands import Barrier, Timestamp
from vkkit.runtime.execute.program import Program

SAMPLES = 9
SAMPLE_SECONDS = 0.01  # calls are repeated back to back for about this long
WARM_SECONDS = 0.3  # of long submissions, which bring an idle GPU's clock back up


class Timing(NamedTuple):
    device: float  # seconds a call, by the device's clock
    wall: float  # seconds for one replay, submission and wait included


def _median(batch: Callable[[int], Callable[[], float]], warm: bool) -> float:
    """`batch(n)` gives a function that makes n calls and returns the seconds that they took."""
    once = batch(1)
    repeats = int(np.clip(SAMPLE_SECONDS / min(once(), once()), 1, 300))
    many, end = batch(repeats), time.perf_counter() + WARM_SECONDS * warm
    while time.perf_counter() < end:
        many()
    return statistics.median(many() for _ in range(SAMPLES if warm else 3)) / repeats


def wall_time(call: Callable[[], Any], samples: int = 3) -> float:
    times = []
    for _ in range(samples):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class Bench:
    """`cuda` says whether the CUDA peers can run. `small` asks for sizes that a software device can manage."""

    def __init__(self, small: bool = False, only: str = "") -> None:
        self.device = vkkit.device()
        self.cuda = self.device.vendor == "nvidia" and shutil.which("nvcc") is not None
        self.small = small or self.device.software
        self.only = only
        self.group = ""  # the module that is running
        self.rows: list[dict[str, Any]] = []
        self.costs: list[dict[str, Any]] = []
        self.growth: list[dict[str, Any]] = []

    def wants(self, name: str) -> bool:
        return self.only in name

    def ours(self, call: Callable[[], Any]) -> tuple[Any, Timing]:
        """Records `call()`, whose inputs should be on the device already, and times its replay."""
        with vkkit.record() as pipeline:
            result = call()

        def batch(repeats: int) -> Callable[[], float]:
            program = Program(self.device, [Timestamp(), *[*pipeline.commands, Barrier()] * repeats, Timestamp()])
            return lambda: float(program.run()[-1])

        warm = not self.device.software
        return result, Timing(_median(batch, warm), wall_time(pipeline.run, SAMPLES if warm else 1))

    def torch(self, call: Callable[[], Any]) -> float:
        """Seconds for a call on PyTorch's CUDA stream, by the same method."""
        import torch

        def timed(repeats: int) -> float:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            for _ in range(repeats):
                call()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) / 1e3

        return self.peer(timed)

    def peer(self, timed: Callable[[int], float]) -> float:
        """Seconds a call, given a function that makes n calls on a GPU and returns the seconds that they took."""
        return _median(lambda repeats: lambda: timed(repeats), warm=True)

    def add(
        self, name: str, ours: Timing, peer: str, peer_seconds: float, required: float | None = None, **notes: Any
    ) -> None:
        """One row, whose output the caller has checked. `required` is the least ratio that we accept."""
        ratio = peer_seconds / ours.device
        times = {"ms": ours.device * 1e3, "wall_ms": ours.wall * 1e3, "peer_ms": peer_seconds * 1e3, "ratio": ratio}
        rounded = {key: float(f"{value:.4g}") for key, value in times.items()}
        self.rows.append({"group": self.group, "name": name, "peer": peer, **rounded, "required": required, **notes})
        short = " SHORT" if required and ratio < required and not self.small else ""
        print(
            f"{name:<48}{times['ms']:10.3f} ms   {peer:<12}{times['peer_ms']:10.3f} ms   {ratio:6.2f}x{short}",
            flush=True,
        )

    def cost(self, name: str, value: float, unit: str, most: float | None = None) -> None:
        """A figure that has no peer. `most` is the largest that we accept."""
        self.costs.append({"name": name, "value": float(f"{value:.3g}"), "unit": unit, "most": most})
        print(f"{name:<48}{value:10.2f} {unit}" + " SHORT" * bool(most and value > most and not self.small), flush=True)

    def grown(self, name: str, elements: int, seconds: float, scratch: float) -> None:
        """One size of one stage. `scratch` is its memory besides inputs and outputs, over that of the inputs."""
        self.growth.append({"name": name, "elements": elements, "wall_ms": seconds * 1e3, "scratch": scratch})
        print(f"{name:<24}{elements:>16,}{seconds / elements * 1e12:10.1f} ps each, scratch {scratch:.3f}x", flush=True)
