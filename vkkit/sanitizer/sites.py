"""The places in a shader that touch memory or wait at a barrier, and the lines that they come from."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from vkkit.runtime.compile.editor import Editor, Instruction
from vkkit.runtime.compile.source import SHADERS
from vkkit.runtime.compile.words import Op, string
from vkkit.sanitizer.pointers import Runs

READS = ("read", "atomic read", "atomic")
WRITES = ("write", "atomic write", "atomic")
_PREAMBLE = re.compile(r"\A(// OpModuleProcessed.*\n)+#line 1\n")  # which glslc puts before an embedded source


class Line(NamedTuple):
    file: str
    number: int


@dataclass(frozen=True)
class Site:
    """`action` is in READS or WRITES; or "barrier", "subgroup barrier" or "fence"; or "index", for a local array."""

    action: str
    line: Line | None
    space: str = ""  # "device", "shared" or "local"; for a fence, "device" if other workgroups can rely on it
    name: str = ""  # of the array
    member: str = ""  # of its block, if that has several
    memory: int = 0  # the same for sites that may touch the same bytes in one space
    runs: Runs = ()  # the bytes that it touches, from its offset
    rows: int = 1  # of a cooperative matrix, which repeats the runs at a stride
    lengths: tuple[int | None, ...] = ()  # what each of its indices must be under
    padded: bool = False  # whether it is a vector load that lib/core.glsl allows to reach past the end
    swaps: bool = False  # whether it is a compare-and-swap
    answers: bool = False  # whether it is an atomic whose result the shader uses
    cleared: bool = False  # whether it is in shared memory that starts as zeros
    in_library: bool = False  # whether it is in vkkit's shaders/lib, so that the caller's line says more

    @property
    def nbytes(self) -> int:
        return sum(self.runs[-1]) if self.runs else 0


class Lines:
    """Follows a module's OpLine instructions. `texts` has each file's text, where that is known."""

    def __init__(self, editor: Editor) -> None:
        self._source = source = editor.source
        self._files = {one[1]: string(one[2:]) for one in editor.declared(Op.String)}
        embedded = {self._files[one[3]]: string(one[4:]) for one in editor.declared(Op.Source) if len(one) > 4}
        embedded = {file: _PREAMBLE.sub("", text) for file, text in embedded.items()}
        self.texts: dict[str, str] = source.texts if source else embedded
        self.current: Line | None = None
        self.in_library = False

    def follow(self, instruction: Instruction) -> None:
        if instruction[0] == Op.Function and not self._source:
            self.current = None
        elif instruction[0] == Op.Line and self._source:
            lines = self._source.lines
            self.current = Line(*lines[min(instruction[2], len(lines)) - 1][:2])
            self.in_library = not self._source.is_shipped and self._source.paths[self.current.file].is_relative_to(
                SHADERS
            )
        elif instruction[0] == Op.Line:
            self.current = Line(self._files[instruction[1]], instruction[2])
