"""The last changes to SPIR-V before it goes to a driver, or out of vkkit."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from vkkit.runtime.compile.spirv import Instruction, Module, assembled, instructions, string_length

_ENTRY_POINT, _MODE, _MODE_ID, _DECORATE = 15, 16, 331, 71
_TRUE, _FALSE, _CONSTANT, _COMPOSITE, _SPECIAL = 41, 42, 43, 44, range(48, 53)
_SPECIAL_COMPOSITE, _CONTROL_BARRIER, _MEMORY_BARRIER, _SUBGROUP = 51, 224, 225, 3
_SPEC_ID, _LOCAL_SIZE, _LOCAL_SIZE_ID = 1, 17, 38


def without_variables(code: bytes, unused: Collection[int]) -> bytes:
    """Takes them off the entry point's list. Vulkan wants a descriptor for every binding that is on it."""

    def changed(opcode: int, operands: tuple[int, ...]) -> Instruction:
        if opcode != _ENTRY_POINT:
            return opcode, operands
        start = 2 + string_length(operands[2:])
        return opcode, (*operands[:start], *(id_ for id_ in operands[start:] if id_ not in unused))

    return assembled(code, (changed(*one) for one in instructions(code))) if unused else code


def without_subgroup_waits(code: bytes) -> bytes:
    """With a fence in place of each subgroupBarrier().

    lavapipe takes that for a barrier of the workgroup, and abandons the subgroups that pass more of them than
    another does. Its lanes run in lockstep, so they need not wait.
    """
    numbers = {operands[1]: operands[2] for opcode, operands in instructions(code) if opcode == _CONSTANT}

    def changed() -> Iterator[Instruction]:
        for opcode, operands in instructions(code):
            if opcode != _CONTROL_BARRIER or numbers.get(operands[0]) != _SUBGROUP:
                yield opcode, operands
            elif numbers.get(operands[2]):
                yield _MEMORY_BARRIER, operands[1:]

    return assembled(code, changed())


def frozen(module: Module, values: Mapping[int, Any]) -> bytes:
    """With plain constants in place of specialisation constants, and of the scalars that are worked out from them."""
    return assembled(module.code, _frozen(module, values))


def _frozen(module: Module, values: Mapping[int, Any]) -> Iterator[Instruction]:
    left: set[int] = set()  # expressions that only the driver evaluates
    for opcode, operands in instructions(module.code):
        if opcode == _DECORATE and operands[1] == _SPEC_ID:
            continue
        if opcode == _MODE_ID and operands[1] == _LOCAL_SIZE_ID:  # the plain form needs no feature
            yield _MODE, (operands[0], _LOCAL_SIZE, *module.local_size(values))
        elif opcode == _SPECIAL_COMPOSITE and left.isdisjoint(operands[2:]):
            yield _COMPOSITE, operands
        elif opcode in _SPECIAL and (constant := _constant(module, values, opcode, operands)):
            yield constant
        else:
            left.update(operands[1:2] if opcode in _SPECIAL else ())
            yield opcode, operands


def _constant(module: Module, values: Mapping[int, Any], opcode: int, operands: tuple[int, ...]) -> Instruction | None:
    type_, id_ = operands[:2]
    if opcode == _SPECIAL_COMPOSITE or not module.is_scalar(type_):
        return None
    try:
        value = module._value(id_, values)
    except LookupError:
        return None
    dtype = module.scalar(type_)
    if dtype.kind == "b":
        return (_TRUE if value else _FALSE), (type_, id_)
    if dtype.kind != "f" and dtype.itemsize < 4:  # widened to a word with its sign
        dtype = np.dtype(dtype.kind + "4")
    words = np.frombuffer(np.array(value, dtype).tobytes().ljust(4, b"\0"), np.uint32)
    return _CONSTANT, (type_, id_, *words.tolist())
