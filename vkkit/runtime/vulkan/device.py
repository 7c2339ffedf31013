"""A device as users see it: opened on first use, with its queue and its memory."""

import atexit
from collections.abc import Callable
from typing import NamedTuple

from vkkit.errors import UnsupportedError
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.faults import Faults
from vkkit.runtime.vulkan.logical import LogicalDevice
from vkkit.runtime.vulkan.memory import Pool
from vkkit.runtime.vulkan.queue import Queue
from vkkit.runtime.vulkan.vk import NULL, ffi, lib


class Memory(NamedTuple):
    """What a device holds: bytes in live arrays and images, bytes kept for reuse, and Vulkan objects by kind."""

    used: int
    cached: int
    objects: dict[str, int]


class Device(LogicalDevice):
    """A Vulkan device. `limits` and `features` use Vulkan's own names. It is opened on first use."""

    def synchronize(self) -> None:
        """Waits for all the work that has been issued."""
        self.open().wait()

    def wait(self, ticket: int | None = None) -> None:
        """Waits for a ticket of the queue, or for all work. Then raises whatever that work had to report."""
        self.queue.drain(ticket)
        self.queue.raise_errors()
        for listener in self.after_wait:
            listener()
        self.faults.report()

    def memory(self) -> Memory:
        self.synchronize()
        with self.lock:
            self.queue.collect()
            used, cached = self.pool.usage()
            return Memory(used, cached, dict(+self.objects))

    def trim(self) -> None:
        """Gives cached memory back to the driver."""
        self.open().pool.trim()

    def open(self) -> "Device":
        with self.lock:
            if self.handle is None:
                self._open()
        return self

    def _open(self) -> None:
        if self._features is None or self.lacks:
            raise UnsupportedError(f"{self.name} lacks {', '.join(self.lacks)}, so vkkit cannot use it.")
        queues = vk.listed(lib.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", self.physical)
        computing = [i for i, offered in enumerate(queues) if offered.queueFlags & lib.VK_QUEUE_COMPUTE_BIT]
        index = max(computing, key=lambda i: queues[i].queueFlags & lib.VK_QUEUE_GRAPHICS_BIT)
        if queues[index].queueFlags & lib.VK_QUEUE_GRAPHICS_BIT:
            self.features |= {"graphics"}
        queue = vk.new("VkDeviceQueueCreateInfo", queueFamilyIndex=index, queueCount=1, pQueuePriorities=[1.0])
        info = vk.new(
            "VkDeviceCreateInfo",
            pNext=self._features.chain,
            queueCreateInfoCount=1,
            pQueueCreateInfos=queue,
            enabledExtensionCount=len(self._features.extensions),
            ppEnabledExtensionNames=self._features.extensions,
        )
        handle = ffi.new("VkDevice*")
        vk.check(lib.vkCreateDevice(self.physical, info, NULL, handle), f"Opening {self.name}")
        self.handle = handle[0]
        hidden = self.profile and not self.limits["timestampComputeAndGraphics"]
        self.host_timed = bool(hidden or not queues[index].timestampValidBits)  # for want of timestamps
        self.queue = Queue(self, index, queues[index].timestampValidBits)
        self.pool = Pool(self, self.queue, host=False)
        self.host_pool = Pool(self, self.queue, host=True)
        self._spare = self.pool.allocate(256)
        self.none_address = self._spare.address + 128  # see IS_NONE in shaders/lib/core.glsl
        self.after_wait: list[Callable[[], None]] = []
        self.faults = Faults(self.queue, self.host_pool)
        atexit.register(self.queue.drain)  # a driver that is unloaded while it works may crash

    def _after_fork(self) -> None:
        super()._after_fork()
        if hasattr(self, "queue"):
            atexit.unregister(self.queue.drain)  # the work in flight is the parent's, and never ends here
