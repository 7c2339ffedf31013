import contextlib
import json
import struct
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import trimesh

import vkkit
from vkkit.stages.raster.texture import texture_reference
from vkkit.views.scenes.shading import mesh_buffers

SQUARE = """v 0 0 0
v 1 0 0
v 1 1 0
v 0 1 0
vt 0 0
vt 1 0
vt 1 1
vt 0 1
f 1/1 2/2 3/3 4/4
"""
RED_OVER_BLUE = PIL.Image.fromarray(np.uint8([[[255, 0, 0]], [[0, 0, 255]]]).repeat(8, 0).repeat(8, 1))


def saved(folder, name, data):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder / name


def from_the_front(mesh, size=40):
    camera = vkkit.Camera.frame(mesh.vertices, 0, 0, "+y", width=size, height=size)
    return mesh_buffers(mesh, camera.view_proj, (size, size)).picture.numpy()


@pytest.mark.parametrize(
    "data",
    [
        SQUARE,
        SQUARE.encode("utf-8-sig"),
        SQUARE.encode("utf-16"),
        ("# Würfel für café\n" + SQUARE).encode("cp1252"),
        SQUARE.replace("\n", "\r\n"),
        SQUARE.replace("\n", "\r"),
        SQUARE.replace(" ", "\t"),
        SQUARE.replace("\nv 1 1", "\n  v  1 1"),
        SQUARE.replace("\n", " # a note\n"),
        SQUARE.replace("2/2 ", "2/2 \\\n"),
        SQUARE.replace("1/1 2/2 3/3 4/4", "-4/-4 -3/-3 -2/-2 -1/-1") + "v 9 9 9\nvt 9 9\n",
        "# from C:\\models\\\n" + SQUARE + "v 9 9 9\n",
        SQUARE.replace("vt 1 0", "vt 1"),
        SQUARE + "vn -1.#IND00 1.#QNAN0 0\n",
        b"# \x81\x8d\x01\x02\xff\x90\x9d\n" + SQUARE.encode(),
        SQUARE.replace("1/1 2/2 3/3 4/4", "1/1/0 2/2/0 3/3/0 4/4/0"),
    ],
    ids=range(16),
)
def test_obj_as_people_save_it(tmp_path, data):
    mesh = vkkit.load_mesh(saved(tmp_path, "square.OBJ", data))
    assert mesh.vertices[mesh.triangles, :2].tolist() == [[[0, 0], [1, 0], [1, 1]], [[1, 1], [0, 1], [0, 0]]]
    np.testing.assert_array_equal(mesh.uvs, mesh.vertices[:, :2] * [1, -1] + [0, 1])
    assert mesh.normals is None
    assert mesh.texture is None


@pytest.mark.parametrize("route", ["material", "argument", "glb"])
def test_a_texture_is_the_right_way_up(tmp_path, route):
    RED_OVER_BLUE.save(tmp_path / "paint.png")
    saved(tmp_path, "paint.mtl", "newmtl paint\nKd 1 1 1\nmap_Kd paint.png\n")
    path = saved(tmp_path, "square.obj", "mtllib paint.mtl\nusemtl paint\n" * (route != "argument") + SQUARE)
    if route == "glb":
        path = saved(tmp_path, "square.glb", trimesh.load_scene(path).export(file_type="glb"))
    mesh = vkkit.load_mesh(path, texture=tmp_path / "paint.png" if route == "argument" else None)
    assert mesh.texture[0, 0].tolist() == [1, 0, 0]
    assert from_the_front(mesh)[[14, 26], 20].argmax(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize("other", ["1 2 3", "1//1 2//1 3//1", "1/1/1 2/2/1 3/3/1", "1 2 3 4 1 2 3 4"])
def test_faces_of_another_form_cost_no_uvs(tmp_path, other):
    mesh = vkkit.load_mesh(saved(tmp_path, "mixed.obj", f"{SQUARE}vn 0 0 1\nf {other}\n"))
    assert len(mesh.triangles) == len(other.split())
    square = mesh.triangles[:2]
    np.testing.assert_array_equal(mesh.uvs[square], mesh.vertices[square, :2] * [1, -1] + [0, 1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["maps\\my paint.png", "C:\\art\\grün.png", "-s 1 1 1 -clamp on maps/my paint.png"])
def test_materials_as_exporters_write_them(tmp_path, name, encoding):
    (tmp_path / "maps").mkdir()
    for place in "maps/my paint.png", "grün.png":
        RED_OVER_BLUE.save(tmp_path / place)
    saved(tmp_path, "paint.mtl", f"newmtl paint\r\n\tmap_Kd {name}\r\n".encode(encoding))
    mesh = vkkit.load_mesh(saved(tmp_path, "square.obj", "mtllib\t.\\paint.mtl\nusemtl\tpaint\n" + SQUARE))
    assert mesh.texture[0, 0].tolist() == [1, 0, 0]


@pytest.mark.parametrize("name", ['"a b.png"', "-type sphere -bm 0,5 a b.png", "a b.png # wood", "../gr\u00fcn.png"])
def test_images_are_named_from_their_mtl_file(tmp_path, name):
    (tmp_path / "looks").mkdir()
    for place in "looks/a b.png", "gru\u0308n.png":
        RED_OVER_BLUE.save(tmp_path / place)
    saved(tmp_path, "looks/my.mtl", f"newmtl only\nmap_Kd {name}\n")
    assert vkkit.load_mesh(saved(tmp_path, "a.obj", 'mtllib "looks/my.mtl"\n' + SQUARE)).texture[0, 0, 0] == 1


@pytest.mark.parametrize("name", ["grün", "Material_padrão"])
def test_materials_in_a_code_page_and_with_decimal_commas(tmp_path, name):
    saved(tmp_path, "a.mtl", f"newmtl {name}\nKd 0,5 0,25 1\nillum 2\nnewmtl b\nKd 0 0 1\n".encode("cp1252"))
    path = saved(tmp_path, "a.obj", f"mtllib a.mtl\nusemtl {name}\n{SQUARE}".encode("cp1252"))
    assert [material.color for material in vkkit.load_mesh(path).materials] == [(0.5, 0.25, 1)]


def test_a_bent_concave_face_keeps_all_its_corners(tmp_path):
    text = "v -1 0 1\nv 1 0 1\nv 1 0 -1\nv -1 0 -1\nv 0 1 -1\nf 1 2 3 4 5"
    assert len(vkkit.load_mesh(saved(tmp_path, "a.obj", text)).triangles) == 3


def test_an_edited_mesh_is_drawn_as_edited(tmp_path):
    RED_OVER_BLUE.save(tmp_path / "paint.png")
    saved(tmp_path, "a.mtl", "newmtl paint\nmap_Kd paint.png\nnewmtl black\nKd 0 0 0\n")
    text = "mtllib a.mtl\nusemtl paint\n" + SQUARE.replace(" 4/4", "\nusemtl black\nf 3/3 4/4 1/1")
    mesh = vkkit.load_mesh(saved(tmp_path, "a.obj", text))
    assert from_the_front(replace(mesh, texture=None))[16, 16].all()  # black, but not lost in the background
    mesh.uvs[:] = mesh.uvs[:3].mean(axis=0)  # a point in the blue half
    cropped = replace(mesh, vertices=mesh.vertices[3:], uvs=mesh.uvs[3:], triangles=mesh.triangles[1:] - 3)
    assert from_the_front(mesh)[16, 16, 2] > 0.5
    with pytest.warns(UserWarning, match="material_ids are not one for each vertex"):
        assert from_the_front(cropped)[..., 2].max() > 0.5


def test_a_texture_too_large_to_decode(tmp_path, monkeypatch):
    RED_OVER_BLUE.save(tmp_path / "paint.png")
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(ValueError, match=r"paint\.png has too many pixels"):
        vkkit.load_mesh(saved(tmp_path, "a.obj", SQUARE), texture=tmp_path / "paint.png")


def test_a_missing_texture_is_named(tmp_path):
    saved(tmp_path, "paint.mtl", "newmtl paint\nmap_Kd lost.png\n")
    with pytest.warns(UserWarning, match="lost.png"):
        mesh = vkkit.load_mesh(saved(tmp_path, "square.obj", "mtllib paint.mtl\nusemtl paint\n" + SQUARE))
    assert mesh.texture is None


def test_gltf_with_its_buffers_beside_it(tmp_path):
    files = trimesh.Scene(trimesh.creation.box()).export(file_type="gltf", merge_buffers=True)
    tree = json.loads(files.pop("model.gltf"))
    tree["buffers"][0]["uri"] = "my%20box.bin"
    path = saved(tmp_path, "box.gltf", json.dumps(tree))
    with pytest.raises(ValueError, match=r"needs 'my%20box\.bin'"):
        vkkit.load_mesh(path)
    saved(tmp_path, "my box.bin", *files.values())
    assert len(vkkit.load_mesh(path).triangles) == 12
    saved(tmp_path, "box.gltf", json.dumps(tree | {"extensionsRequired": ["KHR_draco_mesh_compression"]}))
    with pytest.raises(ValueError, match="without compression"):
        vkkit.load_mesh(path)


def polygons_ply(order="little"):
    header = f"ply\nformat binary_{order}_endian 1.0\nelement vertex 5\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 3\nproperty list uchar uint vertex_indices\nend_header\n"
    faces = 4, 0, 1, 2, 3, 3, 4, 3, 2, 5, 4, 3, 2, 1, 0
    return header.encode() + struct.pack("<>"[order == "big"] + "15fB4IB3IB5I", *range(15), *faces)


@pytest.mark.parametrize("order", ["little", "big"])
def test_binary_ply_of_mixed_polygons(tmp_path, order):
    mesh = vkkit.load_mesh(saved(tmp_path, "mixed.ply", polygons_ply(order) + b"\n"))
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3], [4, 3, 2], [4, 3, 2], [4, 2, 1], [4, 1, 0]]


def text_ply(vertex, face, *rows, more=""):
    """Five corners of a square and a triangle, each with the values in `vertex`."""
    header = "ply\nformat ascii 1.0\nelement vertex 5\n"
    header += "".join(f"property {kind}\n" for kind in ["float x", "float y", "float z", *vertex])
    header += f"element face {len(rows)}\nproperty list uchar uint vertex_indices\n"
    header += "".join(f"property {kind}\n" for kind in face)
    corners = [" ".join([xyz, *vertex.values()]) for xyz in ["0 0 0", "1 0 0", "1 1 0", "0 1 0", "2 0 0"]]
    return header + more + "\n".join(["end_header", *corners, *rows, ""])


def test_ply_with_edges_a_signature_and_spare_numbers(tmp_path):
    edges = "Comment lines\nelement edge 1\nproperty int vertex 1\nproperty int vertex 2\n"
    text = text_ply({}, [], "3 0 1 2 9 9", "3 0 2 3", more=edges).replace("element", "Created by Blender\nelement", 1)
    assert vkkit.load_mesh(saved(tmp_path, "a.ply", text + "1 4\n")).triangles.tolist() == [[0, 1, 2], [0, 2, 3]]


MIXED_UVS = text_ply(
    {}, ["list uchar float texcoord", "int texnumber"], "4 0 1 2 3 8 0 0 1 0 1 1 0 1 0", "3 1 4 2 6 0 0 1 0 1 1 1"
)


def test_ply_with_uvs_on_quads_and_triangles(tmp_path):
    mesh = vkkit.load_mesh(saved(tmp_path, "a.ply", MIXED_UVS))
    assert len(mesh.vertices) == 6  # only vertex 1 has two UVs
    assert mesh.vertices[mesh.triangles[2], 0].tolist() == [1, 2, 1]
    assert mesh.uvs[mesh.triangles[1:]].tolist() == [[[0, 1], [1, 0], [0, 0]], [[0, 1], [1, 1], [1, 0]]]


def test_ply_with_a_texture_for_each_face(tmp_path):
    for name in "red", "blue":
        PIL.Image.new("RGB", (4, 4), name).save(tmp_path / f"{name} map.png")
    comments = "comment TextureFile red map.png\ncomment TextureFile blue map.png\nelement"
    mesh = vkkit.load_mesh(saved(tmp_path, "a.ply", MIXED_UVS.replace("element", comments, 1)))
    colors = texture_reference(mesh.texture, mesh.uvs[mesh.triangles].mean(axis=1))
    assert colors.tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]


def test_ply_of_triangle_strips(tmp_path):
    text = text_ply({}, [], "8 3 0 2 1 -1 1 4 2").replace("face", "tristrips").replace("uint", "int")
    assert vkkit.load_mesh(saved(tmp_path, "a.ply", text)).triangles.tolist() == [[3, 0, 2], [2, 0, 1], [1, 4, 2]]


def with_colors(kind, values, prefix=""):
    names = [f"{kind} {prefix}{name}" for name in ("red", "green", "blue")]
    return text_ply(dict(zip(names, values.split(), strict=True)), [], "3 0 1 2")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ply", with_colors("uchar", "255 51 0")),
        ("a.ply", with_colors("ushort", "65535 13107 0")),
        ("a.ply", with_colors("float", "1 0.2 0", "diffuse_")),
        ("a.ply", text_ply({}, ["uchar red", "uchar green", "uchar blue"], "3 0 1 2 255 51 0", "3 0 2 3 9 9 9")),
        ("a.obj", "v 0 0 0 1 .2 0\nv 1 0 0 1 .2 0 1\nv 1 1 0 1 .2 0\nv 0 1 0 1\nf 1 2 3 4"),
        ("a.obj", "v 0 0 0 255 51 0\nv 1 0 0 255 51 0\nv 1 1 0 255 51 0\nf 1 2 3"),
    ],
    ids=range(6),
)
def test_vertex_colors(tmp_path, name, text):
    mesh = vkkit.load_mesh(saved(tmp_path, name, text))
    assert (mesh.colors.shape, mesh.colors.dtype) == (mesh.vertices.shape, np.float32)
    np.testing.assert_allclose(mesh.colors[mesh.triangles[0]], [[1, 0.2, 0]] * 3)


@pytest.mark.parametrize("kind", ["obj", "ply"])
def test_concave_faces_cover_their_own_area_and_keep_their_winding(tmp_path, rng, kind):
    outlines = [np.roll([[0, 0], [2, 1], [0, 2], [1, 1]], shift, axis=0) for shift in range(4)]  # darts
    outlines.append([[0, 0], [3, 0], [3, 3], [0, 3], [0, 0], [1, 1], [1, 2], [2, 2], [2, 1], [1, 1]])  # with a hole
    for size in rng.integers(5, 30, 40):
        angles = (np.arange(size) + rng.random(size)) * 2 * np.pi / size
        outlines.append(np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.2, 1, (size, 1)))
    frames = np.linalg.qr(rng.normal(size=(len(outlines), 3, 3))).Q
    points = np.vstack([np.c_[one, np.zeros(len(one))] @ frames[i] + [10 * i, 0, 0] for i, one in enumerate(outlines)])
    faces = np.split(np.arange(len(points)), np.cumsum([len(one) for one in outlines])[:-1])
    if kind == "obj":
        rows = [["v", *point] for point in points] + [["f", *face + 1] for face in faces]
    else:
        header = text_ply({}, [], *[""] * len(faces)).partition("end_header")[0].replace("x 5", f"x {len(points)}")
        rows = [[header + "end_header"], *points, *([len(face), *face] for face in faces)]
    mesh = vkkit.load_mesh(saved(tmp_path, f"a.{kind}", "\n".join(" ".join(map(str, row)) for row in rows)))
    a, b, c = mesh.vertices[mesh.triangles.T].astype(np.float64)
    owners = np.rint(a[:, 0] / 10).astype(int)
    areas = np.sum(np.cross(b - a, c - a) * np.cross(frames[owners, 0], frames[owners, 1]), axis=1) / 2
    shoelace = [(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2 for x, y in map(np.transpose, outlines)]
    assert areas.min() > -1e-4
    assert (np.diff(owners) >= 0).all()
    np.testing.assert_allclose(np.bincount(owners, areas), shoelace, atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_map_coordinates_get_a_warning_whose_advice_works(tmp_path):
    text = "v 500000.0 5400000.0 10\nv 500000.1 5400000.0 10\nv 500000.0 5400000.1 10\nf 1 2 3\n"
    with pytest.warns(UserWarning, match=r"a\.obj lies so far.*origin=\(500000, 5400000, 10\)"):
        vkkit.load_mesh(path := saved(tmp_path, "a.obj", text))
    mesh = vkkit.load_mesh(path, origin=(500000, 5400000, 10))
    np.testing.assert_allclose(mesh.vertices, [[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]], atol=1e-7)
    vkkit.load_mesh(saved(tmp_path, "coarse.obj", text.replace("000.1", "900.1")))
    with pytest.raises(ValueError, match="origin is three numbers"):
        vkkit.load_mesh(path, origin=5)


def test_faces_with_no_usemtl_take_the_only_material(tmp_path):
    RED_OVER_BLUE.save(tmp_path / "paint.png")
    saved(tmp_path, "a.mtl", "newmtl only\nKd 0 0 0\nmap_Kd -o 0.5 0 -s 2 3 -clamp on paint.png\n")
    mesh = vkkit.load_mesh(saved(tmp_path, "a.obj", "mtllib a.mtl\n" + SQUARE))
    assert mesh.texture[0, 0].tolist() == [1, 0, 0]
    assert mesh.uvs[2].tolist() == [2.5, -2]
    assert mesh.materials == (("only", (1, 1, 1), ("clamp", "clamp"), "linear"),)
    saved(tmp_path, "b.mtl", "newmtl other\nKd 0.5\n")
    for line, warning in ("", "no `usemtl` line"), ("usemtl third\n", "'third', which its .mtl file does not define"):
        with pytest.warns(UserWarning, match=warning):
            assert not vkkit.load_mesh(saved(tmp_path, "a.obj", f"mtllib a.mtl b.mtl\n{line}{SQUARE}")).materials


def test_an_image_of_16_bits_keeps_them_and_a_damaged_one_is_named(tmp_path):
    PIL.Image.fromarray(np.uint16([[1, 40000]])).save(tmp_path / "a.png")
    saved(tmp_path, "a.mtl", "newmtl only\nmap_Kd a.png\n")
    path = saved(tmp_path, "a.obj", "mtllib a.mtl\n" + SQUARE)
    np.testing.assert_allclose(vkkit.load_mesh(path).texture * 65535, [[[1] * 3, [40000] * 3]], rtol=1e-6)
    saved(tmp_path, "a.png", (tmp_path / "a.png").read_bytes()[:40])
    with pytest.warns(UserWarning, match=r"'a\.png', which is damaged"):
        assert vkkit.load_mesh(path).texture is None


BOX = trimesh.creation.box()


@pytest.mark.filterwarnings("error")
def test_stl_as_people_save_it(tmp_path):
    binary, text = BOX.export(file_type="stl"), BOX.export(file_type="stl_ascii")
    named = text.replace("solid ", "solid vertex of a facet", 1)
    texts = text.upper(), named.replace("\n", "\r\n"), text.encode("utf-16"), "; a\n" + text.replace("end", "end ")
    for data in binary + b"\n", b"solid" + binary[5:] + b"\r\n", *texts:
        mesh = vkkit.load_mesh(saved(tmp_path, "box.stl", data))
        np.testing.assert_array_equal(mesh.vertices[mesh.triangles], BOX.triangles)
    with pytest.warns(UserWarning, match="50 bytes after the 12 triangles"):
        vkkit.load_mesh(saved(tmp_path, "box.stl", binary + binary[-50:]))


@pytest.mark.parametrize("kind", ["ply", "stl"])
def test_a_binary_file_that_was_copied_as_text(tmp_path, kind):
    data = trimesh.creation.icosphere(2).apply_scale(0.54).export(file_type=kind)
    with pytest.raises(ValueError, match="line-end conversion"):
        vkkit.load_mesh(saved(tmp_path, f"ball.{kind}", data.replace(b"\n", b"\r\n")))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("a.ply", polygons_ply()),
        ("a.ply", MIXED_UVS.encode()),
        ("a.obj", f"{SQUARE}f -1 -2 -3\nf 1 3 2 4 1 2".encode()),
        ("a.stl", BOX.export(file_type="stl")),
        ("a.stl", BOX.export(file_type="stl_ascii").encode()),
    ],
    ids=range(5),
)
def test_a_damaged_file_loads_or_raises_value_error(tmp_path, rng, name, clean):
    loaded = 0
    for _ in range(200):
        data = np.frombuffer(clean, np.uint8)[: rng.choice([len(clean), rng.integers(1, len(clean))])].copy()
        places = rng.integers(len(data), size=rng.integers(1, 3))
        data[places] = rng.choice(list(b"019 \n-/#f\0\xff"), len(places))
        with contextlib.suppress(ValueError):
            mesh = vkkit.load_mesh(saved(tmp_path, name, data.tobytes()))
            assert mesh.vertices[mesh.triangles].shape[1:] == (3, 3)
            loaded += 1
    assert 0 < loaded < 200


def test_parts_keep_their_places_normals_and_textures(tmp_path):
    scene = trimesh.Scene()
    for x, color in (-1.5, "red"), (0.5, "blue"):
        part = trimesh.load_mesh(saved(tmp_path, "square.obj", SQUARE))
        part.visual = trimesh.visual.TextureVisuals(part.visual.uv, image=PIL.Image.new("RGB", (8, 8), color))
        part.vertex_normals = np.tile([0, 0.6, 0.8], (4, 1))
        scene.add_geometry(part, transform=[[1, 0, 0, x], [0, 0.75, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    mesh = vkkit.load_mesh(saved(tmp_path, "two.glb", scene.export(file_type="glb", include_normals=True)))
    assert sorted(set(mesh.vertices[:, 0])) == [-1.5, -0.5, 0.5, 1.5]
    np.testing.assert_allclose(mesh.normals, np.tile([0, 0.5**0.5, 0.5**0.5], (8, 1)), atol=1e-6)
    assert from_the_front(mesh)[20, [8, 32]].argmax(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize("kind", ["ply", "stl", "stl_ascii", "glb"])
def test_formats_whole_and_cut_short(tmp_path, kind):
    sphere = trimesh.creation.icosphere(1)
    data = sphere.export(file_type=kind)
    mesh = vkkit.load_mesh(saved(tmp_path, "ball." + kind[:3], data))
    np.testing.assert_allclose(mesh.vertices[mesh.triangles], sphere.triangles, atol=1e-6)
    assert (np.sum(mesh.vertex_normals() * mesh.vertices, axis=1) > 0.9).all()
    with pytest.raises(ValueError, match="cannot be read as " + kind[:3].upper()):
        vkkit.load_mesh(saved(tmp_path, "cut." + kind[:3], data[: len(data) * 9 // 10]))


def test_ply_comment_in_another_encoding(tmp_path):
    data = trimesh.creation.box().export(file_type="ply").replace(b"element", b"comment W\xfcrfel\nelement", 1)
    assert len(vkkit.load_mesh(saved(tmp_path, "box.ply", data)).triangles) == 12


def test_text_ply_cut_short(tmp_path):
    lines = trimesh.creation.box().export(file_type="ply", encoding="ascii").splitlines(keepends=True)
    with pytest.raises(ValueError, match="cut short"):
        vkkit.load_mesh(saved(tmp_path, "cut.ply", b"".join(lines[:-3])))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.fbx", "", "reads .obj"),
        ("a.obj", "", "no triangles"),
        ("a.obj", "v 0 0 0\n", "no triangles"),
        ("a.obj", SQUARE.replace("4/4", "5/4"), "cannot be read as OBJ"),
        ("a.obj", SQUARE.replace("4/4", "-5/4"), "cannot be read as OBJ"),
        ("a.obj", SQUARE.replace("1/1", "0/1"), "count up from 1"),
        ("a.obj", SQUARE + "f 1 2", "'f 1 2' is cut short"),
        ("a.obj", "v 1 2\n" + SQUARE, "'v 1 2' is cut short"),
        ("a.ply", polygons_ply().replace(b"face 3", b"face 3000000000"), "promises 3,000,000,000 faces"),
        ("a.ply", polygons_ply().replace(b"face 3", b"face 2"), "more than the 2 faces"),
        ("a.ply", text_ply({}, [], "3 0 1 5"), "out of range for its 5 vertices"),
        ("a.ply", text_ply({}, [], "3 0 1", "3 0 1 2 3"), "cut short or damaged"),
        ("a.ply", text_ply({}, [], "3 0 1 x"), "other than numbers"),
        ("a.ply", text_ply({"float f_dc_0": "1"}, []), "vkkit.load_splats"),
        ("a.glb", "version https://git-lfs.github.com/spec/v1", "LFS pointer"),
        ("a.gltf", "<html>", "cannot be read as GLTF"),
    ],
)
def test_bad_files(tmp_path, name, data, message):
    with pytest.raises(ValueError, match=message):
        vkkit.load_mesh(saved(tmp_path, name, data))


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        vkkit.load_mesh(tmp_path / "none.obj")


@pytest.mark.parametrize(
    ("name", "triangles", "has"),
    [
        ("20mm-xyz-cube.stl", 260, []),
        ("Fox.glb", 576, ["uvs", "texture"]),
        ("negative_indices.obj", 12, ["normals", "uvs"]),
        ("sphere_vnormals_bbe.ply", 768, ["normals"]),
        ("spot_quadrangulated.obj", 5856, ["uvs"]),
        ("spot_triangulated.obj", 5856, ["uvs"]),
        ("suzanne.ply", 968, ["normals", "uvs"]),
    ],
)
def test_samples(samples, name, triangles, has):
    mesh = vkkit.load_mesh(samples / "meshes" / name)
    assert len(mesh.triangles) == triangles
    assert [part for part in ("normals", "uvs", "texture") if getattr(mesh, part) is not None] == has
    picture = from_the_front(mesh)
    assert picture[20, 20].any()
    assert not picture[0, 0].any()


def test_spot_has_brown_horns(samples):
    mesh = vkkit.load_mesh(samples / "meshes/spot_triangulated.obj", texture=samples / "meshes/spot_texture.png")
    red, green, blue = vkkit.texture(mesh.texture, mesh.uvs[mesh.vertices[:, 1].argmax()]).numpy()
    assert 0.7 > red > 1.3 * green > 1.3 * blue
