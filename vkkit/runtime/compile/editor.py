"""Rewrites SPIR-V: finds what an id stands for, and adds types, constants, variables and functions."""

from __future__ import annotations

import contextlib
import copy
import itertools
import struct
from collections.abc import Iterator, Sequence

from vkkit.runtime.compile.compiler import compile_glsl
from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.compile.words import Mark, Op, Space, assembled, instructions, string_length, string_words

Instruction = list[int]  # the opcode, then its operands
OURS = "vkkit."  # starts the name of all that a rewriting adds; no shading language allows the dot


# The opcodes of each part of a module that comes before its types, in the order in which they must stand.
_SECTIONS = [
    {17},
    {10},
    {11},
    {14},
    {15},
    {16, 331},
    {2, 3, 4, 7},
    {5, 6},
    {330},
    {71, 72, 73, 74, 75, 332, 5632, 5633},
]
_SECTION_OF = {opcode: index for index, opcodes in enumerate(_SECTIONS) for opcode in opcodes}
_CAPABILITIES: dict[tuple[int, ...], int] = {
    (Op.TypeInt, 8): 39,
    (Op.TypeInt, 16): 22,
    (Op.TypeInt, 64): 11,
    (Op.TypeFloat, 16): 9,
}
_VERSION_1_3, _VERSION_1_4 = 0x10300, 0x10400


class Editor:
    """A module's instructions, with line numbers if vkkit has its source. Change `code`, then call `finished`."""

    def __init__(self, module: Module) -> None:
        self.source, self._macros = module.source, module.macros
        rewritten = any(name.startswith(OURS) for name in module.names.values())
        if module.source and not rewritten:
            module = Module(compile_glsl(module.source, module.macros, lines=True), module.source, module.macros)
        self.module = module
        self._header, self._sections = (
            list(struct.unpack("5I", module.code[:20])),
            [list[Instruction]() for _ in _SECTIONS],
        )
        self._globals, self.code, self._added = list[Instruction](), list[Instruction](), list[Instruction]()
        self.types: dict[int, Instruction] = {}  # each without its own id
        self.values: dict[int, Instruction] = {}  # the instruction that gives each
        self.constants: set[int] = set()  # and all else that is declared outside the functions
        self.marks = copy.deepcopy(module.marks)  # `mark` adds to them
        self._known: dict[tuple[int, ...], int] = {}
        for opcode, operands in instructions(module.code):
            self._read([opcode, *operands])
        self.void, self.bool = self.type(Op.TypeVoid), self.type(Op.TypeBool)
        self.uint, self.wide = self.type(Op.TypeInt, 32, 0), self.type(Op.TypeInt, 64, 0)
        # A shader may declare a narrow type only to load and store it, but what is added also passes it around.
        for declared in self.types.values():
            if capability := _CAPABILITIES.get(tuple(declared[:2])):
                self.declare([Op.Capability, capability])

    def _read(self, instruction: Instruction) -> None:
        opcode, *operands = instruction
        if opcode == Op.Function or self.code:
            self.code.append(instruction)
            if operands and operands[0] in self.types:
                self.values[operands[1]] = instruction
        elif opcode in _SECTION_OF:
            self._sections[_SECTION_OF[opcode]].append(instruction)
        else:
            self._read_global(instruction)

    def _read_global(self, instruction: Instruction) -> None:
        opcode, *operands = instruction
        self._globals.append(instruction)
        if opcode in (Op.Line, Op.NoLine, Op.TypeForwardPointer):
            return
        if operands[0] in self.types:
            self.values[operands[1]] = instruction
            self.constants.add(operands[1])
        else:
            self.types[operands[0]] = [opcode, *operands[1:]]
            self._known.setdefault((opcode, *operands[1:]), operands[0])

    def declared(self, opcode: Op) -> list[Instruction]:
        """Its capabilities, strings, names or the like."""
        return [one for one in self._sections[_SECTION_OF[opcode]] if one[0] == opcode]

    def declare(self, instruction: Instruction) -> None:
        if instruction not in (section := self._sections[_SECTION_OF[instruction[0]]]):
            section.append(instruction)

    def new_id(self) -> int:
        self._header[3] += 1
        return self._header[3] - 1

    def type_of(self, value: int) -> int:
        return self.values[value][1]

    def pointee(self, pointer: int) -> int:
        """The type that a value points at."""
        return self.types[self.type_of(pointer)][2]

    def type(self, opcode: Op, *operands: int, fresh: bool = False) -> int:
        """One that is to have decorations of its own must be `fresh`."""
        if not fresh and (opcode, *operands) in self._known:
            return self._known[opcode, *operands]
        self._read_global([opcode, id_ := self.new_id(), *operands])
        return id_

    def constant(self, value: int, type_: int | None = None) -> int:
        """A uint, or a `wide` one."""
        words = [value % 2**32, value >> 32 & 0xFFFFFFFF] if type_ == self.wide else [value % 2**32]
        return self.global_value(Op.Constant, type_ or self.uint, *words)

    def global_value(self, opcode: Op, type_: int, *operands: int) -> int:
        if (key := (opcode, type_, *operands)) not in self._known:
            self._known[key] = self.new_id()
            self._read_global([opcode, type_, self._known[key], *operands])
        return self._known[key]

    def variable(self, name: str, type_: int, space: Space, *initial: int) -> int:
        self._read_global([Op.Variable, self.type(Op.TypePointer, space, type_), id_ := self.new_id(), space, *initial])
        self.declare([Op.Name, id_, *string_words(OURS + name)])
        if space == Space.Input or self._header[1] >= _VERSION_1_4:
            self.declared(Op.EntryPoint)[0].append(id_)
        return id_

    def built_in(self, number: int, type_: int) -> int:
        """The variable, which is added with that type unless the shader has its own."""
        entry = self.declared(Op.EntryPoint)[0]
        interface = entry[3 + string_length(entry[3:]) :]
        for id_ in interface:
            if self.marks[id_].get(Mark.BuiltIn) == number:
                return id_
        id_ = self.variable(f"built-in {number}", type_, Space.Input)
        self.mark(id_, Mark.BuiltIn, number)
        return id_

    def mark(self, id_: int, mark: Mark, *operands: int) -> None:
        self._sections[-1].append([Op.Decorate, id_, mark, *operands])
        self.marks[id_][mark] = operands[-1] if operands else mark

    def is_ours(self, id_: int) -> bool:
        return self.module.names.get(id_, "").startswith(OURS)

    @contextlib.contextmanager
    def function(self, name: str, result: int, parameters: Sequence[int]) -> Iterator[Writer]:
        """Adds a function, given the types of its result and its parameters. One with a result must return it."""
        writer = Writer(self, [])
        writer.id = writer.op(Op.Function, result, 0, self.type(Op.TypeFunction, result, *parameters))
        self._sections[_SECTION_OF[Op.Name]].append([Op.Name, writer.id, *string_words(OURS + name)])
        writer.parameters = [writer.op(Op.FunctionParameter, type_) for type_ in parameters]
        for parameter, type_ in zip(writer.parameters, parameters, strict=True):
            if self.types[type_][0] == Op.TypePointer:
                self.mark(parameter, Mark.Aliased)
        writer.start(self.new_id())
        yield writer
        if result == self.void:
            writer.do(Op.Return)
        writer.do(Op.FunctionEnd)
        self._added += writer.code

    def finished(self) -> Module:
        header = struct.pack("5I", self._header[0], max(self._header[1], _VERSION_1_3), *self._header[2:])
        everything = itertools.chain(*self._sections, self._globals, self.code, self._added)
        return Module(assembled(header, ((one[0], tuple(one[1:])) for one in everything)), self.source, self._macros)


class Writer:
    """Appends instructions to `code`. Numbers here are ids, unless they are said to be otherwise."""

    id: int  # of the function, if it is writing a new one
    parameters: list[int]
    block: int

    def __init__(self, editor: Editor, code: list[Instruction]) -> None:
        self.editor, self.code = editor, code

    def do(self, opcode: int, *operands: int) -> None:
        self.code.append([opcode, *operands])

    def op(self, opcode: int, type_: int, *operands: int) -> int:
        self.do(opcode, type_, id_ := self.editor.new_id(), *operands)
        self.editor.values[id_] = self.code[-1]
        return id_

    def call(self, function: int, *arguments: int) -> int:
        return self.op(Op.FunctionCall, self.editor.type_of(function), function, *arguments)

    def maths(self, opcode: Op, a: int, b: int) -> int:
        return self.op(opcode, self.editor.type_of(a), a, b)

    def test(self, opcode: Op, *operands: int) -> int:
        return self.op(opcode, self.editor.bool, *operands)

    def load(self, variable: int) -> int:
        return self.op(Op.Load, self.editor.pointee(variable), variable)

    def converted(self, value: int, type_: int, signed: bool = False) -> int:
        """An integer as one of another width or sign. A pointer gives its address."""
        own, wanted = self.editor.types[self.editor.type_of(value)], self.editor.types[type_]
        if own == wanted:
            return value
        if own[0] == Op.TypePointer:
            return self.op(Op.ConvertPtrToU, type_, value)
        return self.op(Op.Bitcast if own[1] == wanted[1] else Op.SConvert if signed else Op.UConvert, type_, value)

    def joined(self, low: int, high: int) -> int:
        """Two uints as a wide one. lavapipe's compiler crashes on the plain way, a bitcast, at 16 lanes."""
        editor = self.editor
        shifted = self.maths(Op.ShiftLeftLogical, self.converted(high, editor.wide), editor.constant(32))
        return self.maths(Op.BitwiseOr, shifted, self.converted(low, editor.wide))

    def words(self, value: int) -> list[int]:
        """The bits of a number or a vector as uints: two for each component of 64 bits, and otherwise one."""
        editor = self.editor
        opcode, *operands = editor.types[editor.type_of(value)]
        if opcode == Op.TypeVector:
            parts = [self.op(Op.CompositeExtract, operands[0], value, index) for index in range(operands[1])]
            return [word for part in parts for word in self.words(part)]
        if opcode == Op.TypeBool:
            return [self.op(Op.Select, editor.uint, value, editor.constant(1), editor.constant(0))]
        if opcode == Op.TypeFloat:
            if operands[0] < 32:
                value = self.op(Op.FConvert, editor.type(Op.TypeFloat, 32), value)
            value = self.op(Op.Bitcast, editor.wide if operands[0] == 64 else editor.uint, value)
        if opcode != Op.TypePointer and operands[0] < 64:
            return [self.converted(value, editor.uint, signed=opcode == Op.TypeInt and bool(operands[1]))]
        wide = self.converted(value, editor.wide)
        high = self.maths(Op.ShiftRightLogical, wide, editor.constant(32))
        return [self.converted(wide, editor.uint), self.converted(high, editor.uint)]

    def start(self, block: int) -> None:
        self.do(Op.Label, block)
        self.block = block

    @contextlib.contextmanager
    def when(self, condition: int) -> Iterator[None]:
        """An `if` around what the block writes. Only for new functions: it would upset an old one's blocks."""
        inside, after = self.editor.new_id(), self.editor.new_id()
        self.do(Op.SelectionMerge, after, 0)
        self.do(Op.BranchConditional, condition, inside, after)
        self.start(inside)
        yield
        self.do(Op.Branch, after)
        self.start(after)
