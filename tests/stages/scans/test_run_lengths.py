import numpy as np
import pytest
from helpers import checked, edges, with_device_length

import vkkit

SMALL = {"local_size": 32, "items": 36}  # a thread's bits fill more than one word


def runs(rng, n, longest, dtype="float32"):
    values = np.array([0, -0.0, 1, -1, 7, 2**-20, np.inf, np.nan, -np.nan]).astype(dtype)
    return np.repeat(rng.choice(values, n), rng.integers(1, longest + 1, n))[:n]


@pytest.mark.subgroups
def test_sizes_around_tile_edges_when_tiles_stay_silent(rng):
    for n in edges(32 * 36):
        for longest in 1, 5, 3000:
            x = runs(rng, n, longest) if longest < 3000 else np.sort(rng.integers(0, 4, n)).astype(np.float32)
            values, counts = checked(vkkit.run_lengths, x, config=SMALL | {"force_fallback": True, "polls": 1})
            assert np.array_equal(np.repeat(values, counts), x, equal_nan=True)


@pytest.mark.parametrize("dtype", ["bool", "float64"])
def test_the_narrowest_and_the_widest(rng, dtype):
    checked(vkkit.run_lengths, runs(rng, 3001, 4, dtype))


def test_nans_are_equal_and_so_are_zeros():
    x = np.float32([[-0.0, 0.0, np.nan], [-np.nan, 1, np.nan]])
    values, counts = checked(vkkit.run_lengths, x)
    assert values.tobytes() == np.float32([-0.0, np.nan, 1, np.nan]).tobytes()
    assert counts.tolist() == [2, 2, 1, 1]
    assert checked(vkkit.unique, x).counts.tolist() == [2, 1, 3]


def test_unique_recorded_on_a_length_that_the_device_knows(rng):
    host = rng.integers(0, 700, 3000, np.uint32)
    x = with_device_length(host)
    with vkkit.record() as pipeline:
        found = vkkit.unique(x)
    for count in 3000, 1025, 1, 0:
        x.count.write(count)
        pipeline.run()
        for got, expected in zip(found, np.unique(host[:count], return_counts=True), strict=True):
            assert np.array_equal(got, expected)
    assert checked(vkkit.unique, host[:0]).values.shape == (0,)


def test_refusals():
    for stage in vkkit.run_lengths, vkkit.unique:
        with pytest.raises(TypeError, match="bools, integers or floats"):
            stage([1j])
    with pytest.raises(vkkit.UnsupportedError, match="multiple of 4"):
        vkkit.run_lengths([1], config={"items": 6})
