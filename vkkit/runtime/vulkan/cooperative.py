"""The cooperative matrices that a device multiplies."""

import functools
from typing import NamedTuple

from vkkit.runtime.vulkan import instance, vk
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.vk import lib


class Fragment(NamedTuple):
    """One instruction multiplies `m` × `k` by `k` × `n`."""

    m: int
    n: int
    k: int


@functools.cache
def fragments(device: Device) -> tuple[Fragment, ...]:
    """The shapes in which a subgroup multiplies float16 and accumulates in float32, largest first.

    Only those count whose rows are whole vectors of 16 bytes.
    """
    if not device.features.issuperset({"cooperativeMatrix", "vulkanMemoryModel", "shaderFloat16"}):
        return ()
    if device.software and device.subgroup_size != 8:  # lavapipe offers them at 16 too, but then its compiler crashes
        return ()
    query = instance.function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
    half, single = lib.VK_COMPONENT_TYPE_FLOAT16_KHR, lib.VK_COMPONENT_TYPE_FLOAT32_KHR
    shapes = [
        Fragment(one.MSize, one.NSize, one.KSize)
        for one in vk.listed(query, "VkCooperativeMatrixPropertiesKHR", device.physical)
        if (one.AType, one.BType, one.CType, one.ResultType) == (half, half, single, single)
        and one.NSize % 8 == one.KSize % 8 == 0
        and one.scope == lib.VK_SCOPE_SUBGROUP_KHR
    ]
    return tuple(sorted(shapes, reverse=True))
