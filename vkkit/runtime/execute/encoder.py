"""Turns commands into a Vulkan command buffer, with the barriers that they need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.runtime.execute.commands import Barrier, Command, Timestamp
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

if TYPE_CHECKING:
    from vkkit.runtime.vulkan.device import Device

_DESCRIPTOR_TYPES = (
    lib.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    lib.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
    lib.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
    lib.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
)
_DESCRIPTORS_PER_POOL = 256
_BEGIN = vk.new("VkCommandBufferBeginInfo")


def _uses(commands: Sequence[Command]) -> tuple[int, int]:
    """The pipeline stages that the commands run in, and the ways in which they access memory."""
    stages = access = 0
    for command in commands:
        stages |= command.stages
        access |= command.access
    return stages or lib.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, access


def _independent_runs(commands: Sequence[Command]) -> list[list[Command]]:
    """Cuts the commands wherever one has to wait for an earlier one."""
    runs: list[list[Command]] = [[]]
    read: set[object] = set()
    written: set[object] = set()
    for command in commands:
        reads = {resource.storage for resource in command.reads.values()}
        writes = {resource.storage for resource in command.writes.values()}
        hazard = reads & written or writes & written or writes & read
        if hazard or (isinstance(command, Barrier) and (read or written)):
            runs.append([])
            read, written = set(), set()
        read |= reads
        written |= writes
        runs[-1].append(command)
    return runs


class Encoder:
    """A command buffer, with the descriptor sets and timestamps that it uses. Callers hold the device's lock."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.ticket = 0  # of its latest submission
        self._pool = device.create("CommandPool", owner=self, queueFamilyIndex=device.queue.family)
        self.handles = ffi.new("VkCommandBuffer[1]")
        info = vk.new("VkCommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        vk.check(lib.vkAllocateCommandBuffers(device.handle, info, self.handles), "Allocating a command buffer")
        self.handle = self.handles[0]
        self._memory_barrier = vk.new("VkMemoryBarrier")
        self._descriptor_pools: list[Handle] = []
        self._pools_used = self._descriptors_left = 0
        self._queries: Handle = None
        self._queries_used = 0

    def encode(self, commands: Sequence[Command]) -> None:
        """Replaces the contents. The device must have finished with the old ones."""
        lib.vkResetCommandPool(self.device.handle, self._pool, 0)
        for pool in self._descriptor_pools[: self._pools_used]:
            lib.vkResetDescriptorPool(self.device.handle, pool, 0)
        self._pools_used = self._descriptors_left = 0
        used = _uses(commands)

        vk.check(lib.vkBeginCommandBuffer(self.handle, _BEGIN), "Beginning a command buffer")
        if timestamps := sum(isinstance(command, Timestamp) for command in commands):
            self._reset_queries(timestamps)
        # Earlier submissions may have used any of this memory, in any way.
        self.barrier(lib.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, lib.VK_ACCESS_MEMORY_WRITE_BIT, *used)
        for index, run in enumerate(_independent_runs(commands)):
            if index:
                self.barrier(*used, *_uses(run))
            for command in run:
                command.encode(self)
        self.barrier(*used, lib.VK_PIPELINE_STAGE_HOST_BIT, lib.VK_ACCESS_HOST_READ_BIT)
        vk.check(lib.vkEndCommandBuffer(self.handle), "Ending a command buffer")

    def barrier(self, before: int, before_access: int, after: int, after_access: int) -> None:
        barrier = self._memory_barrier
        barrier.srcAccessMask, barrier.dstAccessMask = before_access, after_access
        lib.vkCmdPipelineBarrier(self.handle, before, after, 0, 1, barrier, 0, NULL, 0, NULL)

    def descriptor_pool(self, descriptors: int) -> Handle:
        """A pool with room for that many descriptors, and as many sets."""
        if descriptors > self._descriptors_left:
            if self._pools_used == len(self._descriptor_pools):
                sizes = [(kind, _DESCRIPTORS_PER_POOL) for kind in _DESCRIPTOR_TYPES]
                fields = {"maxSets": _DESCRIPTORS_PER_POOL, "poolSizeCount": len(sizes), "pPoolSizes": sizes}
                self._descriptor_pools.append(self.device.create("DescriptorPool", owner=self, **fields))
            self._pools_used += 1
            self._descriptors_left = _DESCRIPTORS_PER_POOL
        self._descriptors_left -= descriptors
        return self._descriptor_pools[self._pools_used - 1]

    def next_query(self) -> tuple[Handle, int]:
        self._queries_used += 1
        return self._queries, self._queries_used - 1

    def timestamps(self) -> np.ndarray:
        """Seconds from the first Timestamp to each, once the submission has finished."""
        ticks = np.zeros(self._queries_used, np.uint64)
        if not len(ticks):
            return np.zeros(0)
        flags = lib.VK_QUERY_RESULT_64_BIT | lib.VK_QUERY_RESULT_WAIT_BIT
        data = ffi.from_buffer(ticks)
        result = lib.vkGetQueryPoolResults(self.device.handle, self._queries, 0, len(ticks), len(data), data, 8, flags)
        vk.check(result, "Reading timestamps")
        elapsed = (ticks - ticks[0]) & np.uint64(2**self.device.queue.timestamp_bits - 1)  # the counter may wrap
        return elapsed * float(self.device.limits["timestampPeriod"]) * 1e-9

    def _reset_queries(self, count: int) -> None:
        if not self.device.queue.timestamp_bits:
            raise UnsupportedError(f"{self.device.name} has no timestamps, so work on it cannot be timed.")
        kind = lib.VK_QUERY_TYPE_TIMESTAMP
        self._queries = self.device.create("QueryPool", owner=self, queryType=kind, queryCount=count)
        self._queries_used = 0
        lib.vkCmdResetQueryPool(self.handle, self._queries, 0, count)
