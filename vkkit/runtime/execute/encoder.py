"""Turns commands into Vulkan calls, with the barriers that they need."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vkkit.runtime.execute.commands import Barrier, Command, Copy, Dispatch, Draw, Fill, Timestamp, Update
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.command_buffer import ANY_WRITE, Call, CommandBuffer, Use, barrier
from vkkit.runtime.vulkan.graphics import BOTH_STAGES
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.memory import Deferred
from vkkit.runtime.vulkan.vk import Handle, lib

Schedule = list[tuple[Handle | None, Command]]  # each command, with the barrier that goes before it

_BIND_POINT, _COMPUTE = lib.VK_PIPELINE_BIND_POINT_COMPUTE, lib.VK_SHADER_STAGE_COMPUTE_BIT
_put_address = struct.Struct("=Q").pack_into

_TRANSFER = lib.VK_PIPELINE_STAGE_TRANSFER_BIT, lib.VK_ACCESS_TRANSFER_READ_BIT | lib.VK_ACCESS_TRANSFER_WRITE_BIT
_DISPATCH = (
    lib.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    lib.VK_ACCESS_SHADER_READ_BIT | lib.VK_ACCESS_SHADER_WRITE_BIT | lib.VK_ACCESS_UNIFORM_READ_BIT,
)
# Only where it is needed: a barrier that names this stage takes an H100 more than twice as long.
_INDIRECT_DISPATCH = (
    _DISPATCH[0] | lib.VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT,
    _DISPATCH[1] | lib.VK_ACCESS_INDIRECT_COMMAND_READ_BIT,
)
_DRAW = (
    lib.VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT,
    lib.VK_ACCESS_INDEX_READ_BIT
    | lib.VK_ACCESS_SHADER_READ_BIT
    | lib.VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT
    | lib.VK_ACCESS_DEPTH_STENCIL_ATTACHMENT_READ_BIT
    | lib.VK_ACCESS_DEPTH_STENCIL_ATTACHMENT_WRITE_BIT,
)


def _use(command: Command) -> Use:
    if type(command) is Dispatch:
        return _DISPATCH if type(command.groups) is tuple else _INDIRECT_DISPATCH
    if isinstance(command, Barrier):
        return 0, 0
    return _DRAW if isinstance(command, Draw) else _TRANSFER


def _joint_use(commands: Sequence[Command]) -> Use:
    stages = access = 0
    for own_stages, own_access in map(_use, commands):
        stages |= own_stages
        access |= own_access
    return stages or lib.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, access


def independent_runs(commands: Sequence[Command]) -> list[list[Command]]:
    """Cuts the commands wherever one has to wait for an earlier one."""
    runs: list[list[Command]] = []
    read: set[object] = set()
    written: set[object] = set()
    sharing: list[Deferred] = []
    for command in commands:
        reads = {resource.storage for resource in command.reads.values()}
        writes = {resource.storage for resource in command.writes.values()}
        hazard = reads & written or writes & written or writes & read
        if shares := [one for one in reads | writes if type(one) is Deferred]:
            hazard = hazard or {one for one in shares if any(map(one.aliases, sharing))}
        if not runs or hazard or (isinstance(command, Barrier) and (read or written)):
            runs.append([])
            read, written, sharing = set(), set(), []
        sharing += shares
        read |= reads
        written |= writes
        runs[-1].append(command)
    return runs


def schedule(commands: Sequence[Command]) -> Schedule:
    """Places the barriers. The first waits for all earlier work, which may have used any of this memory."""
    whole, scheduled = _joint_use(commands), Schedule()
    for first, *rest in independent_runs(commands):
        before = barrier(whole, _joint_use([first, *rest])) if scheduled else barrier(ANY_WRITE, whole)
        scheduled += [(before, first), *((None, command) for command in rest)]
    return scheduled


def vulkan_calls(scheduled: Schedule) -> list[Call]:
    """Addresses are read only now, since those of a plan's placeholders differ from call to call."""
    calls: list[Call] = []
    pipeline = None  # the one that is bound
    for before, command in scheduled:
        if before is not None:
            calls.append((lib.vkCmdPipelineBarrier2, (before,), False))
        if isinstance(command, Dispatch) and command.pipeline is not pipeline:
            pipeline = command.pipeline
            calls.append((lib.vkCmdBindPipeline, (_BIND_POINT, pipeline.handle), False))
        calls += _ENCODERS[type(command)](command)
        for target in command.writes.values():
            target.storage.blank = False
    return calls


def calls_of_one(command: Command) -> list[Call]:
    """The same as `vulkan_calls(schedule([command]))`, but quicker."""
    return vulkan_calls([(barrier(ANY_WRITE, _use(command)), command)])


def _place(memory: Any) -> tuple[Handle, int]:
    """The VkBuffer, and the offset in it."""
    storage = memory.storage
    return storage.block.buffer, storage.offset + memory.start


def _fill(command: Fill) -> list[Call]:
    size = (command.target.nbytes + 3) & ~3
    return [(lib.vkCmdFillBuffer, (*_place(command.target), size, command.word), False)] if size else []


def _update(command: Update) -> list[Call]:
    data = command.data
    return [(lib.vkCmdUpdateBuffer, (*_place(command.target), len(data), data), False)] if data else []


def _copy(command: Copy) -> list[Call]:
    if isinstance(command.source, Image) or isinstance(command.target, Image):
        return _copy_texels(command.source, command.target)
    (source, start), (target, to), size = _place(command.source), _place(command.target), command.source.nbytes
    return [(lib.vkCmdCopyBuffer, (source, target, 1, [(start, to, size)]), False)] if size else []


def _push_constants(command: Dispatch | Draw, layout: Handle, stages: int) -> Call:
    data = command.constants
    if command.pointers:
        patched = bytearray(data)
        for offset, array in command.pointers:
            _put_address(patched, offset, array.storage.address + array.start)
        data = bytes(patched)
    return lib.vkCmdPushConstants, (layout, stages, 0, len(data), data), False


def _dispatch(command: Dispatch) -> list[Call]:
    layout, groups = command.pipeline.layout, command.groups
    calls = [layout.binding_call(command.descriptors)] if command.descriptors else []
    if command.constants:
        calls.append(_push_constants(command, layout.handle, _COMPUTE))
    if type(groups) is tuple:
        calls.append((lib.vkCmdDispatch, groups, False))
    else:
        calls.append((lib.vkCmdDispatchIndirect, _place(groups), False))
    return calls


def _attachment(image: Image, clear: Mapping[str, Any]) -> Handle:
    return vk.new(
        "VkRenderingAttachmentInfo",
        imageView=image.view,
        imageLayout=lib.VK_IMAGE_LAYOUT_GENERAL,
        loadOp=lib.VK_ATTACHMENT_LOAD_OP_CLEAR,
        storeOp=lib.VK_ATTACHMENT_STORE_OP_STORE,
        clearValue=clear,
    )


def _draw(command: Draw) -> list[Call]:
    depth, indices = command.target.depth, command.reads["indices"]
    area = ((0, 0), (depth.width, depth.height))
    colors = zip(command.target.colors.values(), command.clears, strict=True)
    rendering = vk.new(
        "VkRenderingInfo",
        renderArea=area,
        layerCount=1,
        colorAttachmentCount=len(command.clears),
        pColorAttachments=[_attachment(image, {"color": {"int32": [word] * 4}}) for image, word in colors],
        pDepthAttachment=_attachment(depth, {"depthStencil": {"depth": 1.0}}),
    )
    return [
        (lib.vkCmdBeginRendering, (rendering,), False),
        (lib.vkCmdBindPipeline, (lib.VK_PIPELINE_BIND_POINT_GRAPHICS, command.pipeline.handle), False),
        (lib.vkCmdSetViewport, (0, 1, [(0, 0, depth.width, depth.height, 0, 1)]), False),
        (lib.vkCmdSetScissor, (0, 1, [area]), False),
        _push_constants(command, command.pipeline.layout, BOTH_STAGES),
        (lib.vkCmdBindIndexBuffer, (*_place(indices), lib.VK_INDEX_TYPE_UINT32), False),
        (lib.vkCmdDrawIndexed, (3 * indices.capacity, 1, 0, 0, 0), False),
        (lib.vkCmdEndRendering, (), False),
    ]


def _copy_texels(source: Any, target: Any) -> list[Call]:
    """From an image, to one, or both."""
    image, general = source if isinstance(source, Image) else target, lib.VK_IMAGE_LAYOUT_GENERAL
    layers = {"aspectMask": image.aspect, "layerCount": 1}
    if isinstance(source, Image) and isinstance(target, Image):
        region = vk.new("VkImageCopy", srcSubresource=layers, dstSubresource=layers, extent=image.extent)
        return [(lib.vkCmdCopyImage, (source.handle, general, target.handle, general, 1, region), False)]
    buffer, offset = _place(target if image is source else source)
    region = vk.new("VkBufferImageCopy", bufferOffset=offset, imageSubresource=layers, imageExtent=image.extent)
    if image is source:
        return [(lib.vkCmdCopyImageToBuffer, (image.handle, general, buffer, 1, region), False)]
    return [(lib.vkCmdCopyBufferToImage, (buffer, image.handle, general, 1, region), False)]


_ENCODERS: dict[type[Command], Callable[[Any], list[Call]]] = {
    Fill: _fill,
    Update: _update,
    Copy: _copy,
    Dispatch: _dispatch,
    Draw: _draw,
    Barrier: lambda command: [],
    Timestamp: lambda command: [(CommandBuffer.write_timestamp, (), True)],
}
