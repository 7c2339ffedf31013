"""What offscreen drawing needs of Vulkan: a framebuffer and a graphics pipeline."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from vkkit.errors import UnsupportedError
from vkkit.runtime.compile.compiler import compile_glsl
from vkkit.runtime.compile.source import Source, shipped
from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

_STAGES = {"vertex": lib.VK_SHADER_STAGE_VERTEX_BIT, "fragment": lib.VK_SHADER_STAGE_FRAGMENT_BIT}
BOTH_STAGES = sum(_STAGES.values())


class Framebuffer:
    """Colour images in the given formats, by name, and a float32 depth attachment."""

    def __init__(self, device: Device, width: int, height: int, formats: Mapping[str, str]) -> None:
        device.require("graphics", "Drawing through the graphics pipeline")
        if device.software and device.subgroup_size > 8:
            raise UnsupportedError("lavapipe's depth test crashes with LP_NATIVE_VECTOR_WIDTH above 256. Unset it.")
        most = device.limits["maxFramebufferWidth"], device.limits["maxFramebufferHeight"]
        if width > most[0] or height > most[1]:
            raise UnsupportedError(f"{device.name} draws at most {most[0]} by {most[1]} pixels in one image.")
        usage = ("COLOR_ATTACHMENT", "TRANSFER_SRC")
        self.colors = {name: Image(device, width, height, format, usage) for name, format in formats.items()}
        self.depth = Image(device, width, height, "D32_SFLOAT", ("DEPTH_STENCIL_ATTACHMENT",))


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
        self.push_constants = Module(codes[0]).push_constants({})
        pushed = [(BOTH_STAGES, 0, (self.push_constants.nbytes + 3) & ~3)]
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
