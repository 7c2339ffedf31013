"""One load, store or atomic, as a function that makes it only if it is in bounds, and records it.

With a function for each, none of the shader's own blocks has to be cut.
"""

from dataclasses import dataclass

from vkkit.runtime.compile.editor import Editor, Instruction, Writer
from vkkit.runtime.compile.words import Op, Space
from vkkit.runtime.execute.poison import GUARD
from vkkit.sanitizer.pointers import Path, Placed, Pointers
from vkkit.sanitizer.records import BAD, SLOT_SHIFT, Recorder
from vkkit.sanitizer.sites import WRITES, Site

MATRIX_ACCESSES = (Op.CooperativeMatrixLoad, Op.CooperativeMatrixStore)
_STORES = (Op.Store, Op.AtomicStore, Op.CooperativeMatrixStore)  # they have no result
# How many of the operands after the pointer are ids. All of an atomic's are.
_ID_OPERANDS: dict[int, int] = {Op.Load: 0, Op.Store: 1, Op.CooperativeMatrixLoad: 2, Op.CooperativeMatrixStore: 3}
_LANE = 41  # a built-in


def pointer_place(instruction: Instruction) -> int:
    return 1 if instruction[0] in _STORES else 3


@dataclass
class Guarded:
    """`slot` is None if only the address can tell. Without `everything`, only what is out of bounds is recorded."""

    editor: Editor
    pointers: Pointers
    recorder: Recorder
    instruction: Instruction
    path: Path
    site: Site
    number: int  # the site's
    slot: int | None
    everything: bool

    def call(self, outer: Writer) -> None:
        """Adds the function, and writes the call that takes the instruction's place."""
        editor, path, opcode = self.editor, self.path, self.instruction[0]
        operands = self.instruction[pointer_place(self.instruction) + 1 :]
        ids = operands[: _ID_OPERANDS.get(opcode)]
        addresses = [path.root, self.pointers.base(path.root)] if path.space == Space.PhysicalStorageBuffer else []
        used = [*addresses, *(step.index for step in path.steps), *ids]
        passed = [one for one in dict.fromkeys(used) if one not in editor.constants]
        type_, result = (editor.void, editor.new_id()) if opcode in _STORES else self.instruction[1:3]
        with editor.function("access", type_, [editor.type_of(one) for one in passed]) as writer:
            self._writer, self._parameters = writer, dict(zip(passed, writer.parameters, strict=True))
            self._write([*map(self._own, ids), *operands[len(ids) :]])
        outer.do(Op.FunctionCall, type_, result, writer.id, *passed)

    def _own(self, value: int) -> int:
        """The function's id for one of the shader's values."""
        return self._parameters.get(value, value)

    def _wide(self, number: int) -> int:
        return self.editor.constant(number, self.editor.wide)

    def _write(self, operands: list[int]) -> None:
        editor, writer, constant = self.editor, self._writer, self.editor.constant
        indices = [writer.converted(self._own(step.index), editor.wide, signed=True) for step in self.path.steps]
        offset, tests = self._wide(self.path.offset), []
        for step, index in zip(self.path.steps, indices, strict=True):
            offset = writer.maths(Op.IAdd, offset, writer.maths(Op.IMul, index, self._wide(step.stride)))
            if step.length is not None and self.everything:  # a check minds only the array's own ends
                tests.append(writer.test(Op.ULessThan, index, self._wide(step.length)))

        word = constant(self.number)
        if self.site.space == "shared":
            size = self._wide(self.pointers.size(Placed(editor.pointee(self.path.root))))
        else:
            slot = self._slot()
            word = writer.maths(Op.BitwiseOr, word, writer.maths(Op.ShiftLeftLogical, slot, constant(SLOT_SHIFT)))
            size = self.recorder.size_of(writer, slot)
            if self.path.space == Space.PhysicalStorageBuffer:
                offset, indices = self._from_the_start(slot, offset, indices)
        value, span = self._value_and_span(operands)
        if self.everything or self.site.action in WRITES:
            inside = writer.test(Op.ULessThanEqual, writer.maths(Op.IAdd, offset, span), size)
            for test in *tests, writer.test(Op.ULessThan, offset, size):  # the last for an offset below zero
                inside = writer.test(Op.LogicalAnd, inside, test)
        else:
            inside = self._is_harmless_read(slot, offset, size)

        result = self._access(inside, operands)
        with writer.when(self._wanted(inside)):
            flag = writer.op(Op.Select, editor.uint, inside, constant(0), constant(BAD))
            self.recorder.note(writer, writer.maths(Op.BitwiseOr, word, flag), offset, value, indices)
        if result is not None:
            writer.do(Op.ReturnValue, result)

    def _is_harmless_read(self, slot: int, offset: int, size: int) -> int:
        """A check lets a read through if it stays among the guard words, or is of an array that it does not know."""
        writer = self._writer
        shifted, guarded = (
            writer.maths(Op.IAdd, offset, self._wide(GUARD)),
            writer.maths(Op.IAdd, size, self._wide(2 * GUARD)),
        )
        unknown = writer.test(Op.IEqual, self.recorder.start_of(writer, slot), self._wide(0))
        return writer.test(Op.LogicalOr, unknown, writer.test(Op.ULessThan, shifted, guarded))

    def _slot(self) -> int:
        if self.slot is not None:
            return self.editor.constant(self.slot)
        return self.recorder.look_up(self._writer, self._own(self.pointers.base(self.path.root)))

    def _from_the_start(self, slot: int, offset: int, indices: list[int]) -> tuple[int, list[int]]:
        """The offset and the indices, counted from the array's start and not from where the pointer stands."""
        writer, steps = self._writer, self.path.steps
        address = writer.converted(self._own(self.path.root), self.editor.wide)
        lead = writer.maths(Op.ISub, address, self.recorder.start_of(writer, slot))
        skipped = writer.maths(Op.SDiv, lead, self._wide(max(steps[0].stride if steps else self.site.nbytes, 1)))
        first = writer.maths(Op.IAdd, skipped, indices[0]) if indices else skipped
        return writer.maths(Op.IAdd, offset, lead), [first, *indices[1:]]

    def _value_and_span(self, operands: list[int]) -> tuple[int, int]:
        """The record's value, and how many bytes from the offset must lie inside the array."""
        editor, writer, opcode = self.editor, self._writer, self.instruction[0]
        span = self._wide(1 if self.site.padded else self.site.nbytes)
        if opcode in MATRIX_ACCESSES:
            elements = writer.converted(operands[_ID_OPERANDS[opcode] - 1], editor.wide)
            stride = writer.maths(Op.IMul, elements, self._wide(self.pointers.size(self.path.target)))
            return stride, writer.maths(Op.IAdd, span, writer.maths(Op.IMul, stride, self._wide(self.site.rows - 1)))
        return self._hash(operands[0]) if opcode == Op.Store and self.everything else editor.constant(0), span

    def _hash(self, value: int) -> int:
        """Equal for equal values. For an array it is the thread's number, so that no two match."""
        editor, writer = self.editor, self._writer
        opcode, *inner = editor.types[editor.type_of(value)]
        if opcode == Op.TypeArray:
            return self.recorder.log.thread(writer)
        if opcode in (Op.TypeStruct, Op.TypeMatrix):
            parts = enumerate(inner if opcode == Op.TypeStruct else inner[:1] * inner[1])
            hashed, *rest = (self._hash(writer.op(Op.CompositeExtract, type_, value, index)) for index, type_ in parts)
        else:
            hashed, *rest = writer.words(value)
        for word in rest:
            hashed = writer.maths(Op.IAdd, writer.maths(Op.IMul, hashed, editor.constant(0x9E3779B1)), word)
        return hashed

    def _access(self, inside: int, operands: list[int]) -> int | None:
        """Makes the access. Its result, if it has one, is zero where it is out of bounds."""
        editor, writer, (opcode, type_, *_) = self.editor, self._writer, self.instruction
        if self.path.space == Space.PhysicalStorageBuffer and opcode == Op.Load:
            self._scatter_root()
        before = writer.block
        with writer.when(inside):
            pointer = self._own(self.path.root)
            for chain in self.path.chains:
                pointer = writer.op(chain[0], chain[1], pointer, *map(self._own, chain[4:]))
            if opcode in _STORES:
                writer.do(opcode, pointer, *operands)
                return None
            result, made = writer.op(opcode, type_, pointer, *operands), writer.block
        zero = editor.global_value(Op.Undef if self._holds_pointer(type_) else Op.ConstantNull, type_)
        return writer.op(Op.Phi, type_, result, made, zero, before)

    def _scatter_root(self) -> None:
        """Adds a zero that might differ between lanes.

        lavapipe makes a load whose address is the same for all lanes even in a branch that no lane takes.
        """
        editor, writer, root = self.editor, self._writer, self.path.root
        (lane,) = writer.words(writer.load(editor.built_in(_LANE, editor.uint)))
        zero = writer.maths(Op.IMul, self.recorder.hidden_zero(writer), writer.converted(lane, editor.wide))
        address = writer.maths(Op.IAdd, writer.converted(self._own(root), editor.wide), zero)
        self._parameters[root] = writer.op(Op.ConvertUToPtr, editor.type_of(root), address)

    def _holds_pointer(self, type_: int) -> bool:
        """SPIR-V has no null for a pointer to device memory."""
        opcode, *operands = self.editor.types[type_]
        inner = operands if opcode == Op.TypeStruct else operands[:1] if opcode == Op.TypeArray else []
        return opcode == Op.TypePointer or any(map(self._holds_pointer, inner))

    def _wanted(self, inside: int) -> int:
        """Whether this thread is to add a record."""
        editor, writer = self.editor, self._writer
        always = editor.global_value(Op.ConstantTrue, editor.bool)
        wanted = always if self.everything else writer.test(Op.LogicalNot, inside)
        if self.instruction[0] not in MATRIX_ACCESSES:
            return wanted
        (lane,) = writer.words(writer.load(editor.built_in(_LANE, editor.uint)))  # the subgroup makes one access
        return writer.test(Op.LogicalAnd, wanted, writer.test(Op.IEqual, lane, editor.constant(0)))
