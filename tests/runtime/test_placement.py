"""A recording's arrays take turns in the same memory, and nobody can tell."""

import contextlib
import functools
import gc
import itertools
import random

import numpy as np
import pytest

import vkkit
from vkkit.runtime.execute import encoder, program
from vkkit.runtime.execute.scratch import with_scratch
from vkkit.runtime.vulkan.memory import Deferred

pytestmark = pytest.mark.usefixtures("unguarded")
N = 1000


@pytest.fixture
def eager(monkeypatch):
    """Even the smallest arrays share."""
    monkeypatch.setattr(Deferred, "LEAST_BYTES", 0)


def random_program(seed, x, state, needed, block):
    """Returns the arrays that it has not dropped. Some of its steps are inside a `block()` of their own."""
    rng, alive = random.Random(seed), [x + 1]

    def in_scratch(a, b):
        def issue(room, a, b, out):
            spare = vkkit.concatenate([a + b] * (room // 8))
            out[...] = spare[-N:] + a
            return needed

        with_scratch(issue, 8, a, b, out := a + 1)
        return out

    def from_zeros(a, b):
        total = vkkit.zeros(N, np.uint32)
        total += a
        return total + b

    def in_place(a, b):
        a += b
        return a

    def carried(a, b):
        state[...] = state + a
        return state + b

    def nested(a, b):
        with block() as inner:
            result = (a + b) * 3 + b
        blocks.extend([inner] * rng.randrange(2))
        return result

    blocks = []
    steps = [
        *(in_scratch, from_zeros, in_place, carried, nested),
        lambda a, b: a * 3 + b,
        lambda a, b: vkkit.scan(a),
        lambda a, b: vkkit.sort(a),
        lambda a, b: vkkit.concatenate([a, b, a + b])[(start := rng.choice([0, 64, 1001])) : start + N],
        lambda a, b: a.copy() + vkkit.array(np.arange(N, dtype=np.uint32)),
    ]
    for _ in range(16):
        alive.append(rng.choice(steps)(rng.choice(alive), rng.choice(alive)))
        if len(alive) > 2 and rng.random() < 0.8:
            del alive[rng.randrange(len(alive) - 1)]
    return alive, blocks


def assert_barriers_suffice(commands):
    """By addresses alone. A software device runs one command at a time, so results would not show a lack."""
    for run in encoder.independent_runs(commands):
        for a, b in itertools.permutations(run, 2):
            for x, y in itertools.product(a.writes.values(), [*b.reads.values(), *b.writes.values()]):
                low, high = sorted((one.storage.address + one.start, one.nbytes) for one in (x, y))
                assert sum(low) <= high[0]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_replay_as_they_run(eager, rng, seed, monkeypatch):
    x, needed = vkkit.array(rng.integers(0, 999, N, np.uint32)), vkkit.array(np.uint32(1))
    state, plain_state = vkkit.zeros(N, np.uint32), vkkit.zeros(N, np.uint32)

    def assert_as_plain(runs=1):
        for _ in range(runs):
            expected, _ = random_program(seed, x, plain_state, needed, contextlib.nullcontext)
        assert np.array_equal(
            [one.numpy() for one in (*kept, state)], [one.numpy() for one in (*expected, plain_state)]
        )

    with vkkit.record() as pipeline:
        kept, _blocks = random_program(seed, x, state, needed, vkkit.record)
    assert_as_plain()
    made = {one.storage for step in pipeline.commands for one in step.writes.values() if type(one.storage) is Deferred}
    assert len({one.memory for one in made}) < len(made)
    parts = [program.expanded(part.commands) for part in program.parts_of(pipeline.program.commands)]
    with monkeypatch.context() as patch:
        patch.setattr(Deferred, "aliases", lambda *_: False)
        unshared = list(map(encoder.independent_runs, parts))
    assert list(map(encoder.independent_runs, parts)) == unshared  # no barrier was added
    for room in 1, 20, 40:
        x.write(rng.integers(0, 999, N, np.uint32))
        needed.write(room)
        pipeline.run()
        assert_as_plain()
    with vkkit.record() as twice:
        pipeline.run()
        pipeline.run()
    assert_as_plain(2)
    needed.write(70)
    twice.run()
    assert_as_plain(2)
    for start in range(0, len(pipeline.commands), 7):
        assert_barriers_suffice(twice.commands[start:])


def test_a_chain_holds_two_arrays_and_its_result_outlives_it_alone(device):
    x = vkkit.zeros(1 << 18)
    gc.collect()
    before = device.memory().used
    with vkkit.record() as pipeline:
        y = functools.reduce(lambda y, _: y + 1, range(20), x)
    assert (device.memory().used - before) // x.nbytes == 2
    del pipeline
    assert (device.memory().used - before) // x.nbytes == 1
    assert (y.numpy() == 20).all()


@pytest.mark.parametrize(("kept", "shares"), [(600, True), (500, False)])
def test_a_result_takes_a_temporarys_memory_only_if_it_fills_most_of_it(eager, kept, shares):
    x = vkkit.zeros(N)
    with vkkit.record():
        y = ((x + 1)[:kept] + 1) * 2
    assert y.storage.memory.nbytes == (x.nbytes if shares else y.nbytes)
    assert (y.numpy() == 4).all()


@pytest.mark.parametrize("hold", [lambda y: y, lambda y: y[64:], lambda y: {"y": [y]}, lambda y: lambda: y])
def test_whatever_can_be_reached_keeps_its_values(eager, hold):
    x = vkkit.zeros(N)
    with vkkit.record():
        held = hold(x + 1)
        _last = (x + 2) * 2 + 1 + 1
    held = held() if callable(held) else held["y"][0] if isinstance(held, dict) else held
    assert (held.numpy() == 1).all()


def test_a_users_stage_may_carry_state_in_an_array_that_it_made(eager):
    @vkkit.stage()
    def tally(x, *, config):
        total = vkkit.empty(N)
        total += x
        return total

    x = vkkit.zeros(N)
    with vkkit.record() as pipeline:
        total = tally((x + 1) * 2 + 1)
    total.write(np.zeros(N, np.float32))
    pipeline.run()
    pipeline.run()
    assert (total.numpy() == 6).all()


def test_an_address_that_was_asked_for_stays_that_arrays_alone(eager):
    x = vkkit.zeros(N)
    with vkkit.record() as pipeline:
        address = (x + 1).storage.address
        _last = (x + 2) * 2 + 1 + 1
    assert [one.storage.address for step in pipeline.commands for one in step.writes.values()].count(address) == 1


def test_the_results_of_a_block_that_raised_can_still_be_used(eager):
    x = vkkit.zeros(N)
    with contextlib.suppress(KeyError), vkkit.record():
        y = x + 1
        raise KeyError
    y[...] = 5
    assert (y.numpy() == 5).all()
