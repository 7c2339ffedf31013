"""Scan, histogram, compaction and sorts beside CUB. Our output must equal the peer's."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

import vkkit
from benchmarks import cub
from benchmarks.harness import Bench, wall_time
from benchmarks.scenes import plant_field
from vkkit.framework.checking import compare
from vkkit.framework.trees import to_host


@functools.lru_cache(1)
def _pool(n: int) -> np.ndarray:
    return np.random.default_rng(0).bit_generator.random_raw(n // 2 + 1).view(np.uint32)


def random_words(bench: Bench, n: int) -> np.ndarray:
    return _pool(max(n, 2 ** (19 if bench.small else 28)))[:n]


def size(bench: Bench, power: int) -> tuple[int, str]:
    power -= 10 * bench.small
    return 2**power, f"2^{power}"


def row(
    bench: Bench,
    name: str,
    stage: Any,
    inputs: list[np.ndarray],
    peer: Callable[[], tuple[float, Any]],
    required: float | None,
    *arguments: Any,
) -> None:
    """Times a stage beside `peer`, which returns CUB's seconds and output; or, without CUDA, beside its reference."""
    if not bench.wants(name):
        return
    with bench.attempt(name):
        on_device = [vkkit.array(data) for data in inputs]
        result, timing = bench.ours(lambda: stage(*on_device, *arguments))
        if bench.cuda:
            seconds, expected = peer()
        else:
            expected = stage.reference(*inputs, *arguments)
            seconds = wall_time(lambda: stage.reference(*inputs, *arguments))
        compare(to_host(result), expected, rtol=0, atol=0)
        bench.add(name, timing, cub.name() if bench.cuda else "NumPy", seconds, required if bench.cuda else None)


def _same_size(bench: Bench, work: str, *inputs: np.ndarray) -> tuple[float, Any]:
    outputs = [np.empty_like(data) for data in inputs]
    return cub.run(bench, work, inputs, outputs), outputs if len(outputs) > 1 else outputs[0]


def scan_row(bench: Bench, label: str, x: np.ndarray, required: float) -> None:
    row(bench, f"scan, uint32, {label}", vkkit.scan, [x], lambda: _same_size(bench, "scan", x), required)


def sort_row(bench: Bench, label: str, keys: np.ndarray, required: float) -> None:
    peer = functools.partial(_same_size, bench, f"sort {keys.dtype}", keys)
    row(bench, f"sort, {keys.dtype} keys, {label}", vkkit.sort, [keys], peer, required)


def pairs_row(bench: Bench, label: str, keys: np.ndarray, required: float) -> None:
    values = np.arange(len(keys), dtype=np.uint32)
    peer = functools.partial(_same_size, bench, "sort_pairs", keys, values)
    row(bench, f"sort, uint32 pairs, {label}", vkkit.sort_pairs, [keys, values], peer, required)


def histogram_row(bench: Bench, label: str, x: np.ndarray, bits: int, required: float) -> None:
    def peer() -> tuple[float, Any]:
        counts = np.empty(256, np.uint32)
        return cub.run(bench, "histogram", [x], [counts], 256, 2**bits), (counts, np.linspace(0, 2**bits, 257))

    row(
        bench,
        f"histogram, uint32, 256 bins over {bits} bits, {label}",
        vkkit.histogram,
        [x],
        peer,
        required,
        256,
        (0, 2**bits),
    )


def _compact_row(bench: Bench, label: str, x: np.ndarray) -> None:
    mask = x >= 2**31

    def peer() -> tuple[float, Any]:
        kept, count = np.empty_like(x), np.empty(1, np.int32)
        return cub.run(bench, "compact", [x, mask], [kept, count]), kept[: count[0]]

    row(bench, f"compact, uint32, half kept, {label}", vkkit.compact, [x, mask], peer, 0.9)


def _depth_sort_rows(bench: Bench) -> None:
    if not os.environ.get("VKKIT_SAMPLES"):
        print("Skipping the depth sort: its scene is found through VKKIT_SAMPLES.")
        return
    side = 1 if bench.small else 7
    names = {bits: f"depth sort, plant_field({side}), {bits}-bit keys" for bits in (32, 16)}
    if not any(map(bench.wants, names.values())):
        return
    splats, camera = plant_field(side)
    points, matrix = np.asarray(splats.means), camera.view_proj
    for bits, name in names.items():
        call = vkkit.depth_sort.bind(points, matrix, bits)
        result, timing = bench.ours(functools.partial(vkkit.depth_sort, *call.args))
        # The two sides may round a key differently, so each is checked against the definition.
        arguments = to_host(call.arguments)
        vkkit.depth_sort.verify(result, None, arguments)
        if bench.cuda:
            outputs = [np.empty(len(points), np.uint32) for _ in range(5)]
            seconds = cub.run(bench, "depth_sort", [points, matrix], outputs, bits, len(result.keys))
            vkkit.depth_sort.verify(tuple(data[: outputs[2][0]] for data in outputs[:2]), None, arguments)
            bench.add(name, timing, cub.name(), seconds, {32: 1.3, 16: 1.15}[bits])
        else:
            bench.add(
                name, timing, "NumPy", wall_time(functools.partial(vkkit.depth_sort.reference, points, matrix, bits))
            )


def run(bench: Bench) -> None:
    for power, required in (24, 1.0), (28, 0.95):
        n, label = size(bench, power)
        scan_row(bench, label, random_words(bench, n), required)
    histogram_row(bench, label, random_words(bench, n), 32, 2.5)
    _compact_row(bench, label, random_words(bench, n))
    for each, large in (sort_row, 0.9), (pairs_row, 1.15):
        for power, required in (20, 1.0), (24, large), (28, large):
            n, label = size(bench, power)
            each(bench, label, random_words(bench, n), required)
    _depth_sort_rows(bench)
