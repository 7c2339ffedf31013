"""Offscreen drawing through the graphics pipeline: indexed triangles into images, and images back into arrays."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from vkkit.errors import UnsupportedError
from vkkit.runtime.arguments import Signature
from vkkit.runtime.array import Array
from vkkit.runtime.compile.compiler import compile_glsl
from vkkit.runtime.compile.source import Source, shipped
from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.execute import context as stream
from vkkit.runtime.execute.commands import Command
from vkkit.runtime.execute.encoder import Encoder
from vkkit.runtime.vulkan import selection, vk
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

_STAGES = {"vertex": lib.VK_SHADER_STAGE_VERTEX_BIT, "fragment": lib.VK_SHADER_STAGE_FRAGMENT_BIT}
_BOTH = sum(_STAGES.values())


class Framebuffer:
    """Colour images in the given formats, by name, and a float32 depth attachment."""

    def __init__(self, width: int, height: int, formats: Mapping[str, str]) -> None:
        device = selection.device()
        device.require("graphics", "Drawing through the graphics pipeline")
        if device.software and device.subgroup_size > 8:
            raise UnsupportedError("lavapipe's depth test crashes with LP_NATIVE_VECTOR_WIDTH above 256. Unset it.")
        most = device.limits["maxFramebufferWidth"], device.limits["maxFramebufferHeight"]
        if width > most[0] or height > most[1]:
            raise UnsupportedError(f"{device.name} draws at most {most[0]} by {most[1]} pixels in one image.")
        usage = ("COLOR_ATTACHMENT", "TRANSFER_SRC")
        self.colors = {name: Image(width, height, format, usage) for name, format in formats.items()}
        self.depth = Image(width, height, "D32_SFLOAT", ("DEPTH_STENCIL_ATTACHMENT",))


class GraphicsPipeline:
    """`name`.vert and `name`.frag, which share their push constants and have no bindings or vertex inputs.

    Nothing is culled or blended. The nearest fragment wins, and the later one on a tie.
    """

    def __init__(self, device: Device, name: str, formats: Sequence[int], depth_format: int) -> None:
        self.device = device
        paths = [shipped(f"{name}.{kind[:4]}") for kind in _STAGES]
        self.sources = [Source(path, path.name, path.parent) for path in paths]
        codes = [compile_glsl(source, {}, kind) for source, kind in zip(self.sources, _STAGES, strict=True)]
        self.fingerprint = hashlib.sha256(b"".join(codes)).hexdigest()
        self.signature = Signature(name, [], Module(codes[0]).push_constants({}), device)
        pushed = [(_BOTH, 0, self.signature.push_bytes)]
        self.layout = device.create("PipelineLayout", owner=self, pushConstantRangeCount=1, pPushConstantRanges=pushed)

        def state(kind: str, **fields: Any) -> Handle:
            return vk.new(f"VkPipeline{kind}StateCreateInfo", **fields)

        info = vk.new(
            "VkGraphicsPipelineCreateInfo",
            pNext=vk.new(
                "VkPipelineRenderingCreateInfo",
                colorAttachmentCount=len(formats),
                pColorAttachmentFormats=list(formats),
                depthAttachmentFormat=depth_format,
            ),
            stageCount=len(codes),
            pStages=[self._stage(code, stage) for code, stage in zip(codes, _STAGES.values(), strict=True)],
            pVertexInputState=state("VertexInput"),
            pInputAssemblyState=state("InputAssembly", topology=lib.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST),
            pViewportState=state("Viewport", viewportCount=1, scissorCount=1),
            pRasterizationState=state("Rasterization", lineWidth=1.0),
            pMultisampleState=state("Multisample", rasterizationSamples=1),
            pDepthStencilState=state(
                "DepthStencil", depthTestEnable=1, depthWriteEnable=1, depthCompareOp=lib.VK_COMPARE_OP_LESS_OR_EQUAL
            ),
            pColorBlendState=state(
                "ColorBlend", attachmentCount=len(formats), pAttachments=[{"colorWriteMask": 0b1111}] * len(formats)
            ),
            pDynamicState=state(
                "Dynamic",
                dynamicStateCount=2,
                pDynamicStates=[lib.VK_DYNAMIC_STATE_VIEWPORT, lib.VK_DYNAMIC_STATE_SCISSOR],
            ),
            layout=self.layout,
        )
        handle = ffi.new("VkPipeline*")
        vk.check(lib.vkCreateGraphicsPipelines(device.handle, NULL, 1, info, NULL, handle), f"Building {name}")
        self.handle = device.adopt("Pipeline", handle[0], self)

    def _stage(self, code: bytes, stage: int) -> Handle:
        words = ffi.from_buffer("uint32_t[]", code)
        module = self.device.create("ShaderModule", owner=self, codeSize=len(code), pCode=words)
        return vk.new("VkPipelineShaderStageCreateInfo", stage=stage, module=module, pName="main")


class Draw(Command):
    """Clears a framebuffer, each colour to one 32-bit word and the depth to 1, and draws [T, 3] uint32 indices."""

    stages = lib.VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT
    access = (
        lib.VK_ACCESS_INDEX_READ_BIT
        | lib.VK_ACCESS_SHADER_READ_BIT
        | lib.VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT
        | lib.VK_ACCESS_DEPTH_STENCIL_ATTACHMENT_READ_BIT
        | lib.VK_ACCESS_DEPTH_STENCIL_ATTACHMENT_WRITE_BIT
    )

    def __init__(
        self, pipeline: GraphicsPipeline, target: Framebuffer, clears: Sequence[int], indices: Array, constants: bytes
    ) -> None:
        self.pipeline, self.target, self.clears = pipeline, target, clears
        self.indices, self.constants = indices, constants

    def encode(self, encoder: Encoder) -> None:
        handle, depth, indices = encoder.handle, self.target.depth, self.indices
        area = ((0, 0), (depth.width, depth.height))
        colors = zip(self.target.colors.values(), self.clears, strict=True)
        rendering = vk.new(
            "VkRenderingInfo",
            renderArea=area,
            layerCount=1,
            colorAttachmentCount=len(self.clears),
            pColorAttachments=[_attachment(image, {"color": {"int32": [word] * 4}}) for image, word in colors],
            pDepthAttachment=_attachment(depth, {"depthStencil": {"depth": 1.0}}),
        )
        lib.vkCmdBeginRendering(handle, rendering)
        lib.vkCmdBindPipeline(handle, lib.VK_PIPELINE_BIND_POINT_GRAPHICS, self.pipeline.handle)
        lib.vkCmdSetViewport(handle, 0, 1, [(0, 0, depth.width, depth.height, 0, 1)])
        lib.vkCmdSetScissor(handle, 0, 1, [area])
        data = ffi.from_buffer(self.constants)
        lib.vkCmdPushConstants(handle, self.pipeline.layout, _BOTH, 0, len(data), data)
        lib.vkCmdBindIndexBuffer(handle, indices.storage.buffer, indices.storage.offset, lib.VK_INDEX_TYPE_UINT32)
        lib.vkCmdDrawIndexed(handle, 3 * indices.capacity, 1, 0, 0, 0)
        lib.vkCmdEndRendering(handle)


def _attachment(image: Image, clear: Mapping[str, Any]) -> Handle:
    return vk.new(
        "VkRenderingAttachmentInfo",
        imageView=image.view,
        imageLayout=lib.VK_IMAGE_LAYOUT_GENERAL,
        loadOp=lib.VK_ATTACHMENT_LOAD_OP_CLEAR,
        storeOp=lib.VK_ATTACHMENT_STORE_OP_STORE,
        clearValue=clear,
    )


class CopyImage(Command):
    """An image's texels into an array, row by row, from the byte `start`."""

    name = "copy image"

    def __init__(self, image: Image, label: str, target: Array, start: int) -> None:
        self.image, self.storage, self.start = image, target.storage, start
        self.reads, self.writes = {"image": image}, {label: target}

    def encode(self, encoder: Encoder) -> None:
        image, to = self.image, self.storage
        region = vk.new(
            "VkBufferImageCopy",
            bufferOffset=to.offset + self.start,
            imageSubresource={"aspectMask": image.aspect, "layerCount": 1},
            imageExtent=(image.width, image.height, 1),
        )
        lib.vkCmdCopyImageToBuffer(encoder.handle, image.handle, lib.VK_IMAGE_LAYOUT_GENERAL, to.buffer, 1, region)


_pipelines: dict[tuple[Device, str, tuple[int, ...]], GraphicsPipeline] = {}


def draw(name: str, target: Framebuffer, clears: Sequence[int], indices: Array, **arguments: Any) -> None:
    """Issues a Draw with one of vkkit's own pairs of shaders, whose push constants go by name."""
    device, formats = indices.device, tuple(image.vk_format for image in target.colors.values())
    pipeline = _pipelines.get((device, name, formats))
    if pipeline is None or any(source.changed() for source in pipeline.sources):
        pipeline = _pipelines[device, name, formats] = GraphicsPipeline(device, name, formats, target.depth.vk_format)
    constants, _, reads, _ = pipeline.signature.bind(arguments)
    command = Draw(pipeline, target, clears, indices, constants)
    command.name, command.fingerprint = name, pipeline.fingerprint
    command.reads, command.writes = {**reads, "indices": indices}, {**target.colors, "depth buffer": target.depth}
    stream.emit(device, command)
