"""`scan` and `reduce` with a function as the operator, against plain loops."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from helpers import checked, profiled, random_bits, with_device_length

import vkkit

SMALL = {"local_size": 64, "items": 4}
FALLING_BACK = SMALL | {"force_fallback": True, "polls": 1}
OFFSETS = [0, 0, 1, 4, 70, 256, 900, 900, 3400, 3500]


def compose(f, g):
    """Maps v -> a * v + b, one after the other. It does not commute."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def maps(rng, *shape):
    """With odd factors, so that no product forgets its first operands."""
    a, b = random_bits(rng, 2 * int(np.prod(shape)), "uint32").reshape(2, *shape)
    return a | 1, b


def looped(x, offsets):
    """The identity and every prefix, for each segment: [rows + 1, 2, ...]."""
    start = np.ones(x[0].shape[1:], np.uint32), np.zeros(x[0].shape[1:], np.uint32)
    rows = list(zip(*x, strict=True))
    with np.errstate(over="ignore"):
        return [
            np.array([*itertools.accumulate(rows[a:b], compose, initial=start)]) for a, b in itertools.pairwise(offsets)
        ]


def stacked(results, axis=1):
    return np.stack(results, axis)


def test_a_scan_keeps_its_operands_in_order(rng):
    x = maps(rng, OFFSETS[-1])
    for segments, exclusive in itertools.product([None, OFFSETS], [False, True]):
        prefixes = looped(x, segments or [0, OFFSETS[-1]])
        result = checked(vkkit.scan, x, compose, exclusive, segments=segments, identity=(1, 0), config=FALLING_BACK)
        assert np.array_equal(stacked(result), np.concatenate([one[:-1] if exclusive else one[1:] for one in prefixes]))


@pytest.mark.parametrize("row", [(), (3,)], ids=str)
def test_a_reduction_keeps_its_operands_in_order(rng, row):
    x, options = maps(rng, OFFSETS[-1], *row), {"identity": (1, 0), "config": SMALL}
    totals = checked(vkkit.reduce, x, compose, segments=OFFSETS, **options)
    assert np.array_equal(stacked(totals), [one[-1] for one in looped(x, OFFSETS)])
    total = checked(vkkit.reduce, tuple(map(with_device_length, x)), compose, axis=0, **options)
    assert np.array_equal(total, looped(x, [0, OFFSETS[-1]])[0][-1])


def test_every_axis(rng):
    x = maps(rng, 3, 70, 301)
    for axis in range(3):
        (prefixes,) = looped([np.moveaxis(one, axis, 0) for one in x], [0, None])
        running = checked(vkkit.scan, x, compose, axis=axis, identity=(1, 0), config=FALLING_BACK)
        assert np.array_equal(np.moveaxis(stacked(running, 0), axis + 1, 0), prefixes[1:])
        assert np.array_equal(checked(vkkit.reduce, x, compose, axis=axis, identity=(1, 0), config=SMALL), prefixes[-1])


def test_no_elements_give_the_identity():
    nothing = np.zeros(0, np.uint32), np.zeros(0, np.uint32)
    assert checked(vkkit.reduce, nothing, compose, identity=[1, 0], config=SMALL) == (1, 0)
    assert checked(vkkit.scan, nothing, compose, identity=(1, 0))[1].shape == (0,)


class Seen(NamedTuple):
    count: np.ndarray
    mean: np.ndarray
    last: np.ndarray
    odd: np.ndarray


def test_mixed_types_in_a_named_tuple_and_a_function_that_cannot_take_its_identity(rng):
    def merge(a, b):
        share = b.count.astype(np.float32) / (a.count + b.count).astype(np.float32)  # 0 / 0, for two identities
        return a.count + b.count, a.mean + (b.mean - a.mean) * share, b.last, a.odd ^ b.odd

    x = Seen(np.ones(700, np.int16), rng.random(700, np.float32), random_bits(rng, 700, "int64"), rng.random(700) < 0.5)
    with profiled("minimum"):
        seen = checked(vkkit.scan, x, merge, True, identity=(0, np.nan, -1, False), config=SMALL)
    assert [one.dtype for one in seen] == [one.dtype for one in x]
    assert np.allclose(seen.mean, [np.nan, *x.mean.cumsum()[:-1] / np.arange(1, 700)], equal_nan=True)
    assert np.array_equal(seen.last, [-1, *x.last[:-1]])
    assert np.array_equal(seen.odd, [False, *np.logical_xor.accumulate(x.odd[:-1])])


def test_a_ufunc_on_one_array():
    x = np.full(400, 0.75, np.float32)  # its products pass through the subnormal numbers
    products = checked(vkkit.scan, x, np.multiply, identity=1, config=SMALL)
    assert np.allclose(products, 0.75 ** np.arange(1, 401), 1e-5, 1e-37)
    assert vkkit.scan(tuple(x[:2]), np.multiply, identity=1, config=SMALL).numpy().tolist() == [0.75, 0.5625]


PAIR = np.int32([1, 2]), np.int32([3, 4])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"identity": None}, TypeError, "needs identity="),
        ({"identity": (1, 0, 0)}, TypeError, "one number for each array"),
        ({"identity": (1, np.inf)}, ValueError, "inf is no int32"),
        ({"identity": (0.5, 0)}, ValueError, "0.5 is no int32"),
        ({"x": PAIR[0], "op": "sum", "identity": 0}, TypeError, "has its own"),
        ({"dtype": np.int64}, TypeError, "Leave dtype out"),
        ({"op": lambda f, g: f[0] + g[0]}, TypeError, "one value for each array"),
        ({"op": lambda f, g: (f[0], f[1] < g[1])}, TypeError, "makes int32, bool of int32, int32"),
        ({"op": lambda f, g: (f[0], f[1] ** g[1])}, TypeError, "must take any values"),
        ({"x": {"a": PAIR[0], "b": PAIR[1]}, "op": lambda f, g: {"b": f["b"], "a": g["a"]}}, TypeError, "their order"),
        ({"x": (PAIR[0], np.int32([1, 2, 3]))}, ValueError, "differ in length"),
        ({"x": (PAIR[0], np.int32([[1], [2]]))}, ValueError, "one shape"),
        ({"x": 50 * PAIR, "op": lambda f, g: g}, vkkit.UnsupportedError, "arrays at once; got 100"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.scan(**{"x": PAIR, "op": compose, "identity": (1, 0)} | arguments)
