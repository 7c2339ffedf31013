from pathlib import Path

import numpy as np
import pytest
from tuning.toys import made_up, product

import vkkit
from vkkit.tuning.search import Search, replay

RECORDED = sorted(Path(__file__).parents[2].glob("data/sweeps/*.jsonl"))


def behind(sweep, guided):
    return np.mean([replay(sweep, 40, seed, guided)[-1] for seed in range(10)]) - 1


def test_it_beats_random_sampling_on_the_recorded_sweep():
    (sweep,) = (vkkit.load_sweep(path) for path in RECORDED if path.stem == "sort-large")
    assert behind(sweep, guided=True) < behind(sweep, guided=False) / 2


def test_it_copes_with_variants_and_configs_that_fail():
    def outcome(config):
        if config["a"] * config["b"] > 60:
            return "unsupported"
        return 1 + 0.1 * abs(config["a"] - 9) + 0.2 * abs(config["b"] - 4) + (config.get("c") != "y")

    sizes = {"a": range(1, 16), "b": range(1, 12)}
    sweep = made_up(product(variant=["p"], **sizes) + product(variant=["q"], **sizes, c=["x", "y", None]), outcome)
    assert behind(sweep, guided=True) < behind(sweep, guided=False) / 2


@pytest.mark.parametrize("seconds", [1.0, 0.0, np.nan])
def test_it_tries_each_config_once(seconds):
    search, tried = Search(product(a=range(6), b="wxyz"), {"a": range(6), "b": "wxyz"}, 0), []
    while batch := search.suggest(dict.fromkeys(tried, seconds)):
        tried += batch
    assert sorted(tried) == list(range(24))


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_recorded_sweeps_are_whole_and_checked(path):
    sweep = vkkit.load_sweep(path)
    assert (sweep.pending, sweep.checked, sweep.software) == ([], True, False)
    assert {result.status for result in sweep.results} <= {"ok", "unsupported"}
