"""What a device is and offers, and the Vulkan objects that live on it."""

import os
import threading
import weakref
from collections import Counter, deque
from typing import Any, NoReturn

from vkkit.errors import DeviceError, UnsupportedError
from vkkit.runtime.vulkan import features, instance, subgroups, vk
from vkkit.runtime.vulkan.profiles import Profile
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

_KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
_VENDORS = {0x10DE: "nvidia", 0x1002: "amd", 0x8086: "intel", 0x106B: "apple", 0x13B5: "arm", 0x5143: "qualcomm"}
_SUBGROUP_OPERATIONS = 0b111111  # basic, vote, arithmetic, ballot, shuffle, relative shuffle


class _Owned(weakref.ref):
    """A Vulkan object, as a weak reference to its owner. Its callback runs no Python, which would swallow a Ctrl-C."""

    __slots__ = ("handle", "kind")
    __hash__, __eq__ = object.__hash__, object.__eq__  # an owner has several
    handle: Handle
    kind: str


class _Forked:
    """Takes the place of a device's lock in a forked child, where the driver's threads are gone."""

    def __enter__(self) -> NoReturn:
        raise DeviceError(
            "This process was forked from one that had started Vulkan, so it cannot use a device. "
            'Start it with multiprocessing.get_context("spawn"), or fork before the first use of vkkit.'
        )

    def __exit__(self, *_: object) -> None:
        pass


class LogicalDevice:
    """The part of a `Device` that its queue and its pools are built on. All use of the device holds `lock`."""

    def __init__(self, physical: Handle, profile: Profile | None = None, subgroup_size: int | None = None) -> None:
        self.physical, self.profile = physical, profile
        self.limits: dict[str, Any] = features.properties(physical)
        self.name: str = self.limits["deviceName"]
        self.kind = _KINDS.get(self.limits["deviceType"], "other")
        self.software = self.kind == "software"
        self.vendor = "software" if self.software else _VENDORS.get(self.limits["vendorID"], "other")
        self.driver = f"{self.limits.get('driverName', '')} {self.limits.get('driverInfo', '')}".strip()
        self.metal = self.limits.get("driverName", "").lower() in ("moltenvk", "kosmickrisp")
        if profile:  # the name keeps its timings and tuned defaults apart from the real device's
            self.name, self.vendor = f"{self.name} limited to {profile.name}", profile.vendor
            self.limits, self.metal = profile.lowered(self.limits), self.metal or profile.vendor == "apple"
        self.subgroup_size, self._features = 0, None
        if self.limits["apiVersion"] >= vk.API_VERSION:
            self.subgroup_size = subgroups.choose(self.limits, subgroup_size)
            self._features = features.Features(physical, profile.hides if profile else lambda feature: False)
        self.features = self._features.names if self._features else frozenset()
        self.lock: Any = threading.RLock()
        self.handle: Handle = None
        self.lost = False
        self.objects: Counter[str] = Counter()
        self.owned: set[_Owned] = set()
        self.abandoned: deque[_Owned] = deque()  # those whose owner is gone; the queue destroys them
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self.lock = _Forked()

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.kind}, {self.driver}, subgroups of {self.subgroup_size}>"

    @property
    def lacks(self) -> list[str]:
        """What vkkit needs and this device does not have."""
        if self._features is None:
            return ["Vulkan 1.3"]
        missing = [name for name in features.REQUIRED if name not in self.features]
        if self.limits["subgroupSupportedOperations"] & _SUBGROUP_OPERATIONS != _SUBGROUP_OPERATIONS:
            missing.append("subgroup operations")
        if self.limits["maxComputeWorkGroupInvocations"] < 256:
            missing.append("workgroups of 256 threads")
        if problem := subgroups.distrust(self.limits):
            missing.append(problem)
        return missing

    def require(self, feature: str, what: str) -> None:
        if feature not in self.features:
            raise UnsupportedError(f"{what} needs {feature}, which {self.name} lacks.")

    def create(self, kind: str, *, owner: object = None, **fields: Any) -> Handle:
        """Makes a Vk`kind` from its create-info's fields. With an `owner`, it goes when the owner does."""
        handle = ffi.new(f"Vk{kind}*")
        info = vk.new(f"Vk{kind}CreateInfo", **fields)
        with self.lock:
            vk.check(getattr(lib, "vkCreate" + kind)(self.handle, info, NULL, handle), f"Creating a {kind}")
        return self.adopt(kind, handle[0], owner)

    def adopt(self, kind: str, handle: Handle, owner: object = None) -> Handle:
        """Counts a new object, and has it destroyed once `owner` is gone and the device has finished with it."""
        with self.lock:
            self.objects[kind] += 1
        if owner is not None:
            owned = _Owned(owner, self.abandoned.append)
            owned.kind, owned.handle = kind, handle
            self.owned.add(owned)
        instance.raise_messages()
        return handle

    def destroy(self, kind: str, handle: Handle) -> None:
        getattr(lib, "vkFreeMemory" if kind == "Memory" else "vkDestroy" + kind)(self.handle, handle, NULL)
        with self.lock:
            self.objects[kind] -= 1
