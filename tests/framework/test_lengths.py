"""Every stage that takes arrays of one length, with lengths on the device that agree and that do not."""

import numpy as np
import pytest
from helpers import with_device_length

import vkkit
from vkkit.kit import to_host

CORNERS = np.float32([[-1, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1]])


def splats(first, second):
    rows = {"scales": np.full(3, 0.5), "quats": np.ones(4), "sh": np.ones((1, 3))}
    parts = {name: first(np.float32([row] * 8)) for name, row in rows.items()}
    scene = vkkit.Splats(first(np.eye(8, 3, dtype="f4")), opacities=second(np.full(8, 0.5, "f4")), **parts)
    return vkkit.render_splats(scene, vkkit.Camera.look_at((0, 0, -4), width=8, height=8)).alpha


def interpolate(first, second):
    triangles = np.tile(np.uint32([0, 1, 2]), (8, 1))
    positions = np.vstack([CORNERS, np.zeros(4)])
    drawn = np.vstack([triangles[:1], np.full((7, 3), 3, np.uint32)])  # only the first shows
    return vkkit.interpolate([1.0, 2, 3], vkkit.rasterize(positions, first(drawn), (4, 4)), second(triangles))


# Each is given two functions, which cut arrays of eight rows to some length.
STAGES = {
    "compact": lambda first, second: vkkit.compact(first(np.arange(8)), second(np.arange(8) != 1)),
    "sort_pairs": lambda first, second: vkkit.sort_pairs(first(-np.arange(8)), second(np.arange(8))).values,
    "wide pairs": lambda first, second: vkkit.sort_pairs(first(-np.arange(8)), second(np.eye(8))).values,
    "class_stats": lambda first, second: (
        vkkit.class_stats(first(np.zeros(8, int)), first(np.ones(8)), second(np.arange(8.0)), 0, 1).ratio
    ),
    "splats": splats,
    "interpolate": interpolate,
}
WARNS = {
    "longer": {"compact", "sort_pairs", "wide pairs", "splats", "interpolate"},
    "shorter": {"compact", "interpolate"},
}


def rows(n, capacity=None):
    """The first n rows: on the host, or with their number on the device."""
    return lambda values: values[:n] if capacity is None else with_device_length(values[:n], capacity - n)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("capacities", [(None, 4), (7, None), (None, 7), (7, 7), (7, 5), (5, 7)], ids=str)
def test_lengths_that_agree_are_accepted(stage, capacities):
    result = STAGES[stage](rows(4, capacities[0]), rows(4, capacities[1]))
    assert np.array_equal(result, STAGES[stage](rows(4), rows(4)))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    "lengths", [(3, 7, 4, None), (4, None, 3, 7), (3, 7, 4, 5), (4, 7, 3, 5), (6, None, 3, 5)], ids=str
)
def test_lengths_that_disagree_raise_once(stage, lengths, device):
    with pytest.raises(ValueError, match=r"differ in length|has shape"):
        to_host(STAGES[stage](rows(*lengths[:2]), rows(*lengths[2:])))
    device.synchronize()


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("second", ["longer", "shorter"])
def test_at_one_capacity_what_used_to_give_a_result_warns(stage, second):
    cuts = (rows(4, 8), rows(8)) if second == "longer" else (rows(8), rows(4, 8))
    if stage in WARNS[second]:
        with pytest.warns(UserWarning, match="differ in length"):
            result = to_host(STAGES[stage](*cuts))
        assert np.array_equal(result, STAGES[stage](rows(4), rows(4)))
    else:
        with pytest.raises(ValueError, match="differ in length"):
            to_host(STAGES[stage](*cuts))


def test_a_batch_of_textures_needs_as_many_rows_of_coordinates():
    images, uv = np.arange(2, dtype="f4").reshape(2, 1, 1, 1), np.zeros((5, 2), np.float32)
    assert vkkit.texture(images, rows(2, 5)(uv)).numpy().tolist() == [[0], [1]]
    with pytest.raises(ValueError, match="differ in length"):
        vkkit.texture(images, rows(3, 5)(uv)).numpy()


def test_a_write_takes_as_many_rows_as_there_are():
    x, y = with_device_length(np.uint32([1, 2])), vkkit.zeros(2, np.uint32)
    y.write(x)
    x.write([3, 4])
    assert (x.numpy().tolist(), y.numpy().tolist()) == ([3, 4], [1, 2])
    with pytest.raises(ValueError, match=r"shape \(3,\) to an Array of shape \(2,\)"):
        x.write([1, 2, 3])
