"""Offscreen drawing through the graphics pipeline: indexed triangles into images, and images back into arrays."""

from collections.abc import Sequence
from typing import Any

from vkkit.runtime import alignment
from vkkit.runtime.arguments import Signature
from vkkit.runtime.array import Array
from vkkit.runtime.execute import stream
from vkkit.runtime.execute.commands import Copy, Draw, Span
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.graphics import Framebuffer, GraphicsPipeline
from vkkit.runtime.vulkan.image import Image

_pipelines: dict[tuple[Device, str, tuple[int, ...]], tuple[GraphicsPipeline, Signature]] = {}


def draw(name: str, target: Framebuffer, clears: Sequence[int], indices: Array, **arguments: Any) -> None:
    """Issues a Draw with one of vkkit's own pairs of shaders, whose push constants go by name."""
    device, formats = indices.device, tuple(image.vk_format for image in target.colors.values())
    key = device, name, formats
    if key not in _pipelines or any(source.files.changed() for source in _pipelines[key][0].sources):
        pipeline = GraphicsPipeline(device, name, formats, target.depth.vk_format)
        _pipelines[key] = pipeline, Signature(name, [], pipeline.push_constants, device)
    pipeline, signature = _pipelines[key]
    constants, pointers, _, reads, _ = signature.bind(arguments)
    reads["indices"] = indices
    alignment.emit(device, Draw(name, pipeline, target, clears, constants, pointers, reads), stream.emit)


def copy_image(image: Image, name: str, target: Array, start: int) -> None:
    """An image's texels into an array, row by row, from the byte `start`. A trace lists the array under `name`."""
    command = Copy(image, Span(target.storage, image.nbytes, start))
    command.name, command.reads, command.writes = "copy image", {"image": image}, {name: target}
    stream.emit(target.device, command)
