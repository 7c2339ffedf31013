"""Commands in command buffers of their own, which can be submitted again and again, and timed."""

import time
from collections.abc import Sequence

import numpy as np

from vkkit.runtime.execute import encoder
from vkkit.runtime.execute.commands import Command, Timestamp
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.command_buffer import CommandBuffer
from vkkit.runtime.vulkan.device import Device


def _buffer(device: Device, commands: Sequence[Command]) -> CommandBuffer:
    buffer = device.queue.new_buffer()
    buffer.begin()
    if timestamps := sum(isinstance(command, Timestamp) for command in commands):
        buffer.reserve_timestamps(timestamps)
    buffer.add(encoder.vulkan_calls(encoder.schedule(commands)))
    vk.check(buffer.end(), "Ending a command buffer")
    return buffer


class Encoded:
    """Callers hold the device's lock.

    On a device with no timestamps, the commands are cut at each Timestamp. There the host waits, and reads its clock.
    """

    def __init__(self, device: Device, commands: Sequence[Command]) -> None:
        pieces: list[list[Command]] = [[]]
        for command in commands:
            if device.host_timed and isinstance(command, Timestamp):
                pieces.append([])
            else:
                pieces[-1].append(command)
        self._queue, self._clock = device.queue, list[float]()
        self._buffers = [_buffer(device, piece) if piece else None for piece in pieces]

    def submit(self) -> int:
        """Returns the ticket."""
        self._clock = []
        for index, buffer in enumerate(self._buffers):
            if index:
                self._queue.drain()
                self._clock.append(time.perf_counter())
            if buffer:
                self._queue.submit(buffer)
        return self._queue.latest

    def timestamps(self) -> np.ndarray:
        """Seconds from the first Timestamp to each, once the work has finished."""
        if self._clock:
            return np.array(self._clock) - self._clock[0]
        return self._buffers[0].timestamps() if self._buffers[0] else np.zeros(0)
