"""The scans of shaders/lib with operators that do not commute, against a plain loop."""

import functools
import itertools

import numpy as np
import pytest

import vkkit
from vkkit import kit

pytestmark = pytest.mark.subgroups

# Maps v -> a * v + b, one after another. As a vector, and as a struct that is wider than any integer.
AFFINE = """
#define VALUE uvec2
#define IDENTITY uvec2(1u, 0u)
#define COMBINE(f, g) uvec2(f.x * g.x, f.y * g.x + g.y)
#define VALUE_BITS 64
#define to_bits join_halves
#define from_bits halves_of
"""
MATRICES = """
struct Matrix { uvec2 top, bottom; };
uvec2 times(uvec2 row, Matrix m) { return row.x * m.top + row.y * m.bottom; }
uint[4] to_bits(Matrix m) { return uint[4](m.top.x, m.top.y, m.bottom.x, m.bottom.y); }
Matrix from_bits(uint[4] b) { return Matrix(uvec2(b[0], b[1]), uvec2(b[2], b[3])); }
#define VALUE Matrix
#define IDENTITY Matrix(uvec2(1u, 0u), uvec2(0u, 1u))
#define COMBINE(a, b) Matrix(times(a.top, b), times(a.bottom, b))
#define SHUFFLE(m, lane) Matrix(subgroupShuffle(m.top, lane), subgroupShuffle(m.bottom, lane))
#define VALUE_BITS 128
"""
HEAD = """#version 460
#include "lib/core.glsl"
layout(local_size_x_id = 0) in;
{operator}
#include "lib/{layer}.glsl"
layout(binding = 0, scalar) readonly buffer X {{ VALUE x[]; }};
layout(binding = 1, scalar) writeonly buffer Y {{ VALUE y[]; }};
"""
WORKGROUP = """
void main() {
    VALUE total, own = x[local_index()];
    y[local_index()] = combine(workgroup_exclusive(own, total), own);
    barrier();
    VALUE reduced = workgroup_reduce(own);
    if (local_index() == gl_WorkGroupSize.x - 1u) {
        y[gl_WorkGroupSize.x] = total;
        y[gl_WorkGroupSize.x + 1u] = reduced;
    }
}"""
DEVICE = """
layout(push_constant) uniform Arguments { State state; };
VALUE tile_total(uint tile) {
    VALUE total = IDENTITY;
    for (uint i = gl_SubgroupInvocationID; i < gl_WorkGroupSize.x; i += SUBGROUP_SIZE) {
        total = combine(total, subgroup_reduce(x[tile * gl_WorkGroupSize.x + i]));
    }
    return total;
}
void main() {
    uint tile = claim_tile(state), i = tile * gl_WorkGroupSize.x + local_index();
    VALUE total, own = x[i], within = combine(workgroup_exclusive(own, total), own);
    announce(state, tile, total);
    y[i] = combine(look_back(state, tile, total), within);
}"""


def affine(f, g):
    return [f[0] * g[0] % 2**32, (f[1] * g[0] + g[1]) % 2**32]


def product(a, b):
    return [(a[row] * b[column] + a[row + 1] * b[column + 2]) % 2**32 for row in (0, 2) for column in (0, 1)]


OPERATORS = {"affine": (AFFINE, affine, [1, 0]), "matrices": (MATRICES, product, [1, 0, 0, 1])}


@functools.cache
def kernel(operator, layer, main):
    return vkkit.kernel(HEAD.format(operator=OPERATORS[operator][0], layer=layer) + main, config={"local_size": 64})


def operands(rng, operator, n):
    """Odd where the identity has ones, and even elsewhere, so that no product forgets an operand."""
    _, function, identity = OPERATORS[operator]
    x = rng.integers(0, 2**31, (n, len(identity)), np.uint32) * 2 + np.uint32(identity)
    assert n < 2 or function(*x[:2].tolist()) != function(*x[1::-1].tolist())
    return x, list(itertools.accumulate(x.tolist(), function))


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("local_size", [3, 64, 100, 256, 1024])
def test_in_a_workgroup(rng, operator, local_size):
    x, expected = operands(rng, operator, local_size)
    y = vkkit.empty((local_size + 2, x.shape[1]), np.uint32)
    kernel(operator, "workgroup", WORKGROUP)(x=x, y=y, groups=1, config={"local_size": local_size})
    assert y.numpy().tolist() == [*expected, expected[-1], expected[-1]]


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("config", [{}, {"force_fallback": True, "polls": 1}], ids=["waiting", "falling back"])
def test_across_the_device(rng, device, operator, config):
    tiles = 70 if device.software else 3000
    x, expected = operands(rng, operator, 64 * tiles)
    y = vkkit.empty(x.shape, np.uint32)
    kernel(operator, "lookback", DEVICE)(x=x, y=y, state=kit.lookback_state(tiles), groups=tiles, config=config)
    assert np.array_equal(y, expected)
