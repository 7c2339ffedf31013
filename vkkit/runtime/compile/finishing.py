"""The last changes to SPIR-V before it goes to a driver, or out of vkkit."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.compile.words import (
    LOCAL_SIZE,
    LOCAL_SIZE_ID,
    Instruction,
    Mark,
    Op,
    assembled,
    instructions,
    string_length,
)

_SPECIAL = range(Op.SpecConstantTrue, Op.SpecConstantOp + 1)
_SUBGROUP = 3  # a scope


def without_variables(code: bytes, unused: Collection[int]) -> bytes:
    """Takes them off the entry point's list. Vulkan wants a descriptor for every binding that is on it."""

    def changed(opcode: int, operands: tuple[int, ...]) -> Instruction:
        if opcode != Op.EntryPoint:
            return opcode, operands
        start = 2 + string_length(operands[2:])
        return opcode, (*operands[:start], *(id_ for id_ in operands[start:] if id_ not in unused))

    return assembled(code, (changed(*one) for one in instructions(code))) if unused else code


def without_subgroup_waits(code: bytes) -> bytes:
    """With a fence in place of each subgroupBarrier().

    lavapipe takes that for a barrier of the workgroup, and abandons the subgroups that pass more of them than
    another does. Its lanes run in lockstep, so they need not wait.
    """
    if (4 << 16 | Op.ControlBarrier) not in np.frombuffer(code, np.uint32):  # its first word
        return code
    numbers = {operands[1]: operands[2] for opcode, operands in instructions(code) if opcode == Op.Constant}

    def changed() -> Iterator[Instruction]:
        for opcode, operands in instructions(code):
            if opcode != Op.ControlBarrier or numbers.get(operands[0]) != _SUBGROUP:
                yield opcode, operands
            elif numbers.get(operands[2]):
                yield Op.MemoryBarrier, operands[1:]

    return assembled(code, changed())


def frozen(module: Module, values: Mapping[int, Any]) -> bytes:
    """With plain constants in place of specialisation constants, and of the scalars that are worked out from them."""
    return assembled(module.code, _frozen(module, values))


def _frozen(module: Module, values: Mapping[int, Any]) -> Iterator[Instruction]:
    left: set[int] = set()  # expressions that only the driver evaluates
    for opcode, operands in instructions(module.code):
        if opcode == Op.Decorate and operands[1] == Mark.SpecId:
            continue
        if opcode == Op.ExecutionModeId and operands[1] == LOCAL_SIZE_ID:  # the plain form needs no feature
            yield Op.ExecutionMode, (operands[0], LOCAL_SIZE, *module.local_size(values))
        elif opcode == Op.SpecConstantComposite and left.isdisjoint(operands[2:]):
            yield Op.ConstantComposite, operands
        elif opcode in _SPECIAL and (constant := _constant(module, values, opcode, operands)):
            yield constant
        else:
            left.update(operands[1:2] if opcode in _SPECIAL else ())
            yield opcode, operands


def _constant(module: Module, values: Mapping[int, Any], opcode: int, operands: tuple[int, ...]) -> Instruction | None:
    type_, id_ = operands[:2]
    if opcode == Op.SpecConstantComposite or not module.is_scalar(type_):
        return None
    try:
        value = module.value(id_, values)
    except LookupError:
        return None
    dtype = module.scalar(type_)
    if dtype.kind == "b":
        return (Op.ConstantTrue if value else Op.ConstantFalse), (type_, id_)
    if dtype.kind != "f" and dtype.itemsize < 4:  # widened to a word with its sign
        dtype = np.dtype(dtype.kind + "4")
    words = np.frombuffer(np.array(value, dtype).tobytes().ljust(4, b"\0"), np.uint32)
    return Op.Constant, (type_, id_, *words.tolist())
