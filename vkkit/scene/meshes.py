"""Triangle meshes and their materials."""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkkit import pictures
from vkkit.scene.frozen import changeable_in_place

SUFFIXES = (".obj", ".ply", ".stl", ".gltf", ".glb")
WRAPS = ("repeat", "clamp", "mirror")


class Material(NamedTuple):
    """What a file says of a surface's base colour, apart from the image, which is in `Mesh.texture`."""

    name: str = ""
    color: tuple[float, ...] = (1.0, 1.0, 1.0)  # sRGB; a mesh's texture has been multiplied by it already
    wrap: tuple[str, str] = ("repeat", "repeat")  # along u and v, each one of WRAPS
    filter: str = "linear"  # or "nearest"


class Atlas(NamedTuple):
    """Where the materials' images lie in a texture that holds several."""

    size: tuple[int, int]  # the texture's height and width
    regions: np.ndarray  # int64 [M, 4]: each material's first column, first row, width and height
    uvs: np.ndarray  # float32 [V, 2], into the vertex's own image
    checksum: int  # of the mesh's `uvs`, since all this holds only while those are as they were packed


@changeable_in_place
@dataclass(frozen=True, eq=False)
class Mesh:
    """NumPy arrays that share one list of triangles. What a file does not have is None."""

    vertices: np.ndarray  # float32 [V, 3]
    triangles: np.ndarray  # uint32 [T, 3]
    normals: np.ndarray | None = None  # float32 [V, 3]
    uvs: np.ndarray | None = None  # float32 [V, 2]; v = 0 is the texture's top row, as `vkkit.texture` takes it
    texture: np.ndarray | None = None  # float32 [H, W, 3] in 0..1, top row first
    colors: np.ndarray | None = None  # float32 [V, 3] in 0..1
    colors_multiply: bool = False  # as in glTF: `colors` are linear factors on the material, not sRGB in its place
    materials: tuple[Material, ...] = ()
    material_ids: np.ndarray | None = None  # uint32 [V]; the corners of a triangle share one
    atlas: Atlas | None = None

    def __repr__(self) -> str:
        extras = [name for name in ("normals", "uvs", "texture", "colors") if getattr(self, name) is not None]
        extras += [f"{len(self.materials):,} materials"] * (len(self.materials) > 1)
        return (
            ", ".join([f"<Mesh of {len(self.vertices):,} vertices, {len(self.triangles):,} triangles", *extras]) + ">"
        )

    def vertex_normals(self) -> np.ndarray:
        """Its own normals, or else the mean of the triangles around each vertex, weighted by area."""
        if self.normals is not None:
            return self.normals
        triangles = np.asarray(self.triangles, np.int64).reshape(-1, 3)
        a, b, c = np.asarray(self.vertices, np.float64)[triangles.T]
        with np.errstate(invalid="ignore"):
            faces = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0).repeat(3, axis=0)
        return unit(np.transpose([np.bincount(triangles.flat, axis, len(self.vertices)) for axis in faces.T]))

    def inspect(self, size: tuple[int, int] = (240, 300), up: str = "+y") -> Any:
        """A widget with its buffers at (height, width) side by side, a camera to move, and a pixel inspector."""
        return pictures.MeshInspector(self, size, up)


def checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values, np.float32).data)


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)


def to_linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, linear * 12.92, 1 + 1.055 * (linear ** (1 / 2.4) - 1))  # 1 stays exactly 1
