"""`python -m vkkit`: checks every stage and variant against its reference, and explains a broken set-up."""

import argparse
import importlib.metadata
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import vkkit

_LIMITS = ("maxComputeSharedMemorySize", "maxComputeWorkGroupInvocations", "minSubgroupSize", "maxSubgroupSize")
_FEATURES = ("shaderFloat16", "shaderFloat64", "shaderBufferInt64Atomics", "shaderBufferFloat64AtomicAdd")


class Case(NamedTuple):
    label: str
    stage: Any
    arguments: Callable[[], tuple[Any, ...]]  # made late, since some come from a stage that may fail
    config: dict[str, Any] | None = None  # with None it has to work everywhere; with any other it may be unsupported


def cases(size: int = 20_000) -> Iterator[Case]:
    """`size` is a multiple of 200, and large enough for several tiles."""
    # Not at the top, since these load Vulkan, whose absence is to be explained.
    from vkkit.stages.raster.antialias import antialias_backward
    from vkkit.stages.raster.interpolate_backward import interpolate_backward
    from vkkit.stages.raster.pixel_derivatives import pixel_derivatives_backward
    from vkkit.stages.raster.rasterize_backward import rasterize_backward
    from vkkit.stages.raster.texture_backward import texture_backward
    from vkkit.stages.splats.render_splats_backward import render_splats_backward

    rng = np.random.default_rng(0)
    keys, reals = rng.integers(0, 2**32, size, np.uint32), rng.uniform(1, 2, (3, size)).astype(np.float32)
    points, camera = rng.standard_normal((300, 3)), vkkit.Camera.look_at((0, 0, -6), width=48, height=32)
    mesh = np.c_[points, np.ones(300)] @ camera.view_proj.T, np.arange(300).reshape(-1, 3), (32, 48)
    picture, steps = np.sin(np.arange(32 * 48 * 3)).reshape(32, 48, 3), np.c_[points, points[:, 0]] / 9
    columns = keys % 7, reals[0], reals[1]
    shapes = rng.uniform(0.05, 0.3, (300, 3)), rng.standard_normal((300, 4)), rng.random(300), rng.random((300, 1, 3))

    def halves() -> tuple[Any, ...]:
        return reals.astype(np.float16).reshape(-1, 200), reals.astype(np.float16).reshape(200, -1)

    def with_vector() -> tuple[Any, ...]:
        return reals.reshape(-1, 200), reals[0, :200]

    def drawn() -> tuple[Any, ...]:
        splats = vkkit.Splats(points, *shapes)
        return (rng.random((32, 48, 3)), None, None), splats, camera, *vkkit.render_splats.saving(splats, camera)

    inputs: dict[Any, Callable[[], tuple[Any, ...]]] = {
        vkkit.histogram: lambda: (reals, 64, (1, 2)),
        vkkit.scan: lambda: (keys,),
        vkkit.reduce: lambda: (keys,),
        vkkit.compact: lambda: (keys, keys % 3 == 0),
        vkkit.elementwise: lambda: (lambda a, b: np.where(a > 1.5, a**b, np.sin(a) / b), reals, reals[0]),
        vkkit.concatenate: lambda: ([vkkit.compact(keys, keys % 3 == 0), keys],),
        vkkit.take: lambda: (keys, keys % len(keys)),
        vkkit.sort: lambda: (keys,),
        vkkit.argsort: lambda: (keys,),
        vkkit.sort_pairs: lambda: (keys, reals[0]),
        vkkit.searchsorted: lambda: (np.sort(keys), keys[::3]),
        vkkit.run_lengths: lambda: (keys % 3,),
        vkkit.unique: lambda: (keys % 200,),
        vkkit.scatter: lambda: (reals[0], keys % 3000, 3000),
        vkkit.top_k: lambda: (keys, 16),
        vkkit.depth_sort: lambda: (points, camera.view_proj),
        vkkit.rasterize: lambda: mesh,
        vkkit.interpolate: lambda: (points, vkkit.rasterize(*mesh)),
        vkkit.texture: lambda: (reals[:, :64].T.reshape(8, 8, 3), points[:, :2]),
        vkkit.pixel_derivatives: lambda: (points[:, :2], vkkit.rasterize(*mesh), mesh[0]),
        vkkit.antialias: lambda: (picture, vkkit.rasterize(*mesh), mesh[0]),
        vkkit.matmul: lambda: (reals.reshape(-1, 200), reals.reshape(200, -1)),
        vkkit.class_stats: lambda: columns,
        vkkit.class_outliers: lambda: (*columns, vkkit.class_stats(*columns)),
        vkkit.render_splats: lambda: (vkkit.Splats(points, *shapes), camera),
        render_splats_backward: drawn,
        pixel_derivatives_backward: lambda: (picture[..., :2], points[:, :1], vkkit.rasterize(*mesh), mesh[0]),
    }
    for stage, arguments in inputs.items():
        yield Case(stage.name, stage, arguments)
        for variant in stage.variants:
            own = {"coopmat": halves, "vector": with_vector}.get(variant, arguments)
            yield Case(f"{stage.name}, {variant}", stage, own, {"variant": variant})

    # These take paths of their own, on some devices.
    yield Case("histogram, weighted", vkkit.histogram, lambda: (reals[0], 64, (1, 2), reals[1]))
    yield Case("scan, minimum", vkkit.scan, lambda: (reals[0], "min"))
    yield Case("scan, int64", vkkit.scan, lambda: (keys.astype(np.int64),))
    offsets = [0, 5, 5, size // 9, size]
    yield Case("scan by segments", vkkit.scan, lambda: (keys, "sum", False, None, None, offsets), {"items": 4})
    yield Case("scan of columns", vkkit.scan, lambda: (keys.reshape(-1, 4), "sum", False, None, 0))
    yield Case("reduce by segments", vkkit.reduce, lambda: (keys, "sum", None, None, offsets))
    yield Case("sort, float64", vkkit.sort, lambda: (points.ravel(),))
    lookups = picture[:21], points[:, :2], "mipmap", "repeat", steps
    yield Case("texture, mipmap", vkkit.texture, lambda: lookups)
    yield Case("texture_backward", texture_backward, lambda: (points, *lookups))
    yield Case("interpolate_backward", interpolate_backward, lambda: (picture, points, vkkit.rasterize(*mesh)))
    yield Case(
        "rasterize_backward", rasterize_backward, lambda: (picture[..., :2], None, vkkit.rasterize(*mesh), mesh[0])
    )
    yield Case("antialias_backward", antialias_backward, lambda: (picture**2, picture, vkkit.rasterize(*mesh), mesh[0]))
    yield Case("matmul, float16", vkkit.matmul, halves, {})

    # A look-back goes wrong, if at all, when many workgroups race each other.
    many, cloud = rng.integers(0, 2**32, 2**21, np.uint32), rng.standard_normal((2**19, 3), np.float32)
    yield Case("scan, many tiles", vkkit.scan, lambda: (many,), {"variant": "lookback", "items": 8})
    yield Case("scan of rows, many tiles", vkkit.scan, lambda: (many.reshape(8, -1), "sum", False, None, 1))
    yield Case("compact, many tiles", vkkit.compact, lambda: (many, many % 3 == 0))
    yield Case("sort, many tiles", vkkit.sort, lambda: (many,), {"variant": "onesweep"})
    hybrid = {"variant": "onesweep", "hybrid": True}
    yield Case("sort, hybrid, many tiles", vkkit.sort, lambda: (many[: 2**17].view(np.uint64),), hybrid)
    ends = np.r_[np.arange(200) ** 2, 60_000]  # many short segments, and a long one
    yield Case("sort by segments, many tiles", vkkit.argsort, lambda: (many[:60_000], False, None, -1, ends))
    yield Case("depth_sort, many tiles", vkkit.depth_sort, lambda: (cloud, camera.view_proj), {"variant": "lookback"})


def _verdict(case: Case) -> str:
    try:
        report = vkkit.check(case.stage, *case.arguments(), config=case.config)
    except Exception as error:  # whatever it is, the other stages are still worth checking
        if case.config is not None and isinstance(error, vkkit.UnsupportedError):
            return f"unsupported: {error}"
        return f"FAILED: {type(error).__name__}: {error}"
    return "ok" if report else f"WRONG: {report}"


def _system() -> list[str]:
    settings = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(("VKKIT_", "LP_", "MVK_"))]
    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "vulkan")]
    return [
        f"vkkit {vkkit.__version__}, Python {platform.python_version()}, {', '.join(versions)}",
        platform.platform(),
        *sorted(settings),
    ]


def _machine(name: str | None) -> Iterator[str]:
    from vkkit.runtime.compile import compiler
    from vkkit.runtime.execute import selection

    for index, one in enumerate(vkkit.devices()):
        yield f"Device {index}: {one.name} ({one.kind}), {one.driver}, subgroups of {one.subgroup_size}"
    if hint := selection.driver_hint():
        yield hint
    yield f"Compiler: {compiler.library_path()}"
    yield f"Cache: {compiler.cache_folder()}"
    device = vkkit.device(name)
    version = device.limits["apiVersion"]
    yield f"Checked: {device.name}, Vulkan {version >> 22}.{version >> 12 & 1023}.{version & 4095}"
    yield "Limits: " + ", ".join(f"{limit} {device.limits[limit]}" for limit in _LIMITS)
    lacking = [one for one in (*_FEATURES, "cooperativeMatrix") if one not in device.features]
    yield "Lacks: " + (", ".join([*lacking, "timestamps"] if device.host_timed else lacking) or "nothing")


def main() -> int:
    parser = argparse.ArgumentParser("python -m vkkit", description="Checks that vkkit works on this machine.")
    parser.add_argument("device", nargs="?", help="part of a device's name, or its number; the best by default")
    name, report, verdicts = parser.parse_args().device, _system(), {}
    try:
        for line in _machine(name):
            report.append(line)
        print(f"Checking the stages on {vkkit.device().name}:")
        for case in cases():
            print(f"  {case.label:<28}", end="", flush=True)  # first, so that a driver's crash shows where it was
            start, verdicts[case.label] = time.perf_counter(), _verdict(case)
            print(f"{time.perf_counter() - start:5.1f} s  {verdicts[case.label]}")
    except vkkit.Error as error:
        report.append(f"vkkit cannot run here. {error}")
    others = {label: verdict for label, verdict in verdicts.items() if verdict != "ok"}
    well = bool(verdicts) and all(verdict.startswith("unsupported") for verdict in others.values())
    if verdicts:
        report += [f"{len(verdicts) - len(others)} of {len(verdicts)} checks passed."]
        report += [f"{label}: {verdict}" for label, verdict in others.items()]
        report += ["All is well." if well else "Some stages failed: do not trust those on this device and driver."]
    print("\nThe report, to paste into a bug:\n", "```text", *report, "```", sep="\n")
    return 0 if well else 1


if __name__ == "__main__":
    sys.exit(main())
