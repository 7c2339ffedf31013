import numpy as np
import pytest
from helpers import checked, profiled, random_bits, with_device_length

import vkkit

VARIANTS = [{"variant": "bisect"}, {"variant": "tree", "groups": 3, "items": 2, "shared_levels": 2}]
SIDES = ["left", "right"]


@pytest.mark.parametrize("config", VARIANTS)
def test_sizes_around_the_trees_levels(rng, config):
    for n in 0, 1, 3, 4, 5, 6, 24, 25, 26, 124, 125, 126, 3124, 3125, 9000:
        a = np.sort(random_bits(rng, n, "float32"))  # with NaNs, infinities and both zeros
        v = np.concatenate([a[:: n // 200 + 1], random_bits(rng, 500, "float32")])
        for side in SIDES:
            assert checked(vkkit.searchsorted, a, v, side, config=config).dtype == np.uint32


@pytest.mark.parametrize(
    ("of_a", "of_v"), [("uint8", "int8"), ("int16", "uint32"), ("uint64", "int64"), ("float16", "float64")]
)
def test_mixed_types_are_promoted_as_in_numpy_without_float64(rng, of_a, of_v):
    a, v = random_bits(rng, 700, of_a), random_bits(rng, 300, of_v)
    with np.errstate(all="ignore"):
        a, v = np.sort(np.r_[a, v.astype(of_a)]), np.r_[v, a.astype(of_v), a.astype(of_v) + 1]
    with profiled("apple-m1"):
        for config in VARIANTS if of_a == "uint64" else VARIANTS[:1]:
            for side in SIDES:
                checked(vkkit.searchsorted, a, v, side, config=config)


def test_any_shape_and_pythons_numbers():
    a = np.float32([0.1, 0.1, 7])
    for v in 0.1, [], [[0.1, 7.0], [-1.0, np.nan]]:  # float32's 0.1 is above Python's
        assert np.array_equal(vkkit.searchsorted(a, v, "right"), np.searchsorted(a, v, "right"))


@pytest.mark.parametrize("config", VARIANTS)
def test_recorded_on_lengths_that_the_device_knows(config):
    a, v = with_device_length(np.float32([2, 4, 4, 6])), with_device_length(np.float32([[4, 9], [0, np.nan]]))
    with vkkit.record() as pipeline:
        places = vkkit.searchsorted(a, v, "right", config=config)
    assert places.numpy().tolist() == [[3, 4], [0, 4]]
    for count, expected in (2, [[2, 2], [0, 2]]), (0, [[0, 0], [0, 0]]):
        a.count.write(count)
        pipeline.run()
        assert places.numpy().tolist() == expected


@pytest.mark.parametrize("config", VARIANTS)
def test_an_unsorted_array_still_gives_places_in_it(rng, config):
    a, v = random_bits(rng, 700, "float32"), random_bits(rng, 700, "float32")
    assert vkkit.searchsorted(a, v, config=config).numpy().max() <= 700


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1], [1], "middle"), ValueError, "'left' or 'right'"),
        (([[1]], [1]), ValueError, "one-dimensional"),
        ((1, [1]), ValueError, "one-dimensional"),
        (([1], [1j]), TypeError, "v must be bools, integers or floats"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.searchsorted(*arguments)
