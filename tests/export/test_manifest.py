"""What an export says, what it refuses, and what it does to its folder."""

import functools
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python, with_device_length

import vkkit
from vkkit.errors import RecordingError
from vkkit.runtime.vulkan.pipeline import Pipeline

KEYS = np.arange(9000, dtype=np.uint32)[::-1]


def exported(pipeline, folder, /, **arrays):
    pipeline.export(folder, **arrays)
    return json.loads((folder / "manifest.json").read_text("utf-8"))


def buffers(manifest, *roles):
    return {one["name"]: one for one in manifest["buffers"] if not roles or one["role"] in roles}


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def recorded(stage, *args, **kwargs):
    with vkkit.record() as pipeline:
        stage(*args, **kwargs)
    return pipeline


def test_named_arrays_keep_their_types_shapes_and_lengths(folder):
    x, mask = vkkit.array(np.float32([[1, 2], [3, 4], [5, 6]])), vkkit.array([True, False, True])
    with vkkit.record() as pipeline:
        kept = vkkit.compact(x, mask)
    manifest = exported(pipeline, folder, rows=x, folder=mask, out={"kept": kept}, same=[x.reshape(6).view(np.int32)])
    inputs, outputs = buffers(manifest, "input"), buffers(manifest, "output")
    assert (manifest["format"], inputs.keys(), outputs.keys()) == (
        1,
        {"rows", "folder"},
        {"out.kept", "out.kept.count"},
    )
    described = {"role": "output", "bytes": 24, "type": "float32", "shape": [3, 2], "length": "out.kept.count"}
    assert outputs["out.kept"] == {"name": "out.kept", **described, "row_bytes": 8}
    assert inputs["rows"]["aliases"] == [{"name": "same.0", "type": "int32", "shape": [6]}]
    assert (folder / inputs["rows"]["file"]).read_bytes() == x.numpy().tobytes()
    assert not any("file" in one for one in buffers(manifest, "scratch").values())


def test_records_are_described_by_their_fields(folder):
    x = vkkit.array(np.zeros(2, [("id", "u4"), ("at", "f4", 3)]))
    (entry,) = buffers(exported(recorded(x.copy), folder, x=x), "input").values()
    assert (entry["type"], entry["stride"], entry["shape"]) == ("record", 16, [2])
    assert entry["fields"][1] == {"name": "at", "at": 4, "type": "float32", "shape": [3]}


@pytest.mark.parametrize("way", ["plain", "nested", "replayed"])
@pytest.mark.parametrize("variant", [*vkkit.sort.variants, None])
def test_without_names_one_input_and_one_output_stand_out(folder, variant, way):
    stage = functools.partial(vkkit.sort, config={"variant": variant}) if variant else vkkit.scan
    x = vkkit.array(KEYS)
    earlier = recorded(stage, x)
    block = {"plain": lambda: stage(KEYS), "nested": lambda: recorded(stage, x), "replayed": earlier.run}[way]
    manifest = exported(recorded(block), folder)
    told = [(one["role"], one["bytes"]) for one in buffers(manifest, "input", "inout", "output").values()]
    assert told == [("input", KEYS.nbytes), ("output", KEYS.nbytes)]


def test_without_names_a_length_is_found(folder):
    manifest = exported(recorded(vkkit.scan, with_device_length(KEYS)), folder)
    (name, keys), _ = buffers(manifest, "input").items()
    (result,) = buffers(manifest, "output").values()
    assert keys["length"] == result["length"] == f"{name}.count"


def test_the_same_work_gives_the_same_files(folder, tmp_path):
    code = f"""if True:
        import numpy as np, vkkit
        spare = vkkit.empty(12345)
        x = vkkit.array(np.arange(9000, dtype=np.uint32)[::-1])
        with vkkit.record() as pipeline:
            y = vkkit.take(x, vkkit.sort(x))
        pipeline.export({str(tmp_path / "other")!r}, y=y)"""
    run_python(code)
    x = vkkit.array(KEYS)
    with vkkit.record() as pipeline:
        y = vkkit.take(x, vkkit.sort(x))
    pipeline.export(folder, y=y)
    assert contents(folder) == contents(tmp_path / "other")


def test_a_simple_kernel_asks_for_little(folder):
    source = """#version 450
        layout(local_size_x = 8, local_size_y = 2) in;
        layout(binding = 0) buffer X { uint x[]; };
        shared uint seen[5];
        void main() { seen[x[1]] = 1; barrier(); x[0] = seen[0]; }"""
    pipeline = recorded(vkkit.kernel(source), x=vkkit.zeros(3, np.uint32), groups=(1, 3))
    required = exported(pipeline, folder)["requires"]
    assert (required["extensions"], required["subgroup_size"], required["subgroup_operations"]) == ([], None, 0)
    assert "shaderInt64" not in required["features"]
    assert required["limits"] == {
        "maxBoundDescriptorSets": 1,
        "maxBufferSize": 12,
        "maxComputeSharedMemorySize": 20,
        "maxComputeWorkGroupCount": [1, 3, 1],
        "maxComputeWorkGroupInvocations": 16,
        "maxComputeWorkGroupSize": [8, 2, 1],
        "maxPerStageDescriptorStorageBuffers": 1,
        "maxStorageBufferRange": 12,
    }


def test_an_indirect_grid_asks_for_as_many_groups_as_its_array_can_need(folder):
    x = with_device_length(KEYS, spare=1000)
    source = "#version 450\nlayout(local_size_x = 64) in; layout(binding = 0) buffer X { uint x[]; };"
    pipeline = recorded(vkkit.kernel(source + "void main() { atomicOr(x[0], 1); }"), x=x, threads=x.count)
    assert exported(pipeline, folder)["requires"]["limits"]["maxComputeWorkGroupCount"] == [157, 1, 1]


@pytest.mark.images
def test_every_field_is_documented(folder):
    page = (Path(__file__).parents[2] / "docs/export.md").read_text("utf-8")
    splats = vkkit.Splats(np.ones((1, 3)), np.ones((1, 3)), np.ones((1, 4)), np.ones(1), np.ones((1, 1, 3)))
    camera = vkkit.Camera.look_at((0, 0, -6), width=8, height=8).to_device()
    with vkkit.record() as pipeline:
        vkkit.render_splats(splats, camera)
        vkkit.matmul(np.eye(4, dtype=np.float32), np.eye(4, dtype=np.float32), config={"variant": "block4x4"})

    def fields(node):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from [key] if isinstance(key, str) else []
            yield from [value] if key in ("op", "role") else []
            yield from fields(value) if isinstance(value, dict | list) and key not in ("config", "limits") else []

    found = set(fields(exported(pipeline, folder, camera=camera)))
    assert {name for name in found if not re.search(rf'[`"]{name}[`"]', page)} == set()


def test_plain_calls_do_not_load_the_exporter():
    code = "import sys, vkkit\nwith vkkit.record(): vkkit.scan([1, 2])\nprint(*sys.modules)"
    assert "vkkit.framework.export" not in run_python(code)


def test_an_unfinished_or_empty_recording_is_refused(folder):
    with pytest.raises(RecordingError, match="has not finished"), vkkit.record() as failed:
        failed.export(folder)
    with pytest.raises(RecordingError, match="has not finished"):
        failed.export(folder)
    with pytest.raises(RecordingError, match="no work"):
        recorded(lambda: None).export(folder)
    pipeline = recorded(vkkit.scan, [1, 2])
    with pytest.raises(RecordingError, match="after the block"), vkkit.record():
        pipeline.export(folder)
    assert not folder.exists()


def test_draws_and_printing_are_refused(folder, device):
    source = '#version 450\n#extension GL_EXT_debug_printf : require\nvoid main() { debugPrintfEXT("hello"); }'
    with pytest.raises(vkkit.UnsupportedError, match="chatty calls debugPrintfEXT"):
        recorded(vkkit.kernel(source, name="chatty"), groups=1).export(folder)
    if "graphics" in device.features:
        pipeline = recorded(vkkit.rasterize, np.eye(3, 4), [[0, 1, 2]], (4, 4), config={"variant": "graphics"})
        with pytest.raises(vkkit.UnsupportedError, match=r"graphics draw.*'compute'"):
            pipeline.export(folder)
    assert not folder.exists()


def test_wrong_names_are_refused(folder):
    x = vkkit.array(KEYS)
    pipeline = recorded(vkkit.scan, x)
    with pytest.raises(TypeError, match=r"'keys'.*vkkit.array"):
        pipeline.export(folder, keys=KEYS)
    with pytest.raises(ValueError, match="no step of this recording uses 'keys'"):
        pipeline.export(folder, keys=x.copy())
    with pytest.raises(ValueError, match=r"both be named 'a\.0'"):
        pipeline.export(folder, **{"a": [x], "a.0": x})
    assert not folder.exists()


def test_any_name_gives_a_plain_file_of_its_own(folder):
    arrays = {name: vkkit.array([number]) for number, name in enumerate(["../up", "Keys", "keys", "ключ", "none", ""])}
    manifest = exported(recorded(lambda: [vkkit.scan(x) for x in arrays.values()]), folder, **arrays)
    assert len(buffers(manifest)) == len(manifest["buffers"])
    for name, x in arrays.items():
        file = buffers(manifest)[name]["file"]
        assert re.fullmatch(r"[a-z_][a-z\d_.-]*", file)
        assert (folder / file).read_bytes() == x.numpy().tobytes()


def test_a_new_export_replaces_the_old_and_nothing_else(folder, tmp_path):
    recorded(vkkit.sort, KEYS).export(folder)
    (folder / "notes").mkdir()
    for name in "mine.spv", "mine.bin", "notes/manifest.json":
        (folder / name).write_text(name)
    hers = {name: data for name, data in contents(folder).items() if "mine" in name or "notes" in name}
    pipeline = recorded(vkkit.scan, KEYS)
    pipeline.export(folder)
    pipeline.export(tmp_path / "fresh")
    assert contents(folder) == contents(tmp_path / "fresh") | hers


def test_an_edited_manifest_cannot_claim_other_files(folder, tmp_path):
    pipeline = recorded(vkkit.scan, KEYS)
    manifest = exported(pipeline, folder)
    manifest["kernels"] += [{"file": "../engine.spv"}, {"file": "engine.c"}]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for name in "../engine.spv", "engine.c":
        (folder / name).write_text("hers")
    pipeline.export(folder)
    assert (tmp_path / "engine.spv").read_text() == (folder / "engine.c").read_text() == "hers"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("keys.bin", "hers"),
        ("manifest.json", "not JSON"),
        ("manifest.json", "[]"),
        ("manifest.json", '{"name": "a web app"}'),
        ("manifest.json", '{"generator": "vkkit 9", "format": 2, "kernels": [], "buffers": [], "images": []}'),
    ],
)
def test_a_file_in_the_way_is_left_alone(folder, name, text):
    folder.mkdir()
    (folder / name).write_text(text)
    x = vkkit.array(KEYS)
    with pytest.raises(FileExistsError, match=f"{name} is in the way"):
        recorded(vkkit.scan, x).export(folder, keys=x)
    with pytest.raises(NotADirectoryError, match="is a file"):
        recorded(vkkit.scan, x).export(folder / name)
    assert contents(folder) == {name: text.encode()}


@pytest.mark.parametrize("after_the_move", [False, True])
def test_an_export_that_is_cut_short_leaves_the_folder_as_it_was(folder, monkeypatch, after_the_move):
    recorded(vkkit.scan, KEYS).export(folder)
    before, pipeline, replace = contents(folder), recorded(vkkit.scan, KEYS[:5], "max"), os.replace

    def cut_short(source, target):
        nonlocal moves
        if (moves := moves - 1) != 0 or after_the_move:
            replace(source, target)
        if moves == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", cut_short)
    for first in range(1, 2 * len(before) + 1):
        moves = first
        with pytest.raises(KeyboardInterrupt):
            pipeline.export(folder)
        assert contents(folder) == before


def test_a_failed_export_leaves_no_new_folder(folder, monkeypatch):
    pipeline = recorded(vkkit.scan, KEYS)
    monkeypatch.setattr(Pipeline, "spirv", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pipeline.export(folder / "below")
    assert not folder.exists()
