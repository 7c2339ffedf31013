"""Work as plain data. A command does nothing by itself: encoder.py and program.py give each its meaning.

`reads` and `writes` name a command's arrays and images; one that it updates in place is in both.
Barriers follow from their `.storage`, which all the views of an array share.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vkkit.runtime.vulkan.graphics import Framebuffer, GraphicsPipeline
from vkkit.runtime.vulkan.memory import Storage
from vkkit.runtime.vulkan.pipeline import Pipeline

Memory = Any  # an Array or a Span: anything with `storage`, `nbytes` and `start`
Pointers = Sequence[tuple[int, Memory]]  # where in the push constants each array's address goes


class Span(NamedTuple):
    """Bytes of a storage, for transfers that are not of a whole array."""

    storage: Storage
    nbytes: int
    start: int = 0


class Command:
    name: str
    reads: Mapping[str, Any] = {}
    writes: Mapping[str, Any] = {}
    stages: tuple[str, ...] = ()  # the ones that issued it, outermost first


class Fill(Command):
    """Repeats a 32-bit word. Storage is padded, so the size may be rounded up to whole words."""

    name = "fill"

    def __init__(self, target: Memory, word: int = 0) -> None:
        self.target, self.word, self.writes = target, word, {"target": target}


class Update(Command):
    """A small upload that travels inside the command buffer."""

    name = "update"
    MAX_BYTES = 65536

    def __init__(self, target: Memory, data: bytes) -> None:
        self.target, self.data, self.writes = target, data + bytes(-len(data) % 4), {"target": target}


class Copy(Command):
    """Either side may be a whole image. In an array, its texels lie row by row."""

    name = "copy"

    def __init__(self, source: Memory, target: Memory) -> None:
        self.source, self.target = source, target
        self.reads, self.writes = {"source": source}, {"target": target}


class Barrier(Command):
    """Keeps what follows from overlapping what came before."""

    name = "barrier"


class Timestamp(Barrier):
    """Notes the device's clock once all earlier commands have finished."""

    name = "timestamp"


class Dispatch(Command):
    """One run of a compute pipeline.

    `groups` is three numbers, or an array that holds them. `constants` has zeros where the `pointers` go, and
    `descriptors` has an array or image for each of the pipeline's bindings.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        groups: Any,
        constants: bytes,
        pointers: Pointers,
        descriptors: Sequence[Any],
        reads: Mapping[str, Any],
        writes: Mapping[str, Any],
    ) -> None:
        self.name, self.pipeline, self.groups = pipeline.name, pipeline, groups
        self.constants, self.pointers, self.descriptors = constants, pointers, descriptors
        self.reads, self.writes = reads, writes

    def rewritten(self, pipeline: Pipeline, header: Memory) -> Dispatch:
        """The same work by a pipeline that has one more binding: the header of its log."""
        descriptors, writes = [*self.descriptors, header], {**self.writes, pipeline.bindings[-1].name: header}
        return Dispatch(pipeline, self.groups, self.constants, self.pointers, descriptors, self.reads, writes)


class Draw(Command):
    """Clears a framebuffer, each colour to one 32-bit word and the depth to 1, and draws `reads["indices"]`."""

    def __init__(
        self,
        name: str,
        pipeline: GraphicsPipeline,
        target: Framebuffer,
        clears: Sequence[int],
        constants: bytes,
        pointers: Pointers,
        reads: Mapping[str, Any],
    ) -> None:
        self.name, self.pipeline, self.target, self.clears = name, pipeline, target, clears
        self.constants, self.pointers = constants, pointers
        self.reads, self.writes = reads, {**target.colors, "depth buffer": target.depth}


# The last two never reach the encoder: `program.expanded` puts plain commands in their place.


@dataclass(eq=False)
class Reset(Command):
    """Marks where a recording made an array, from zeros or from host data. Each run starts the array afresh there."""

    target: Memory
    zeroed: bool


class Body(NamedTuple):
    """The work of a Scratch at one capacity."""

    capacity: int
    commands: list[Command]
    made: list[Storage]  # what it allocated
    report: Span  # host memory, to which it copies the capacity that it would have needed
    undo: list[Copy]  # to run if the capacity was too small


@dataclass(eq=False)
class Scratch(Command):
    """Work whose scratch may turn out too small. `issue` gives the same work with another capacity."""

    body: Body
    issue: Callable[[int], Body]
    needed: int | None = None  # by the latest run; None until that has reported
    place: Callable[[Body], None] | None = None  # in a recording: gives a new body its memory
