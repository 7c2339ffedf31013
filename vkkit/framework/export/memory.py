"""What each buffer and image of an export is for, what it is called, and whether its contents are needed."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from vkkit.framework.export.work import Work, resources
from vkkit.runtime.execute.commands import Command, Copy, Fill, Span, Update
from vkkit.runtime.vulkan.image import Image

ROLES = ("input", "inout", "output", "fault", "overflow", "constant", "scratch")  # in the manifest's order
_RESULTS = ("inout", "output")


@dataclass(eq=False)
class Memory:
    """One buffer or image."""

    storage: Any
    uses: list[tuple[Command, str, Any]] = field(default_factory=list)  # each step, its name for it, and its view
    named: dict[str, Any] = field(default_factory=dict)  # the user's names for it, the largest view's first
    name: str = ""
    role: str = "scratch"
    view: Any = None  # the Array or image that gives it a type and shape
    length: "Memory | None" = None  # where its number of rows is, if that is on the device
    contents: Any = None  # the storage that holds what it starts as

    def is_read_by(self, command: Command) -> bool:
        return any(one.storage is self.storage for one in command.reads.values())

    def is_written_by(self, command: Command) -> bool:
        return any(one.storage is self.storage for one in command.writes.values())

    @property
    def written(self) -> bool:
        return any(self.is_written_by(command) for command, _, _ in self.uses)


def memories(work: Work) -> dict[Any, Memory]:
    """By storage; in the order of their roles, and then of their first use."""
    found: dict[Any, Memory] = {}

    def of(storage: Any) -> Memory:
        return found.setdefault(storage, Memory(storage))

    for command in work.commands:
        for name, view in resources(command):
            of(view.storage).uses.append((command, name, view))
    for name, view in sorted(work.named.items(), key=lambda item: -item[1].nbytes):
        of(view.storage).named[name] = view
    for memory in list(found.values()):
        views = [*memory.named.values(), *(view for _, _, view in memory.uses if not isinstance(view, Span))]
        views = [view for view in views if not view.start]
        memory.view = views[0] if views else None
        if not isinstance(memory.storage, Image):
            # Stages pass an array and its count apart, so the storage's note is all that ties them.
            count = memory.view.device_count if memory.named else getattr(memory.storage, "count", None)
            if count is not None and (memory.named or count.storage in found):
                memory.length = of(count.storage)
                memory.length.view = memory.length.view or count
    _assign_roles(work, found)
    ordered = sorted(found.values(), key=lambda memory: ROLES.index(memory.role))
    _assign_names(work, ordered)
    return {memory.storage: memory for memory in ordered}


def _assign_roles(work: Work, found: dict[Any, Memory]) -> None:
    guess = not any(memory.named and memory.written for memory in found.values())
    for storage, memory in found.items():
        if storage in work.faults or storage in work.reports:
            memory.role = "fault" if storage in work.faults else "overflow"
        elif not memory.written:
            memory.role = "constant" if _is_a_stage_s_table(work, memory) else "input"
            memory.contents = (storage in work.resets and storage.initial) or storage
        elif _starts_from_contents(work, memory):
            first = memory.uses[0][0]
            memory.role, memory.contents = "inout" if memory.is_read_by(first) else "output", storage
        elif memory.named or not _is_the_block_s(work, memory) or (guess and _is_left_as_a_result(work, memory)):
            memory.role = "output"
    for storage, reset in work.resets.items():  # each run copies these afresh from their first contents
        if (initial := found.get(storage.initial)) and storage in found:
            initial.view = found[storage].view
            if work.stages_of(reset) and not found[storage].named:
                initial.role = "constant"
            if initial.written:  # by a write() in the block, which the next run starts from
                initial.role = "inout"
    for memory in found.values():
        if memory.role in _RESULTS and memory.length and memory.length.role == "scratch":
            memory.length.role = "output"


def _is_the_block_s(work: Work, memory: Memory) -> bool:
    return any(memory.storage in group for group in (work.made, work.growing, work.resets))


def _is_a_stage_s_table(work: Work, memory: Memory) -> bool:
    reset = work.resets.get(memory.storage)
    return not memory.named and reset is not None and bool(work.stages_of(reset))


def _starts_from_contents(work: Work, memory: Memory) -> bool:
    """Whether what it holds before the first step can matter. A shader may write only a part of it."""
    first, _, view = memory.uses[0]
    overwritten = isinstance(first, Fill | Update | Copy) and not memory.is_read_by(first)
    if overwritten and getattr(first, "source", view).nbytes >= memory.storage.nbytes:
        return False
    if _is_the_block_s(work, memory):  # it was made with `empty`, but can be written to between runs
        return bool(memory.named) and memory.is_read_by(first) and not work.stages_of(first)
    return True


def _is_left_as_a_result(work: Work, memory: Memory) -> bool:
    """A guess: its last use writes it, and it does not look like a stage's own bookkeeping."""
    last, name, _ = memory.uses[-1]
    if not memory.is_written_by(last) or memory.storage in work.growing:
        return False
    if not (memory.is_read_by(last) and work.stages_of(last)):
        return True
    # A look-back's state, or counters that a shader updates beside its larger output, are no result.
    return name != "state" and all(one.nbytes <= memory.storage.nbytes for one in last.writes.values())


def unique(name: str, taken: Collection[str]) -> str:
    """`name`, or else the first of name_2, name_3 and so on that is free."""
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(one for one in itertools.chain([name], numbered) if one not in taken)


def _assign_names(work: Work, ordered: list[Memory]) -> None:
    """The user's name; else one after the array that it serves; else what a shader calls it."""
    taken = set(work.named)
    serves: dict[Any, tuple[Memory, str]] = {}
    for memory in ordered:
        memory.name = next(iter(memory.named), "")
        if memory.length and memory.length is not memory and memory.role in ("input", *_RESULTS):
            serves.setdefault(memory.length.storage, (memory, "count"))
        if memory.storage.initial:
            serves.setdefault(memory.storage.initial, (memory, "initial"))
    for memory in sorted(ordered, key=lambda memory: memory.storage in serves):
        if memory.named:
            continue
        if memory.storage in serves and (owner := serves[memory.storage][0].name):
            wanted = f"{owner}.{serves[memory.storage][1]}"
        elif memory.role in ("fault", "overflow"):
            wanted = memory.role
        else:
            uses = memory.uses[::-1] if memory.role == "output" else memory.uses
            by_shaders = [name for command, name, _ in uses if not isinstance(command, Fill | Update | Copy)]
            wanted = str(by_shaders[0]) if by_shaders else memory.role
        memory.name = unique(wanted, taken)
        taken.add(memory.name)
