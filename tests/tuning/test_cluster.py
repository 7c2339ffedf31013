"""`tune_on`, on a real cluster of processes on this machine."""

import json
import os
import platform
import signal
import threading
import time

import psutil
import pytest
from tuning.toys import OFF_BY_ONE, X, doubler

import vkkit
from vkkit.tuning import cluster, tuner, workers
from vkkit.tuning.request import Request

distributed = pytest.importorskip("distributed")


def become(machine, cache, profile=None):
    platform.node = lambda: machine
    cluster.cache_folder = lambda: cache
    if profile:
        os.environ["VKKIT_PROFILE"] = profile


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Three workers that each take themselves for a machine: two with one kind of device, and one with another."""
    folder = tmp_path_factory.mktemp("cluster")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "local_directory": folder}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=3, threads_per_worker=1, **options) as local,
        distributed.Client(local) as client,
    ):
        for address, machine in zip(client.nthreads(), "abc", strict=True):
            setup = type(become)(become.__code__, {"platform": platform, "os": os, "cluster": cluster})  # by value
            client.run(setup, machine, folder, "minimum" if machine == "c" else None, workers=[address])
        yield client


def test_each_kind_gets_a_sweep_and_devices_of_one_kind_share_it(client, tmp_path, monkeypatch):
    call, waiting, together = cluster.Remote.call, {"a", "b"}, threading.Barrier(2)

    def in_step(link, name, *arguments):
        if name == "check" and link.card[0] in waiting:  # or the quicker to start might do it all
            waiting.remove(link.card[0])
            together.wait(60)
        return call(link, name, *arguments)

    monkeypatch.setattr(cluster.Remote, "call", in_step)
    path, space = tmp_path / "lab.jsonl", {"local_size": [8, 16, 32, 64], "FAULT": [0, OFF_BY_ONE]}
    shared, limited = vkkit.tune_on(client, doubler(), X, space=space, store=path, samples=2)
    assert limited.device == f"{shared.device} limited to minimum"
    for sweep in shared, limited:
        assert sorted(one.status for one in sweep.results) == ["ok"] * 4 + ["wrong"] * 4
    assert {one.card[0] for one in limited.results} == {"c"}
    assert {record["card"][0] for record in shared.records if record["type"] == "result"} == {"a", "b"}
    assert len({one.card for one in shared.ranking if len(one.times) >= 6}) == 1
    stored = [vkkit.load_sweep(path, index) for index in (0, 1)]
    assert {one.device: one.records for one in stored} == {
        one.device: json.loads(json.dumps(one.records)) for one in (shared, limited)
    }
    assert not [one for one in psutil.Process().children(recursive=True) if "vkkit-worker" in one.cmdline()]


def test_a_device_has_one_job_at_a_time(client):
    offer = cluster._kinds(client)[0][0]
    first, second = (cluster.Remote(client, offer, b"", None) for _ in range(2))
    assert (first.claim(), second.claim()) == (True, False)
    first.close()
    assert second.claim()
    second.close()


def test_bad_calls(client):
    with pytest.raises(TypeError, match="Client"):
        vkkit.tune_on(vkkit.scan, vkkit.scan, X)
    with pytest.raises(ValueError, match="no config key"):
        vkkit.tune_on(client, vkkit.scan, X, space={"nonsense": [1]})


def test_a_worker_that_dies_loses_only_its_round(client, tmp_path, monkeypatch):
    """It is the last test to use the cluster. Samples are in the file by the time of the death."""
    path, call, before = tmp_path / "lab.jsonl", cluster.Remote.call, []

    def dying(link, name, *arguments):
        if name == "round" and not before and '"round"' in path.read_text() and link.card[0] == "a":
            before.append(vkkit.load_sweep(path))
            os.kill(client.run(os.getpid, workers=[link._holder])[link._holder], signal.SIGKILL)
        while link.card[0] == "b" and name == "check" and not before:
            time.sleep(0.05)
        return call(link, name, *arguments)

    kinds = cluster._kinds(client)[:1]
    monkeypatch.setattr(cluster, "_kinds", lambda client: kinds)
    monkeypatch.setattr(cluster.Remote, "call", dying)
    (sweep,) = vkkit.tune_on(client, doubler(), X, space={"local_size": [8, 16, 32, 64]}, store=path, samples=2)
    assert [len(one.times) for one in before[0].results] == [1, 1]
    assert (len(sweep.ranking), sweep.pending) == (4, [])
    assert min(len(one.times) for one in sweep.results) >= 2


class Card(workers.Here):
    """A device in this process whose times are made up: `slowness` times the config's `k`."""

    def __init__(self, request, card, slowness, together):
        super().__init__(request.stage, request.args, request.kwargs)
        self.card, self._slowness, self._together = card, slowness, together

    def call(self, name, *arguments):
        if name == "check" and self._together:  # so that each takes half of the grid
            self._together = self._together.wait(30) and None
        if name == "start":
            self._times = [self._slowness * (100 + number) for number in arguments[0]]
        return (self._times, 1.0) if name == "round" else None if name == "start" else super().call(name, *arguments)


@pytest.mark.parametrize("slownesses", [(1.0, 1.5), (1.5, 1.0)])
def test_a_slower_card_does_not_hide_the_winner(slownesses):
    stage = vkkit.stage(space={"k": range(1, 9)}, reference=lambda x: x)(lambda x, *, config: x.copy())
    request, together = Request(stage, [X], {}, samples=1), threading.Barrier(2)
    cards = [Card(request, str(slowness), slowness, together) for slowness in slownesses]
    sweep = tuner.Tuner(request, stage.search.configs(), cards).run()
    assert sweep.cards == {"1.0": 1.0, "1.5": 1.5}
    assert (sweep.best, sweep.ranking[0].card, set(sweep.ranking[0].times)) == ({"k": 1}, "1.0", {100})
    assert "differ by 50.0%" in repr(sweep)
