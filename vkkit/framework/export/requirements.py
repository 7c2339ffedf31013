"""What a device must have to replay an export. vkkit switches on all that a device offers; an engine wants a list."""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any

from vkkit.runtime.compile import needs
from vkkit.runtime.execute.commands import Dispatch
from vkkit.runtime.vulkan.descriptors import RANGE_LIMITS, descriptor_counts
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.pipeline import Pipeline

# Any shader may rely on these without declaring a capability. Vulkan 1.3 has all but the first on every device.
_ALWAYS = (
    "scalarBlockLayout",
    "bufferDeviceAddress",
    "computeFullSubgroups",
    "maintenance4",
    "shaderSubgroupExtendedTypes",
    "shaderZeroInitializeWorkgroupMemory",
    "subgroupSizeControl",
    "synchronization2",
    "uniformBufferStandardLayout",
)
# The features behind the SPIR-V capabilities that needs.py takes for granted.
_FEATURES = {
    11: "shaderInt64",
    22: "shaderInt16",
    39: "shaderInt8",
    55: "shaderStorageImageReadWithoutFormat",
    56: "shaderStorageImageWriteWithoutFormat",
    4433: "storageBuffer16BitAccess",
    4448: "storageBuffer8BitAccess",
    **dict.fromkeys(range(6016, 6020), "shaderIntegerDotProduct"),
}
# A feature or extension that matches on the left brings those on the right that the device has.
_BRINGS = {
    r"shader(Buffer|Shared|Image)Float.*": "VK_EXT_shader_atomic_float",
    r"shader(Buffer|Shared)Float16.*|shader.*AtomicMinMax": "VK_EXT_shader_atomic_float2",
    "pipelineRobustness": "VK_EXT_pipeline_robustness|VK_EXT_robustness2",
    "vulkanMemoryModel": "vulkanMemoryModelDeviceScope",
    "VK_KHR_shader_bfloat16": "shaderBFloat16.*",
    "VK_KHR_shader_clock": "shader(Subgroup|Device)Clock",
    "VK_KHR_shader_maximal_reconvergence": "shaderMaximalReconvergence",
    "VK_KHR_shader_subgroup_rotate": "shaderSubgroupRotate.*",
    "VK_KHR_workgroup_memory_explicit_layout": "workgroupMemoryExplicitLayout.*",
    "VK_NV_cooperative_matrix2": "VK_KHR_cooperative_matrix|cooperativeMatrix(?!Robust).*",
    "VK_NV_shader_sm_builtins": "shaderSMBuiltins",
}
_SUBGROUP_CAPABILITIES = range(61, 69)  # in the order of VkSubgroupFeatureFlagBits
_OLDER_SUBGROUP_CAPABILITIES = 4423, 4431


def subgroup_size(pipeline: Pipeline) -> int | None:
    """The size that it was built for, or None if it cannot tell one from another."""
    module = pipeline.module
    uses = not module.capabilities.isdisjoint([*_SUBGROUP_CAPABILITIES, *_OLDER_SUBGROUP_CAPABILITIES])
    return pipeline.device.subgroup_size if uses or "SUBGROUP_SIZE" in module.macros else None


def describe(device: Device, dispatches: Collection[Dispatch], sizes: Collection[tuple[str, int]]) -> dict[str, Any]:
    """`sizes` has the limits that the buffers and images reach."""
    pipelines = {one.pipeline for one in dispatches}
    capabilities = {capability for one in pipelines for capability in one.module.capabilities}
    names = {*_ALWAYS, *(_FEATURES[one] for one in capabilities & _FEATURES.keys())}
    for pipeline in pipelines:
        names |= {*needs.features(pipeline.module), *needs.extensions(pipeline.module).values()}
        names |= {"pipelineRobustness"} if pipeline.checked else set()
    for cause, brought in _BRINGS.items():
        if any(re.fullmatch(cause, name) for name in names):
            names |= {name for name in device.features if re.fullmatch(brought, name)}
    limits: dict[str, Any] = {}
    for name, least in [*sizes, *(limit for one in dispatches for limit in _limits(one))]:
        so_far = limits.get(name, least)
        limits[name] = [*map(max, least, so_far)] if isinstance(least, tuple) else max(least, so_far)
    return {
        "vulkan": "1.3",
        "extensions": sorted(name for name in names if name.startswith("VK_")),
        "features": sorted(name for name in names if not name.startswith("VK_")),
        "properties": sorted({name for one in pipelines for name in needs.float_controls(one.module)}),
        "limits": {name: least for name, least in sorted(limits.items()) if least},
        "subgroup_size": device.subgroup_size if any(map(subgroup_size, pipelines)) else None,
        "subgroup_operations": sum(1 << bit for bit, one in enumerate(_SUBGROUP_CAPABILITIES) if one in capabilities),
    }


def _limits(dispatch: Dispatch) -> Iterator[tuple[str, Any]]:
    pipeline = dispatch.pipeline
    yield "maxComputeWorkGroupInvocations", math.prod(pipeline.local_size)
    yield "maxComputeWorkGroupSize", tuple(pipeline.local_size)
    yield "maxComputeSharedMemorySize", pipeline.shared_bytes
    yield "maxPushConstantsSize", pipeline.push_bytes
    yield "maxBoundDescriptorSets", 1 + max((one.set for one in pipeline.bindings), default=-1)
    for name, _, count in descriptor_counts(pipeline.bindings):
        yield name, count
    for binding, resource in zip(pipeline.bindings, dispatch.descriptors, strict=True):
        if binding.kind in RANGE_LIMITS:
            yield RANGE_LIMITS[binding.kind], resource.nbytes
    if isinstance(dispatch.groups, tuple):
        yield "maxComputeWorkGroupCount", dispatch.groups
    if pipeline.name == "runtime/indirect":
        yield "maxComputeWorkGroupCount", _largest_grid(dispatch)


def _largest_grid(dispatch: Dispatch) -> tuple[int, int, int]:
    """That shaders/runtime/indirect.comp can write. The exporting device's limit is frozen into its arguments."""
    offsets = (dispatch.pipeline.push_constants.members[name][0] for name in ("most", "per_group", "limit", "folds"))
    most, per_group, limit, folds = (int.from_bytes(dispatch.constants[at : at + 4], "little") for at in offsets)
    total = -(-most // per_group)
    rows = min(-(-total // limit), dispatch.pipeline.device.limits["maxComputeWorkGroupCount"][1]) if folds else 1
    return min(total, limit), rows, 1
