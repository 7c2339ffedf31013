"""Reads PLY's tables: a mesh's all at once, and splats a block at a time, so that they are never in memory twice."""

import contextlib
import itertools
import os
import struct
import warnings
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np

from vkkit.scene.files import refuse_converted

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
    lists: dict[str, tuple[str, str]] = field(default_factory=dict)  # the types of a list's length and of its items


class Lists(NamedTuple):
    """A property that has a list in each row."""

    lengths: np.ndarray
    items: np.ndarray  # one row's after another's


Table = dict[str, np.ndarray | Lists]
_Types = dict[str, list[np.dtype]]  # a property has one, or two if it is a list


class Ply:
    """The header of an open file. `elements` are its tables by name, in the file's order."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.format = file, ""
        self.elements: dict[str, Element] = {}
        self.comments: list[bytes] = []
        file.readline(16)
        while (line := file.readline(_MAX_HEADER_BYTES)).strip() != b"end_header":
            if not line.endswith(b"\n") or file.tell() > _MAX_HEADER_BYTES:
                raise ValueError("the PLY header has no end_header line. The file is truncated or damaged.")
            if line.lstrip().lower().startswith(b"comment"):
                self.comments.append(line.strip()[len(b"comment") :].strip())
            else:
                self._declare(line.decode("latin-1").split())
        if not self.format:
            raise ValueError("the PLY header has no format line.")
        self._start = file.tell()
        self._held = file.seek(0, os.SEEK_END) - self._start
        # Windows programs may end the header's lines with CRLF and leave the data whole.
        if line.endswith(b"\r\n") and self.format != "ascii" and self._spare_bytes() != 0:
            file.seek(self._start)
            refuse_converted(file)

    def _spare_bytes(self) -> int | None:
        """How much longer it is than its header says. None where text or lists leave that open."""
        if self.format == "ascii" or any(element.rows and element.lists for element in self.elements.values()):
            return None
        return self._held - sum(map(self._least_bytes, self.elements))

    def note_surplus(self, notes: list[str]) -> None:
        """Bytes that a transfer puts among the rows shift all that follow, and only the file's length tells."""
        if (spare := self._spare_bytes() or 0) > 0:
            self._file.seek(-spare, os.SEEK_END)
            if self._file.read(_MAX_HEADER_BYTES).strip(b"\0\t\n\r "):
                notes.append(
                    f"The file is {spare:,} bytes longer than its header says. Either some splats are left out, or it "
                    "was damaged by being copied as text and its values are wrong. Export or copy it again."
                )

    def _declare(self, words: list[str]) -> None:
        last = next(reversed(self.elements.values()), None)
        match words:
            case [] | ["obj_info", *_]:
                pass
            case [word, *_] if not last and word not in ("format", "element", "property"):
                pass  # old versions of Blender sign the file without saying "comment"
            case ["format", name, _] if name in _BYTE_ORDERS:
                self.format = name
            case ["element", name, rows] if rows.isdecimal() and name not in self.elements:
                self.elements[name] = Element(int(rows))
            case ["property", "list", length, item, name] if last and {length, item} <= _TYPES.keys():
                last.properties[name], last.lists[name] = "list", (_TYPES[length], _TYPES[item])
            case ["property", kind, _, *_] if last and kind in _TYPES and " ".join(words[2:]) not in last.properties:
                last.properties[" ".join(words[2:])] = _TYPES[kind]  # a scalar field's name may hold spaces
            case _:
                raise ValueError(f"the PLY header has a line that is wrong or repeated: {' '.join(words)[:80]!r}.")

    def _dtype(self, name: str) -> np.dtype:
        element = self.elements[name]
        if element.rows and element.lists:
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
        needed = sum(map(self._least_bytes, self._through(name))) - (self.format == "ascii")  # the last newline
        if self._held < needed:
            raise ValueError(
                f"the header claims {self.elements[name].rows:,} rows of '{name}', which take {needed:,} bytes, but "
                f"the file holds {self._held:,}. It is truncated, or its header is wrong."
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

    def tables(self) -> dict[str, Table]:
        """Every element, by property. The numbers of a text file all come as float64."""
        self._file.seek(self._start)
        data, text, order = self._file.read(), self.format == "ascii", _BYTE_ORDERS[self.format]
        lines = None
        if text:  # from here on it is a binary file whose every type is float64
            data, lines = _numbers(data)
        tables, at = {}, 0
        for name, element in self.elements.items():
            kinds = {key: element.lists.get(key, (kind,)) for key, kind in element.properties.items()}
            types = {key: [np.dtype("f8" if text else one).newbyteorder(order) for one in kinds[key]] for key in kinds}  # type: ignore[arg-type]
            try:
                tables[name], at = _table(data, at, element.rows if types else 0, types, lines)
            except (EOFError, struct.error):
                raise ValueError(
                    f"it is cut short or damaged: its header promises {element.rows:,} {_rows_of(name)}."
                ) from None
        if tables and at < len(data) and (text or data[at:].strip(b"\0\t\n\r ")):
            raise ValueError(f"it holds more than the {element.rows:,} {_rows_of(name)} that its header promises.")
        return tables


def _rows_of(name: str) -> str:
    return {"vertex": "vertices", "face": "faces"}.get(name, f"rows of '{name}'")


def _numbers(text: bytes) -> tuple[bytes, np.ndarray]:
    """As float64, with the byte at which each line begins and the last ends."""
    text = text.strip(b"\0\t\n\r ")
    lines = 8 * np.unique(np.cumsum([0, *(len(line.split()) for line in text.splitlines())]))
    # Before NumPy 2.3, a word that is no number only gave a warning.
    with warnings.catch_warnings(action="error"), contextlib.suppress(ValueError, DeprecationWarning):
        if len(data := np.fromstring(text, sep=" ").tobytes()) == lines[-1]:
            return data, lines
    raise ValueError("it is damaged: its rows hold something other than numbers.")


def _table(data: bytes, start: int, rows: int, types: _Types, lines: np.ndarray | None) -> tuple[Table, int]:
    """An element, and where it ends. A text file's rows are its `lines`, whose spare numbers are passed over."""
    if lines is not None:
        lines = lines[lines.searchsorted(start) :][: rows + 1]
    least = sum(kinds[0].itemsize for kinds in types.values())
    if start + rows * least > len(data) or (lines is not None and len(lines) <= rows):
        raise EOFError
    # Most files' rows are all like the first, and then nothing needs walking.
    first, end = _walk(data, start, min(rows, 1), types, lines)
    stride, end = end - start, start + rows * (end - start)
    if rows and end <= len(data) and (lines is None or (np.diff(lines) == stride).all()):
        table: Table = {}
        for (name, kinds), (at,) in zip(types.items(), first.T, strict=True):
            column = np.ndarray(rows, kinds[0], data, at, (stride,))
            if len(kinds) == 1:
                table[name] = column
            elif (column == column[0]).all():
                shape, strides = (rows, int(column[0])), (stride, kinds[1].itemsize)
                items = np.ndarray(shape, kinds[1], data, at + kinds[0].itemsize, strides)
                table[name] = Lists(column.astype(np.int64), items.ravel())
            else:
                break
        else:
            return table, end
    places, end = _walk(data, start, rows, types, lines)
    return {name: _gather(data, at, kinds) for (name, kinds), at in zip(types.items(), places.T, strict=True)}, end


def _walk(data: bytes, at: int, rows: int, types: _Types, lines: np.ndarray | None) -> tuple[np.ndarray, int]:
    """Where each property of each row begins, and where the last row ends."""
    places, steps = array("q"), []
    for head, *item in types.values():
        code = head.str[0].replace("|", "=") + head.char.replace("l", "q").replace("L", "Q")  # as `struct` spells it
        steps.append((head.itemsize, struct.Struct(code).unpack_from, item[0].itemsize if item else 0))
    for row in range(rows):
        for size, length_of, item_size in steps:
            places.append(at)
            if item_size:
                if not 0 <= (length := length_of(data, at)[0]) <= len(data) or length % 1:
                    raise EOFError
                at += int(length) * item_size
            at += size
        end = len(data) if lines is None else int(lines[row + 1])
        if at > end:
            raise EOFError
        at = at if lines is None else end
    return np.array(places, np.int64).reshape(rows, len(types)), at


def _gather(data: bytes, places: np.ndarray, kinds: list[np.dtype]) -> np.ndarray | Lists:
    def at_every_byte(dtype: np.dtype) -> np.ndarray:
        return np.ndarray(max(len(data) - dtype.itemsize + 1, 0), dtype, data, 0, (1,))

    heads = at_every_byte(kinds[0])[places]
    if len(kinds) == 1:
        return heads
    lengths, size = heads.astype(np.int64), kinds[1].itemsize
    origins = places + kinds[0].itemsize - size * (lengths.cumsum() - lengths)
    return Lists(lengths, at_every_byte(kinds[1])[origins.repeat(lengths) + size * np.arange(lengths.sum())])


def _parse(lines: list[bytes], dtype: np.dtype, start: int) -> np.ndarray:
    try:
        return np.loadtxt(lines, dtype, comments=None, ndmin=1, encoding="latin-1")
    except ValueError as error:
        raise ValueError(f"it is truncated or damaged in the rows from {start:,} on: {error}") from None
