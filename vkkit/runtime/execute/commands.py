"""Work as plain data. Eager calls, replay, tracing and timing all hand lists of these to an Encoder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vkkit.runtime.vulkan.vk import NULL, ffi, lib

if TYPE_CHECKING:
    from vkkit.runtime.array import Array
    from vkkit.runtime.execute.encoder import Encoder
    from vkkit.runtime.vulkan.memory import Storage
    from vkkit.runtime.vulkan.pipeline import Pipeline


class Command:
    """One step. `reads` and `writes` name its arrays and images; barriers follow from their `.storage`."""

    stages: int = lib.VK_PIPELINE_STAGE_TRANSFER_BIT
    access: int = lib.VK_ACCESS_TRANSFER_READ_BIT | lib.VK_ACCESS_TRANSFER_WRITE_BIT

    name: str
    reads: Mapping[str, Any] = {}
    writes: Mapping[str, Any] = {}
    scope: tuple[str, ...] = ()  # the stages that issued it, outermost first
    fingerprint: str = ""  # a hash of the shader code that it runs

    def encode(self, encoder: Encoder) -> None:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Span:
    """Bytes of a storage, for transfers that are not of a whole array."""

    storage: Storage
    nbytes: int
    start: int = 0


def _span(target: Array | Span) -> Span:
    return target if isinstance(target, Span) else Span(target.storage, target.nbytes)


class Fill(Command):
    """Repeats a 32-bit word. Storage is padded, so the size may be rounded up to whole words."""

    name = "fill"

    def __init__(self, target: Array | Span, word: int = 0) -> None:
        self.writes, self.word = {"target": target}, word

    def encode(self, encoder: Encoder) -> None:
        to = _span(self.writes["target"])
        if to.nbytes:
            start, size = to.storage.offset + to.start, (to.nbytes + 3) & ~3
            lib.vkCmdFillBuffer(encoder.handle, to.storage.buffer, start, size, self.word)


class Update(Command):
    """A small upload that travels inside the command buffer."""

    name = "update"
    MAX_BYTES = 65536

    def __init__(self, target: Span, data: bytes) -> None:
        self.writes, self.data = {"target": target}, data + bytes(-len(data) % 4)

    def encode(self, encoder: Encoder) -> None:
        to = self.writes["target"].storage
        lib.vkCmdUpdateBuffer(encoder.handle, to.buffer, to.offset, len(self.data), self.data)


class Copy(Command):
    name = "copy"

    def __init__(self, source: Array | Span, target: Array | Span) -> None:
        self.reads, self.writes = {"source": source}, {"target": target}

    def encode(self, encoder: Encoder) -> None:
        source, to = _span(self.reads["source"]), _span(self.writes["target"])
        if source.nbytes:
            region = (source.storage.offset + source.start, to.storage.offset + to.start, source.nbytes)
            lib.vkCmdCopyBuffer(encoder.handle, source.storage.buffer, to.storage.buffer, 1, [region])


class Barrier(Command):
    """Keeps what follows from overlapping what came before."""

    name = "barrier"
    stages = access = 0

    def encode(self, encoder: Encoder) -> None:
        pass


class Timestamp(Barrier):
    """Notes the device's clock once all earlier commands have finished."""

    name = "timestamp"

    def encode(self, encoder: Encoder) -> None:
        lib.vkCmdWriteTimestamp(encoder.handle, lib.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, *encoder.next_query())


@dataclass(eq=False)
class Dispatch(Command):
    """One run of a compute pipeline. `groups` is three numbers, or an array that holds them."""

    stages = lib.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
    access = lib.VK_ACCESS_SHADER_READ_BIT | lib.VK_ACCESS_SHADER_WRITE_BIT | lib.VK_ACCESS_UNIFORM_READ_BIT

    pipeline: Pipeline
    groups: tuple[int, ...] | Array
    constants: bytes
    bound: Sequence[Any]  # an array or image for each of the pipeline's bindings

    def __post_init__(self) -> None:
        # Only where it is needed: a barrier that names this stage takes an H100 more than twice as long.
        if not isinstance(self.groups, tuple):
            self.stages |= lib.VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT
            self.access |= lib.VK_ACCESS_INDIRECT_COMMAND_READ_BIT

    def encode(self, encoder: Encoder) -> None:
        pipeline, handle, compute = self.pipeline, encoder.handle, lib.VK_PIPELINE_BIND_POINT_COMPUTE
        lib.vkCmdBindPipeline(handle, compute, pipeline.handle)
        if self.bound:
            sets = pipeline.describe(encoder, self.bound)
            lib.vkCmdBindDescriptorSets(handle, compute, pipeline.layout, 0, len(sets), sets, 0, NULL)
        if self.constants:
            data = ffi.from_buffer(self.constants)
            lib.vkCmdPushConstants(handle, pipeline.layout, lib.VK_SHADER_STAGE_COMPUTE_BIT, 0, len(data), data)
        if isinstance(self.groups, tuple):
            lib.vkCmdDispatch(handle, *self.groups)
        else:
            lib.vkCmdDispatchIndirect(handle, self.groups.storage.buffer, self.groups.storage.offset)
