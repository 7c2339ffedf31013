"""Matrix products beside cuBLAS, as PyTorch calls it, without TF32."""

import numpy as np

import vkkit
from benchmarks.hard_inputs import NO_CLIFF
from benchmarks.harness import Bench, wall_time

# The least ratios, by type and by m, k and n. The other rows must merely show no cliff.
REQUIRED = {
    "float32": {(4096, 4096, 4096): 0.97, (1, 4096, 4096): 0.9, (4096, 4096, 1): 0.9},
    "float16": {(4096, 4096, 4096): 0.52},
}
FLOORS = {"float32": NO_CLIFF, "float16": 0.26}  # float16's is half of its own aim
SIZES = [
    (4096, 4096, 4096),
    (512, 512, 512),
    (8192, 8192, 8192),
    (4095, 4095, 4095),
    (1, 4096, 4096),
    (16, 4096, 4096),
    (4096, 4096, 1),
    (4096, 4096, 64),
    (4096, 16, 4096),
    (2**20, 64, 64),
    (64, 2**20, 64),
]
SMALL_SIZES = [(256, 256, 256), (255, 255, 255), (1, 512, 512)]


def cublas_time(bench: Bench, a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Replayed, and as a plain call."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    left, right = torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()
    result = left @ right
    # Replayed as ours is, or a small product would time Python.
    graph, calls = torch.cuda.CUDAGraph(), 10 if a.size * b.shape[1] < 2**32 else 1
    with torch.cuda.graph(graph):
        for _ in range(calls):
            torch.matmul(left, right, out=result)
    return bench.torch(graph.replay) / calls, bench.torch_plain(lambda: left @ right)


def row(bench: Bench, name: str, a: np.ndarray, b: np.ndarray, required: float) -> None:
    left, right = vkkit.array(a), vkkit.array(b)
    c, ours = bench.ours(lambda: vkkit.matmul(left, right))
    some = np.linspace(0, len(a) - 1, 7).astype(np.uint32)  # all of a float64 reference would take minutes
    vkkit.matmul.verify(vkkit.take(c, some), vkkit.matmul.reference(a[some], b), {"a": a[some], "b": b})
    seconds, plain = cublas_time(bench, a, b) if bench.cuda else (wall_time(lambda: a @ b, 1), None)
    tflops = round(2 * a.size * b.shape[1] / ours.device / 1e12, 3)
    bench.add(name, ours, "cuBLAS" if bench.cuda else "NumPy", seconds, required, peer_plain=plain, tflops=tflops)


def run(bench: Bench) -> None:
    sizes = SMALL_SIZES if bench.small else SIZES
    most = max(max(m, n) * k for m, k, n in sizes)
    numbers = np.random.default_rng(0).standard_normal(most + 1, np.float32)
    for dtype, required in REQUIRED.items():
        values = numbers.astype(dtype)
        for m, k, n in sizes:
            name = f"matmul, {dtype}, " + (f"{m}^3" if m == k == n else f"{m} x {k} x {n}")
            least = required.get((m, k, n), FLOORS[dtype])
            if bench.wants(name):
                with bench.attempt(name):
                    row(bench, name, values[: m * k].reshape(m, k), values[-k * n :].reshape(k, n), least)
