"""How time and memory grow from the usual input to one at least ten times as large."""

import functools
import gc
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

import vkkit
from benchmarks import raster, splat_gradients, splats
from benchmarks.harness import Bench, wall_time
from benchmarks.primitives import size
from benchmarks.scenes import plant_field
from vkkit.framework.trees import leaves
from vkkit.kit import compare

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
    bench.warm(pipeline.run)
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


def _lines(bench: Bench, n: int) -> None:
    """Each line or segment stands alone, so the last ones are checked."""
    keys, tail = _shuffled(n), 32
    x, turn = keys.reshape(-1, 1024), np.arange(1024, dtype=np.uint32)[::-1] * 5 % 1024
    last, order = x[-tail:].numpy(), vkkit.array(turn)
    works = {
        "elementwise": (lambda: x * order, last * turn),
        "take, columns": (lambda: vkkit.take(x, order, 1), last[:, turn]),
        "reduce, rows": (lambda: vkkit.reduce(x, axis=1), last.sum(1, np.uint32)),
        "scan, rows": (lambda: vkkit.scan(x, axis=1), last.cumsum(1, np.uint32)),
        "sort, rows": (lambda: vkkit.sort(x), np.sort(last)),
    }
    for name, (call, expected) in works.items():
        compare(_measure(bench, name, n, x, call)[-tail:], expected)
    compare(_measure(bench, "transpose", n, x, lambda: x.T)[:, -tail:], last.T)

    ends = np.random.default_rng(0).exponential(1024, n // 512).cumsum()
    offsets = np.r_[0, ends[ends < n], n].astype(np.uint32)
    cuts, first = vkkit.array(offsets), int(offsets[-tail])
    for stage in vkkit.reduce, vkkit.scan, vkkit.sort:
        expected = stage.reference(keys[first:].numpy(), segments=offsets[-tail:] - first)
        call = functools.partial(stage, keys, segments=cuts)
        compare(_measure(bench, f"{stage.name}, segments", n, keys, call)[-len(expected) :], expected)


def _grouping(bench: Bench, n: int) -> None:
    keys, rows = _shuffled(n), 1024 if bench.small else 2**20
    values, counts = _measure(bench, "unique", n, keys, lambda: vkkit.unique(keys))
    assert (len(values), int(vkkit.reduce(counts, "max"))) == (n, 1)
    _check_sorted(values.with_count(None))
    del values, counts
    values, indices = _measure(bench, "top_k", n, keys, lambda: vkkit.top_k(keys, 1000))
    compare((values, keys[indices]), 2 * [n - 1 - np.arange(1000)])
    labels, edges = keys // (n // rows), vkkit.array(np.arange(1, rows + 1, dtype=np.uint32) * (n // rows))
    places = _measure(bench, "searchsorted", n, keys, lambda: vkkit.searchsorted(edges, keys, "right"))
    assert (places == labels).all()
    most = _measure(bench, "scatter", n, (keys, labels), lambda: vkkit.scatter(keys, labels, rows, "max"))
    compare(most, edges.numpy() - 1)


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
    d_color = splat_gradients.cotangent_for(camera)
    step = splat_gradients.vkkit_step(scene, camera, d_color)
    gradients = _measure(bench, "render_splats and back", len(field), parts, step)
    if bench.cuda and importlib.util.find_spec("gsplat"):
        splats.check_psnr(frame, splats.gsplat_call(field, camera)().cpu().numpy())
        splat_gradients.agreement(gradients, splat_gradients.gsplat_step(field, camera, d_color)())


def run(bench: Bench) -> None:
    gc.freeze()  # or each collection would go through all of PyTorch
    lengths = [size(bench, power)[0] for power in (26, 30)]
    sides = [1, 3] if bench.small else [7, 23]
    parts = dict.fromkeys([_primitives, _lines, _grouping, _class_stats], lengths) | {
        _rasterize: [1, 10],
        _scene: sides,
    }
    for part, sizes in parts.items():
        for one in sizes if bench.wants(part.__name__[1:]) else []:
            with bench.attempt(f"growth of {part.__name__[1:]}, {one}"):
                part(bench, one)
        bench.device.trim()
