"""Float64 in software, against IEEE arithmetic bit for bit and against exact sums."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from helpers import checked, profiled, random_bits

import vkkit
from vkkit.framework.trees import to_host

TINY, HUGE = 5e-324, np.finfo(np.float64).max
EDGES = [0, TINY, 3 * TINY, 2.0**-1022 - TINY, 2.0**-1022, 2.0**-53, 1 - 2.0**-53, 1, 1 + 2.0**-52, 3, HUGE, math.inf]
CACHED = {"local_size": 64, "items": 8, "slots": 8}


@pytest.fixture(autouse=True)
def _without_float64():
    with profiled("minimum"):
        yield


def assert_same_bits(got, expected):
    np.testing.assert_array_equal(*(np.where(np.isnan(x), np.nan, x).view(np.uint64) for x in (got, expected)))


def hard_pairs(rng, n):
    """Every pair of edge cases; any bits; few bits, which tie; and neighbours, which cancel."""
    edges = np.array([*itertools.product([*EDGES, *np.negative(EDGES), math.nan], repeat=2)]).T
    anything = random_bits(rng, 2 * n, "float64").reshape(2, n)
    near = rng.choice([-1073, -1020, 0, 960], n) + rng.integers(0, 63, (2, n))
    sparse = np.ldexp(rng.choice([-1, 1], (2, n)) + np.ldexp(1.0, -rng.integers(1, 53, (2, n))), near)
    neighbours = anything[0], (anything[0].view(np.int64) + rng.integers(-9, 9, n)).view(np.float64)
    return np.hstack([edges, anything, np.ldexp(rng.uniform(-1, 1, (2, n)), near), sparse, neighbours])


@pytest.mark.subgroups
def test_rows_are_what_ieee_arithmetic_gives(rng):
    source, target = hard_pairs(rng, 10_000)
    classes = rng.integers(0, 64, len(source))
    stats = vkkit.class_stats(classes, source, target)
    for mean in stats.mean_rise, stats.mean_fall:
        mean.write(np.r_[rng.normal(size=32), random_bits(rng, 32, "float64")])
    rows = to_host(vkkit.class_outliers(classes, source, target, stats, 0.25))
    with np.errstate(all="ignore"):
        change = (target - source) / source
        excess = change - np.where(change > 0, stats.mean_rise.numpy()[classes], stats.mean_fall.numpy()[classes])
        assert_same_bits(rows.difference, target - source)
    assert_same_bits(rows.change, change)
    assert_same_bits(rows.excess, excess)
    judged = np.where(change > 0, excess > 0.25, 2 * (excess < -0.25))
    np.testing.assert_array_equal(rows.mark, np.where(np.isfinite(change), judged, -1))


@pytest.mark.subgroups
@pytest.mark.parametrize("dtypes", [("int64", "uint64"), ("float32", "int64"), ("int8", "float16")], ids=str)
def test_a_difference_of_any_types_is_rounded_once(rng, dtypes):
    source, target = (random_bits(rng, 4000, dtype) for dtype in dtypes)
    source, target = (x[np.isfinite(source) & np.isfinite(target)] for x in (source, target))
    table = np.zeros(len(source), int), source, target
    rows = checked(vkkit.class_outliers, *table, vkkit.class_stats(*table))
    exact = [float(Fraction(to) - Fraction(start)) for start, to in zip(source.tolist(), target.tolist(), strict=True)]
    assert rows.difference.tolist() == exact


def hard_classes(rng, n):
    """The sources and targets of one class after another."""
    noise = rng.uniform(0.5, 2, (2, n))
    yield from (noise * scale for scale in (1, -1e300, 1e-300, 1e-320))
    yield np.full((2, n), [[0.1], [0.3]])
    yield np.full((2, n), [[2 - 2.0**-52], [-2 + 2.0**-52]])  # every word carries
    yield rng.normal(size=(2, n))
    yield np.ldexp(rng.normal(size=(2, n)), rng.integers(-1000, 1000, (2, n)))
    yield noise[0], noise[0] * (1 + 1e-15 * rng.normal(size=n))
    yield np.hstack([noise * 1e-17, [[1], [2]]])  # float64 would drop each small term that came after the large one
    yield np.hstack([noise * 1e12, noise * -1e12, [[0.7], [0.9]]])


def exact_sum(values):
    return sum(map(Fraction, values.tolist()), Fraction(0))


@pytest.mark.subgroups
@pytest.mark.parametrize("config", [None, CACHED], ids=str)
def test_sums_are_right_to_the_last_bits_in_any_order(rng, config):
    parts = [np.array(part) for part in hard_classes(rng, 700)]
    classes = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    table = classes, *np.hstack(parts)
    stats = vkkit.class_stats(*table, config=config).to_pandas()
    for (source, target), got in zip(parts, stats.itertuples(), strict=True):
        with np.errstate(over="ignore"):
            change = (target - source) / source
        rises, falls = change[(change > 0) & (change < 20)], change[(change < 0) & (change > -20)]
        assert (got.count, got.rises, got.falls) == (len(change), len(rises), len(falls))
        for mean, terms in (got.mean_rise, rises), (got.mean_fall, falls):
            assert abs(Fraction(mean) * len(terms) - exact_sum(terms)) <= abs(exact_sum(terms)) * Fraction(3e-16)
        assert abs(Fraction(got.ratio) * exact_sum(source) / exact_sum(target) - 1) <= 4e-16
    order = rng.permutation(len(classes))
    assert vkkit.class_stats(*(column[order] for column in table), config=config).to_pandas().equals(stats)
