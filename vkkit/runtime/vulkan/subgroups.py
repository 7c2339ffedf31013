"""Which subgroup size a device's shaders run at, and whether that size can be trusted."""

from collections.abc import Mapping
from typing import Any

from vkkit.runtime.vulkan.vk import lib

TESTED_SIZES = (32, 16, 8, 4)  # the built-in shaders have been run at these, best first
_LAVAPIPE_LANES = 16


def can_pin(limits: Mapping[str, Any]) -> bool:
    """Whether the driver has several sizes, and lets a compute pipeline ask for one."""
    several = limits["minSubgroupSize"] < limits["maxSubgroupSize"]
    return bool(several and limits["requiredSubgroupSizeStages"] & lib.VK_SHADER_STAGE_COMPUTE_BIT)


def offered(limits: Mapping[str, Any]) -> list[int]:
    if not can_pin(limits):
        return [limits["subgroupSize"]]
    return [2**bits for bits in range(8) if limits["minSubgroupSize"] <= 2**bits <= limits["maxSubgroupSize"]]


def choose(limits: Mapping[str, Any], wanted: int | None) -> int:
    """`wanted` if it is on offer; else the driver's own size if that has been tested, or another that has."""
    own, sizes = limits["subgroupSize"], offered(limits)
    preferred = [wanted, own if own in TESTED_SIZES else None, *TESTED_SIZES, own]
    return next(size for size in preferred if size is not None and size in sizes)


def distrust(limits: Mapping[str, Any]) -> str | None:
    """Why shaders that are told the subgroup size would give wrong answers here, as a thing that the device lacks."""
    if limits["driverName"] == "llvmpipe" and limits["subgroupSize"] > _LAVAPIPE_LANES:
        return (
            f"the subgroups of {limits['subgroupSize']} that it claims (it runs {_LAVAPIPE_LANES} lanes at most; "
            "set LP_NATIVE_VECTOR_WIDTH to 512 or less)"
        )
    # Apple's own GPUs report a range, but run every compute shader at its top.
    varies = limits["minSubgroupSize"] < limits["maxSubgroupSize"] and limits["vendorID"] != 0x106B
    if varies and not can_pin(limits):
        return f"a fixed subgroup size (its driver picks {limits['minSubgroupSize']} to {limits['maxSubgroupSize']})"
    return None
