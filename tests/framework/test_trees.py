import collections
import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pytest

import vkkit
from vkkit.framework import trees, tuned


class Named(NamedTuple):
    x: Any
    note: str = "kept"


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    x: Any


@dataclasses.dataclass
class Derived:
    x: Any

    def __post_init__(self):
        self.alias = self.x


BOXES = {
    "tuple": lambda x: (x,),
    "named tuple": Named,
    "list": lambda x: [x],
    "list after a number": lambda x: [3, x],
    "dict": lambda x: {"x": x},
    "ordered dict": lambda x: collections.OrderedDict(x=x),
    "slots": Slotted,
    "derived": Derived,
    "deep": lambda x: {"a": [Slotted((None, [Named(x)]))]},
}
INCREMENT = "layout(binding = 0) buffer X { uint x[]; }; void main() { x[gl_WorkGroupID.x] += 1u; }"
boxes = pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)


def inside(tree):
    return trees.leaves(tree, (vkkit.Array, np.ndarray))[-1]


@pytest.fixture(scope="module")
def bump():
    kernel = vkkit.kernel(INCREMENT)

    @vkkit.stage(space={"k": [1, 2]}, reference=lambda tree: trees.map_leaves(lambda x: x + 1, tree, np.ndarray))
    def bump(tree, *, config):
        kernel(x=inside(tree), groups=inside(tree).capacity)
        return tree

    return bump


@boxes
def test_a_tree_is_rebuilt_as_it_was(box):
    leaves, structure = trees.flatten(box(np.zeros(1)))
    rebuilt = trees.rebuild(structure, ["new" if isinstance(leaf, np.ndarray) else leaf for leaf in leaves])
    assert (type(rebuilt), rebuilt) == (type(box("new")), box("new"))


def test_data_and_cycles_are_leaves():
    cycle = {"x": np.zeros(1)}
    cycle["self"] = cycle
    assert len(trees.leaves(cycle)) == 2
    for data in [], [1, 2.0], [[1], [2]], [(1, 2)], ["a", None]:
        assert trees.leaves({"data": data}) == [data]


@boxes
def test_a_call_gets_the_callers_own_arrays(bump, box):
    x = vkkit.zeros(4, np.uint32)
    with vkkit.record():  # which allows no trip to the host
        bump(box(x))
    assert x.numpy().tolist() == [1] * 4


@boxes
def test_checking_and_tuning_work_on_copies_and_see_every_array(bump, box):
    x = vkkit.zeros(40, np.uint32)
    assert vkkit.check(bump, box(x))
    assert vkkit.measure(bump, box(x), samples=1).items == 40
    sweep = vkkit.tune(bump, box(x), samples=1)
    assert [result.status for result in sweep.results] == ["ok", "ok"]
    assert (set(sweep.problem["dtypes"]), sweep.problem["size_bits"]) == ({"uint32"}, 5)
    assert not x.numpy().any()
    x.write(np.arange(40))
    assert vkkit.tune(bump, box(x), samples=1).problem["hash"] != sweep.problem["hash"]


@boxes
def test_a_wrong_result_is_seen_in_any_container(box):
    stage = vkkit.stage(reference=lambda x: box(x + 1))(lambda x, *, config: box(x.copy()))
    assert vkkit.check(stage, [1, 2]).index == (0,)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_scene_is_left_as_it_was_by_the_stage_and_by_its_reference(on_device):
    halve = vkkit.kernel("layout(binding = 0) buffer X { float x[]; }; void main() { x[gl_WorkGroupID.x] *= 0.5; }")

    def on_host(splats):
        splats.opacities *= 0.5
        return splats.opacities

    @vkkit.stage(reference=on_host)
    def fade(splats, *, config):
        if not on_device:
            return vkkit.array(on_host(splats))
        halve(x=splats.opacities, groups=3)
        return splats.opacities

    splats = vkkit.Splats(np.eye(3), np.eye(3), np.ones((3, 4)), np.ones(3), np.ones((3, 1, 3)))
    splats = splats.to_device() if on_device else splats
    assert vkkit.check(fade, splats)
    assert np.asarray(splats.opacities).tolist() == [1, 1, 1]
    assert fade.problem(fade.bind(splats))[2:] == (("float32",) * 5, 3)


def test_which_lists_are_one_array():
    given = vkkit.stage()(lambda x, *, config: x)
    row, x = np.float32([1, 2]), vkkit.array([1, 2])
    for data in [[1, 2], [3, 4]], [row, row]:
        assert given(data).shape == (2, 2)
    for several in [x, x], [row, x], [row, row[:1]]:
        assert [type(one) for one in given(several)] == [vkkit.Array] * 2


def test_host_values_in_other_containers_stay_on_the_host():
    given, camera = vkkit.stage()(lambda x, *, config: x), vkkit.Camera.look_at((0, 0, -1))
    for tree in camera, (np.eye(2), 3), {"matrix": np.eye(2)}:
        assert given(tree) is tree


def test_a_list_of_arrays_is_stacked_on_the_device_where_one_array_is_wanted():
    x = vkkit.array([1, 2, 3], np.uint8)
    with vkkit.record():
        sums = vkkit.scan([x, x])
    assert sums.numpy().tolist() == [1, 3, 6, 7, 9, 12]


def test_a_config_that_was_applied_before_dataclasses_counted_still_applies(device):
    @vkkit.stage(space={"k": [1]})
    def echo(x, box, *, config):
        return config["k"]

    tuned.update({tuned.Problem(device.name, "echo", ("int64",), 1): {"k": 7}})
    assert echo([1, 2], Slotted(vkkit.zeros(100))) == 7


def test_host_rows_of_one_shape_are_one_array_whatever_their_types():
    seen = vkkit.stage()(lambda x, *, config: x)
    assert seen([np.float32([1, 2]), [3, 4]]).numpy().tolist() == [[1, 2], [3, 4]]
    assert seen([np.array(1.5), 2]).numpy().tolist() == [1.5, 2]


@pytest.mark.parametrize("planned", [False, True])
def test_containers_with_no_array_reach_a_stage_as_they_are(planned):
    @dataclasses.dataclass(eq=False)
    class Mode:
        name: str

    mode, table = Mode("sum"), collections.defaultdict(int)

    @vkkit.stage(reference=lambda given: given[0], planned=planned)
    def looks(given, *, config):
        assert given[1] is mode
        assert given[2]["missing"] == 0
        return given[0].copy()

    x = vkkit.array([1, 2])
    assert looks((x, mode, table)).numpy().tolist() == [1, 2]
    assert vkkit.check(looks, (x, mode, table))
