"""One Vulkan device: what it is, and the objects that live on it."""

import atexit
import threading
import weakref
from collections import Counter
from typing import Any, NamedTuple

from vkkit.errors import UnsupportedError
from vkkit.runtime.execute.transfer import Staging
from vkkit.runtime.vulkan import features, instance, vk
from vkkit.runtime.vulkan.memory import Pool
from vkkit.runtime.vulkan.queue import Queue
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

_KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
_VENDORS = {0x10DE: "nvidia", 0x1002: "amd", 0x8086: "intel", 0x106B: "apple", 0x13B5: "arm", 0x5143: "qualcomm"}
_SUBGROUP_OPERATIONS = 0b111111  # basic, vote, arithmetic, ballot, shuffle, relative shuffle


class Memory(NamedTuple):
    """What a device holds: bytes in live arrays and images, bytes kept for reuse, and Vulkan objects by kind."""

    used: int
    cached: int
    objects: dict[str, int]


class Device:
    """A Vulkan device. `limits` and `features` use Vulkan's own names. It is opened on first use."""

    def __init__(self, physical: Handle) -> None:
        self.physical = physical
        self.limits: dict[str, Any] = features.properties(physical)
        self.name: str = self.limits["deviceName"]
        self.kind = _KINDS.get(self.limits["deviceType"], "other")
        self.software = self.kind == "software"
        self.family = "software" if self.software else _VENDORS.get(self.limits["vendorID"], "other")
        self.driver = f"{self.limits.get('driverName', '')} {self.limits.get('driverInfo', '')}".strip()
        self.subgroup_size: int = self.limits.get("subgroupSize", 0)
        self._features = features.Features(physical) if self.subgroup_size else None
        self.features = self._features.names if self._features else frozenset()
        self.lock = threading.RLock()
        self.handle: Handle = None
        self.lost = False
        self._objects: Counter[str] = Counter()

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.kind}, {self.driver}, subgroups of {self.subgroup_size}>"

    @property
    def lacks(self) -> list[str]:
        """What vkkit needs and this device does not have."""
        if self._features is None:
            return ["Vulkan 1.3"]
        subgroups = self.limits["subgroupSupportedOperations"] & _SUBGROUP_OPERATIONS == _SUBGROUP_OPERATIONS
        missing = [name for name in features.REQUIRED if name not in self.features]
        return missing + ["subgroup operations"] * (not subgroups)

    def require(self, feature: str, what: str) -> None:
        if feature not in self.features:
            raise UnsupportedError(f"{what} needs {feature}, which {self.name} lacks.")

    def synchronize(self) -> None:
        """Waits for all the work that has been issued."""
        from vkkit.runtime.execute import context as stream  # it builds on this module

        if not stream.recording():
            stream.before_readback("synchronize()", "")  # a stage that is running has work that is not yet submitted
        self.open().queue.wait()

    def memory(self) -> Memory:
        self.synchronize()
        with self.lock:
            self.queue.collect()
            used, cached = self.pool.usage()
            return Memory(used, cached, dict(+self._objects))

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
            raise UnsupportedError(f"{self.name} lacks {', '.join(self.lacks)}. A newer driver may have it.")
        families = vk.listed(lib.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", self.physical)
        computing = [i for i, family in enumerate(families) if family.queueFlags & lib.VK_QUEUE_COMPUTE_BIT]
        index = max(computing, key=lambda i: families[i].queueFlags & lib.VK_QUEUE_GRAPHICS_BIT)
        if families[index].queueFlags & lib.VK_QUEUE_GRAPHICS_BIT:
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
        self.queue = Queue(self, index, families[index].timestampValidBits)
        self.pool = Pool(self, host=False)
        self.host_pool = Pool(self, host=True)
        self.spare = self.pool.allocate(256)
        self.staging = Staging(self)
        atexit.register(self.queue.drain)  # a driver that is unloaded while it works may crash

    def create(self, kind: str, *, owner: object = None, **fields: Any) -> Handle:
        """Makes a Vk`kind` from its create-info's fields. With an `owner`, it goes when the owner does."""
        handle = ffi.new(f"Vk{kind}*")
        info = vk.new(f"Vk{kind}CreateInfo", **fields)
        vk.check(getattr(lib, "vkCreate" + kind)(self.handle, info, NULL, handle), f"Creating a {kind}")
        return self.adopt(kind, handle[0], owner)

    def adopt(self, kind: str, handle: Handle, owner: object = None) -> Handle:
        """Counts a new object, and has it destroyed once `owner` is gone and the device has finished with it."""
        with self.lock:
            self._objects[kind] += 1
        if owner is not None:
            weakref.finalize(owner, lambda: self.queue.abandoned.append((kind, handle))).atexit = False
        instance.raise_messages()
        return handle

    def destroy(self, kind: str, handle: Handle) -> None:
        getattr(lib, "vkFreeMemory" if kind == "Memory" else "vkDestroy" + kind)(self.handle, handle, NULL)
        with self.lock:
            self._objects[kind] -= 1
