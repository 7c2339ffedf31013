import numpy as np
import pytest
from helpers import checked, edges, profiled, random_bits, with_device_length

import vkkit


def patterns(rng, n, length, dtype=np.int32):
    """Random and sorted indices; a hot one among others; and one alone."""
    anywhere = rng.integers(-length if np.dtype(dtype).kind == "i" else 0, length, n).astype(dtype)
    return anywhere, np.sort(anywhere), np.where(rng.random(n) < 0.7, length - 1, anywhere), np.zeros(n, dtype)


@pytest.mark.subgroups
def test_sizes_patterns_and_rows(rng):
    """Whole numbers add up exactly in any order, so a lost or a repeated value cannot hide in the rounding."""
    config = {"local_size": 32, "items": 8, "rounds": 3, "slots": 64}
    shapes = [(n, 300, ()) for n in edges(768)] + [(2000, length, ()) for length in (1, 5, 64, 65)]
    for n, length, row in [*shapes, (900, 40, (3,)), (900, 7, (2,)), (70, 9, (5, 7)), (9, 4, (0,))]:
        for indices in patterns(rng, n, length):
            values = rng.integers(-99, 99, (n, *row)).astype(np.float32)
            got = vkkit.scatter(values, indices, length, config=config)
            assert np.array_equal(got, vkkit.scatter.reference(values, indices, length))
    for indices in rng.integers(0, 6, 3001).cumsum(), rng.integers(0, 100, 40_000):  # dense; and for a larger table
        values, length = rng.integers(-99, 99, len(indices)).astype(np.float32), indices.max() + 1
        assert np.array_equal(vkkit.scatter(values, indices, length, config=config), np.bincount(indices, values))


@pytest.mark.parametrize(
    ("dtype", "op", "index_type"),
    [
        ("bool", "sum", "uint8"),
        ("int8", "min", "int16"),
        ("float16", "max", "uint64"),
        ("float64", "min", "int64"),
    ],
)
def test_types(rng, dtype, op, index_type):
    for n in 100, 3000:  # at first, some rows are untouched and few hold a NaN
        for indices in patterns(rng, n, 120, index_type):
            checked(vkkit.scatter, random_bits(rng, n, dtype), indices, 120, op)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_sums_without_float_atomics(rng, dtype):
    values = rng.standard_normal(5000).astype(dtype)
    values[:4] = np.nan, np.inf, -np.inf, np.inf
    with profiled("minimum" if dtype == "float32" else "amd-rdna3"):
        for indices in patterns(rng, 5000, 2000):
            checked(vkkit.scatter, values, indices, 2000)


def test_wide_values_without_wide_atomics(rng):
    with profiled("apple-m1"):
        for n, row in (0, ()), (700, (1, 1)):
            for indices in patterns(rng, n, 200)[::2]:
                checked(vkkit.scatter, rng.integers(-(2**63), 2**63, (n, *row)), indices, 200)
        indices, rows = with_device_length(np.int32([[2, -1], [3, 0]])), with_device_length(np.zeros(3))
        with pytest.raises(IndexError, match="was left out"), vkkit.record():
            sums = vkkit.scatter(2**40, indices, rows.count)
        assert sums.numpy().tolist() == [2**40, 0, 2**41]
        with pytest.raises(vkkit.UnsupportedError, match=r"shaderFloat64.*np\.float32"):
            vkkit.scatter([1.0], [0], 1)


def test_the_check_sees_one_lost_value(rng):
    values, indices = rng.uniform(1, 2, 3000).astype(np.float32), rng.integers(0, 10, 3000)
    expected, short = (vkkit.scatter.reference(values[first:], indices[first:], 10) for first in (0, 1))
    with pytest.raises(AssertionError, match="1 of 10 are wrong"):
        vkkit.scatter.verify(short, expected, {"values": values, "indices": indices, "length": 10})


def test_a_scalar_for_values_and_indices_of_any_shape():
    indices = np.int32([[2, 0], [-1, 2]])
    assert checked(vkkit.scatter, 0.5, indices, 4).tolist() == [0.5, 0, 1, 0.5]
    assert checked(vkkit.scatter, np.ones((2, 2, 3), np.float32), indices, 3)[:, 0].tolist() == [1, 0, 3]
    assert checked(vkkit.scatter, np.float32([1, 2]), np.int32(1), 2).tolist() == [[0, 0], [1, 2]]
    assert checked(vkkit.scatter, 0.5, [], 0).shape == (0,)
    types = [vkkit.scatter.bind(one, [], 0).arguments["values"].dtype for one in (1, 2**31, 0.5, 1e300, np.float64(1))]
    assert types == ["int32", "int64", "float32", "float64", "float64"]


def test_recorded_on_lengths_that_the_device_knows():
    indices, rows = with_device_length(np.int32([2, -1, 0, 2])), with_device_length(np.zeros(4))
    values = with_device_length(np.float32([1, 2, 4, 8]), spare=5)
    with vkkit.record() as pipeline:
        sums = vkkit.scatter(values, indices, rows.count)
    assert sums.numpy().tolist() == [4, 0, 9, 2]
    rows.count.write(3)
    pipeline.run()
    assert sums.numpy().tolist() == [4, 0, 11]


@pytest.mark.parametrize(
    ("values", "op", "bad"),
    [(np.float32([1, 2, 4]), "sum", np.int32(one)) for one in (3, -4, -(2**31))]
    + [(np.float64([1, 2, 4]), "min", np.int64(2**32)), (np.float16([1, 2, 4]), "max", np.uint64(2**64 - 1))],
)
def test_an_index_out_of_range_harms_nothing(values, op, bad):
    indices = np.array([0, bad, 2], bad.dtype)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        vkkit.scatter(values, indices, 3, op)
    result = vkkit.scatter(values, vkkit.array(indices), 3, op)
    with pytest.raises(IndexError, match="was left out"):
        result.numpy()
    assert np.array_equal(result, vkkit.scatter.reference(values[::2], indices[::2], 3, op))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1], [0], 1, "mean"), ValueError, "'sum', 'min' or 'max'"),
        (([1], [0.0], 1), TypeError, "must be integers"),
        (([1j], [0], 1), TypeError, "bools, integers or floats"),
        (([1, 2], [0], 1), ValueError, "differ in length"),
        (([1, 2], [[0], [0]], 1), ValueError, "starts with that of indices"),
        (([1], [0], 1.0), TypeError, "number of rows"),
        (([1], [0], -1), ValueError, "from 0 to"),
        (([1], [0], 2**40), ValueError, "from 0 to"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.scatter(*arguments)
