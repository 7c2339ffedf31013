"""How time and memory grow from the usual input to one at least ten times as large."""

import gc
import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import vkkit
from benchmarks import raster, splats
from benchmarks.harness import WARM_SECONDS, Bench, wall_time
from benchmarks.primitives import size
from benchmarks.scenes import plant_field
from vkkit.framework.trees import leaves

SHUFFLE = """#version 460
#include "lib/core.glsl"
layout(local_size_x = 256) in;
#include "lib/grid.glsl"
UPDATES(Words, uint, 4);
layout(push_constant) uniform Push { Words x; uint mask; bool checking; };
uint shuffle(uint i) { i = i * 2654435761u & mask; i ^= i >> 7; return i * 2246822519u & mask; }
void main() { uint i = thread_index(); if (i <= mask) x.at[i] = checking ? x.at[i] ^ i : shuffle(i); }
"""
TABLE = """#version 460
#include "lib/core.glsl"
layout(local_size_x = 256) in;
#include "lib/grid.glsl"
READS(Keys, uint, 4); WRITES(Classes, int, 4); WRITES(Column, float, 4);
layout(push_constant) uniform Push { Keys keys; Classes classes; Column source, target; };
void main() {
    uint i = thread_index(), key = keys.at[i];
    classes.at[i] = int(key % 1024u), source.at[i] = 4.0, target.at[i] = key / 1024u % 4u == 0u ? 16.0 : 5.0;
}
"""


def _measure(bench: Bench, name: str, elements: int, inputs: Any, call: Callable[[], Any]) -> Any:
    """Adds a line for `call`, and returns its result for the caller to check."""
    gc.collect()
    before = bench.device.memory().used
    with vkkit.record() as pipeline:
        result = call()
    end = time.perf_counter() + WARM_SECONDS
    while time.perf_counter() < end:
        pipeline.run()
    given = sum(array.nbytes for array in leaves(inputs, vkkit.Array))
    storages = {array.storage for array in leaves(inputs, vkkit.Array)}  # a Raster holds its triangles
    made = sum(array.nbytes for array in leaves(result, vkkit.Array) if array.storage not in storages)
    bench.grown(name, elements, wall_time(pipeline.run), (bench.device.memory().used - before - made) / given)
    return result


def _shuffled(n: int) -> vkkit.Array:
    """0 to n - 1, which the device can make and check by itself."""
    keys = vkkit.empty(n, np.uint32)
    vkkit.kernel(SHUFFLE)(x=keys, mask=n - 1, checking=False, threads=n)
    return keys


def _check_sorted(result: vkkit.Array) -> None:
    """That it is 0 to n - 1. It is overwritten."""
    vkkit.kernel(SHUFFLE)(x=result, mask=result.capacity - 1, checking=True, threads=result.capacity)
    assert int(vkkit.reduce(result, "max")) == 0


def _primitives(bench: Bench, n: int) -> None:
    keys = _shuffled(n)
    _check_sorted(_measure(bench, "sort", n, keys, lambda: vkkit.sort(keys)))
    _check_sorted(_measure(bench, "sort_pairs", n, (keys, keys), lambda: vkkit.sort_pairs(keys, keys)).values)
    result = _measure(bench, "scan", n, keys, lambda: vkkit.scan(keys))
    assert int(vkkit.take(result, -1)) == n * (n - 1) // 2 % 2**32
    assert len(_measure(bench, "compact", n, keys, lambda: vkkit.compact(keys, keys))) == n - 1
    result = _measure(bench, "histogram", n, keys, lambda: vkkit.histogram(keys, 256, (0, n)).counts)
    assert (result.numpy() == n // 256).all()


def _table(n: int) -> tuple[vkkit.Array, ...]:
    """1,024 classes. A quarter of each one's rows rise by 3, and the rest by a quarter."""
    classes, source, target = vkkit.empty(n, np.int32), vkkit.empty(n), vkkit.empty(n)
    vkkit.kernel(TABLE)(keys=_shuffled(n), classes=classes, source=source, target=target, threads=n)
    return classes, source, target


def _class_stats(bench: Bench, n: int) -> None:
    table = _table(n)
    stats = _measure(bench, "class_stats", n, table, lambda: vkkit.class_stats(*table, num_classes=1024))
    assert (stats.count.numpy() == n // 1024).all()
    assert (stats.mean_rise.numpy() == 15 / 16).all()
    half = _table(n // 2)  # a float64 for each of 2^30 rows would be past an array's limit
    rows = _measure(bench, "class_outliers", n // 2, half, lambda: vkkit.class_outliers(*half, stats))
    assert int(vkkit.reduce(rows.mark)) == n // 8


def _rasterize(bench: Bench, views: int) -> None:
    positions, triangles = raster.spot(0 if bench.small else 4, 1)
    mesh = vkkit.array(positions.repeat(views, axis=0)), vkkit.array(triangles)
    side = 256 if bench.small else 2048
    drawn = _measure(bench, "rasterize", views * len(triangles), mesh, lambda: vkkit.rasterize(*mesh, (side, side)))
    assert (drawn.triangle.numpy() == vkkit.rasterize(positions, triangles, (side, side)).triangle.numpy()).all()


def _scene(bench: Bench, side: int) -> None:
    field, camera = plant_field(side, coefficients=1)  # with 16, the large field's would be past an array's limit
    scene, view, matrix = field.to_device(), camera.to_device(), vkkit.array(camera.view_proj, np.float32)
    order = _measure(bench, "depth_sort", len(field), scene.means, lambda: vkkit.depth_sort(scene.means, matrix))
    indices, keys = (part.numpy()[::100] for part in order)  # checking all would take longer than everything else
    sample = vkkit.depth_sort.bind(np.asarray(field.means)[indices], matrix)
    vkkit.depth_sort.verify((np.arange(len(keys), dtype=np.uint32), keys), *vkkit.depth_sort.expected(sample))

    parts = scene.means, scene.scales, scene.quats, scene.opacities, scene.sh
    frame = _measure(bench, "render_splats", len(field), parts, lambda: vkkit.render_splats(scene, view))
    if bench.cuda and importlib.util.find_spec("gsplat"):
        splats.check_psnr(frame, splats.gsplat_call(field, camera)().cpu().numpy())


def run(bench: Bench) -> None:
    lengths = [size(bench, power)[0] for power in (26, 30)]
    sides = [1, 3] if bench.small else [7, 23]
    for part, sizes in (_primitives, lengths), (_class_stats, lengths), (_rasterize, [1, 10]), (_scene, sides):
        for one in sizes if bench.wants(part.__name__[1:]) else []:
            part(bench, one)
        bench.device.trim()
