import gzip
import struct
import sys

import numpy as np
import pytest
from scene.splat_helpers import assert_moved, assert_same, scene, survivors

import vkkit
from vkkit import Splats, load_splats

AXES, ORBIT = 0xADBE0003, 0xADBE0002
POINTS = {"R": (1, 0, 0), "L": (-1, 0, 0), "D": (0, 1, 0), "U": (0, -1, 0), "F": (0, 0, 1), "B": (0, 0, -1)}


def record(kind, *words):
    return struct.pack(f"<II{len(words)}I", kind, 4 * len(words), *words)


def spz(version=4, degree=1, flags=0, records=b"", n=1):
    """One splat at (1, -2, 3.5), n times. Its rotation is (x, y, z, w) = (0.6, 0, 0, 0.8), as nearly as can be."""
    fixed = b"".join(value.to_bytes(3, "little", signed=True) for value in (256, -512, 896))
    position = struct.pack("<3e", 1, -2, 3.5) if version == 1 else fixed
    rotation = bytes([204, 127, 128]) if version < 3 else struct.pack("<I", 3 << 30 | 434 << 20)
    rest = bytes(range(100, 100 + 3 * degree * (degree + 2)))
    streams = [n * one for one in (position, b"\x66", bytes([255, 0, 51]), bytes([160, 144, 176]), rotation, rest)]
    header = struct.pack("<4sIIBBB", b"NGSP", version, n, degree, 8, flags | 2 * bool(records))
    if version < 4:
        return gzip.compress(header + b"\0" + b"".join(streams) + records)
    packed = [(pytest.importorskip("zstandard").compress(one), len(one)) for one in streams if one]
    header += struct.pack("<BI12x", len(packed), 32 + len(records)) + records
    return b"".join(
        [header, *(struct.pack("<QQ", len(one), size) for one, size in packed), *(one for one, _ in packed)]
    )


def stored(degree=1, antialiased=False):
    rest = (np.arange(100, 100 + 3 * degree * (degree + 2)) - 128) / 128
    sh = np.r_[np.array([0.5, -0.5, -0.3]) / 0.15, rest].reshape(1, -1, 3)
    return Splats([[1, -2, 3.5]], np.exp([[0, -1, 1]]), [[0.8, 0.6, 0, 0]], [0.4], sh, antialiased)


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "scene.spz").write_bytes(data)
        return load_splats(tmp_path / "scene.spz")

    return load


def test_one_that_a_download_unzipped_or_renamed(load, tmp_path):
    wanted = load(spz(3))
    assert_same(load(gzip.decompress(spz(3))), wanted)
    (tmp_path / "scene.splat").write_bytes(spz(3))
    assert_same(load_splats(tmp_path / "scene.splat"), wanted)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_each_version_and_degree(load, version, degree):
    splats = load(spz(version, degree, flags=degree % 2, records=record(AXES, 6)))
    assert_same(splats, stored(degree, antialiased=degree % 2), 5e-3)
    assert_moved(load(spz(version, degree)), splats, np.diag([1, -1, -1]))
    assert load(spz(version, degree, n=0)).sh.shape == (0, (degree + 1) ** 2, 3)


@pytest.mark.parametrize("number", range(16))
def test_each_coordinate_system(load, number, recwarn):
    x, upright, depth = "LR"[number & 1], "DU"[number >> 1 & 1], ("BF" if number < 8 else "FB")[number >> 2 & 1]
    name = x + (upright + depth if number < 8 else depth + upright)
    splats = load(spz(4, 3, records=record(ORBIT, 0, 0, 0) + record(AXES, number + 1)))
    assert_moved(splats, stored(3), np.transpose([POINTS[letter] for letter in name]), tolerance=5e-3)
    assert len(recwarn) == (name in ("LFD", "RFD", "LBU", "RBU"))


@pytest.mark.parametrize("version", [3, 4])
def test_what_is_skipped_is_warned_of(load, version):
    with pytest.warns(UserWarning, match="above degree 3"):
        assert_same(load(spz(version, 4)), load(spz(version, 3)))
    with pytest.warns(UserWarning, match="extension was skipped .0x12340001"):
        assert_same(load(spz(version, records=record(0x12340001, 7, 7) + record(AXES, 6))), stored(), 5e-3)
    with pytest.warns(UserWarning, match="names no axes"):
        assert_same(load(spz(version, records=record(AXES, 0))), load(spz(version)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: spz(5), "version 5"),
        (lambda: spz(3, degree=5), "degree 5"),
        (lambda: spz(3)[:-1], "truncated"),
        (lambda: spz(3)[:-8] + bytes(8), "CRC"),
        (lambda: spz(4)[:-1], "truncated"),
        (lambda: spz(4)[:18], "truncated"),
        (lambda: spz(4, records=record(AXES, 17)), "number 17"),
        (lambda: spz(3, records=record(AXES, 6)[:-1]), "extension records"),
        (lambda: spz(4, records=record(AXES)), "extension records"),
        (lambda: gzip.compress(b"NGSP\2\0\0\0\xff\xff\xff\xff\3\x0c\0\0"), "truncated"),
        (lambda: gzip.compress(bytes(99)), "not SPZ"),
    ],
)
def test_errors_say_which(load, make, message):
    with pytest.raises(ValueError, match=f"scene.spz: .*{message}"):
        load(make())


def test_a_damaged_file_loads_or_raises_value_error(rng, tmp_path):
    old, new = (spz(version, records=record(AXES, 6), n=2) for version in (3, 4))
    for clean, pack in (gzip.decompress(old), gzip.compress), (old, bytes), (new, bytes):
        assert 0 < survivors(rng, tmp_path / "scene.spz", clean, pack) < 200


def test_only_version_4_needs_the_extra(load, monkeypatch):
    new = spz(4)
    for name in "zstandard", "gsply":
        monkeypatch.setitem(sys.modules, name, None)
    assert len(load(spz(3))) == 1
    with pytest.raises(vkkit.Error, match=r"vkkit\[formats\]"):
        load(new)


@pytest.mark.parametrize("version", [3, 4])
def test_what_another_library_writes(rng, tmp_path, version):
    gsply, splats = pytest.importorskip("gsply"), scene(rng, 50, degree=3)
    logits = np.log(splats.opacities / (1 - splats.opacities))
    parts = splats.means, np.log(splats.scales), splats.quats, logits, splats.sh[:, 0].copy(), splats.sh[:, 1:].copy()
    gsply.write_spz(tmp_path / "scene.spz", gsply.GSData.from_arrays(*parts, format="ply"), version=version)
    assert_moved(load_splats(tmp_path / "scene.spz"), splats, np.diag([1, -1, -1]), tolerance=0.07)


def test_a_real_file_of_version_2(samples):
    splats = load_splats(samples / "splats/minimal-v2.spz")
    assert splats.means.tolist() == [[-1, 0, 1], [0, 0, 1], [-1, 0, 0], [0, 0, 0]]
    assert splats.scales == pytest.approx(0.1, abs=0.002)
    assert splats.quats[:, 0] == pytest.approx(1, abs=1e-4)
    assert splats.opacities == pytest.approx(0.9, abs=0.002)
