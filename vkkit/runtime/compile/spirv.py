"""Reads from SPIR-V what a caller must know: bindings, push constants and workgroup size."""

from __future__ import annotations

import functools
import itertools
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.runtime.compile.source import Source

# Opcodes, decorations and storage classes, as the SPIR-V specification numbers them.
_SOURCE, _NAME, _MEMBER_NAME, _EXTENSION, _ENTRY_POINT, _MODE, _CAPABILITY, _VARIABLE = 3, 5, 6, 10, 15, 16, 17, 59
_DECORATE, _MEMBER_DECORATE, _GROUP_DECORATE, _GROUP_MEMBER_DECORATE, _MODE_ID = 71, 72, 74, 75, 331
_BOOL, _INT, _FLOAT, _VECTOR, _MATRIX, _IMAGE, _SAMPLER, _SAMPLED_IMAGE = 20, 21, 22, 23, 24, 25, 26, 27
_ARRAY, _RUNTIME_ARRAY, _STRUCT, _POINTER, _FUNCTION = 28, 29, 30, 32, 54
_TRUE, _FALSE, _SCALAR, _COMPOSITE, _NULL, _CONSTANT_OP = (41, 48), (42, 49), (43, 50), (44, 51), 46, 52
_SPEC_ID, _ROW_MAJOR, _ARRAY_STRIDE, _MATRIX_STRIDE, _NON_WRITABLE, _BINDING, _SET, _OFFSET = 1, 4, 6, 7, 24, 33, 34, 35
_BUFFER_BLOCK, _BUILT_IN, _NON_READABLE = 3, 11, 25
_OPAQUE, _UNIFORM, _WORKGROUP, _PUSH_CONSTANT, _STORAGE_BUFFER, _BLOCK = 0, 2, 4, 9, 12, 2
_SHUFFLE, _EXTRACT, _LOCAL_SIZE, _LOCAL_SIZE_ID, _WORKGROUP_SIZE = 79, 81, 17, 38, 25
_COOPERATIVE_MATRIX, _HLSL_AND_SLANG = 4456, (5, 11)

# Where an instruction can name a global variable: calls, loads, stores, copies, chains and choices.
_POINTER_OPERANDS = {
    **dict.fromkeys((60, 61, 65, 66, 67, 68, 70, 83, 124, 227, *range(229, 243), 5614, 5615, 6035), slice(2, 3)),
    **dict.fromkeys((57, 169, 245, 401, 402, 403), slice(2, None)),
    **dict.fromkeys((62, 63, 64), slice(2)),
    **dict.fromkeys((228, 254), slice(1)),
    59: slice(3, None),
    12: slice(4, None),
}
LOCAL_SIZES = ("local_size", "local_size_y", "local_size_z")

Instruction = tuple[int, tuple[int, ...]]  # the opcode and its operands


def _divide(a: int, b: int) -> int:
    """Towards zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


# What OpSpecConstantOp can do to integers. Some operations read their operands with a sign, and some without.
_OPERATIONS: dict[int, Callable[..., Any]] = {
    113: int, 114: int, 126: operator.neg, 128: operator.add, 130: operator.sub, 132: operator.mul,
    134: _divide, 135: _divide, 137: lambda a, b: a % (b or 1), 138: lambda a, b: a - b * _divide(a, b),
    139: lambda a, b: a % (b or 1),
    164: operator.eq, 165: operator.ne, 166: operator.or_, 167: operator.and_, 168: operator.not_,
    169: lambda test, a, b: a if test else b, 170: operator.eq, 171: operator.ne,
    172: operator.gt, 173: operator.gt, 174: operator.ge, 175: operator.ge,
    176: operator.lt, 177: operator.lt, 178: operator.le, 179: operator.le,
    194: lambda a, b: a >> (b & 63), 195: lambda a, b: a >> (b & 63), 196: lambda a, b: a << (b & 63),
    197: operator.or_, 198: operator.xor, 199: operator.and_, 200: operator.invert,
}  # fmt: skip
_SIGNED = {114, 135, 138, 139, 173, 175, 177, 179, 195}


def _wrapped(value: Any, dtype: np.dtype, signed: bool) -> Any:
    if dtype.kind not in "iu" or isinstance(value, list):
        return value
    half = 1 << 8 * dtype.itemsize - 1
    return (value + half) % (2 * half) - half if signed else value % (2 * half)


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


class CooperativeMatrix(NamedTuple):
    scope: int
    rows: int
    columns: int
    use: int  # 0 for A, 1 for B, and 2 for the accumulator
    dtype: np.dtype | None  # None if NumPy lacks it


class ImageType(NamedTuple):
    dimensions: int
    numbers: str  # the kind that the shader reads and writes: "f", "i" or "u"
    format: int  # as SPIR-V numbers them; 0 if the shader leaves it open


@dataclass
class Binding:
    """A place for a descriptor. Several variables may lie there: this is the first that the shader uses, if any."""

    name: str
    set: int
    binding: int
    kind: str  # "buffer", "uniform", a storage "image", a "texture", a "sampler state", or a "sampler" with both
    type: Type
    used: bool = True
    image: ImageType | None = None
    aliases: list[str] = field(default_factory=list)  # the other variables' names
    nicknames: list[str] = field(default_factory=list)  # of their blocks and only members, which need not be unique
    views: list[Type] = field(default_factory=list)  # the other variables' types

    @property
    def place(self) -> str:
        return f"binding {self.set, self.binding}" if self.set else f"binding {self.binding}"


def instructions(code: bytes) -> Iterator[Instruction]:
    words, at = struct.unpack(f"{len(code) // 4}I", code), 5
    while at < len(words):
        end = at + (words[at] >> 16)
        yield words[at] & 0xFFFF, words[at + 1 : end]
        at = end


def assembled(original: bytes, new: Iterable[Instruction]) -> bytes:
    """Other instructions under the same header."""
    words = [word for opcode, operands in new for word in (len(operands) + 1 << 16 | opcode, *operands)]
    return original[:20] + struct.pack(f"{len(words)}I", *words)


def string(words: tuple[int, ...]) -> str:
    return struct.pack(f"{len(words)}I", *words).split(b"\0")[0].decode(errors="replace")


def string_length(words: tuple[int, ...]) -> int:
    """In words."""
    return struct.pack(f"{len(words)}I", *words).index(0) // 4 + 1


class Module:
    """A parsed shader with one entry point. What depends on specialisation constants takes their `values` by id."""

    def __init__(self, code: bytes, source: Source | None = None, macros: Mapping[str, Any] | None = None) -> None:
        self.code, self.source, self.macros = code, source, macros or {}  # the last two, if vkkit compiled it
        self.entry = "main"
        self.capabilities: set[int] = set()
        self.extensions: set[str] = set()
        self.modes: list[tuple[int, ...]] = []  # execution modes with their operands, but for the workgroup's size
        self.names: dict[int, str] = {}
        self._member_names: dict[tuple[int, int], str] = {}
        self._marks: defaultdict[int | tuple[int, int], dict[int, int]] = defaultdict(dict)  # decorations
        self._definitions: dict[int, tuple[int, tuple[int, ...]]] = {}
        self.variables: list[tuple[int, int, int]] = []  # id, pointer type, storage class
        self._local_size: tuple[bool, tuple[int, ...]] = (False, (1, 1, 1))  # whether they are ids, and the three
        self._matrices: list[tuple[int, ...]] = []
        self._transposed = False  # HLSL and Slang call a row what SPIR-V calls a column
        for opcode, operands in itertools.takewhile(lambda one: one[0] != _FUNCTION, self._instructions()):
            self._note(opcode, operands)

    def _instructions(self) -> Iterator[Instruction]:
        return instructions(self.code)

    def body(self) -> Iterator[Instruction]:
        """The instructions of its functions."""
        return itertools.dropwhile(lambda one: one[0] != _FUNCTION, self._instructions())

    def _note(self, opcode: int, operands: tuple[int, ...]) -> None:
        if opcode == _CAPABILITY:
            self.capabilities.add(operands[0])
        elif opcode == _EXTENSION:
            self.extensions.add(string(operands))
        elif opcode == _ENTRY_POINT:
            self.entry = string(operands[2:])
        elif opcode == _SOURCE:
            self._transposed = operands[0] in _HLSL_AND_SLANG
        elif opcode == _NAME:
            self.names[operands[0]] = string(operands[1:])
        elif opcode == _MEMBER_NAME:
            self._member_names[operands[0], operands[1]] = string(operands[2:])
        elif opcode == _DECORATE:
            self._marks[operands[0]][operands[1]] = operands[-1]
        elif opcode == _MEMBER_DECORATE:
            self._marks[operands[0], operands[1]][operands[2]] = operands[-1]
        elif opcode in (_GROUP_DECORATE, _GROUP_MEMBER_DECORATE):
            members = zip(operands[1::2], operands[2::2], strict=False)
            for target in operands[1:] if opcode == _GROUP_DECORATE else members:
                self._marks[target] |= self._marks[operands[0]]
        elif opcode in (_MODE, _MODE_ID) and operands[1] in (_LOCAL_SIZE, _LOCAL_SIZE_ID):
            self._local_size = (opcode == _MODE_ID, operands[2:])
        elif opcode == _MODE:
            self.modes.append(operands[1:])
        elif opcode == _COOPERATIVE_MATRIX:
            self._matrices.append(operands[1:])
        elif opcode == _VARIABLE:
            self.variables.append((operands[1], operands[0], operands[2]))
        elif _BOOL <= opcode <= _POINTER:
            self._definitions[operands[0]] = (opcode, operands[1:])
        elif _TRUE[0] <= opcode <= _CONSTANT_OP:
            self._definitions[operands[1]] = (opcode, (operands[0], *operands[2:]))
            if opcode in _COMPOSITE and self._marks[operands[1]].get(_BUILT_IN) == _WORKGROUP_SIZE:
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
        return {id_: self._marks[id_][_SPEC_ID] for id_ in self._definitions if _SPEC_ID in self._marks.get(id_, ())}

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
        implied = {(numbers.get(id_), self._value(id_, {})) for id_ in sizes if by_id}
        choices = defaultdict(list)
        for id_, number in numbers.items():
            value = self._value(id_, {})
            choices[number].append((id_ in self.names, (number, value) not in implied, value))
        return {number: max(own)[2] for number, own in choices.items() if len({one[2] for one in own}) > 1}

    def local_size(self, values: Mapping[int, Any]) -> tuple[int, ...]:
        by_id, sizes = self._local_size
        return tuple(self._length(size, values) for size in sizes) if by_id else sizes

    def cooperative_matrices(self, values: Mapping[int, Any]) -> Iterator[CooperativeMatrix]:
        for number, *sizes in self._matrices:
            scope, rows, columns, use = (self._value(id_, values) for id_ in sizes)
            yield CooperativeMatrix(scope, rows, columns, use, self.scalar(number) if self.is_scalar(number) else None)

    def shortest_array(self, values: Mapping[int, Any]) -> int:
        lengths = {operands[1] for opcode, operands in self._definitions.values() if opcode == _ARRAY}
        return min((self._length(id_, values) for id_ in lengths if self._is_known(id_, values)), default=1)

    def _is_known(self, id_: int, values: Mapping[int, Any]) -> bool:
        try:
            self._value(id_, values)
        except LookupError:  # such as the length of a cooperative matrix
            return False
        return True

    def shared_bytes(self, values: Mapping[int, Any]) -> int:
        types = self._own(_WORKGROUP)
        sizes = [self._packed_bytes(type_, values) for type_ in types]
        overlaid = any(_BLOCK in self._marks[type_] for type_ in types)  # shared blocks all start at one address
        return max(sizes) if overlaid else sum(sizes)

    def push_constants(self, values: Mapping[int, Any]) -> Type:
        blocks = self._own(_PUSH_CONSTANT)
        return self._type(blocks[0], values, {}, True) if blocks else Type()

    def bindings(self, values: Mapping[int, Any]) -> list[Binding]:
        """One for each set and binding that is declared, in the module's order."""
        places = defaultdict(list)
        for id_, pointer, storage in self.variables:
            if storage in (_STORAGE_BUFFER, _UNIFORM, _OPAQUE):
                one = self._binding(id_, self._pointee(pointer), storage, values)
                places[one.set, one.binding].append(one)
        merged, taken = list(map(_merged, places.values())), set()
        for one in sorted(merged, key=lambda one: not one.used):
            one.name = one.place if one.name in taken else one.name
            taken.add(one.name)
        return merged

    def unused_resources(self) -> set[int]:
        bound = (_STORAGE_BUFFER, _UNIFORM, _OPAQUE)
        return {id_ for id_, _, storage in self.variables if storage in bound and id_ not in self._used}

    def _binding(self, id_: int, block: int, storage: int, values: Mapping[int, Any]) -> Binding:
        marks, name, (opcode, operands) = self._marks[id_], self.names.get(id_), self._definitions.get(block, (0, ()))
        one = Binding("", marks.get(_SET, 0), marks.get(_BINDING, 0), "", Type(), id_ in self._used)
        if opcode == _STRUCT:
            one.kind = "uniform" if storage == _UNIFORM and _BUFFER_BLOCK not in self._marks[block] else "buffer"
            one.type = self._type(block, values, {}, False)
            only = self._member_names.get((block, 0)) if len(operands) == 1 else None
            one.nicknames = [nickname for nickname in (only, self.names.get(block)) if nickname]
        elif opcode == _SAMPLER:
            one.kind = "sampler state"
        elif opcode in (_IMAGE, _SAMPLED_IMAGE):
            numbers, dim, _, arrayed, multisampled, sampled, format_, *_ = (
                operands if opcode == _IMAGE else self._definitions[operands[0]][1]
            )
            if dim in (1, 2) and not arrayed and not multisampled:
                one.kind = "sampler" if opcode == _SAMPLED_IMAGE else "image" if sampled == 2 else "texture"
                one.image = ImageType(dim + 1, self.scalar(numbers).kind, format_)
        one.name = name or next(iter(one.nicknames), one.place)
        if one.used and not one.kind:
            what = "an array of descriptors" if opcode in (_ARRAY, _RUNTIME_ARRAY) else "another kind of resource"
            raise UnsupportedError(f"'{one.name}' is {what}. Only buffers, 2-D and 3-D images and samplers are bound.")
        one.type.readonly |= one.kind not in ("buffer", "image") or _NON_WRITABLE in marks
        one.type.writeonly |= _NON_READABLE in marks
        return one

    def _pointee(self, pointer: int) -> int:
        return self._definitions[pointer][1][1]

    def pointed_at(self, pointer: int) -> tuple[int, np.dtype]:
        """The storage class of a type of pointer to numbers, and their type."""
        return self._definitions[pointer][1][0], self.scalar(self._pointee(pointer))

    def is_scalar(self, id_: int) -> bool:
        """Whether it is a type of number that NumPy has."""
        opcode, operands = self._definitions.get(id_, (0, ()))
        return opcode in (_BOOL, _INT) or (opcode == _FLOAT and len(operands) == 1)

    def scalar(self, id_: int) -> np.dtype:
        """Of a number's type or a vector's."""
        opcode, operands = self._definitions[id_]
        if opcode == _VECTOR:
            return self.scalar(operands[0])
        if opcode == _BOOL:
            return np.dtype(np.bool_)
        if opcode == _FLOAT and operands[0] == 8:  # passed as its bits
            return np.dtype(np.uint8)
        return np.dtype(f"{'f' if opcode == _FLOAT else 'ui'[operands[1]]}{operands[0] // 8}")

    def _type(self, id_: int, values: Mapping[int, Any], marks: Mapping[int, int], follow: bool) -> Type:
        """`follow` looks behind buffer references, once: they may form a cycle."""
        opcode, operands = self._definitions[id_]
        if opcode == _POINTER:
            return Type(np.dtype(np.uint64), pointee=self._behind(id_, values) if follow else None)
        if opcode == _STRUCT:
            members, all_marks = {}, [self._marks[id_, index] for index in range(len(operands))]
            for index, (member, own) in enumerate(zip(operands, all_marks, strict=True)):
                name = self._member_names.get((id_, index)) or str(index)
                name = str(index) if name in members else name
                members[name] = (own.get(_OFFSET, 0), self._type(member, values, own, follow))
            readonly = all(_NON_WRITABLE in own for own in all_marks)
            return Type(members=members, readonly=readonly, writeonly=all(_NON_READABLE in own for own in all_marks))
        if opcode in (_BOOL, _INT, _FLOAT):
            return Type(self.scalar(id_))
        inner = self._type(operands[0], values, marks, follow)
        if opcode == _VECTOR:
            return Type(inner.scalar, (operands[1],), (inner.nbytes,))
        if opcode == _MATRIX:  # rows first, so that GLSL's m * v is NumPy's m @ v
            shape, strides = (*inner.shape, operands[1]), (inner.strides[0], marks.get(_MATRIX_STRIDE, inner.nbytes))
            strides, order = strides[::-1] if _ROW_MAJOR in marks else strides, -1 if self._transposed else 1
            return Type(inner.scalar, shape[::order], strides[::order])
        inner.shape = (self._length(operands[1], values) if opcode == _ARRAY else 0, *inner.shape)
        inner.strides = (self._marks[id_].get(_ARRAY_STRIDE, 0), *inner.strides)
        return inner

    def _behind(self, pointer: int, values: Mapping[int, Any]) -> Type:
        """The block that a buffer reference points at. Slang's `float*` points at the first of any number."""
        block = self._pointee(pointer)
        type_ = self._type(block, values, {}, False)
        if _BLOCK in self._marks[block]:
            return type_
        stride = self._marks[pointer].get(_ARRAY_STRIDE, type_.nbytes)
        type_.shape, type_.strides = (0, *type_.shape), (stride, *type_.strides)
        return Type(members={"0": (0, type_)})

    def _packed_bytes(self, id_: int, values: Mapping[int, Any]) -> int:
        opcode, operands = self._definitions[id_]
        if opcode == _STRUCT:
            return sum(self._packed_bytes(member, values) for member in operands)
        if opcode in (_VECTOR, _MATRIX, _ARRAY):
            count = self._length(operands[1], values) if opcode == _ARRAY else operands[1]
            return int(count * self._packed_bytes(operands[0], values))
        return operands[0] // 8 if opcode in (_INT, _FLOAT) else 8 if opcode == _POINTER else 4

    def _length(self, id_: int, values: Mapping[int, Any]) -> int:
        """A size that has wrapped round below zero is given as negative."""
        return int(_wrapped(self._value(id_, values), np.dtype(np.int32), signed=True))

    def _value(self, id_: int, values: Mapping[int, Any]) -> Any:
        """A constant, which may be an expression of specialisation constants. LookupError if it cannot be known."""
        if (constant_id := self._marks[id_].get(_SPEC_ID, -1)) in values:
            return values[constant_id]
        opcode, (type_, *operands) = self._definitions[id_]
        if opcode in _TRUE + _FALSE:
            return opcode in _TRUE
        if opcode in _SCALAR:
            return np.frombuffer(struct.pack(f"{len(operands)}I", *operands), self.scalar(type_), 1).item()
        if opcode in _COMPOSITE:
            return [self._value(part, values) for part in operands]
        if opcode == _NULL and self.is_scalar(type_):
            return 0
        if operands[0] == _SHUFFLE:
            return [(self._value(operands[1], values) + self._value(operands[2], values))[i] for i in operands[3:]]
        if operands[0] == _EXTRACT:
            return functools.reduce(operator.getitem, operands[2:], self._value(operands[1], values))
        operation, dtype, signed = _OPERATIONS[operands[0]], self.scalar(type_), operands[0] in _SIGNED
        types = [self.scalar(self._definitions[part][1][0]) for part in operands[1:]]

        def apply(*parts: Any) -> Any:
            result = operation(*(_wrapped(part, own, signed) for part, own in zip(parts, types, strict=True)))
            return _wrapped(result, dtype, dtype.kind == "i")

        parts = [self._value(part, values) for part in operands[1:]]
        if self.is_scalar(type_):
            return apply(*parts)
        return list(map(apply, *(part if isinstance(part, list) else itertools.repeat(part) for part in parts)))


def _merged(declared: list[Binding]) -> Binding:
    """The variables at one set and binding, as one."""
    used = [one for one in declared if one.used] or declared[:1]
    kinds = {one.kind for one in used}
    first = next((one for one in used if one.image), used[0])
    if len(kinds) > 1 and kinds <= {"texture", "sampler state", "sampler"}:  # HLSL's t0 and s0
        first.kind = "sampler"
    elif len(kinds) > 1 or len({one.image for one in used} - {None}) > 1:
        names = " and ".join(f"'{one.name}'" for one in used)
        raise UnsupportedError(
            f"{names} are of different kinds, but share binding {first.binding}. Give each its own number: "
            "HLSL's registers t0, u0 and b0 all become binding 0 unless they are shifted."
        )
    others = [one for one in declared if one is not first]
    first.type.readonly = all(one.type.readonly for one in used)
    first.type.writeonly = all(one.type.writeonly for one in used)
    first.aliases = [one.name for one in others if one.name != first.name]
    first.nicknames += [name for one in others for name in one.nicknames]
    first.views = [one.type for one in others if one.kind == first.kind]
    return first
