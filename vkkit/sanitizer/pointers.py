"""Where a SPIR-V pointer leads: from which variable, by which indices, to which bytes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vkkit.runtime.compile.editor import Editor, Instruction
from vkkit.runtime.compile.words import Mark, Op, Space

CHAINS = (Op.AccessChain, Op.InBoundsAccessChain, Op.PtrAccessChain)
Runs = tuple[tuple[int, int], ...]  # the offset and size of each stretch of bytes


@dataclass
class Step:
    """An index into an array, or one into a vector or a matrix that is not a constant."""

    chain: Instruction
    position: int
    stride: int
    length: int | None  # None if the shader does not know it

    @property
    def index(self) -> int:
        return self.chain[self.position]


class Placed(NamedTuple):
    """A type, with the decorations of the struct member that it lies in. Those place a matrix's elements."""

    type: int
    marks: Mapping[int, int] = {}


@dataclass
class Path:
    root: int  # a variable, a function's parameter, or a pointer to device memory
    space: int
    target: Placed
    chains: list[Instruction] = field(default_factory=list)  # from the root outward
    steps: list[Step] = field(default_factory=list)
    offset: int = 0  # in bytes, without the steps
    member: str = ""  # of the root, if that is a struct
    has_siblings: bool = False  # whether the root has other members


class Pointers:
    """Shared memory has no declared layout, so there everything is taken to be packed."""

    def __init__(self, editor: Editor, values: Mapping[int, Any]) -> None:
        self._editor, self._values = editor, values

    def number(self, constant: int) -> int:
        return int(self._editor.module.value(constant, self._values))

    def path(self, pointer: int) -> Path:
        editor = self._editor
        chain = editor.values[pointer]
        if chain[0] == Op.CopyObject:
            return self.path(chain[3])
        if chain[0] not in CHAINS:
            _, space, target = editor.types[chain[1]]
            return Path(pointer, space, Placed(target))
        path, first = self.path(chain[3]), 4
        path.chains.append(chain)
        if chain[0] == Op.PtrAccessChain:
            path.steps.append(Step(chain, first, editor.marks[editor.type_of(chain[3])].get(Mark.ArrayStride, 0), None))
            first += 1
        for position in range(first, len(chain)):
            self._descend(path, chain, position)
        return path

    def _descend(self, path: Path, chain: Instruction, position: int) -> None:
        opcode, index = self._editor.types[path.target.type][0], chain[position]
        if opcode == Op.TypeStruct:
            members = self._members(path.target.type)
            if path.target.type == self._editor.pointee(path.root):
                path.member = self._editor.module.member_names.get((path.target.type, self.number(index)), "")
                path.has_siblings = len(members) > 1
            offset, path.target = members[self.number(index)]
            path.offset += offset
            return
        path.target, stride, length = self._elements(path.target)
        if opcode in (Op.TypeArray, Op.TypeRuntimeArray) or self._editor.values[index][0] != Op.Constant:
            path.steps.append(Step(chain, position, stride, length))
        else:
            path.offset += stride * self.number(index)

    def _members(self, struct: int) -> list[tuple[int, Placed]]:
        members, end = [], 0
        for index, type_ in enumerate(self._editor.types[struct][1:]):
            member = Placed(type_, self._editor.marks[struct, index])
            members.append((member.marks.get(Mark.Offset, end), member))
            end = members[-1][0] + self.size(member)
        return members

    def _elements(self, whole: Placed) -> tuple[Placed, int, int | None]:
        """What an array, a matrix or a vector consists of, with the stride and the length."""
        opcode, inner, *operands = self._editor.types[whole.type]
        element, row_major = Placed(inner, whole.marks), Mark.RowMajor in whole.marks
        if opcode == Op.TypeVector:  # in a row-major matrix, it is a column
            return element, whole.marks[Mark.MatrixStride] if row_major else self.size(element), operands[0]
        if opcode == Op.TypeMatrix:
            scalar = Placed(self._editor.types[inner][1])
            stride = self.size(scalar) if row_major else whole.marks.get(Mark.MatrixStride) or self.size(element)
            return element, stride, operands[0]
        stride = self._editor.marks[whole.type].get(Mark.ArrayStride) or self.size(element)
        return element, stride, self.number(operands[0]) if opcode == Op.TypeArray else None

    def size(self, placed: Placed) -> int:
        """Up to the end of its last number."""
        opcode, *operands = self._editor.types[placed.type]
        if opcode == Op.TypeStruct:
            return max((offset + self.size(member) for offset, member in self._members(placed.type)), default=0)
        if opcode in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray, Op.TypeRuntimeArray):
            element, stride, length = self._elements(placed)
            return (length - 1) * stride + self.size(element) if length else 0
        return operands[0] // 8 if opcode in (Op.TypeInt, Op.TypeFloat) else 8 if opcode == Op.TypePointer else 4

    def runs(self, placed: Placed, parts: Iterable[int] | None = None) -> Runs:
        """The bytes that it occupies, without padding. `parts` picks some of its members or elements."""
        opcode = self._editor.types[placed.type][0]
        if opcode == Op.TypeStruct:
            pieces = self._members(placed.type)
        elif opcode in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray):
            element, stride, length = self._elements(placed)
            pieces = [(index * stride, element) for index in range(length or 0)]
        else:
            return ((0, self.size(placed)),)
        chosen = pieces if parts is None else [pieces[index] for index in parts]
        merged: list[tuple[int, int]] = []
        for start, size in sorted((at + start, size) for at, piece in chosen for start, size in self.runs(piece)):
            if merged and sum(merged[-1]) == start:
                merged[-1] = merged[-1][0], merged[-1][1] + size
            else:
                merged.append((start, size))
        return tuple(merged)

    def is_buffer(self, path: Path) -> bool:
        """Before SPIR-V 1.3, a storage buffer was a uniform one with a decoration."""
        if path.space == Space.Uniform:
            return Mark.BufferBlock in self._editor.marks[self._editor.pointee(path.root)]
        return path.space in (Space.StorageBuffer, Space.PhysicalStorageBuffer)

    def base(self, pointer: int) -> int:
        """The address that a pointer to device memory was worked out from, as far as can be seen."""
        values = self._editor.values
        opcode, _, _, *operands = values[pointer]
        if opcode in (Op.ConvertUToPtr, Op.ConvertPtrToU, Op.CopyObject):
            return self.base(operands[0])
        if opcode == Op.Bitcast and self._editor.types[values[operands[0]][1]][0] == Op.TypePointer:
            return self.base(operands[0])
        if opcode in (Op.IAdd, Op.ISub) and values[operands[0]][0] == Op.ConvertPtrToU:
            return self.base(operands[0])
        return pointer

    def push_offset(self, value: int) -> int | None:
        """Where among the push constants a value was loaded from, if it was."""
        opcode, _, _, *operands = self._editor.values[value]
        path = self.path(operands[0]) if opcode == Op.Load else None
        return path.offset if path and path.space == Space.PushConstant and not path.steps else None
