"""shaders/lib's operations across lanes, as GLSL has them and in their forms for Metal, with lanes left out."""

import re

import numpy as np
import pytest
from helpers import random_bits

import vkkit
from vkkit import kit
from vkkit.runtime.compile.source import SHADERS

THREADS = 256
SOURCE = """#version 460
#include "lib/core.glsl"
layout(local_size_x = 256) in;
#include "lib/operator.glsl"
#include "lib/subgroup.glsl"
layout(binding = 0, scalar) readonly buffer X { VALUE x[]; };
layout(binding = 1) readonly buffer Present { uint present[]; };
layout(binding = 2, scalar) writeonly buffer Y { VALUE y[][5]; };
void main() {
    uint i = local_index();
    VALUE own = x[i];
    y[i][0] = subgroup_shuffle_xor(own, 3u);
    if (present[i] == 0u) return;
    y[i][1] = subgroup_exclusive(own);
    y[i][2] = subgroup_add(own);
    y[i][3] = subgroup_or(own);
    y[i][4] = subgroup_first(own);
}"""
UFUNCS = {"SUM": np.add, "MIN": np.minimum, "MAX": np.maximum}


@pytest.mark.subgroups
@pytest.mark.parametrize("metal", [False, True], ids=["native", "metal"])
@pytest.mark.parametrize(
    ("op", "dtype", "width"),
    [("SUM", "uint64", 1), ("SUM", "int64", 2), ("SUM", "uint32", 4), ("MIN", "uint64", 1), ("MAX", "int32", 1)],
)
def test_with_any_lanes_inactive(rng, device, metal, op, dtype, width):
    dtype, lanes = np.dtype(dtype), device.subgroup_size
    x = random_bits(rng, THREADS * width, dtype).reshape(THREADS, width)
    present = rng.random(THREADS) < np.linspace(0, 1.3, THREADS)  # from hardly any lanes to all
    identity = {"SUM": 0, "MIN": np.iinfo(dtype).max, "MAX": np.iinfo(dtype).min}[op]
    config = {"VALUE": kit.glsl_type(dtype, width), "OP": op, "METAL": metal}
    source = SOURCE
    if op != "SUM":
        suffix = "ul" if dtype == np.uint64 else ""
        source = SOURCE.replace("layout(local", f"#define IDENTITY VALUE({identity}{suffix})\nlayout(local")
    y = vkkit.zeros((THREADS, 5, width), dtype)
    vkkit.kernel(source, config=config)(x=x, present=present.astype(np.uint32), y=y, groups=1)

    expected = np.zeros((THREADS, 5, width), dtype)
    expected[:, 0] = x[np.arange(THREADS) ^ 3]
    for first in range(0, THREADS, lanes):
        if len(active := first + np.flatnonzero(present[first : first + lanes])):
            before = np.concatenate([np.full((1, width), identity, dtype), x[active[:-1]]])
            expected[active, 1] = UFUNCS[op].accumulate(before, dtype=dtype)
            expected[active, 2:] = x[active].sum(0, dtype), np.bitwise_or.reduce(x[active]), x[active[0]]
    np.testing.assert_array_equal(y.numpy(), expected)


def test_only_the_library_passes_values_between_lanes():
    """Votes, ballots and barriers are the same everywhere, so any shader may use those.

    A partition is a ballot that only NVIDIA has, and a config must ask for it.
    """
    anywhere = r"subgroup(All|Any|Elect|(Inverse)?Ballot\w*|PartitionNV|\w*Barrier\w*)"
    outside = [path for path in SHADERS.rglob("*.*") if path.parent.name != "lib"]
    assert len(outside) > 50
    for path in outside:
        calls = re.findall(r"\bsubgroup[A-Z]\w*", re.sub("//.*", "", path.read_text("utf-8")))
        raw = {name for name in calls if not re.fullmatch(anywhere, name)}
        assert not raw, f"{path.name} calls {', '.join(raw)}. Use shaders/lib/lanes.glsl."
