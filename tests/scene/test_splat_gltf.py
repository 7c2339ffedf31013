import base64
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from scene.splat_helpers import assert_moved, assert_same, scene, survivors

from vkkit import Splats, load_splats
from vkkit.scene.splat_math import rotations

NAME = "KHR_gaussian_splatting"
TO_PLY = np.diag([-1, -1, 1])
COMPONENTS = {"b": 5120, "B": 5121, "h": 5122, "H": 5123, "f": 5126}


class File:
    """A glTF with a node and a mesh for each scene."""

    def __init__(self, *scenes):
        self.binary = b""
        self.tree = {"asset": {"version": "2.0"}, "extensionsUsed": [NAME], "bufferViews": [], "accessors": []}
        self.tree["meshes"] = [{"primitives": [self.points(splats)]} for splats in scenes]
        self.tree["nodes"] = [{"mesh": i} for i in range(len(scenes))]
        self.primitive, self.node = self.tree["meshes"][0]["primitives"][0], self.tree["nodes"][0]
        self.attributes, self.settings = self.primitive["attributes"], self.primitive["extensions"][NAME]

    def accessor(self, values, **more):
        self.tree["bufferViews"].append({"buffer": 0, "byteOffset": len(self.binary), "byteLength": values.nbytes})
        self.binary += values.tobytes() + bytes(-values.nbytes % 4)
        index, kind = len(self.tree["accessors"]), f"VEC{values.shape[1]}" if values.ndim > 1 else "SCALAR"
        more |= {
            "bufferView": index,
            "componentType": COMPONENTS[values.dtype.char],
            "count": len(values),
            "type": kind,
        }
        self.tree["accessors"].append(more)
        return index

    def points(self, splats):
        named = {"SCALE": splats.scales, "ROTATION": splats.quats[:, [1, 2, 3, 0]], "OPACITY": splats.opacities}
        for band in range(splats.degree + 1):
            named |= {f"SH_DEGREE_{band}_COEF_{i}": splats.sh[:, band**2 + i] for i in range(2 * band + 1)}
        attributes = {f"{NAME}:{name}": self.accessor(values) for name, values in named.items()}
        attributes["POSITION"] = self.accessor(splats.means)
        settings = {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}
        return {"mode": 0, "attributes": attributes, "extensions": {NAME: settings}}

    def gltf(self):
        uri = "data:application/octet-stream;base64," + base64.b64encode(self.binary).decode()
        return json.dumps(self.tree | {"buffers": [{"byteLength": len(self.binary), "uri": uri}]}).encode()

    def glb(self):
        text = json.dumps(self.tree | {"buffers": [{"byteLength": len(self.binary)}]}).encode()
        chunks = (b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", self.binary)
        body = b"".join(struct.pack("<I", len(data)) + kind + data for kind, data in chunks)
        return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body


@pytest.fixture
def load(tmp_path):
    def load(file, form="glb"):
        (tmp_path / f"scene.{form}").write_bytes(getattr(file, form)())
        return load_splats(tmp_path / f"scene.{form}")

    return load


@pytest.mark.parametrize("form", ["gltf", "glb"])
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_splats_come_in_the_axes_of_ply(rng, load, form, degree):
    file = File(splats := scene(rng, degree=degree))
    file.tree["extensionsRequired"] = [NAME, "KHR_materials_unlit"]
    assert_moved(load(file, form), splats, TO_PLY)


@pytest.mark.parametrize("scale", [(2, 2, 2), (1, 3, 0.5), (-2, 2, 2), (1, -3, 0.5)])
def test_nodes_move_turn_and_stretch(rng, load, scale):
    file, quat = File(splats := scene(rng, degree=3)), np.array([0.1, 0.7, -0.5, 0.5])
    splats.scales[0] = np.nan
    file.attributes[f"{NAME}:SCALE"] = file.accessor(splats.scales)
    file.node |= {"scale": scale, "rotation": quat[[1, 2, 3, 0]].tolist()}
    file.tree["nodes"].append({"children": [0], "translation": [1, 2, 3]})
    turn, loaded = TO_PLY @ rotations(quat[None])[0], load(file)
    assert_moved(loaded[1:], splats[1:], turn * scale, (-1, -2, 3), turn * np.sign(scale))
    assert np.isnan(loaded.scales[0]).all()


def test_primitives_of_two_degrees_with_indices_and_instances(rng, load):
    file = File(first := scene(rng, degree=0), second := scene(rng, degree=2))
    file.primitive["indices"] = file.accessor(np.uint16([7, 2]))
    shifts = {"TRANSLATION": file.accessor(np.float32([[0, 0, 0], [0, 0, 5]]))}
    file.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": shifts}}
    splats = load(file)
    assert_moved(splats[:2], first[[7, 2]], TO_PLY)
    assert_moved(splats[2:4], first[[7, 2]], TO_PLY, (0, 0, 5))
    assert_moved(splats[4:], second, TO_PLY)


def test_quantised_attributes(load):
    splats = Splats([[1, 2, 3]], [[1, 2, 200]], [[0, -1, 0, 0]], [0.4], np.ones((1, 1, 3)))
    file = File(splats)
    file.attributes["POSITION"] = file.accessor(np.int16([[1, 2, 3]]))
    file.attributes[f"{NAME}:SCALE"] = file.accessor(np.uint8([[1, 2, 200]]))
    file.attributes[f"{NAME}:ROTATION"] = file.accessor(np.int8([[-128, 0, 0, 0]]), normalized=True)
    file.attributes[f"{NAME}:OPACITY"] = file.accessor(np.uint8([102]), normalized=True)
    assert_same(load(file), load(File(splats)))


def test_logarithmic_scales_are_read_with_a_warning(rng, load):
    splats = replace(scene(rng), scales=rng.uniform(0.01, 0.1, (9, 3)))
    with pytest.warns(UserWarning, match="logarithms"):
        assert_moved(load(File(replace(splats, scales=np.log(splats.scales)))), splats, TO_PLY)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.settings.update(colorSpace="lin_rec709_display"), "lin_rec709_display"),
        (lambda file: file.settings.update(projection="fisheye"), "fisheye"),
        (lambda file: file.tree["meshes"][0]["primitives"].append({"attributes": {}}), "also has meshes"),
        (lambda file: file.node.update(weights=[1]), "morph targets"),
        (lambda file: file.attributes.update({f"{NAME}:SH_DEGREE_4_COEF_{i}": 3 for i in range(9)}), "above degree 3"),
    ],
)
def test_what_is_not_followed_is_warned_of(rng, load, change, message):
    change(file := File(splats := scene(rng, degree=3)))
    with pytest.warns(UserWarning, match=message):
        assert_moved(load(file), splats, TO_PLY)


def packed(file):
    file.settings["extensions"] = {f"{NAME}_compression_spz_2": {"bufferView": 0}}
    for accessor in file.tree["accessors"]:
        del accessor["bufferView"]


def many(file):
    shifts = {"TRANSLATION": file.accessor(np.zeros((10_001, 3), np.float32))}
    file.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": shifts}}


def mesh(file):
    del file.primitive["extensions"], file.primitive["mode"], file.tree["extensionsUsed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (packed, "packed by KHR_gaussian_splatting_compression_spz_2"),
        (mesh, "load_mesh"),
        (lambda file: file.tree.update(extensionsRequired=["EXT_meshopt_compression"]), "EXT_meshopt_compression"),
        (lambda file: file.primitive.pop("extensions"), "no primitive with"),
        (lambda file: file.settings.update(kernel="triangle"), "'triangle'"),
        (lambda file: file.primitive.update(mode=4), "not made of points"),
        (lambda file: file.attributes.pop(f"{NAME}:OPACITY"), "lack the attribute .*OPACITY"),
        (lambda file: file.attributes.pop(f"{NAME}:SH_DEGREE_1_COEF_2"), "lack the attribute .*1_COEF_2"),
        (lambda file: file.tree["accessors"][0].update(count=3), "differ in length"),
        (lambda file: file.primitive.update(indices=file.accessor(np.uint8([9]))), "indices"),
        (lambda file: file.node.update(scale=[1, np.inf, 1]), "not finite"),
        (many, "more than 10,000 times"),
    ],
)
def test_errors_say_which(rng, load, change, message):
    change(file := File(scene(rng)))
    with pytest.raises(ValueError, match=f"scene.glb: .*{message}"):
        load(file)


def test_a_damaged_file_loads_or_raises_value_error(rng, tmp_path):
    file = File(scene(rng, 2))
    file.node["scale"], file.primitive["indices"] = [1, 2, 3], file.accessor(np.uint8([1, 0]))
    for form in "gltf", "glb":
        assert 0 < survivors(rng, tmp_path / f"a.{form}", getattr(file, form)(), alphabet=b"0149 -.ex\xff") < 200
