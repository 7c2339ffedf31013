import copy
import dataclasses
import errno
import os
import pickle
import struct
from dataclasses import replace

import numpy as np
import pytest
from scene.splat_helpers import assert_moved, assert_same, scene

import vkkit
from vkkit import Splats, load_splats
from vkkit.framework import trees
from vkkit.scene.splat_math import SH_C0, rotations
from vkkit.scene.splats import activated

FIELDS = ["means", "scales", "quats", "opacities", "sh"]
SUFFIXES = [".ply", ".splat", ".spz"]


@pytest.mark.parametrize("antialiased", [False, True])
def test_the_mode_follows_a_scene_and_is_no_field(rng, antialiased):
    splats = scene(rng, antialiased=antialiased)
    assert list(vars(splats)) == [one.name for one in dataclasses.fields(splats)] == FIELDS
    assert ("antialiased" in repr(splats)) is antialiased
    device = splats.to_device()
    splats.means += 0
    for other in [
        *(splats[:], splats.transform(np.eye(4)), replace(splats, sh=splats.sh), device.to_host()),
        *(pickle.loads(pickle.dumps(splats)), copy.deepcopy(splats), trees.to_host(device)),
    ]:
        assert isinstance(other.means, np.ndarray)
        assert_same(other, splats)
    assert replace(splats, antialiased=not antialiased).antialiased is not antialiased
    with pytest.raises(AttributeError, match="cannot assign"):
        splats.antialiased = not antialiased


def test_a_subclass_keeps_its_own_post_init(rng):
    class Faint(Splats):
        def __post_init__(self):
            super().__post_init__()
            self.opacities[:] = 0.25

    assert Faint(**vars(scene(rng))).opacities.tolist() == [0.25] * 9


def test_to_host_keeps_the_rows_that_were_chosen_on_the_device(rng):
    splats, keep = scene(rng), rng.random(9) < 0.5
    count = vkkit.array(np.uint32(keep.sum()))
    chosen = Splats(*(values.with_count(count) for values in vars(splats.to_device()).values()))
    assert_same(chosen.to_host(), splats[: keep.sum()])
    assert_same(chosen.transform(np.eye(4)).to_host(), splats[: keep.sum()])


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_transform(rng, degree):
    splats = scene(rng, degree=degree)
    before = copy.deepcopy(splats)
    for quat in [*np.eye(4), (0, 1, -1, 0), *rng.normal(size=(4, 4))]:  # half turns are the hard ones
        matrix = np.eye(4)
        matrix[:3] = np.c_[rng.lognormal(0, 3) * rotations(np.array([quat]))[0], rng.normal(size=3)]
        moved = splats.transform(matrix)
        assert_moved(moved, splats, matrix[:3, :3], matrix[:3, 3])
    assert not any(np.shares_memory(getattr(moved, name), getattr(splats, name)) for name in FIELDS)
    assert_same(splats, before, 0)
    assert splats[:0].transform(matrix).sh.shape == (0, *splats.sh.shape[1:])


def test_a_scene_on_the_device_is_transformed_into_one(rng):
    splats, matrix = (
        scene(rng, antialiased=True),
        [[0.707, -0.707, 0, 1], [0.707, 0.707, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]],
    )
    moved = splats.to_device().transform(matrix)
    assert all(isinstance(values, vkkit.Array) for values in vars(moved).values())
    assert_same(moved.to_host(), splats.transform(matrix))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(3), "4 × 4"),
        (np.diag([1, 2, 1, 1]), "scales by 2, 1, 1"),
        (np.diag([0, 0, 0, 1]), "above 0"),
        (np.eye(4) + 0.1 * np.eye(4, k=1), "no shear"),
        (np.diag([1, -1, 1, 1]), "mirror"),
        (np.eye(4) + np.eye(4, k=-3), "transposed"),
        (np.diag([1, np.nan, 1, 1]), "NaN"),
    ],
)
def test_other_matrices_are_refused(rng, matrix, message):
    with pytest.raises(ValueError, match=message):
        scene(rng).transform(matrix)


def saved(splats, path):
    splats.save(path)
    return load_splats(path)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("n", [0, 1, 4100])
def test_a_saved_scene_loads_back(rng, tmp_path, degree, n):
    splats = scene(rng, n, degree, antialiased=degree % 2)
    assert_same(saved(splats, tmp_path / "a.PLY"), splats, 5e-7)
    small = saved(splats, tmp_path / "a.spz")
    assert small.antialiased is splats.antialiased
    for name, step in {"means": 1e-6, "opacities": 1 / 255, "sh": 1 / 255 / 0.15}.items():
        np.testing.assert_allclose(getattr(small, name), getattr(splats, name), rtol=1e-6, atol=0.501 * step)
    np.testing.assert_allclose(np.log(small.scales), np.log(splats.scales), atol=1 / 32 + 1e-6)
    np.testing.assert_allclose(rotations(small.quats), rotations(splats.quats), atol=5e-3)


def test_a_splat_file_byte_by_byte(tmp_path):
    sh = (np.array([[[1, 0, 0.2]]]) - 0.5) / SH_C0
    Splats([[1, 2, 3]], [[0.5, 0.25, 2]], [[3, 0, -4, 0]], [0.4], sh).to_device().save(tmp_path / "a.splat")
    expected = struct.pack("<6f8B", 1, 2, 3, 0.5, 0.25, 2, 255, 0, 51, 102, 205, 128, 26, 128)
    assert (tmp_path / "a.splat").read_bytes() == expected


@pytest.mark.parametrize(("suffix", "axes", "tolerance"), [(".ply", (1, 1, 1), 1e-5), (".spz", (1, -1, -1), 0.07)])
def test_another_library_reads_what_is_saved(rng, tmp_path, suffix, axes, tolerance):
    gsply, splats = pytest.importorskip("gsply"), scene(rng, 50, 3, antialiased=True)
    splats.save(path := tmp_path / f"a{suffix}")
    data = (gsply.plyread if suffix == ".ply" else gsply.read_spz)(path)
    sh = np.concatenate([data.sh0[:, None], data.shN], axis=1)
    theirs = Splats(**activated(data.means, data.scales, data.quats, data.opacities, sh))
    assert_moved(theirs, splats, np.diag(axes), tolerance=tolerance)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_edge_values_are_drawn_as_before(rng, tmp_path, suffix):
    splats = scene(rng, 12, degree=0)
    splats.opacities[:2], splats.scales[2, 2], splats.scales[3, 0], splats.quats[4] = (0, 1), 0, -1, (0, 0, 0, 7)
    splats.means[5, 0], splats.scales[6, 1], splats.quats[7], splats.opacities[8] = np.nan, np.inf, 0, np.inf
    splats.sh[9, 0, 0] = np.nan
    back, camera = saved(splats, tmp_path / f"a{suffix}"), vkkit.Camera.look_at((0, 0, -9), width=24, height=16)
    assert back.opacities[:2] == pytest.approx([0, 1], abs=1e-30)
    assert back.scales[2, 2] < 1e-4
    draw = vkkit.render_splats.reference
    assert draw(back, camera)[0] == pytest.approx(draw(splats, camera)[0], abs=0.03)
    assert not draw(back[5:10], camera)[1].any()
    splats[:5].save(tmp_path / "finite.ply")
    assert np.isfinite(np.frombuffer((tmp_path / "finite.ply").read_bytes().partition(b"end_header\n")[2], "<f4")).all()


@pytest.mark.parametrize(
    ("suffix", "field", "value", "message"),
    [
        (".ply", "opacities", 2, "1 of 9 splats have opacities outside"),
        (".splat", "sh", 0.1, "no harmonics above degree 0"),
        (".splat", "sh", 3, "1 of 9 splats have colours"),
        (".spz", "sh", 2, "1 of 9 splats have harmonics"),
        (".spz", "sh", 4, "1 of 9 splats have colours"),
        (".spz", "scales", 1e-6, "1 of 9 splats have scales"),
        (".spz", "scales", 1e3, "1 of 9 splats have scales"),
        (".spz", "means", 3e6, "steps of 0.5"),
    ],
)
def test_losses_are_warned_of(rng, tmp_path, suffix, field, value, message):
    splats = scene(rng)
    getattr(splats, field)[0] = value
    with pytest.warns(UserWarning, match=message) as caught:
        assert saved(splats, tmp_path / f"a{suffix}").means == pytest.approx(splats.means, abs=0.25)
    assert [one.filename for one in caught] == [__file__]


def test_a_splat_file_cannot_keep_the_mode(rng, tmp_path):
    with pytest.warns(UserWarning, match="antialiased=True"):
        assert not saved(scene(rng, degree=0, antialiased=True), tmp_path / "a.splat").antialiased


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(rng, tmp_path, monkeypatch, suffix, failure):
    def fail(_):
        raise failure

    (path := tmp_path / f"a{suffix}").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        scene(rng, degree=0).save(path)
    assert {one: one.read_bytes() for one in tmp_path.iterdir()} == {path: b"old"}


def test_what_cannot_be_saved(rng, tmp_path):
    splats = scene(rng)
    (tmp_path / "a.spz").write_bytes(b"old")
    (tmp_path / "folder.ply").mkdir()
    with pytest.raises(ValueError, match=r"a\.spz: .*reaches 1e\+07"):
        replace(splats, means=np.full((9, 3), 1e7)).save(tmp_path / "a.spz")
    with pytest.raises(ValueError, match=r"must end in \.ply"):
        splats.save(tmp_path / "a.sog")
    for name, error in ("absent/a.ply", FileNotFoundError), ("folder.ply", IsADirectoryError):
        with pytest.raises(error, match=name):
            splats.save(tmp_path / name)
    assert sorted(one.name for one in tmp_path.iterdir()) == ["a.spz", "folder.ply"]
    assert (tmp_path / "a.spz").read_bytes() == b"old"


def test_saving_keeps_a_link_and_the_files_permissions(rng, tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link.ply").symlink_to(target)
    scene(rng).save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777, len(load_splats(target))) == (True, 0o600, 9)
