"""The hybrid sort: the passes order the top bits, and `finish` and `mend` the rest."""

import numpy as np
import pytest
from helpers import checked, random_bits, with_device_length

import vkkit

TILE = 128
HYBRID = {"variant": "onesweep", "local_size": 64, "items": 2, "hybrid": True}
HYBRID |= {"finish_local_size": 64, "finish_items": 2}
FORCED = HYBRID | {"force_fallback": True, "polls": 1}  # which cuts wherever that saves passes, quick or not


def in_runs(rng, lengths, dtype="uint32", low_mask=-1):
    """Shuffled keys whose top 16 bits are shared by runs of these lengths."""
    words = np.dtype(f"u{np.dtype(dtype).itemsize}")
    low_bits = 8 * words.itemsize - 16
    tops = np.sort(rng.choice(2**16, len(lengths), replace=False)).repeat(lengths).astype(words)
    lows = random_bits(rng, len(tops), words.name) & (2**low_bits - 1 & low_mask)
    return rng.permutation(tops << low_bits | lows).view(dtype)


def run(keys, config):
    """Sorts, and returns the cut and how many ranges were left to mend."""
    with vkkit.trace(buffers=True) as trace:
        checked(vkkit.argsort, keys, config=config)
    steps = {step.name: step.buffers for step in trace.steps}
    return int(steps["sort/onesweep_counts"]["cut"].numpy()), int(steps["sort/finish"]["left"].numpy())


def awkward(rng, dtype):
    yield from (random_bits(rng, n, dtype) for n in (TILE + 2, 2 * TILE, 2 * TILE + 1, 5000))
    yield in_runs(rng, rng.integers(1, 40, 200), dtype)
    yield in_runs(rng, rng.integers(TILE - 40, TILE + 3, 40), dtype)
    yield in_runs(rng, [3, 1000, 1, TILE, 2, 5 * TILE], dtype)
    yield in_runs(rng, rng.integers(1, 300, 30), dtype, 0x010103)  # large bins, ties, and digits that do not vary
    yield np.repeat(random_bits(rng, 300, dtype), rng.integers(1, 80, 300))[::-1].copy()


@pytest.mark.subgroups
@pytest.mark.parametrize(("dtype", "descending"), [("uint32", False), ("float64", True)])
def test_runs_of_every_length(rng, dtype, descending):
    for keys in awkward(rng, dtype):
        keys = keys[: len(keys) // 2 * 2]  # so that they can be paired
        values = random_bits(rng, len(keys), "uint32")
        result = checked(vkkit.sort_pairs, keys, values, descending, config=FORCED | {"paired": True})
        order = vkkit.argsort.reference(keys, descending)
        assert result.keys.tobytes() == keys[order].tobytes()


def test_keys_alone_and_indices_alone(rng):
    for keys in awkward(rng, "int64"):
        checked(vkkit.sort, keys, config=FORCED)
    for keys in awkward(rng, "float32"):
        checked(vkkit.argsort, keys, config=FORCED)


@pytest.mark.parametrize("n", [0, 1, TILE, 1001])
def test_length_on_the_device(rng, n):
    keys = random_bits(rng, n, "float32")
    order = vkkit.argsort(with_device_length(keys, spare=700), config=FORCED)
    assert np.array_equal(order, np.argsort(keys, kind="stable"))


def test_only_long_runs_and_full_bins_are_mended(rng):
    assert run(in_runs(rng, [20] * 100, "float32"), FORCED) == (16, 0)
    assert run(in_runs(rng, [20, 3 * TILE, 20], "float32"), FORCED) == (16, 1)
    for repeats, left in (511, 0), (512, 1):
        keys = rng.permutation(np.r_[rng.uniform(2, 1000, 100), [1] * repeats]).astype(np.float32)
        assert run(keys, FORCED | {"finish_items": 10}) == (16, left)


def test_mending_fits_wherever_the_passes_do(rng, device):
    if device.subgroup_size < 32:
        pytest.skip("so many small subgroups have no room for their counters")
    config = HYBRID | {"local_size": 768, "items": 8, "in_halves": True, "ranking": "ballots"}
    with vkkit.trace() as trace:
        checked(vkkit.argsort, random_bits(rng, 9000, "uint64"), config=config)
    assert trace.steps[-1].name == "sort/mend"


def test_the_forecast_cuts_only_where_that_pays(rng):
    n = 20_000
    even = random_bits(rng, n, "uint64")
    assert run(even, HYBRID) == (48, 0)
    assert run(even >> 16, HYBRID) == (32, 0)
    assert run(even >> 40, HYBRID) == (0, 0)  # three passes in all
    assert run(np.where(rng.random(n) < 0.3, even[0], even), HYBRID) == (0, 0)
    assert run(rng.choice(even[:50], n), HYBRID) == (0, 0)


def test_uneven_keys_need_runs_to_spare(rng):
    """Where the keys are not spread over their whole range, some runs may be far longer than the typical one."""
    runs = 24_000  # more than any device samples, so that none looks like a giant
    for length, cut in (16, 16), (40, 0):
        assert run(in_runs(rng, [length] * runs), HYBRID)[0] == cut


def test_partitions_are_refused_or_right(rng, device):
    keys = np.bitwise_and.reduce([random_bits(rng, 5000, "uint32") for _ in range(4)])
    config = {"variant": "onesweep", "local_size": 64, "items": 2, "ranking": "atomics", "partitions": True}
    if "VK_NV_shader_subgroup_partitioned" in device.features:
        checked(vkkit.argsort, keys, config=config)
    else:
        with pytest.raises(vkkit.UnsupportedError, match="VK_NV_shader_subgroup_partitioned"):
            vkkit.argsort(keys, config=config)


def test_a_replay_forecasts_again(rng):
    keys = vkkit.array(random_bits(rng, 3000, "uint64"))
    with vkkit.record() as pipeline:
        order = vkkit.argsort(keys, config=HYBRID)
    for other in np.zeros(3000, np.uint64), random_bits(rng, 3000, "uint64") >> 8:
        keys.write(other)
        pipeline.run()
        assert np.array_equal(order, np.argsort(other, kind="stable"))


@pytest.mark.parametrize("tile", [{"finish_items": 3}, {"finish_local_size": 1024, "finish_items": 32}])
def test_a_tile_that_cannot_be(rng, tile):
    with pytest.raises(vkkit.UnsupportedError, match="finish_items"):
        vkkit.sort(random_bits(rng, 1000, "uint32"), config=HYBRID | tile)
