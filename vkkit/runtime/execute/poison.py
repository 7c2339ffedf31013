"""Poisoned memory, for checking results: an unwritten element shows, and so does a write outside an array."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from vkkit.runtime.execute.commands import Copy, Fill, Span
from vkkit.runtime.vulkan.memory import ALIGNMENT

if TYPE_CHECKING:
    from vkkit.runtime.vulkan.device import Device
    from vkkit.runtime.vulkan.memory import Storage

POISON = 0x7FFD7FFD  # NaN as a float of any width, and huge as an integer
_GUARD = ALIGNMENT

active: ContextVar[Guards | None] = ContextVar("guards", default=None)


class Guards:
    """Hands out poisoned storage with guard words on both sides, and holds it until it has been checked."""

    def __init__(self) -> None:
        self._watched: dict[Device, list[tuple[Storage, int, str]]] = {}

    def allocate(self, device: Device, size: int, label: str) -> Storage:
        size = (size + 3) & ~3
        if size + 2 * _GUARD > device.pool.max_bytes:
            return device.pool.allocate(size)
        storage = device.pool.allocate(size, _GUARD)
        device.queue.submit([Fill(Span(storage, size + 2 * _GUARD, -_GUARD), POISON)])
        self._watched.setdefault(device, []).append((storage, size, label))
        return storage

    def check(self) -> None:
        """Raises AssertionError if anything has written just outside an array made since the last check."""
        watched, self._watched = self._watched, {}
        for device, arrays in watched.items():
            if device.lost:
                continue
            edges = [Span(storage, _GUARD, start) for storage, size, _ in arrays for start in (-_GUARD, size)]
            gathered = device.pool.allocate(_GUARD * len(edges))
            device.queue.submit([Copy(edge, Span(gathered, _GUARD, i * _GUARD)) for i, edge in enumerate(edges)])
            words = device.staging.download(Span(gathered, _GUARD * len(edges))).view(np.uint32)
            for index in np.flatnonzero((words.reshape(len(edges), -1) != POISON).any(axis=1)):
                side = "past the end" if index % 2 else "before the start"
                raise AssertionError(f"A shader wrote {side} of a {arrays[index // 2][2]} array.")


@contextmanager
def poisoned(on: bool = True) -> Iterator[Guards]:
    """Arrays made inside the block start as poison and have guards, which are checked on leaving it."""
    guards = Guards()
    token = active.set(guards if on else None)
    try:
        yield guards
    finally:
        active.reset(token)
    guards.check()
