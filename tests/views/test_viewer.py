import io

import numpy as np
import pytest
from PIL import Image

import vkkit
from vkkit.scene.meshes import Mesh

pytest.importorskip("anywidget")

TRIANGLE = Mesh(np.float32([[-1, 0, 0], [1, 0, 0], [0, 2, 0]]), np.uint32([[0, 1, 2]]))


@pytest.fixture
def garden(request):
    return vkkit.load_splats(request.config.rootpath / "data/garden.splat")[:2000]


@pytest.fixture
def viewer(garden):
    viewer = vkkit.view(garden, width=96, height=64)
    yield viewer
    viewer.close()


def gesture(viewer, **gestures):
    viewer._handle_custom_msg(gestures, [])


def test_it_shows_what_render_splats_draws(garden, viewer):
    viewer.move(azimuth=100, zoom=2)
    expected = vkkit.render_splats(garden, vkkit.Camera.frame(garden.means, 100, zoom=2, width=96, height=64)).color
    assert np.abs(viewer.picture - 255 * expected.numpy().clip(0, 1)).max() <= 0.51
    assert viewer.picture.max() > 100
    assert "ms a frame" in viewer.status
    still = viewer.still()
    assert np.array_equal(Image.open(io.BytesIO(still)), viewer.picture)


def test_a_mesh_stands_upright_on_its_background():
    viewer = vkkit.view(TRIANGLE, azimuth=0, elevation=0, width=64, height=64, background=(0, 0, 1))
    widths = (viewer.picture != [0, 0, 255]).any(axis=2).sum(axis=1)
    assert widths[0] == 0 < widths[20] < widths[45]
    gesture(viewer, up="-y")
    assert (viewer.picture != [0, 0, 255]).any(axis=2).sum(axis=1)[20] > widths[20]
    viewer.close()


@pytest.mark.parametrize("name", ["splats/plant.splat", "meshes/spot_triangulated.obj"])
def test_the_first_view_has_the_whole_scene(samples, name):
    load = vkkit.load_splats if name.startswith("splats") else vkkit.load_mesh
    lit = vkkit.view(load(samples / name), width=160, height=120).picture.max(axis=2) > 8
    assert not lit[[0, -1]].any()
    assert not lit[:, [0, -1]].any()
    assert max(lit.any(axis=0).sum(), lit.any(axis=1).sum()) > 80


def test_the_scene_follows_the_pointer(viewer):
    def pixel(point):
        clip = viewer.camera.view_proj @ np.r_[point, 1]
        return clip[:2] / clip[3] * [48, 32]

    home, centre = viewer.camera, viewer._pose.target
    nearer = (centre + home.eye) / 2
    gesture(viewer, turn_x=0.05, turn_y=0.05)
    assert (pixel(nearer) > 5).all()
    gesture(viewer, pan_x=0.25, pan_y=-0.125)
    assert pixel(centre) == pytest.approx([16, -8], abs=1e-3)
    gesture(viewer, reset=True, wheel=-500)
    assert viewer.camera.eye == pytest.approx(nearer, abs=1e-5)
    gesture(viewer, wheel=1e9, turn_y=1e9)
    assert "ms a frame" in viewer.status


def test_an_error_in_a_callback_is_shown_and_the_page_is_answered(viewer, monkeypatch):
    answers = []
    monkeypatch.setattr(viewer, "send", answers.append)
    gesture(viewer, up="<b>north</b>")
    assert viewer.status.startswith("ValueError: up is")
    gesture(viewer, turn_x=0.1)
    assert "ms a frame" in viewer.status
    assert answers == ["ready"] * 2


def test_hiding_or_closing_frees_its_memory(garden, device, unguarded):
    def used():
        vkkit.zeros(1).numpy()
        return device.memory().used

    vkkit.view(garden).close()  # what the first frame makes for good
    before = used()
    viewer = vkkit.view(garden)
    assert used() > before + 640 * 480 * 20
    gesture(viewer, hidden=True)
    assert used() == before
    viewer.move(azimuth=0)
    viewer.close()
    assert used() == before
    with pytest.raises(ValueError, match="closed"):
        viewer.move(zoom=2)


def test_an_empty_scene_and_wrong_arguments(garden):
    viewer = vkkit.view(garden[:0], width=8, height=8)
    assert not viewer.picture.any()
    viewer.close()
    with pytest.raises(TypeError, match="load_splats"):
        vkkit.view("garden.splat")
    with pytest.raises(ValueError, match="one of"):
        vkkit.view(garden, up="w")
