from dataclasses import replace

import numpy as np
import pytest
from helpers import run_python

import vkkit
from vkkit import Camera
from vkkit.scene.camera import AXES, bounding_sphere


def project(camera, points):
    """Pixel coordinates and depth, through view_proj."""
    clip = np.c_[points, np.ones(len(points))] @ camera.view_proj.T
    return (clip[:, :2] / clip[:, 3:] + 1) / 2 * [camera.width, camera.height], clip[:, 2] / clip[:, 3]


def test_view_proj_agrees_with_the_lens():
    camera = Camera(np.eye(4), fx=100, fy=200, cx=30, cy=50, width=80, height=60, near=0.5, far=8)
    pixels, depths = project(camera, [(0, 0, 0.5), (0.8, -0.4, 8)])
    assert pixels == pytest.approx(np.array([[30, 50], [40, 40]]))
    assert depths == pytest.approx([0, 1], abs=1e-6)
    assert camera.view_proj.dtype == np.float32
    assert project(replace(camera, far=np.inf), [(0, 0, 2)])[1] == pytest.approx(0.75)


def test_look_at_has_x_right_y_down_and_z_forward():
    camera = Camera.look_at((0, 0, -3), fov=90, width=200, height=100)
    assert camera.world_to_camera == pytest.approx(np.c_[np.eye(4)[:, :3], [0, 0, 3, 1]])
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx((50, 50, 100, 50))
    assert camera.eye == pytest.approx([0, 0, -3])


@pytest.mark.parametrize("up", [*AXES, (1, 2, 3)])
@pytest.mark.parametrize("elevation", [-40, 20, 90])
def test_an_orbit_keeps_its_target_central_and_up_upward(up, elevation):
    target, direction = np.array([1, 2, 3]), AXES.get(up, np.array([1, 2, 3]) / 14**0.5)
    camera = Camera.orbit(target, 5, azimuth=70, elevation=elevation, up=up)
    centre, above = project(camera, [target, target + direction])[0]
    assert centre == pytest.approx([320, 240], abs=1e-3)
    assert above[0] == pytest.approx(320, abs=1e-3)
    assert above[1] < 200 or elevation == 90
    assert (camera.eye - target) @ direction == pytest.approx(5 * np.sin(np.radians(elevation)), abs=1e-5)
    assert np.linalg.det(camera.world_to_camera) == pytest.approx(1)


@pytest.mark.parametrize("size", [1e-4, 1, 1e5])
@pytest.mark.parametrize(("width", "height"), [(640, 480), (200, 600)])
def test_framing_ignores_strays(rng, size, width, height):
    bulk = rng.uniform(4, 6, (5000, 3)) * size
    points = np.r_[bulk, rng.normal(0, 1e3 * size, (250, 3)), [[np.nan] * 3, [np.inf] * 3]]
    pixels, depths = project(Camera.frame(points, width=width, height=height), bulk)
    assert ((pixels > 0) & (pixels < [width, height])).all(axis=1).mean() > 0.99
    assert np.ptp(pixels, axis=0).max() > 0.75 * min(width, height)
    assert 0 < depths.min() < depths.max() < 1


@pytest.mark.parametrize("n", [1000, 300_000])
@pytest.mark.parametrize("azimuth", [0, 130])
def test_framing_keeps_a_thin_limb_in_view(rng, n, azimuth):
    points = np.r_[rng.uniform(-1, 1, (n, 3)), [[0, 2.8, 0], [2, -1.5, 0]]]
    pixels, _ = project(Camera.frame(points, azimuth, elevation=0), points)
    assert ((pixels > 0) & (pixels < [640, 480])).all()


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.ones((1, 3)), np.full((4, 3), np.nan)])
def test_framing_nothing_much(points):
    assert bounding_sphere(points)[1] == 1


def test_the_device_form_is_replayed(rng):
    points = rng.normal(size=(500, 3))
    front, back = (Camera.orbit((0, 0, 0), 9, azimuth, near=1) for azimuth in (0, 180))
    camera = front.to_device()
    with vkkit.record() as pipeline:
        order = vkkit.depth_sort(points, camera.view_proj).indices
    camera.write(back)
    pipeline.run()
    assert np.array_equal(order, vkkit.depth_sort(points, back.view_proj).indices)
    assert camera.to_host().view_proj == pytest.approx(back.view_proj)
    with pytest.raises(ValueError, match="640x480, not 64x480"):
        camera.write(replace(back, width=64))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Camera(np.eye(3), 1, 1, 0, 0, 4, 4), "4x4"),
        (lambda: Camera(Camera.look_at((1, 2, 3)).world_to_camera.T, 1, 1, 0, 0, 4, 4), "transposed"),
        (lambda: Camera(np.zeros((3, 4)), 1, 1, 0, 0, 4, 4), "inverted"),
        (lambda: Camera(np.eye(4), np.nan, 1, 0, 0, 4, 4), "positive"),
        (lambda: Camera(np.eye(4), 1, 1, 0, 0, 0, 4), "one pixel"),
        (lambda: Camera(np.eye(4), 1, 1, 0, 0, 4, 4, near=0), "near < far"),
        (lambda: Camera.look_at((0, 0, 0)), "same point"),
        (lambda: Camera.look_at((0, 5, 0)), "along `up`"),
        (lambda: Camera.look_at((1, 0, 0), up="north"), "one of"),
        (lambda: Camera.look_at((1, 0, 0), fov=180), "degrees"),
        (lambda: Camera.frame(np.zeros(3)), r"\[N, 3\]"),
    ],
)
def test_wrong_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_scenes_and_cameras_need_no_vulkan(request):
    garden = str(request.config.rootpath / "data/garden.splat")
    code = f"import sys, vkkit; vkkit.Camera.frame(vkkit.load_splats({garden!r}).means); print('vulkan' in sys.modules)"
    assert run_python(code).strip() == "False"


def test_framing_keeps_a_meshs_large_plain_parts_in_view(rng):
    vertices = np.r_[rng.uniform(-1, 1, (3000, 3)), [[-30, 0, -30], [30, 0, -30], [0, 40, 30]]]
    pixels, _ = project(Camera.frame(vkkit.Mesh(vertices, np.arange(3003).reshape(-1, 3))), vertices)
    assert ((pixels > 0) & (pixels < [640, 480])).all()
