"""Which triangle each pixel sees, through the graphics pipeline or in compute shaders."""

import math
import operator
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.framework.counters import counters
from vkkit.kit import (
    Array,
    Config,
    as_words,
    ceil_div,
    empty,
    fill,
    float32_input,
    pick,
    require_whole_subgroups,
    shader,
    stage,
)
from vkkit.runtime.drawing import copy_image, draw
from vkkit.runtime.vulkan.graphics import Framebuffer
from vkkit.stages.raster.inputs import Raster, as_uint32, mesh_lengths, triangle_list
from vkkit.stages.raster.rasterize_reference import check_raster, rasterize_reference

MAX_SIDE = 16384  # the compute variant's fixed-point edges are sized for it
PAIRS_PER_PASS = 1 << 22  # of (view, triangle); the queue has room for them all, so it cannot overflow
_FORMATS = {"triangle": "R32_SINT", "weights": "R32G32_SFLOAT", "depth": "R32_SFLOAT"}
_BACKGROUND = (-1, 0, 0)


def _prepare(arguments: dict[str, Any]) -> None:
    try:
        height, width = arguments["size"] = tuple(map(operator.index, arguments["size"]))
    except (TypeError, ValueError) as error:
        raise type(error)(f"rasterize: size is (height, width), in whole pixels; got {arguments['size']!r}.") from None
    if min(height, width) < 0:
        raise ValueError(f"rasterize: size cannot be negative; got {(height, width)}.")
    if max(height, width) > MAX_SIDE:
        raise UnsupportedError(f"rasterize: a side has at most {MAX_SIDE:,} pixels; got {(height, width)}.")
    depths = arguments["depth_range"]
    if not any(np.array_equal(depths, known) for known in [(0, 1), (-1, 1)]):
        raise ValueError(f"rasterize: depth_range is (0, 1), or (-1, 1) for OpenGL's projections; got {depths!r}.")
    positions = arguments["positions"] = float32_input(arguments["positions"], "rasterize: positions")
    if positions.ndim not in (2, 3) or positions.full_shape[-1] != 4:
        raise ValueError(
            f"rasterize: positions must be [V, 4] or [B, V, 4], as (x, y, z, w) in clip space; "
            f"got {list(positions.full_shape)}."
        )
    arguments["triangles"] = triangle_list(arguments["triangles"], positions.full_shape[-2], "rasterize")


@stage(
    space={"local_size": [64, 128, 256, 512]},
    variants={"compute": {"small": [4, 16, 64, 256, 1024], "team": [4, 8, 16]}, "graphics": {}},
    default={"groups": 512, "items": 2},
    reference=rasterize_reference,
    check=check_raster,
    prepare=_prepare,
    rules="rasterize",
    planned=True,
    backward="vkkit.stages.raster.rasterize_backward:backward",
)
def rasterize(
    positions: Array, triangles: Array, size: tuple[int, int], depth_range: tuple[int, int] = (0, 1), *, config: Config
) -> Raster:
    """Draws [T, 3] triangles of clip-space positions, [V, 4] or [B, V, 4], at `size` = (height, width).

    Row 0 is y = -1. Pixel centres are sampled with the top-left rule; the nearest triangle wins, and the later one on
    a tie. Both faces are drawn. A triangle with a corner that is not finite is skipped. An index out of range raises
    IndexError if `triangles` is on the host; if it is on the device, that triangle is skipped.
    """
    shape, triangles = (*positions.full_shape[:-2], *size), as_uint32(triangles)
    mesh = mesh_lengths(positions, positions.ndim == 3, triangles, "rasterize")
    mesh |= {"positions": positions, "triangles": triangles, "height": size[0], "width": size[1]}
    mesh["opengl"] = int(depth_range[0] < 0)
    weights = empty((*shape, 2), np.float32)  # the largest first, so that too large a request fails at once
    raster = Raster(empty(shape, np.int32), weights, empty(shape, np.float32), triangles)
    if not (positions.nbytes and triangles.nbytes and weights.nbytes):
        for image, word in zip(raster, _BACKGROUND, strict=False):
            fill(image, word)
    else:
        variant = _in_compute if config["variant"] == "compute" else _in_graphics
        variant(mesh, math.prod(shape[:-2]), raster, config)
    return raster


def _in_compute(mesh: dict[str, Any], views: int, raster: Raster, config: Config) -> None:
    require_whole_subgroups(config)
    device, triangles, pixels = raster.depth.device, raster.triangles.capacity, math.prod(raster.depth.full_shape)
    if "shaderBufferInt64Atomics" not in device.features:
        raise UnsupportedError(
            f"The variant 'compute' needs shaderBufferInt64Atomics, which {device.name} lacks. Use 'graphics'."
        )
    if device.subgroup_size % config["team"]:
        raise UnsupportedError(f"config 'team' must divide a subgroup of {device.subgroup_size}; got {config['team']}.")
    keys = as_words(raster.weights, np.dtype(np.uint64)).reshape(raster.depth.full_shape)  # see resolve.comp
    fill(keys)
    queue = empty(min(views * triangles, PAIRS_PER_PASS), np.uint64)
    for first in range(0, views * triangles, PAIRS_PER_PASS):
        pairs = min(views * triangles - first, PAIRS_PER_PASS)
        totals = as_words(counters((2,))[0], np.dtype(np.uint64))
        work = {**mesh, "keys": keys, "queue": queue, "totals": totals, "pairs": pairs}
        work["first_view"], work["first_triangle"] = divmod(first, triangles)
        shader("rasterize/small")(work, threads=pairs, config=pick(config, "local_size", "small"))
        shader("rasterize/large")(work, groups=config["groups"], config=pick(config, "local_size", "team"))
    shader("rasterize/resolve")(
        mesh,
        keys=keys,
        weights=raster.weights,
        triangle=raster.triangle,
        depth=raster.depth,
        pixels=pixels,
        groups=ceil_div(pixels, config["local_size"] * config["items"]),
        config=pick(config, "local_size", "items"),
    )


def _in_graphics(mesh: dict[str, Any], views: int, raster: Raster, config: Config) -> None:
    device, triangles = raster.depth.device, raster.triangles.capacity
    if mesh["vertex_capacity"] + triangles > (most := device.limits["maxDrawIndexedIndexValue"]):
        raise UnsupportedError(f"{device.name} draws at most {most:,} vertices and triangles together.")
    target = Framebuffer(device, mesh["width"], mesh["height"], _FORMATS)
    indices = empty((triangles, 3), np.uint32)
    for view in range(views):
        shader("rasterize/indices")(
            mesh, indices=indices, view=view, threads=triangles, config=pick(config, "local_size")
        )
        draw("rasterize/draw", target, _BACKGROUND, indices, **mesh, view=view)
        for name, image in target.colors.items():
            output = getattr(raster, name)
            copy_image(image, name, output, output.nbytes // views * view)
