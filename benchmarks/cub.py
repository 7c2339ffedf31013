"""Builds cub.cu with nvcc, and runs it on NumPy arrays."""

import ctypes
import functools
import hashlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench

_SOURCE = Path(__file__).with_name("cub.cu")


def build() -> Path:
    architecture = os.environ.get("CUDA_ARCH", "native")
    digest = hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:12]
    path = _SOURCE.parent / "build" / f"cub-{architecture}-{digest}.so"
    if not path.exists():
        print("Compiling the CUB peer, which takes about a minute.", flush=True)
        path.parent.mkdir(exist_ok=True)
        flags = ["-O3", "-std=c++17", f"-arch={architecture}", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, _SOURCE, "-o", path], check=True)
    return path


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(build()))


def _call(name: str, *arguments: object) -> None:
    if error := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"CUDA error {error} in {name}")


def name() -> str:
    version = _library().version()
    return f"CUB {version // 100000}.{version // 100 % 1000}"


def run(
    bench: Bench, work: str, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], a: int = 0, b: int = 0
) -> float:
    """Seconds a call. It fills in the `outputs`; cub.cu says what they, `a` and `b` are for each kind of work."""

    def timed(repeats: int) -> float:
        milliseconds = ctypes.c_float()
        _call("run", repeats, ctypes.byref(milliseconds))
        return milliseconds.value / 1e3

    try:
        for data in inputs:
            _call("add_buffer", np.ascontiguousarray(data).ctypes, ctypes.c_size_t(data.nbytes))
        for data in outputs:
            _call("add_buffer", None, ctypes.c_size_t(data.nbytes))
        _call("choose", work.encode(), len(inputs[0]), a, ctypes.c_int64(b))
        seconds = bench.peer(timed)
        for index, data in enumerate(outputs, len(inputs)):
            _call("read_buffer", index, data.ctypes, ctypes.c_size_t(data.nbytes))
        return seconds
    finally:
        _call("release")
