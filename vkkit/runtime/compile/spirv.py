"""Reads from SPIR-V what a caller must know: bindings, push constants and workgroup size."""

from __future__ import annotations

import itertools
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.runtime.compile.source import Source

# Opcodes, decorations and storage classes, as the SPIR-V specification numbers them.
_NAME, _MEMBER_NAME, _EXTENSION, _MODE, _CAPABILITY, _VARIABLE = 5, 6, 10, 16, 17, 59
_DECORATE, _MEMBER_DECORATE, _MODE_ID = 71, 72, 331
_BOOL, _INT, _FLOAT, _VECTOR, _MATRIX, _IMAGE, _SAMPLED_IMAGE = 20, 21, 22, 23, 24, 25, 27
_ARRAY, _RUNTIME_ARRAY, _STRUCT, _POINTER, _FUNCTION = 28, 29, 30, 32, 54
_TRUE, _FALSE, _SCALAR, _COMPOSITE, _CONSTANT_OP = (41, 48), (42, 49), (43, 50), (44, 51), 52
_SPEC_ID, _ROW_MAJOR, _ARRAY_STRIDE, _MATRIX_STRIDE, _NON_WRITABLE, _BINDING, _SET, _OFFSET = 1, 4, 6, 7, 24, 33, 34, 35
_NON_READABLE = 25
_OPAQUE, _UNIFORM, _WORKGROUP, _PUSH_CONSTANT, _STORAGE_BUFFER, _BLOCK = 0, 2, 4, 9, 12, 2
_SHUFFLE, _EXTRACT, _LOCAL_SIZE, _LOCAL_SIZE_ID = 79, 81, 17, 38

Instruction = tuple[int, tuple[int, ...]]  # the opcode and its operands


def _divide(a: int, b: int) -> int:
    return a // b if b else 0


# What OpSpecConstantOp can do to integers. Signed and unsigned forms agree on the sizes that matter here.
_OPERATIONS: dict[int, Callable[..., Any]] = {
    113: int, 114: int, 126: operator.neg, 128: operator.add, 130: operator.sub, 132: operator.mul,
    134: _divide, 135: _divide, 137: lambda a, b: a % (b or 1), 139: lambda a, b: a % (b or 1),
    164: operator.eq, 165: operator.ne, 166: operator.or_, 167: operator.and_, 168: operator.not_,
    169: lambda test, a, b: a if test else b, 170: operator.eq, 171: operator.ne,
    172: operator.gt, 173: operator.gt, 174: operator.ge, 175: operator.ge,
    176: operator.lt, 177: operator.lt, 178: operator.le, 179: operator.le,
    194: operator.rshift, 195: operator.rshift, 196: lambda a, b: a << (b & 63),
    197: operator.or_, 198: operator.xor, 199: operator.and_, 200: operator.invert,
}  # fmt: skip


@dataclass
class Type:
    """A GLSL type as it lies in memory. A vector, matrix or array is a `scalar` with a `shape` and `strides`."""

    scalar: np.dtype | None = None
    shape: tuple[int, ...] = ()  # 0 stands for an array without a size
    strides: tuple[int, ...] = ()
    members: dict[str, tuple[int, Type]] = field(default_factory=dict)  # of a struct: offset and type
    pointee: Type | None = None  # of a buffer reference
    readonly: bool = False
    writeonly: bool = False

    @property
    def nbytes(self) -> int:
        """Up to the end of its last element, not counting an array without a size."""
        if 0 in self.shape:
            return 0
        ends = [offset + member.nbytes for offset, member in self.members.values()]
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return last + (self.scalar.itemsize if self.scalar is not None else max(ends, default=0))

    def scalars(self, at: int = 0) -> Iterator[tuple[int, np.dtype]]:
        """The offset and type of each number in it. An array without a size counts as one element."""
        for index in np.ndindex(*(size or 1 for size in self.shape)):
            start = at + sum(map(operator.mul, index, self.strides))
            if self.scalar is not None:
                yield start, self.scalar
            for offset, member in self.members.values():
                yield from member.scalars(start + offset)

    def leaves(self) -> Iterator[Type]:
        if self.scalar is not None:
            yield self
        for _, member in self.members.values():
            yield from member.leaves()


@dataclass
class Binding:
    name: str
    set: int
    binding: int
    kind: str  # "buffer", "uniform", "image" or "sampler"
    type: Type


def _text(words: tuple[int, ...]) -> str:
    return struct.pack(f"{len(words)}I", *words).split(b"\0")[0].decode()


class Module:
    """A parsed shader. What depends on specialisation constants takes their `values` by constant_id."""

    def __init__(self, code: bytes, source: Source | None = None, macros: Mapping[str, Any] | None = None) -> None:
        self.code, self.source, self.macros = code, source, macros or {}  # the last two, if vkkit compiled it
        self.capabilities: set[int] = set()
        self.extensions: set[str] = set()
        self.names: dict[int, str] = {}
        self._member_names: dict[tuple[int, int], str] = {}
        self._marks: defaultdict[int | tuple[int, int], dict[int, int]] = defaultdict(dict)  # decorations
        self._definitions: dict[int, tuple[int, tuple[int, ...]]] = {}
        self.variables: list[tuple[int, int, int]] = []  # id, pointer type, storage class
        self._local_size: tuple[bool, tuple[int, ...]] = (False, (1, 1, 1))  # whether they are ids, and the three
        for opcode, operands in itertools.takewhile(lambda one: one[0] != _FUNCTION, self._instructions()):
            self._note(opcode, operands)

    def _instructions(self) -> Iterator[Instruction]:
        words, at = struct.unpack(f"{len(self.code) // 4}I", self.code), 5
        while at < len(words):
            end = at + (words[at] >> 16)
            yield words[at] & 0xFFFF, words[at + 1 : end]
            at = end

    def body(self) -> Iterator[Instruction]:
        """The instructions of its functions."""
        return itertools.dropwhile(lambda one: one[0] != _FUNCTION, self._instructions())

    def _note(self, opcode: int, operands: tuple[int, ...]) -> None:
        if opcode == _CAPABILITY:
            self.capabilities.add(operands[0])
        elif opcode == _EXTENSION:
            self.extensions.add(_text(operands))
        elif opcode == _NAME:
            self.names[operands[0]] = _text(operands[1:])
        elif opcode == _MEMBER_NAME:
            self._member_names[operands[0], operands[1]] = _text(operands[2:])
        elif opcode == _DECORATE:
            self._marks[operands[0]][operands[1]] = operands[-1]
        elif opcode == _MEMBER_DECORATE:
            self._marks[operands[0], operands[1]][operands[2]] = operands[-1]
        elif opcode in (_MODE, _MODE_ID) and operands[1] in (_LOCAL_SIZE, _LOCAL_SIZE_ID):
            self._local_size = (opcode == _MODE_ID, operands[2:])
        elif opcode == _VARIABLE:
            self.variables.append((operands[1], operands[0], operands[2]))
        elif _BOOL <= opcode <= _POINTER:
            self._definitions[operands[0]] = (opcode, operands[1:])
        elif _TRUE[0] <= opcode <= _CONSTANT_OP:
            self._definitions[operands[1]] = (opcode, (operands[0], *operands[2:]))

    def constants(self) -> dict[str, tuple[int, np.dtype]]:
        """The constant_id and type of each specialisation constant, by name."""
        by_id, sizes = self._local_size
        named = list(zip(sizes, ("local_size", "local_size_y", "local_size_z"), strict=True)) if by_id else []
        return {
            name: (self._marks[id_][_SPEC_ID], self.scalar(self._definitions[id_][1][0]))
            for id_, name in [*self.names.items(), *named]
            if _SPEC_ID in self._marks[id_]
        }

    def local_size(self, values: Mapping[int, Any]) -> tuple[int, ...]:
        by_id, sizes = self._local_size
        return tuple(self._value(size, values) for size in sizes) if by_id else sizes

    def shared_bytes(self, values: Mapping[int, Any]) -> int:
        types = [self._pointee(pointer) for _, pointer, storage in self.variables if storage == _WORKGROUP]
        sizes = [self._packed_bytes(type_, values) for type_ in types]
        overlaid = any(_BLOCK in self._marks[type_] for type_ in types)  # shared blocks all start at one address
        return max(sizes) if overlaid else sum(sizes)

    def push_constants(self, values: Mapping[int, Any]) -> Type:
        blocks = [pointer for _, pointer, storage in self.variables if storage == _PUSH_CONSTANT]
        return self._type(self._pointee(blocks[0]), values, {}, True) if blocks else Type()

    def bindings(self, values: Mapping[int, Any]) -> list[Binding]:
        found = []
        for id_, pointer, storage in self.variables:
            if storage not in (_STORAGE_BUFFER, _UNIFORM, _OPAQUE):
                continue
            block, marks, name = self._pointee(pointer), self._marks[id_], self.names.get(id_, "")
            opcode, operands = self._definitions.get(block, (0, ()))
            if opcode == _STRUCT:
                kind, type_ = "uniform" if storage == _UNIFORM else "buffer", self._type(block, values, {}, False)
                name = name or (next(iter(type_.members)) if len(type_.members) == 1 else self.names[block])
            elif opcode == _SAMPLED_IMAGE or (opcode == _IMAGE and operands[5] == 2):
                kind, type_ = "image" if opcode == _IMAGE else "sampler", Type()
            else:
                raise UnsupportedError(f"'{name}' cannot be bound: use single buffers, images or combined samplers.")
            type_.readonly |= kind in ("uniform", "sampler") or _NON_WRITABLE in marks
            type_.writeonly |= _NON_READABLE in marks
            found.append(Binding(name, marks.get(_SET, 0), marks.get(_BINDING, 0), kind, type_))
        return found

    def _pointee(self, pointer: int) -> int:
        return self._definitions[pointer][1][1]

    def pointed_at(self, pointer: int) -> tuple[int, np.dtype]:
        """The storage class of a type of pointer to numbers, and their type."""
        return self._definitions[pointer][1][0], self.scalar(self._pointee(pointer))

    def scalar(self, id_: int) -> np.dtype:
        """Of a number's type or a vector's."""
        opcode, operands = self._definitions[id_]
        if opcode == _VECTOR:
            return self.scalar(operands[0])
        if opcode == _BOOL:
            return np.dtype(np.bool_)
        return np.dtype(f"{'f' if opcode == _FLOAT else 'ui'[operands[1]]}{operands[0] // 8}")

    def _type(self, id_: int, values: Mapping[int, Any], marks: Mapping[int, int], follow: bool) -> Type:
        """`follow` looks behind buffer references, once: they may form a cycle."""
        opcode, operands = self._definitions[id_]
        if opcode == _POINTER:
            return Type(np.dtype(np.uint64), pointee=self._type(operands[1], values, {}, False) if follow else None)
        if opcode == _STRUCT:
            members, all_marks = {}, [self._marks[id_, index] for index in range(len(operands))]
            for index, (member, own) in enumerate(zip(operands, all_marks, strict=True)):
                members[self._member_names[id_, index]] = (own[_OFFSET], self._type(member, values, own, follow))
            readonly = all(_NON_WRITABLE in own for own in all_marks)
            return Type(members=members, readonly=readonly, writeonly=all(_NON_READABLE in own for own in all_marks))
        if opcode in (_BOOL, _INT, _FLOAT):
            return Type(self.scalar(id_))
        inner = self._type(operands[0], values, marks, follow)
        if opcode == _VECTOR:
            return Type(inner.scalar, (operands[1],), (inner.nbytes,))
        if opcode == _MATRIX:  # rows first, so that GLSL's m * v is NumPy's m @ v
            strides = (inner.strides[0], marks[_MATRIX_STRIDE])
            return Type(inner.scalar, (*inner.shape, operands[1]), strides[::-1] if _ROW_MAJOR in marks else strides)
        inner.shape = (self._value(operands[1], values) if opcode == _ARRAY else 0, *inner.shape)
        inner.strides = (self._marks[id_][_ARRAY_STRIDE], *inner.strides)
        return inner

    def _packed_bytes(self, id_: int, values: Mapping[int, Any]) -> int:
        opcode, operands = self._definitions[id_]
        if opcode == _STRUCT:
            return sum(self._packed_bytes(member, values) for member in operands)
        if opcode in (_VECTOR, _MATRIX, _ARRAY):
            count = self._value(operands[1], values) if opcode == _ARRAY else operands[1]
            if count < 1:
                raise UnsupportedError(f"With this config, a shared array would have {count} elements.")
            return int(count * self._packed_bytes(operands[0], values))
        return operands[0] // 8 if opcode in (_INT, _FLOAT) else 8 if opcode == _POINTER else 4

    def _value(self, id_: int, values: Mapping[int, Any]) -> Any:
        """An integer constant, which may be an expression of specialisation constants."""
        if (constant_id := self._marks[id_].get(_SPEC_ID, -1)) in values:
            return values[constant_id]
        opcode, (_, *operands) = self._definitions[id_]
        if opcode in _TRUE + _FALSE:
            return opcode in _TRUE
        if opcode in _SCALAR:
            return operands[0] - (operands[0] >> 31 << 32)
        if opcode in _COMPOSITE:
            return [self._value(part, values) for part in operands]
        if operands[0] == _SHUFFLE:
            return [(self._value(operands[1], values) + self._value(operands[2], values))[i] for i in operands[3:]]
        if operands[0] == _EXTRACT:
            return self._value(operands[1], values)[operands[2]]
        return _OPERATIONS[operands[0]](*(self._value(part, values) for part in operands[1:]))
