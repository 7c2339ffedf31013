"""A compute pipeline: one shader, specialised, and checked against the device before the driver sees it."""

import functools
import hashlib
import math
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.runtime.compile import finishing, needs, printf
from vkkit.runtime.compile.interface import Type
from vkkit.runtime.compile.packing import pack_into
from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.vulkan import instance, subgroups, vk
from vkkit.runtime.vulkan.descriptors import Layout, descriptor_counts
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.features import EXTENSIONS
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

_COMPUTE = lib.VK_SHADER_STAGE_COMPUTE_BIT
_FLOAT_COMPONENTS = {"float16": 0, "float32": 1, "float64": 2}  # VkComponentTypeKHR
_MAX_BINDING = 4095  # some drivers allocate for every number up to the largest


class UnfitConstantsError(UnsupportedError):
    """It cannot be built with these constants. Some shaders' defaults are such, as the caller is meant to set them."""


class Pipeline:
    """`constants` are by name, or by constant_id as text. A `lazy` one is compiled by `build`, or on first use."""

    def __init__(
        self, device: Device, name: str, module: Module, constants: Mapping[str, Any], checked: bool, lazy: bool = False
    ) -> None:
        self.device, self.name, self.module, self.checked = device, name, module, checked
        self._check_features(module, checked)
        values, specialization = self._specialize(module, constants)
        self._constants, self.values = constants, values  # as given, and by constant_id
        if (length := module.shortest_array(values)) < 1:
            raise self._unfit(f"has an array that would have {length} elements.")
        self.fingerprint = hashlib.sha256(module.code + repr(sorted(values.items())).encode()).hexdigest()
        self.local_size = module.local_size(values)
        self.shared_bytes = module.shared_bytes(values)
        declared = module.bindings(values)
        self.bindings = [one for one in declared if one.used]
        self.unused = [one for one in declared if not one.used]  # they get no descriptor
        self.push_constants = module.push_constants(values)
        self.push_bytes = (self.push_constants.nbytes + 3) & ~3
        # A shader that numbers its groups with lib/grid.glsl can have them folded into two axes.
        self.folds = "group_index(" in module.names.values()
        self.prints = printf.prints(module)
        self._check_limits()
        self.layout = Layout(device, self.bindings, self.push_bytes)
        self._create_info = self._described(module, specialization, checked)
        if not lazy:
            self.build()

    def with_module(self, module: Module) -> "Pipeline":
        """The same, from a rewritten form of its shader."""
        return Pipeline(self.device, self.name, module, self._constants, self.checked)

    def spirv(self) -> bytes:
        """Its code with the constants frozen in. The entry point is `module.entry`, and needs only `bindings`."""
        return self._trimmed(finishing.frozen(self.module, self.values))

    def _trimmed(self, code: bytes) -> bytes:
        return finishing.without_variables(code, self.module.unused_resources())

    def for_driver(self, code: bytes) -> bytes:
        """Its code, with what this device's driver needs worked around."""
        return finishing.without_subgroup_waits(code) if self.device.software else code

    def _specialize(self, module: Module, constants: Mapping[str, Any]) -> tuple[dict[int, Any], Handle]:
        declared, keys = module.constants(), dict[int, str]()
        given = {declared[name][0] for name in constants}
        defaults = {str(number): value for number, value in module.shared_defaults().items() if number not in given}
        values, entries, data = {}, [], bytearray(8 * (len(constants) + len(defaults)) + 8)
        for slot, (name, value) in enumerate({**constants, **defaults}.items()):
            constant_id, dtype = declared[name]
            stored = np.dtype(np.uint32) if dtype.kind == "b" else dtype
            pack_into(data, 8 * slot, Type(stored), value, f"{self.name}: config '{name}'")
            if (first := keys.setdefault(constant_id, name)) == name:
                values[constant_id] = dtype.type(value).item()
                entries.append((constant_id, 8 * slot, stored.itemsize))
            elif dtype.type(value) != values[constant_id]:
                raise ValueError(
                    f"{self.name}: config '{first}' and '{name}' are both constant_id {constant_id}, "
                    f"so they cannot be {values[constant_id]} and {value}. Give one of them."
                )
        fields = {"mapEntryCount": len(entries), "pMapEntries": entries, "dataSize": len(data)}
        return values, vk.new("VkSpecializationInfo", pData=ffi.from_buffer(data), **fields)

    def _check_features(self, module: Module, checked: bool) -> None:
        device = self.device
        for feature in sorted(needs.features(module)):
            device.require(feature, self.name)
        for extension, vulkan_name in needs.extensions(module).items():  # a driver may crash on one that it lacks
            if vulkan_name not in EXTENSIONS:
                raise UnsupportedError(f"{self.name} uses {extension}, which vkkit does not enable on any device.")
            device.require(vulkan_name, f"{self.name} uses {extension}, and so")
        for wanted in needs.float_controls(module):
            if not device.limits[wanted]:
                raise UnsupportedError(f"{self.name} needs {wanted}, which {device.name} lacks.")
        if device.profile and device.metal and (obstacle := needs.not_in_metal(module)):
            raise UnsupportedError(
                f"{self.name} uses {obstacle}, which Metal lacks, so it cannot run on {device.name}."
            )
        if checked:
            device.require("pipelineRobustness", "checked=True")
            device.require("robustBufferAccess2", "checked=True")

    def _check_limits(self) -> None:
        device, limits = self.device, self.device.limits
        if min(self.local_size) < 1:
            raise ValueError(f"{self.name}: a workgroup cannot have the size {self.local_size}.")
        if (largest := max((one.binding for one in self.bindings), default=0)) > _MAX_BINDING:
            raise UnsupportedError(f"{self.name} uses binding {largest:,}; the largest may be {_MAX_BINDING:,}.")
        # On x86, lavapipe's image functions are right only at its default width: others crash, or give wrong texels.
        odd_width = device.software and device.subgroup_size != 8 and platform.machine() in ("x86_64", "AMD64")
        if odd_width and any(one.kind not in ("buffer", "uniform") for one in self.bindings):
            raise UnsupportedError("lavapipe's shaders cannot use images unless LP_NATIVE_VECTOR_WIDTH is 256.")
        sets = 1 + max((one.set for one in self.bindings), default=-1)
        buffers = "maxPerStageDescriptorStorageBuffers"
        allowed = limits | {buffers: min(128, limits[buffers])}
        for what, needed, limit in [
            ("threads in a workgroup", math.prod(self.local_size), limits["maxComputeWorkGroupInvocations"]),
            *zip(("threads along " + axis for axis in "xyz"), self.local_size, limits["maxComputeWorkGroupSize"]),  # noqa: B905
            ("bytes of shared memory", self.shared_bytes, limits["maxComputeSharedMemorySize"]),
            ("bytes of push constants", self.push_bytes, limits["maxPushConstantsSize"]),
            *((what, count, allowed[limit]) for limit, what, count in descriptor_counts(self.bindings)),
            ("bindings", len(self.bindings), 192),  # what a command buffer's pool can give at once
            ("descriptor sets", sets, limits["maxBoundDescriptorSets"]),
        ]:
            if needed > limit:
                raise UnsupportedError(f"{self.name} needs {needed:,} {what}, but {device.name} allows {limit:,}.")

    def _unfit(self, problem: str) -> UnsupportedError:
        if self.module.constants():
            return UnfitConstantsError(f"With this config, {self.name} {problem}")
        return UnsupportedError(f"{self.name} {problem}")

    def _check_matrices(self) -> None:
        """A driver may crash on a cooperative matrix that it does not offer."""
        device, declared = self.device, self.module.cooperative_matrices(self.values)
        if not (wanted := [one for one in declared if one.scope == lib.VK_SCOPE_SUBGROUP_KHR]):
            return
        query = instance.function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
        offered = vk.listed(query, "VkCooperativeMatrixPropertiesKHR", device.physical)
        multiples = "cooperativeMatrixFlexibleDimensions" in device.features
        for _, rows, columns, use, dtype in wanted:
            component = _FLOAT_COMPONENTS.get(str(dtype))
            tiles = {tile for one in offered for tile, types in [_operand(one, use)] if component in (None, *types)}
            if (rows, columns) not in tiles and not (multiples and any(rows % r == columns % c == 0 for r, c in tiles)):
                has = ", ".join(f"{r} by {c}" for r, c in sorted(tiles)) or "none"
                raise self._unfit(
                    f"has a cooperative matrix of {rows} by {columns}. For its type and use, {device.name} has {has}."
                )
        if self.local_size[0] % device.subgroup_size:
            raise self._unfit(
                f"has cooperative matrices, so local_size must be whole subgroups of {device.subgroup_size}; "
                f"got {self.local_size[0]}."
            )

    def _described(self, module: Module, specialization: Handle, checked: bool) -> Handle:
        device, limits = self.device, self.device.limits
        self._check_matrices()
        code = self.for_driver(self._trimmed(module.code))
        shader = device.create(
            "ShaderModule", owner=self, codeSize=len(code), pCode=ffi.from_buffer("uint32_t[]", code)
        )
        # Where the driver may choose, hold it to the size that the shader was told.
        pinned = NULL
        if subgroups.can_pin(limits):
            if math.prod(self.local_size) > limits["maxComputeWorkgroupSubgroups"] * device.subgroup_size:
                raise UnsupportedError(f"{self.name} has more subgroups in a workgroup than {device.name} allows.")
            pinned = vk.new(
                "VkPipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=device.subgroup_size
            )
        stage = vk.new(
            "VkPipelineShaderStageCreateInfo",
            pNext=pinned,
            stage=_COMPUTE,
            module=shader,
            pName=module.entry,
            pSpecializationInfo=specialization,
        )
        if self.local_size[0] % (device.subgroup_size if stage.pNext else limits["maxSubgroupSize"]) == 0:
            stage.flags = lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
        robust = lib.VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_ROBUST_BUFFER_ACCESS_2_EXT
        robustness = vk.new("VkPipelineRobustnessCreateInfoEXT", storageBuffers=robust, uniformBuffers=robust)
        if "robustImageAccess2" in device.features:
            robustness.images = lib.VK_PIPELINE_ROBUSTNESS_IMAGE_BEHAVIOR_ROBUST_IMAGE_ACCESS_2_EXT
        has_statistics = "pipelineExecutableInfo" in device.features
        return vk.new(
            "VkComputePipelineCreateInfo",
            pNext=robustness if checked else NULL,
            flags=lib.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR if has_statistics else 0,
            stage=stage,
            layout=self.layout.handle,
        )

    def build(self) -> Handle:
        """Has the driver compile it, unless it has. Threads can build several pipelines at once."""
        if "handle" not in vars(self):
            device, handle = self.device, ffi.new("VkPipeline*")
            if device.software:
                device.queue.drain()  # lavapipe would wait inside the call, where Ctrl-C cannot reach
            result = lib.vkCreateComputePipelines(device.handle, NULL, 1, self._create_info, NULL, handle)
            vk.check(result, f"Building {self.name}")
            self.handle = device.adopt("Pipeline", handle[0], self)
        return self.handle

    @functools.cached_property
    def handle(self) -> Handle:
        return self.build()

    def statistics(self) -> dict[str, float]:
        """What the driver's compiler says of it, such as its register count."""
        if "pipelineExecutableInfo" not in self.device.features:
            return {}
        info = vk.new("VkPipelineExecutableInfoKHR", pipeline=self.handle)
        query = instance.function("vkGetPipelineExecutableStatisticsKHR")
        found = vk.listed(query, "VkPipelineExecutableStatisticKHR", self.device.handle, info)
        return {vk.text(one.name): getattr(one.value, ("b32", "i64", "u64", "f64")[one.format]) for one in found}


def _operand(offer: Handle, use: int) -> tuple[tuple[int, int], list[int]]:
    """The shape and types of A, of B or of the accumulator, in a VkCooperativeMatrixPropertiesKHR."""
    m, n, k = offer.MSize, offer.NSize, offer.KSize
    return [((m, k), [offer.AType]), ((k, n), [offer.BType]), ((m, n), [offer.CType, offer.ResultType])][use]
