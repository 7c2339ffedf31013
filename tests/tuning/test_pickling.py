import copy
import pickle

import numpy as np
import pytest
from helpers import with_device_length
from tuning.toys import DOUBLE, X, doubler

import vkkit
from vkkit.framework import pickling

CELL = """
import functools, numpy as np, vkkit

@functools.cache
def offset():
    return 3

table = vkkit.array(np.uint32([7, 8]))

@vkkit.stage(space={"depth": [0, 1]}, reference=lambda x: x)
def mine(x, *, config):
    return mine(x, config={"depth": 0}) if config["depth"] else table.numpy() + offset()
"""


def from_a_notebook(text=CELL, file="cell"):
    namespace = {"__name__": "__main__"}
    exec(compile(text, file, "exec"), namespace)
    return namespace["mine"]


def test_a_built_in_stage_goes_by_name_and_a_notebooks_with_all_that_it_uses():
    assert pickle.loads(pickle.dumps(vkkit.sort)) is vkkit.sort
    again = pickle.loads(pickle.dumps(from_a_notebook()))
    assert (again.name, again.space, again(X, config={"depth": 1}).tolist()) == ("mine", {"depth": [0, 1]}, [10, 11])


def test_a_copy_of_a_stage_is_another_stage_with_the_same_function():
    for stage in vkkit.sort, from_a_notebook():
        for twin in copy.copy(stage), copy.deepcopy(stage):
            assert (twin is stage, twin.function, twin.key) == (False, stage.function, stage.key)


def test_a_kernel_takes_its_files_along(tmp_path):
    (tmp_path / "body.glsl").write_text(DOUBLE)
    (tmp_path / "double.comp").write_text('#include "body.glsl"\n')
    (tmp_path / "double.spv").write_bytes(vkkit.kernel(DOUBLE).spirv())
    stages = doubler(tmp_path / "double.comp"), doubler(tmp_path / "double.spv", space={})
    data = pickle.dumps(stages)
    for path in [*tmp_path.glob("*.*")]:
        path.unlink()
    for stage in pickle.loads(data):
        assert vkkit.check(stage, X)


@pytest.mark.images
def test_arrays_keep_their_lengths_and_what_they_share_and_images_their_texels(rng):
    x, texels = vkkit.array(X), rng.random((3, 5, 4), np.float32)
    weights = vkkit.matmul.pack(texels[0])
    given = (
        x,
        x.reshape(10, 100),
        with_device_length(X[:5]),
        vkkit.empty(0),
        vkkit.image(texels, wrap="repeat"),
        weights,
    )
    whole, rows, short, empty, image, packed = pickle.loads(pickling.dumps(given))
    assert whole.storage is rows.storage is not x.storage
    assert (rows.numpy()[3, 4], short.capacity, short.numpy().tolist(), empty.size) == (304, 705, [0, 1, 2, 3, 4], 0)
    assert (image.wrap, image.numpy().tolist()) == ("repeat", texels.tolist())
    assert packed.texels(2, 4).numpy().tolist() == weights.texels(2, 4).numpy().tolist()


def test_a_view_keeps_its_place():
    x = vkkit.array(X)
    whole, view = pickle.loads(pickling.dumps((x, vkkit.Array(x.storage, (2,), x.dtype, start=400))))
    assert (view.storage, view.numpy().tolist()) == (whole.storage, [100, 101])


def test_a_fingerprint_follows_the_code_but_not_where_it_was_written():
    first = pickling.fingerprint(from_a_notebook())
    assert pickling.fingerprint(from_a_notebook(f"# a comment\n{CELL}", "another file")) == first
    for old, new in ("return 3", "return 4"), ("[7, 8]", "[7, 9]"), ("x: x", "x: -x"):
        assert pickling.fingerprint(from_a_notebook(CELL.replace(old, new))) != first


def test_a_fingerprint_follows_classes_and_sets_but_not_their_ids_or_order():
    def of(value, members):
        cell = (
            f"{CELL.replace('+ offset()', '+ Own.n + len(kinds)')}class Own:\n    n = {value}\nkinds = set({members})"
        )
        return pickling.fingerprint(from_a_notebook(cell))

    assert of(1, [0, 8]) == of(1, [8, 0]) not in (of(2, [0, 8]), of(1, [0, 9]))


def test_a_sweep_is_pickled_without_its_stage_and_input():
    sweep = vkkit.tune(doubler(), vkkit.array(X), samples=1)
    again = pickle.loads(pickle.dumps(sweep))
    assert (again.table(), again.environment, again.request) == (sweep.table(), vkkit.environment(), None)
