"""A plain call may come from a plan. Nothing but its speed may show that."""

import json
import os
import shutil
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import with_device_length

import vkkit
from vkkit import kit
from vkkit.framework import plans, tuned
from vkkit.runtime import watch
from vkkit.runtime.compile import source
from vkkit.runtime.execute import context, poison
from vkkit.runtime.kernel import Kernel
from vkkit.runtime.vulkan.device import Device

ADD = """layout(local_size_x = 32) in;
layout(constant_id = 0) const float more = 0.0;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform P { float scale; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < y.length()) y[i] = x[i] * scale + AMOUNT * more; }
"""


@pytest.fixture(params=["guarded", "unguarded"])
def either_memory(request):
    """Without guards, temporaries share an allocation and addresses recur, so encoded calls are reused."""
    with poison.Guards() if request.param == "guarded" else context.Block(guards=None):
        yield


@pytest.fixture
def scaled(tmp_path):
    """A planned stage whose shader has an include, and which counts the runs of its function."""
    (tmp_path / "amount.glsl").write_text("#define AMOUNT 1.0")
    (tmp_path / "add.comp").write_text(f'#include "amount.glsl"\n{ADD}')
    kernel = vkkit.kernel(tmp_path / "add.comp")

    @vkkit.stage(space={"more": [1.0, 2.0]}, planned=True)
    def scaled(x, scale=1.0, *, config):
        scaled.runs += 1
        y = x.empty_like()
        kernel(x=x, y=y, scale=scale, threads=x.capacity, config=config)
        return y

    scaled.runs = 0
    return scaled


def floats(*values):
    return vkkit.array(values, np.float32)


def test_the_function_runs_once_for_each_kind_of_call(scaled, either_memory):
    results = [scaled(floats(i, 2 * i)) for i in range(20)]
    assert [y.numpy().tolist() for y in results] == [[i + 1, 2 * i + 1] for i in range(20)]
    assert scaled.runs == 1
    assert scaled(floats(1, 2, 3)).numpy().tolist() == [2, 3, 4]
    assert scaled(floats(1, 2), 10.0).numpy().tolist() == [11, 21]
    assert scaled(floats(1, 2), config={"more": 2.0}).numpy().tolist() == [3, 4]
    assert scaled.runs == 4


def test_host_arrays_are_uploaded_anew_and_then_planned(scaled):
    host = np.float32([1, 2])
    for turn in range(3):
        host += 1
        assert scaled(host).numpy().tolist() == [turn + 3, turn + 4]
    assert scaled.runs == 1


def test_a_stage_that_does_not_ask_for_it_runs_each_time():
    runs = []
    stage = vkkit.stage()(lambda x, *, config: runs.append(1) or vkkit.scan(x))
    x = floats(1, 2)
    assert [stage(x).numpy().tolist() for _ in range(3)] == [[1, 3]] * 3
    assert len(runs) == 3


def test_equal_values_that_behave_differently_have_plans_of_their_own():
    echo = vkkit.stage(planned=True)(lambda value, *, config: repr(value))
    values = [1, 1.0, True, np.float32(1), np.int8(1), 0.0, -0.0, float("nan"), (1,), (1.0,), {"a": 1}, {"b": 1}, None]
    assert [echo(value) for value in values * 2] == [repr(value) for value in values * 2]


@pytest.mark.parametrize("inotify", [True, False])
def test_an_edit_takes_effect_at_the_next_call(scaled, tmp_path, monkeypatch, inotify):
    monkeypatch.setattr(watch, "_TRUSTED_SECONDS", 1e9)  # so that no lapse of time can hide a missed event
    if not inotify:
        monkeypatch.setattr(watch._inotify, "_descriptor", -1)
    x = floats(0)

    def twice():
        return [scaled(x).item() for _ in range(2)]

    assert twice() == [1, 1]
    (tmp_path / "amount.glsl").write_text("#define AMOUNT 20.0")
    assert twice() == [20, 20]
    (tmp_path / "draft").write_text("#define AMOUNT 30.0")  # as editors save
    (tmp_path / "draft").replace(tmp_path / "amount.glsl")
    assert twice() == [30, 30]
    (tmp_path / "amount.glsl").write_text("#define AMOUNT 400.0")
    assert twice() == [400, 400]
    (tmp_path / "add.comp").write_text(ADD.replace("AMOUNT", "7.0"))
    assert twice() == [7, 7]
    (tmp_path / "add.comp").unlink()
    with pytest.raises(FileNotFoundError):
        scaled(x)


def test_an_edit_of_a_built_in_shader_s_include_takes_effect(tmp_path, monkeypatch):
    shutil.copytree(source.SHADERS, tmp_path / "shaders")
    monkeypatch.setattr(source, "SHADERS", tmp_path / "shaders")
    kernel = Kernel(source.shipped("scan/scan.comp"), "scan/scan")
    monkeypatch.setattr("vkkit.stages.scans.scan.shader", lambda name: kernel)
    x = vkkit.array([1, 1, 1], np.uint32)
    assert [vkkit.scan(x).numpy().tolist() for _ in range(2)] == [[1, 2, 3]] * 2
    include = tmp_path / "shaders/lib/operator.glsl"
    include.write_text(include.read_text().replace("((a) + (b))", "((a) | (b))"))
    assert vkkit.scan(x).numpy().tolist() == [1, 1, 1]


def test_what_is_applied_takes_effect_at_the_next_call(scaled, monkeypatch, tmp_path):
    monkeypatch.setattr(watch, "_TRUSTED_SECONDS", 1e9)
    x = floats(0)
    problem = scaled.problem(scaled.bind(x))
    assert [scaled(x).item() for _ in range(2)] == [1, 1]
    path = Path(os.environ["VKKIT_CONFIG_DIR"], "tuned.json")  # by another process, into a folder that is not there yet
    path.parent.mkdir()
    path.write_text(json.dumps({"format": 1, "tuned": [problem._asdict() | {"config": {"more": 5.0}}]}))
    assert scaled(x).item() == 5
    for more in 6.0, 7.0, 8.0:
        tuned.update({problem: {"more": more}})
        assert scaled(x).item() == more
    with monkeypatch.context() as patch:
        patch.setenv("VKKIT_CONFIG_DIR", str(tmp_path / "other"))
        assert scaled(x).item() == 1
    vkkit.reset_tuned()
    assert scaled(x).item() == 1


def test_dotted_keys_reach_a_planned_stage_each_time(scaled):
    outer = vkkit.stage()(lambda x, *, config: scaled(x))
    x = floats(0)
    assert [outer(x, config={"scaled.more": more}).item() for more in (3.0, 4.0, 3.0)] == [3, 4, 3]
    assert outer(x).item() == 1


def test_a_trace_and_a_recording_see_the_whole_call(scaled):
    x = floats(1)
    scaled(x)
    with vkkit.trace(buffers=True) as trace:
        scaled(x)
    assert [(step.name, step.stage, step.buffers["y"].item()) for step in trace.steps] == [("add", "scaled", 2)]
    with vkkit.record() as pipeline:
        y = scaled(x)
    x.write([5])
    pipeline.run()
    assert y.item() == 6


def test_another_device_has_other_plans(device):
    other = Device(device.physical).open()
    for chosen in device, other, device:
        with kit.using(chosen):
            results = vkkit.scan(vkkit.array([1, 2])), vkkit.scan((1, 2))
        assert [(y.device, y.numpy().tolist()) for y in results] == [(chosen, [1, 3])] * 2


def test_arguments_that_share_memory_or_do_not(either_memory):
    a, b = vkkit.array([2, 0, 1], np.uint32), vkkit.array([7, 8, 9], np.uint32)
    for x, expected in [(a, [1, 2, 0]), (b, [9, 7, 8])] * 2:
        assert vkkit.take(x, a).numpy().tolist() == expected
    two = a.with_count(vkkit.array(np.uint32(2)))
    assert vkkit.sort_pairs(two, b.with_count(two.count)).values.numpy().tolist() == [8, 7]
    with pytest.raises(ValueError, match="differ in length"):  # with a count of its own, it is compared
        vkkit.sort_pairs(two, b.with_count(vkkit.array(np.uint32(1)))).values.numpy()


def test_what_the_host_knows_of_indices_is_checked_each_time():
    positions, attributes = np.float32([[-1, -1, 0, 1], [1, -1, 0, 1], [0, 1, 0, 1], [0, 1, 0, 1]]), floats(1, 2, 3)
    vkkit.interpolate(attributes, vkkit.rasterize(positions, [[0, 1, 2]], (4, 4)))
    with pytest.raises(IndexError, match="index 3"):
        vkkit.interpolate(attributes, vkkit.rasterize(positions, [[0, 1, 3]], (4, 4)))


def test_a_constant_among_the_results_is_fresh_each_time(either_memory):
    x = floats(0.5)
    vkkit.histogram(x, 2, (0, 1)).edges.write([9, 9, 9])
    assert vkkit.histogram(x, 2, (0, 1)).edges.numpy().tolist() == [0, 0.5, 1]


def test_a_stage_that_reads_back_reads_back_each_time():
    x = floats(0, 1)
    for high in 1, 2, 4:
        x.write([0, high])
        assert vkkit.histogram(x, 2).edges.numpy().tolist() == [0, high / 2, high]


def test_plans_are_few_and_hold_no_memory(scaled, device, unguarded, monkeypatch):
    monkeypatch.setattr(plans, "MAX_PLANS", 5)
    before = device.memory().used
    for n in range(1, 20):
        x = vkkit.zeros(n)
        held = weakref.ref(x.storage)
        assert scaled(x).numpy().tolist() == [1] * n
        vkkit.sort(x)
        del x
        assert held() is None
    assert (len(scaled._plans), device.memory().used) == (5, before)


def test_memory_that_was_given_back_to_the_driver_is_not_used_again(device, unguarded):
    for turn in range(4):
        x = vkkit.array(np.full(2**19, turn, np.uint32))
        assert int(vkkit.take(vkkit.scan(x), -1)) == turn * 2**19
        del x
        device.trim()


def test_scratch_is_remembered_and_shrinks_again(either_memory):
    rooms = []

    @vkkit.stage(planned=True)
    def roomy(needed, *, config):
        result = vkkit.empty((), np.uint32)

        def issue(room):
            rooms.append(room)
            result.write(room)
            return needed

        kit.with_scratch(issue, 10)
        return result

    little, much = vkkit.array(np.uint32(5)), vkkit.array(np.uint32(800))
    assert [int(roomy(needed)) for needed in (little, much, much, little)] == [10, 1000, 1000, 1000]
    assert rooms == [10, 1000]
    assert [int(roomy(little)) for _ in range(10)][-1] == 10


def test_work_that_is_held_back_starts_with_no_further_call(device, unguarded):
    x = floats(1, 2)
    for _ in range(20):
        vkkit.scan(x)
    ticket, deadline = device.queue.latest, time.monotonic() + 60
    while not device.queue.done(ticket):  # which only looks
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_threads_share_plans(unguarded):
    def work(seed):
        with context.Block(guards=None):
            data = np.random.default_rng(seed).integers(0, 999, (30, 500), np.uint32)
            results = [vkkit.scan(vkkit.sort(row)) for row in data]
        assert np.array_equal(results, np.cumsum(np.sort(data), axis=1))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))


def _pairs(a, b):
    return vkkit.sort_pairs(a, b.with_count(a.device_count)).values if a.capacity == b.capacity else a.copy()


STEPS = [
    lambda a, b: vkkit.scan(a),
    lambda a, b: vkkit.scan(a, "max", exclusive=True),
    lambda a, b: vkkit.sort(a, descending=True),
    lambda a, b: vkkit.sort(a, bits=(0, 6), config={"variant": "onesweep"}),
    lambda a, b: vkkit.argsort(a),
    lambda a, b: vkkit.compact(a, vkkit.argsort(a)),
    lambda a, b: vkkit.take(a, vkkit.argsort(a)),
    lambda a, b: vkkit.histogram(a, 300, (0, 3000)).counts,
    lambda a, b: _pairs(a, b) if b.device_count is None else a.copy(),
]


@pytest.mark.parametrize("seed", range(4))
def test_random_chains_equal_their_recordings(seed, either_memory):
    """Arrays die at random, so that later steps get their memory while earlier ones have yet to run."""
    rng = np.random.default_rng(seed)
    inputs = [vkkit.zeros(n, np.uint32) for n in (300, 300, 2500)] + [with_device_length(np.uint32([5, 1, 3]), 297)]
    choices = rng.integers(0, 1000, (25, 4))

    def chain():
        live = list(inputs)
        for step, a, b, dropped in choices:
            live.append(STEPS[step % len(STEPS)](live[a % len(live)], live[b % len(live)]))
            if len(live) > 7:
                del live[dropped % len(live)]
        return live

    with vkkit.record() as pipeline:
        recorded = chain()
    for _ in range(3):
        for x in inputs:
            x.with_count(None).write(rng.integers(0, 3000, x.capacity, np.uint32))
        plain = chain()
        pipeline.run()
        for ours, theirs in zip(plain, recorded, strict=True):
            assert np.array_equal(ours, theirs)


def test_an_array_that_a_plan_made_has_no_memory_outside_it(either_memory):
    kept = []

    @vkkit.stage(planned=True)
    def keeps(x, *, config):
        kept.append(floats(1, 2))
        return vkkit.scan(kept[0])

    assert keeps(floats(0)).numpy().tolist() == [1, 3]
    for use in kept[0].numpy, lambda: vkkit.scan(kept[0]), lambda: keeps(floats(0, 0)):
        with pytest.raises(ValueError, match="no memory outside"):
            use()


def test_an_argument_that_the_stage_also_writes_by_another_name_gets_its_barriers(either_memory):
    shared = floats(1, 2)

    @vkkit.stage(planned=True)
    def overwrites(x, *, config):
        shared.write(floats(5, 6))
        return x.copy()

    assert overwrites(floats(3, 4)).numpy().tolist() == [3, 4]
    shared.write([1, 2])
    assert overwrites(shared).numpy().tolist() == [5, 6]


def test_a_planned_stage_may_replay_a_recording():
    with vkkit.record() as pipeline:
        sums = vkkit.scan(source := floats(1, 2))
    replays = vkkit.stage(planned=True)(lambda *, config: pipeline.run() or sums.copy())
    assert replays().numpy().tolist() == [1, 3]
    source.write([2, 2])
    assert replays().numpy().tolist() == [2, 4]


def test_a_loop_whose_addresses_come_round_slowly_is_encoded_once(unguarded, monkeypatch):
    inputs, encodings, encode = [vkkit.array([number, 1], np.uint32) for number in range(24)], [], plans._encoded
    monkeypatch.setattr(plans, "_encoded", lambda *arguments: encodings.append(1) or encode(*arguments))
    for _ in range(3):
        encodings.clear()
        assert [vkkit.scan(x).numpy()[1] for x in inputs] == [*range(1, 25)]
    assert not encodings
