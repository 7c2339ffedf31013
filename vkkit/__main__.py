"""`python -m vkkit`: lists the devices, checks every stage against its reference, and explains a broken set-up."""

import argparse
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import vkkit


def _cases() -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each stage, with arguments of several tiles."""
    rng = np.random.default_rng(0)
    keys, reals = rng.integers(0, 2**32, 20_000, np.uint32), rng.uniform(1, 2, (3, 20_000)).astype(np.float32)
    points, camera = rng.standard_normal((300, 3)), vkkit.Camera.look_at((0, 0, -6), width=48, height=32)
    yield vkkit.histogram, (reals, 64, (1, 2))
    yield vkkit.scan, (keys,)
    yield vkkit.reduce, (keys,)
    yield vkkit.compact, (keys, keys % 3 == 0)
    yield vkkit.take, (keys, keys % len(keys))
    yield vkkit.sort, (keys,)
    yield vkkit.argsort, (keys,)
    yield vkkit.sort_pairs, (keys, reals[0])
    yield vkkit.depth_sort, (points, camera.view_proj)
    mesh = np.c_[points, np.ones(300)] @ camera.view_proj.T, np.arange(300).reshape(-1, 3), (32, 48)
    yield vkkit.rasterize, mesh
    yield vkkit.interpolate, (points, vkkit.rasterize(*mesh))
    yield vkkit.texture, (rng.random((8, 8, 3)), points[:, :2])
    yield vkkit.matmul, (reals.reshape(300, 200), reals.reshape(200, 300))
    columns = keys % 7, reals[0], reals[1]
    yield vkkit.class_stats, columns
    yield vkkit.class_outliers, (*columns, vkkit.class_stats(*columns))
    shapes = rng.uniform(0.05, 0.3, (300, 3)), rng.standard_normal((300, 4)), rng.random(300), rng.random((300, 1, 3))
    yield vkkit.render_splats, (vkkit.Splats(points, *shapes), camera)


def _describe(name: str | None) -> None:
    from vkkit.runtime.compile import compiler
    from vkkit.runtime.execute import selection

    for index, one in enumerate(vkkit.devices()):
        print(f"  {index}: {one.name} ({one.kind}), {one.driver}, subgroups of {one.subgroup_size}")
    if hint := selection.driver_hint():
        print(hint)
    print(f"Compiler: {compiler.library_path()}\nCache: {compiler.cache_folder()}")
    print(f"Checking the stages on {vkkit.device(name).name}:")


def _passes(stage: Any, arguments: tuple[Any, ...]) -> bool:
    start, verdict = time.perf_counter(), "ok"
    try:
        if not (report := vkkit.check(stage, *arguments)):
            verdict = f"WRONG: {report}"
    except vkkit.UnsupportedError as error:
        verdict = f"unsupported: {error}"
    print(f"  {stage.name:<16}{time.perf_counter() - start:5.1f} s  {verdict}", flush=True)
    return not verdict.startswith("WRONG")


def main() -> int:
    parser = argparse.ArgumentParser("python -m vkkit", description="Checks that vkkit works on this machine.")
    parser.add_argument("device", nargs="?", help="part of a device's name, or its number; the best by default")
    name = parser.parse_args().device
    print(f"vkkit {vkkit.__version__}")
    try:
        _describe(name)
        verdicts = [_passes(*case) for case in _cases()]
    except vkkit.Error as error:
        print(f"vkkit cannot run here. {error}")
        return 1
    print("All is well." if all(verdicts) else "Some results are wrong: do not trust this device or its driver.")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
