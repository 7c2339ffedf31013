"""Reads from SPIR-V what a caller must know: bindings, push constants and workgroup size."""

from __future__ import annotations

import functools
import itertools
import operator
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.runtime.compile.folding import folded, wrapped
from vkkit.runtime.compile.interface import Binding, CooperativeMatrix, ImageType, Type, merged
from vkkit.runtime.compile.sampling import filtered_pairs
from vkkit.runtime.compile.source import Source
from vkkit.runtime.compile.words import LOCAL_SIZE, LOCAL_SIZE_ID, Instruction, Mark, Op, Space, instructions, string

_TRUE, _FALSE = (Op.ConstantTrue, Op.SpecConstantTrue), (Op.ConstantFalse, Op.SpecConstantFalse)
_SCALAR, _COMPOSITE = (Op.Constant, Op.SpecConstant), (Op.ConstantComposite, Op.SpecConstantComposite)
_WORKGROUP_SIZE, _HLSL_AND_SLANG = 25, (5, 11)  # a built-in, and source languages

# Where an instruction can name a global variable: calls, loads, stores, copies, chains and choices.
_POINTER_OPERANDS = {
    **dict.fromkeys((60, 61, 65, 66, 67, 68, 70, 83, 124, 227, *range(229, 243), 5614, 5615, 6035), slice(2, 3)),
    **dict.fromkeys((57, 169, 245, 401, 402, 403), slice(2, None)),
    **dict.fromkeys((62, 63, 64), slice(2)),
    **dict.fromkeys((228, 254), slice(1)),
    59: slice(3, None),
    12: slice(4, None),
}
_DEPTH_COMPARISONS = {89, 90, 93, 94, 97, 307, 308, 311, 312, 315}  # the opcodes with Dref in their names
_ODD_FORMATS = {8, 11, 34, 40, 41}  # of images: the packed ones, and those of 64 bits
_ODD_DIMENSIONS = {0: "a 1-D image", 3: "a cube image", 5: "a texel buffer"}
LOCAL_SIZES = ("local_size", "local_size_y", "local_size_z")


class Module:
    """A parsed shader with one entry point. What depends on specialisation constants takes their `values` by id."""

    def __init__(self, code: bytes, source: Source | None = None, macros: Mapping[str, Any] | None = None) -> None:
        self.code, self.source, self.macros = code, source, macros or {}  # the last two, if vkkit compiled it
        self.entry = "main"
        self.capabilities: set[int] = set()
        self.extensions: set[str] = set()
        self.modes: list[tuple[int, ...]] = []  # execution modes with their operands, but for the workgroup's size
        self.names: dict[int, str] = {}
        self.member_names: dict[tuple[int, int], str] = {}
        self.marks: defaultdict[int | tuple[int, int], dict[int, int]] = defaultdict(dict)  # decorations
        self._definitions: dict[int, tuple[int, tuple[int, ...]]] = {}
        self.variables: list[tuple[int, int, int]] = []  # id, pointer type, storage class
        self._local_size: tuple[bool, tuple[int, ...]] = (False, (1, 1, 1))  # whether they are ids, and the three
        self._matrices: list[tuple[int, ...]] = []
        self._transposed = False  # HLSL and Slang call a row what SPIR-V calls a column
        for opcode, operands in itertools.takewhile(lambda one: one[0] != Op.Function, instructions(self.code)):
            self._note(opcode, operands)

    def body(self) -> Iterator[Instruction]:
        """The instructions of its functions."""
        return itertools.dropwhile(lambda one: one[0] != Op.Function, instructions(self.code))

    def _note(self, opcode: int, operands: tuple[int, ...]) -> None:
        if opcode == Op.Capability:
            self.capabilities.add(operands[0])
        elif opcode == Op.Extension:
            self.extensions.add(string(operands))
        elif opcode == Op.EntryPoint:
            self.entry = string(operands[2:])
        elif opcode == Op.Source:
            self._transposed = operands[0] in _HLSL_AND_SLANG
        elif opcode == Op.Name:
            self.names[operands[0]] = string(operands[1:])
        elif opcode == Op.MemberName:
            self.member_names[operands[0], operands[1]] = string(operands[2:])
        elif opcode == Op.Decorate:
            self.marks[operands[0]][operands[1]] = operands[-1]
        elif opcode == Op.MemberDecorate:
            self.marks[operands[0], operands[1]][operands[2]] = operands[-1]
        elif opcode in (Op.GroupDecorate, Op.GroupMemberDecorate):
            members = zip(operands[1::2], operands[2::2], strict=False)
            for target in operands[1:] if opcode == Op.GroupDecorate else members:
                self.marks[target] |= self.marks[operands[0]]
        elif opcode in (Op.ExecutionMode, Op.ExecutionModeId) and operands[1] in (LOCAL_SIZE, LOCAL_SIZE_ID):
            self._local_size = (opcode == Op.ExecutionModeId, operands[2:])
        elif opcode == Op.ExecutionMode:
            self.modes.append(operands[1:])
        elif opcode == Op.TypeCooperativeMatrix:
            self._matrices.append(operands[1:])
        elif opcode == Op.Variable:
            self.variables.append((operands[1], operands[0], operands[2]))
        elif Op.TypeBool <= opcode <= Op.TypePointer:
            self._definitions[operands[0]] = (opcode, operands[1:])
        elif Op.ConstantTrue <= opcode <= Op.SpecConstantOp:
            self._definitions[operands[1]] = (opcode, (operands[0], *operands[2:]))
            if opcode in _COMPOSITE and self.marks[operands[1]].get(Mark.BuiltIn) == _WORKGROUP_SIZE:
                self._local_size = (True, operands[2:])  # it overrides the execution mode

    @functools.cached_property
    def _used(self) -> set[int]:
        """Has every variable that a function names."""
        body = (one for one in self.body() if one[0] in _POINTER_OPERANDS)
        return {id_ for opcode, operands in body for id_ in operands[_POINTER_OPERANDS[opcode]]}

    def _own(self, storage_class: int) -> list[int]:
        """The types of its variables of that class. In compiled code, an unused one may be another entry point's."""
        found = [(id_, pointer) for id_, pointer, storage in self.variables if storage == storage_class]
        return [self._pointee(pointer) for id_, pointer in found if self.source or id_ in self._used]

    def _specializable(self) -> dict[int, int]:
        """The constant_id of each specialisation constant."""
        return {
            id_: self.marks[id_][Mark.SpecId] for id_ in self._definitions if Mark.SpecId in self.marks.get(id_, ())
        }

    def constants(self) -> dict[str, tuple[int, np.dtype]]:
        """The constant_id and type of each specialisation constant: by name, and by that id as text."""
        (by_id, sizes), numbers = self._local_size, self._specializable()
        named = [*self.names.items(), *(zip(sizes, LOCAL_SIZES, strict=True) if by_id else ())]
        return {
            name: (numbers[id_], self.scalar(self._definitions[id_][1][0]))
            for id_, name in [*named, *((id_, str(number)) for id_, number in numbers.items())]
            if id_ in numbers
        }

    def shared_defaults(self) -> dict[int, Any]:
        """One default for each constant_id whose constants have several, as when it also sets the workgroup's size.

        The named constant's wins. Where names are stripped, that is the one that differs from the workgroup's.
        """
        (by_id, sizes), numbers = self._local_size, self._specializable()
        implied = {(numbers.get(id_), self.value(id_, {})) for id_ in sizes if by_id}
        choices = defaultdict(list)
        for id_, number in numbers.items():
            value = self.value(id_, {})
            choices[number].append((id_ in self.names, (number, value) not in implied, value))
        return {number: max(own)[2] for number, own in choices.items() if len({one[2] for one in own}) > 1}

    def local_size(self, values: Mapping[int, Any]) -> tuple[int, ...]:
        by_id, sizes = self._local_size
        return tuple(self._length(size, values) for size in sizes) if by_id else sizes

    def cooperative_matrices(self, values: Mapping[int, Any]) -> Iterator[CooperativeMatrix]:
        for number, *sizes in self._matrices:
            scope, rows, columns, use = (self.value(id_, values) for id_ in sizes)
            yield CooperativeMatrix(scope, rows, columns, use, self.scalar(number) if self.is_scalar(number) else None)

    def shortest_array(self, values: Mapping[int, Any]) -> int:
        lengths = {operands[1] for opcode, operands in self._definitions.values() if opcode == Op.TypeArray}
        return min((self._length(id_, values) for id_ in lengths if self._is_known(id_, values)), default=1)

    def _is_known(self, id_: int, values: Mapping[int, Any]) -> bool:
        try:
            self.value(id_, values)
        except LookupError:  # such as the length of a cooperative matrix
            return False
        return True

    def shared_bytes(self, values: Mapping[int, Any]) -> int:
        types = self._own(Space.Workgroup)
        sizes = [self._packed_bytes(type_, values) for type_ in types]
        overlaid = any(Mark.Block in self.marks[type_] for type_ in types)  # shared blocks all start at one address
        return max(sizes) if overlaid else sum(sizes)

    def push_constants(self, values: Mapping[int, Any]) -> Type:
        blocks = self._own(Space.PushConstant)
        return self._type(blocks[0], values, {}, True) if blocks else Type()

    def bindings(self, values: Mapping[int, Any]) -> list[Binding]:
        """One for each set and binding that is declared, in the module's order."""
        places = defaultdict(list)
        for id_, pointer, storage in self.variables:
            if storage in (Space.StorageBuffer, Space.Uniform, Space.UniformConstant):
                one = self._binding(id_, self._pointee(pointer), storage, values)
                places[one.set, one.binding].append(one)
        found, taken = list(map(merged, places.values())), set()
        for one in sorted(found, key=lambda one: not one.used):
            one.name = one.place if one.name in taken else one.name
            taken.add(one.name)
        if any(one.image for one in found) and any(opcode in _DEPTH_COMPARISONS for opcode, _ in self.body()):
            raise UnsupportedError(
                "The shader compares depths in a sampler, as sampler2DShadow and SampleCmp do, and no image here has "
                "a depth format. Sample plain floats, and compare them in the shader."
            )
        return found

    def unused_resources(self) -> set[int]:
        bound = (Space.StorageBuffer, Space.Uniform, Space.UniformConstant)
        return {id_ for id_, _, storage in self.variables if storage in bound and id_ not in self._used}

    def _binding(self, id_: int, block: int, storage: int, values: Mapping[int, Any]) -> Binding:
        marks, name, (opcode, operands) = self.marks[id_], self.names.get(id_), self._definitions.get(block, (0, ()))
        one = Binding("", *self.place(id_), "", Type(), id_ in self._used)
        what = "an array of descriptors" if opcode in (Op.TypeArray, Op.TypeRuntimeArray) else "of another kind"
        if opcode == Op.TypeStruct:
            one.kind = "uniform" if storage == Space.Uniform and Mark.BufferBlock not in self.marks[block] else "buffer"
            one.type = self._type(block, values, {}, False)
            only = self.member_names.get((block, 0)) if len(operands) == 1 else None
            one.nicknames = [nickname for nickname in (only, self.names.get(block)) if nickname]
        elif opcode == Op.TypeSampler:
            one.kind = "sampler state"
        elif opcode in (Op.TypeImage, Op.TypeSampledImage):
            numbers, dim, _, arrayed, multisampled, sampled, format_, *_ = (
                operands if opcode == Op.TypeImage else self._definitions[operands[0]][1]
            )
            if arrayed or multisampled:
                what = "a layered image" if arrayed else "a multisampled image"
            elif dim not in (1, 2):
                what = _ODD_DIMENSIONS.get(dim, what)
            elif sampled == 2 and format_ in _ODD_FORMATS:
                what = "an image of a packed or 64-bit format, which vkkit.image lacks"
            else:
                one.kind = "sampler" if opcode == Op.TypeSampledImage else "image" if sampled == 2 else "texture"
                one.image = ImageType(dim + 1, self.scalar(numbers).kind, format_)
        if one.kind == "texture":
            one.samplers = [self.place(sampler) for texture, sampler in self._filtered if texture == id_]
        one.name = name or next(iter(one.nicknames), one.place)
        if one.used and not one.kind:
            raise UnsupportedError(f"'{one.name}' is {what}. Only buffers, 2-D and 3-D images and samplers are bound.")
        one.type.readonly |= one.kind not in ("buffer", "image") or Mark.NonWritable in marks
        one.type.writeonly |= Mark.NonReadable in marks
        return one

    def place(self, id_: int) -> tuple[int, int]:
        """A variable's set and binding."""
        return self.marks[id_].get(Mark.DescriptorSet, 0), self.marks[id_].get(Mark.Binding, 0)

    @functools.cached_property
    def _filtered(self) -> set[tuple[int, int]]:
        return filtered_pairs(self.body())

    def _pointee(self, pointer: int) -> int:
        return self._definitions[pointer][1][1]

    def pointed_at(self, pointer: int) -> tuple[int, np.dtype]:
        """The storage class of a type of pointer to numbers, and their type."""
        return self._definitions[pointer][1][0], self.scalar(self._pointee(pointer))

    def is_scalar(self, id_: int) -> bool:
        """Whether it is a type of number that NumPy has."""
        opcode, operands = self._definitions.get(id_, (0, ()))
        return opcode in (Op.TypeBool, Op.TypeInt) or (opcode == Op.TypeFloat and len(operands) == 1)

    def scalar(self, id_: int) -> np.dtype:
        """Of a number's type or a vector's."""
        opcode, operands = self._definitions[id_]
        if opcode == Op.TypeVector:
            return self.scalar(operands[0])
        if opcode == Op.TypeBool:
            return np.dtype(np.bool_)
        if opcode == Op.TypeFloat and operands[0] == 8:  # passed as its bits
            return np.dtype(np.uint8)
        return np.dtype(f"{'f' if opcode == Op.TypeFloat else 'ui'[operands[1]]}{operands[0] // 8}")

    def _type(self, id_: int, values: Mapping[int, Any], marks: Mapping[int, int], follow: bool) -> Type:
        """`follow` looks behind buffer references, once: they may form a cycle."""
        opcode, operands = self._definitions[id_]
        if opcode == Op.TypePointer:
            return Type(np.dtype(np.uint64), pointee=self._behind(id_, values) if follow else None)
        if opcode == Op.TypeStruct:
            members, all_marks = {}, [self.marks[id_, index] for index in range(len(operands))]
            for index, (member, own) in enumerate(zip(operands, all_marks, strict=True)):
                name = self.member_names.get((id_, index)) or str(index)
                name = str(index) if name in members else name
                members[name] = (own.get(Mark.Offset, 0), self._type(member, values, own, follow))
            readonly = all(Mark.NonWritable in own for own in all_marks)
            return Type(members=members, readonly=readonly, writeonly=all(Mark.NonReadable in own for own in all_marks))
        if opcode in (Op.TypeBool, Op.TypeInt, Op.TypeFloat):
            return Type(self.scalar(id_))
        inner = self._type(operands[0], values, marks, follow)
        if opcode == Op.TypeVector:
            return Type(inner.scalar, (operands[1],), (inner.nbytes,))
        if opcode == Op.TypeMatrix:  # rows first, so that GLSL's m * v is NumPy's m @ v
            shape, strides = (*inner.shape, operands[1]), (inner.strides[0], marks.get(Mark.MatrixStride, inner.nbytes))
            strides, order = strides[::-1] if Mark.RowMajor in marks else strides, -1 if self._transposed else 1
            return Type(inner.scalar, shape[::order], strides[::order])
        inner.shape = (self._length(operands[1], values) if opcode == Op.TypeArray else 0, *inner.shape)
        inner.strides = (self.marks[id_].get(Mark.ArrayStride, 0), *inner.strides)
        return inner

    def _behind(self, pointer: int, values: Mapping[int, Any]) -> Type:
        """The block that a buffer reference points at. Slang's `float*` points at the first of any number."""
        block = self._pointee(pointer)
        type_ = self._type(block, values, {}, False)
        if Mark.Block in self.marks[block]:
            return type_
        stride = self.marks[pointer].get(Mark.ArrayStride, type_.nbytes)
        type_.shape, type_.strides = (0, *type_.shape), (stride, *type_.strides)
        return Type(members={"0": (0, type_)})

    def _packed_bytes(self, id_: int, values: Mapping[int, Any]) -> int:
        opcode, operands = self._definitions[id_]
        if opcode == Op.TypeStruct:
            return sum(self._packed_bytes(member, values) for member in operands)
        if opcode in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray):
            count = self._length(operands[1], values) if opcode == Op.TypeArray else operands[1]
            return int(count * self._packed_bytes(operands[0], values))
        return operands[0] // 8 if opcode in (Op.TypeInt, Op.TypeFloat) else 8 if opcode == Op.TypePointer else 4

    def _length(self, id_: int, values: Mapping[int, Any]) -> int:
        """A size that has wrapped round below zero is given as negative."""
        return int(wrapped(self.value(id_, values), np.dtype(np.int32), signed=True))

    def value(self, id_: int, values: Mapping[int, Any]) -> Any:
        """A constant, which may be an expression of specialisation constants. LookupError if it cannot be known."""
        if (constant_id := self.marks[id_].get(Mark.SpecId, -1)) in values:
            return values[constant_id]
        opcode, (type_, *operands) = self._definitions[id_]
        if opcode in _TRUE + _FALSE:
            return opcode in _TRUE
        if opcode in _SCALAR:
            return np.frombuffer(struct.pack(f"{len(operands)}I", *operands), self.scalar(type_), 1).item()
        if opcode in _COMPOSITE:
            return [self.value(part, values) for part in operands]
        if opcode == Op.ConstantNull and self.is_scalar(type_):
            return 0
        if operands[0] == Op.VectorShuffle:
            return [(self.value(operands[1], values) + self.value(operands[2], values))[i] for i in operands[3:]]
        if operands[0] == Op.CompositeExtract:
            return functools.reduce(operator.getitem, operands[2:], self.value(operands[1], values))
        dtype, types = self.scalar(type_), [self.scalar(self._definitions[part][1][0]) for part in operands[1:]]

        def apply(*parts: Any) -> Any:
            return folded(operands[0], parts, types, dtype)

        parts = [self.value(part, values) for part in operands[1:]]
        if self.is_scalar(type_):
            return apply(*parts)
        return list(map(apply, *(part if isinstance(part, list) else itertools.repeat(part) for part in parts)))
