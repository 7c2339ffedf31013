"""How everything is timed. A group of rows is a module with `run(bench)`."""

import contextlib
import shutil
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import vkkit
from vkkit.framework.trees import map_leaves
from vkkit.kit import compare
from vkkit.runtime.execute.commands import Barrier, Timestamp
from vkkit.runtime.execute.program import Program

SAMPLES = 9
SAMPLE_SECONDS = 0.01  # calls are repeated back to back for about this long
PLAIN_CALLS = 50  # in a row, before one wait
PLAIN_SECONDS = 0.12  # such batches are timed for this long, and at least three times
WARM_SECONDS = 0.3  # of long submissions, which bring an idle GPU's clock back up
STAYS_WARM = 0.7  # seconds; an H100 keeps its clock through one idle second, but not through two
HOT_GROUPS = ["matmul"]  # which can meet the power limit, and so always need the time to settle there


class Timing(NamedTuple):
    device: float  # seconds a call, by the device's clock
    wall: float  # seconds for one replay, submission and wait included
    plain: float  # seconds for each of many plain calls, by the wall clock


def wall_time(call: Callable[[], Any], samples: int = 3) -> float:
    times = []
    for _ in range(samples):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _sampled(result: Any) -> Any:
    def sample(x: vkkit.Array) -> np.ndarray:
        is_large = x.device_count is None and x.nbytes > 2**24  # and so worth a shader, to spare a long read-back
        return x.reshape(-1)[::97].numpy() if is_large else x.numpy().reshape(-1)[::97].copy()

    return map_leaves(sample, result)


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
        self.failed: list[str] = []
        self.save: Callable[[], None] = lambda: None  # called after each figure, so that a run cut short keeps them
        self._warm_until = 0.0

    def wants(self, name: str) -> bool:
        return self.only in name

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Notes that a group or a row failed, and goes on: the others are still worth having."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failed.append(name)
            self.save()

    def warm(self, work: Callable[[], Any]) -> None:
        """Repeats some work for as long as the clock needs. If it has had no time to fall, that is only briefly."""
        is_warm = time.perf_counter() < self._warm_until and self.group not in HOT_GROUPS
        end = time.perf_counter() + (0 if self.device.software else WARM_SECONDS / 10 if is_warm else WARM_SECONDS)
        while time.perf_counter() < end:
            work()
        self._warm_until = time.perf_counter() + STAYS_WARM

    def _median(self, repeated: Callable[[int], Callable[[], float]]) -> float:
        """`repeated(n)` gives a function that makes n calls and returns the seconds that they took."""
        once = repeated(1)
        repeats = int(np.clip(SAMPLE_SECONDS / min(once(), once()), 1, 300))
        self.warm(many := repeated(repeats))
        seconds = statistics.median(many() for _ in range(3 if self.device.software else SAMPLES))
        self._warm_until = time.perf_counter() + STAYS_WARM
        return seconds / repeats

    def ours(self, call: Callable[[], Any], rtol: float = 1e-6) -> tuple[Any, Timing]:
        """The result of `call()`, whose inputs should be on the device already, and its times.

        Two runs may differ by `rtol`.
        """
        result, device, wall = self.replayed(call)
        plain = self.plain(call, self.device.synchronize)
        compare(_sampled(call()), _sampled(result), rtol)  # the caller checks the replay's result
        return result, Timing(device, wall, plain)

    def replayed(self, call: Callable[[], Any]) -> tuple[Any, float, float]:
        """Records `call()`. Returns its result, and the seconds of a replay by the device's clock and by the wall's."""
        with vkkit.record() as pipeline:
            result = call()

        def repeated(repeats: int) -> Callable[[], float]:
            program = Program(self.device, [Timestamp(), *[*pipeline.commands, Barrier()] * repeats, Timestamp()])
            return lambda: float(program.run()[-1])

        return result, self._median(repeated), wall_time(pipeline.run, 1 if self.device.software else SAMPLES)

    def plain(self, call: Callable[[], Any], wait: Callable[[], Any]) -> float:
        """Wall seconds for each of many calls in a row and one wait: what a loop in a notebook's cell gets."""
        calls = 2 if self.device.software else PLAIN_CALLS

        def many() -> None:
            for _ in range(calls):
                _result = call()  # which lives until the next is made, as a variable's would
            wait()

        times, end = [wall_time(many, 1)], time.perf_counter() + (0 if self.device.software else PLAIN_SECONDS)
        while len(times) < 3 or time.perf_counter() < end:
            times.append(wall_time(many, 1))
        return statistics.median(times) / calls  # which leaves out the first batch, if making plans slowed it

    def torch_plain(self, call: Callable[[], Any]) -> float:
        import torch

        return self.plain(call, torch.cuda.synchronize)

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
        return self._median(lambda repeats: lambda: timed(repeats))

    def add(
        self,
        name: str,
        ours: Timing,
        peer: str,
        peer_seconds: float,
        required: float | None = None,
        *,
        by_wall: bool = False,
        peer_plain: float | None = None,
        required_plain: float | None = None,
        **notes: Any,
    ) -> None:
        """One row, whose output the caller has checked. `required` is the least ratio that we accept.

        `by_wall` says that the peer's time includes work on the host, so that our replay's must too.
        `peer_plain` is its time as a plain call, if `peer_seconds` is not that already.
        """
        peer_plain = peer_plain or peer_seconds
        seconds = {"ms": ours.device, "wall_ms": ours.wall, "plain_ms": ours.plain}
        seconds |= {"peer_ms": peer_seconds, "peer_plain_ms": peer_plain}
        ratios = {
            "ratio": peer_seconds / (ours.wall if by_wall else ours.device),
            "plain_ratio": peer_plain / ours.plain,
        }
        figures = {key: value * 1e3 for key, value in seconds.items()} | ratios
        row = {"group": self.group, "name": name, "peer": peer, "by_wall": by_wall}
        row |= {key: float(f"{value:.4g}") for key, value in figures.items()}
        self.rows.append(row | {"required": required, "required_plain": required_plain, **notes})
        short = ratios["ratio"] < (required or 0) or ratios["plain_ratio"] < (required_plain or 0)
        times = "{ms:9.4f} ms, plain {plain_ms:9.4f}   {peer:<11}{peer_ms:9.4f} ms".format_map(row)
        verdict = "{ratio:7.2f}x, plain{plain_ratio:6.2f}x".format_map(row)
        print(f"{name:<48}{times}{verdict}{' SHORT' if short and not self.small else ''}", flush=True)
        self.save()

    def cost(self, name: str, value: float, unit: str, most: float | None = None) -> None:
        """A figure that has no peer. `most` is the largest that we accept."""
        self.costs.append({"name": name, "value": float(f"{value:.3g}"), "unit": unit, "most": most})
        short = " SHORT" if most and value > most and not self.small else ""
        print(f"{name:<48}{value:10.2f} {unit}{short}", flush=True)
        self.save()

    def grown(self, name: str, elements: int, seconds: float, scratch: float) -> None:
        """One size of one stage. `scratch` is its memory besides inputs and outputs, over that of the inputs."""
        self.growth.append({"name": name, "elements": elements, "wall_ms": seconds * 1e3, "scratch": scratch})
        print(f"{name:<24}{elements:>16,}{seconds / elements * 1e12:10.1f} ps each, scratch {scratch:.3f}x", flush=True)
        self.save()
