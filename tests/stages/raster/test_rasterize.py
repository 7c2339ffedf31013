import gc

import numpy as np
import pytest
from helpers import checked, with_device_length

import vkkit
from vkkit.framework.checking import Mismatch
from vkkit.stages.raster import rasterize as rasterize_module

QUAD = np.array([[0, 1, 2], [2, 1, 3]])
CORNERS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])


@pytest.fixture(params=["compute", "graphics"])
def config(request, device):
    if {"compute": "shaderBufferInt64Atomics", "graphics": "graphics"}[request.param] not in device.features:
        pytest.skip(f"{device.name} cannot run {request.param}")
    if request.param == "graphics" and device.software and device.subgroup_size > 8:
        with pytest.raises(vkkit.UnsupportedError, match="LP_NATIVE_VECTOR_WIDTH"):
            vkkit.rasterize(clip(CORNERS), QUAD, (4, 4), config={"variant": "graphics"})
        pytest.skip("lavapipe cannot test depth at this vector width")
    return {"variant": request.param}


@pytest.fixture
def draw(config):
    return lambda *args, **kwargs: checked(vkkit.rasterize, *args, config=config, **kwargs)


def clip(xy, depth=0.5, w=1.0):
    """Clip positions from screen positions."""
    ones = np.ones(np.shape(xy)[:-1])
    return (np.concatenate([xy, np.stack([depth * ones, ones], -1)], -1) * (w * ones)[..., None]).astype("f4")


def project(points, near=0.1, far=100.0):
    """Clip positions from a camera at the origin that looks along z."""
    x, y, z = np.moveaxis(np.asarray(points, float), -1, 0)
    return np.stack([x, y, (z - near) * far / (far - near), z], -1).astype("f4")


def grid(n, rng=None):
    """n by n points over -1..1, and their triangles. With `rng`, inner points, windings and the order are shaken."""
    points = np.stack(np.meshgrid(*[np.linspace(-1, 1, n)] * 2), -1)
    first = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1, 1)
    triangles = (first + np.array([[0, 1, n], [n, 1, n + 1]])).reshape(-1, 3)
    if rng:
        points[1:-1, 1:-1] += rng.uniform(-0.3, 0.3, (n - 2, n - 2, 2)) / (n - 1)
        triangles = rng.permutation(rng.permuted(triangles, axis=1))
    return points.reshape(-1, 2), triangles


def soup(rng, count, views=()):
    """Triangles of all sizes, some through the near and far planes, and some reaching behind the camera."""
    centres = rng.uniform([-3, -3, 0], [3, 3, 6], (*views, count, 1, 3))
    points = centres + rng.normal(size=(*views, count, 3, 3)) * 10 ** rng.uniform(-2, 0.2, (*views, count, 1, 1))
    return project(points.reshape(*views, -1, 3), near=0.5, far=5), np.arange(3 * count).reshape(-1, 3)


def assert_covered_once(draw, positions, triangles, size, where=np.s_[:]):
    """For a mesh at one depth. A pixel that two triangles cover would change hands when their order is reversed."""
    forwards, backwards = (draw(positions, order, size).triangle[where] for order in (triangles, triangles[::-1]))
    assert (forwards >= 0).all()
    np.testing.assert_array_equal(forwards, len(triangles) - 1 - backwards)


def test_known_coverage(draw):
    raster = draw(clip([[-0.8, -0.8], [0.8, -0.8], [-0.8, 0.8]]), [[0, 1, 2]], (256, 256))
    assert (raster.triangle == 0).sum() == 20706
    assert (raster.triangle[30, 220], raster.triangle[220, 30], raster.triangle[220, 220]) == (0, 0, -1)
    assert [part.dtype for part in raster] == ["int32", "float32", "float32", "uint32"]


@pytest.mark.subgroups
@pytest.mark.parametrize("size", [(1, 1), (1, 70), (70, 1), (300, 419)])
def test_random_triangles(draw, rng, size):
    assert (draw(*soup(rng, 300), size).triangle >= 0).any()


def test_variants_agree(rng):
    scene = *soup(rng, 2000), (200, 300)
    a, b = (checked(vkkit.rasterize, *scene, config={"variant": name}) for name in vkkit.rasterize.variants)
    same = a.triangle == b.triangle
    assert same.mean() > 0.999
    np.testing.assert_allclose(a.weights[same], b.weights[same], atol=1e-3)


@pytest.mark.subgroups
@pytest.mark.parametrize("config", [{"small": 1, "team": 1, "groups": 1}, {"small": 10**6, "team": 4, "items": 3}])
def test_configs(rng, config):
    checked(vkkit.rasterize, *soup(rng, 300), (64, 96), config=config)


def test_batches(draw, rng):
    positions, triangles = soup(rng, 60, views=(3,))
    batch = draw(positions, triangles, (33, 47))
    assert batch.weights.shape == (3, 33, 47, 2)
    np.testing.assert_array_equal(batch.triangle[2], draw(positions[2], triangles, (33, 47)).triangle)


def test_work_split_into_passes(rng, monkeypatch):
    monkeypatch.setattr(rasterize_module, "PAIRS_PER_PASS", 37)
    checked(vkkit.rasterize, *soup(rng, 50, views=(3,)), (40, 40), config={"variant": "compute"})


def test_one_side_changes(draw):
    for size in (16, 16), (16, 40), (9, 40):
        assert (draw(clip(CORNERS), QUAD, size).triangle >= 0).all()


@pytest.mark.parametrize("n", [3, 12, 90])
def test_watertight(draw, rng, n):
    points, triangles = grid(n, rng)
    assert_covered_once(draw, clip(points, w=rng.uniform(1, 9, n * n)), triangles, (101, 130))


@pytest.mark.parametrize("size", [(16, 16), (60, 35), (333, 500)])
def test_watertight_with_vertices_on_pixel_centres(draw, rng, size):
    points, triangles = grid(6, rng)
    sides = np.array(size[::-1])
    centres = (np.floor((points * 1.2 + 1) * sides / 2) + 0.5) * 2 / sides - 1
    assert_covered_once(draw, clip(centres), triangles, size)


@pytest.mark.parametrize("reach", [30, 1e3, 1e5])
def test_watertight_far_past_the_screen(rng, reach):
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    rim = np.c_[np.cos(angles), np.sin(angles)] * reach * rng.uniform(1, 2, (24, 1))
    fan = np.c_[np.full(24, 24), np.arange(24), (np.arange(24) + 1) % 24]
    positions = clip(np.vstack([rim, [1 / 128, 1 / 128]]))
    assert_covered_once(lambda *scene: checked(vkkit.rasterize, *scene), positions, fan, (128, 128))


@pytest.mark.parametrize(("side", "last"), [(10, 7), (16, 5), (300, 290)])
@pytest.mark.parametrize("winding", [1, -1])
def test_top_left_rule(draw, side, last, winding):
    square = (np.where(CORNERS < 0, 2, last) + 0.5) * 2 / side - 1
    rows, columns = np.indices((side, side))
    inside = (np.minimum(rows, columns) >= 2) & (np.maximum(rows, columns) < last)
    expected = np.where(inside, rows + columns >= 2 + last, -1)
    np.testing.assert_array_equal(draw(clip(square), QUAD[:, ::winding], (side, side)).triangle, expected)


@pytest.mark.parametrize("n", [2, 3, 40])
def test_floor_that_passes_behind_the_camera(draw, rng, n):
    points, triangles = grid(n, rng)
    floor = np.c_[90 * points[:, 0], np.ones(n * n), 50 * points[:, 1]]  # with n = 3, some corners have w = 0
    raster = draw(project(floor), triangles, (100, 120))
    assert (raster.triangle[:51] == -1).all()  # the far edge is at y = 1 / 50
    assert (raster.triangle[51:] >= 0).all()
    distance = 1 / ((np.arange(51, 100) + 0.5) / 50 - 1)
    expected = (1 - 0.1 / distance) * 100 / 99.9
    np.testing.assert_allclose(raster.depth[51:], expected[:, None].repeat(120, 1), atol=1e-5)


@pytest.mark.parametrize("length", [30, 1e4, 1e5])
def test_road_from_behind_the_camera_to_the_horizon(draw, rng, length):
    points, triangles = grid(9)
    road = np.c_[0.7 * points[:, 0], np.ones(81), length * (points[:, 1] + 0.11)]
    turns = np.linalg.qr(np.eye(3) + 0.05 * rng.normal(size=(8, 3, 3))).Q
    turns *= np.sign(np.diagonal(turns, axis1=1, axis2=2))[:, None]
    covered = draw(project(road @ turns, far=1e6), triangles, (64, 64)).triangle >= 0
    assert covered[:, 56, 28:36].all()


@pytest.mark.parametrize("scales", [(60, 30, 1), (60, 30, 4)], ids=["vertices", "coordinates"])
def test_magnitudes_far_apart(rng, scales):
    positions = rng.normal(size=(60, 30, 4)) * 10 ** rng.uniform(-3, 3, scales)
    checked(vkkit.rasterize, positions, rng.integers(0, 30, (10, 3)), (31, 40), config={"variant": "compute"})


def test_inside_a_closed_mesh_every_pixel_is_covered(draw, rng):
    corners = np.vstack([np.eye(3), -np.eye(3)])
    triangles = [[x, y, z] for x in (0, 3) for y in (1, 4) for z in (2, 5)]
    turns = np.linalg.qr(rng.normal(size=(20, 3, 3))).Q
    assert (draw(project(5 * corners @ turns), triangles, (48, 48)).triangle >= 0).all()


def test_near_and_far_planes_cut(draw):
    ramp = clip(CORNERS, depth=0.5 + CORNERS[:, 0])
    assert np.flatnonzero(draw(ramp, QUAD, (3, 40)).triangle[1] >= 0).tolist() == list(range(10, 30))
    raster = draw(ramp, QUAD, (3, 40), depth_range=(-1, 1))
    assert np.flatnonzero(raster.triangle[1] >= 0).tolist() == list(range(30))
    assert raster.depth[1, 0] == pytest.approx(-0.475)


@pytest.mark.parametrize("depth", [0.0, -0.0, 1.0])
def test_on_the_near_and_far_planes(draw, depth):
    raster = draw(clip(CORNERS, depth, w=np.array([3, 7, 0.1, 11])), QUAD, (20, 20))
    assert (raster.triangle >= 0).all()
    assert (raster.depth == depth).all()


def test_dense_mesh_far_away(draw, rng):
    points, triangles = grid(150, rng)  # 44,000 triangles on 24 by 24 pixels
    sheets = [np.c_[points * 0.375 * z, np.full(len(points), z)] for z in (80, 80.5)]
    raster = draw(project(np.vstack(sheets)), np.vstack([triangles, triangles + len(points)]), (64, 64))
    assert (raster.triangle >= 0).sum() == 24 * 24
    assert raster.triangle.max() < len(triangles)


@pytest.mark.parametrize("scale", [0.05, 1, 1000])
def test_equal_depths_go_to_the_later_triangle(draw, scale):
    level = clip(np.vstack([CORNERS * 0.6, CORNERS[::-1] * scale]), depth=0.3)
    assert (draw(level, np.vstack([QUAD, QUAD + 4]), (80, 80)).triangle[38:42, 38:42] >= 2).all()
    assert (draw(level, np.vstack([QUAD + 4, QUAD]), (80, 80)).triangle[38:42, 38:42] >= 2).all()


def test_repeated_triangles_go_to_the_later_copy(draw, rng):
    positions, triangles = soup(rng, 200)
    ids = draw(positions, np.vstack([triangles, triangles]), (64, 64)).triangle
    assert ids[ids >= 0].min() >= 200


def test_weights_are_perspective_correct(draw):
    w = np.array([1.0, 2.0, 4.0])
    raster = draw(clip([[-1, -1], [3, -1], [-1, 3]], w=w), [[0, 1, 2]], (32, 32))
    y, x = (np.indices((32, 32)) + 0.5) / 64
    over_w = np.stack([1 - x - y, x, y], -1) / w
    np.testing.assert_allclose(raster.weights, (over_w / over_w.sum(-1, keepdims=True))[..., :2], atol=1e-6)


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_scale_of_clip_space_does_not_matter(rng, scale):
    positions, triangles = soup(rng, 100)
    scaled, plain = (checked(vkkit.rasterize, p, triangles, (40, 40)) for p in (positions * scale, positions))
    np.testing.assert_array_equal(scaled.triangle, plain.triangle)


@pytest.mark.parametrize("reach", [1e4, 1e9, 1e18])
def test_huge_triangle(config, draw, reach):
    if config["variant"] == "graphics" and reach > 1e4:
        pytest.skip("a driver clips in float32, and loses the screen at this size")
    assert (draw(clip(np.array([[-1, -1], [1, -1], [0, 1]]) * reach), [[0, 1, 2]], (50, 50)).triangle == 0).all()


def test_many_screen_filling_triangles(draw, rng):
    depths = rng.permutation(np.linspace(0.1, 0.9, 3000, dtype="f4"))
    positions = clip(np.tile([[-1, -1], [3, -1], [-1, 3]], (3000, 1)), depths.repeat(3))
    assert (draw(positions, np.arange(9000).reshape(-1, 3), (12, 20)).triangle == depths.argmin()).all()


def test_bad_triangles_draw_nothing(draw):
    spoilt = [
        np.where(np.arange(4) == axis, bad, [0, 0, 0.1, 1]) for bad in (np.nan, np.inf, -np.inf) for axis in range(4)
    ]
    near = clip([[-1, -1], [1, 1], [0.5, 0.5], [1, -1]], 0.1)
    positions = np.vstack([spoilt, near, clip(CORNERS), np.zeros(4)])
    bad = [[i, 12, 15] for i in range(12)] + [[12, 12, 12], [12, 13, 13], [12, 13, 14], [12, 20, 15]]
    assert np.isin(draw(positions, np.vstack([QUAD + 16, bad]), (32, 32)).triangle, [0, 1]).all()


def test_any_bits_do_no_harm(config, rng):
    positions = np.frombuffer(rng.bytes(16 * 3000), "f4").reshape(-1, 4)
    raster = vkkit.rasterize(positions, np.arange(3000).reshape(-1, 3), (24, 24), config=config)
    packed = raster.packed().numpy()
    assert ((packed >= 0) & (packed <= [1, 1, 1, 1000])).all()


@pytest.mark.parametrize(
    ("positions", "triangles", "size"),
    [((4, 4), [], (5, 6)), ((0, 4), np.zeros((0, 3)), (5, 6)), ((0, 4, 4), QUAD, (5, 6)), ((4, 4), QUAD, (0, 6))],
)
def test_nothing_to_draw(draw, positions, triangles, size):
    raster = draw(np.ones(positions), triangles, size)
    assert raster.triangle.shape == (*positions[:-2], *size)
    assert (raster.triangle == -1).all()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", ">i8", "uint64", "float16", "float32", "float64"])
@pytest.mark.parametrize("place", [np.asarray, vkkit.array])
def test_index_types(dtype, place):
    assert (checked(vkkit.rasterize, clip(CORNERS), place(QUAD.astype(dtype)), (8, 8)).triangle >= 0).all()


@pytest.mark.parametrize("index", [np.int32(4), np.int32(-1), np.int64(2**32 + 3), np.float32(2.5), np.float32("nan")])
def test_bad_indices(draw, index):
    triangles = np.array([[0, 1, 2], [2, 1, index]], index.dtype)
    with pytest.raises(ValueError, match=r"out of range for 4 vertices|whole numbers"):
        draw(clip(CORNERS), triangles, (8, 8))
    assert set(draw(clip(CORNERS), vkkit.array(triangles), (8, 8)).triangle.flat) == {-1, 0}


def test_lengths_on_the_device(draw):
    both = vkkit.array(QUAD).with_count(vkkit.array(np.uint32(1)))
    assert set(draw(clip(CORNERS), both, (8, 8)).triangle.flat) == {-1, 0}
    assert set(draw(with_device_length(clip(CORNERS[:3])), QUAD, (8, 8)).triangle.flat) == {-1, 0}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"positions": np.ones((4, 3))}, ValueError, "clip space"),
        ({"triangles": [0, 1, 2]}, ValueError, r"\[T, 3\]"),
        ({"triangles": [[True] * 3]}, TypeError, "integers"),
        ({"size": 8}, TypeError, "height, width"),
        ({"size": (8.5, 8)}, TypeError, "whole pixels"),
        ({"size": (8, 8, 3)}, ValueError, "height, width"),
        ({"size": (-1, 8)}, ValueError, "negative"),
        ({"size": (8, 10**6)}, vkkit.UnsupportedError, "at most 16,384"),
        ({"positions": np.ones((99, 4, 4)), "size": (16384, 16384)}, vkkit.OutOfMemoryError, "past the limit"),
        ({"depth_range": (1, 0)}, ValueError, "depth_range"),
        ({"config": {"team": 3}}, vkkit.UnsupportedError, "divide a subgroup"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        vkkit.rasterize(**{"positions": clip(CORNERS), "triangles": QUAD, "size": (8, 8)} | change)


def test_packed(rng):
    raster = vkkit.rasterize(*soup(rng, 50, views=(2,)), (9, 14))
    expected = np.concatenate([raster.weights, np.stack([raster.depth, raster.triangle.numpy() + 1], -1)], -1)
    np.testing.assert_array_equal(raster.packed(), expected)


def test_replay_and_trace(config, draw, rng):
    (first, triangles), (second, _) = soup(rng, 100), soup(rng, 100)
    positions = vkkit.array(first)
    with vkkit.record() as pipeline:
        raster = vkkit.rasterize(positions, triangles, (30, 40), config=config)
    positions.write(second)
    with vkkit.trace(buffers=True) as trace:
        pipeline.run()
    for got, expected in zip(raster, draw(second, triangles, (30, 40)), strict=True):
        np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(trace.steps[-1].buffers["depth"], raster.depth)


@pytest.mark.usefixtures("unguarded")
def test_nothing_leaks(config, device):
    def held():
        for _ in range(40):
            vkkit.rasterize(clip(CORNERS), QUAD, (8, 8), config=config).depth.numpy()
        gc.collect()
        device.synchronize()
        memory = device.memory()
        return memory.used, memory.objects.get("Image"), memory.objects.get("Memory"), memory.objects["Pipeline"]

    held()
    assert held() == held()


def test_tuning_both_variants(rng):
    space = {"variant": ["compute", "graphics"], "local_size": [64]}
    sweep = vkkit.tune(vkkit.rasterize, *soup(rng, 20), (16, 16), space=space)
    assert [result.status for result in sweep.results] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("image", "value"), [("triangle", -1), ("triangle", 0), ("triangle", 1), ("weights", 0.01), ("depth", 0.5001)]
)
def test_the_check_sees_one_wrong_pixel(image, value):
    call = vkkit.rasterize.bind(clip(CORNERS), [[0, 1, 2], [2, 1, 3], [0, 1, 2]], (32, 32))
    expected, arguments = vkkit.rasterize.expected(call)
    wrong = expected._replace(**{image: getattr(expected, image).copy()})
    getattr(wrong, image)[5, 7] = value
    with pytest.raises(Mismatch, match=rf"{image}\[5, 7"):
        vkkit.rasterize.verify(wrong, expected, arguments)


@pytest.mark.parametrize("size", [(2, 16384), (16384, 2)])
def test_longest_side(draw, rng, size):
    points, triangles = grid(4, rng)
    assert_covered_once(draw, clip(points), triangles, size)


def test_8192_squared(config, device):
    if device.software:
        pytest.skip("takes 2 GiB and several seconds on a software device")
    ids = vkkit.rasterize(clip(CORNERS), QUAD, (8192, 8192), config=config).triangle.numpy()
    np.testing.assert_array_equal(ids, np.tri(8192, dtype=np.int8)[:, ::-1])


def test_more_than_2_to_the_24_triangles(config):
    triangles = np.zeros((2**24 + 3, 3), np.uint32)
    triangles[-2:] = QUAD
    raster = vkkit.rasterize(clip(CORNERS), triangles, (8, 8), config=config)
    assert set(raster.triangle.numpy().flat) == {2**24 + 1, 2**24 + 2}
    with pytest.raises(ValueError, match="float32 cannot number"):
        raster.packed()
