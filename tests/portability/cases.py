"""Calls of every stage, on real data or on arrays that are never read. A new stage needs a line here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from helpers import random_bits

import vkkit
from vkkit.gradients.camera import pack_camera, pose_gradient
from vkkit.stages.arrays.transpose import transpose
from vkkit.stages.raster.antialias import antialias_backward
from vkkit.stages.raster.interpolate_backward import interpolate_backward
from vkkit.stages.raster.pixel_derivatives import pixel_derivatives_backward
from vkkit.stages.raster.rasterize_backward import rasterize_backward
from vkkit.stages.raster.texture_backward import texture_backward
from vkkit.stages.sorts.sort_kept import sort_kept
from vkkit.stages.splats.render_splats_backward import render_splats_backward

FEATURES = {"float16": "shaderFloat16", "float64": "shaderFloat64"}  # for arithmetic in these types


class Case(NamedTuple):
    function: Callable
    arguments: tuple
    needs: str | None = None  # a feature without which it must be refused

    def is_refused(self, device):
        """Whether the device lacks what this needs. If so, the call must say that."""
        if self.needs is None or self.needs in device.features:
            return False
        with pytest.raises(vkkit.UnsupportedError, match=self.needs):
            self.function(*self.arguments)
        return True

    def __str__(self):
        return f"{self.function.__name__}({', '.join(repr(one).partition(' on ')[0][:40] for one in self.arguments)})"


def random_data(shape, dtype="float32", low=None, high=None):
    """Any bits, or else numbers from `low` up to `high`."""
    rng = np.random.default_rng([*np.atleast_1d(shape)])
    values = random_bits(rng, shape, dtype) if low is None else rng.uniform(low, high, shape).astype(dtype)
    return vkkit.array(values)


def no_data(shape, dtype="float32", low=None, high=None):
    return vkkit.empty(shape, dtype)


def of_type(data, n, dtype):
    """The stages that take any type."""
    x, moderate = data(n, dtype), data(n, dtype, 0, 100)
    halves = FEATURES["float16"] if dtype == "float16" else None
    for stage in vkkit.scan, vkkit.reduce:
        yield Case(stage, (moderate if x.dtype.kind == "f" else x,), FEATURES.get(dtype))
        yield Case(stage, (x, "min"), halves)
        yield Case(stage, (moderate, "max"), halves)
    yield Case(vkkit.compact, (x, data(n, "uint8", 0, 2)))
    yield Case(vkkit.take, (x, data(n, "int64", -n, n)))
    for bins in 64, 3000, 100_000:  # with copies of the table in shared memory, with one or two, and with none
        if dtype != "float16" or bins == 64:
            yield Case(vkkit.histogram, (moderate, bins, (10, 90)))
    yield Case(vkkit.sort, (x,))
    yield Case(vkkit.argsort, (x, True))
    yield Case(vkkit.sort_pairs, (x, moderate, False, "auto"))


def of_lines(data, n):
    """Scans and reductions along an axis and by segments. One shader serves all types and operators."""
    offsets = vkkit.array(np.uint32([0, 3, 3, n // 2, n]))
    for x in data(n, "uint32"), data((n, 3), "uint32", 0, 2**32):
        yield Case(vkkit.scan, (x, "sum", False, None, None, offsets))
    yield Case(vkkit.reduce, (x, "argmax", None, None, offsets))


def _hybrid_argsort(keys):
    return vkkit.argsort(keys, config={"variant": "onesweep", "hybrid": True})


def of_hybrid_sorts(data, n):
    """No GPU but NVIDIA's has it by default."""
    for dtype in "uint32", "int64":
        yield Case(_hybrid_argsort, (data(n, dtype),))


def _mixed(a, b):
    """Uses float64 only in ways that need no arithmetic in it."""
    return np.where(a > 50.5, a.astype(np.float32) // b, np.sin(b) ** b).astype(np.float16), a.astype(np.int64) % 7


def of_expressions(data, n):
    x = data((n // 50, 50), "float64", 0, 100)
    yield Case(vkkit.elementwise, (_mixed, x, data(50, "float32", 1, 3)))
    yield Case(vkkit.elementwise, (np.exp, x), FEATURES["float64"])
    yield Case(vkkit.concatenate, ([x.with_count(x.count), x],))
    yield Case(vkkit.take, (x, data(9, "int32", -50, 50), 1))
    for shape in (2, 40, 50), (1, 600, 2):  # in square tiles, and in the tallest
        yield Case(transpose, (data(shape, "float64", 0, 1),))
    yield Case(vkkit.elementwise, (np.invert, data(n, "uint8")))


def of_groups(data, n):
    """Few types, since each has pipelines of its own. The stages' own tests try the wide ones under profiles."""
    labels = data(n, "uint32", 0, 3000)
    yield Case(vkkit.unique, (labels,))
    yield Case(vkkit.run_lengths, (labels,))
    yield Case(vkkit.searchsorted, (vkkit.array(np.arange(0, 3000, 3, np.uint32)), labels))
    yield Case(vkkit.scatter, (data(n), labels, 3000, "min"))
    yield Case(vkkit.histogram, (labels, 64, (10, 900), data(n, low=-1, high=1)))


def of_rows(data, n, dtype):
    """Sorts of rows, which are merged or go to the radix sort by their length."""
    x = data(2 * n, dtype).reshape(2, n)
    yield Case(vkkit.argsort, (x,))
    for k in min(n // 50, 1000), n // 4:  # by chunks, and by digits
        yield Case(vkkit.top_k, (x, k))


def of_geometry(data, n):
    """`n` points or splats, and a tenth as many triangles."""
    camera = vkkit.Camera.look_at((0, 0, -6), width=80, height=48)
    points, triangles = data((n, 3), low=-2, high=2), data((n // 10 + 1, 3), "uint32", 0, n)
    yield Case(vkkit.depth_sort, (points, camera.view_proj))
    yield Case(sort_kept, (data(n, "uint32"), False, "auto"))
    lens, packed = (50.0, 60.0, 40.0, 24.0, 0.1, 100.0), camera.to_device().values
    yield Case(pack_camera, (vkkit.array(camera.world_to_camera), lens, 80, 48))
    yield Case(pose_gradient, (data(37, low=-1, high=1), packed, 80, 48))
    mesh = data((n, 4), low=(-1, -1, 0, 1), high=(1, 1, 1, 2)), triangles, (48, 80)
    yield Case(vkkit.rasterize, mesh)
    shown = (
        data((48, 80), "int32", -1.9, n // 10 + 1),
        data((48, 80, 2), low=0, high=0.5),
        data((48, 80), low=0, high=1),
    )
    yield Case(vkkit.interpolate, (points, vkkit.Raster(*shown, triangles)))
    yield Case(vkkit.texture, (data((8, 8, 3), low=0, high=1), data((n, 2), low=-1, high=2)))
    shapes = data((n, 3), low=0.02, high=0.2), data((n, 4), low=-1, high=1), data(n, low=0, high=1)
    sh = data((n, 16, 3), low=-1, high=1)
    for antialiased in False, True:
        yield Case(vkkit.render_splats, (vkkit.Splats(points, *shapes, sh, antialiased), camera))
    few = vkkit.Splats(*(part[:100] for part in (points, *shapes, sh)), antialiased=True)
    cotangent = data((48, 80, 3), low=-1, high=1), *shown[2:] * 2
    yield Case(render_splats_backward, (cotangent, few, camera, *vkkit.render_splats.saving(few, camera)))


def of_mesh_gradients(data):
    """Their pipelines do not depend on the size."""
    points, triangles = np.random.default_rng(0).uniform((-1, -1, 0, 1), (1, 1, 1, 2), (30, 4)), np.arange(30)
    drawn = vkkit.rasterize.reference(points, triangles.astype(np.uint32), (24, 40))
    raster, positions = vkkit.Raster(*map(vkkit.array, drawn)), vkkit.array(points, np.float32)
    uvs, uv, color, steps = (data(shape, low=-0.3, high=0.3) for shape in [(30, 2), *((24, 40, n) for n in (2, 3, 4))])
    lookups = data((9, 8, 3), low=0, high=1), uv, "mipmap", "repeat", steps
    yield Case(vkkit.pixel_derivatives, (uvs, raster, positions))
    yield Case(vkkit.texture, lookups)
    yield Case(vkkit.antialias, (color, raster, positions))
    yield Case(antialias_backward, (color, color, raster, positions))
    yield Case(texture_backward, (color, *lookups))
    yield Case(pixel_derivatives_backward, (steps, uvs, raster, positions))
    yield Case(interpolate_backward, (uv, uvs, raster))
    yield Case(rasterize_backward, (uv, None, raster, positions))


def of_tables(data, n, dtype):
    for classes in 7, 3000:  # which fit in shared memory, and which do not
        columns = data(n, "int32", 0, classes), data(n, dtype, 1, 50), data(n, dtype, 1, 100)
        yield Case(vkkit.class_stats, (*columns, 0, classes))
    yield Case(vkkit.class_outliers, (*columns, vkkit.class_stats(*columns, 0, classes)))


def of_matrices(data, m, n, k, dtype):
    yield Case(vkkit.matmul, (data((m, k), dtype, -1, 1), data((k, n), dtype, -1, 1)), FEATURES.get(dtype))
