"""See inside a call: each step's name, its time on the device and, if asked, what it wrote."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from vkkit.runtime.array import Array, allocate
from vkkit.runtime.execute import context as stream
from vkkit.runtime.execute import program
from vkkit.runtime.execute.commands import Barrier, Command, Copy, Dispatch, Timestamp

if TYPE_CHECKING:
    from vkkit.runtime.vulkan.device import Device


@dataclass
class Step:
    """A dispatch, draw, fill or copy. `stage` is the path of stages that issued it, as in "depth_sort.scan"."""

    name: str
    stage: str
    time: float = 0.0  # seconds
    groups: tuple[int, ...] | None = None
    buffers: dict[str, Array] = field(default_factory=dict, repr=False)  # as they were just after the step


class Trace:
    """The `steps` that ran inside a `with vkkit.trace()` block. Steps run one at a time, so none overlap."""

    def __init__(self, buffers: bool = False) -> None:
        self.steps: list[Step] = []
        self.keeps_buffers = buffers
        self.device: Device | None = None

    @property
    def time(self) -> float:
        return sum(step.time for step in self.steps)

    def __enter__(self) -> Trace:
        stream.before_readback("trace()", "Put trace() around the block, or around run().")
        self._token = program.traces.set((*program.traces.get(), self))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                stream.before_readback("trace()", "")
        finally:
            program.traces.reset(self._token)

    def __repr__(self) -> str:
        rows = [f"{step.time * 1e6:12,.1f} µs  {step.name:<28}{step.stage}".rstrip() for step in self.steps]
        where = f" on {self.device.name}" + " (a software device)" * self.device.software if self.device else ""
        return "\n".join([f"Trace of {len(rows)} steps, {self.time * 1e3:,.3f} ms{where}", *rows])

    def timeline(self) -> Any:
        """A matplotlib Figure of the steps along the device's time."""
        from vkkit.views.trace import timeline

        return timeline(self)

    def explore(self) -> Any:
        """A widget that steps through the buffers of `trace(buffers=True)`."""
        from vkkit.views.trace import TraceExplorer

        return TraceExplorer(self)

    def probe(self, device: Device) -> Probe:
        self.device = device
        return Probe(self)


class Probe:
    """One run's share of a trace: adds timestamps and snapshots to its commands, then reads them."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._steps: list[Step] = []
        self._mine: list[bool] = []  # for each timestamp: whether this probe added it

    def instrument(self, commands: list[Command]) -> list[Command]:
        result: list[Command] = []
        for command in commands:
            if isinstance(command, Barrier | _Snapshot):
                result.append(command)
                self._mine += [False] * isinstance(command, Timestamp)
                continue
            step = Step(command.name, ".".join(command.scope))
            if isinstance(command, Dispatch) and isinstance(command.groups, tuple):
                step.groups = command.groups
            result += [Timestamp(), command, Timestamp()]
            self._mine += [True, True]
            self._steps.append(step)
            for name, target in command.writes.items():
                if self._trace.keeps_buffers and isinstance(target, Array):
                    step.buffers[name] = allocate(target.device, target.full_shape, target.dtype)
                    result.append(_Snapshot(target, step.buffers[name]))
        return result

    def report(self, seconds: np.ndarray) -> np.ndarray:
        """Takes this probe's timestamps, and returns the others."""
        mine = np.array(self._mine, bool)
        for step, (start, end) in zip(self._steps, seconds[mine].reshape(-1, 2), strict=True):
            step.time = float(end - start)
        self._trace.steps += self._steps
        return np.asarray(seconds[~mine])


class _Snapshot(Copy):
    """A copy that belongs to a trace, so that an enclosing trace does not list it."""


def trace(buffers: bool = False) -> Trace:
    """`with vkkit.trace() as t:` times every step on the device. With `buffers`, it keeps what each one wrote."""
    return Trace(buffers)
