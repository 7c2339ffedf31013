"""`load_mesh`: has a format's reader give the parts of a file, and joins them into one mesh."""

import io
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from vkkit.scene.atlas import Sheet, pack
from vkkit.scene.files import refuse_stand_ins
from vkkit.scene.mesh_gltf import read_gltf
from vkkit.scene.mesh_obj import read_obj
from vkkit.scene.mesh_parts import ImageFile, Part, with_metals
from vkkit.scene.mesh_ply import read_ply
from vkkit.scene.mesh_stl import read_stl
from vkkit.scene.meshes import SUFFIXES, Atlas, Material, Mesh, checksum, unit

_READERS = {".obj": read_obj, ".ply": read_ply, ".stl": read_stl, ".gltf": read_gltf, ".glb": read_gltf}


def load_mesh(
    path: str | os.PathLike[str], texture: str | os.PathLike[str] | None = None, *, origin: ArrayLike = (0, 0, 0)
) -> Mesh:
    """Reads OBJ, PLY, STL or glTF. Polygons become triangles, and the parts of a scene one mesh, each in its place.

    `texture` is an image file to use in place of the file's materials. `origin` is subtracted from the vertices before
    they are rounded to float32, which keeps the detail of a mesh in map coordinates.
    """
    path = Path(path).expanduser()
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise ValueError(f"load_mesh reads {', '.join(SUFFIXES)}; got {path.name}.")
    if np.shape(origin) != (3,) or not np.isfinite(origin).all():
        raise ValueError(f"origin is three numbers, x, y and z; got {origin!r}.")
    notes: list[str] = []
    with np.errstate(all="ignore"):  # real files hold NaNs, which the rasteriser skips
        try:
            with path.open("rb") as file:
                refuse_stand_ins(file.read(64))
            if not (parts := [part for part in reader(path, notes) if len(part.triangles)]):
                raise ValueError("it has no triangles. It may be cut short, or hold only points or lines.")
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as {path.suffix[1:].upper()}: {error}") from error
        mesh = replace(_joined(parts, np.asarray(origin, np.float64), notes), colors_multiply=reader is read_gltf)
        if texture is None:
            mesh = _painted(mesh, parts, notes)
        elif mesh.uvs is None:
            raise ValueError(f"{path} has no texture coordinates, so it cannot take a texture.")
        else:
            image = _opened(Path(texture).expanduser())
            mesh = replace(mesh, texture=Sheet(image, (1, 1, 1), ("repeat", "repeat")).pixels(image.size))
    for note in notes:
        warnings.warn(f"{path.name} {note}", stacklevel=2)
    return mesh


def _joined(parts: list[Part], origin: np.ndarray, notes: list[str]) -> Mesh:
    """An array that only some parts have is filled in for the others."""
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    triangles = np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=False)])
    vertices = np.concatenate([part.vertices for part in parts]) - origin
    _note_flattening(vertices, triangles, origin, notes)

    def filled(name: str, *blank: float) -> np.ndarray | None:
        given = [(getattr(part, name), len(part.vertices)) for part in parts]
        if all(values is None for values, _ in given):
            return None
        return np.concatenate([np.tile(blank, (n, 1)) if one is None else one for one, n in given], dtype=np.float32)

    normals, colors = None, filled("colors", 1, 1, 1)
    # A program that has no normals to write may fill their place with zeros.
    parts = [part if part.normals is None or part.normals.any() else part._replace(normals=None) for part in parts]
    if any(part.normals is not None for part in parts):
        normals = unit(np.concatenate([Mesh(*part[:3]).vertex_normals() for part in parts]))
    colors = None if colors is None else np.nan_to_num(colors).clip(0, 1)
    return Mesh(vertices.astype(np.float32), triangles.astype(np.uint32), normals, filled("uvs", 0, 0), colors=colors)


def _note_flattening(vertices: np.ndarray, triangles: np.ndarray, origin: np.ndarray, notes: list[str]) -> None:
    """If rounding moves corners by a hundredth of a short edge, and another origin would cure that."""
    corners = vertices[triangles[:: len(triangles) // 100_000 + 1]]
    corners = corners[np.isfinite(corners).all(axis=(1, 2))]
    edges = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    if not edges.any():
        return
    centre = np.round((corners.min(axis=(0, 1)) + corners.max(axis=(0, 1))) / 2)
    error, cured = (np.abs(points - points.astype(np.float32)).max() for points in (corners, corners - centre))
    if error > (short := np.quantile(edges[edges > 0], 0.1)) / 100 and cured < error / 8:
        better = ", ".join(f"{value:.0f}" for value in origin + centre + 0.0)
        notes.append(
            f"lies so far from the origin that float32 moves its vertices by up to {error:.2g}, and it has edges of "
            f"{short:.2g}. Pass origin=({better}) to load_mesh, which subtracts that first."
        )


def _painted(mesh: Mesh, parts: list[Part], notes: list[str]) -> Mesh:
    """The mesh with its materials, and their images as one texture."""
    images = _decoded([part.image for part in parts if part.image and part.uvs is not None], notes)
    if unused := [part.image.name for part in parts if part.image and part.image.data and part.uvs is None]:
        notes.append(f"has no texture coordinates for {unused[0]!r}, which is left out. Export it again with its UVs.")
    looks = [(part.material, part.image if part.image in images and part.uvs is not None else None) for part in parts]
    if set(looks) == {(None, None)}:
        return mesh
    numbers = {look: number for number, look in enumerate(dict.fromkeys(looks))}
    ids = np.repeat([numbers[look] for look in looks], [len(part.vertices) for part in parts]).astype(np.uint32)
    mesh = replace(mesh, materials=tuple(material or Material() for material, _ in numbers), material_ids=ids)
    if not images or mesh.uvs is None:
        return mesh

    keys = [(image, one.color, one.wrap) for one, (_, image) in zip(mesh.materials, numbers, strict=True)]
    unlike = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    white = PIL.Image.new("RGB", (1, 1), "white")
    sheets = [Sheet(images[image] if image else white, color, wrap) for image, color, wrap in unlike]
    if len(sheets) == 1:
        return replace(mesh, texture=sheets[0].pixels(sheets[0].image.size))
    sheet_of = np.array([unlike[key] for key in keys])
    order = np.argsort(sheet_of[ids], kind="stable")
    groups = np.split(mesh.uvs[order].astype(np.float64), np.bincount(sheet_of[ids]).cumsum()[:-1])
    texture, regions, moved = pack(sheets, groups, notes)
    uvs = np.empty_like(mesh.uvs)
    uvs[order] = np.concatenate(moved)
    atlas = Atlas(texture.shape[:2], regions[sheet_of], mesh.uvs, checksum(uvs))
    return replace(mesh, uvs=uvs, texture=texture, atlas=atlas)


def _decoded(files: list[ImageFile], notes: list[str]) -> dict[ImageFile, PIL.Image.Image]:
    images, missing = {}, []
    for file in dict.fromkeys(files):
        if file.data is None:
            missing.append(repr(file.name))
            continue
        try:
            images[file] = image = _opened(io.BytesIO(file.data))
            if file.specular and image.mode == "RGB":
                pair = image, _opened(io.BytesIO(file.specular)).convert("RGB").resize(image.size)
                mixed = with_metals(*(np.asarray(one, np.float32) / 255 for one in pair))
                images[file] = PIL.Image.fromarray(np.rint(mixed * 255).astype(np.uint8))
        except (OSError, ValueError, SyntaxError, NotImplementedError):
            notes.append(f"names {file.name!r}, which is damaged, too large or in a rare format. Save it as PNG.")
    if missing:
        notes.append(f"names {', '.join(missing)}, not found in its folder. Pass texture= for an image.")
    return images


def _opened(file: Any) -> PIL.Image.Image:
    try:
        image = PIL.Image.open(file)
    except PIL.Image.DecompressionBombError:
        raise ValueError(f"{file} has too many pixels to decode. Scale it down.") from None
    with image:
        if image.mode.startswith("I;16"):  # as RGB, Pillow would clip it to 8 bits
            return PIL.Image.fromarray(np.asarray(image, np.float32))
        return image.convert("RGBA").convert("RGB")
