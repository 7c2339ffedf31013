"""A compute pipeline's layout, and the call that points its bindings at arrays and images."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

from vkkit.runtime.compile.interface import Binding
from vkkit.runtime.vulkan import instance, vk
from vkkit.runtime.vulkan.command_buffer import DESCRIPTOR_TYPES, Call, CommandBuffer
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

_COMPUTE, _BIND_POINT = lib.VK_SHADER_STAGE_COMPUTE_BIT, lib.VK_PIPELINE_BIND_POINT_COMPUTE
_INFO = struct.Struct("=QQQ")  # a VkDescriptorBufferInfo, or a VkDescriptorImageInfo
_MAX_PUSHED = 32  # what every device with push descriptors allows
# Each limit on descriptors: what it counts, in words and as kinds of binding.
_LIMITS = {
    "maxPerStageDescriptorStorageBuffers": ("storage buffers", {"buffer"}),
    "maxPerStageDescriptorUniformBuffers": ("uniform blocks", {"uniform"}),
    "maxPerStageDescriptorStorageImages": ("storage images", {"image"}),
    "maxPerStageDescriptorSampledImages": ("sampled images", {"sampler", "texture"}),
    "maxPerStageDescriptorSamplers": ("samplers", {"sampler", "sampler state"}),
}
RANGE_LIMITS = {"buffer": "maxStorageBufferRange", "uniform": "maxUniformBufferRange"}


def descriptor_counts(bindings: Sequence[Binding]) -> Iterator[tuple[str, str, int]]:
    """Each limit's name, what it counts, and how many of those the bindings have."""
    for limit, (what, kinds) in _LIMITS.items():
        yield limit, what, sum(one.kind in kinds for one in bindings)


class Layout:
    """One small set is pushed into the command buffer, which is quickest. Any other comes from the buffer's pool."""

    def __init__(self, device: Device, bindings: Sequence[Binding], push_bytes: int) -> None:
        self._device, self._count = device, len(bindings)
        sets = range(1 + max((one.set for one in bindings), default=-1))
        self._pushed = len(sets) == 1 and len(bindings) <= _MAX_PUSHED and "VK_KHR_push_descriptor" in device.features
        self._set_layouts = [self._set_layout([one for one in bindings if one.set == number]) for number in sets]
        self.handle = device.create(
            "PipelineLayout",
            owner=self,
            setLayoutCount=len(sets),
            pSetLayouts=self._set_layouts,
            pushConstantRangeCount=1 if push_bytes else 0,
            pPushConstantRanges=[(_COMPUTE, 0, push_bytes)],
        )
        self._templates = {number: self._template(bindings, number) for number in {one.set for one in bindings}}
        if self._pushed:
            self._push = instance.function("vkCmdPushDescriptorSetWithTemplateKHR")
        self._sets = ffi.new("VkDescriptorSet[]", len(sets))
        self._request = vk.new(
            "VkDescriptorSetAllocateInfo", descriptorSetCount=len(sets), pSetLayouts=self._set_layouts
        )

    def _set_layout(self, bindings: Sequence[Binding]) -> Handle:
        return self._device.create(
            "DescriptorSetLayout",
            owner=self,
            flags=lib.VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR if self._pushed else 0,
            bindingCount=len(bindings),
            pBindings=[(one.binding, DESCRIPTOR_TYPES[one.kind], 1, _COMPUTE) for one in bindings],
        )

    def _template(self, bindings: Sequence[Binding], number: int) -> Handle:
        """Tells the driver where in the bytes of `binding_call` each of a set's descriptors is."""
        entries = [
            (one.binding, 0, 1, DESCRIPTOR_TYPES[one.kind], index * _INFO.size, _INFO.size)
            for index, one in enumerate(bindings)
            if one.set == number
        ]
        return self._device.create(
            "DescriptorUpdateTemplate",
            owner=self,
            descriptorUpdateEntryCount=len(entries),
            pDescriptorUpdateEntries=entries,
            templateType=lib.VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR if self._pushed else 0,
            descriptorSetLayout=self._set_layouts[number],
            pipelineBindPoint=_BIND_POINT,
            pipelineLayout=self.handle,
        )

    def binding_call(self, resources: Sequence[Any]) -> Call:
        data = b""
        for one in resources:
            if isinstance(one, Image):
                data += _INFO.pack(*one.descriptor)
            else:  # a range may not be empty; one byte holds no element
                data += _INFO.pack(one.storage.block.buffer_number, one.storage.offset + one.start, one.nbytes or 1)
        if self._pushed:
            return self._push, (self._templates[0], self.handle, 0, data), False
        return self._bind_from_pool, (data,), True

    def _bind_from_pool(self, buffer: CommandBuffer, data: bytes) -> None:
        device, sets = self._device.handle, self._sets
        self._request.descriptorPool = buffer.descriptor_pool(self._count + len(sets))
        vk.check(lib.vkAllocateDescriptorSets(device, self._request, sets), "Allocating descriptors")
        for number, template in self._templates.items():
            lib.vkUpdateDescriptorSetWithTemplate(device, sets[number], template, data)
        lib.vkCmdBindDescriptorSets(buffer.handle, _BIND_POINT, self.handle, 0, len(sets), sets, 0, NULL)
