"""A lit picture of a mesh, made wholly on the device, so that it can be recorded once and replayed from any camera."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vkkit.framework.inputs import float32_input
from vkkit.runtime.array import Array
from vkkit.runtime.kernel import shader
from vkkit.runtime.operators import empty
from vkkit.scene.meshes import Mesh
from vkkit.stages.raster.interpolate import interpolate
from vkkit.stages.raster.rasterize import Raster, rasterize
from vkkit.stages.raster.texture import texture


class Buffers(NamedTuple):
    """Every step from a mesh to its picture."""

    raster: Raster
    normals: Array
    uvs: Array | None
    picture: Array


def mesh_buffers(mesh: Mesh, view_proj: Array | ArrayLike, size: tuple[int, int]) -> Buffers:
    points, matrix = float32_input(mesh.vertices, "vertices"), float32_input(view_proj, "view_proj")
    if points.full_shape[1:] != (3,) or matrix.full_shape != (4, 4):
        raise ValueError(f"Drawing a mesh takes [V, 3] vertices and a 4x4 view_proj; got {points!r} and {matrix!r}.")
    n = points.capacity
    positions = empty((n, 4), np.float32)
    shader("shading/project")(points=points, view_proj=matrix, positions=positions, n=n, threads=n)
    raster = rasterize(positions, mesh.triangles, size)
    normals = interpolate(mesh.vertex_normals(), raster)
    uvs = None if mesh.uvs is None else interpolate(mesh.uvs, raster)
    colors = None if uvs is None or mesh.texture is None else texture(mesh.texture, uvs)
    picture, n = empty((*size, 3), np.float32), size[0] * size[1]
    for name, image in ("normals", normals), ("texture", colors):
        if image is not None and image.full_shape != picture.full_shape:
            raise ValueError(f"The mesh's {name} must have three channels; got shape {np.shape(getattr(mesh, name))}.")
    shader("shading/light")(
        triangle=raster.triangle, normals=normals, colors=colors, view_proj=matrix, picture=picture, n=n, threads=n
    )
    return Buffers(raster, normals, uvs, picture)


def shade_mesh(mesh: Mesh, view_proj: Array | ArrayLike, size: tuple[int, int]) -> Array:
    """[H, W, 3] float32 in 0..1, on black: textured if the mesh has a texture, else lit by its normals."""
    return mesh_buffers(mesh, view_proj, size).picture
