"""What a call costs besides its shaders: issuing, replaying, transfers and start-up."""

import itertools
import subprocess
import sys
from typing import Any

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

    def own(x: vkkit.Array, *, config: dict[str, Any]) -> vkkit.Array:
        result = vkkit.empty(64, np.uint32)
        kernel(src=x, dst=result, n=64, threads=64)
        return result

    stage, planned, turn = vkkit.stage()(own), vkkit.stage(planned=True)(own), itertools.count()
    sizes = [vkkit.zeros(size, np.uint32) for size in range(1, 1001)]  # more than there are plans
    calls = {
        "call your own kernel": (lambda: kernel(src=x, dst=y, n=next(turn) % 65, threads=64), 20),
        "call your own stage of one kernel": (lambda: stage(x), None),
        "the same, with planned=True": (lambda: planned(x), None),
        "scan a new size each time": (lambda: vkkit.scan(sizes[next(turn) % len(sizes)]), None),
    }
    for name, (call, most) in calls.items():
        bench.cost(name, bench.plain(call, bench.device.synchronize) * 1e6, "µs", most)
    bench.cost("one small scan and its read-back", wall_time(lambda: vkkit.scan(x).numpy(), 501) * 1e6, "µs")
    bench.cost("replay three small kernels", wall_time(pipeline.run, 2001) * 1e6, "µs", 120)
    assert all((result.numpy() == 1).all() for result in (y, stage(x), planned(x)))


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
            name,
            Timing(seconds, seconds, seconds),
            "PyTorch" if bench.cuda else "NumPy",
            peer,
            1.0 if bench.cuda else None,
        )


def run(bench: Bench) -> None:
    for part in _calls, _start_up, _transfers:
        if bench.wants(part.__name__[1:]):
            part(bench)
