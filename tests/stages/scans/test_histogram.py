import numpy as np
import pytest
from helpers import FLOATS, INTEGERS, checked, edges, random_bits, with_device_length

import vkkit


def assert_like_numpy(x, *args, config=None):
    counts, bin_edges = vkkit.histogram(x, *args, config=config)
    expected, expected_edges = np.histogram(x, *args)
    assert counts.dtype == np.uint32
    assert np.array_equal(counts, expected)
    assert bin_edges.dtype == expected_edges.dtype
    assert np.array_equal(bin_edges, expected_edges)


def around(values, dtype):
    """The values, and their neighbours in that type."""
    values = np.asarray(values).astype(dtype)
    if values.dtype.kind == "f":
        return np.concatenate([values, *(np.nextafter(values, values.dtype.type(end)) for end in (-np.inf, np.inf))])
    return np.concatenate([values, values - 1, values + 1])


@pytest.mark.subgroups
@pytest.mark.parametrize("bins", [7, 20_000])
def test_sizes_around_tile_edges(rng, bins):
    for n in edges(1024):
        assert_like_numpy(rng.standard_normal(n, np.float32), bins, (-2, 2), config={"local_size": 64, "groups": 3})


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("bins", [1, 100, 256])
def test_a_types_full_range(rng, dtype, bins):
    limits = np.iinfo(dtype)
    inner = np.linspace(float(limits.min), float(limits.max), bins + 1)[1:-1]
    x = np.concatenate([random_bits(rng, 5000, dtype), np.array([limits.min, limits.max], dtype), around(inner, dtype)])
    assert_like_numpy(x, bins)
    assert_like_numpy(x, bins, (limits.min, limits.max + 1.0))


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "uint8", "int64"])
def test_values_on_and_beside_the_edges(rng, dtype):
    for _ in range(25):
        low = rng.uniform(-50, 50)
        bins, limits = int(rng.integers(1, 60)), (low, low + rng.uniform(8, 150))
        on_edges = np.histogram_bin_edges(np.zeros(0, dtype), bins, limits).astype("i8" if "int" in dtype else dtype)
        assert_like_numpy(np.concatenate([around(on_edges, dtype), random_bits(rng, 100, dtype)]), bins, limits)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("f4", 1e6, 1e6 + 64), ("f4", -1e38, 1e38), ("f4", 0, 1e-36), ("f8", 1e15, 1e15 + 999), ("f8", -1e300, 1e300)],
)
def test_awkward_ranges(rng, dtype, low, high):
    x = np.concatenate([rng.uniform(low, high, 2000).astype(dtype), around(np.linspace(low, high, 31), dtype)])
    assert_like_numpy(x, 30, (low, high))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_65536_bins(rng, dtype):
    assert_like_numpy(rng.uniform(0, 65535, 200_000).astype(dtype), 65536, (0, 65536))


@pytest.mark.parametrize("bins", [256, 65536])
def test_every_value_in_one_bin(bins):
    assert_like_numpy(np.full(70_000, 77, np.uint32), bins, (0, 65536))
    assert_like_numpy(np.full(100, 77, np.uint32), bins)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_uneven_edges(rng, dtype):
    x = np.concatenate([random_bits(rng, 500, dtype), around([-3, 0, 0.1, 1, 1000], dtype)])
    for bins in [-3, 0, 0, 0.1, 1, 1000], [-np.inf, 0, np.inf], np.geomspace(1, 3e4, 40), [5, 5]:
        assert_like_numpy(x, bins)


def test_no_value_of_the_type_is_in_range():
    assert_like_numpy(np.uint8([0, 255]), 4, (300, 400))
    assert_like_numpy(np.int32([0, 1]), 4, (0.25, 0.75))


def test_empty_bool_and_many_dimensions(rng):
    assert_like_numpy(np.zeros(0, np.float32), 3)
    assert_like_numpy(rng.random((5, 6, 7)), 3)
    assert vkkit.histogram([True, False, True], 2).counts.numpy().tolist() == [1, 2]


def test_recorded_on_a_length_that_the_device_knows():
    x = with_device_length(np.int32([0, 2, 2, 3, 3]))
    with vkkit.record() as pipeline:
        counts, _ = vkkit.histogram(x, 4, (0, 4))
        with pytest.raises(ValueError, match=r"Pass range=\(low, high\)"):
            vkkit.histogram(x, 4)
    pipeline.run()
    assert counts.numpy().tolist() == [1, 0, 2, 2]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1.0, np.nan], 4), ValueError, "not finite"),
        (([1.0], 0), ValueError, "1 to"),
        (([1.0], 2**40), vkkit.UnsupportedError, "1 to"),
        (([1.0], 2.5), TypeError, "integer"),
        (([1.0], "auto"), TypeError, "histogram_bin_edges"),
        (([1.0], [2, 1]), ValueError, "monotonic"),
        (([1.0], 4, (2, 1)), ValueError, "max must be larger"),
        (([1.0], 4, 7), ValueError, "low, high"),
        (([1.0], 4, (0, 1), [1, 2]), ValueError, "differ in length"),
        (([1.0], 4, (0, 1), [[1]]), ValueError, "shape of x"),
        (([1.0], 4, (0, 1), [1j]), TypeError, "weights must be"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.histogram(*arguments)


def test_a_range_of_device_scalars():
    x = vkkit.array([1.0, 2.0, 4.0])
    assert vkkit.histogram(x, 3, (vkkit.reduce(x, "min"), np.array(4.0))).counts.numpy().tolist() == [1, 1, 1]


@pytest.mark.subgroups
@pytest.mark.parametrize("private_tables", [False, True])
@pytest.mark.parametrize("clamps", [False, True])
def test_the_shortcuts_for_a_cpu_change_no_count(rng, private_tables, clamps):
    config = {"local_size": 8, "private_tables": private_tables, "clamps": clamps}
    for dtype in "int32", "float32":
        x = around(rng.integers(-9, 270, 20_001), dtype)
        for bins, limits in (256, (0, 256)), (30, (-0.5, 77)), (1, (3, 4)):
            assert_like_numpy(x, bins, limits, config=config)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_weights_go_to_the_bins_that_numpy_gives(rng, dtype):
    """Whole weights add up exactly in any order."""
    for bins, limits in (7, (-3, 50.5)), (3000, (0, 1000)), ([-3, 0, 0, 0.1, 1, 1000], None), (4, (1e5, 2e5)):
        on_edges = np.histogram_bin_edges(np.zeros(0, dtype), bins, limits).astype("i8" if "int" in dtype else dtype)
        x = np.concatenate([around(on_edges, dtype), random_bits(rng, 101, dtype)])
        weights = rng.integers(-99, 99, len(x)).astype(np.float32)
        with np.errstate(invalid="ignore"):
            sums = checked(vkkit.histogram, x, bins, limits, weights).counts
            assert np.array_equal(sums, np.histogram(x, bins, limits, weights=weights)[0])
        assert sums.dtype == np.float32


def test_weights_of_many_bins_shapes_and_sizes(rng):
    for shape, bins in ((0,), 3), ((), 3), ((30, 7), 3), ((5000,), 2**16):
        checked(vkkit.histogram, rng.random(shape, np.float32), bins, (0, 0.9), rng.standard_normal(shape, np.float32))


def test_a_weight_touches_only_its_own_bin_in_a_recording():
    x = with_device_length(np.float32([0.5, 1.5, 2.5, 2.5, 9]))
    weights = with_device_length(np.float32([np.nan, 1e30, 1, 2, np.nan]), spare=9)
    with vkkit.record() as pipeline:
        sums, _ = vkkit.histogram(x, 3, (0, 3), weights=weights)
    pipeline.run()
    assert np.array_equal(sums, np.float32([np.nan, 1e30, 3]), equal_nan=True)
