"""Resuming from a file, and never being answered from a stale one."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from tuning.toys import DOUBLE, OFF_BY_ONE, UNCOMPILED, X, doubler

import vkkit
from vkkit.tuning import store
from vkkit.tuning.workload import Candidate

SPACE = {"local_size": [32, 64, 1 << 16], "FAULT": [0, OFF_BY_ONE, UNCOMPILED]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "sweep.jsonl"


@pytest.fixture
def timed(monkeypatch):
    """The configs that get as far as being timed."""
    configs, timer = [], Candidate.timer
    monkeypatch.setattr(Candidate, "timer", lambda self: configs.append(self.result.config) or timer(self))
    return configs


def contents(sweep):
    return {str(result.config): (result.status, result.reason, result.times) for result in sweep.results}


def test_running_again_measures_and_writes_nothing(path, timed):
    first = vkkit.tune(doubler(), X, space=SPACE, store=path)
    written, timed[:] = path.read_bytes(), []
    path.chmod(0o444)
    again = vkkit.tune(doubler(), vkkit.array(X), space=SPACE, store=str(path))
    assert contents(first) == contents(again) == contents(vkkit.load_sweep(path))
    assert (timed, path.read_bytes()) == ([], written)


def test_a_wider_grid_keeps_the_old_samples_and_a_narrower_one_is_the_latest(path):
    first = vkkit.tune(doubler(), X, space={"local_size": [32]}, store=path).results[0]
    wider = vkkit.tune(doubler(), X, space={"local_size": [64, 32]}, store=path)
    assert next(r for r in wider.results if r.config == first.config).times[: len(first.times)] == first.times
    vkkit.tune(doubler(), X, space={"local_size": [64]}, store=path)
    assert [vkkit.load_sweep(path, index).axes["local_size"] for index in (0, 1, -1)] == [[32], [64, 32], [64]]


def test_ctrl_c_keeps_the_finished_rounds(path, monkeypatch):
    append = store.append

    def interrupting(file, records):
        append(file, records)
        if file.read_text().count('"round"') == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(store, "append", interrupting)
        with pytest.raises(KeyboardInterrupt) as caught:
            vkkit.tune(doubler(), X, store=path)
    kept = vkkit.load_sweep(path)
    assert contents(kept) == contents(caught.value.sweep)
    assert [len(result.times) for result in kept.results] == [2, 2]
    for old, new in zip(kept.results, vkkit.tune(doubler(), X, store=path).results, strict=True):
        assert new.times[:2] == old.times
        assert len(new.times) >= 5


def test_another_process_resumes_after_one_that_died_in_mid_line(path, timed):
    code = f"""
import os, vkkit
from tuning.toys import X, doubler
from vkkit.tuning import store
append = store.append
def dying(file, records):
    append(file, records)
    if file.read_text().count('"round"') == 3:
        os.truncate(file, file.stat().st_size - 20)
        os._exit(9)
store.append = dying
vkkit.tune(doubler(), X, store={str(path)!r})
"""
    folders = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": folders}).returncode == 9
    before = vkkit.load_sweep(path).results[0].times
    resumed = vkkit.tune(doubler(), X, store=path)
    assert len(before) == 2
    assert resumed.results[0].times[:2] == before
    assert contents(vkkit.load_sweep(path)) == contents(resumed)


def test_a_config_that_lost_the_device_is_not_run_again(path, monkeypatch):
    def lose(self, collector, output):
        raise vkkit.DeviceLostError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(Candidate, "_run", lose)
        with pytest.raises(vkkit.DeviceLostError, match="local_size=32"):
            vkkit.tune(doubler(), X, store=path)
    assert [result.status for result in vkkit.tune(doubler(), X, store=path).results] == ["failed", "ok"]


def test_a_changed_include_is_measured_anew_and_the_old_results_stay(path, tmp_path, timed):
    include, file = tmp_path / "body.glsl", tmp_path / "double.comp"
    include.write_text(DOUBLE)
    file.write_text('#include "body.glsl"\n')
    stage = doubler(file)
    first = vkkit.tune(stage, X, store=path)
    include.write_text(DOUBLE.replace("factor * src", "3u * src"))
    assert {result.status for result in vkkit.tune(stage, X, store=path).results} == {"wrong"}
    assert contents(vkkit.load_sweep(path, 0)) == contents(first)
    include.write_text(DOUBLE)
    timed.clear()
    assert contents(vkkit.tune(stage, X, store=path)) == contents(first)
    assert not timed


CELL = """
import numpy as np, vkkit
settings, table = {"factor": 2}, vkkit.array(np.uint32([1, 2]))

def part(start):
    return vkkit.Array(same.storage, (1,), same.dtype, start=start)

same = vkkit.array(np.uint32([5, 5]))

@vkkit.stage(check=lambda result, expected: len(result) > 0)
def mine(x, note=0, *, config):
    y = vkkit.zeros(x.shape, x.dtype)
    table.copy()
    kernel(src=x.view("u4"), dst=y.view("u4"), n=x.size, factor=settings["factor"], threads=x.size)
    return y
"""


def run_cell(path, text=CELL, x=X, **arguments):
    namespace = {"kernel": vkkit.kernel(DOUBLE)}
    exec(text, namespace)
    assert vkkit.tune(namespace["mine"], x, store=path, samples=1, **arguments).results[0].status == "ok"


def test_times_are_kept_exactly_while_the_work_is_the_same(path, timed):
    run_cell(path)
    for old, new, same in [
        ("return y", "return y.reshape(-1)", True),
        ("> 0", "> 1", True),
        ('"factor": 2', '"factor": 3', False),
        ("[1, 2]", "[1, 3]", False),
        ("table.copy()", "part(0).copy()", False),
        ("table.copy()", "part(4).copy()", False),
        ("threads=x.size", "threads=x.size + 64", False),
    ]:
        timed.clear()
        run_cell(path, CELL.replace(old, new))
        assert (not timed) == same, new


def test_a_kernel_that_is_now_checked_is_measured_anew(path, timed):
    run_cell(path)
    timed.clear()
    run_cell(path, f"{CELL}kernel = vkkit.kernel({DOUBLE!r}, checked=True)")
    assert timed


def test_a_resumed_sweep_obeys_a_check_however_it_was_changed(path, timed):
    @dataclasses.dataclass(slots=True)
    class Within:
        error: int

        def __call__(self, got, expected):
            return np.all(got - expected <= self.error)

    check = Within(1)
    stage, outcomes = doubler(check=check), []
    for check.error in 1, 0, 1:
        timed.clear()
        with pytest.warns(UserWarning, match="wrong before.*race") if outcomes[1:] else contextlib.nullcontext():
            (result,) = vkkit.tune(stage, X, space={"FAULT": [OFF_BY_ONE]}, store=path, samples=1).results
        assert contents(vkkit.load_sweep(path)) == {str(result.config): (result.status, result.reason, result.times)}
        outcomes.append((result.status, result.times))
    assert outcomes == [("ok", outcomes[0][1]), ("wrong", []), ("ok", outcomes[0][1])]
    assert not timed


def test_a_function_among_the_arguments_goes_by_the_work_that_it_makes(path, timed):
    mine = vkkit.stage(check=lambda result, expected: True)(lambda x, function, *, config: function(x))
    double = doubler()
    for function, same in (lambda x: double(x), False), (lambda y: double(y), True), (lambda x: x.copy(), False):
        timed.clear()
        vkkit.tune(mine, X, function, store=path, samples=1)
        assert (not timed) == same


def doubled_in_place(y, kernel):
    kernel(src=y, dst=y, n=1000, factor=2, threads=1000)
    return y


@pytest.mark.parametrize(
    "body",
    [
        "doubled_in_place(vkkit.array(X + listed[0]), kernel)",
        "(double(x), x.copy())[listed[0]]",
        "double((x, double(x))[listed[0]])",
        "double(x).numpy() + settings['flaw']",
        "double(x).numpy() + options.flaw",
    ],
)
def test_a_setting_changed_in_a_list_dict_or_object_is_measured_anew(path, body):
    names = {"vkkit": vkkit, "X": X, "double": doubler(), "doubled_in_place": doubled_in_place}
    names["kernel"] = vkkit.kernel(DOUBLE)
    mine = vkkit.stage(reference=lambda x: 2 * x)(eval(f"lambda x, *, config: {body}", names))
    for flaw, status in enumerate(["ok", "wrong"]):
        names.update(listed=[flaw], settings={"flaw": flaw}, options=types.SimpleNamespace(flaw=flaw))
        assert vkkit.tune(mine, X, store=path, samples=1).results[0].status == status


def test_a_file_that_is_moved_away_in_mid_sweep_is_begun_again(path, monkeypatch):
    timer = Candidate.timer
    monkeypatch.setattr(Candidate, "timer", lambda self: path.unlink(missing_ok=True) or timer(self))
    sweep = vkkit.tune(doubler(), X, store=path)
    assert contents(vkkit.load_sweep(path)) == contents(sweep)


def test_a_changed_input_is_measured_anew(path, timed):
    run_cell(path)
    for change in [*({"x": x} for x in (X[:-1], X.reshape(2, -1), X.view("i4"), X[::-1])), {"note": 1}, {"note": 0.0}]:
        timed.clear()
        run_cell(path, **change)
        assert timed


def test_a_changed_driver_is_measured_anew(path, device, monkeypatch, timed):
    run_cell(path)
    timed.clear()
    monkeypatch.setattr(device, "driver", "newer")
    run_cell(path)
    assert timed


@pytest.mark.parametrize("text", ["my notes\n", '{"a": 1}\n', "[1]\n", json.dumps({"type": "sweep", "format": 2})])
def test_a_file_of_another_kind_is_refused_and_left_alone(tmp_path, text):
    file = tmp_path / "notes"
    file.write_text(text)
    for use in (vkkit.load_sweep, lambda file: vkkit.tune(doubler(), X, store=file)):
        with pytest.raises(ValueError, match=r"not a vkkit sweep|newer vkkit"):
            use(file)
    assert file.read_text() == text


def test_a_full_disk_costs_a_warning(path, monkeypatch):
    def refuse(file, records):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(store, "append", refuse)
        with pytest.warns(UserWarning, match="No space left"):
            sweep = vkkit.tune(doubler(), X, store=path)
    sweep.save(path)
    assert contents(vkkit.load_sweep(path)) == contents(sweep)
    assert np.isfinite(sweep.ranking[0].median)
