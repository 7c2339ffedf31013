"""What other vendors' compilers make of the shaders. Needs Debian's spirv-cross and mesa-vulkan-drivers, but no GPU."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from portability.survey import ALL_TYPES, imagined, other_builds, survey

from vkkit.runtime.compile.compiler import compile_glsl
from vkkit.runtime.compile.needs import not_in_metal
from vkkit.runtime.compile.source import Source
from vkkit.runtime.compile.spirv import Module

pytestmark = pytest.mark.compilers


def metal_objection(code):
    """Why Metal would not take a shader, or nothing."""
    command = ["spirv-cross", "-", "--msl", "--msl-version", "30000"]
    done = subprocess.run(command, input=code, capture_output=True, timeout=60)
    if done.returncode:
        return done.stderr.decode().strip() or "SPIRV-Cross failed"
    return not_in_metal(Module(code)) or ""  # a 64-bit subgroup call translates, but Metal has none


@pytest.mark.parametrize(
    ("statement", "objection"),
    [("y[0].x = subgroupExclusiveMin(uint(y[1].x))", "Metal"), ("y[0] = subgroupShuffle(y[1], 0u)", "64-bit")],
)
def test_what_metal_lacks_is_noticed(statement, objection):
    text = f'#include "lib/core.glsl"\nlayout(binding = 0) buffer Y {{ u64vec2 y[]; }};\nvoid main() {{ {statement}; }}'
    assert objection in metal_objection(compile_glsl(Source(text, "test", Path()), {"METAL": "1"}))


def test_every_variant_translates_to_metal():
    device = imagined("apple-m1", 32)
    names = {build.code: build.name for build in [*survey(device, ALL_TYPES, variants=True), *other_builds(device)]}
    assert len(names) > 200
    assert {(name, objection) for code, name in names.items() if (objection := metal_objection(code))} == set()


@pytest.mark.parametrize("lanes", [32, 64])
def test_amd_builds_every_default_without_spills(tmp_path, lanes):
    device = imagined("amd-rdna3", lanes)
    device.features -= {"shaderBufferFloat32AtomicAdd"}  # new in RDNA 3
    builds = [
        tuple(build) for build in [*survey(device, ALL_TYPES), *other_builds(device)] if build.constants is not None
    ]
    manifest, given, returned = (tmp_path / name for name in ("radv.json", "builds", "statistics"))
    driver = {"library_path": "libvulkan_radeon.so", "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    given.write_bytes(pickle.dumps((lanes, builds)))
    environment = {"VK_DRIVER_FILES": str(manifest), "RADV_FORCE_FAMILY": "navi21", "VKKIT_VALIDATE": "0"}
    command = [sys.executable, Path(__file__).with_name("radv.py"), given, returned]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr

    spills = [
        (name, constants, found)
        for (name, _, constants), found in zip(builds, pickle.loads(returned.read_bytes()), strict=True)
        if found["Spilled VGPRs"] or found["Spilled SGPRs"] or found["Scratch size"]
    ]
    assert len(builds) > 200
    assert spills == []
