"""Poisoned memory, for checking results: an unwritten element shows, and so does a write outside an array."""

from typing import Any

import numpy as np

from vkkit.runtime.execute import context, transfer
from vkkit.runtime.execute.commands import Command, Copy, Fill, Span
from vkkit.runtime.execute.program import start_untraced
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.memory import ALIGNMENT, Storage

POISON = 0x7FFD7FFD  # NaN as a float of any width, and huge as an integer
GUARD = ALIGNMENT


def holds_poison(values: np.ndarray) -> np.ndarray:
    """Where the poison that guarded arrays start with is still there. One byte is too little to tell."""
    if values.itemsize not in (2, 4, 8):
        return np.zeros(values.shape, bool)
    bits = f"u{values.itemsize}"
    return np.asarray(values.view(bits) == np.full(2, POISON, np.uint32).view(bits)[0])


def poisoning(target: Any) -> list[Command]:
    """What fills an image, or the storage of an array, with poison."""
    if not isinstance(target, Image):
        return [Fill(Span(target.storage, target.storage.nbytes), POISON)]
    rows = Span(target.device.pool.allocate(target.nbytes), target.nbytes)  # clearing it would not keep a NaN's bits
    return [Fill(rows, POISON), Copy(rows, target)]


class Guards(context.Block):
    """Arrays made inside `with Guards():` start as poison and have guard words, which are checked on leaving it."""

    def __init__(self) -> None:
        self._watched: dict[Device, list[tuple[Storage, int, str]]] = {}

    def opening(self, outer: context.Context) -> dict[str, Any]:
        return {"guards": self}

    def closed(self, failed: bool) -> None:
        if not failed:
            self.check()

    def allocate(self, device: Device, nbytes: int, label: str) -> Storage:
        size = (nbytes + 3) & ~3
        if size + 2 * GUARD > device.pool.max_bytes:
            return device.pool.allocate(nbytes)
        storage = device.pool.allocate(nbytes, GUARD)
        start_untraced(device, Fill(Span(storage, size + 2 * GUARD, -GUARD), POISON))
        self._watched.setdefault(device, []).append((storage, size, label))
        return storage

    def check(self) -> None:
        """Raises AssertionError if anything has written just outside an array made since the last check."""
        watched, self._watched = self._watched, {}
        for device, arrays in watched.items():
            if device.lost:
                continue
            edges = [Span(storage, GUARD, start) for storage, size, _ in arrays for start in (-GUARD, size)]
            gathered = device.pool.allocate(GUARD * len(edges))
            start_untraced(device, *(Copy(edge, Span(gathered, GUARD, i * GUARD)) for i, edge in enumerate(edges)))
            words = transfer.download(Span(gathered, GUARD * len(edges))).view(np.uint32)
            for index in np.flatnonzero((words.reshape(len(edges), -1) != POISON).any(axis=1)):
                side = "past the end" if index % 2 else "before the start"
                raise AssertionError(f"A shader wrote {side} of a {arrays[index // 2][2]} array.")
