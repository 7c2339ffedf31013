import numpy as np
import pytest
from helpers import checked, random_bits, with_device_length

import vkkit

CHUNK = 256
SMALL = {"local_size": 32, "items": 8, "shrink": 2}


def assert_best(x, k, largest=True, config=SMALL):
    """Checks each row with Python's own stable sort, and that every value keeps its bits."""
    values, indices = (one.numpy() for one in vkkit.top_k(x, k, largest=largest, config=config))
    for row, found in zip(x.tolist(), indices.tolist(), strict=True):
        ranks = [(1, 0) if value != value else (0, value) for value in row]
        assert found == sorted(range(len(row)), key=ranks.__getitem__, reverse=largest)[:k]
    assert (values.dtype, indices.dtype) == (x.dtype, np.uint32)
    assert values.tobytes() == np.take_along_axis(x, indices, -1).tobytes()


@pytest.mark.subgroups
@pytest.mark.parametrize("largest", [True, False])
def test_rows_around_the_edges_of_chunks(rng, largest):
    for length in 1, 32, 65, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK + 9, 5000:
        for k in {1, min(16, length), min(40, length)}:
            assert_best(random_bits(rng, 3 * length, "float32").reshape(3, length), k, largest)


@pytest.mark.parametrize("largest", [True, False])
def test_ties_go_to_the_lowest_indices(rng, largest):
    ramp, zeros = np.arange(1500), rng.choice([0.0, -0.0], 1500)
    rows = np.float32([zeros, ramp, -ramp, ramp // 7 % 3, ramp * np.nan, np.full(1500, -np.inf), rng.normal(size=1500)])
    for k in 5, 128:
        assert_best(rows, k, largest)


def test_wide_integers_and_their_extremes(rng):
    x = random_bits(rng, 1400, "int64").reshape(2, -1)
    for largest in True, False:
        assert_best(x, 9, largest)
        assert_best(np.int64([[-(2**63)], [2**63 - 1]]).repeat(300, 1), 9, largest)


def test_any_k_up_to_the_length(rng):
    x = rng.normal(size=(2, 9000)).astype(np.float32)
    for k in 0, 5000, 9000:
        assert_best(x, k, largest=False)
    assert_best(x[:, :1000], 300, largest=False)  # which takes a larger workgroup


BY_DIGITS = SMALL | {"shrink": 10_000}  # no chunk is that many times k


@pytest.mark.subgroups
def test_a_k_too_large_for_a_chunk(rng):
    ramp = np.arange(9001)
    ties = [ramp % 3, ramp * np.nan, np.full(9001, -np.inf), rng.choice([0.0, -0.0], 9001)]
    rows = np.float32([ramp, -ramp, random_bits(rng, 9001, "float32"), *ties])
    with vkkit.trace() as trace:
        for k, largest in (1, True), (3001, True), (4500, False):
            assert_best(rows, k, largest, BY_DIGITS)
    assert any("narrow" in step.name for step in trace.steps)


def test_a_large_k_of_wide_keys_with_a_length_on_the_device(rng):
    x = random_bits(rng, 9000, "int64").reshape(-1) >> rng.integers(0, 64, 9000)
    for length in 0, 7, 2500:
        result = vkkit.top_k(with_device_length(x[:length], spare=9000), 300, largest=False, config=BY_DIGITS)
        assert np.array_equal(result.indices, np.argsort(x[:length], kind="stable")[:300])


@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_every_axis_with_a_length_on_the_device(rng, axis):
    for rows in 0, 2, 300:
        x = rng.integers(0, 99, (rows, 4, 70)).astype(np.float32)
        with vkkit.record():
            result = vkkit.top_k(with_device_length(x, spare=70), 3, axis, largest=False)
        order = np.argsort(x, axis, kind="stable")
        order = order[:3] if axis in (0, None) else np.take(order, range(3), axis)
        assert np.array_equal(result.indices, order)
        assert np.array_equal(result.values, np.take_along_axis(x, order, axis))
        assert int(result.values.count) == len(order)
    checked(vkkit.top_k, x, 3, axis)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1, 2], 3), ValueError, "which is 2; got 3"),
        (([1, 2], -1), ValueError, "from 0"),
        (([1, 2], 1.0), TypeError, "whole number"),
        (([1, 2], 1, 1), ValueError, "axis 1 is out of bounds"),
        (([1j], 1), TypeError, "complex"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.top_k(*arguments)
