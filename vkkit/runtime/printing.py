"""Runs shaders that call debugPrintfEXT, and prints what they said when the host next waits for the device."""

import atexit
import contextlib
import functools
import weakref
from collections.abc import Iterator

import numpy as np

from vkkit.errors import Error
from vkkit.runtime.array import Array
from vkkit.runtime.compile import log, printf
from vkkit.runtime.execute import stream
from vkkit.runtime.execute.commands import Copy, Dispatch, Fill, Span, Update
from vkkit.runtime.execute.program import start_untraced
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.pipeline import Pipeline

MAX_LINES = 1000  # that one dispatch prints
_CAPACITY = 1 << 20  # records between two waits


class _Printer:
    def __init__(self, device: Device) -> None:
        self._device, self._calls = device, dict[int, printf.Call]()
        self._pipelines = weakref.WeakKeyDictionary[Pipeline, Pipeline]()
        self._records = device.host_pool.allocate(4 * log.RECORD_WORDS * _CAPACITY)
        self._count = device.host_pool.allocate(4)
        words = np.array([*log.header_words(_CAPACITY, self._records.address), 0], np.uint32)
        self._header = Array(device.pool.allocate(words.nbytes), words.shape, words.dtype)
        device.queue.drain(start_untraced(device, Update(self._header, words.tobytes()), Fill(Span(self._count, 4))))
        device.after_wait.append(self.print)
        atexit.register(self._print_the_rest)

    def _print_the_rest(self) -> None:
        with contextlib.suppress(Error), self._device.lock:  # the device is lost, or this is a forked child
            self._device.queue.drain()
            self.print()

    def emit(self, original: Dispatch) -> None:
        pipeline = original.pipeline
        if pipeline not in self._pipelines:
            module, calls = printf.rewritten(pipeline.module, pipeline.local_size)
            self._calls |= calls
            self._pipelines[pipeline] = pipeline.with_module(module)
        # The count at its start tells a dispatch from the one before, in a replay too.
        count = Span(self._header.storage, 4, 4 * log.COUNT)
        before, after = (
            Copy(count, Span(self._header.storage, 4, 4 * printf.DISPATCH)),
            Copy(count, Span(self._count, 4)),
        )
        dispatch = original.rewritten(self._pipelines[pipeline], self._header)
        for copy in before, after:  # with_scratch refuses work that reads what it writes, but a log may grow twice
            copy.reads, copy.writes = {}, {"log": count, "count": copy.target}
        for command in before, dispatch, after:
            stream.emit(self._device, command)

    def print(self) -> None:
        device, count = self._device, self._count.mapped.view(np.uint32)
        if not count[0]:
            return
        with device.lock:
            device.queue.drain()
            total, count[0] = int(count[0]), 0
            records = self._records.mapped.view(np.uint32).reshape(-1, log.RECORD_WORDS)[:total].copy()
            start_untraced(device, Fill(Span(self._header.storage, 4, 4 * log.COUNT)))
        if device in _muted:
            return
        for dispatch in np.split(records, np.flatnonzero(np.diff(records[:, 2])) + 1):
            print(*self._lines(dispatch[np.argsort(dispatch[:, 1], kind="stable")]), sep="\n")
        if total > _CAPACITY:
            print("... and more lines, for which there was no room. Print from fewer threads.")

    def _lines(self, records: np.ndarray) -> Iterator[str]:
        at = 0
        for _ in range(MAX_LINES):
            if at == len(records):
                return
            call = self._calls[int(records[at, 0])]
            own = records[at : at + call.records]
            own = own[own[:, 1] == records[at, 1]]  # a full log may have cut its thread short
            at += len(own)
            yield call.text(own) if len(own) == call.records else "..."
        sites, counts = np.unique(records[at:, 0], return_counts=True)
        if left := sum(count // self._calls[int(site)].records for site, count in zip(sites, counts, strict=True)):
            yield f"... and {left:,} more lines. A dispatch prints at most {MAX_LINES:,}."


_printer = functools.cache(_Printer)
_muted: list[Device] = []


def emit(device: Device, dispatch: Dispatch) -> None:
    with device.lock:
        _printer(device).emit(dispatch)


@contextlib.contextmanager
def muted(device: Device) -> Iterator[None]:
    """For work that is only being repeated. The block must wait for what it starts."""
    if not device.after_wait:
        yield
        return
    with device.lock:
        device.wait()
        try:
            _muted.append(device)
            yield
        finally:
            _muted.remove(device)
