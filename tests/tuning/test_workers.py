"""Sweeps in a worker process. Each start of one costs a second, so one sweep has every way to die."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import types
import warnings

import psutil
import pytest
from tuning.toys import DOUBLE, X, doubler

import vkkit
from vkkit.tuning import tuner, workers
from vkkit.tuning.rig import Step

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it kills by signals")

# lavapipe ends any loop after 65,535 turns, so it takes very many threads to hang it.
SPIN = """
layout(local_size_x = 64) in;
layout(binding = 0) buffer Y { uint y[]; };
layout(push_constant) uniform Arguments { uint turns; };
void main() { for (uint i = 0u; i < turns; i++) atomicOr(y[0], 0u); }
"""


def worker_processes(parent=None):
    children = psutil.Process(parent).children()
    return [one for one in children if one.status() != "zombie" and "vkkit-worker" in one.cmdline()]


def test_hangs_and_crashes_are_failed_and_a_resumed_sweep_skips_them(tmp_path, device):
    if not device.software:
        pytest.skip("a hang could take a GPU's display with it")
    double, spin, log, path = vkkit.kernel(DOUBLE), vkkit.kernel(SPIN), tmp_path / "log", tmp_path / "sweep.jsonl"

    def note(word):
        with log.open("a") as file:
            print(word, file=file)
        return log.read_text().split().count(word)

    @vkkit.stage(space={"k": ["fine", "hangs", "crashes", "killed"]}, reference=lambda x: note("reference") and 2 * x)
    def risky(x, *, config):
        y, times = x.empty_like(), note(config["k"])
        double(src=x, dst=y, n=x.size, factor=2, threads=x.size)
        if config["k"] == "hangs":
            spin(y=y, turns=60_000, groups=(60_000, 60_000))
        if config["k"] == "crashes":
            ctypes.string_at(0)
        if config["k"] == "killed" and times == 1:  # as by a system that is short of memory
            os.kill(os.getpid(), signal.SIGKILL)
        if config["k"] == "killed" and times == 2:
            warnings.warn("from the worker", stacklevel=1)
        return y

    assert vkkit.check(risky, X)  # with warm caches, even a busy machine is quick enough for the timeout
    log.unlink()
    with pytest.warns(UserWarning, match="from the worker"):
        sweep = vkkit.tune(risky, vkkit.array(X), timeout=3, store=path, samples=1)
    outcome = {one.config["k"]: (one.status, one.reason) for one in sweep.results}
    assert outcome == {
        "fine": ("ok", ""),
        "hangs": ("failed", "TimeoutError: running it took more than 3 s."),
        "crashes": ("failed", "The worker process ended with SIGSEGV while issuing it."),
        "killed": ("ok", ""),
    }
    assert (log.read_text().count("reference"), log.read_text().count("crashes"), worker_processes()) == (1, 1, [])

    written = path.read_bytes()
    again = vkkit.tune(risky, X, store=path, samples=1)  # in this process, which they would end
    assert {one.config["k"]: (one.status, one.reason) for one in again.results} == outcome
    assert (again.ranking[0].times, path.read_bytes()) == (sweep.ranking[0].times, written)


class Dying(workers.Here):
    """A rig in this process that only pretends to die: in `doing`, whenever `k=2` is among the configs."""

    recovers = True

    def __init__(self, request, doing, deaths):
        super().__init__(request.stage, request.args, request.kwargs)

        def announce(step):
            if step.doing == doing and (1 in step.numbers or not doing):
                deaths.append(step.numbers)
                self._rig.clear()
                raise workers.RigDiedError(step, "dead", timeout=request.timeout)

        self._rig._announce = announce


@pytest.fixture
def dying(monkeypatch):
    def arrange(doing):
        deaths = []
        monkeypatch.setattr("vkkit.tuning.rig.CORES", 4)
        monkeypatch.setattr("vkkit.tuning.tune.job_of", lambda request: request)
        monkeypatch.setattr("vkkit.tuning.tune.Worker", lambda request, *_: Dying(request, doing, deaths))
        return deaths

    return arrange


def multiplier(factor):
    kernel = vkkit.kernel(DOUBLE)

    @vkkit.stage(space={"k": [1, 2, 3]}, reference=lambda x: factor * x)
    def multiply(x, *, config):
        y = x.empty_like()
        kernel(src=x, dst=y, n=x.size, factor=factor, threads=x.size)
        return y

    return multiply


@pytest.mark.parametrize("doing", ["issuing", "compiling", "checking", "timing"])
def test_only_the_culprit_is_blamed_and_it_is_tried_again_after_a_change(dying, tmp_path, doing):
    deaths = dying(doing)

    def sweep(factor, timeout):
        deaths.clear()
        found = vkkit.tune(multiplier(factor), X, timeout=timeout, store=tmp_path / "sweep.jsonl", samples=1)
        assert sorted((one.config["k"], one.status) for one in found.results) == [(1, "ok"), (2, "failed"), (3, "ok")]
        return deaths

    assert sweep(2, timeout=5) == ([(1, 2), (1,)] if doing in ("compiling", "checking") else [(1,)])
    assert not sweep(2, timeout=5)
    assert sweep(2, timeout=6)
    assert sweep(3, timeout=6)


def test_a_device_that_keeps_dying_by_no_configs_fault_is_given_up(dying, monkeypatch):
    def die(self):
        raise workers.RigDiedError(Step(), "dead")

    dying("nothing")
    monkeypatch.setattr("vkkit.tuning.rig.Rig.round", die)
    with pytest.raises(tuner.UnreachableError, match="3 times in a row") as caught:
        vkkit.tune(multiplier(2), X, timeout=5)
    assert len(caught.value.sweep.pending) == 3


def test_errors_come_back_from_the_worker_and_what_cannot_go_there_is_named():
    with pytest.raises(ValueError, match="op is 'sum'"):
        vkkit.tune(vkkit.scan, X, op="product", timeout=60)
    assert worker_processes() == []
    for held, name in (threading.Lock(), "lock"), (ctypes.pointer(ctypes.c_int()), "pointers"):
        with pytest.raises(TypeError, match=f"double cannot be sent.*{name}"):
            vkkit.tune(doubler(reference=lambda x, held=held: 2 * x), X, timeout=60)


def test_no_worker_starts_beside_one_that_the_driver_still_holds():
    worker = workers.Worker(b"", (0, ""), timeout=1)
    worker._process = types.SimpleNamespace(join=lambda seconds: None, is_alive=lambda: True)
    with pytest.raises(workers.RigDiedError, match="not let go"):
        worker.call("clear")


SCRIPT = """
import itertools, sys, numpy as np, vkkit

@vkkit.stage(reference=lambda x: x)
def endless(x, *, config):
    print("hanging", flush=True)
    while True:
        sum(itertools.repeat(0, 1 << 62 if sys.platform == "linux" else 1))  # no other thread can run meanwhile

vkkit.tune(endless, np.ones(4, "f4"), timeout=100)
"""


def test_a_hung_worker_does_not_outlive_a_script_that_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, text=True) as script:
        try:
            assert script.stdout.readline() == "hanging\n"
            (worker,) = worker_processes(script.pid)
        finally:
            script.kill()
        try:
            script.communicate(timeout=30)  # the pipe closes once all that the script started has ended
        except subprocess.TimeoutExpired:
            worker.kill()
            raise
