"""Slices that start at any byte, in stages, kernels, plans, checks and the sanitizer. What lies around them stays."""

import copy

import numpy as np
import pytest
from helpers import checked

import vkkit
from vkkit.framework import trees

ADD = """
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint y[]; };
void main() { if (gl_GlobalInvocationID.x < y.length()) y[gl_GlobalInvocationID.x] += x[gl_GlobalInvocationID.x]; }
"""
STARTS = [1, 3, 64, 65]  # 64 words are aligned


def inside(values, start):
    """A view of `values` with other bytes on both sides."""
    values = np.asarray(values)
    padded = np.concatenate([np.ones(start, values.dtype), values.ravel(), np.ones(77, values.dtype)])
    return vkkit.array(padded)[start : start + values.size].reshape(values.shape)


@pytest.mark.parametrize("start", [1, 256])
def test_every_stage_takes_views(start):
    from vkkit.__main__ import cases

    for case in cases(5000):
        if case.config is None:
            call = case.stage.bind(*case.arguments())
            views = trees.map_leaves(lambda x: inside(x, start), call.args, vkkit.Array)
            checked(case.stage, *views)


@pytest.mark.parametrize("start", STARTS)
def test_a_kernel_writes_through_a_view_and_later_work_waits_for_it(start):
    add, expected = vkkit.kernel(ADD), np.arange(400, dtype=np.uint32)
    x = vkkit.array(expected)
    with vkkit.record() as pipeline:
        add(x=x[200 + start : 300 + start], y=x[start : start + 100], threads=100)
        add(x=x[start + 1 : start + 11], y=x[390:], threads=10)
    pipeline.run()
    for _ in range(2):
        expected[start : start + 100] += expected[200 + start : 300 + start]
        expected[390:] += expected[start + 1 : start + 11]
    assert np.array_equal(x, expected)


def test_overlapping_outputs_are_refused():
    x = vkkit.zeros(9, np.uint32)
    with pytest.raises(ValueError, match="slices that overlap"):
        vkkit.kernel(ADD.replace("readonly ", ""))(x=x[1:], y=x[:-1], threads=8)


def test_plans_tell_views_apart():
    x = vkkit.array(np.arange(200, dtype=np.uint32))
    for start in 0, *STARTS, 0:
        assert int(vkkit.reduce(x[start : start + 9])) == sum(range(start, start + 9))


def test_transfers_touch_only_the_view():
    x, expected = vkkit.zeros(70_000, np.uint8), np.zeros(70_000, np.uint8)
    for start, stop in (1, 3), (4, 9), (256, 69_001):
        expected[start:stop] = start % 255
        x[start:stop].write(expected[start:stop])
    vkkit.kit.fill(x[5:7], 0x07070707)
    expected[5:7] = 7
    assert np.array_equal(x, expected)
    assert np.array_equal(vkkit.image(x[1:17].reshape(2, 2, 4)).numpy().ravel(), expected[1:17])
    whole, part = copy.deepcopy((x, x[3:]))
    part[0] = 99
    assert (int(whole[3]), int(x[3])) == (99, 0)


def test_the_sanitizer_knows_where_a_view_lies():
    add, x = vkkit.kernel(ADD), vkkit.empty(256, np.uint32)

    def work(x, start, written):
        x[64:192] = 1
        add(x=x[start : start + 64], y=x[written : written + 64], threads=64)

    assert vkkit.sanitize(work, x, 64, 128)
    assert vkkit.sanitize(work, x, 65, 128)
    assert [one.kind for one in vkkit.sanitize(work, x, 192, 128).findings] == ["uninitialised"]


def test_a_stage_that_returns_a_view_can_be_checked():
    @vkkit.stage(reference=lambda x: (x + 1)[1:])
    def tail(x, *, config):
        return (x + 1)[1:]

    assert vkkit.check(tail, inside(np.arange(9, dtype=np.uint8), 3))


def test_large_views_are_copied_by_a_shader():
    expected = np.arange(2**20 + 9, dtype=np.uint32)
    x = vkkit.array(expected)
    vkkit.kernel(ADD)(x=x[1:-1], y=x[1:-1], threads=2**20 + 7)
    expected[1:-1] *= 2
    assert np.array_equal(x, expected)
    assert np.array_equal(x[3:].copy(), expected[3:])


def test_a_planned_assignment_counts_as_a_write():
    for _ in range(2):
        x = vkkit.empty(64, np.uint32)
        x[:] = 1
        assert vkkit.sanitize(vkkit.kernel(ADD), x=x, y=x.copy(), threads=64)
