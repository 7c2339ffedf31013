"""See inside a call: each step's name, its time on the device and, if asked, what it wrote."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vkkit import pictures
from vkkit.runtime.execute import context, stream, transfer
from vkkit.runtime.execute.commands import Barrier, Command, Copy, Dispatch, Fill, Span, Timestamp
from vkkit.runtime.execute.poison import POISON
from vkkit.runtime.execute.program import start_untraced
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.memory import Storage

_SNAPSHOT = "snapshot"  # the name of a trace's own copies, which an enclosing trace does not list


@dataclass
class Step:
    """A dispatch, draw, fill or copy. `stage` is the path of stages that issued it, as in "depth_sort.scan"."""

    name: str
    stage: str
    time: float = 0.0  # seconds
    groups: tuple[int, ...] | None = None
    buffers: dict[str, Any] = field(default_factory=dict, repr=False)  # Arrays and Texels, as the step left them
    counts: dict[str, Any] = field(default_factory=dict, repr=False)  # of the Arrays whose length is on the device


class Texels:
    """Room for a copy of a colour image, which reads back in the image's shape."""

    def __init__(self, image: Image) -> None:
        self.shape, self.dtype, self.nbytes = image.shape, image.dtype, image.nbytes
        self.storage, self.start = image.device.pool.allocate(self.nbytes), 0

    def numpy(self) -> np.ndarray:
        return transfer.contents(self.storage).view(self.dtype).reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)


class _Poisoner:
    """Hands out memory as `poison.Guards` does, but with no guard words. What no step writes can then be told."""

    def allocate(self, device: Device, nbytes: int, label: str) -> Storage:
        storage = device.pool.allocate(nbytes)
        start_untraced(device, Fill(Span(storage, nbytes), POISON))
        return storage


def _shown(target: Any) -> Any:
    return getattr(target, "shown", target)


def _snapshot(target: Any) -> Copy | None:
    """The command that keeps what a step wrote. There is none for a Span or a depth attachment."""
    if not (target.has_color if isinstance(target, Image) else hasattr(target, "empty_like")):
        return None
    command = Copy(target, Texels(target) if isinstance(target, Image) else target.empty_like())
    command.name = _SNAPSHOT
    return command


class Trace(context.Block):
    """The `steps` that ran inside a `with vkkit.trace()` block. Steps run one at a time, so none overlap."""

    def __init__(self, buffers: bool = False) -> None:
        self.steps: list[Step] = []
        self.keeps_buffers = buffers
        self.device: Device | None = None
        self._uncounted: list[tuple[Step, str, Any]] = []  # written arrays that may yet be given a length

    @property
    def time(self) -> float:
        return sum(step.time for step in self.steps)

    def opening(self, outer: context.Context) -> dict[str, Any]:
        stream.before_readback("trace()", "Put trace() around the block, or around run().")
        guards = outer.guards or (_Poisoner() if self.keeps_buffers else None)
        return {"traces": (*outer.traces, self), "guards": guards}

    def closed(self, failed: bool) -> None:
        if not failed and (now := context.current()).collector:  # inside a check, the block's work has yet to run
            with context.Block(traces=(*now.traces, self)):
                stream.before_readback("trace()")
        if not failed:
            self._keep_counts()
        self._uncounted = []

    def _keep_counts(self) -> None:
        """Called between runs. A stage gives its result a length only after the step that wrote it has been issued."""
        waiting, self._uncounted = self._uncounted, []
        for step, name, array in waiting:
            count = array.storage.count if array.device_count is None else array.device_count
            if count is None:
                self._uncounted.append((step, name, array))
            elif count is array.device_count or count.max_value == array.capacity:  # else it counts other rows
                step.counts[name] = count.empty_like()
                start_untraced(count.device, Copy(count, step.counts[name]))

    def __repr__(self) -> str:
        rows = [f"{step.time * 1e6:12,.1f} µs  {step.name:<28}{step.stage}".rstrip() for step in self.steps]
        where = f" on {self.device.name}" if self.device else ""
        if self.device and self.device.software:
            where += " (a software device)"
        if self.device and self.device.host_timed:
            where += ", timed by the host's clock"
        return "\n".join([f"Trace of {len(rows)} steps, {self.time * 1e3:,.3f} ms{where}", *rows])

    def timeline(self, ax: Any = None) -> Any:
        """A matplotlib Figure of the steps along the device's time."""
        return pictures.timeline(self, ax)

    def explore(self) -> Any:
        """A widget that steps through the buffers of `trace(buffers=True)`."""
        return pictures.TraceExplorer(self)

    def add(self, step: Step, command: Command) -> None:
        self.steps.append(step)
        written = {name: _shown(command.writes[name]) for name in step.buffers}
        self._uncounted += [(step, name, one) for name, one in written.items() if not isinstance(one, Image)]

    def probe(self, device: Device) -> Probe:
        self.device = device
        self._keep_counts()
        return Probe(self)


class Probe:
    """One run's share of a trace: adds timestamps and snapshots to its commands, then reads them."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._steps: list[tuple[Command, Step]] = []
        self._mine: list[bool] = []  # for each timestamp: whether this probe added it

    def instrument(self, commands: list[Command]) -> list[Command]:
        result: list[Command] = []
        for command in commands:
            if isinstance(command, Timestamp):
                self._mine.append(False)
            if isinstance(command, Barrier) or (isinstance(command, Copy) and command.name == _SNAPSHOT):
                result.append(command)
                continue
            step = Step(command.name, ".".join(command.stages))
            if isinstance(command, Dispatch) and isinstance(command.groups, tuple):
                step.groups = command.groups
            result += [Timestamp(), command, Timestamp()]
            self._mine += [True, True]
            self._steps.append((command, step))
            for name, target in command.writes.items():
                if self._trace.keeps_buffers and (snapshot := _snapshot(_shown(target))):
                    step.buffers[name] = snapshot.target
                    result.append(snapshot)
        return result

    def report(self, seconds: np.ndarray, leave_out: Collection[Command]) -> np.ndarray:
        """Takes this probe's timestamps, and returns the others. Work that is about to be redone is left out."""
        mine = np.array(self._mine, bool)
        for (command, step), (start, end) in zip(self._steps, seconds[mine].reshape(-1, 2), strict=True):
            step.time = float(end - start)
            if command not in leave_out:
                self._trace.add(step, command)
        return np.asarray(seconds[~mine])


def trace(buffers: bool = False) -> Trace:
    """`with vkkit.trace() as t:` times every step on the device. With `buffers`, it keeps what each one wrote."""
    return Trace(buffers)
