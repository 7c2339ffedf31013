"""Scratch whose needed size is known only on the device."""

import contextvars
from collections.abc import Callable

import numpy as np

from vkkit.runtime.array import Array
from vkkit.runtime.execute import context as stream
from vkkit.runtime.execute.commands import Command, Copy, Span
from vkkit.runtime.execute.program import Growable
from vkkit.runtime.vulkan import selection

_HEADROOM = 1.25  # so that a moving camera does not overflow on every frame


class Scratch(Growable):
    name = "scratch"

    def __init__(self, issue: Callable[[int], Array], capacity: int) -> None:
        self._issue = issue
        self._context = contextvars.copy_context()  # the device, config and labels of the calling stage
        self._report = selection.device().host_pool.allocate(8)
        self._build(capacity)

    def _build(self, capacity: int) -> None:
        commands, self._dtype = self._context.run(self._collect, capacity)
        self.commands, self.capacity = commands, capacity

    def _collect(self, capacity: int) -> tuple[list[Command], np.dtype]:
        with stream.collecting(stream.Batch(recorded=True, readbacks=False)) as batch:
            needed = self._issue(capacity)
            stream.emit(needed.device, Copy(needed, Span(self._report, needed.nbytes)))
        return batch.commands, needed.dtype

    def grow(self) -> bool:
        needed = int(self._report.mapped[:8].view(self._dtype)[0])
        if needed <= self.capacity:
            return False
        self._build(int(needed * _HEADROOM))
        return True


def with_scratch(issue: Callable[[int], Array], capacity: int) -> Scratch:
    """Issues work that may need more room than `capacity`, and issues it again with more whenever it did.

    `issue(capacity)` allocates its scratch, stays inside it, writes to outputs that were allocated before, and
    returns a uint32 or uint64 device scalar: the capacity that it would have needed.
    """
    scratch = Scratch(issue, capacity)
    stream.emit(selection.device(), scratch)
    return scratch
