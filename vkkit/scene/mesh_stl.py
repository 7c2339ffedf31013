"""STL, binary or text: three corners for each triangle, and nothing shared."""

import codecs
import io
import re
from pathlib import Path

import numpy as np

from vkkit.scene.files import decoded, refuse_converted
from vkkit.scene.mesh_parts import Part

_HEADER_BYTES = 84  # a title, then the number of triangles
_ROW = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(path: Path, notes: list[str]) -> list[Part]:
    data = path.read_bytes()
    rows = int.from_bytes(data[80:_HEADER_BYTES], "little")
    spare = len(data) - _HEADER_BYTES - rows * _ROW.itemsize
    # A binary file's title may say "solid" too, but its count and its rows hold zero bytes. So does UTF-16.
    is_text = b"solid" in data[:1024].lower() and b"\0" not in data.rstrip(b"\0")[80:1024]
    if spare and (is_text or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))):
        vertices = _text(data if is_text else decoded(data)[0].encode())
    else:
        vertices = _binary(data, rows, spare, notes)
    return [Part(vertices, np.arange(len(vertices)).reshape(-1, 3))]


def _binary(data: bytes, rows: int, spare: int, notes: list[str]) -> np.ndarray:
    if spare < 0:
        raise ValueError(f"it is cut short: its header promises {rows:,} triangles, and it has {len(data):,} bytes.")
    if spare:
        refuse_converted(io.BytesIO(data))
    if spare >= _ROW.itemsize:
        notes.append(f"has {spare:,} bytes after the {rows:,} triangles that its header promises. They are left out.")
    return np.frombuffer(data, _ROW, rows, _HEADER_BYTES)["corners"].reshape(-1, 3)


def _text(data: bytes) -> np.ndarray:
    data = data.lower()
    data = re.sub(rb"solid[^\r\n]*?(?=facet\s+normal|[\r\n]|$)", b"solid ", data)  # a name may hold any word
    if not re.search(rb"end\s*solid", data[max(data.rfind(b"facet"), 0) :]):
        raise ValueError("it is cut short: it has no endsolid line.")
    corners = re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", data)
    if len(corners) != 3 * len(re.findall(rb"end\s*facet", data)):
        raise ValueError("a facet does not have three vertices.")
    return np.array(corners).astype(np.float64).reshape(-1, 3)
