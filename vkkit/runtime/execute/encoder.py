"""Turns commands into Vulkan calls, with the barriers that they need. Callers hold the device's lock."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vkkit.runtime.execute.commands import Barrier, Command, Copy, CopyImage, Dispatch, Draw, Fill, Timestamp, Update
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.command_buffer import ANY_WRITE, CommandBuffer, Use, barrier
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.graphics import BOTH_STAGES
from vkkit.runtime.vulkan.image import Image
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


def _independent_runs(commands: Sequence[Command]) -> list[list[Command]]:
    """Cuts the commands wherever one has to wait for an earlier one."""
    runs: list[list[Command]] = []
    read: set[object] = set()
    written: set[object] = set()
    for command in commands:
        reads = {resource.storage for resource in command.reads.values()}
        writes = {resource.storage for resource in command.writes.values()}
        hazard = reads & written or writes & written or writes & read
        if not runs or hazard or (isinstance(command, Barrier) and (read or written)):
            runs.append([])
            read, written = set(), set()
        read |= reads
        written |= writes
        runs[-1].append(command)
    return runs


def schedule(commands: Sequence[Command]) -> Schedule:
    """Places the barriers. The first waits for all earlier work, which may have used any of this memory."""
    if len(commands) == 1 and not isinstance(commands[0], Barrier):
        return [(barrier(ANY_WRITE, _use(commands[0])), commands[0])]
    whole, scheduled = _joint_use(commands), Schedule()
    for first, *rest in _independent_runs(commands):
        before = barrier(whole, _joint_use([first, *rest])) if scheduled else barrier(ANY_WRITE, whole)
        scheduled += [(before, first), *((None, command) for command in rest)]
    return scheduled


def issue(device: Device, scheduled: Schedule) -> int:
    """Adds work to the queue's open buffer, to run once. Returns its ticket."""
    with device.lock:
        _encode(device.queue.open_buffer(), scheduled)
        return device.queue.issued()


def encoded(device: Device, commands: Sequence[Command]) -> CommandBuffer:
    """A buffer of their own, which can be submitted again and again."""
    buffer = device.queue.new_buffer()
    buffer.begin()
    if timestamps := sum(isinstance(command, Timestamp) for command in commands):
        buffer.reserve_timestamps(timestamps)
    _encode(buffer, schedule(commands))
    vk.check(buffer.end(), "Ending a command buffer")
    return buffer


def _encode(buffer: CommandBuffer, scheduled: Schedule) -> None:
    for before, command in scheduled:
        if before is not None:
            lib.vkCmdPipelineBarrier2(buffer.handle, before)
        _ENCODERS[type(command)](buffer, command)


def _offset(memory: Any) -> int:
    return int(memory.storage.offset + getattr(memory, "start", 0))


def _fill(buffer: CommandBuffer, command: Fill) -> None:
    if (to := command.target).nbytes:
        lib.vkCmdFillBuffer(buffer.handle, to.storage.buffer, _offset(to), (to.nbytes + 3) & ~3, command.word)


def _update(buffer: CommandBuffer, command: Update) -> None:
    if data := command.data:
        lib.vkCmdUpdateBuffer(buffer.handle, command.target.storage.buffer, _offset(command.target), len(data), data)


def _copy(buffer: CommandBuffer, command: Copy) -> None:
    source, to = command.source, command.target
    if source.nbytes:
        region = _offset(source), _offset(to), source.nbytes
        lib.vkCmdCopyBuffer(buffer.handle, source.storage.buffer, to.storage.buffer, 1, [region])


def _push_constants(command: Dispatch | Draw) -> bytes:
    """Addresses are read only now, since those of a plan's placeholders differ from call to call."""
    if not command.pointers:
        return command.constants
    data = bytearray(command.constants)
    for offset, storage in command.pointers:
        _put_address(data, offset, storage.address)
    return bytes(data)


def _dispatch(buffer: CommandBuffer, command: Dispatch) -> None:
    handle, pipeline, groups = buffer.handle, command.pipeline, command.groups
    lib.vkCmdBindPipeline(handle, _BIND_POINT, pipeline.handle)
    if command.descriptors:
        pipeline.bind_descriptors(buffer, command.descriptors)
    if data := _push_constants(command):
        lib.vkCmdPushConstants(handle, pipeline.layout, _COMPUTE, 0, len(data), data)
    if type(groups) is tuple:
        lib.vkCmdDispatch(handle, *groups)
    else:
        lib.vkCmdDispatchIndirect(handle, groups.storage.buffer, groups.storage.offset)


def _attachment(image: Image, clear: Mapping[str, Any]) -> Handle:
    return vk.new(
        "VkRenderingAttachmentInfo",
        imageView=image.view,
        imageLayout=lib.VK_IMAGE_LAYOUT_GENERAL,
        loadOp=lib.VK_ATTACHMENT_LOAD_OP_CLEAR,
        storeOp=lib.VK_ATTACHMENT_STORE_OP_STORE,
        clearValue=clear,
    )


def _draw(buffer: CommandBuffer, command: Draw) -> None:
    handle, depth, indices = buffer.handle, command.target.depth, command.reads["indices"]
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
    lib.vkCmdBeginRendering(handle, rendering)
    lib.vkCmdBindPipeline(handle, lib.VK_PIPELINE_BIND_POINT_GRAPHICS, command.pipeline.handle)
    lib.vkCmdSetViewport(handle, 0, 1, [(0, 0, depth.width, depth.height, 0, 1)])
    lib.vkCmdSetScissor(handle, 0, 1, [area])
    data = _push_constants(command)
    lib.vkCmdPushConstants(handle, command.pipeline.layout, BOTH_STAGES, 0, len(data), data)
    lib.vkCmdBindIndexBuffer(handle, indices.storage.buffer, indices.storage.offset, lib.VK_INDEX_TYPE_UINT32)
    lib.vkCmdDrawIndexed(handle, 3 * indices.capacity, 1, 0, 0, 0)
    lib.vkCmdEndRendering(handle)


def _copy_image(buffer: CommandBuffer, command: CopyImage) -> None:
    image, to = command.image, command.target.storage
    region = vk.new(
        "VkBufferImageCopy",
        bufferOffset=to.offset + command.start,
        imageSubresource={"aspectMask": image.aspect, "layerCount": 1},
        imageExtent=(image.width, image.height, 1),
    )
    lib.vkCmdCopyImageToBuffer(buffer.handle, image.handle, lib.VK_IMAGE_LAYOUT_GENERAL, to.buffer, 1, region)


_ENCODERS: dict[type[Command], Callable[[CommandBuffer, Any], None]] = {
    Fill: _fill,
    Update: _update,
    Copy: _copy,
    Dispatch: _dispatch,
    Draw: _draw,
    CopyImage: _copy_image,
    Barrier: lambda buffer, command: None,
    Timestamp: lambda buffer, command: buffer.write_timestamp(),
}
