"""A Vulkan command buffer, with the descriptor sets and timestamps that it uses."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.logical import LogicalDevice
from vkkit.runtime.vulkan.vk import Handle, ffi, lib

Use = tuple[int, int]  # pipeline stages, and the ways in which they access memory
ANY_WRITE: Use = lib.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, lib.VK_ACCESS_MEMORY_WRITE_BIT
# A function and its arguments but the first. That is a buffer's handle or, with the flag, the CommandBuffer itself.
Call = tuple[Callable[..., Any], tuple[Any, ...], bool]
DESCRIPTOR_TYPES = {
    "buffer": lib.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform": lib.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
    "image": lib.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
    "sampler": lib.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    "texture": lib.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE,
    "sampler state": lib.VK_DESCRIPTOR_TYPE_SAMPLER,
}
_DESCRIPTORS_PER_POOL = 256
_BEGIN = vk.new("VkCommandBufferBeginInfo")


@functools.cache
def barrier(before: Use, after: Use) -> Handle:
    """The argument of vkCmdPipelineBarrier2, for all memory."""
    masks = {"srcStageMask": before[0], "srcAccessMask": before[1], "dstStageMask": after[0], "dstAccessMask": after[1]}
    return vk.new("VkDependencyInfo", memoryBarrierCount=1, pMemoryBarriers=vk.new("VkMemoryBarrier2", **masks))


_BEFORE_HOST_READS = barrier(ANY_WRITE, (lib.VK_PIPELINE_STAGE_HOST_BIT, lib.VK_ACCESS_HOST_READ_BIT))


def call_once(outcome: list[int], function: Handle, *arguments: Handle) -> int:
    """Calls a Vulkan function unless `outcome` already holds its result.

    No Python runs between the call and the note of it. So after a Ctrl-C anywhere, it is known whether it was made.
    """
    if not outcome:
        outcome.extend(itertools.starmap(function, [arguments]))
    return outcome[0]


class CommandBuffer:
    """Callers hold the device's lock."""

    def __init__(self, device: LogicalDevice, queue_family: int, timestamp_bits: int) -> None:
        self.device, self._timestamp_bits = device, timestamp_bits
        self.ticket = 0  # of its latest submission
        self.ended: list[int] = []  # see call_once
        self.submitted: list[int] = []
        self._pool = device.create("CommandPool", owner=self, queueFamilyIndex=queue_family)
        self.handles = ffi.new("VkCommandBuffer[1]")
        info = vk.new("VkCommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        vk.check(lib.vkAllocateCommandBuffers(device.handle, info, self.handles), "Allocating a command buffer")
        self.handle = self.handles[0]
        self._descriptor_pools: list[Handle] = []
        self._pools_used = self._descriptors_left = 0
        self._queries: Handle = None
        self._queries_used = 0

    def begin(self) -> None:
        """Empties it. The device must have finished with what it held."""
        lib.vkResetCommandPool(self.device.handle, self._pool, 0)
        for pool in self._descriptor_pools[: self._pools_used]:
            lib.vkResetDescriptorPool(self.device.handle, pool, 0)
        self._pools_used = self._descriptors_left = 0
        self.ended, self.submitted = [], []
        vk.check(lib.vkBeginCommandBuffer(self.handle, _BEGIN), "Beginning a command buffer")

    def add(self, calls: Iterable[Call]) -> None:
        handle = self.handle
        for function, arguments, takes_self in calls:
            function(self if takes_self else handle, *arguments)

    def end(self) -> int:
        """Returns Vulkan's result. Ending it again does nothing."""
        if not self.ended:
            lib.vkCmdPipelineBarrier2(self.handle, _BEFORE_HOST_READS)
        return call_once(self.ended, lib.vkEndCommandBuffer, self.handle)

    def descriptor_pool(self, descriptors: int) -> Handle:
        """A pool with room for that many descriptors, and as many sets."""
        if descriptors > self._descriptors_left:
            if self._pools_used == len(self._descriptor_pools):
                sizes = [(kind, _DESCRIPTORS_PER_POOL) for kind in DESCRIPTOR_TYPES.values()]
                fields = {"maxSets": _DESCRIPTORS_PER_POOL, "poolSizeCount": len(sizes), "pPoolSizes": sizes}
                self._descriptor_pools.append(self.device.create("DescriptorPool", owner=self, **fields))
            self._pools_used += 1
            self._descriptors_left = _DESCRIPTORS_PER_POOL
        self._descriptors_left -= descriptors
        return self._descriptor_pools[self._pools_used - 1]

    def reserve_timestamps(self, count: int) -> None:
        kind = lib.VK_QUERY_TYPE_TIMESTAMP
        self._queries = self.device.create("QueryPool", owner=self, queryType=kind, queryCount=count)
        lib.vkCmdResetQueryPool(self.handle, self._queries, 0, count)

    def write_timestamp(self) -> None:
        stage = lib.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        lib.vkCmdWriteTimestamp(self.handle, stage, self._queries, self._queries_used)
        self._queries_used += 1

    def timestamps(self) -> np.ndarray:
        """Seconds from the first timestamp to each, once the submission has finished."""
        if not self._queries_used:
            return np.zeros(0)
        ticks = np.zeros(self._queries_used, np.uint64)
        flags = lib.VK_QUERY_RESULT_64_BIT | lib.VK_QUERY_RESULT_WAIT_BIT
        data = ffi.from_buffer(ticks)
        result = lib.vkGetQueryPoolResults(self.device.handle, self._queries, 0, len(ticks), len(data), data, 8, flags)
        vk.check(result, "Reading timestamps")
        elapsed = (ticks - ticks[0]) & np.uint64(2**self._timestamp_bits - 1)  # the counter may wrap
        return elapsed * float(self.device.limits["timestampPeriod"]) * 1e-9
