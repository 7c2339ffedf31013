"""Reads PLY's tables a block at a time, so that a large scene is never in memory twice."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

_MAX_HEADER_BYTES = 1 << 20
_BLOCK_ROWS = 4096  # small enough to stay in cache while its columns are picked out
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_SIZED = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"]
_TYPES = dict(zip(["char", "uchar", "short", "ushort", "int", "uint", "float", "double"], _SIZED, strict=True))
_TYPES |= {name: name for name in [*_SIZED, "float16", "int64", "uint64"]} | {"half": "float16"}


@dataclass
class Element:
    rows: int
    properties: dict[str, str] = field(default_factory=dict)  # NumPy's name for each type, or "list"


class Ply:
    """The header of an open file. `elements` are its tables by name, in the file's order."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.format = file, ""
        self.elements: dict[str, Element] = {}
        file.readline(16)
        while (line := file.readline(_MAX_HEADER_BYTES)).strip() != b"end_header":
            if not line.endswith(b"\n") or file.tell() > _MAX_HEADER_BYTES:
                raise ValueError("the PLY header has no end_header line. The file is truncated or damaged.")
            self._declare(line.decode("latin-1").split())
        if not self.format:
            raise ValueError("the PLY header has no format line.")
        self._start = file.tell()

    def _declare(self, words: list[str]) -> None:
        last = next(reversed(self.elements.values()), None)
        match words:
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                self.format = name
            case ["element", name, rows] if rows.isdecimal() and name not in self.elements:
                self.elements[name] = Element(int(rows))
            case ["property", "list", _, _, name] if last:
                last.properties[name] = "list"
            case ["property", kind, name] if last and kind in _TYPES and name not in last.properties:
                last.properties[name] = _TYPES[kind]
            case _:
                raise ValueError(f"the PLY header has a line that is wrong or repeated: {' '.join(words)[:80]!r}.")

    def _dtype(self, name: str) -> np.dtype:
        element = self.elements[name]
        if element.rows and "list" in element.properties.values():
            raise ValueError(f"its '{name}' element holds lists, as a mesh does and a splat scene does not.")
        fields = [(key, kind) for key, kind in element.properties.items() if kind != "list"]
        return np.dtype(fields).newbyteorder(_BYTE_ORDERS[self.format])  # type: ignore[arg-type]

    def _through(self, name: str) -> list[str]:
        names = list(self.elements)
        return names[: names.index(name) + 1]

    def _least_bytes(self, name: str) -> int:
        dtype = self._dtype(name)
        return self.elements[name].rows * (2 * len(dtype.names or ()) if self.format == "ascii" else dtype.itemsize)

    def start_of(self, name: str) -> int:
        """Where an element's rows begin in a binary file."""
        return self._start + sum(map(self._least_bytes, self._through(name)[:-1]))

    def require(self, name: str) -> None:
        """Raises unless the file is long enough for an element. Call it before making room for its rows."""
        held = os.fstat(self._file.fileno()).st_size - self._start
        needed = sum(map(self._least_bytes, self._through(name))) - (self.format == "ascii")  # the last newline
        if held < needed:
            raise ValueError(
                f"the header claims {self.elements[name].rows:,} rows of '{name}', which take {needed:,} bytes, but "
                f"the file holds {held:,}. It is truncated, or its header is wrong."
            )

    def blocks(self, name: str) -> Iterator[tuple[slice, np.ndarray]]:
        """An element's rows as records, with the place of each block among them."""
        self.require(name)
        dtype, rows, before = self._dtype(name), self.elements[name].rows, self._through(name)[:-1]
        text = self.format == "ascii"
        self._file.seek(self._start if text else self.start_of(name))
        lines = itertools.islice(filter(bytes.strip, self._file), sum(self.elements[one].rows for one in before), None)
        for start in range(0, rows, _BLOCK_ROWS):
            count = min(_BLOCK_ROWS, rows - start)
            if not text:
                block = np.frombuffer(self._file.read(count * dtype.itemsize), dtype)
            elif len(chunk := list(itertools.islice(lines, count))) == count:
                block = _parse(chunk, dtype, start)
            else:
                raise ValueError(f"it is truncated: {start + len(chunk):,} rows of '{name}', of {rows:,} claimed.")
            yield slice(start, start + count), block


def _parse(lines: list[bytes], dtype: np.dtype, start: int) -> np.ndarray:
    try:
        return np.loadtxt(lines, dtype, comments=None, ndmin=1, encoding="latin-1")
    except ValueError as error:
        raise ValueError(f"it is truncated or damaged in the rows from {start:,} on: {error}") from None
