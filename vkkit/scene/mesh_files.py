"""Hands a mesh file to trimesh in a form that it reads rightly. Much that exporters write, it misreads in silence."""

import io
import re
import urllib.parse
from pathlib import Path
from typing import Any

import charset_normalizer
import trimesh

from vkkit.scene.ply import Ply

_LEAST_VALUES = {"v": 3, "vt": 1, "vn": 3, "f": 3}
_MAP_OPTIONS = re.compile(r"^(-\w+\s+(([-+.\d]+|on|off)\s+)+)+")  # as in `map_Kd -s 2 2 1 wood.png`
_PLAIN_FACES = re.compile(rb"element face (\d+)\s+property list u(char|int8) u?int(32)? \w+\s+end_header")
_COMPRESSED_GLTF = re.compile(rb'"extensionsRequired"\s*:\s*\[[^]]*?"(\w+_(draco_mesh|meshopt)_compression)"')


class Neighbours(trimesh.resolvers.FilePathResolver):
    """The files that a mesh names, in its folder or below. `missing` lists those that are not there."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.missing: list[str] = []

    def get(self, name: str) -> Any:
        for spelling in name, urllib.parse.unquote(_MAP_OPTIONS.sub("", name)).replace("\\", "/"):
            try:
                data = super().get(spelling)
            except (OSError, ValueError):
                continue
            return _text(data) if spelling.lower().endswith(".mtl") else data
        self.missing.append(name)
        raise FileNotFoundError(f"it needs {name!r}, which is not in its folder.")


def read_scene(data: bytes, kind: str, neighbours: Neighbours) -> Any:
    if data.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, not the mesh. Run `git lfs pull`.")
    if kind in ("gltf", "glb") and (found := _COMPRESSED_GLTF.search(data)):
        raise ValueError(f"it is compressed with {found[1].decode()}. Export it again without compression.")
    data = _plain_obj(_text(data)).encode() if kind == "obj" else data.removeprefix(b"\xef\xbb\xbf")
    stream = io.BytesIO(_plain_ply(data) if kind == "ply" else data)
    return trimesh.load_scene(stream, kind, resolver=neighbours, process=False)


def _text(data: bytes) -> str:
    return str(charset_normalizer.from_bytes(data).best() or "")


def _plain_obj(text: str) -> str:
    """Without indents, tabs, comments or relative indices, and with every corner in one form."""
    lines, seen, forms = [], {"v": 0, "vt": 0, "vn": 0}, set()
    text = re.sub(r"1\.#(IND|QNAN|INF)\d*", "nan", text)  # as Windows programs print it
    for line in re.sub(r"(?m)^([^#\n]*)\\\r?\n", r"\1 ", text).splitlines():  # a backslash joins two lines
        key, *values = line.partition("#")[0].split() or [""]
        if key in ("mtllib", "usemtl"):
            lines.append(" ".join(line.split(maxsplit=1)).strip())  # a name may hold a # or several spaces
        if key not in _LEAST_VALUES:
            continue
        if len(values) < _LEAST_VALUES[key]:
            raise ValueError(f"the line {line[:80]!r} is cut short.")
        if key == "f":
            if "-" in line or " 0" in line or "/0" in line:
                values = [_absolute(corner, seen) for corner in values]
            forms.add(_form(values[0]))
        else:
            seen[key] += 1
            if len(values) == 1:
                values.append("0")
        lines.append(" ".join([key, *values]))
    if len(forms) > 1:  # Faces without UVs get a spare one. Normals are kept if all faces have them.
        with_uvs, with_normals = any(uv for uv, _ in forms), all(normal for _, normal in forms)
        spare = str(seen["vt"] + 1) if with_uvs else ""

        def whole(corner: str) -> str:
            vertex, uv, normal, *_ = *corner.split("/"), "", ""
            return f"{vertex}/{uv or spare}/{normal if with_normals else ''}".rstrip("/")

        lines = [" ".join(["f", *map(whole, line.split()[1:])]) if line[0] == "f" else line for line in lines]
        if with_uvs:
            lines.append("vt 0 0")
    return "\n".join(lines)


def _form(corner: str) -> tuple[bool, bool]:
    """Whether it has a UV, and a normal."""
    _, uv, normal, *_ = *corner.split("/"), "", ""
    return bool(uv), bool(normal)


def _absolute(corner: str, seen: dict[str, int]) -> str:
    """A negative index counts back from the lines read so far, not from the end of the file."""
    indices = []
    for text, count in zip(corner.split("/"), seen.values(), strict=False):
        if text and (int(text) == 0 or int(text) < -count):
            raise ValueError(f"a face has the index {text}, but indices count up from 1 or back from -1.")
        indices.append(str(count + 1 + int(text)) if "-" in text else text)
    return "/".join(indices)


def _plain_ply(data: bytes) -> bytes:
    """With a header in UTF-8; and, if binary, with triangles only, since trimesh takes all faces to be alike."""
    header, end, body = data.partition(b"end_header")
    data = header.decode(errors="replace").encode() + end + body
    if b"format ascii" in header or not (found := _PLAIN_FACES.search(data, 0, len(data) - len(body))):
        return data
    at = start = Ply(io.BytesIO(data)).start_of("face")
    if len(data) - start == 13 * int(found[1]):
        return data
    triangles = []
    for _ in range(int(found[1])):
        if at >= len(data) or (stop := at + 1 + 4 * data[at]) > len(data):
            raise ValueError(f"it is cut short: its header promises {int(found[1]):,} faces.")
        triangles += [b"\3" + data[at + 1 : at + 5] + data[next_ : next_ + 8] for next_ in range(at + 5, stop - 4, 4)]
        at = stop
    if data[at:].strip():
        raise ValueError(f"it holds more than the {int(found[1]):,} faces that its header promises.")
    return b"".join([data[: found.start(1)], b"%d" % len(triangles), data[found.end(1) : start], *triangles])
