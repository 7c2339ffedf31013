from dataclasses import replace

import numpy as np
import pytest

import vkkit
from vkkit.scene.meshes import Material
from vkkit.views.scenes.shading import mesh_buffers

CORNERS = np.float32([[-1, -1, 0], [1, -1, 0], [-1, 1, 0], [1, 1, 0]])
QUAD = [[0, 1, 2], [2, 1, 3]]


def test_shading_replays_from_another_camera():
    mesh = vkkit.Mesh(CORNERS, QUAD)
    near, far = (vkkit.Camera.look_at((0, 0, z), width=30, height=20).view_proj for z in (1, 9))
    view_proj = vkkit.array(near)
    with vkkit.record() as pipeline:
        picture = mesh_buffers(mesh, view_proj, (20, 30)).picture
    assert picture.numpy().min() > 0.5
    view_proj.write(far)
    pipeline.run()
    assert picture.numpy().any(axis=-1).sum() == 6 * 6
    np.testing.assert_array_equal(picture, mesh_buffers(mesh, far, (20, 30)).picture)


def test_a_texture_needs_three_channels():
    with pytest.raises(ValueError, match="three channels"):
        mesh_buffers(vkkit.Mesh(CORNERS, QUAD, uvs=CORNERS[:, :2], texture=np.ones((2, 2))), np.eye(4), (4, 4))


@pytest.mark.parametrize("uvs", [None, CORNERS[:, :2] / 2 + 0.5])
def test_the_inspector_follows_its_controls(uvs):
    pytest.importorskip("anywidget")
    inspector = vkkit.Mesh(CORNERS, QUAD, uvs=uvs).inspect((41, 41))
    inspector.azimuth.value = inspector.elevation.value = 0
    inspector.row.value = 12
    assert "Row 12, column 20: triangle 1," in inspector.report
    weights, position = np.split(np.float32([line.split()[2:6] for line in inspector.report.splitlines()[2:]]), [1], 1)
    np.testing.assert_allclose(weights[:3, 0] @ CORNERS[QUAD[1]], position[3], atol=2e-3)
    inspector.zoom.value = 0.25
    assert inspector.report.endswith("background")
    assert inspector.error is None
    inspector.close()


def test_the_inspector_shows_colours_and_names_the_material_as_text():
    pytest.importorskip("anywidget")
    mesh = vkkit.Mesh(CORNERS, QUAD, colors=np.tile([1, 0.5, 0], (4, 1)))
    inspector = replace(mesh, materials=(Material("<b>oak</b>"),), material_ids=np.zeros(4, int)).inspect((9, 9))
    red, green, blue = inspector.buffers.picture[4, 4]
    assert (red, blue) == (pytest.approx(2 * green), 0)
    assert "material 0 '<b>oak</b>'" in inspector.report
    assert inspector.report.endswith("1.000   0.500   0.000")
    assert "<b>" not in inspector._text.value
    inspector.close()
