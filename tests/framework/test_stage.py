import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import checked, run_python

import vkkit
from vkkit.framework import checking, tuned


@vkkit.stage(
    space={"size": [1, 2]},
    variants={"plain": {}, "fancy": {"depth": [3, 4]}},
    default={"extra": 7},
)
def echo(x, *, config):
    return config


@vkkit.stage(reference=lambda x: np.cumsum(np.sort(x)))
def sorted_sums(x, *, config):
    assert isinstance(x, vkkit.Array)
    assert config == {}
    return vkkit.scan(vkkit.sort(x))


@vkkit.stage()
def outer(x, *, config):
    return echo(x, config={"size": 5})


def apply(stage, x, config):
    tuned.update({stage.problem(stage.bind(x)): config})


def test_a_users_stage_chains_and_checks():
    assert checked(sorted_sums, [3, 1, 2]).tolist() == [1, 3, 6]


def test_configs_are_made_whole():
    assert echo([0]) == {"variant": "plain", "size": 1, "extra": 7}
    assert echo([0], config={"depth": np.int64(9)}) == {"variant": "fancy", "size": 1, "depth": 9, "extra": 7}


def test_each_variant_has_its_own_grid():
    assert echo.space == {"variant": ["plain"], "size": [1, 2]}
    assert len(echo.search.configs()) == 2 + 4
    assert echo.search.configs({"variant": ["plain", "fancy"], "depth": [1, 2]}) == [
        {"variant": "plain"},
        {"variant": "fancy", "depth": 1},
        {"variant": "fancy", "depth": 2},
    ]


@pytest.mark.parametrize(
    ("config", "error", "message"),
    [
        ({"sise": 1}, ValueError, "Did you mean 'size'"),
        ({"variant": "plain", "depth": 1}, ValueError, r"\(plain\) has no config key 'depth'"),
        ({"size": 0}, ValueError, "at least 1"),
        ({"size": "2"}, TypeError, "whole number"),
        ({"srot.items": 2}, ValueError, "reaches no stage"),
        ([1], TypeError, "config is a dict"),
    ],
)
def test_wrong_configs(config, error, message):
    with pytest.raises(error, match=message):
        echo([0], config=config)


def test_dotted_keys_win_over_what_the_caller_passes():
    assert outer([0])["size"] == 5
    assert outer([0], config={"echo.size": 6, "echo.depth": 1}).items() >= {"size": 6, "variant": "fancy"}.items()


def test_an_applied_config_is_keyed_on_type_and_size_and_inherited():
    apply(echo, np.zeros(100, np.int32), {"variant": "fancy", "depth": 8})
    assert echo(np.zeros(64, np.int32))["depth"] == outer(np.zeros(127, np.int32))["depth"] == 8
    assert echo(np.zeros(128, np.int32))["variant"] == echo(np.zeros(100, np.int64))["variant"] == "plain"
    assert echo(np.zeros(100, np.int32), config={"variant": "plain"}) == echo([0])


def test_an_applied_config_that_no_longer_fits_is_passed_over():
    apply(echo, [0], {"gone": 1})
    assert echo([0])["size"] == 1


@pytest.mark.parametrize("contents", ["{not json", "[]", json.dumps({"format": 99})])
def test_unreadable_defaults_are_reported_and_never_overwritten(contents):
    path = Path(os.environ["VKKIT_CONFIG_DIR"], "tuned.json")
    path.parent.mkdir()
    path.write_text(contents)
    with pytest.warns(UserWarning, match="built-in defaults"):
        assert echo([0])["size"] == 1
    with pytest.raises(vkkit.Error, match=r"tuned\.json"):
        apply(echo, [0], {"size": 2})
    assert path.read_text() == contents


def test_format_1_of_the_defaults_still_opens(device):
    entry = {"device": device.name, "stage": "echo", "dtypes": ["int64"], "size_bits": 1, "config": {"size": 9}}
    path = Path(os.environ["VKKIT_CONFIG_DIR"], "tuned.json")
    path.parent.mkdir()
    path.write_text(json.dumps({"format": 1, "tuned": [entry]}))
    assert echo([0, 0, 0])["size"] == 9


def test_a_mismatch_names_the_first_wrong_element():
    with pytest.raises(checking.Mismatch, match=r"result\[1, 0\] is 9, but should be 3\. 2 of 4") as caught:
        checking.compare(np.array([[1, 2], [9, 9]]), np.array([[1, 2], [3, 4]]))
    assert caught.value.index == (1, 0)


def test_floats_have_a_tolerance_but_poison_never_passes():
    expected = np.array([1, 1e6, np.nan, np.inf])
    checking.compare(np.float32([1.00001, 1e6 + 10, np.nan, np.inf]), expected)
    for wrong in (
        [np.nan, 1e6, np.nan, np.inf],
        [1, 1e6, 0, np.inf],
        [1, 1e6, np.nan, 1e38],
        [1, 1.01e6, np.nan, np.inf],
    ):
        with pytest.raises(checking.Mismatch):
            checking.compare(np.float32(wrong), expected)


def test_a_check_may_ask_for_arguments():
    @vkkit.stage(check=lambda result, expected, x: result[-1] == x.sum())
    def sums(x, exclusive, *, config):
        return vkkit.scan(x, exclusive=exclusive)

    checked(sums, [1, 2], False)
    with pytest.raises(checking.Mismatch, match="returned False"):
        checked(sums, [1, 2], True)


def test_a_stage_needs_a_config_parameter():
    with pytest.raises(TypeError, match=r"\*, config"):
        vkkit.stage()(lambda x: x)


def test_lists_and_dicts_of_arrays_are_checked():
    @vkkit.stage(reference=lambda x: {"sums": [np.cumsum(x), x.sum()]})
    def sums(x, *, config):
        return {"sums": [vkkit.scan(x), vkkit.reduce(x)]}

    assert checked(sums, [1, 2])["sums"][1] == 3


def test_an_applied_tuple_stays_a_tuple():
    @vkkit.stage(space={"tile": [(1, 1)]})
    def tiled(x, *, config):
        return config

    apply(tiled, [0], {"tile": (8, 8)})
    assert tiled([0]) == {"tile": (8, 8)}


def test_a_namesake_does_not_take_over_a_built_ins_default():
    @vkkit.stage(space={"local_size": [20]}, reference=np.cumsum)
    def scan(x, *, config):
        return vkkit.scan(x)

    vkkit.tune(scan, [1, 2]).apply()
    assert vkkit.scan([1, 2]).numpy().tolist() == [1, 3]
    assert (len(vkkit.reset_tuned(vkkit.scan)), len(vkkit.reset_tuned(scan))) == (0, 1)


def test_processes_share_the_defaults_and_the_shader_cache(tmp_path):
    code = """if True:
        import os, vkkit
        from vkkit.framework import tuned
        assert vkkit.scan([1, 2]).numpy().tolist() == [1, 3]
        for bits in range(20):
            tuned.update({tuned.Problem("any", str(os.getpid()), (), bits): {"size": bits}})"""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: run_python(code, VKKIT_CACHE_DIR=str(tmp_path / "cache")), range(2)))
    assert len(vkkit.tuned()) == 40


@pytest.mark.parametrize("family", ["scan", "reduce"])
def test_a_stage_can_borrow_rules_that_test_facts_it_lacks(family):
    @vkkit.stage(space={"local_size": [1], "items": [1]}, family=family)
    def mine(x, *, config):
        return config["local_size"]

    assert mine(np.ones(3)) in (64, 256)
