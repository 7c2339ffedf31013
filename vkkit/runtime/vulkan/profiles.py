"""Other GPUs' features and limits, which VKKIT_PROFILE holds the device in use to. docs/limits.md names the reports."""

import fnmatch
from collections.abc import Mapping
from typing import Any, NamedTuple

from vkkit.errors import DeviceError


class Profile(NamedTuple):
    name: str
    vendor: str
    lacks: tuple[str, ...]  # features and extensions, with * for any letters
    limits: Mapping[str, Any]

    def hides(self, feature: str) -> bool:
        return any(fnmatch.fnmatchcase(feature, pattern) for pattern in self.lacks)

    def lowered(self, limits: Mapping[str, Any]) -> dict[str, Any]:
        """No limit is raised, since the device in use still has to run the work."""
        return {**limits, **{name: _least(limits[name], most) for name, most in self.limits.items() if name in limits}}


def _least(own: Any, most: Any) -> Any:
    return type(own)(map(min, own, most)) if isinstance(most, tuple) else min(own, most)


_ALL_LACK = (
    *("VK_NV_*", "shaderSMBuiltins", "cooperativeMatrix?*", "*BFloat16*", "*_bfloat16"),
    *("*Reconvergence", "*_reconvergence", "shaderSubgroupRotate*", "*_subgroup_rotate"),
    *("shader*Float16Atomic*", "shader*Float64AtomicAdd", "shaderBufferFloat64AtomicMinMax"),
    "vulkanMemoryModelAvailabilityVisibilityChains",
)
_FLOAT64 = ("shader*Float64*",)
_MATRICES = ("cooperativeMatrix", "VK_KHR_cooperative_matrix")
_CLOCKS = ("shader*Clock", "VK_KHR_shader_clock")
_EXPLICIT_LAYOUT = ("workgroupMemoryExplicitLayout*", "VK_KHR_workgroup_memory_explicit_layout")
_ROBUSTNESS = ("pipelineRobustness", "VK_EXT_pipeline_robustness")
_NOT_IN_METAL = (
    *(*_ALL_LACK, *_FLOAT64, *_MATRICES, *_CLOCKS, *_EXPLICIT_LAYOUT, *_ROBUSTNESS),
    *("shader*Int64Atomics", "shader*AtomicMinMax", "shaderSharedFloat32AtomicAdd", "VK_EXT_shader_atomic_float2"),
    *("geometryShader", "robustBufferAccess2", "VK_EXT_robustness2", "VK_KHR_external_memory_fd"),
    *("pipelineExecutableInfo", "VK_KHR_pipeline_executable_properties"),
)
_NOT_ON_ADRENO = (
    *(*_ALL_LACK, *_FLOAT64, *_MATRICES, *_CLOCKS, *_EXPLICIT_LAYOUT, *_ROBUSTNESS),
    *("shader*Int64Atomics", "shader*Float*Atomic*", "VK_EXT_shader_atomic_float*", "VK_EXT_shader_subgroup_*"),
    *("uniformAndStorageBuffer*", "storagePushConstant*"),
)
_USUAL = {
    "maxComputeSharedMemorySize": 32768,
    "maxComputeWorkGroupInvocations": 1024,
    "maxComputeWorkGroupSize": (1024, 1024, 1024),
    "maxComputeWorkGroupCount": (2**31 - 1, 65535, 65535),
    "maxPushConstantsSize": 256,
    "maxImageDimension2D": 16384,
    "maxFramebufferWidth": 16384,
    "maxFramebufferHeight": 16384,
}
_FEW_GROUPS = {"maxComputeWorkGroupCount": (65535, 65535, 65535)}

PROFILES = {
    profile.name: profile
    for profile in [
        Profile(
            "apple-m1",
            "apple",
            _NOT_IN_METAL,
            {
                **_USUAL,
                "maxComputeWorkGroupCount": (2**30, 65535, 65535),
                "maxUniformBufferRange": 65536,
                "maxPerStageDescriptorStorageBuffers": 31,
                "maxBoundDescriptorSets": 8,
                "timestampComputeAndGraphics": 0,
            },
        ),
        Profile(
            "intel-xe",
            "intel",
            (*_ALL_LACK, *_FLOAT64, *_MATRICES, "shaderSharedInt64Atomics", "*Float32AtomicAdd", "shaderDeviceClock"),
            {**_USUAL, "maxComputeSharedMemorySize": 49152},
        ),
        Profile(
            "amd-rdna3",
            "amd",
            (*_ALL_LACK, *_ROBUSTNESS, "storagePushConstant*", "shaderSharedFloat64AtomicMinMax"),
            {**_USUAL, **_FEW_GROUPS, "maxPushConstantsSize": 128, "maxMemoryAllocationSize": 2**31},
        ),
        Profile(
            "adreno-740",
            "qualcomm",
            _NOT_ON_ADRENO,
            {
                **_USUAL,
                **_FEW_GROUPS,
                "maxStorageBufferRange": 2**27,
                "maxUniformBufferRange": 65536,
                "maxBoundDescriptorSets": 7,
            },
        ),
        Profile(  # the least that Vulkan 1.3 allows, but for the 256 threads and the features that vkkit requires
            "minimum",
            "other",
            (*_NOT_IN_METAL, *_NOT_ON_ADRENO, "shaderFloat16", "VK_KHR_push_descriptor"),
            {
                **_FEW_GROUPS,
                "maxComputeSharedMemorySize": 16384,
                "maxComputeWorkGroupInvocations": 256,
                "maxComputeWorkGroupSize": (256, 256, 64),
                "maxPushConstantsSize": 128,
                "maxImageDimension2D": 4096,
                "maxFramebufferWidth": 4096,
                "maxFramebufferHeight": 4096,
                "maxStorageBufferRange": 2**27,
                "maxUniformBufferRange": 16384,
                "maxPerStageDescriptorStorageBuffers": 4,
                "maxBoundDescriptorSets": 4,
                "maxMemoryAllocationSize": 2**30,
                "maxDrawIndexedIndexValue": 2**24 - 1,
                "timestampComputeAndGraphics": 0,
            },
        ),
    ]
}


def named(name: str) -> Profile:
    if name not in PROFILES:
        raise DeviceError(f"VKKIT_PROFILE is {name!r}, but the profiles are {', '.join(PROFILES)}.")
    return PROFILES[name]
