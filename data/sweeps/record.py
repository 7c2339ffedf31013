"""Records the sweeps in this folder on your device, and prints the figures of docs/tuning.md.

python data/sweeps/record.py FOLDER [NAME ...]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import vkkit
from vkkit.runtime.vulkan.pipeline import Pipeline
from vkkit.tuning.grid import configs_of
from vkkit.tuning.results import config_key
from vkkit.tuning.workload import Candidate, Workload

SORT = vkkit.sort.variants["histogram_scan"]
LARGE = {
    "variant": ["histogram_scan"],
    "groups": [32, 64, 128, 256, 512, 1024, 2048, 4096],
    "local_size": [128, 256, 512, 1024],
    "items": [4, 8, 12, 16, 24, 32],
    "digit_bits": [4, 6, 7, 8],
}


def keys(bits):
    return [np.random.default_rng(0).integers(0, 2**32, 1 << bits, np.uint32)]


def points(bits):
    """A ball of points, with the camera inside it, so that about a quarter are behind."""
    camera = vkkit.Camera.look_at((0, 0, -0.7), (0, 0, 0), width=1920, height=1080)
    return [np.random.default_rng(0).standard_normal((1 << bits, 3), np.float32), camera.view_proj]


SWEEPS = {  # stage, input, bits of its size, space, samples
    "sort": (vkkit.sort, keys, 24, SORT, None),
    "sort-reversed": (vkkit.sort, keys, 24, {name: values[::-1] for name, values in SORT.items()}, None),
    "sort-onesweep": (vkkit.sort, keys, 24, {"variant": ["onesweep"]}, None),
    "cull": (vkkit.depth_sort, points, 22, None, None),
    "scan": (vkkit.scan, keys, 24, None, None),
    "sort-large": (vkkit.sort, keys, 22, LARGE, 3),
}


def compile_ahead(stage, args, space):
    """Warms the shader caches, on all cores. The number of groups is not compiled in."""
    workload = Workload(stage, args, {})
    configs = {config_key(one | {"groups": 0}): one for one in configs_of(stage, space, None, None)}.values()
    pipelines = {one.pipeline for config in configs for one in Candidate(workload, config, run=False).dispatches}
    with ThreadPoolExecutor() as pool:
        list(pool.map(Pipeline.build, pipelines))


def agreement(forward, backward):
    first, second = ({config_key(one.config): one.median for one in sweep.ranking} for sweep in (forward, backward))
    gaps = np.array([max(first[key], second[key]) / min(first[key], second[key]) - 1 for key in first])
    print(
        f"Within 5%: {np.sum(gaps <= 0.05)} of {len(gaps)} cells; median {np.median(gaps):.2%}, worst {gaps.max():.2%}."
    )
    for times, other in [(first, backward), (second, forward)]:
        print(f"The other's winner is {times[config_key(other.best)] / min(times.values()) - 1:.2%} behind.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=SWEEPS, help=f"any of {', '.join(SWEEPS)}; all by default")
    parser.add_argument("--idle", type=float, default=10, help="seconds of rest before each of the two sort sweeps")
    parser.add_argument("--shrink", type=int, default=0, help="halve the inputs so many times")
    options = parser.parse_args()
    done = {}
    for name in options.names:
        stage, make, bits, space, samples = SWEEPS[name]
        args = make(bits - options.shrink)
        compile_ahead(stage, args, space)
        time.sleep(options.idle * (name in ("sort", "sort-reversed")))
        start = time.perf_counter()
        done[name] = vkkit.tune(stage, *args, space=space, samples=samples, store=options.folder / f"{name}.jsonl")
        print(f"{name}, {time.perf_counter() - start:.1f} s: {done[name]}\n")
        if name == "sort-reversed" and "sort" in done:
            agreement(done["sort"], done[name])


if __name__ == "__main__":
    main()
