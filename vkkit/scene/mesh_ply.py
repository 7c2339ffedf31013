"""Meshes in PLY, under the property names that scanners, MeshLab and Blender use."""

import os
from pathlib import Path

import numpy as np

from vkkit.scene.mesh_parts import ImageFile, Part, checked_indices, distinct, triangulate, unit_colors
from vkkit.scene.ply import Element, Lists, Ply, Table

_UVS = "s t", "u v", "texture_u texture_v", "texture_s texture_t"
_COLORS = "red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b"


def read_ply(path: Path, notes: list[str]) -> list[Part]:
    with path.open("rb") as file:
        ply = Ply(file)
        if "vertex" not in ply.elements:
            raise ValueError("it has no vertex element.")
        if not any(ply.elements[name].rows for name in ply.elements.keys() & {"face", "tristrips"}):
            if ply.elements["vertex"].properties.keys() & {"f_dc_0", "packed_position"}:
                raise ValueError("it holds splats. Read it with vkkit.load_splats.")
            return []
        tables = ply.tables()
    vertex, face = tables["vertex"], tables.get("face", {})
    if (vertices := _columns(vertex, "x y z")) is None:
        raise ValueError("its vertices lack x, y or z.")
    normals, uvs = _columns(vertex, "nx ny nz"), _columns(vertex, *_UVS)
    colors = _colors(vertex, ply.elements["vertex"])
    if "face" not in tables or not ply.elements["face"].rows:
        face, sizes, corners = {}, *_from_strips(_indices(tables["tristrips"]))
    else:
        sizes, corners = _indices(face)
    corners = checked_indices(corners, len(vertices))
    places, faces = triangulate(vertices, corners, sizes)
    triangles = corners[places]

    # What a face holds becomes its vertices', which are split where two faces differ.
    corner_uvs = _corner_uvs(face, sizes)
    face_colors = _colors(face, ply.elements["face"]) if face and colors is None else None
    images = [ImageFile.beside(path, name) for name in _texture_names(ply)]
    numbers = _columns(face, "texnumber") if len(images) > 1 else None
    parts = []
    for number in [0] if numbers is None else np.unique(numbers):
        mine = slice(None) if numbers is None else numbers[faces, 0] == number
        own: dict[str, np.ndarray] = {}
        if corner_uvs is not None:
            own["uvs"] = corner_uvs[places[mine].ravel()]
        if face_colors is not None:
            own["colors"] = face_colors[faces[mine].repeat(3)]
        arrays = {"vertices": vertices, "normals": normals, "uvs": uvs, "colors": colors}
        indices = triangles[mine].ravel()
        if own or numbers is not None:
            first, renumbered = distinct(indices, *(column for values in own.values() for column in values.T))
            arrays = {name: None if values is None else values[indices[first]] for name, values in arrays.items()}
            arrays, indices = arrays | {name: values[first] for name, values in own.items()}, renumbered
        image = images[int(number)] if 0 <= number < len(images) else None
        part = Part(triangles=indices.reshape(-1, 3), image=image, **arrays)  # type: ignore[arg-type]
        parts.append(part if part.uvs is None else part._replace(uvs=part.uvs * [1, -1] + [0, 1]))
    return parts


def _columns(table: Table, *choices: str) -> np.ndarray | None:
    """The first set of properties that the table has, side by side."""
    for names in choices:
        columns = [column for name in names.split() if isinstance(column := table.get(name), np.ndarray)]
        if len(columns) == len(names.split()):
            return np.stack(columns, axis=1, dtype=np.float64)
    return None


def _colors(table: Table, element: Element) -> np.ndarray | None:
    for names in _COLORS:
        if (values := _columns(table, names)) is not None:
            kind = element.properties[names.split()[0]]
            return unit_colors(values) if "float" in kind else values / (65535 if kind == "uint16" else 255)
    return None


def _indices(table: Table) -> Lists:
    if not isinstance(found := table.get("vertex_indices", table.get("vertex_index")), Lists):
        raise ValueError("its faces lack the list vertex_indices.")
    return found


def _from_strips(strips: Lists) -> Lists:
    """A strip ends with its row, or at an index of -1."""
    items = np.insert(strips.items.astype(np.float64), strips.lengths.cumsum(), -1)
    at = np.arange(len(items))
    is_odd = (at - np.maximum.accumulate(np.where(items == -1, at + 1, 0))) % 2
    triangles = items[np.stack([at + is_odd, at + 1 - is_odd, at + 2], axis=1)[:-2]]
    triangles = triangles[(triangles != -1).all(axis=1)]
    return Lists(np.full(len(triangles), 3), triangles.ravel())


def _corner_uvs(face: Table, sizes: np.ndarray) -> np.ndarray | None:
    if not isinstance(given := face.get("texcoord"), Lists) or not len(given.items):
        return None
    if ((given.lengths != 2 * sizes) & (given.lengths != 0)).any():
        raise ValueError("a face's texcoord list does not have two numbers for each corner.")
    uvs = np.zeros((sizes.sum(), 2))
    uvs[(given.lengths != 0).repeat(sizes)] = given.items.reshape(-1, 2)
    return uvs


def _texture_names(ply: Ply) -> list[str]:
    comments = [comment.split(maxsplit=1) for comment in ply.comments]
    return [os.fsdecode(words[1]) for words in comments if len(words) == 2 and words[0].lower() == b"texturefile"]
