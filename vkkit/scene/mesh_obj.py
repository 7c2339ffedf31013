"""Wavefront OBJ's polygons, and the diffuse colours and images of its MTL files."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vkkit.scene.files import decoded, neighbour
from vkkit.scene.mesh_parts import ImageFile, Part, checked_indices, distinct, triangulate, unit_colors
from vkkit.scene.meshes import Material

_LEAST_VALUES = {"v": 3, "vt": 1, "vn": 3, "f": 3}
_ABSENT = np.iinfo(np.int64).min  # the UV or normal of a corner that has none
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"  # some locales write a decimal comma
_MAP_OPTION = re.compile(rf"-(\w+)\s+((?:(?:{_NUMBER}|on|off|[rgbmlz]|sphere|sRGB|linear)\s+)+)")  # `-s 2 2 1 a.png`


class _Paint(NamedTuple):
    material: Material | None = None
    image: str | None = None
    scale: tuple[float, ...] = (1, 1)
    offset: tuple[float, ...] = (0, 0)


def read_obj(path: Path, notes: list[str]) -> list[Part]:
    rows: dict[str, list[str]] = {"v": [], "vt": [], "vn": []}
    written: list[str] = []  # every face's corners, such as "7/2/5"
    faces: list[int] = []  # for each: its size, its material, and how many of v, vt and vn came before it
    used: dict[str | None, int] = {}
    libraries, name = [], None
    text, encoding = decoded(path.read_bytes())
    for key, rest in _statements(text):
        if key in _LEAST_VALUES:
            rest = rest.partition("#")[0]
            if len(values := rest.split()) < _LEAST_VALUES[key]:
                raise ValueError(f"the line {f'{key} {rest}'.strip()[:80]!r} is cut short.")
            if key == "f":
                written += values
                faces += len(values), used.setdefault(name, len(used)), *map(len, rows.values())
            else:
                rows[key].append(rest if len(values) > 1 else f"{rest} 0")
        elif key == "usemtl":
            name = rest
        elif key == "mtllib":
            libraries.append(rest)
    if not faces:
        return []

    table = np.reshape(faces, (-1, 5))
    sizes, materials, before = table[:, 0], table[:, 1], table[:, 2:]
    vertices, colors = _numbers(rows["v"], 0, 3), _colors(rows["v"])
    v, vt, vn = _indices(written, before.repeat(sizes, axis=0), rows)
    uvs = np.vstack([_numbers(rows["vt"], 0, 2), [0, 0]]) if (vt >= 0).any() else None  # the last is for index -1
    normals = _numbers(rows["vn"], 0, 3) if (vn >= 0).all() else None
    places, owners = triangulate(vertices, v, sizes)
    is_second = (sizes[owners] == 4) & (np.diff(owners, prepend=-1) == 0)
    places[is_second] = np.roll(places[is_second], -1, axis=1)  # a quad is (0, 1, 2) and (2, 3, 0)

    image_of = functools.cache(functools.partial(ImageFile.beside, path))
    order = np.argsort(materials[owners], kind="stable")
    groups = np.split(places[order], np.bincount(materials[owners], minlength=len(used)).cumsum()[:-1])
    parts = []
    for paint, group in zip(_paints(path, encoding, libraries, list(used), notes), groups, strict=True):
        corners = group.ravel()
        first, renumbered = distinct(v[corners], vt[corners], *([] if normals is None else [vn[corners]]))
        kept = corners[first]
        part = Part(
            vertices[v[kept]],
            renumbered.reshape(-1, 3),
            None if normals is None else normals[vn[kept]],
            None if uvs is None else (uvs[vt[kept]] * paint.scale + paint.offset) * [1, -1] + [0, 1],
            None if colors is None else colors[v[kept]],
            paint.material,
            image_of(paint.image) if paint.image else None,
        )
        parts.append(part)
    return parts


def _statements(text: str) -> Iterator[tuple[str, str]]:
    """Each line's keyword and the rest. Comments stay, since a name may hold a #."""
    if "1.#" in text:
        text = re.sub(r"1\.#(IND|QNAN|INF)\d*", "nan", text)  # as Windows programs print it
    if "\\" in text:
        text = re.sub(r"(?m)^([^#\n]*)\\\r?\n", r"\1 ", text)  # a backslash joins two lines
    for line in text.splitlines():
        if words := line.split(maxsplit=1):
            yield words[0], words[1].rstrip() if len(words) > 1 else ""


def _numbers(lines: list[str], start: int, stop: int) -> np.ndarray:
    return _parsed(lines, usecols=range(start, stop)) if lines else np.empty((0, stop - start))


def _parsed(lines: list[str], **options: Any) -> np.ndarray:
    try:
        return np.loadtxt(lines, ndmin=2, **options)
    except ValueError as error:  # its row is not the file's line
        raise ValueError(f"a vertex or a face is damaged: {str(error).partition(' at row')[0]}.") from None


def _colors(lines: list[str]) -> np.ndarray | None:
    """From `v x y z r g b`. A vertex that has none is white."""
    colored = [index for index, line in enumerate(lines) if len(line.split()) >= 6]
    if not colored:
        return None
    colors = np.ones((len(lines), 3))
    colors[colored] = unit_colors(_numbers([lines[index] for index in colored], 3, 6))
    return colors


def _indices(written: list[str], before: np.ndarray, rows: dict[str, list[str]]) -> Iterator[np.ndarray]:
    """Each corner's vertex, UV and normal, counted from 0. It is -1 where the corner has none."""
    text = "\n".join(written) + "\n"
    if len({corner.count("/") for corner in written}) > 1:
        text = "".join(corner + "/" * (2 - corner.count("/")) + "\n" for corner in written)
    text = text.replace("//", f"/{_ABSENT}/").replace("/\n", f"/{_ABSENT}\n")
    given = _parsed(text.splitlines(), dtype=np.int64, delimiter="/")
    for column, (key, lines) in enumerate(rows.items()):
        indices = np.full(len(given), -1)
        # Some exporters number UVs or normals, and then write none.
        if key == "v" or (column < given.shape[1] and lines):
            present = (given[:, column] != _ABSENT) | (key == "v")
            if not (numbers := given[present, column]).all():
                raise ValueError("a face has the index 0, but indices count up from 1 or back from -1.")
            # A negative index counts back from the lines read so far, not from the end of the file.
            numbers = np.where(numbers < 0, before[present, column] + numbers, numbers - 1)
            indices[present] = checked_indices(numbers, len(lines), f"'{key}' lines")
        yield indices


def _paints(path: Path, encoding: str, libraries: list[str], used: list[str | None], notes: list[str]) -> list[_Paint]:
    """One for each name that faces use. None is that of the faces before any `usemtl`."""
    known: dict[str | None, _Paint] = {}
    missing = None
    # Two guesses at a code page may differ, and then the same bytes would be two names.
    encodings = () if encoding.startswith(("ascii", "utf")) else (encoding, "utf_8", "utf_16")
    for names in dict.fromkeys(libraries):  # one name with spaces in it, or several
        found = [neighbour(path.parent, names)]
        files = [file for file in (found if found[0] else [neighbour(path.parent, n) for n in names.split()]) if file]
        missing = missing if files else names
        for file in files:
            known.update(_read_mtl(decoded(file.read_bytes(), *encodings)[0], file.parent.relative_to(path.parent)))
    if len(known) == 1:
        known[None] = next(iter(known.values()))
    elif known and used == [None]:
        notes.append(f"has {len(known)} materials in its .mtl file, but no `usemtl` line to choose one.")
    unknown = [name for name in used if name and name not in known and name not in ("None", "(null)")]
    if unknown and known and not missing:
        notes.append(f"uses the material {unknown[0]!r}, which its .mtl file does not define.")
    return [known.get(name, _Paint(image=missing)) for name in used]  # a lost library is reported as a lost image


def _read_mtl(text: str, folder: Path) -> Iterator[tuple[str, _Paint]]:
    """Its images are named from `folder`, which is its own, as seen from the OBJ's."""
    blocks: dict[str, dict[str, str]] = {}
    block: dict[str, str] = {}
    for key, rest in _statements(text):
        if key.lower() == "newmtl":
            block = blocks[rest] = {}
        block[key.lower()] = rest
    for name, block in blocks.items():
        image, options = block.get("map_kd", "").partition(" # ")[0].rstrip(), {}
        while option := _MAP_OPTION.match(image):
            image, options[option[1]] = image[option.end() :], option[2].split()
        wrap = "clamp" if options.get("clamp") == ["on"] else "repeat"
        # Beside an image, exporters write a Kd that they do not mean: black, or their viewport's grey.
        color = np.resize(_floats("" if image else block.get("kd", "")) or [1.0], 3).clip(0, 1)
        scale, offset = (_floats(" ".join(options.get(key, []))) for key in "so")
        material = Material(name, tuple(color.tolist()), (wrap, wrap))
        yield name, _Paint(material, image and str(folder / image.strip('"')), (*scale, 1, 1)[:2], (*offset, 0, 0)[:2])


def _floats(text: str) -> list[float]:
    return [float(word.replace(",", ".")) for word in re.findall(_NUMBER, text.partition("#")[0])]
