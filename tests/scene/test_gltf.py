"""The container, accessors and nodes, against the numbers in glTF 2.0's specification."""

import numpy as np
import pytest
from scene.gltf_writer import GltfWriter

from vkkit.scene.files import neighbour
from vkkit.scene.gltf import open_gltf

XYZ = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]  # about z


@pytest.fixture
def writer():
    writer = GltfWriter()
    writer.primitive({"POSITION": XYZ})
    return writer


def read(writer, path, index):
    with open_gltf(writer.save(path)) as gltf:
        return gltf.accessor(index)


def images_of(point, writer, folder):
    with open_gltf(writer.save(folder / "a.glb")) as gltf:
        return np.concatenate([placed.matrices @ [*point, 1] for placed in gltf.primitives()])[:, :3].round(4).tolist()


@pytest.mark.parametrize("name", ["a.gltf", "a.glb"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_integers_plain_and_normalised(writer, tmp_path, name, dtype):
    values = np.array([np.iinfo(dtype).min, 0, 51, np.iinfo(dtype).max], dtype)
    assert read(writer, tmp_path / name, writer.accessor(values))[:, 0].tolist() == values.tolist()
    got = read(writer, tmp_path / name, writer.accessor(values, normalized=True))
    assert got.dtype == np.float32
    np.testing.assert_allclose(got[:, 0], [-1 if values[0] else 0, 0, 51 / values[3], 1], rtol=1e-6)


def test_interleaved_with_no_padding_after_the_last_element(writer, tmp_path):
    view = writer.view(np.arange(15, dtype=np.int16).tobytes(), byteStride=10)
    index = writer.add("accessors", bufferView=view, byteOffset=4, componentType=5122, count=3, type="VEC3")
    assert read(writer, tmp_path / "a.glb", index).tolist() == [[2, 3, 4], [7, 8, 9], [12, 13, 14]]


@pytest.mark.parametrize("base", [0, 1])
def test_sparse_values_replace_data_or_zeros(writer, tmp_path, base):
    indices = {"bufferView": writer.view(bytes([9, 0, 2])), "byteOffset": 1, "componentType": 5121}
    sparse = {"count": 2, "indices": indices, "values": {"bufferView": writer.view(bytes([51, 102]))}}
    index = writer.accessor(np.uint8([255] * 3), normalized=True, sparse=sparse)
    if not base:
        del writer.tree["accessors"][index]["bufferView"]
    np.testing.assert_allclose(read(writer, tmp_path / "a.glb", index)[:, 0], [0.2, base, 0.4])


def test_nodes_scale_then_turn_then_move_inside_their_parents(writer, tmp_path):
    by_columns = [2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, 0, 0, 7, 1]
    child = {"mesh": 0, "scale": [3, 1, 1], "rotation": QUARTER_TURN, "translation": [1, 0, 0]}
    writer.tree["nodes"] = [{"matrix": by_columns, "children": [1]}, child, {"mesh": 0}]
    assert images_of([1, 0, 0], writer, tmp_path) == [[2, 6, 7]]
    writer.tree |= {"scenes": [{"nodes": [0]}, {"nodes": [2]}], "scene": 1}
    assert images_of([1, 0, 0], writer, tmp_path) == [[1, 0, 0]]
    del writer.tree["scenes"]
    assert images_of([1, 0, 0], writer, tmp_path) == [[2, 6, 7], [1, 0, 0]]
    writer.tree["nodes"][0]["extensions"] = {"KHR_node_visibility": {"visible": False}}
    assert images_of([1, 0, 0], writer, tmp_path) == [[1, 0, 0]]


def test_a_deep_chain_of_nodes(writer, tmp_path):
    step = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 1]
    writer.tree["nodes"] = [{"children": [i + 1], "matrix": step} for i in range(1500)] + [{"mesh": 0}]
    assert images_of([0, 0, 0], writer, tmp_path) == [[1500, 0, 0]]


def test_instances_are_placed_inside_their_node(writer, tmp_path):
    turns = writer.accessor(np.int16([[0, 0, 0, 32767], [0, 0, 23170, 23170]]), normalized=True)
    attributes = {"TRANSLATION": writer.accessor(XYZ[:2]), "ROTATION": turns}
    writer.tree["nodes"][0] |= {"scale": [2] * 3, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}}
    assert images_of([1, 0, 0], writer, tmp_path) == [[2, 0, 0], [2, 2, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"asset": {"version": "1.0"}}, "glTF 1.0"),
        ({"extensionsRequired": ["ACME_magic"]}, "requires ACME_magic"),
        ({"nodes": [{"mesh": -1}]}, r"meshes\[-1\]"),
        ({"nodes": [{"mesh": 0, "children": [1]}, {"children": [0]}]}, "ring"),
        ({"nodes": [{"children": [1, 2]}, {"children": [2]}, {}]}, "two parents"),
        ({"nodes": [{"mesh": 0, "scale": [2]}]}, "wrong number"),
        ({"nodes": 7}, "does not follow glTF"),
        ({"meshes": [{}]}, "lacks 'primitives'"),
        ({"buffers": [{"uri": "lost.bin"}]}, "needs 'lost.bin'"),
        ({"bufferViews": [{"buffer": 0, "byteLength": 40}]}, "cut short"),
        ({"bufferViews": [{"buffer": 0, "byteLength": 35}]}, "do not fit"),
        ({"accessors": [{"componentType": 5126, "type": "VEC3", "count": 10**10}]}, "claims 10,000,000,000"),
        ({"accessors": [{"componentType": 5126, "type": "VEC2", "count": 3}]}, "VEC2, where 3"),
    ],
)
def test_bad_files(writer, tmp_path, change, message):
    def read_all():
        with open_gltf(writer.save(tmp_path / "a.glb")) as gltf:
            gltf.require([])
            return [gltf.accessor(0, 3) for _ in gltf.primitives()]

    writer.tree |= change
    with pytest.raises(ValueError, match=message):
        read_all()


def test_neighbours_are_found_in_the_folder_and_below_it_only(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "maps").mkdir()
    (inside := folder / "maps/My wood.png").touch()
    (outside := tmp_path / "other.png").touch()
    for name in "maps/My%20wood.png", ".\\MAPS\\my wood.PNG", "C:\\art\\maps\\My wood.png", "../maps/My wood.png":
        assert neighbour(folder, name).samefile(inside)
    for name in "../other.png", str(outside), "maps/../../other.png", "maps", "", "a\0b", "x" * 5000:
        assert neighbour(folder, name) is None
