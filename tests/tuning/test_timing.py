"""The timing rules, on a made-up device whose clock the tests control."""

import itertools
import types
import zlib

import numpy as np
import pytest

import vkkit
from vkkit.runtime.execute.commands import Copy, Fill, Timestamp
from vkkit.tuning import timing


class Card:
    """Runs 2.3 times slower until it has been busy with long submissions for 0.4 s."""

    def __init__(self):
        self.now = self.busy = 0.0
        self.log = []
        self.clock = timing.Clock(self.timer("control", 5e-4), self.timer("warm-up", 25e-3))

    def timer(self, name, seconds, then=lambda: None):
        def sample():
            taken = seconds * (1 if self.busy > 0.4 else 2.3)
            self.now, self.busy = self.now + taken, self.busy + taken * (seconds > 0.01)
            self.log.append(name)
            then()
            return taken

        return types.SimpleNamespace(sample=sample)

    def idle(self):
        self.busy = 0.0


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setattr(timing, "time", types.SimpleNamespace(perf_counter=lambda: card.now))
    return card


def test_samples_are_warm_even_after_idling_and_a_warm_device_is_not_kept_waiting(card):
    timers = [card.timer("a", 1e-3), card.timer("b", 2e-3)]
    for cold in (True, True, False):
        card.log.clear()
        if cold:
            card.idle()
        assert list(card.clock.rounds(timers, 3)) == [([1e-3, 2e-3], 5e-4)] * 3
        assert ("warm-up" in card.log) == cold


def test_each_round_has_every_candidate_in_a_new_order(card):
    list(card.clock.rounds([card.timer(name, 1e-3) for name in "abcde"], 6))
    rounds = ["".join(names) for short, names in itertools.groupby(card.log, lambda name: len(name) == 1) if short]
    assert [sorted(one) for one in rounds] == [list("abcde")] * 6
    assert len(set(rounds)) > 3


def test_a_round_in_which_the_clock_fell_is_made_again(card):
    calls = itertools.count()
    timers = [card.timer("a", 1e-3, lambda: next(calls) == 1 and card.idle()), card.timer("b", 1e-3)]
    assert [times for times, _ in card.clock.rounds(timers, 4)] == [[1e-3, 1e-3]] * 4
    assert card.log.count("a") == 5


def test_drift_that_persists_ends_and_shows(card):
    controls = [control for _, control in card.clock.rounds([card.timer("a", 1e-3, card.idle)], 4)]
    assert len(controls) == 4
    assert min(controls) > 1.5 * 5e-4


def test_the_copy_speed_is_taken_on_data_that_cannot_be_compressed(device, monkeypatch):
    sources, copy = [], timing.Copy
    monkeypatch.setattr(timing, "Copy", lambda source, target: sources.append(source) or copy(source, target))
    assert timing.copy_speed.__wrapped__(device) > 0
    data = sources[0].numpy()[-10_000:].tobytes()
    assert len(zlib.compress(data)) >= len(data)


@pytest.mark.parametrize("restoring", [False, True])
@pytest.mark.parametrize("seconds", [1e-4, 5e-3])
def test_a_batch_gives_the_time_of_one_run_without_its_restores(monkeypatch, device, restoring, seconds):
    def run(program):
        ends = np.cumsum([{Fill: seconds, Copy: 1.0, Timestamp: 0.0}[type(one)] for one in program.commands])
        return ends[[isinstance(one, Timestamp) for one in program.commands]]

    monkeypatch.setattr(timing.Program, "run", run)
    x, y = vkkit.empty(4), vkkit.empty(4)
    timer = timing.Timer(device, [Fill(x)], [Copy(y, x)] * restoring)
    assert timer.sample() == pytest.approx(seconds)
    assert timer.repeats == pytest.approx(max(timing.SAMPLE_SECONDS / seconds, 1), abs=1)
