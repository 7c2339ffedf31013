"""Triangle meshes, and reading them through trimesh."""

import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vkkit import pictures
from vkkit.scene.frozen import changeable_in_place

SUFFIXES = (".obj", ".ply", ".stl", ".gltf", ".glb")


@changeable_in_place
@dataclass(frozen=True, eq=False)
class Mesh:
    """NumPy arrays that share one list of triangles. What a file does not have is None."""

    vertices: np.ndarray  # float32 [V, 3]
    triangles: np.ndarray  # uint32 [T, 3]
    normals: np.ndarray | None = None  # float32 [V, 3]
    uvs: np.ndarray | None = None  # float32 [V, 2]; v = 0 is the texture's top row, as `vkkit.texture` takes it
    texture: np.ndarray | None = None  # float32 [H, W, 3] in 0..1, top row first

    def __repr__(self) -> str:
        extras = "".join(f", {name}" for name in ("normals", "uvs", "texture") if getattr(self, name) is not None)
        return f"<Mesh of {len(self.vertices):,} vertices, {len(self.triangles):,} triangles{extras}>"

    def vertex_normals(self) -> np.ndarray:
        """Its own normals, or else the mean of the triangles around each vertex, weighted by area."""
        if self.normals is not None:
            return self.normals
        triangles = np.asarray(self.triangles, np.int64).reshape(-1, 3)
        a, b, c = np.asarray(self.vertices, np.float64)[triangles.T]
        with np.errstate(invalid="ignore"):
            faces = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0).repeat(3, axis=0)
        return _unit(np.transpose([np.bincount(triangles.flat, axis, len(self.vertices)) for axis in faces.T]))

    def inspect(self, size: tuple[int, int] = (240, 300), up: str = "+y") -> Any:
        """A widget with its buffers at (height, width) side by side, a camera to move, and a pixel inspector."""
        return pictures.MeshInspector(self, size, up)


def load_mesh(path: str | os.PathLike[str], texture: str | os.PathLike[str] | None = None) -> Mesh:
    """Reads OBJ, PLY, STL or glTF. Polygons become triangles, and the parts of a scene one mesh, each in its place.

    `texture` is an image file to use in place of any that the mesh names.
    """
    import PIL.Image

    from vkkit.scene.mesh_files import Neighbours, read_scene  # trimesh is slow to import

    path = Path(path).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"load_mesh reads {', '.join(SUFFIXES)}; got {path.name}.")
    data, kind, neighbours = path.read_bytes(), path.suffix[1:].lower(), Neighbours(path)
    try:
        parts = _parts(read_scene(data, kind, neighbours))
        promised = re.search(rb"element face\s+(\d+)", data) if kind == "ply" else None
        if promised and len(parts[0][0].faces) < int(promised[1]):
            raise ValueError(f"it is cut short: its header promises {int(promised[1]):,} faces.")
        vertices, triangles, normals = _geometry(parts)
        uvs, image = _surface([part for part, _ in parts], texture is None)
    except MemoryError:
        raise
    except Exception as error:  # trimesh lets out whatever its parsers run into
        raise ValueError(f"{path} cannot be read as {kind.upper()}: {error}") from error
    if texture is not None:
        if uvs is None:
            raise ValueError(f"{path} has no texture coordinates, so it cannot take a texture.")
        with PIL.Image.open(Path(texture).expanduser()) as opened:
            image = _pixels(opened)
    elif neighbours.missing and uvs is not None:
        names = ", ".join(map(repr, neighbours.missing))
        warnings.warn(f"{path.name} names {names}, not found in its folder. Pass texture= for an image.", stacklevel=2)
    return Mesh(vertices, triangles, normals, uvs, image)


def _parts(scene: Any) -> list[tuple[Any, np.ndarray]]:
    """The file's meshes, each with the matrix that places it."""
    placed = [(scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)]
    parts = [(part, matrix) for part, matrix in placed if len(getattr(part, "faces", ()))]
    if not parts:
        raise ValueError("it has no triangles. It may be cut short, or hold only points or splats.")
    for part, _ in parts:
        if part.faces.min() < 0 or part.faces.max() >= len(part.vertices):
            raise ValueError(f"a face has an index out of range for its {len(part.vertices)} vertices.")
    return parts


def _geometry(parts: list[tuple[Any, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    # Only its cache tells the normals that trimesh read from those that it would make up.
    given = [part.vertex_normals if "vertex_normals" in part._cache else None for part, _ in parts]
    vertices, triangles, normals, start = [], [], [], 0
    for (part, matrix), own in zip(parts, given, strict=True):
        vertices.append(part.vertices @ matrix[:3, :3].T + matrix[:3, 3])
        triangles.append(part.faces + start)
        start += len(part.vertices)
        if any(one is not None for one in given):
            normals.append(Mesh(part.vertices, part.faces, own).vertex_normals() @ np.linalg.pinv(matrix[:3, :3]))
    joined = np.concatenate(vertices, dtype=np.float32), np.concatenate(triangles).astype(np.uint32)
    return *joined, _unit(np.concatenate(normals)) if normals else None


def _surface(parts: list[Any], with_image: bool) -> tuple[np.ndarray | None, np.ndarray | None]:
    """UVs and texture. Parts with different textures get one atlas."""
    uvs: list[Any] = [getattr(part.visual, "uv", None) for part in parts]
    if all(uv is None for uv in uvs):
        return None, None
    image = None
    if with_image and any(_image_of(part.visual) for part in parts):
        visual = parts[0].visual.concatenate([part.visual for part in parts[1:]])
        uvs, image = [visual.uv], _pixels(_image_of(visual))
    else:
        uvs = [np.zeros((len(part.vertices), 2)) if uv is None else uv for part, uv in zip(parts, uvs, strict=True)]
    u, v = np.concatenate(uvs).T[:2]
    return np.stack([u, 1 - v], axis=1, dtype=np.float32), image  # trimesh has v = 0 at the bottom


def _image_of(visual: Any) -> Any:
    from trimesh.visual.material import empty_material

    material = getattr(visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    return None if image == empty_material().image else image  # trimesh's grey stand-in is no texture


def _pixels(image: Any) -> np.ndarray:
    if image.mode.startswith("I;16"):  # Pillow would clip these to 8 bits
        return np.asarray(image, np.float32)[..., None].repeat(3, axis=2) / np.float32(65535)
    return np.asarray(image.convert("RGBA"), np.float32)[..., :3] / np.float32(255)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)
