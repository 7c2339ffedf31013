"""`tune_on`, on a real cluster of processes on this machine."""

import json
import os
import platform
import signal
import threading

import psutil
import pytest
from tuning.toys import OFF_BY_ONE, X, doubler

import vkkit
from vkkit.tuning import cluster, tuner, workers
from vkkit.tuning.request import Request
from vkkit.tuning.rig import Step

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


def test_a_device_has_one_job_at_a_time(client):
    offer = cluster._kinds(client)[0][0]
    first, second = (cluster.Remote(client, offer, b"", None) for _ in range(2))
    assert (first.claim(), second.claim()) == (True, False)
    first.close()
    assert second.claim()
    second.close()


def test_a_device_that_no_worker_reaches_is_given_up(client, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0)
    offer = cluster._kinds(client)[0][0]._replace(card="elsewhere")
    with pytest.raises(vkkit.DeviceError, match="No Dask worker has reached elsewhere"):
        cluster.Remote(client, offer, b"", None).claim()


def test_bad_calls(client):
    with pytest.raises(TypeError, match="Client"):
        vkkit.tune_on(vkkit.scan, vkkit.scan, X)
    with pytest.raises(ValueError, match="no config key"):
        vkkit.tune_on(client, vkkit.scan, X, space={"nonsense": [1]})


def test_each_kind_gets_a_sweep_and_a_worker_that_dies_loses_only_its_round(client, tmp_path, monkeypatch):
    """Machine a dies before its second round, and b waits for that. No later test can use the cluster."""
    path, call, rounds, stored = tmp_path / "lab.jsonl", cluster.Remote.call, [], []
    dead = threading.Event()

    def dying(link, name, *arguments):
        if link.card[0] == "a" and name == "round":
            rounds.append(name)
            if len(rounds) == 2:
                stored.extend(json.loads(line) for line in path.read_text().splitlines() if f'"{link.card}"' in line)
                os.kill(client.run(os.getpid, workers=[link._holder])[link._holder], signal.SIGKILL)
                dead.set()
        if link.card[0] == "b" and name == "check":
            assert dead.wait(120)
        return call(link, name, *arguments)

    monkeypatch.setattr(cluster.Remote, "call", dying)
    space = {"local_size": [32, 64], "FAULT": [0, 4, OFF_BY_ONE]}
    shared, limited = vkkit.tune_on(client, doubler(), X, space=space, store=path, samples=2)
    assert limited.device == f"{shared.device} limited to minimum"
    for sweep in shared, limited:
        assert sorted(one.status for one in sweep.results) == ["ok"] * 4 + ["wrong"] * 2
    assert [record["type"] for record in stored].count("round") == 1
    assert sorted(card[0] for card in shared.cards) == ["a", "b"]
    assert [{one.card[0] for one in sweep.ranking} for sweep in (shared, limited)] == [{"b"}, {"c"}]
    assert {one.device: one.records for one in (vkkit.load_sweep(path, index) for index in (0, 1))} == {
        one.device: json.loads(json.dumps(one.records)) for one in (shared, limited)
    }
    children = psutil.Process().children(recursive=True)
    assert not [one for one in children if one.status() != "zombie" and "vkkit-worker" in one.cmdline()]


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


def test_leaders_outlive_the_card_that_they_were_moved_to(monkeypatch):
    stage = vkkit.stage(space={"k": range(1, 5)}, reference=lambda x: x)(lambda x, *, config: x.copy())
    request, together = Request(stage, [X], {}, samples=1), threading.Barrier(2)
    fast, slow = Card(request, "fast", 1.0, together), Card(request, "slow", 1.5, together)

    def call(name, *arguments):
        if name == "start" and arguments[1] > 1:
            raise workers.RigDiedError(Step(), "dead")
        return Card.call(fast, name, *arguments)

    fast.call, fast.recovers = call, True
    with pytest.warns(UserWarning, match="other devices go on"):
        sweep = tuner.Tuner(request, stage.search.configs(), [fast, slow]).run()
    assert (len(sweep.ranking), sweep.best, sweep.ranking[0].card) == (4, {"k": 1}, "slow")


@pytest.mark.parametrize("slownesses", [(1.0, 1.5), (1.5, 1.0)])
def test_a_slower_card_does_not_hide_the_winner(slownesses):
    stage = vkkit.stage(space={"k": range(1, 9)}, reference=lambda x: x)(lambda x, *, config: x.copy())
    request, together = Request(stage, [X], {}, samples=1), threading.Barrier(2)
    cards = [Card(request, str(slowness), slowness, together) for slowness in slownesses]
    sweep = tuner.Tuner(request, stage.search.configs(), cards).run()
    assert sweep.cards == {"1.0": 1.0, "1.5": 1.5}
    assert (sweep.best, sweep.ranking[0].card, set(sweep.ranking[0].times)) == ({"k": 1}, "1.0", {100})
    assert "differ by 50.0%" in repr(sweep)
