"""Where issued commands go: straight to the device, into a stage's one submission, or into a recording."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from vkkit.errors import RecordingError
from vkkit.runtime.execute import program
from vkkit.runtime.execute.commands import Command
from vkkit.runtime.vulkan.selection import device_of

if TYPE_CHECKING:
    from vkkit.runtime.array import Array
    from vkkit.runtime.vulkan.device import Device


class Batch:
    """Commands that have been issued and will be submitted together."""

    def __init__(self, *, recorded: bool = False, readbacks: bool = True) -> None:
        self.recorded, self.readbacks = recorded, readbacks
        self.commands: list[Command] = []
        self.uploads: list[Array] = []  # made from host data while recording
        self.device: Device | None = None
        self.started = 0  # how many of the commands have been submitted

    def add(self, device: Device, command: Command) -> None:
        if device is not self.device:
            self.device = device_of([device, self.device or device])
        self.commands.append(command)

    def flush(self) -> None:
        waiting = self.commands[self.started :]
        if self.recorded:
            self.started = len(self.commands)
        else:
            self.commands = []
        if self.device and waiting:
            program.start(self.device, waiting)


current: ContextVar[Batch | None] = ContextVar("batch", default=None)
scope: ContextVar[tuple[str, ...]] = ContextVar("scope", default=())


def emit(device: Device, command: Command) -> None:
    command.scope = scope.get()
    if batch := current.get():
        batch.add(device, command)
    else:
        program.start(device, [command])


@contextmanager
def collecting(batch: Batch) -> Iterator[Batch]:
    token = current.set(batch)
    try:
        yield batch
    finally:
        current.reset(token)


@contextmanager
def batched(name: str) -> Iterator[None]:
    """Labels the block's commands with a stage's name, and submits them together at the end of the outermost."""
    token = scope.set((*scope.get(), name))
    try:
        if current.get():
            yield
        else:
            with collecting(Batch()) as batch:
                yield
            batch.flush()
    finally:
        scope.reset(token)


def recording() -> Batch | None:
    batch = current.get()
    return batch if batch and batch.recorded else None


def before_readback(what: str, advice: str) -> None:
    """Starts the work that the host is about to wait for. Inside `record()` nothing has run, so that is an error."""
    if batch := current.get():
        if not batch.readbacks:
            raise RecordingError(f"{what} needs a read-back, which cannot happen inside record(). {advice}")
        batch.flush()
