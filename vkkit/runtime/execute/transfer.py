"""Moves bytes between NumPy and the device through a few staging chunks, so that both sides work at once."""

import contextlib
import functools
import os
from concurrent import futures

import numpy as np

from vkkit.runtime.execute.commands import Copy, Span, Update
from vkkit.runtime.execute.program import start_untraced
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.memory import Storage

CHUNK_BYTES = 32 << 20
_THREADS = min(8, os.cpu_count() or 1)


@functools.cache
def _workers() -> futures.Executor:
    return futures.ThreadPoolExecutor(_THREADS, "vkkit-copy")


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """One core cannot keep up with the bus, least of all while it faults in fresh pages."""
    if len(source) < 4 << 20:
        target[:] = source
        return
    pairs = list(zip(np.array_split(target, _THREADS), np.array_split(source, _THREADS), strict=True))
    copies = []
    try:
        with contextlib.suppress(RuntimeError):  # Python's pools take no work once the main thread has ended
            for pair in pairs:
                copies.append(_workers().submit(np.copyto, *pair))
        for pair in pairs[len(copies) :]:
            np.copyto(*pair)
        for copy in copies:
            copy.result()
    finally:
        futures.wait(copies)  # even after Ctrl-C, none may go on writing to a chunk that is about to be reused


def _chunks(device: Device, size: int) -> list[Storage]:
    # Powers of two, so that the pool ends up holding few of them.
    rounded = min(CHUNK_BYTES, 1 << (size - 1).bit_length())
    return [device.host_pool.allocate(rounded) for _ in range(2 if size > CHUNK_BYTES else 1)]


def _start_copy(device: Device, source: Span, target: Span) -> int:
    ticket = start_untraced(device, Copy(source, target))
    device.queue.flush()
    return ticket


def upload(data: np.ndarray, target: Storage) -> None:
    """Starts copying a row of bytes. `data` may change as soon as this returns."""
    device = target.device
    if len(data) <= Update.MAX_BYTES:
        start_untraced(device, Update(Span(target, len(data)), data.tobytes()))
        return
    with device.lock:
        chunks = _chunks(device, len(data))
        device.queue.drain()  # an earlier transfer, even an interrupted one, may still be using this memory
        try:
            _send(device, data, chunks, target)
        except KeyboardInterrupt:  # better a moment late than an array of half old and half new values
            device.queue.drain()
            _send(device, data, chunks, target)
            raise


def _send(device: Device, data: np.ndarray, chunks: list[Storage], target: Storage) -> None:
    tickets = [0, 0]
    for turn, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        part, chunk = data[start : start + CHUNK_BYTES], chunks[turn % 2]
        device.queue.drain(tickets[turn % 2])
        _copy(chunk.mapped[: len(part)], part)
        tickets[turn % 2] = _start_copy(device, Span(chunk, len(part)), Span(target, len(part), start))


def download(source: Span) -> np.ndarray:
    """The bytes, once all work issued so far has finished."""
    device = source.storage.device
    data = np.empty(source.nbytes, np.uint8)
    parts = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
    with device.lock:
        if not parts:
            device.wait()
            return data
        chunks = _chunks(device, len(data))

        def fetch(turn: int) -> int:
            size, start = len(parts[turn]), source.start + turn * CHUNK_BYTES
            return _start_copy(device, Span(source.storage, size, start), Span(chunks[turn % 2], size))

        coming = fetch(0)
        for turn, part in enumerate(parts):
            ticket, coming = coming, fetch(turn + 1) if turn + 1 < len(parts) else 0
            device.wait(ticket)
            _copy(part, chunks[turn % 2].mapped[: len(part)])
    return data


def contents(whole: Storage | Image) -> np.ndarray:
    """All the bytes of a storage, or of an image's texels row by row."""
    if not isinstance(whole, Image):
        return download(Span(whole, whole.nbytes))
    rows = Span(whole.device.pool.allocate(whole.nbytes), whole.nbytes)
    start_untraced(whole.device, Copy(whole, rows))
    return download(rows)
