import numpy as np
import pytest
from helpers import checked, edges, with_device_length

import vkkit
from vkkit.framework.checking import Mismatch

NEAR, FAR = 0.1, 100.0
LOOKING_ALONG_Z = np.array(
    [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, FAR / (FAR - NEAR), -FAR * NEAR / (FAR - NEAR)], [0, 0, 1, 0]]
)


def cloud(rng, n, columns=3):
    return rng.uniform(-120, 120, (n, columns)).astype(np.float32)


@pytest.mark.subgroups
@pytest.mark.parametrize(
    "config",
    [
        {"groups": 3, "local_size": 64},
        {"groups": 64, "local_size": 8},
        {"variant": "count_scan", "local_size": 42},
        {"variant": "lookback", "local_size": 64, "items": 4},
        {"variant": "lookback", "local_size": 64, "items": 4, "force_fallback": True, "polls": 1},
        {"variant": "in_sort", "local_size": 64, "items": 4},
        {"variant": "in_sort", "local_size": 42, "items": 3, "sort.variant": "onesweep"},
    ],
    ids=str,
)
def test_sizes_around_tile_edges(rng, config):
    for n in edges(256):
        checked(vkkit.depth_sort, cloud(rng, n), LOOKING_ALONG_Z, config=config)


@pytest.mark.parametrize("key_bits", [1, 15, 16, 31, 32])
@pytest.mark.parametrize("back_to_front", [False, True])
def test_key_widths(rng, key_bits, back_to_front):
    checked(vkkit.depth_sort, cloud(rng, 5000), LOOKING_ALONG_Z, key_bits, "frustum", back_to_front)


@pytest.mark.parametrize(("columns", "dtype"), [(4, "f4"), (3, "f2"), (4, "f2"), (3, "f8"), (3, "i4")])
def test_point_formats(rng, columns, dtype):
    assert len(checked(vkkit.depth_sort, cloud(rng, 3000, columns).astype(dtype), LOOKING_ALONG_Z).indices) > 1000


@pytest.mark.parametrize("scale", [1, 0.003])  # far points share their keys' top digit; near ones do not
def test_the_path_for_many_points(rng, monkeypatch, scale):
    monkeypatch.setattr("vkkit.stages.sorts.depth_sort._WORTH_SKIPPING", 1)
    checked(vkkit.depth_sort, (cloud(rng, 9000) + np.float32([0, 0, 121])) * scale, LOOKING_ALONG_Z, back_to_front=True)


def test_worked_example():
    depths = [0.5, 1.0, -0.0, 1.5, 0.5, -0.25, np.nan, np.inf, 0.25]
    points = np.float32([[0, 0, depth] for depth in depths])
    points[8, 0] = 2  # outside the frustum
    indices, keys = vkkit.depth_sort(points, np.eye(4), 15)
    assert indices.numpy().tolist() == [2, 8, 0, 4, 1]
    assert keys.numpy().tolist() == [0, 8191, 16383, 16383, 32767]
    indices, keys = vkkit.depth_sort(points, np.eye(4), cull="frustum", back_to_front=True)
    assert indices.numpy().tolist() == [1, 0, 4, 2]
    assert keys.numpy().view(np.float32).tolist() == [1, 0.5, 0.5, 0]


def test_points_behind_the_camera_are_culled_though_their_depth_is_in_range():
    assert vkkit.depth_sort([[0, 0, 0.5]], -np.eye(4)).indices.shape == (0,)


@pytest.mark.parametrize("variant", vkkit.depth_sort.variants)
def test_replay_follows_the_camera_down_to_no_point_visible(rng, variant):
    points, matrix = cloud(rng, 4000), vkkit.array(LOOKING_ALONG_Z, np.float32)
    with vkkit.record() as pipeline:
        order = vkkit.depth_sort(with_device_length(points), matrix, config={"variant": variant})
        nearest_first = vkkit.take(points, order.indices)
    assert len(nearest_first) == np.sum((points[:, 2] >= NEAR) & (points[:, 2] <= FAR))
    matrix.write(np.zeros((4, 4), np.float32))
    pipeline.run()
    assert nearest_first.shape == (0, 3)


def test_dotted_keys_reach_the_sort(rng):
    with vkkit.trace() as trace:
        checked(vkkit.depth_sort, cloud(rng, 300), LOOKING_ALONG_Z, 4, config={"sort.variant": "split"})
    assert [step.name for step in trace.steps].count("sort/split_reorder") == 4


@pytest.mark.parametrize("fault", ["swap", "drop", "key"])
def test_the_check_notices(rng, fault):
    call = vkkit.depth_sort.bind(cloud(rng, 500), LOOKING_ALONG_Z, 8)
    (indices, keys), arguments = vkkit.depth_sort.expected(call)
    vkkit.depth_sort.verify((indices, keys), None, arguments)
    if fault == "swap":
        indices[-2:] = indices[-2:][::-1].copy()
    keys[0] -= fault == "key"
    with pytest.raises(Mismatch):
        vkkit.depth_sort.verify((indices[fault == "drop" :], keys[fault == "drop" :]), None, arguments)


def test_a_real_capture(samples):
    means = vkkit.load_splats(samples / "splats/plant.splat").means
    camera = vkkit.Camera.look_at((0.3, -0.2, -0.4), (0, 0, 0))
    assert 50_000 < len(checked(vkkit.depth_sort, means, camera.view_proj, cull="frustum").indices) < len(means)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((5, 2)), np.eye(4)), r"\[N, 3\]"),
        ((np.zeros((5, 3)), np.eye(3)), "4 by 4"),
        ((np.zeros((5, 3)), np.eye(4), 33), "1 to 32"),
        ((np.zeros((5, 3)), np.eye(4), 32, "none"), "'depth' or 'frustum'"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        vkkit.depth_sort(*arguments)
