"""What a call costs besides its shaders: issuing, replaying, transfers, scratch and start-up. And how time grows."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import vkkit
from benchmarks.harness import Bench, Timing, wall_time
from benchmarks.primitives import random_words, size

TINY = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Src { uint src[]; };
layout(binding = 1) buffer Dst { uint dst[]; };
layout(push_constant) uniform Push { uint n; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < n) dst[i] = src[i] + 1u; }
"""
START = """
import time
start = time.perf_counter()
import vkkit
imported = time.perf_counter()
assert vkkit.scan([1, 2]).numpy()[1] == 3
print(imported - start, time.perf_counter() - start)
"""


def _calls(bench: Bench) -> None:
    kernel, x, y = vkkit.kernel(TINY), vkkit.zeros(64, np.uint32), vkkit.empty(64, np.uint32)
    with vkkit.record() as pipeline:
        for _ in range(3):
            kernel(src=x, dst=y, n=64, threads=64)
    bench.cost("issue one kernel call", wall_time(lambda: kernel(src=x, dst=y, n=64, threads=64), 2001) * 1e6, "µs", 60)
    bench.cost("issue one scan", wall_time(lambda: vkkit.scan(x), 501) * 1e6, "µs")
    bench.cost("replay three small kernels, wall", wall_time(pipeline.run, 2001) * 1e6, "µs", 120)
    assert (y.numpy() == 1).all()


def _start_up(bench: Bench) -> None:
    runs = [subprocess.run([sys.executable, "-c", START], capture_output=True, check=True).stdout for _ in range(3)]
    imported, first = np.median([[float(part) for part in run.split()] for run in runs], axis=0)
    bench.cost("import vkkit", imported * 1e3, "ms", 300)
    bench.cost("first result, warm shader cache", first * 1e3, "ms", 1500)


def _transfers(bench: Bench) -> None:
    n, label = size(bench, 28)
    data = random_words(bench, n).view(np.int32)
    x = vkkit.array(data)
    ours = [wall_time(lambda: (vkkit.array(data), bench.device.synchronize())), wall_time(x.numpy)]
    assert np.array_equal(x, data)
    if bench.cuda:
        import torch

        tensor = torch.from_numpy(data).cuda()
        theirs = [wall_time(lambda: (torch.from_numpy(data).cuda(), torch.cuda.synchronize())), wall_time(tensor.cpu)]
    else:
        theirs = [wall_time(data.copy)] * 2
    for way, seconds, peer in zip(("upload", "download"), ours, theirs, strict=True):
        name = f"{way}, {label} words"
        bench.add(
            name, Timing(seconds, seconds), "PyTorch" if bench.cuda else "NumPy", peer, 1.0 if bench.cuda else None
        )


SHUFFLE = """#version 460
#include "lib/core.glsl"
layout(local_size_x = 256) in;
#include "lib/grid.glsl"
UPDATES(Words, uint, 4);
layout(push_constant) uniform Push { Words x; uint mask; bool checking; };
uint shuffle(uint i) { i = i * 2654435761u & mask; i ^= i >> 7; return i * 2246822519u & mask; }
void main() { uint i = thread_index(); if (i <= mask) x.at[i] = checking ? x.at[i] ^ i : shuffle(i); }
"""


def _grown(
    bench: Bench, name: str, keys: vkkit.Array, call: Callable[[], vkkit.Array], most: float | None
) -> vkkit.Array:
    gc.collect()
    before = bench.device.memory().used
    with vkkit.record() as pipeline:
        result = call()
    scratch = bench.device.memory().used - before - result.nbytes
    end = time.perf_counter() + 0.1
    while time.perf_counter() < end:
        pipeline.run()
    bench.cost(f"{name}: wall time an element", wall_time(pipeline.run) / keys.capacity * 1e12, "ps")
    bench.cost(f"{name}: scratch over input", scratch / keys.nbytes, "x", most)
    return result


def _growth_at(bench: Bench, n: int, label: str) -> None:
    """On a shuffle of 0 to n - 1, which the device can make and check by itself."""
    shuffle_or_check, keys = vkkit.kernel(SHUFFLE), vkkit.empty(n, np.uint32)
    shuffle_or_check(x=keys, mask=n - 1, checking=False, threads=n)
    result = _grown(bench, f"sort, {label}", keys, lambda: vkkit.sort(keys), 1.15)
    shuffle_or_check(x=result, mask=n - 1, checking=True, threads=n)
    assert int(vkkit.reduce(result, "max")) == 0
    result = _grown(bench, f"scan, {label}", keys, lambda: vkkit.scan(keys), None)
    assert int(vkkit.take(result, -1)) == n * (n - 1) // 2 % 2**32
    assert len(_grown(bench, f"compact, {label}", keys, lambda: vkkit.compact(keys, keys), None)) == n - 1
    result = _grown(bench, f"histogram, {label}", keys, lambda: vkkit.histogram(keys, 256, (0, n)).counts, None)
    assert (result.numpy() == n // 256).all()


def _growth(bench: Bench) -> None:
    for power in 26, 30:
        _growth_at(bench, *size(bench, power))


def run(bench: Bench) -> None:
    for part in _calls, _start_up, _transfers, _growth:
        if bench.wants(part.__name__[1:]):
            part(bench)
