"""Submits work in order and waits for it. A ticket is a value of one timeline semaphore."""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vkkit.errors import DeviceLostError
from vkkit.runtime.execute.commands import Command, Fill, Span
from vkkit.runtime.execute.encoder import Encoder
from vkkit.runtime.vulkan import instance, vk
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

if TYPE_CHECKING:
    from vkkit.runtime.vulkan.device import Device
    from vkkit.runtime.vulkan.memory import Storage

_WAIT_SLICE_NS = 50_000_000  # a wait blocks Ctrl-C, so it is cut up
_POLL_SECONDS = 0.01
_MAX_IN_FLIGHT = 32


class Queue:
    def __init__(self, device: Device, family: int, timestamp_bits: int) -> None:
        self.device, self.family, self.timestamp_bits = device, family, timestamp_bits
        self.abandoned: deque[tuple[str, Handle]] = deque()  # objects whose owner is gone
        handle = ffi.new("VkQueue*")
        lib.vkGetDeviceQueue(device.handle, family, 0, handle)
        self._handle = handle[0]
        timeline = vk.new("VkSemaphoreTypeCreateInfo", semaphoreType=lib.VK_SEMAPHORE_TYPE_TIMELINE)
        self._semaphore = ffi.new("VkSemaphore*", device.create("Semaphore", pNext=timeline))
        self._signal, self._reached = ffi.new("uint64_t*"), ffi.new("uint64_t*")
        self._submission = vk.new(
            "VkSubmitInfo",
            pNext=vk.new(
                "VkTimelineSemaphoreSubmitInfo", signalSemaphoreValueCount=1, pSignalSemaphoreValues=self._signal
            ),
            commandBufferCount=1,
            signalSemaphoreCount=1,
            pSignalSemaphores=self._semaphore,
        )
        self._tickets = itertools.count(1)
        self._latest = self._finished = 0
        self._encoders: deque[Encoder] = deque()
        self._doomed: deque[tuple[int, str, Handle]] = deque()
        self._faults: dict[tuple[type[Exception], str], Storage] = {}

    def submit(self, commands: Sequence[Command]) -> int:
        """Starts the commands, once, and returns without waiting."""
        with self.device.lock:
            if len(self._encoders) < _MAX_IN_FLIGHT and not (self._encoders and self.done(self._encoders[0].ticket)):
                encoder = Encoder(self.device)
            else:
                self.drain(self._encoders[0].ticket)
                encoder = self._encoders.popleft()
            encoder.encode(commands)
            ticket = self.submit_encoded(encoder)
            self._encoders.append(encoder)
            return ticket

    def submit_encoded(self, encoder: Encoder) -> int:
        with self.device.lock:
            self._check(0)
            instance.raise_messages()
            self._signal[0] = ticket = next(self._tickets)
            self._submission.pCommandBuffers = encoder.handles
            try:
                self._check(lib.vkQueueSubmit(self._handle, 1, self._submission, NULL))
                self._latest = encoder.ticket = ticket
            except KeyboardInterrupt:
                # It may or may not have gone in. An empty submission with a later ticket covers both cases.
                encoder.ticket = self.submit([])
                raise
            if self.abandoned or self._doomed:
                self.collect()
            instance.raise_messages()
            return ticket

    def done(self, ticket: int) -> bool:
        if ticket > self._finished:
            with self.device.lock:
                self._check(lib.vkGetSemaphoreCounterValue(self.device.handle, self._semaphore[0], self._reached))
                self._finished = self._reached[0]
        return ticket <= self._finished

    def drain(self, ticket: int | None = None) -> None:
        """Waits for a ticket, or for all work. Ctrl-C abandons the wait; Vulkan cannot cancel the work."""
        ticket = self._latest if ticket is None else ticket
        if ticket <= self._finished or self.device.lost:
            return
        # A thread that sleeps in the driver wakes 0.1 to 0.3 ms late. A software device needs the core itself.
        deadline = time.perf_counter() + _POLL_SECONDS * (not self.device.software)
        while time.perf_counter() < deadline:
            if self.done(ticket):
                return
        info = vk.new("VkSemaphoreWaitInfo", semaphoreCount=1, pSemaphores=self._semaphore, pValues=[ticket])
        while (result := lib.vkWaitSemaphores(self.device.handle, info, _WAIT_SLICE_NS)) == lib.VK_TIMEOUT:
            pass
        self._check(result)
        self._finished = max(self._finished, ticket)

    def wait(self, ticket: int | None = None) -> None:
        """Drains, then raises whatever the finished work had to report."""
        self.drain(ticket)
        self._check(0)
        instance.raise_messages()
        for (error, message), flag in list(self._faults.items()):
            if flag.mapped[0]:
                self.drain()  # work that is still running may set it again
                flag.mapped[:4] = 0
                raise error(message)

    def fault_flag(self, error: type[Exception], message: str) -> Storage:
        """A word that a shader sets to 1 to have the next wait raise `error(message)`."""
        with self.device.lock:
            if (error, message) not in self._faults:
                flag = self.device.host_pool.allocate(4)
                self.drain(self.submit([Fill(Span(flag, 4))]))
                self._faults[error, message] = flag
            return self._faults[error, message]

    def collect(self) -> None:
        """Destroys the abandoned objects that no unfinished work can be using."""
        while self.abandoned:
            self._doomed.append((self._latest, *self.abandoned.popleft()))
        while self._doomed and self.done(self._doomed[0][0]):
            self.device.destroy(*self._doomed.popleft()[1:])

    def _check(self, result: int) -> None:
        try:
            vk.check(lib.VK_ERROR_DEVICE_LOST if self.device.lost else result, "Running work on the device")
        except DeviceLostError:
            self.device.lost = True
            raise
