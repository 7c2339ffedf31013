"""Moves bytes between NumPy and the device through a few staging chunks, so that both sides work at once."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

import numpy as np

from vkkit.runtime.execute.commands import Copy, Span, Update

if TYPE_CHECKING:
    from vkkit.runtime.vulkan.device import Device
    from vkkit.runtime.vulkan.memory import Storage

CHUNK_BYTES = 32 << 20
_THREADS = min(8, os.cpu_count() or 1)
_workers = ThreadPoolExecutor(_THREADS, "vkkit-copy")


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """One core cannot keep up with the bus, least of all while it faults in fresh pages."""
    if len(source) < 4 << 20:
        target[:] = source
    else:
        pairs = zip(np.array_split(target, _THREADS), np.array_split(source, _THREADS), strict=True)
        copies = [_workers.submit(np.copyto, *pair) for pair in pairs]
        try:
            for copy in copies:
                copy.result()
        finally:
            wait(copies)  # even after Ctrl-C, none may go on writing to a chunk that is about to be reused


class Staging:
    def __init__(self, device: Device) -> None:
        self._device = device

    def upload(self, data: np.ndarray, target: Storage) -> None:
        """Starts copying a row of bytes. `data` may change as soon as this returns."""
        queue = self._device.queue
        if len(data) <= Update.MAX_BYTES:
            if len(data):
                queue.submit([Update(Span(target, len(data)), data.tobytes())])
            return
        with self._device.lock:
            chunks = self._chunks(len(data))
            queue.drain()  # an earlier transfer, even an interrupted one, may still be using this memory
            try:
                self._send(data, chunks, target)
            except KeyboardInterrupt:  # better a moment late than an array of half old and half new values
                queue.drain()
                self._send(data, chunks, target)
                raise

    def _send(self, data: np.ndarray, chunks: list[Storage], target: Storage) -> None:
        queue, tickets = self._device.queue, [0, 0]
        for turn, start in enumerate(range(0, len(data), CHUNK_BYTES)):
            part, chunk = data[start : start + CHUNK_BYTES], chunks[turn % 2]
            queue.drain(tickets[turn % 2])
            _copy(chunk.mapped[: len(part)], part)
            tickets[turn % 2] = queue.submit([Copy(Span(chunk, len(part)), Span(target, len(part), start))])

    def download(self, source: Span) -> np.ndarray:
        """The bytes, once all work issued so far has finished."""
        queue = self._device.queue
        data = np.empty(source.nbytes, np.uint8)
        parts = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
        if not parts:
            queue.wait()
            return data
        with self._device.lock:
            chunks = self._chunks(len(data))

            def fetch(turn: int) -> int:
                size, start = len(parts[turn]), source.start + turn * CHUNK_BYTES
                return queue.submit([Copy(Span(source.storage, size, start), Span(chunks[turn % 2], size))])

            coming = fetch(0)
            for turn, part in enumerate(parts):
                ticket, coming = coming, fetch(turn + 1) if turn + 1 < len(parts) else 0
                queue.wait(ticket)
                _copy(part, chunks[turn % 2].mapped[: len(part)])
        return data

    def _chunks(self, size: int) -> list[Storage]:
        # Powers of two, so that the pool ends up holding few of them.
        rounded = min(CHUNK_BYTES, 1 << (size - 1).bit_length())
        return [self._device.host_pool.allocate(rounded) for _ in range(1 + (size > CHUNK_BYTES))]
