"""A recording's work as an export has it: one list of plain commands, which needs nothing from the host midway."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from vkkit.errors import UnsupportedError
from vkkit.framework import trees
from vkkit.runtime.array import Array
from vkkit.runtime.execute.commands import Command, Copy, Dispatch, Draw, Fill, Reset, Scratch, Span
from vkkit.runtime.execute.program import Program, expanded, unnested, written_by
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.memory import Placeholder, Storage


def resources(command: Command) -> list[tuple[str, Any]]:
    """What it reads and writes, each under the name that the command has for it."""
    return [*command.reads.items(), *command.writes.items()]


class Work:
    """The `commands`, and what is known of the memory that they use.

    `made` is what the block allocated, `stages` were running around the block, and `arrays` has the user's names.
    """

    def __init__(
        self, program: Program, made: Iterable[Storage], stages: tuple[str, ...], arrays: Mapping[str, Any]
    ) -> None:
        self.device, self.made, self._depth = program.device, set(made), len(stages)
        issued = unnested(program.commands)
        _require_exportable(issued)
        self.resets = {one.target.storage: one for one in issued if isinstance(one, Reset)}
        self.named = _named(arrays, {one.storage for step in expanded(issued) for _, one in resources(step)})
        # What a named array starts as belongs to the replaying program, if no step changes that array.
        given = {one.storage for one in self.named.values()} - written_by(issued)
        self.growing: set[Storage] = set()  # what the body of a Scratch made
        self.reports: dict[Storage, Scratch] = {}
        steps: list[Command] = []
        for command in program.commands:
            if isinstance(command, Scratch):
                steps += self._once(command)
            elif not (isinstance(command, Reset) and command.target.storage in given):
                steps.append(command)
        steps = expanded(steps)
        flags = self.device.faults.meanings()
        self.faults = {
            one.storage: flags[one.storage] for step in steps for one in step.writes.values() if one.storage in flags
        }
        self.commands = [*(Fill(Span(flag, 4)) for flag in self.faults), *steps]

    def stages_of(self, command: Command) -> tuple[str, ...]:
        """Those that issued it. There are none if the block's own code did."""
        return command.stages[self._depth :]

    def _once(self, scratch: Scratch) -> Iterator[Command]:
        """Its body at the present capacity, less what serves only to run it again.

        It gets a report of its own, since a block that replays a recording twice holds the same Scratch twice.
        """
        body = scratch.body
        report, saved = Placeholder(self.device, body.report.nbytes), {undo.source for undo in body.undo}
        self.reports[report] = scratch
        self.growing.update(body.made)
        for command in body.commands:
            if isinstance(command, Copy) and command.target is body.report:
                tell = Copy(command.source, Span(report, report.nbytes))
                tell.stages = command.stages
                yield tell
            elif not (isinstance(command, Copy) and command.target in saved):
                yield command


def _require_exportable(commands: Iterable[Command]) -> None:
    for command in commands:
        if isinstance(command, Draw):
            raise UnsupportedError(
                f"An export holds compute work only, but {command.name} is a graphics draw. "
                "Record rasterize with config={'variant': 'compute'}, or leave it out of the block."
            )
        if isinstance(command, Dispatch) and command.pipeline.prints:
            raise UnsupportedError(
                f"{command.name} calls debugPrintfEXT, which cannot be exported. Take the calls out, and record again."
            )


def _named(arrays: Mapping[str, Any], used: set[Storage]) -> dict[str, Any]:
    """The Arrays and images that the keywords hold. Those of a container that no step uses are left out."""
    named: dict[str, Any] = {}
    for keyword, value in arrays.items():
        leaves = dict(_leaves(keyword, value))
        if not leaves:
            raise TypeError(
                f"export: '{keyword}' is a {type(value).__name__} with no Array or image in it. To name host data, put "
                "it on the device before the block, with vkkit.array(...) or .to_device(), and record with that."
            )
        kept = {name: one for name, one in leaves.items() if one.storage in used or not one.nbytes}
        if not kept:
            raise ValueError(f"export: no step of this recording uses '{keyword}'. Name what its block read or made.")
        if any(one.start for one in kept.values()):
            raise ValueError(f"export: '{keyword}' is a slice that starts inside its array. Name the whole array.")
        for name in kept.keys() & named.keys():
            raise ValueError(f"export: two arrays would both be named '{name}'. Rename one of them.")
        named |= kept
    return named


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Array | Image):
        yield name, value
    elif opened := trees.parts(value):
        keys, children = opened
        for key, child in zip(keys or range(len(children)), children, strict=True):
            yield from _leaves(f"{name}.{key}", child)
