import contextlib
import gzip
import io
import json
import shutil
import struct
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from scene.splat_helpers import assert_same, scene

import vkkit
from vkkit import Splats, load_splats
from vkkit.scene.splats import SH_C0

PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u4": "uint"}


def table(columns, dtype="f4"):
    return np.rec.fromarrays(list(columns.values()), [(name, dtype) for name in columns])


def vertices(splats, dtype="f4"):
    rest = splats.sh[:, 1:].transpose(2, 1, 0).reshape(3 * (splats.sh.shape[1] - 1), len(splats))
    columns = dict(zip("xyz", splats.means.T, strict=True)) | {"nx": 0 * splats.opacities}
    columns["opacity"] = np.log(splats.opacities / (1 - splats.opacities))
    groups = {"f_dc": splats.sh[:, 0].T, "f_rest": rest, "scale": np.log(splats.scales.T), "rot": 3 * splats.quats.T}
    return table(columns | {f"{key}_{i}": row for key, rows in groups.items() for i, row in enumerate(rows)}, dtype)


def ply(form="binary_little_endian", newline="\n", **tables):
    header, body = ["ply", f"format {form} 1.0", "comment café, end_header"], io.BytesIO()
    for name, rows in tables.items():
        header += [f"element {name} {len(rows)}"]
        header += [f"property {PLY_TYPES[rows.dtype[key].str[1:]]} {key}" for key in rows.dtype.names]
        if form == "ascii":
            np.savetxt(body, rows, "%.10g", newline=newline)
        else:
            body.write(repack_fields(rows).astype(repack_fields(rows.dtype).newbyteorder(form[7])).tobytes())
    return newline.join([*header, "end_header", ""]).encode() + body.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(data, name="scene.ply"):
        (tmp_path / name).write_bytes(data)
        return load_splats(tmp_path / name)

    return load


@pytest.fixture
def gsply():
    return pytest.importorskip("gsply")


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("n", [0, 1, 5000])
def test_ply_of_any_degree(rng, load, degree, n):
    splats = scene(rng, n, degree)
    assert_same(load(ply(vertex=vertices(splats))), splats)


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_ply_in_any_order_among_other_things(rng, load, form, newline):
    splats, other = scene(rng, 4100), table({"a": [1, 2], "b": [3, 4]}, "u1")
    rows = vertices(splats, "f8")
    data = ply(form, newline, before=other, vertex=rows[list(rng.permutation(rows.dtype.names))], after=other)
    assert_same(load(data), splats)


def test_ascii_ply_as_an_editor_saves_it(rng, load):
    splats = scene(rng)
    text = ply("ascii", vertex=vertices(splats)).replace(b" ", b" \t").replace(b"\n", b" \n\n").rstrip()
    assert_same(load(b"\xef\xbb\xbf" + text, "SCENE.PLY"), splats)


def test_bands_above_the_third_are_dropped_with_a_warning(rng, load):
    splats = scene(rng, degree=3)
    rows = vertices(splats)
    columns = {name: rows[name] for name in rows.dtype.names if "rest" not in name}
    padded = np.pad(splats.sh[:, 1:], [(0, 0), (0, 9), (0, 0)], constant_values=7)
    columns |= {f"f_rest_{i}": row for i, row in enumerate(padded.T.reshape(72, -1))}
    with pytest.warns(UserWarning, match="above degree 3"):
        assert_same(load(ply(vertex=table(columns))), splats)


def test_a_large_ply_is_never_in_memory_twice(rng, tmp_path):
    (tmp_path / "large.ply").write_bytes(data := ply(vertex=vertices(scene(rng, 60_000, 3))))
    tracemalloc.start()
    load_splats(tmp_path / "large.ply")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * len(data)


def test_splat(load):
    splats = load(struct.pack("<6f8B", 1, 2, 3, 0.5, 0.25, 2, 255, 0, 51, 102, 128, 128, 64, 128), "one.splat")
    sh = (np.array([[[1, 0, 0.2]]]) - 0.5) / SH_C0
    assert_same(splats, Splats([[1, 2, 3]], [[0.5, 0.25, 2]], [[0, 0, -1, 0]], [0.4], sh))
    assert splats.colors == pytest.approx(np.array([[1, 0, 0.2]]), abs=1e-6)
    with pytest.warns(UserWarning, match="none.splat: The file is empty") as caught:
        assert len(load(b"", "none.splat")) == 0
    assert caught[0].filename == __file__


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian"])
def test_a_2dgs_ply_gives_flat_splats(rng, load, form):
    splats = scene(rng)
    data = ply(form, vertex=vertices(splats))
    with pytest.raises(ValueError, match="lack scale_1"):
        load(data.replace(b"scale_1", b"other"))
    splats.scales[:, 2] = 0
    assert_same(load(data.replace(b"scale_2", b"other")), splats)


@pytest.mark.parametrize(
    ("comments", "antialiased"),
    [
        ("SplatRenderMode: mip", True),
        ("splatrendermode: Mip\r", True),
        ("antialiased 1", True),
        ("postshot.anti_aliasing=1", True),
        ("antialiased 1\ncomment antialiased by hand", True),
        ("antialiased 1\ncomment SplatRenderMode: default", False),
        ("postshot.anti_aliasing=0", False),
        ("not antialiased 1", False),
    ],
)
def test_a_comment_names_the_mode(rng, load, gsply, comments, antialiased):
    for data in ply(vertex=vertices(scene(rng))), compressed():
        assert load(data.replace(b"comment", f"comment {comments}\ncomment".encode(), 1)).antialiased is antialiased


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:60], "no end_header"),
        (lambda data: data.replace(b"vertex 9", b"vertex 9000000000000"), "claims 9,000,000,000,000 rows"),
        (lambda data: data.replace(b"vertex 9", b"vertex -9"), "vertex -9"),
        (lambda data: data.replace(b"float nx", b"float x"), "repeated"),
        (lambda data: data.replace(b"f_rest_8", b"other"), "8 f_rest"),
        (lambda data: data.replace(b"opacity", b"other"), "lack opacity"),
        (lambda data: data.replace(b"rot_", b"a").replace(b"scale_", b"b"), "point cloud"),
        (lambda data: data.replace(b"rot_", b"a").replace(b"\nend_", b"\nelement face 1\nend_"), "load_mesh"),
        (lambda data: b"", "empty"),
        (lambda data: b"a note", "not a PLY"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "LFS pointer"),
    ],
)
def test_errors_say_which(rng, load, change, message):
    with pytest.raises(ValueError, match=f"scene.ply: .*{message}"):
        load(change(ply(vertex=vertices(scene(rng)))))


@pytest.mark.parametrize(("old", "new"), [(b"\n", b"\r\n"), (b"\r\n", b"\n")])
def test_a_binary_ply_that_was_copied_as_text_is_refused(rng, load, old, new):
    with pytest.raises(ValueError, match=r"line-end|truncated"):
        load(ply(vertex=vertices(scene(rng, 5000, degree=3))).replace(old, new))


@pytest.mark.filterwarnings("error")
def test_a_binary_ply_that_is_longer_than_its_header_says(rng, load):
    data = ply(vertex=vertices(splats := scene(rng)))
    assert_same(load(data + b"\r\n"), splats)
    shifted = data.replace(b"\nend_header\n", b"\nend_header\n\n")
    for damaged in shifted, data.decode("latin-1").encode(), data.replace(b"vertex 9", b"vertex 8"):
        with pytest.warns(UserWarning, match="longer than its header says"):
            load(damaged)


def test_plys_of_other_trainers(load):
    columns = {"x": 1, "y": 2, "z": 3, "opacity": 0, "rot_0": 1, "rot_1": 0, "rot_2": 0, "rot_3": 0, "filter_3D": 4}
    columns |= {f"scale_{axis}": np.log(3) for axis in range(3)} | {"red": 255, "green": 0, "blue": 51}
    types = [(name, "u1" if name in ("red", "green", "blue") else "f4") for name in columns]
    data = ply(vertex=np.array([tuple(columns.values())], types))
    sh = (np.array([[[1, 0, 0.2]]]) - 0.5) / SH_C0
    assert_same(load(data), Splats([[1, 2, 3]], [[5, 5, 5]], [[1, 0, 0, 0]], [0.5 * 0.6**3], sh))
    with pytest.raises(ValueError, match="opacity is quantised to uint32"):
        load(data.replace(b"float opacity", b"uint opacity"))


def test_more_errors(rng, load, tmp_path):
    text = ply("ascii", vertex=vertices(scene(rng)))
    for data, name in (text[:-40], "a.ply"), (text[:-600], "b.ply"), (bytes(33), "c.splat"):
        with pytest.raises(ValueError, match="truncated"):
            load(data, name)
    for data, name, message in [
        (b"<!DOCTYPE html>".ljust(64), "page.splat", "web page"),
        (gzip.compress(text), "a.ply.gz", "Unpack"),
        (b"v 0 0 0", "a.obj", "load_mesh"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(data, name)
    with pytest.raises(FileNotFoundError):
        load_splats(tmp_path / "absent.ply")


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian"])
def test_a_damaged_ply_loads_or_raises_value_error(rng, load, form):
    flagged = ply(form, vertex=vertices(scene(rng))).replace(b"comment", b"comment antialiased 1\ncomment")
    clean, loaded = np.frombuffer(flagged, np.uint8), 0
    for _ in range(300):
        data = clean[: rng.choice([len(clean), rng.integers(1, len(clean))])].copy()
        data[rng.integers(len(data), size=2)] = rng.choice(list(b"019 \n-ex\0\xb2\xff"), 2)
        with contextlib.suppress(ValueError):
            loaded += len(load(data.tobytes())) <= 9
    assert 0 < loaded < 300


def compressed(chunks=1):
    bounds = {f"{end}_{kind}{axis}": [value] * chunks for kind in ("", "scale_") for axis in "xyz"
              for end, value in (("min", -1), ("max", 2))}  # fmt: skip
    packed = {"position": 0xFFE00000, "rotation": 0x60080200, "scale": 0x000007FF, "color": 0xFF003366}
    vertex = table({f"packed_{name}": [value] for name, value in packed.items()}, "u4")
    return ply(newline="\r\n", chunk=table(bounds), vertex=vertex)


def test_an_older_compressed_ply_without_colour_bounds(load, gsply):
    sh = (np.array([[[1, 0, 0.2]]]) - 0.5) / SH_C0
    assert_same(load(compressed()), Splats([[2, -1, -1]], np.exp([[-1, -1, 2]]), [[0, 1, 0, 0]], [0.4], sh), 2e-3)


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (compressed(chunks=0), "a.ply", "do not fit"),
        (compressed()[:-1], "a.ply", "truncated"),
        (b"PK\3\4", "a.sog", "not SOG"),
    ],
    ids=range(3),
)
def test_damaged_compressed_files(load, gsply, data, name, message):
    with pytest.raises(ValueError, match=message):
        load(data, name)


def test_a_damaged_compressed_ply_loads_or_raises_value_error(rng, load, gsply):
    loaded = 0
    for _ in range(300):
        data = np.frombuffer(compressed(), np.uint8).copy()
        data[rng.integers(len(data))] = rng.choice(list(b"019 \n-ex\0\xff"))
        with contextlib.suppress(ValueError):
            loaded += len(load(data.tobytes())) == 1
    assert 0 < loaded < 300


def test_a_folder_or_archive_that_is_no_sog(tmp_path, gsply):
    (folder := tmp_path / "scene").mkdir()
    for path in folder, shutil.make_archive(tmp_path / "scene", "zip", tmp_path, "scene"):
        with pytest.raises(ValueError, match=r"no meta\.json"):
            load_splats(path)


def test_without_the_extra_the_error_names_it(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "gsply", None)
    with pytest.raises(vkkit.Error, match=r"vkkit\[formats\]"):
        load(compressed())


def test_sog_as_a_folder_its_index_or_a_bundle(samples, tmp_path, gsply):
    folder = samples / "splats/playbot_sog"
    splats = load_splats(folder)
    assert (len(splats), splats.degree) == (31_000, 2)
    assert_same(load_splats(folder / "meta.json"), splats)
    bundle = shutil.move(shutil.make_archive(tmp_path / "playbot", "zip", folder), tmp_path / "playbot.sog")
    assert_same(load_splats(bundle), splats)


@pytest.mark.parametrize("flag", [{"model": "antialiased"}, {"antialias": True}, {"model": "2dgs", "antialias": False}])
def test_sog_names_its_mode(samples, tmp_path, gsply, flag):
    folder = shutil.copytree(samples / "splats/playbot_sog", tmp_path / "scene", copy_function=shutil.copyfile)
    (folder / "meta.json").write_text(json.dumps(json.loads((folder / "meta.json").read_text()) | flag))
    assert load_splats(folder).antialiased is (len(flag) == 1)


def test_a_later_sog_is_refused(tmp_path, gsply):
    (tmp_path / "meta.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(ValueError, match="it is SOG version 3"):
        load_splats(tmp_path)


def test_a_short_sog_codebook_is_refused(tmp_path, gsply):
    (tmp_path / "meta.json").write_text(json.dumps({"version": 2, "count": 1, "scales": {"codebook": [0]}}))
    with pytest.raises(ValueError, match="1 entries"):
        load_splats(tmp_path)


def test_splats_select_and_check_their_shapes(rng):
    splats = scene(rng)
    assert np.array_equal(splats[splats.opacities > 0.5].means, splats.means[splats.opacities > 0.5])
    assert repr(splats[3]) == "<Splats: 1 with harmonics of degree 1>"
    assert_same(splats.to_device(), splats)
    for name, wrong in ("sh", np.zeros((9, 3))), ("sh", np.zeros((9, 5, 3))), ("quats", np.zeros((8, 4))):
        with pytest.raises(ValueError, match=f"{name} has shape"):
            Splats(**vars(splats) | {name: wrong})


def test_splats_are_framed_by_their_means_and_are_no_array(rng):
    splats = scene(rng)
    assert np.array_equal(vkkit.Camera.frame(splats).view_proj, vkkit.Camera.frame(splats.means).view_proj)
    with pytest.raises(TypeError):
        np.asarray(splats)


def test_a_field_can_be_changed_in_place_but_not_replaced(rng):
    splats, mesh = scene(rng), vkkit.Mesh(np.zeros((3, 3)), np.uint32([[0, 1, 2]]))
    means = splats.means.copy()
    splats.means += 1
    mesh.vertices -= 2
    assert np.array_equal(splats.means, means + 1)
    assert (mesh.vertices == -2).all()
    with pytest.raises(AttributeError, match="cannot assign"):
        splats.means = means
