"""glTF's primitives and base colours, against the numbers in the specification."""

import contextlib
import copy

import numpy as np
import pytest
from scene.gltf_writer import GltfWriter

import vkkit

XYZ = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
UV = np.float32([[0, 0], [1, 0], [0, 1]])
RED = [[[255, 0, 0]]]
SPLATS = {"mode": 0, "extensions": {"KHR_gaussian_splatting": {}}}


@pytest.fixture
def writer():
    return GltfWriter()


@pytest.fixture
def load(writer, tmp_path):
    return lambda **options: vkkit.load_mesh(writer.save(tmp_path / "a.glb"), **options)


def painted(writer, **model):
    return writer.add("materials", pbrMetallicRoughness=model)


def test_strips_and_fans_keep_their_winding_and_lines_are_left_out(writer, load):
    for mode in 5, 6, 1:
        writer.primitive({"POSITION": np.eye(5, 3, dtype=np.float32)}, mode=mode)
    with pytest.warns(UserWarning, match="points or lines"):
        assert load().triangles.tolist() == [[0, 1, 2], [1, 3, 2], [2, 3, 4], [6, 7, 5], [7, 8, 5], [8, 9, 5]]


def test_primitives_that_share_vertices_take_only_their_own(writer, load):
    positions = writer.accessor(np.arange(18, dtype=np.float32).reshape(6, 3))
    for indices in [2, 1, 0], [5, 3, 4]:
        writer.primitive({"POSITION": positions}, indices=writer.accessor(np.uint8(indices)))
    mesh = load()
    assert len(mesh.vertices) == 6
    assert (mesh.vertices[mesh.triangles, 0] / 3).tolist() == [[2, 1, 0], [5, 3, 4]]


def test_a_mirrored_instance_keeps_its_front(writer, load):
    slope = np.float32([[0, 0, 0], [1, 0, -1], [0, 1, 0]])
    writer.primitive({"POSITION": slope, "NORMAL": np.float32([[0.5**0.5, 0, 0.5**0.5]] * 3)})
    scales = {"SCALE": writer.accessor(np.float32([[1, 1, 1], [-2, 1, 1]]))}
    writer.tree["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": scales}}
    mesh = load()
    np.testing.assert_allclose(mesh.normals[3], np.array([-1, 0, 2]) / 5**0.5, atol=1e-6)
    np.testing.assert_allclose(vkkit.Mesh(mesh.vertices, mesh.triangles).vertex_normals(), mesh.normals, atol=1e-6)


def test_a_quantised_mesh_as_gltfpack_writes_it(writer, load):
    writer.tree["extensionsRequired"] = ["KHR_mesh_quantization", "KHR_texture_transform"]
    writer.tree["nodes"][0] |= {"scale": [1 / 1000] * 3, "translation": [0, 0, 5]}
    lookup = writer.texture(RED) | {"extensions": {"KHR_texture_transform": {"scale": [65535 / 4095] * 2}}}
    attributes = {
        "POSITION": np.uint16(XYZ * 1000),
        "TEXCOORD_0": writer.accessor(np.uint16(UV * 4095), normalized=True),
    }
    attributes["NORMAL"] = writer.accessor(np.int8([[0, 0, -128]] * 3), normalized=True)
    writer.primitive(attributes, material=painted(writer, baseColorTexture=lookup))
    mesh = load()
    for got, expected in (mesh.vertices, np.add(XYZ, [0, 0, 5])), (mesh.uvs, UV), (mesh.normals, [[0, 0, -1]] * 3):
        np.testing.assert_allclose(got, expected, atol=1e-6)


@pytest.mark.parametrize("chooser", ["texture", "transform"])
def test_a_texture_transform_on_the_second_uvs(writer, load, chooser):
    """The extension's own example, which picks out the image's lower left quarter."""
    transform, lookup = {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.5]}, writer.texture(RED)
    (lookup if chooser == "texture" else transform)["texCoord"] = 1
    material = painted(writer, baseColorTexture=lookup | {"extensions": {"KHR_texture_transform": transform}})
    writer.primitive({"POSITION": XYZ, "TEXCOORD_0": 0 * UV, "TEXCOORD_1": UV}, material=material)
    np.testing.assert_allclose(load().uvs, [[0, 1], [0, 0.5], [0.5, 1]], atol=1e-6)


def test_morph_targets_at_their_default_weights(writer, load):
    writer.primitive({"POSITION": XYZ}, targets=[{"POSITION": writer.accessor(XYZ * step)} for step in (2, 8)])
    writer.tree["meshes"][0]["weights"] = [0.5, 0.25]
    np.testing.assert_array_equal(load().vertices, 4 * XYZ)
    writer.tree["nodes"][0]["weights"] = [1, 0]
    np.testing.assert_array_equal(load().vertices, 3 * XYZ)


def test_a_skin_follows_its_joints_and_not_its_node(writer, load):
    weights = writer.accessor(np.uint8([[255, 0, 0, 0], [0, 255, 0, 0], [204, 51, 0, 0]]), normalized=True)
    writer.primitive({"POSITION": XYZ, "JOINTS_0": np.uint8([[0, 1, 9, 9]] * 3), "WEIGHTS_0": weights})
    binds = np.float32([np.eye(4)] * 2)
    binds[1, 3, 2] = -1  # stored by columns
    writer.add("skins", joints=[1, 2], inverseBindMatrices=writer.accessor(binds))
    joints = [{"translation": [0, 0, 1], "children": [2]}, {"translation": [0, 0, 6]}]
    writer.tree["nodes"] = [{"mesh": 0, "skin": 0, "translation": [50, 0, 0]}, *joints]
    np.testing.assert_allclose(load().vertices, [[0, 0, 1], [1, 0, 6], [0, 1, 2]], atol=1e-6)


def test_the_factor_multiplies_the_texture_in_linear_light(writer, load):
    lookup = writer.texture([[[64, 124, 231]]])
    material = painted(writer, baseColorTexture=lookup, baseColorFactor=[0.2, 1, 0.7, 1])
    writer.primitive({"POSITION": XYZ, "TEXCOORD_0": UV}, material=material)
    linear = ((load().texture[0, 0] + 0.055) / 1.055) ** 2.4
    np.testing.assert_allclose(linear, [0.051 * 0.2, 0.202, 0.799 * 0.7], atol=1e-3)


def test_vertex_colors_are_the_files_and_white_where_it_has_none(writer, load):
    writer.primitive({"POSITION": XYZ, "COLOR_0": writer.accessor(np.uint8([[255, 51, 0, 9]] * 3), normalized=True)})
    writer.primitive({"POSITION": XYZ})
    np.testing.assert_allclose(load().colors, [[1, 0.2, 0]] * 3 + [[1, 1, 1]] * 3)


def test_specular_glossiness_comes_before_its_fallback_and_metals_keep_their_colour(writer, load):
    model = {
        "diffuseTexture": writer.texture([[[0, 0, 255], [0, 0, 0], [0, 0, 0]]]),
        "specularGlossinessTexture": writer.texture([[[56, 56, 56], [56, 56, 56], [255, 204, 0]]]),
    }
    writer.primitive(
        {"POSITION": XYZ, "TEXCOORD_0": UV}, material=painted(writer, baseColorTexture=writer.texture(RED))
    )
    writer.tree["materials"][0]["extensions"] = {"KHR_materials_pbrSpecularGlossiness": model}
    np.testing.assert_allclose(load().texture, [[[0, 0, 1], [0, 0, 0], [1, 0.8, 0]]])
    model.clear()
    model |= {"diffuseFactor": [0, 0, 0, 1], "specularFactor": [1, 1, 0]}
    assert load().materials[0].color == (1, 1, 0)


@pytest.mark.filterwarnings("error")
def test_files_as_exporters_write_them(writer, tmp_path):
    writer.primitive({"POSITION": XYZ, "NORMAL": 0 * XYZ})
    writer.tree["extensionsRequired"] = ["KHR_materials_unlit"]
    writer.tree["nodes"][0] = {"mesh": 0.0, "name": "WXrfel", "rotation": [0, 0, 0, 0]}
    writer.tree["accessors"][0]["count"] = 3.0
    data = writer.save(path := tmp_path / "a.glb").read_bytes().replace(b"WXr", b"W\xfcr")
    for length in len(data) - 12, len(data) + 4:
        path.write_bytes(data[:8] + length.to_bytes(4, "little") + data[12:])
        mesh = vkkit.load_mesh(path)
        np.testing.assert_array_equal(mesh.vertices, XYZ)
        assert mesh.normals is None


def test_an_image_that_cannot_be_used_costs_only_itself(writer, load):
    writer.primitive({"POSITION": XYZ}, material=painted(writer, baseColorTexture=writer.texture(RED)))
    with pytest.warns(UserWarning, match="no texture coordinates for 'image 0'"):
        load()
    writer.primitive({"POSITION": XYZ, "TEXCOORD_0": UV}, material=0)
    writer.tree["images"] = [{}]
    with pytest.warns(UserWarning, match="'image 0', not found"):
        assert len(load().triangles) == 2


def test_required_extensions(writer, load):
    writer.primitive({"POSITION": XYZ})
    writer.tree["extensionsRequired"] = ["KHR_materials_clearcoat"]
    with pytest.warns(UserWarning, match="requires KHR_materials_clearcoat, which vkkit does not read"):
        assert len(load().triangles) == 1
    for name in "KHR_texture_basisu", "EXT_meshopt_compression", "ACME_displacement":
        writer.tree["extensionsRequired"] = [name]
        with pytest.raises(ValueError, match=f"requires {name}"):
            load()


def test_splats_are_sent_to_their_own_loader(writer, load):
    writer.primitive({"POSITION": XYZ}, **SPLATS)
    writer.tree["extensionsRequired"] = ["KHR_gaussian_splatting"]
    with pytest.raises(ValueError, match=r"holds splats.*vkkit\.load_splats"):
        load()
    writer.primitive({"POSITION": XYZ})
    with pytest.warns(UserWarning, match=r"vkkit\.load_splats"):
        assert len(load().triangles) == 1


def test_a_small_file_cannot_ask_for_billions_of_triangles(writer, load):
    writer.primitive({"POSITION": XYZ}, indices=writer.accessor(np.zeros(300_000, np.uint8)))
    moves = {"TRANSLATION": writer.accessor(np.zeros((20_000, 3), np.int8))}
    writer.tree["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": moves}}
    with pytest.raises(ValueError, match="2,000,000,000 triangles"):
        load()


def test_a_small_file_cannot_ask_for_millions_of_copies(writer, load):
    for _ in range(1001):
        writer.primitive({"POSITION": 0})
    writer.tree |= {"nodes": [{"mesh": 0}] * 1000, "scenes": []}
    with pytest.raises(ValueError, match="1,001,000 primitives"):
        load()
    moves = {"TRANSLATION": writer.add("accessors", componentType=5126, count=10**6, type="VEC3")}
    writer.tree["nodes"] = [{"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": moves}}}] * 11
    with pytest.raises(ValueError, match="11,000,000 instances"):
        load()


def test_a_far_node_gets_the_warning_about_map_coordinates(writer, load):
    writer.primitive({"POSITION": XYZ / 10})
    writer.tree["nodes"][0]["translation"] = [0, 6_400_000, 0]
    with pytest.warns(UserWarning, match=r"origin=\(0, 6400000, 0\)"):
        load()
    np.testing.assert_allclose(load(origin=(0, 6_400_000, 0)).vertices, XYZ / 10, atol=1e-7)


def with_everything(writer):
    moved = {"extensions": {"KHR_texture_transform": {"scale": [3, 2], "rotation": 1, "offset": [0, 1]}}}
    material = painted(writer, baseColorTexture=writer.texture(np.eye(3) * 255, wrapS=33648) | moved)
    attributes = {"POSITION": XYZ, "NORMAL": XYZ, "TEXCOORD_0": UV, "COLOR_0": XYZ}
    attributes |= {"JOINTS_0": np.zeros((3, 4), np.uint8), "WEIGHTS_0": np.eye(3, 4, dtype=np.float32)}
    writer.primitive(attributes, material=material, indices=writer.accessor(np.uint8([0, 1, 2])))
    view = {"bufferView": writer.view(bytes(12))}
    sparse = writer.accessor(XYZ, sparse={"count": 1, "indices": view | {"componentType": 5121}, "values": view})
    flat = painted(writer, baseColorFactor=[1, 0, 0, 1])
    writer.primitive({"POSITION": sparse}, mode=6, targets=[{"POSITION": 0}], material=flat)
    instances = {"EXT_mesh_gpu_instancing": {"attributes": {"SCALE": 0}}}
    writer.tree["nodes"] = [{"mesh": 0, "children": [1], "extensions": instances, "weights": [1]}]
    writer.add("nodes", mesh=0, skin=writer.add("skins", joints=[0]), rotation=[0, 0, 0, 1])


def places_in(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places_in(child)


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_loads_or_raises_value_error(writer, load, rng):
    with_everything(writer)
    tree, data, loaded = writer.tree, writer.data, 0
    strays = [-1, 0, 1, 2, 5, 10**12, 10**30, 0.5, 1e300, float("nan"), None, True, "x", [], [1], [[1, 2]], {}]
    for _ in range(300):
        writer.tree, writer.data = copy.deepcopy(tree), bytearray(data)
        writer.data[rng.integers(len(data))] = rng.integers(256)
        places = list(places_in(writer.tree))
        owner, key = places[rng.integers(len(places))]
        owner[key] = strays[rng.integers(len(strays))]
        if rng.random() < 0.2:
            del owner[key]
        with contextlib.suppress(ValueError):
            mesh = load()
            assert mesh.vertices[mesh.triangles].shape[1:] == (3, 3)
            assert all(one is None or len(one) == len(mesh.vertices) for one in (mesh.normals, mesh.uvs, mesh.colors))
            loaded += 1
    assert 0 < loaded < 300
