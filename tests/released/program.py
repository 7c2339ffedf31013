"""A program written for vkkit 0.1.0. It must keep working as it stands, so do not change it: add another."""

import dataclasses
import sys

import numpy as np

import vkkit
from vkkit.scene.splat_files import SPLAT_ROW
from vkkit.tuning.search import replay
from vkkit.views import splats as show
from vkkit.views.points import KeyBits, order_picture
from vkkit.views.radix import RadixPasses
from vkkit.views.style import as_bytes, png

rng = np.random.default_rng(0)
keys = rng.integers(0, 1000, 3000, np.uint32)

x = vkkit.array(keys)
with vkkit.record() as pipeline:
    odd = vkkit.compact(x, keys % 2 == 1)
    sums = vkkit.scan(vkkit.sort(odd, config={"variant": "split"}))
with vkkit.trace(buffers=True) as trace:
    pipeline.run()
assert np.array_equal(sums, np.cumsum(np.sort(keys[keys % 2 == 1])))
assert (odd.capacity, int(odd.count)) == (3000, len(sums))
assert {("compact/compact", "compact"), ("scan/scan", "sort.scan")} <= {(one.name, one.stage) for one in trace.steps}
assert vkkit.sort_pairs(odd, keys).values.shape == sums.shape  # more values than keys

total_kernel = vkkit.kernel("""
#include "lib/core.glsl"
layout(local_size_x_id = 0) in;
#define OP MAX
#define IDENTITY 0u
#include "lib/workgroup.glsl"
layout(binding = 0) readonly buffer Src { uint src[]; };
layout(binding = 1) buffer Most { uint most; };
layout(push_constant) uniform Arguments { uint n; uvec2 more; };
void main() {
    uint i = gl_GlobalInvocationID.x, value = workgroup_reduce(i < n ? src[i] + more.y : 0u);
    if (gl_LocalInvocationIndex == 0u) atomicMax(most, value);
}""")


@dataclasses.dataclass
class Options:
    more: np.ndarray


@vkkit.stage(space={"local_size": [32, 64]}, reference=lambda x, options: x.max() + options.more[1])
def most(x, options, *, config):
    result = vkkit.zeros((), np.uint32)
    total_kernel(src=x, most=result, n=x.size, more=options.more, threads=x.size, config=config)
    return result


options = Options(np.uint32([0, 5]))
assert int(most([keys, keys + 1], options)) == keys.max() + 6  # a list of rows is one array
assert vkkit.check(most, keys, options)
sweep = vkkit.tune(most, keys, options, samples=1)
assert [result.status for result in sweep.results] == ["ok", "ok"]
assert sweep.apply().config == sweep.best
assert [entry.stage for entry in vkkit.reset_tuned(most)] == ["most"]


@vkkit.stage(space={"local_size": [1], "items": [1]}, family="reduce")
def like_reduce(x, *, config):
    return config


assert like_reduce(keys)["items"] > 1

splats = vkkit.Splats(
    rng.normal(size=(50, 3)), np.full((50, 3), 0.2), np.ones((50, 4)), np.ones(50), np.ones((50, 1, 3))
)
camera = vkkit.Camera.frame(splats, width=32, height=24)
with vkkit.trace(buffers=True) as trace:
    color, alpha, depth = frame = vkkit.render_splats(splats, camera, config={"sort_pairs.variant": "onesweep"})
indices, _ = vkkit.depth_sort(splats.means, camera.view_proj, config={"variant": "in_sort", "sort_pairs.items": 8})
assert sorted(indices.numpy()) == list(range(50))
assert show.splats_per_tile(trace).sum() >= 50
assert show.psnr(color, color) == np.inf
for picture in (
    show.outputs(frame),
    show.errors({"same": color}, color),
    show.tiles(show.splats_per_tile(trace)),
    order_picture(splats.means, camera, indices),
    KeyBits(splats.means, near=0.1, far=100.0).figure,
    RadixPasses(keys[:40], digit_bits=2).figure,
    as_bytes(color.numpy()),
):
    assert png(picture).startswith(b"\x89PNG")
assert SPLAT_ROW.itemsize == 32

stored = vkkit.load_sweep(sys.argv[1])
assert len(replay(stored, trials=len(stored.results))) > 0
print("stored:", stored.stage, stored.best, len(stored.results))
print("tuned:", [(entry.stage, entry.dtypes, entry.size_bits, entry.config) for entry in vkkit.tuned()])
with vkkit.trace() as trace:
    vkkit.scan(keys)
print("tiles:", max(step.groups[0] for step in trace.steps if step.groups))
