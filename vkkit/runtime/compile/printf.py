"""debugPrintfEXT: turns each call into records of a log, and those back into text."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkkit.runtime.compile import log
from vkkit.runtime.compile.editor import Editor, Instruction, Writer
from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.compile.words import Op, string

DISPATCH = log.OWN  # the header's word that tells one dispatch from the next, and is the third of each record
_DATA_WORDS = log.RECORD_WORDS - 3
_IMPORT = "NonSemantic.DebugPrintf"
_SPECIFIER = re.compile(r"%%|%([-+ #0]*\d*(?:\.\d*)?)(?:v[234])?(?:ul\b|[hlz]*([cdiouxXpaAeEfFgG]))")


class Call(NamedTuple):
    """A call's format, and each argument's type and number of components. A narrow one travels as 32 bits."""

    format: str
    arguments: tuple[tuple[str, int], ...]

    @property
    def records(self) -> int:
        words = sum(np.dtype(dtype).itemsize // 4 * size for dtype, size in self.arguments)
        return max(-(-words // _DATA_WORDS), 1)

    def text(self, records: np.ndarray) -> str:
        """A specifier with no argument stays as it is written."""
        arguments = self._values(records[:, -_DATA_WORDS:].tobytes())

        def replaced(match: re.Match[str]) -> str:
            if match[0] == "%%" or (values := next(arguments, None)) is None:
                return "%" if match[0] == "%%" else match[0]
            return ", ".join(_formatted(value, match[1], match[2] or "u") for value in values)

        return _SPECIFIER.sub(replaced, self.format).removesuffix("\n")

    def _values(self, data: bytes) -> Iterator[np.ndarray]:
        for dtype, size in self.arguments:
            yield (values := np.frombuffer(data, dtype, size))
            data = data[values.nbytes :]


def _formatted(value: Any, flags: str, letter: str) -> str:
    """A specifier of the wrong kind still shows the value, not its bits."""
    if value.dtype.kind == "f":
        return float(value).hex() if letter in "aA" else f"%{flags}{letter if letter in 'eEfFgG' else 'g'}" % value
    if letter == "c":
        return chr(int(value) % 256)
    if letter in "ouxXp":
        return f"%{flags}{'#x' if letter == 'p' and not flags else letter.replace('p', 'x')}" % value.view(
            f"u{value.itemsize}"
        )
    return f"%{flags}{letter if letter in 'eEfFgG' else 'd'}" % (
        value.view(f"i{value.itemsize}") if letter in "di" else value
    )


def prints(module: Module) -> bool:
    return _IMPORT.encode() in module.code


def rewritten(module: Module, local_size: Sequence[int]) -> tuple[Module, dict[int, Call]]:
    """The shader with a log, and its calls by the site in their records."""
    editor = Editor(module)
    output, calls = log.Log(editor, "prints", local_size, counts_all=True), {}
    imports = {one[1] for one in editor.declared(Op.ExtInstImport) if string(one[2:]) == _IMPORT}
    strings = {one[1]: string(one[2:]) for one in editor.declared(Op.String)}
    writer = Writer(editor, list[Instruction]())
    for instruction in editor.code:
        if instruction[0] != Op.ExtInst or instruction[3] not in imports:
            writer.code.append(instruction)
            continue
        format_, *arguments = instruction[5:]
        call = Call(strings[format_], tuple(_kind(editor, editor.type_of(one)) for one in arguments))
        site = int.from_bytes(hashlib.sha256(repr(call).encode()).digest()[:4])
        calls[site] = call
        words = [word for argument in arguments for word in writer.words(argument)]
        dispatch = output.read(writer, editor.constant(DISPATCH))
        for first in range(0, call.records * _DATA_WORDS, _DATA_WORDS):
            output.append(writer, editor.constant(site), [dispatch, *words[first : first + _DATA_WORDS]])
    editor.code = writer.code
    return editor.finished(), calls


def _kind(editor: Editor, type_: int) -> tuple[str, int]:
    opcode, *operands = editor.types[type_]
    if opcode == Op.TypeVector:
        return _kind(editor, operands[0])[0], operands[1]
    if opcode not in (Op.TypeBool, Op.TypeInt, Op.TypeFloat, Op.TypePointer):
        raise TypeError("debugPrintfEXT prints numbers and vectors. Pass a matrix, a struct or an array in its parts.")
    if opcode in (Op.TypeBool, Op.TypePointer):
        return "u4" if opcode == Op.TypeBool else "u8", 1
    return f"{'f' if opcode == Op.TypeFloat else 'ui'[operands[1]]}{max(operands[0] // 8, 4)}", 1
