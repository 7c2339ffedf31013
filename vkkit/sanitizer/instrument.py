"""Rewrites a shader so that it logs what it does to memory, and makes no access that is out of bounds."""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

from vkkit.errors import UnsupportedError
from vkkit.runtime.compile.editor import Editor, Instruction, Writer
from vkkit.runtime.compile.words import Mark, Op, Space
from vkkit.runtime.execute.poison import GUARD
from vkkit.runtime.vulkan.pipeline import Pipeline
from vkkit.sanitizer.guarded import MATRIX_ACCESSES, Guarded, pointer_place
from vkkit.sanitizer.pointers import CHAINS, Path, Placed, Pointers
from vkkit.sanitizer.records import BAD, Recorder, address_offsets
from vkkit.sanitizer.sites import WRITES, Line, Lines, Site

_ACTIONS: dict[int, str] = {
    **dict.fromkeys([*range(229, 243), 5614, 5615, 6035], "atomic"),
    **dict.fromkeys([Op.Load, Op.CooperativeMatrixLoad], "read"),
    **dict.fromkeys([Op.Store, Op.CooperativeMatrixStore], "write"),
    Op.AtomicLoad: "atomic read",
    Op.AtomicStore: "atomic write",
}
_UNFOLLOWED = {Op.CopyMemory: 1, 5359: 3, 5360: 1, 5367: 3, 5368: 1}  # with the pointer's place; NVIDIA's own matrices
_WORKGROUP_SCOPE, _SUBGROUP_SCOPE, _RELEASES, _BUFFER_MEMORY = 2, 3, 0x1C, 0x40
_UNROLL, _DONT_UNROLL = 1, 2
# How far outside an array a pointer may stand, and still be taken for one of its. A check must not mistake a pointer
# into an array that the call does not name, so it goes no further than the guard words.
_REACH = {True: 1 << 24, False: GUARD}


class Instrumented(NamedTuple):
    pipeline: Pipeline
    sites: list[Site]
    callers: list[Line | None]
    texts: dict[str, str]


def instrument(pipeline: Pipeline, everything: bool) -> Instrumented:
    """Without `everything`, it logs only what is out of bounds and could do harm, and leaves images as they are."""
    rewriter = _Rewriter(pipeline, everything)
    try:
        rewritten = pipeline.with_module(rewriter.editor.finished())
    except UnsupportedError as error:
        raise UnsupportedError(
            f"The sanitizer adds a buffer and some arithmetic to a shader. With those, {error}"
        ) from None
    return Instrumented(rewritten, rewriter.sites, rewriter.callers, rewriter.lines.texts)


def _used_parts(editor: Editor) -> dict[int, set[int] | None]:
    """For each value that is used: the members or components that are taken from it, or None if it may be all."""
    parts, whole = defaultdict[int, set[int]](set), set[int]()
    for opcode, *operands in editor.code:
        if opcode == Op.CompositeExtract:
            parts[operands[2]].add(operands[3])
        elif opcode == Op.VectorShuffle and operands[2] == operands[3]:
            size = editor.types[editor.type_of(operands[2])][2]
            parts[operands[2]].update(index % size for index in operands[4:])
        elif opcode != Op.Line:
            whole.update(operands[2:] if operands and operands[0] in editor.types else operands)
    return {**parts, **dict.fromkeys(whole)}


class _Rewriter:
    def __init__(self, pipeline: Pipeline, everything: bool) -> None:
        self._pipeline, self._everything = pipeline, everything
        self.editor = editor = Editor(pipeline.module)
        self._pointers, self.lines = Pointers(editor, pipeline.values), Lines(editor)
        self._parts, self._addresses = _used_parts(editor), address_offsets(pipeline)
        self.sites: list[Site] = []
        self.callers: list[Line | None] = [None]
        self._recorder = Recorder(editor, pipeline, _REACH[everything])
        writer, ours = Writer(editor, []), False
        for instruction in editor.code:
            if instruction[0] == Op.Function:
                ours = editor.is_ours(instruction[2])
            self.lines.follow(instruction)
            if ours or not self._replaced(writer, instruction):
                writer.code.append(instruction)
        editor.code = writer.code

    def _replaced(self, writer: Writer, instruction: Instruction) -> bool:
        """Writes what must come before the instruction. True if that has taken its place."""
        opcode = instruction[0]
        if opcode in _ACTIONS:
            return self._access(writer, instruction)
        if opcode == Op.LoopMerge:  # unrolled, the logging takes the compiler long
            instruction[3] = instruction[3] & ~_UNROLL | _DONT_UNROLL if instruction[3] < 4 else instruction[3]
        elif opcode == Op.FunctionCall and not self.lines.in_library:
            return self._call(writer, instruction)
        if not self._everything:  # what is done to an image could not be undone
            if opcode == Op.ImageTexelPointer:
                raise self._refusal("uses atomics on an image")
            return opcode == Op.ImageWrite
        if opcode in CHAINS:
            self._check_local_indices(writer, instruction)
        elif opcode in (Op.ControlBarrier, Op.MemoryBarrier):
            self._barrier(writer, instruction)
        elif opcode in _UNFOLLOWED and self._space(self._pointers.path(instruction[_UNFOLLOWED[opcode]])) != "local":
            raise self._refusal("copies memory, or moves a matrix by an NVIDIA extension,")
        return False

    def _call(self, writer: Writer, instruction: Instruction) -> bool:
        caller, outer = self._recorder.caller, writer.load(self._recorder.caller)
        self.callers.append(self.lines.current)
        writer.do(Op.Store, caller, self.editor.constant(len(self.callers) - 1))
        writer.code.append(instruction)
        writer.do(Op.Store, caller, outer)
        return True

    def _refusal(self, what: str) -> UnsupportedError:
        return UnsupportedError(f"{self._pipeline.name} {what} in a way that the sanitizer cannot follow.")

    def _space(self, path: Path) -> str:
        if self._pointers.is_buffer(path):
            return "device"
        return "shared" if path.space == Space.Workgroup else "local"

    def _site(self, action: str, **fields: Any) -> int:
        self.sites.append(Site(action, self.lines.current, in_library=self.lines.in_library, **fields))
        return len(self.sites) - 1

    def _event(self, writer: Writer, action: str, space: str = "") -> None:
        self._recorder.note(writer, self.editor.constant(self._site(action, space=space)))

    def _fence(self, writer: Writer, scope: int, semantics: int) -> None:
        reaches_all = scope not in (_WORKGROUP_SCOPE, _SUBGROUP_SCOPE) and semantics & _BUFFER_MEMORY
        self._event(writer, "fence", "device" if reaches_all else "shared")

    def _barrier(self, writer: Writer, instruction: Instruction) -> None:
        scope, semantics = self._pointers.number(instruction[1]), self._pointers.number(instruction[-1])
        waits = instruction[0] == Op.ControlBarrier
        if waits and scope == _SUBGROUP_SCOPE:
            self._event(writer, "subgroup barrier")
        elif not waits or semantics & _BUFFER_MEMORY:
            self._fence(writer, self._pointers.number(instruction[-2]), semantics)
        if waits and scope == _WORKGROUP_SCOPE:
            self._event(writer, "barrier")

    def _check_local_indices(self, writer: Writer, chain: Instruction) -> None:
        """A thread's own arrays and the constants need no log, but an index past their end is made 0 and reported."""
        editor, path = self.editor, self._pointers.path(chain[2])
        if self._space(path) != "local":
            return
        for step in path.steps:
            if step.chain is chain and step.length and editor.values[step.index][0] != Op.Constant:
                name = ".".join(filter(None, [editor.module.names.get(path.root), path.member])) or "a local array"
                site = self._site("index", space="local", name=name, lengths=(step.length,))
                index = writer.converted(step.index, editor.uint, signed=True)
                arguments = editor.constant(site | BAD), index, editor.constant(step.length)
                chain[step.position] = writer.call(self._index_checker, *arguments)

    @functools.cached_property
    def _index_checker(self) -> int:
        editor, zero = self.editor, self.editor.constant(0)
        with editor.function("checked index", editor.uint, [editor.uint] * 3) as writer:
            site, index, length = writer.parameters
            inside = writer.test(Op.ULessThan, index, length)
            with writer.when(writer.test(Op.LogicalNot, inside)):
                self._recorder.note(writer, site, indices=[index])
            writer.do(Op.ReturnValue, writer.op(Op.Select, editor.uint, inside, index, zero))
        return writer.id

    def _access(self, outer: Writer, instruction: Instruction) -> bool:
        editor, action, at = self.editor, _ACTIONS[instruction[0]], pointer_place(instruction)
        path = self._pointers.path(instruction[at])
        physical = path.space == Space.PhysicalStorageBuffer
        if self._space(path) == "local" or editor.is_ours(path.root):
            return False
        if not (self._everything or physical or action in WRITES):
            return False
        if not physical and editor.values[path.root][0] != Op.Variable:
            if self._everything:
                raise self._refusal("passes a pointer to a buffer or to shared memory")
            return False
        if self._everything and action.startswith("atomic") and self._pointers.number(instruction[at + 2]) & _RELEASES:
            self._fence(outer, *map(self._pointers.number, instruction[at + 1 : at + 3]))

        number = self._describe(instruction, path)
        parts = editor, self._pointers, self._recorder
        Guarded(*parts, instruction, path, self.sites[number], number, self._slot(path), self._everything).call(outer)
        return True

    def _slot(self, path: Path) -> int | None:
        """None if only the address can tell."""
        bindings = self._pipeline.bindings
        if path.space == Space.Workgroup:
            return 0
        if path.space != Space.PhysicalStorageBuffer:
            places = [(one.set, one.binding) for one in bindings]
            return places.index(self.editor.module.place(path.root))
        offset = self._pointers.push_offset(self._pointers.base(path.root))
        return len(bindings) + self._addresses.index(offset) if offset in self._addresses else None

    def _describe(self, instruction: Instruction, path: Path) -> int:
        editor, opcode, pointers = self.editor, instruction[0], self._pointers
        block = editor.pointee(path.root)
        fields: dict[str, Any] = {"space": self._space(path), "lengths": tuple(step.length for step in path.steps)}
        if path.space == Space.Workgroup:  # blocks there all start at one address
            fields["memory"] = 0 if Mark.Block in editor.marks[block] else path.root
            fields["name"] = editor.module.names.get(path.root) or "shared memory"
            fields["cleared"] = len(editor.values[path.root]) > 4
        if opcode in MATRIX_ACCESSES:
            loads = opcode == Op.CooperativeMatrixLoad
            _, scalar, _, *sizes, _ = editor.types[instruction[1] if loads else editor.type_of(instruction[2])]
            by_columns = pointers.number(instruction[4 if loads else 3])
            fields["rows"], width = map(pointers.number, sizes[::-1] if by_columns else sizes)
            fields["runs"] = ((0, width * pointers.size(Placed(scalar))),)
        else:
            fields["runs"] = pointers.runs(path.target, self._parts.get(instruction[2]) if opcode == Op.Load else None)
        is_vector = opcode == Op.Load and editor.types[path.target.type][0] == Op.TypeVector
        first_member = editor.module.member_names.get((block, 0))
        from_library = editor.source and editor.source.mentions("VKKIT_CORE") and first_member == "at"
        fields["padded"] = bool(is_vector and path.space == Space.PhysicalStorageBuffer and from_library)
        fields["swaps"] = opcode == Op.AtomicCompareExchange
        fields["answers"] = _ACTIONS[opcode] == "atomic" and instruction[2] in self._parts
        return self._site(_ACTIONS[opcode], member=path.member if path.has_siblings else "", **fields)
