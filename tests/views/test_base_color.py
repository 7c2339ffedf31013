"""Several materials, side by side on the screen, against a sampler in NumPy."""

from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from scene.gltf_writer import GltfWriter

import vkkit
from vkkit.scene import atlas

SIDE = 16  # of each material's square, in pixels
WRAPS = {"repeat": 10497, "clamp": 33071, "mirror": 33648}
PADS = {"repeat": "wrap", "clamp": "edge", "mirror": "symmetric"}
CORNERS = np.float32([[0, 0], [1, 0], [0, 1], [1, 1]])


def squares(path, looks):
    """A square for each (pixels, wraps, filter, least UV, greatest UV). One with no pixels is plain green."""
    writer = GltfWriter()
    for column, (pixels, wraps, filter, low, high) in enumerate(looks):
        model = {"baseColorFactor": [0, 1, 0, 1]}
        if pixels is not None:
            sampler = {"wrapS": WRAPS[wraps[0]], "wrapT": WRAPS[wraps[1]], "magFilter": 9728 + (filter == "linear")}
            model = {"baseColorTexture": writer.texture(pixels, **sampler)}
        positions = np.c_[np.add(CORNERS, [column, 0]) / [len(looks), 1] * 2 - 1, np.zeros(4)]
        attributes = {"POSITION": np.float32(positions), "TEXCOORD_0": low + CORNERS * (high - low)}
        writer.primitive(attributes, mode=5, material=writer.add("materials", pbrMetallicRoughness=model))
    return vkkit.load_mesh(writer.save(path / "a.glb"))


def sampled(pixels, wraps, filter, low, high):
    if pixels is None:
        return np.tile([0.0, 1, 0], (SIDE, SIDE, 1))
    image = pixels / 255
    for axis, wrap in (1, wraps[0]), (0, wraps[1]):
        size, border = image.shape[axis], 1000 * image.shape[axis]
        plane = np.pad(image, [(border * (axis == one),) * 2 for one in range(3)], PADS[wrap])
        at = (low + (np.arange(SIDE) + 0.5) / SIDE * (high - low)) * size + border - 0.5
        at = np.rint(at) if filter == "nearest" else at
        image = np.apply_along_axis(lambda line, at=at: np.interp(at, np.arange(len(line)), line), axis, plane)
    return image


def raster_of(mesh, count=1):
    return vkkit.rasterize(np.c_[mesh.vertices, np.ones(len(mesh.vertices))], mesh.triangles, (SIDE, SIDE * count))


def plain_lookup(mesh, raster):
    return vkkit.texture(mesh.texture, vkkit.interpolate(mesh.uvs, raster)).numpy()


@pytest.fixture
def looks(rng):
    return [
        (rng.integers(256, size=(*rng.integers(1, 7, 2), 3)), wraps, filter, low, high)
        for wraps in [("repeat", "repeat"), ("clamp", "mirror"), ("mirror", "repeat"), ("repeat", "clamp")]
        for filter, low, high in [
            ("linear", 0, 1),
            ("linear", -2.3, 3.1),
            ("linear", 7.1, 7.9),
            ("nearest", -1.03, 2.2),
        ]
    ] + [(None, None, "linear", 0, 5)]


def test_every_sampler_beside_the_others_and_alone(tmp_path, looks):
    mesh = squares(tmp_path, looks)
    raster, expected = raster_of(mesh, len(looks)), np.hstack([sampled(*look) for look in looks])
    np.testing.assert_allclose(vkkit.base_color(mesh, raster), expected, atol=1e-3)
    is_linear = np.repeat([look[2] == "linear" for look in looks], SIDE)
    np.testing.assert_allclose(plain_lookup(mesh, raster)[:, is_linear], expected[:, is_linear], atol=1e-3)
    for look in looks[:-1]:
        mesh = squares(tmp_path, [look])
        assert mesh.atlas is None
        np.testing.assert_allclose(mesh.texture * 255, look[0], atol=1e-4)
        np.testing.assert_allclose(vkkit.base_color(mesh, raster_of(mesh)), sampled(*look), atol=1e-3)


def test_hundreds_of_tiles_stay_sharp_and_a_plain_lookup_gets_their_mean(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(atlas, "_TILED_SIDE", 64)
    pixels = rng.integers(256, size=(4, 4, 3))
    looks = [(pixels, ("repeat", "mirror"), "linear", -300.25, 400.5), (None, None, "linear", 0, 1)]
    mesh = squares(tmp_path, looks)
    raster = raster_of(mesh, 2)
    assert mesh.texture.size < 1000
    np.testing.assert_allclose(vkkit.base_color(mesh, raster), np.hstack([sampled(*one) for one in looks]), atol=2e-3)
    assert np.abs(plain_lookup(mesh, raster)[:, :SIDE] - pixels.mean(axis=(0, 1)) / 255).max() < 0.01


def test_images_past_the_limit_are_reduced_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(atlas, "MAX_TEXELS", 100)
    looks = [(np.full((8, 8, 3), grey), ("repeat", "repeat"), "linear", 0, 1) for grey in (51, 255)]
    with pytest.warns(UserWarning, match="cut to 1/2"):
        mesh = squares(tmp_path, looks)
    np.testing.assert_allclose(vkkit.base_color(mesh, raster_of(mesh, 2)).numpy()[0, ::SIDE, 0], [0.2, 1])


def test_another_texture_takes_the_place_of_the_materials(tmp_path, looks):
    mesh = squares(tmp_path, looks[:2])
    raster, ramp = raster_of(mesh, 2), np.linspace(0, 1, 48).reshape(4, 4, 3)
    changed = replace(mesh, uvs=mesh.vertices[:, :2], texture=ramp)
    np.testing.assert_allclose(vkkit.base_color(changed, raster), plain_lookup(changed, raster), atol=1e-5)
    PIL.Image.new("RGB", (2, 2), "blue").save(tmp_path / "blue.png")
    given = vkkit.load_mesh(tmp_path / "a.glb", texture=tmp_path / "blue.png")
    np.testing.assert_array_equal(given.uvs, mesh.atlas.uvs)
    assert (vkkit.base_color(given, raster).numpy() == [0, 0, 1]).all()


def test_what_vertex_colors_do_to_a_material(tmp_path):
    def middle(mesh):
        colors = vkkit.base_color(mesh, raster).numpy()
        assert not colors[-1, -1].any()
        return pytest.approx(colors[2, 2].tolist(), abs=1e-3)

    green = squares(tmp_path, [(None, None, "linear", 0, 1)])
    raster, colors = raster_of(replace(green, triangles=green.triangles[:1])), np.full((4, 3), 0.5)
    assert green.texture is None
    assert middle(green) == [0, 1, 0]
    assert middle(vkkit.Mesh(green.vertices, green.triangles)) == [1, 1, 1]
    assert middle(replace(green, colors=colors)) == [0, 0.7354, 0]  # half of the light, in sRGB
    scan = replace(green, colors=colors, colors_multiply=False)
    assert middle(scan) == [0.5] * 3
    assert middle(replace(scan, texture=np.full((1, 1, 3), 0.25))) == [0.25] * 3


def test_the_viewer_and_the_inspector_draw_the_materials(tmp_path, looks):
    pytest.importorskip("anywidget")
    mesh = squares(tmp_path, [(np.uint8([[[255, 0, 0], [0, 0, 255]]]), ("repeat",) * 2, "nearest", 0, 3), looks[-1]])
    viewer = vkkit.view(mesh, azimuth=0, elevation=0, width=96, height=96)
    row = viewer.picture[48]
    channels = row[row.any(axis=1)].argmax(axis=1)
    assert channels[np.diff(channels, prepend=-1) != 0].tolist() == [0, 2, 0, 2, 0, 2, 1]
    viewer.close()
    inspector = mesh.inspect((9, 9))
    inspector.column.value = 3
    assert "material 0" in inspector.report
    assert inspector.report.splitlines()[-3].split()[2] in ("0.000", "3.000")  # the file's u, not the atlas's
    inspector.close()


def test_wrong_arguments(tmp_path, looks):
    mesh = squares(tmp_path, looks[:2])
    raster = raster_of(mesh)
    with pytest.raises(TypeError, match="takes a Mesh"):
        vkkit.base_color(raster, mesh)
    for change, message in [
        ({"colors": np.ones((3, 3))}, r"colors must have shape \(8, 3\)"),
        ({"material_ids": mesh.material_ids + 1}, "past its 2 materials"),
        ({"materials": (mesh.materials[0]._replace(wrap="clamp"),) * 2}, "wrap is two of"),
    ]:
        with pytest.raises(ValueError, match=message):
            vkkit.base_color(replace(mesh, **change), raster)
