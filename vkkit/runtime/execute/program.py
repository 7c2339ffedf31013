"""The one executor: runs a list of commands again and again, traces it, and grows its scratch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from vkkit.runtime.execute.commands import Command
from vkkit.runtime.execute.encoder import Encoder

if TYPE_CHECKING:
    from vkkit.runtime.execute.trace import Trace
    from vkkit.runtime.vulkan.device import Device
    from vkkit.runtime.vulkan.memory import Storage

traces: ContextVar[tuple[Trace, ...]] = ContextVar("traces", default=())


class Growable(Command):
    """Commands whose scratch may turn out too small, and that can be issued again with more."""

    commands: list[Command]

    def grow(self) -> bool:
        """After a run: replaces `commands` and returns True if the scratch overflowed."""
        raise NotImplementedError


def walk(commands: Iterable[Command]) -> Iterator[Command]:
    for command in commands:
        yield command
        if isinstance(command, Growable):
            yield from walk(command.commands)


def flatten(commands: Iterable[Command]) -> list[Command]:
    return [command for command in walk(commands) if not isinstance(command, Growable)]


def written_by(commands: Iterable[Command]) -> set[Storage]:
    return {target.storage for command in flatten(commands) for target in command.writes.values()}


class Program:
    """Commands encoded once. It keeps alive all that they use."""

    def __init__(self, device: Device, commands: Sequence[Command]) -> None:
        self.device, self.commands = device, list(commands)
        self._encoder: Encoder | None = None
        self._encoded: list[Command] = []
        self._growable = any(isinstance(command, Growable) for command in commands)

    def run(self) -> np.ndarray:
        """Runs and waits. Returns the seconds at each Timestamp among the commands, counted from the first."""
        with self.device.lock:
            while True:
                probes = [trace.probe(self.device) for trace in traces.get()]
                if probes:
                    commands = flatten(self.commands)
                    for probe in probes:
                        commands = probe.instrument(commands)
                    encoder = self._encode(commands)
                else:
                    encoder = self._reusable()
                self.device.queue.wait(self.device.queue.submit_encoded(encoder))
                if not self._grow():
                    break
            seconds = encoder.timestamps()
            for probe in reversed(probes):
                seconds = probe.report(seconds)
            return seconds

    def _encode(self, commands: Sequence[Command]) -> Encoder:
        encoder = Encoder(self.device)
        encoder.encode(commands)
        return encoder

    def _reusable(self) -> Encoder:
        if self._encoder is None or (self._growable and self._encoded != flatten(self.commands)):
            commands = flatten(self.commands)
            self._encoder, self._encoded = self._encode(commands), commands
        self.device.queue.drain(self._encoder.ticket)  # an interrupted run may still be going
        return self._encoder

    def _grow(self) -> bool:
        # One at a time: whatever follows an overflow was computed from a truncated result.
        return self._growable and any(part.grow() for part in walk(self.commands) if isinstance(part, Growable))


def start(device: Device, commands: Sequence[Command]) -> None:
    """Runs commands once. It waits only if it must see the outcome."""
    if traces.get() or any(isinstance(command, Growable) for command in commands):
        Program(device, commands).run()
    else:
        device.queue.submit(commands)
