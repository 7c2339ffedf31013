"""A mesh's colours and a lit picture of it, made wholly on the device, so that a recording replays from any camera."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vkkit.framework.inputs import float32_input
from vkkit.runtime.array import Array
from vkkit.runtime.execute.selection import using
from vkkit.runtime.kernel import shader
from vkkit.runtime.operators import empty
from vkkit.scene.meshes import WRAPS, Atlas, Material, Mesh, checksum
from vkkit.stages.raster.interpolate import interpolate
from vkkit.stages.raster.rasterize import Raster, rasterize
from vkkit.stages.raster.texture import texture

_DARKEST = 0.15


class Buffers(NamedTuple):
    """Every step from a mesh to its picture."""

    raster: Raster
    normals: Array
    uvs: Array | None
    picture: Array


def base_color(mesh: Mesh, raster: Raster) -> Array:
    """The unlit colour of each pixel: float32 [..., 3] in sRGB, and 0 on the background.

    `raster` is what `rasterize` made of `mesh.triangles`. Each material's image is wrapped and filtered as its file
    says. glTF's vertex colours multiply that; others show where there is no texture. A mesh with no colour is white.

        raster = vkkit.rasterize(clip_positions, mesh.triangles, (480, 640))
        picture = vkkit.base_color(mesh, raster)
    """
    if not isinstance(mesh, Mesh) or not isinstance(raster, Raster) or not isinstance(raster.triangle, Array):
        kinds = f"{type(mesh).__name__} and {type(raster).__name__}"
        raise TypeError(f"base_color takes a Mesh and what vkkit.rasterize returned; got {kinds}.")
    size = _texture_size(mesh)
    atlas = atlas_of(mesh)
    with using(raster.triangle.device):
        table = _material_table(mesh.materials or (Material(),), size, atlas)
        ids = _at_pixels(mesh, "material_ids", mesh.material_ids, (), raster) if len(table) > 1 else None
        if ids is not None and isinstance(mesh.material_ids, np.ndarray) and (mesh.material_ids >= len(table)).any():
            raise ValueError(f"The mesh's material_ids go past its {len(table)} materials.")
        n = math.prod(raster.triangle.full_shape)
        common = {"materials": float32_input(table, "materials"), "ids": ids, "material_count": len(table), "n": n}
        texels = None
        if size:
            uvs = _at_pixels(mesh, "uvs", atlas.uvs if atlas else mesh.uvs, (2,), raster)
            wrapped = empty(uvs.full_shape, np.float32)
            shader("shading/wrap")(common, uvs=uvs, wrapped=wrapped, texture_size=size[::-1], threads=n)
            texels = texture(mesh.texture, wrapped)
        colors = None if mesh.colors is None else _at_pixels(mesh, "colors", mesh.colors, (3,), raster)
        result = empty((*raster.triangle.full_shape, 3), np.float32)
        sources = {"texels": texels, "colors": colors, "multiply": int(mesh.colors_multiply)}
        shader("shading/base_color")(common | sources, triangle=raster.triangle, result=result, threads=n)
    return result


def atlas_of(mesh: Mesh) -> Atlas | None:
    """Its atlas, unless its UVs have since changed, or its texture has been replaced by one of another size."""
    if not mesh.atlas or not mesh.materials or not isinstance(mesh.uvs, np.ndarray):
        return None
    return mesh.atlas if (_texture_size(mesh), checksum(mesh.uvs)) == (mesh.atlas.size, mesh.atlas.checksum) else None


def without_leftovers(mesh: Mesh) -> Mesh:
    """A mesh that was given other vertices may still have the colours and materials of its old ones."""
    for name in "colors", "material_ids":
        if (values := getattr(mesh, name)) is not None and _shape(values)[:1] != _shape(mesh.vertices)[:1]:
            warnings.warn(f"The mesh's {name} are not one for each vertex, so it is drawn without them.", stacklevel=2)
            mesh = replace(mesh, colors=None) if name == "colors" else replace(mesh, material_ids=None, materials=())
    return mesh


def _shape(values: Any) -> tuple[int, ...]:
    return values.full_shape if isinstance(values, Array) else np.shape(values)


def _texture_size(mesh: Mesh) -> tuple[int, ...]:
    """Its height and width, or () if the mesh is not textured."""
    if mesh.uvs is None or mesh.texture is None:
        return ()
    if len(shape := _shape(mesh.texture)) < 3 or shape[-1] != 3:
        raise ValueError(f"The mesh's texture must have three channels; got shape {shape}.")
    return shape[-3:-1]


def _material_table(materials: tuple[Material, ...], size: tuple[int, ...], atlas: Atlas | None) -> np.ndarray:
    """Rows as material.glsl has them."""
    for one in materials:
        if not {*one.wrap} <= {*WRAPS} or one.filter not in ("linear", "nearest"):
            raise ValueError(f"A material's wrap is two of {WRAPS}, and its filter 'linear' or 'nearest'; got {one}.")
    regions = atlas.regions.tolist() if atlas else [(0, 0, *(size[::-1] or (1, 1)))] * len(materials)
    rows = [
        (*one.color, one.filter == "nearest", *region, *map(WRAPS.index, one.wrap))
        for one, region in zip(materials, regions, strict=True)
    ]
    return np.array(rows, np.float32)


def _at_pixels(mesh: Mesh, name: str, values: Any, channels: tuple[int, ...], raster: Raster) -> Array:
    if _shape(values) != (expected := (_shape(mesh.vertices)[0], *channels)):
        raise ValueError(f"The mesh's {name} must have shape {expected}, to match its vertices; got {_shape(values)}.")
    return interpolate(values, raster)


def mesh_buffers(mesh: Mesh, view_proj: Array | ArrayLike, size: tuple[int, int]) -> Buffers:
    """The picture is [H, W, 3] float32 in 0..1, on black: its base colour, or else clay, lit by its normals."""
    points, matrix = float32_input(mesh.vertices, "vertices"), float32_input(view_proj, "view_proj")
    if points.full_shape[1:] != (3,) or matrix.full_shape != (4, 4):
        raise ValueError(f"Drawing a mesh takes [V, 3] vertices and a 4x4 view_proj; got {points!r} and {matrix!r}.")
    mesh, n = without_leftovers(mesh), points.capacity
    positions = empty((n, 4), np.float32)
    shader("shading/project")(points=points, view_proj=matrix, positions=positions, n=n, threads=n)
    raster = rasterize(positions, mesh.triangles, size)
    normals = interpolate(mesh.vertex_normals(), raster)
    uvs = None if mesh.uvs is None else interpolate(mesh.uvs, raster)
    picture, n = empty((*size, 3), np.float32), size[0] * size[1]
    if normals.full_shape != picture.full_shape:
        raise ValueError(f"The mesh's normals must have three channels; got shape {_shape(mesh.normals)}.")
    if not (textured := bool(_texture_size(mesh))):  # a black material would vanish against the background
        lifted = (one if max(one.color) > _DARKEST else one._replace(color=(_DARKEST,) * 3) for one in mesh.materials)
        mesh = replace(mesh, materials=tuple(lifted))
    colors = base_color(mesh, raster) if textured or mesh.materials or mesh.colors is not None else None
    ambient = 0.6 if textured else 0.2  # without a texture, only the light shows the shape
    inputs = {"triangle": raster.triangle, "normals": normals, "colors": colors, "view_proj": matrix}
    shader("shading/light")(inputs, picture=picture, ambient=ambient, n=n, threads=n)
    return Buffers(raster, normals, uvs, picture)
