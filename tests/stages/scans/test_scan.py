import numpy as np
import pytest
from helpers import INTEGERS, checked, edges, random_bits, with_device_length

import vkkit

SMALL = {"local_size": 64, "items": 4}
TILE = 256


@pytest.mark.subgroups
@pytest.mark.parametrize(
    "config",
    [
        {"variant": "lookback"},
        {"variant": "lookback", "ticket": False, "polls": 1},
        {"variant": "lookback", "force_fallback": True, "polls": 1},
        {"variant": "blocks"},
    ],
    ids=str,
)
def test_sizes_around_tile_edges(rng, config):
    for n in [*edges(TILE), TILE * TILE + 1]:
        x = random_bits(rng, n, "uint32")
        assert np.array_equal(vkkit.scan(x, config=SMALL | config), np.cumsum(x, dtype=np.uint32))


@pytest.mark.subgroups
@pytest.mark.parametrize("config", [None, {"local_size": 1024, "items": 8}, {"local_size": 192, "items": 12}], ids=str)
def test_other_tiles(rng, config):
    for n in 8191, 8192, 8193, 100_003:
        checked(vkkit.scan, random_bits(rng, n, "int32"), exclusive=True, config=config)
        checked(vkkit.reduce, random_bits(rng, n, "int32"), config=config)


@pytest.mark.parametrize("op", ["sum", "min", "max"])
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint64", "int64", "float16", "float32", "float64"]
)
def test_types_and_operators(rng, dtype, op):
    x = (rng.standard_normal(3000) * 50).astype(dtype) if dtype.startswith("float") else random_bits(rng, 3000, dtype)
    result = checked(vkkit.scan, x, op, exclusive=op != "max", config=SMALL | {"force_fallback": True, "polls": 1})
    assert result.dtype.itemsize == max(4, x.itemsize)
    assert checked(vkkit.reduce, x, op, config=SMALL).dtype == result.dtype


@pytest.mark.subgroups
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_wide_and_float_values_cross_tiles(rng, dtype):
    checked(vkkit.scan, (rng.standard_normal(20_000) * 1e12).astype(dtype), config=SMALL)
    checked(vkkit.scan, random_bits(rng, 2000, dtype), "min", config=SMALL)


@pytest.mark.parametrize("dtype", INTEGERS[:4])
def test_narrow_integers_widen(dtype):
    assert vkkit.scan(np.ones(260, dtype)).numpy()[-1] == 260


def test_sums_keep_every_bit():
    x = np.full(5000, 1_000_003, np.uint32)  # passes 2**30, 2**31 and 2**32
    exact = np.arange(1, 5001, dtype=np.uint64) * 1_000_003
    assert np.array_equal(vkkit.scan(x, config=SMALL), exact % 2**32)
    assert np.array_equal(vkkit.scan(x, dtype=np.uint64, config=SMALL), exact)
    assert int(vkkit.reduce(x, dtype=np.int64)) == 5_000_015_000


@pytest.mark.parametrize("op", ["sum", "min", "max"])
@pytest.mark.parametrize("special", [np.nan, -np.nan, np.inf, -np.inf])
def test_nan_and_infinity_spread_as_in_numpy(rng, op, special):
    x = rng.standard_normal(2000).astype(np.float32)
    x[777] = special
    result = checked(vkkit.scan, x, op, config=SMALL)
    assert np.isfinite(result[:777]).all()
    assert np.isnan(result[-1]) == np.isnan(special)
    checked(vkkit.reduce, x, op, config=SMALL)


def test_exclusive_starts_with_the_identity():
    assert vkkit.scan(np.float32([3, 1, 2]), "min", True).numpy().tolist() == [np.inf, 3, 1]
    assert vkkit.scan(np.int32([3, 1, 4]), "max", True).numpy().tolist() == [-(2**31), 3, 3]


@pytest.mark.parametrize("variant", vkkit.scan.variants)
@pytest.mark.parametrize("n", [0, 1, 256, 1000])
def test_length_on_the_device(rng, variant, n):
    x = rng.integers(0, 9, n, np.uint32)
    with vkkit.record():
        sums = vkkit.scan(with_device_length(x), config=SMALL | {"variant": variant})
        total = vkkit.reduce(with_device_length(x), config=SMALL)
    assert np.array_equal(sums, np.cumsum(x))
    assert int(total) == x.sum()


def test_takes_any_layout():
    x = np.arange(24, dtype=">i4").reshape(4, 6).T[::2]
    assert np.array_equal(vkkit.scan(x), np.cumsum(x))
    assert vkkit.scan([1, 2, 3]).numpy().tolist() == [1, 3, 6]


def test_empty():
    assert vkkit.scan(np.zeros(0, np.int8)).shape == (0,)
    assert int(vkkit.reduce(np.zeros(0, np.int32))) == 0
    with pytest.raises(ValueError, match="empty array has no min"):
        vkkit.reduce(np.zeros(0, np.int32), "min")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": ["a"]}, TypeError, "numbers"),
        ({"x": [1j]}, TypeError, "complex128"),
        ({"x": [1], "op": "mean"}, ValueError, "'sum', 'min' or 'max'"),
        ({"x": [1], "dtype": "uint8"}, TypeError, "32 or 64 bits"),
        ({"x": [1.5], "dtype": "int32"}, TypeError, "Round them"),
        ({"x": [1], "config": {"items": 6}}, vkkit.UnsupportedError, "multiple of 4"),
        ({"x": [1], "config": {"local_size": 66}}, vkkit.UnsupportedError, "whole subgroups"),
        ({"x": [1], "config": {"local_size": 8192}}, vkkit.UnsupportedError, "threads"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.scan(**arguments)
