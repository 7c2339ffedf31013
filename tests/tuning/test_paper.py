"""Metrics, ceilings, sweeps over sizes, baselines and the environment."""

import json
import sys
import time
import types

import numpy as np
import pytest
from tuning.toys import OFF_BY_ONE, X, doubler

import vkkit
from vkkit.runtime.vulkan import cooperative
from vkkit.runtime.vulkan.pipeline import Pipeline
from vkkit.tuning import timing
from vkkit.tuning.workload import Candidate


def test_a_stages_metrics_its_statistics_and_the_environment_are_stored(tmp_path, device, monkeypatch):
    monkeypatch.setattr(Pipeline, "statistics", lambda self: {"Register Count": self.local_size[0] // 2, "Other": 99})
    stage = doubler(flops=lambda x: 3 * x.size, metrics={"odd/s": lambda x: np.sum(x % 2)})
    vkkit.tune(stage, X, store=tmp_path / "sweep.jsonl", samples=1)
    sweep = vkkit.load_sweep(tmp_path / "sweep.jsonl")
    assert sweep.metrics == ["time", "items/s", "GB/s", "copy", "FLOP/s", "odd/s", "registers", "shared memory"]
    for row in sweep.table():
        assert (row["FLOP/s"], row["odd/s"]) == pytest.approx((3000 / row["median"], 500 / row["median"]))
        assert (row["registers"], row["shared_memory"]) == (row["local_size"] // 2, 0)
    assert list(sweep.peak_flops) == ["float32"]
    assert sweep.environment == json.loads(json.dumps(vkkit.environment()))
    assert all(sweep.environment.values())
    assert (sweep.environment["driver"], sweep.environment["vulkan"][:2]) == (device.driver, "1.")
    assert "GFLOP/s" in repr(vkkit.measure(stage, X, samples=1))


def test_bad_metrics():
    with pytest.raises(TypeError, match="function of the stage's arguments"):
        doubler(flops=2000)
    with pytest.raises(ValueError, match="number from 0 up"):
        vkkit.tune(doubler(flops=lambda x: x), X)
    sweep = vkkit.tune(doubler(), X, samples=1)
    for draw in sweep.roofline, lambda: sweep.heatmap(metric="FLOP/s"):
        with pytest.raises(ValueError, match="flops="):
            draw()


@pytest.mark.parametrize(("a", "b"), [((3, 5), (5, 7)), ((5,), (5,)), ((4, 1, 3, 5), (2, 5, 7)), ((5,), (2, 5, 7))])
def test_matmul_counts_two_operations_for_each_term(a, b):
    assert vkkit.matmul.metrics["FLOP/s"](np.ones(a), np.ones(b)) == 2 * np.sum(np.ones(a) @ np.ones(b))


@pytest.mark.parametrize("kind", ["float32", "float16 matrices"])
def test_a_ceilings_kernel_does_the_operations_that_are_counted(device, kind):
    """With factors of one, each multiply-add raises the total by one."""
    if kind != "float32" and not cooperative.fragments(device):
        pytest.skip("no cooperative matrices")
    sinks = [vkkit.empty(512), vkkit.empty(512)]
    counts = [timing.issue_arithmetic(kind, sink, steps) for sink, steps in zip(sinks, (0, 8), strict=True)]
    assert counts == [0, 2 * (sinks[1].numpy() - sinks[0].numpy()).sum(dtype=np.float64)]


def test_each_size_keeps_its_own_winner(tmp_path, monkeypatch):
    def timer(candidate):  # the best size of workgroup is a tenth of the input
        seconds = 1.0 + abs(candidate.result.config["local_size"] - candidate.result.items / 10)
        return types.SimpleNamespace(sample=lambda: seconds)

    monkeypatch.setattr(Candidate, "timer", timer)
    monkeypatch.setattr(timing, "_RETRIES", 0)
    stage, path = doubler(), tmp_path / "sizes.jsonl"
    series = vkkit.tune(stage, X, sizes=[1000, 100, 300], store=path, samples=1)
    assert {size: best["local_size"] for size, best in series.best.items()} == {100: 32, 300: 32, 1000: 64}
    assert [row["problem_size"] for row in series.table()] == [100, 100, 300, 300, 1000, 1000]

    written = path.read_bytes()
    assert vkkit.tune(stage, lambda n: X[:n], sizes=series.sizes, store=path, samples=1).best == series.best
    assert (path.read_bytes(), vkkit.load_sweep(path, sizes=True).table()) == (written, series.table())

    assert [entry.size_bits for entry in series.apply()] == [6, 8, 9]
    assert [stage.resolve(stage.bind(X[:n]))["local_size"] for n in (70, 600)] == [32, 64]
    assert (len(vkkit.reset_tuned(series)), vkkit.tuned()) == (3, [])
    with pytest.warns(UserWarning, match="share a power of two"):
        (entry,) = vkkit.tune(stage, X, sizes=[300, 500], samples=1).apply()
    assert entry.config["local_size"] == 64


def test_sizes_at_which_nothing_is_ok_have_no_winner():
    series = vkkit.tune(doubler(), X, sizes=[50, 500], space={"FAULT": [OFF_BY_ONE]}, samples=1)
    assert (list(series.best), len(series.apply()), series[500].results[0].status) == ([50], 1, "wrong")
    assert "wrong" in [text.get_text() for text in series.figure().axes[0].texts]


def test_an_error_between_sizes_keeps_the_smaller_ones():
    with pytest.raises(KeyError) as caught:
        vkkit.tune(doubler(), lambda n: {10: X[:10]}[n], sizes=[10, 20], samples=1)
    assert list(caught.value.sweep.best) == [10]
    with pytest.raises(ValueError, match="2,000 rows") as caught:
        vkkit.tune(doubler(), X, sizes=[10, 2000])
    assert not hasattr(caught.value, "sweep")  # this one can be refused before any is swept


def test_a_function_that_is_partly_numpys_is_not_timed_by_its_part_on_the_device():
    double = doubler()
    entries = {"NumPy": lambda x: np.cumsum(x.copy()), "ours": lambda x: double(x).numpy(), "copy": lambda x: x.copy()}
    assert [row["clock"] for row in vkkit.compare(entries, X, samples=1).table()] == ["wall", "device", "device"]


def test_a_numpy_function_is_a_baseline_by_the_wall_clock():
    seen = []

    def in_place(x):
        if not isinstance(x, np.ndarray):
            raise TypeError("not NumPy's")
        seen.append(x[1])
        x *= 2
        time.sleep(0.002)

    entries = {"ours": doubler(flops=len), "theirs": in_place, "cumsum": np.cumsum, "broken": lambda x: 1 / 0}
    comparison = vkkit.compare(entries, X, samples=2)
    rows = {row["name"]: row for row in comparison.table()}
    assert [(row["status"], row["clock"]) for row in rows.values()] == [
        *(("ok", "device"), ("ok", "wall"), ("ok", "wall"), ("failed", "device"))
    ]
    assert (seen, rows["theirs"]["median"] >= 0.002) == ([1, 1, 1], True)
    assert rows["theirs"]["FLOP/s"] == pytest.approx(1000 / rows["theirs"]["median"])
    assert "theirs (wall clock, unchecked)" in repr(comparison)
    assert "theirs (wall clock, unchecked)" in [
        text.get_text() for text in comparison.figure("FLOP/s").legends[0].texts
    ]


def test_a_function_that_refuses_numpy_is_given_tensors(monkeypatch):
    class Tensor(types.SimpleNamespace):
        def to(self, place):
            return self

    cuda = types.SimpleNamespace(is_available=lambda: False)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(from_numpy=lambda x: Tensor(held=x), cuda=cuda))
    (found,) = vkkit.compare({"torch": lambda x: x.held.sum()}, X, samples=2).results["torch"]
    assert (found.status, found.wall_clock, len(found.times)) == ("ok", True, 2)
