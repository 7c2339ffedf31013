"""The sorts along an axis and in segments."""

import itertools

import numpy as np
import pytest
from helpers import checked, random_bits, with_device_length

import vkkit
from vkkit.stages.sorts import sort_segments

TILE = 256  # longer segments go to the radix sort
SMALL = {"segments.local_size": 64, "segments.items": 4, "segments.radix_local_size": 32, "segments.radix_items": 4}


def offsets_of(lengths):
    return np.r_[0, np.cumsum(lengths)].astype(np.int64)


def with_ties(rng, shape, dtype="float32"):
    return rng.choice(random_bits(rng, 300, dtype), shape)


def assert_sorts(keys, offsets, descending=False, bits=None, config=SMALL):
    """Checks each segment with Python's own stable sort, and that every key keeps its bits."""
    ranks = [(1, 0) if key != key else (0, key) for key in keys.tolist()]
    runs = itertools.starmap(range, itertools.pairwise(offsets))
    order = [i for run in runs for i in sorted(run, key=ranks.__getitem__, reverse=descending)]
    values = np.arange(len(keys), dtype=np.uint32)[::-1]
    result = vkkit.sort_pairs(keys, values, descending, bits, segments=offsets, config=config)
    assert np.array_equal(result.values, values[order])
    assert result.keys.numpy().tobytes() == keys[order].tobytes()


def test_any_mix_of_lengths(rng):
    mixes = [
        *([n] for n in (0, 1, TILE, TILE + 1, 3000)),
        [1] * 700,
        [0] * 500 + [3] + [0] * 500,
        [TILE - 1, TILE, TILE + 1, 0, 1, TILE, 2 * TILE, 2, TILE + 1, TILE + 1, 0],
        *(rng.exponential(mean, 4000 // mean).astype(int) for mean in (2, 16, 100, 400)),
        rng.choice([0, 1, 5, 40, 255, 900], 40),
    ]
    for lengths in mixes:
        assert_sorts(with_ties(rng, sum(lengths)), offsets_of(lengths))


def test_workgroups_that_take_several_tiles(rng, monkeypatch):
    monkeypatch.setattr(sort_segments, "_ENOUGH_GROUPS", 8)
    for mean in 3, 100, 2000:
        offsets = offsets_of(rng.exponential(mean, 9000 // mean).astype(int))
        assert_sorts(with_ties(rng, offsets[-1]), offsets)


def test_wide_keys_descending_with_skipped_digits(rng):
    offsets = offsets_of([5, 0, 200, 700, 33, 300])
    bits = with_ties(rng, offsets[-1], "float64").view(np.uint64)
    for mask in 0, 0xFF00, 0xFF0000FF, 0x01FFFF00, 2**64 - 1:
        assert_sorts((bits & mask).view(np.float64), offsets, True, "auto")


def test_bit_ranges_and_wide_values_in_a_tile_that_is_no_power_of_two(rng):
    offsets, config = offsets_of(rng.exponential(300, 20).astype(int)), {"segments.local_size": 96, "segments.items": 6}
    keys, values = random_bits(rng, offsets[-1], "uint16"), random_bits(rng, offsets[-1], "uint64")
    for bits in (0, 1), (3, 14), (8, 16):
        checked(vkkit.sort_pairs, keys, values, bits=bits, segments=offsets, config=config)


def test_rows_of_any_length(rng):
    for length in 0, 1, 2, 3, 7, 32, 33, 100, TILE - 1, TILE, TILE + 1, 1000:
        keys = with_ties(rng, (2 + 700 // max(length, 1), length))
        assert np.array_equal(vkkit.argsort(keys, config=SMALL), np.argsort(keys, kind="stable"))


def test_only_the_width_of_a_row_is_sorted(rng):
    for length, width in (40, 0), (40, 17), (900, 3), (900, 700):
        checked(sort_segments.sort_segments, with_ties(rng, (9, length)), width=vkkit.array(np.uint32(width)))


@pytest.mark.parametrize("shape", [(17, 300, 3), (1, 40, 1), (4, 0, 2)])
@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_every_axis(rng, shape, axis):
    keys, values = with_ties(rng, shape), rng.random(shape, np.float32)
    assert np.array_equal(checked(vkkit.argsort, keys, axis=axis), np.argsort(keys, axis, kind="stable"))
    checked(vkkit.sort_pairs, keys, values, axis=axis)
    checked(vkkit.sort_pairs, keys, rng.random((*shape, 3), np.float32), axis=axis)


def test_keys_alone_and_rows_of_values(rng):
    keys = with_ties(rng, (9, 50), "int16")
    assert np.array_equal(checked(vkkit.sort, keys, True), np.sort(keys)[:, ::-1])
    checked(vkkit.sort_pairs, with_ties(rng, 50), rng.random((50, 3), np.float32), segments=[0, 20, 50])


@pytest.mark.parametrize("shape", [(0, 5), (3, 5), (3, 2, 300), (300, 2)])
@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_rows_with_their_number_on_the_device(rng, shape, axis):
    keys = with_ties(rng, shape)
    with vkkit.record():
        order = vkkit.argsort(with_device_length(keys, spare=4), axis=axis)
    assert np.array_equal(order, np.argsort(keys, axis, kind="stable"))


def test_a_recording_follows_new_keys_and_offsets(rng):
    keys, offsets = vkkit.empty(2000), vkkit.empty(101, np.int64)
    lengths = [vkkit.array(np.uint32(n)) for n in (0, 1)]
    offsets.write(np.zeros(101, np.int64))
    with vkkit.record() as pipeline:
        order = vkkit.argsort(keys.with_count(lengths[0]), segments=offsets.with_count(lengths[1]))
    for sizes in [20] * 100, [1500, 0, 7], [3, 4], [600] * 3:
        new, bounds = with_ties(rng, 2000), offsets_of(sizes)
        keys.write(new)
        offsets.write(np.resize(bounds, 101))
        lengths[0].write(bounds[-1])
        lengths[1].write(len(bounds))
        pipeline.run()
        assert np.array_equal(order, np.lexsort((new[: bounds[-1]], np.repeat(np.arange(len(sizes)), sizes))))


@pytest.mark.parametrize("offsets", [[0, 900, 400, 1000], [0, 2**40], [5, 1000], [0, -1, 1000]])
def test_bad_offsets_on_the_device_harm_nothing(rng, offsets):
    with pytest.raises(ValueError, match="rise from 0"):
        vkkit.argsort(with_ties(rng, 1000), segments=vkkit.array(offsets)).numpy()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"keys": [[2, 1]], "axis": 2}, ValueError, "axis 2 is out of bounds"),
        ({"keys": 1}, ValueError, "out of bounds"),
        ({"keys": [[2, 1]], "axis": (0, 1)}, TypeError, "one whole number"),
        ({"keys": [[2, 1]], "segments": [0, 1]}, ValueError, "one-dimensional"),
        ({"keys": [2, 1], "segments": [0, 1]}, ValueError, "end at 1"),
        ({"keys": [[2], [1]], "config": {"segments.items": 5}}, vkkit.UnsupportedError, "even number"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.sort(**arguments)


def test_values_must_have_the_shape_of_the_keys():
    with pytest.raises(ValueError, match=r"a value for each key; got \(1, 2\) and \(1, 3\)"):
        vkkit.sort_pairs([[2, 1]], [[1, 2, 3]])
