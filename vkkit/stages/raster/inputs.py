"""What rasterize, interpolate and texture share: the Raster, triangle lists, and rows of channels."""

import math
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    Array,
    Config,
    OutOfRangeError,
    array,
    empty,
    glsl_type,
    host_array,
    require_numbers,
    shader,
    using,
)


class Raster(NamedTuple):
    """What each pixel sees. The first three are [H, W], or [B, H, W] for a batch of views."""

    triangle: Array  # int32; -1 on the background
    weights: Array  # [..., 2], perspective-correct, of the first and second vertex; 0 on the background
    depth: Array  # z / w; 0 on the background
    triangles: Array  # the [T, 3] list that was drawn, as uint32, for `interpolate`

    def packed(self) -> Array:
        """nvdiffrast's layout: float32 [..., 4] of (u, v, z / w, triangle + 1)."""
        if self.triangles.capacity > 2**24:
            raise ValueError("float32 cannot number more than 2**24 triangles. Use .triangle and .weights instead.")
        with using(self.depth.device):
            result = empty((*self.depth.full_shape, 4), np.float32)
        n = math.prod(self.depth.full_shape)
        buffers = {"triangle": self.triangle, "weights": self.weights, "depth": self.depth}
        shader("rasterize/pack")(buffers, result=result, n=n, threads=n)
        return result


def triangle_list(triangles: Any, vertices: int, what: str) -> Array:
    """Puts [T, 3] indices on the device. Those from the host are checked against the number of vertices."""
    given = triangles if isinstance(triangles, Array) else host_array(triangles)
    shape = given.full_shape if isinstance(given, Array) else given.shape
    if given.dtype.kind not in "iuf":
        raise TypeError(f"{what}: triangles are integers, or floats that are whole numbers, not {given.dtype}.")
    if shape[1:] != (3,) and (shape != (0,) or isinstance(given, Array)):
        raise ValueError(f"{what}: triangles must be [T, 3]; got {list(shape)}.")
    if isinstance(given, Array):
        return given
    if given.dtype.kind == "f" and (broken := given[~np.isfinite(given) | (given != np.floor(given))]).size:
        raise ValueError(f"{what}: triangles must be whole numbers; got {broken[0]}.")
    extremes = [int(given.min()), int(given.max())] if given.size else []
    for index in extremes:
        require_in_range(index, vertices, what)
    result = array(given.reshape(-1, 3), np.uint32)
    result.max_value = max(extremes, default=None)
    return result


def require_in_range(index: int, vertices: int, what: str) -> None:
    if not 0 <= index < vertices:
        raise OutOfRangeError(f"{what}: the triangles' index {index} is out of range for {vertices} vertices.")


def as_uint32(triangles: Array) -> Array:
    """Indices as the shaders read them. One that uint32 cannot hold stays out of range."""
    if triangles.dtype in (np.uint32, np.int32):
        return triangles if triangles.dtype == np.uint32 else triangles.view(np.uint32)
    require_numbers(triangles, "triangles")
    if triangles.dtype == np.float64 and "shaderFloat64" not in triangles.device.features:
        raise UnsupportedError(
            f"Triangles of float64 need shaderFloat64, which {triangles.device.name} lacks. "
            "Convert them first, with np.asarray(triangles, np.uint32)."
        )
    result, n = empty(triangles.full_shape, np.uint32), 3 * triangles.capacity
    macros = {"INDEX": glsl_type(triangles.dtype), "INDEX_BYTES": triangles.dtype.itemsize}
    shader("rasterize/narrow")(given=triangles, indices=result, n=n, threads=n, config=macros)
    return result.with_count(triangles.device_count)


def mesh_lengths(vertices: Array, batched: bool, triangles: Array, what: str) -> dict[str, Any]:
    """The push constants that say how many vertices and triangles there are."""
    if batched and vertices.device_count is not None:
        raise ValueError(f"{what}: the host must know the size of a batch. Use .with_count(None) for all of it.")
    return {
        "vertex_count": vertices.device_count,
        "triangle_count": triangles.device_count,
        "vertex_capacity": vertices.full_shape[1 if batched else 0],
        "triangle_capacity": triangles.capacity,
    }


def channel_vectors(channels: int) -> Config:
    """The config that has a shader move a row of float32 channels as the widest vectors that fit it."""
    width = math.gcd(channels, 4)
    return {"VECTOR": f"vec{width}" if width > 1 else "float", "VECTOR_BYTES": 4 * width, "parts": channels // width}
