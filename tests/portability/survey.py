"""The pipelines that the stages would build on another GPU. They are compiled and held to its limits, but not run."""

import itertools
from typing import Any, NamedTuple
from unittest import mock

import pytest
from helpers import FLOATS, INTEGERS
from portability import cases
from portability.cases import Case, no_data

import vkkit
from vkkit.runtime.compile.compiler import compile_glsl
from vkkit.runtime.compile.source import SHADERS, Source
from vkkit.runtime.execute import context
from vkkit.runtime.vulkan import cooperative
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.pipeline import Pipeline
from vkkit.runtime.vulkan.profiles import PROFILES
from vkkit.stages.raster.inputs import as_uint32

ALL_TYPES = ["bool", *INTEGERS, *FLOATS]
SIZES = [100, 20_000, 1 << 22]  # one tile, several, and past every size at which a rule for these vendors changes
SIDES = [8, 32, 300, 2048]
OPTIONAL_VARIANTS = ("compute", "coopmat", "vector")  # which need certain features, or certain shapes


class Build(NamedTuple):
    name: str
    code: bytes
    constants: dict[str, Any] | None  # None for the graphics pipeline


def imagined(profile, lanes):
    """A profile as a GPU with subgroups of `lanes`. Nothing may run on it."""
    device = Device(vkkit.device().physical, PROFILES[profile]).open()
    device.software, device.subgroup_size = False, lanes
    return device


def all_cases(dtypes, sizes):
    for n in sizes:
        for dtype in dtypes:
            yield from cases.of_type(no_data, n, dtype)
            yield from cases.of_tables(no_data, n, dtype)
        yield from cases.of_lines(no_data, n)
        yield from cases.of_rows(no_data, n, dtypes[-1])  # the widest, which needs the most room
        yield from cases.of_geometry(no_data, n)
    yield from cases.of_expressions(no_data, 20_000)
    yield from cases.of_groups(no_data, 20_000)
    yield from cases.of_hybrid_sorts(no_data, 1 << 22)
    yield from cases.of_mesh_gradients(no_data)
    for m, n, k, dtype in itertools.product(SIDES, SIDES, [13, 64, 4096], ["float32", "float16"]):
        yield from cases.of_matrices(no_data, m, n, k, dtype)
    for m, n in (1, 300), (300, 1):
        yield from cases.of_matrices(no_data, m, n, 4096, "float32")
    raster = vkkit.rasterize(no_data((3, 4)), no_data((1, 3), "uint32"), (8, 8))
    yield Case(raster.packed, ())
    yield Case(as_uint32, (no_data((1, 3), "int64"),))
    yield Case(vkkit.matmul.pack(no_data((8, 8))).texels, (2, 8))
    if cooperative.fragments(vkkit.device()):
        halves = no_data((64, 64), "float16")
        yield Case(vkkit.matmul, (halves, vkkit.matmul.pack(halves, "coopmat")))


def issue(case, device, variants):
    if case.is_refused(device):
        return
    try:
        case.function(*case.arguments)
    except vkkit.Error as error:
        pytest.fail(f"{case}: {error}")
    for variant in getattr(case.function, "variants", ()) if variants else ():
        try:
            case.function(*case.arguments, config={"variant": variant})
        except vkkit.UnsupportedError as error:
            if variant not in OPTIONAL_VARIANTS or "allows" in str(error):
                pytest.fail(f"{case} as {variant}: {error}")


def survey(device, dtypes, sizes=SIZES, variants=False, fragments=()):
    """Every default's pipelines; with `variants`, also those of each variant that the device can run."""
    builds = {}

    class Unbuilt(Pipeline):
        def __init__(self, device, name, module, constants, *rest):
            super().__init__(device, name, module, constants, *rest)
            builds[self.fingerprint] = Build(name, module.code, constants)

        def _described(self, *_):
            pass

        def build(self):
            self.handle = None

    with (
        mock.patch("vkkit.runtime.kernel.Pipeline", Unbuilt),
        mock.patch.object(cooperative, "fragments", return_value=fragments),
        context.Block(device=device, guards=None, collector=(collector := context.Collector())),
    ):
        for case in all_cases(dtypes, sizes):
            issue(case, device, variants)
            collector.commands.clear()
            collector.made.clear()
    device.trim()
    return list(builds.values())


def other_builds(device, fragments=False):
    """The shaders that are no stage's, or are not for compute."""
    macros = {"SUBGROUP_SIZE": str(device.subgroup_size), "BITS": "64", "METAL": "1" if device.metal else None}
    macros |= {f"FRAGMENT_{side}": "16" for side in "MNK"}
    for path in SHADERS.rglob("*.*"):
        if path.stem == "matrices" and not fragments:
            continue
        kind = {".comp": "compute", ".vert": "vertex", ".frag": "fragment"}.get(path.suffix)
        if kind and (kind != "compute" or path.relative_to(SHADERS).parts[0] in ("runtime", "tuning", "views")):
            code = compile_glsl(Source(path, path.name, path.parent), macros if kind == "compute" else {}, kind)
            yield Build(f"{path.parent.name}/{path.stem}", code, {} if kind == "compute" else None)
