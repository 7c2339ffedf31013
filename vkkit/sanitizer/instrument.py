"""Rewrites a shader so that it logs what it does to memory, and makes no access that is out of bounds.

Each access becomes a call of a function of its own, so that none of the shader's blocks has to be cut.
A record holds: the site, with its slot and whether it was out of bounds; the thread; the subgroup and the caller; the
offset in bytes; a hash of what was written, or a matrix's stride; and three indices.
A slot is an array that the host describes in the log's header: each binding, then each 64-bit push constant.
"""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

from vkkit.errors import UnsupportedError
from vkkit.runtime.compile import log
from vkkit.runtime.compile.editor import Editor, Instruction, Mark, Op, Space, Writer
from vkkit.runtime.vulkan.pipeline import Pipeline
from vkkit.sanitizer.pointers import CHAINS, Path, Placed, Pointers
from vkkit.sanitizer.sites import WRITES, Line, Lines, Site

SLOT_SHIFT, BAD, CALLER_SHIFT, INDICES = 20, 1 << 31, 16, 3
SLOT_WORDS = 4  # its address and its size, of two words each

_ACTIONS: dict[int, str] = {
    **dict.fromkeys([*range(229, 243), 5614, 5615, 6035], "atomic"),
    **dict.fromkeys([Op.Load, Op.CooperativeMatrixLoad], "read"),
    **dict.fromkeys([Op.Store, Op.CooperativeMatrixStore], "write"),
    Op.AtomicLoad: "atomic read",
    Op.AtomicStore: "atomic write",
}
_NO_RESULT = (Op.Store, Op.AtomicStore, Op.CooperativeMatrixStore)
_ID_OPERANDS: dict[int, int] = {Op.Load: 0, Op.Store: 1, Op.CooperativeMatrixLoad: 2, Op.CooperativeMatrixStore: 3}
_UNFOLLOWED = {Op.CopyMemory: 1, 5359: 3, 5360: 1, 5367: 3, 5368: 1}  # with the pointer's place; NVIDIA's own matrices
_SUBGROUP_ID, _LANE, _SUBGROUPS = 40, 41, 61  # two built-ins, and their capability
_WORKGROUP_SCOPE, _SUBGROUP_SCOPE, _RELEASES, _BUFFER_MEMORY = 2, 3, 0x1C, 0x40
_UNROLL, _DONT_UNROLL = 1, 2


class Instrumented(NamedTuple):
    pipeline: Pipeline
    sites: list[Site]
    callers: list[Line | None]
    texts: dict[str, str]


def address_offsets(pipeline: Pipeline) -> list[int]:
    """Where in its push constants an address may be."""
    return [offset for offset, dtype in pipeline.push_constants.scalars() if dtype == "uint64"]


def instrument(pipeline: Pipeline, everything: bool) -> Instrumented:
    """Without `everything`, it logs only the writes that are out of bounds, and leaves images as they are."""
    rewriter = _Rewriter(pipeline, everything)
    module = rewriter.editor.finished()
    return Instrumented(pipeline.with_module(module), rewriter.sites, rewriter.callers, rewriter.lines.texts)


def _used_parts(editor: Editor) -> dict[int, set[int] | None]:
    """The members or components that are taken from each value. None if it may be used whole."""
    parts, whole = defaultdict[int, set[int]](set), set[int]()
    for opcode, *operands in editor.code:
        if opcode == Op.CompositeExtract:
            parts[operands[2]].add(operands[3])
        elif opcode == Op.VectorShuffle and operands[2] == operands[3]:
            size = editor.types[editor.type_of(operands[2])][2]
            parts[operands[2]].update(index % size for index in operands[4:])
        elif opcode != Op.Line:
            whole.update(operands[2:] if operands and operands[0] in editor.types else operands)
    return {value: used for value, used in parts.items() if value not in whole}


class _Rewriter:
    def __init__(self, pipeline: Pipeline, everything: bool) -> None:
        self._pipeline, self._everything = pipeline, everything
        self.editor = editor = Editor(pipeline.module)
        self._pointers, self.lines = Pointers(editor, pipeline.values), Lines(editor)
        self._parts, self._addresses = _used_parts(editor), address_offsets(pipeline)
        self.sites: list[Site] = []
        self.callers: list[Line | None] = [None]
        editor.declare([Op.Capability, _SUBGROUPS])
        self._log = log.Log(editor, "accesses", pipeline.local_size, counts_all=False)
        self._caller = editor.variable("caller", editor.uint, Space.Private, editor.constant(0))
        self._note = self._write_note()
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
            self.callers.append(self.lines.current)
            writer.do(Op.Store, self._caller, self.editor.constant(len(self.callers) - 1))
        if not self._everything:
            return opcode == Op.ImageWrite  # they could not be undone
        if opcode in CHAINS:
            self._check_local_indices(writer, instruction)
        elif opcode in (Op.ControlBarrier, Op.MemoryBarrier):
            self._barrier(writer, instruction)
        elif opcode in _UNFOLLOWED and self._space(self._pointers.path(instruction[_UNFOLLOWED[opcode]])) != "local":
            raise self._refusal("copies memory, or moves a matrix by an NVIDIA extension,")
        return False

    def _refusal(self, what: str) -> UnsupportedError:
        return UnsupportedError(f"{self._pipeline.name} {what} in a way that the sanitizer cannot follow.")

    def _space(self, path: Path) -> str:
        if self._pointers.is_buffer(path):
            return "device"
        return "shared" if path.space == Space.Workgroup else "local"

    def _site(self, action: str, **fields: Any) -> int:
        self.sites.append(Site(action, self.lines.current, in_library=self.lines.in_library, **fields))
        return len(self.sites) - 1

    def _write_note(self) -> int:
        """A function of the site's word, the offset, the value and the indices, which adds a record."""
        editor = self.editor
        with editor.function("note", editor.void, [editor.uint] * (3 + INDICES)) as writer:
            (subgroup,) = writer.words(writer.load(editor.built_in(_SUBGROUP_ID, editor.uint)))
            caller = writer.maths(Op.ShiftLeftLogical, writer.load(self._caller), editor.constant(CALLER_SHIFT))
            site, *rest = writer.parameters
            self._log.append(writer, site, [writer.maths(Op.BitwiseOr, subgroup, caller), *rest])
        return writer.id

    def _event(self, writer: Writer, action: str) -> None:
        zeros = [self.editor.constant(0)] * (2 + INDICES)
        writer.call(self._note, self.editor.constant(self._site(action)), *zeros)

    def _barrier(self, writer: Writer, instruction: Instruction) -> None:
        scope, semantics = self._pointers.number(instruction[1]), self._pointers.number(instruction[-1])
        source, waits = self.editor.source, instruction[0] == Op.ControlBarrier
        # blend.comp says why, on lavapipe, a fence has to stand for a subgroup's barrier.
        stands_in = source and source.is_shipped and self._pipeline.device.software
        if scope == _SUBGROUP_SCOPE and (waits or stands_in):
            self._event(writer, "subgroup barrier")
        elif not waits or semantics & _BUFFER_MEMORY:
            self._event(writer, "fence")
        if waits and scope == _WORKGROUP_SCOPE:
            self._event(writer, "barrier")

    def _check_local_indices(self, writer: Writer, chain: Instruction) -> None:
        """A thread's own arrays and the constants need no log, but an index past their end is made 0 and reported."""
        editor, path = self.editor, self._pointers.path(chain[2])
        if self._space(path) != "local":
            return
        for step in path.steps:
            if step.chain is chain and step.length and editor.values[chain[step.position]][0] != Op.Constant:
                name = editor.module.names.get(path.root) or "a constant or local array"
                site = self._site("index", space="local", name=name, lengths=(step.length,))
                index = writer.converted(chain[step.position], editor.uint, signed=True)
                arguments = editor.constant(site | BAD), index, editor.constant(step.length)
                chain[step.position] = writer.call(self._index_checker, *arguments)

    @functools.cached_property
    def _index_checker(self) -> int:
        editor, zero = self.editor, self.editor.constant(0)
        with editor.function("checked index", editor.uint, [editor.uint] * 3) as writer:
            site, index, length = writer.parameters
            inside = writer.test(Op.ULessThan, index, length)
            with writer.when(writer.test(Op.LogicalNot, inside)):
                writer.call(self._note, site, zero, zero, index, zero, zero)
            writer.do(Op.ReturnValue, writer.op(Op.Select, editor.uint, inside, index, zero))
        return writer.id

    def _access(self, outer: Writer, instruction: Instruction) -> bool:
        editor, opcode, action = self.editor, instruction[0], _ACTIONS[instruction[0]]
        at = 1 if opcode in _NO_RESULT else 3  # the pointer's place
        path = self._pointers.path(instruction[at])
        if self._space(path) == "local" or editor.is_ours(path.root) or not (self._everything or action in WRITES):
            return False
        physical, slot = path.space == Space.PhysicalStorageBuffer, self._slot(path)
        if not physical and editor.values[path.root][0] != Op.Variable:
            if self._everything:
                raise self._refusal("passes a pointer to a buffer or to shared memory")
            return False
        if slot is None and not self._everything:  # it may be into an array that the call does not name
            return False
        if self._everything and action.startswith("atomic") and self._pointers.number(instruction[at + 2]) & _RELEASES:
            self._event(outer, "fence")

        operands = instruction[at + 1 :][: _ID_OPERANDS.get(opcode)]
        addresses = [path.root, self._pointers.base(path.root)] if physical else []
        given = [*addresses, *(step.chain[step.position] for step in path.steps), *operands]
        passed = [one for one in dict.fromkeys(given) if one not in editor.constants]
        result = editor.void if opcode in _NO_RESULT else instruction[1]
        with editor.function("access", result, [editor.type_of(one) for one in passed]) as writer:
            local = {one: one for one in given} | dict(zip(passed, writer.parameters, strict=True))
            self._write_access(writer, instruction, at, path, slot, local)
        outer.do(
            Op.FunctionCall, result, editor.new_id() if opcode in _NO_RESULT else instruction[2], writer.id, *passed
        )
        return True

    def _slot(self, path: Path) -> int | None:
        """None if only the address can tell."""
        marks, bindings = self.editor.marks[path.root], self._pipeline.bindings
        if path.space == Space.Workgroup:
            return 0
        if path.space != Space.PhysicalStorageBuffer:
            places = [(one.set, one.binding) for one in bindings]
            return places.index((marks.get(Mark.DescriptorSet, 0), marks.get(Mark.Binding, 0)))
        offset = self._pointers.push_offset(self._pointers.base(path.root))
        return len(bindings) + self._addresses.index(offset) if offset in self._addresses else None

    def _describe(self, instruction: Instruction, path: Path) -> Site:
        editor, opcode, pointers = self.editor, instruction[0], self._pointers
        block = editor.types[editor.type_of(path.root)][2]
        fields: dict[str, Any] = {"space": self._space(path), "lengths": tuple(step.length for step in path.steps)}
        if path.space == Space.Workgroup:  # blocks there all start at one address
            fields["memory"] = 0 if Mark.Block in editor.marks[block] else path.root
            fields["name"] = editor.module.names.get(path.root) or "shared memory"
            fields["cleared"] = len(editor.values[path.root]) > 4
        if opcode in (Op.CooperativeMatrixLoad, Op.CooperativeMatrixStore):
            loads = opcode == Op.CooperativeMatrixLoad
            _, scalar, _, *sizes, _ = editor.types[instruction[1] if loads else editor.type_of(instruction[2])]
            by_columns = pointers.number(instruction[4 if loads else 3])
            fields["rows"], width = map(pointers.number, sizes[::-1] if by_columns else sizes)
            fields["runs"] = ((0, width * pointers.size(Placed(scalar))),)
        else:
            fields["runs"] = pointers.runs(path.target, self._parts.get(instruction[2]) if opcode == Op.Load else None)
        is_vector = opcode == Op.Load and editor.types[path.target.type][0] == Op.TypeVector
        fields["padded"] = (
            is_vector and path.space == Space.PhysicalStorageBuffer and editor.member_name(block, 0) == "at"
        )
        self._site(_ACTIONS[opcode], swaps=opcode == Op.AtomicCompareExchange, **fields)
        return self.sites[-1]

    def _write_access(
        self, writer: Writer, instruction: Instruction, at: int, path: Path, slot: int | None, local: dict[int, int]
    ) -> None:
        """`local` has the function's own id for each value that the access uses."""
        editor, constant, opcode, wide = self.editor, self.editor.constant, instruction[0], self.editor.wide
        site, word = self._describe(instruction, path), constant(len(self.sites) - 1)
        operands = [local.get(one, one) for one in instruction[at + 1 :][: _ID_OPERANDS.get(opcode)]]
        operands += instruction[at + 1 + len(operands) :]

        offset, inside = constant(path.offset, wide), editor.global_value(Op.ConstantTrue, editor.bool)
        indices = [writer.converted(local[step.chain[step.position]], wide, signed=True) for step in path.steps]
        for step, index in zip(path.steps, indices, strict=True):
            offset = writer.maths(Op.IAdd, offset, writer.maths(Op.IMul, index, constant(step.stride, wide)))
            if step.length is not None:
                inside = writer.test(
                    Op.LogicalAnd, inside, writer.test(Op.ULessThan, index, constant(step.length, wide))
                )

        value, span = constant(0), constant(1 if site.padded else site.nbytes, wide)
        is_matrix = opcode in (Op.CooperativeMatrixLoad, Op.CooperativeMatrixStore)
        if is_matrix:
            elements = writer.converted(operands[_ID_OPERANDS[opcode] - 1], editor.uint)
            value = writer.maths(Op.IMul, elements, constant(self._pointers.size(path.target)))
            before_last = writer.maths(Op.IMul, writer.converted(value, wide), constant(site.rows - 1, wide))
            span = writer.maths(Op.IAdd, span, before_last)
        elif opcode == Op.Store and self._everything:
            value = self._hash(writer, operands[0])

        if site.space == "shared":
            size = constant(self._pointers.size(Placed(editor.types[editor.type_of(path.root)][2])), wide)
        else:
            found = self._look_up(writer, local[self._pointers.base(path.root)]) if slot is None else constant(slot)
            word = writer.maths(Op.BitwiseOr, word, writer.maths(Op.ShiftLeftLogical, found, constant(SLOT_SHIFT)))
            size = self._of_slot(writer, found, 2)
            if path.space == Space.PhysicalStorageBuffer:
                lead = writer.maths(Op.ISub, writer.converted(local[path.root], wide), self._of_slot(writer, found, 0))
                offset = writer.maths(Op.IAdd, offset, lead)
                # Indices count from the array's start, wherever the pointer stands.
                stride = path.steps[0].stride if path.steps else site.nbytes
                skipped = writer.maths(Op.SDiv, lead, constant(max(stride, 1), wide))
                indices[:1] = [writer.maths(Op.IAdd, skipped, indices[0]) if indices else skipped]
        inside = writer.test(Op.LogicalAnd, inside, writer.test(Op.ULessThan, offset, size))
        inside = writer.test(
            Op.LogicalAnd, inside, writer.test(Op.ULessThanEqual, writer.maths(Op.IAdd, offset, span), size)
        )

        before = writer.block
        with writer.when(inside):
            pointer = local.get(path.root, path.root)
            for chain in path.chains:
                pointer = writer.op(chain[0], chain[1], pointer, *(local.get(one, one) for one in chain[4:]))
            if opcode in _NO_RESULT:
                writer.do(opcode, pointer, *operands)
            else:
                result = writer.op(opcode, instruction[1], pointer, *operands)
            made = writer.block
        if opcode not in _NO_RESULT:
            result = writer.op(Op.Phi, instruction[1], result, made, self._zero(instruction[1]), before)

        wanted = (
            editor.global_value(Op.ConstantTrue, editor.bool)
            if self._everything
            else writer.test(Op.LogicalNot, inside)
        )
        if is_matrix:  # the whole subgroup makes one access
            (lane,) = writer.words(writer.load(editor.built_in(_LANE, editor.uint)))
            wanted = writer.test(Op.LogicalAnd, wanted, writer.test(Op.IEqual, lane, constant(0)))
        with writer.when(wanted):
            word = writer.maths(
                Op.BitwiseOr, word, writer.op(Op.Select, editor.uint, inside, constant(0), constant(BAD))
            )
            narrow = [writer.converted(one, editor.uint) for one in (offset, *indices[:INDICES])]
            writer.call(self._note, word, narrow[0], value, *narrow[1:], *[constant(0)] * (INDICES + 1 - len(narrow)))
        if opcode not in _NO_RESULT:
            writer.do(Op.ReturnValue, result)

    def _of_slot(self, writer: Writer, slot: int, word: int) -> int:
        start = writer.maths(Op.IMul, slot, self.editor.constant(SLOT_WORDS))
        return self._log.read_wide(writer, writer.maths(Op.IAdd, start, self.editor.constant(log.OWN + word)))

    def _look_up(self, writer: Writer, base: int) -> int:
        """The slot that starts nearest below an address; or the one after them all, which has no array."""
        editor, first = self.editor, len(self._pipeline.bindings)
        address = writer.converted(base, editor.wide)
        best, least = editor.constant(first + len(self._addresses)), address
        for slot in map(editor.constant, range(first, first + len(self._addresses))):
            distance = writer.maths(Op.ISub, address, self._of_slot(writer, slot, 0))  # huge if it starts above
            nearer = writer.test(Op.ULessThan, distance, least)
            best = writer.op(Op.Select, editor.uint, nearer, slot, best)
            least = writer.op(Op.Select, editor.wide, nearer, distance, least)
        return best

    def _hash(self, writer: Writer, value: int) -> int:
        """Equal for equal numbers or vectors. For anything else it is the thread's number, so that no two match."""
        editor = self.editor
        if editor.types[editor.type_of(value)][0] in (Op.TypeStruct, Op.TypeArray, Op.TypeMatrix):
            return self._log.thread(writer)
        hashed, *rest = writer.words(value)
        for word in rest:
            hashed = writer.maths(Op.IAdd, writer.maths(Op.IMul, hashed, editor.constant(0x9E3779B1)), word)
        return hashed

    def _zero(self, type_: int) -> int:
        """What a read out of bounds gives. SPIR-V has no null for a pointer to device memory."""
        return self.editor.global_value(Op.Undef if self._holds_pointer(type_) else Op.ConstantNull, type_)

    def _holds_pointer(self, type_: int) -> bool:
        opcode, *operands = self.editor.types[type_]
        inner = operands if opcode == Op.TypeStruct else operands[:1] if opcode == Op.TypeArray else []
        return opcode == Op.TypePointer or any(map(self._holds_pointer, inner))
