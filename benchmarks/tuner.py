"""How long a sweep takes, and whether its times depend on its order or its process."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import vkkit
from benchmarks.harness import Bench
from benchmarks.primitives import random_words, size
from vkkit.tuning.results import config_key
from vkkit.tuning.sweep import Sweep

SMALL = {"variant": ["histogram_scan"], "groups": [8, 32], "local_size": [64, 128], "digit_bits": [8]}
DRIVERS_CACHES = "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR"
IDLE_SECONDS = 4  # before each sweep, so that it starts on a cold clock. An H100's has fallen to a fifth after two
SWEEP = """
import time, numpy as np, vkkit
keys = np.random.default_rng(0).integers(0, 2**32, {n}, np.uint32)
vkkit.device()
start = time.perf_counter()
sweep = vkkit.tune(vkkit.sort, keys, space={space}, progress=False)
print(time.perf_counter() - start, sweep.size)
assert sweep.ranking and {{one.status for one in sweep.results}} <= {{"ok", "unsupported"}}
"""


def _sweep_time(bench: Bench) -> None:
    """The sort's default grid, twice, each time in a new process. The first starts with empty caches."""
    n, label = size(bench, 24)
    code = SWEEP.format(n=n, space=SMALL if bench.small else None)
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("VKKIT_CACHE_DIR", *DRIVERS_CACHES), folder)
        for state, most in ("cold", 15), ("warm", None):
            done = subprocess.run(
                [sys.executable, "-c", code], env=os.environ | caches, stdout=subprocess.PIPE, check=True
            )
            seconds, configs = done.stdout.split()
            bench.cost(f"tune sort, {label}, {int(configs)} configs, {state} caches", float(seconds), "s", most)


def _gaps(first: Sweep, second: Sweep) -> np.ndarray:
    """For each cell, how much longer the longer of its two times is."""
    times = [{config_key(one.config): one.median for one in sweep.ranking} for sweep in (first, second)]
    assert times[0].keys() == times[1].keys()
    pairs = np.array([[one[key] for one in times] for key in times[0]])
    return pairs.max(axis=1) / pairs.min(axis=1) - 1


def _agreement(bench: Bench) -> None:
    keys = random_words(bench, size(bench, 24)[0])
    forward = SMALL if bench.small else vkkit.sort.variants["histogram_scan"]
    backward = {name: values[::-1] for name, values in forward.items()}

    def sweep(space: dict, timeout: float | None) -> Sweep:
        time.sleep(0 if bench.device.software else IDLE_SECONDS)
        return vkkit.tune(vkkit.sort, keys, space=space, timeout=timeout, progress=False)

    here, worker = ([sweep(space, timeout) for space in (forward, backward)] for timeout in (None, 120))
    pairs = {"in process": here, "in a worker": worker, "one of each": (here[0], worker[1])}
    for name, pair in pairs.items():
        gap = float(np.quantile(_gaps(*pair), 0.95, method="inverted_cdf"))
        bench.cost(f"opposite sweeps, {name}: gap on 95% of cells", 100 * gap, "%", 1.5)


def run(bench: Bench) -> None:
    for part in _sweep_time, _agreement:
        if bench.wants(part.__name__[1:]):
            with bench.attempt(part.__name__[1:]):
                part(bench)
