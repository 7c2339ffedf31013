"""Reductions, creation, and what NumPy, pandas and Python make of an Array."""

import numpy as np
import pandas as pd
import pytest
from helpers import checked, with_device_length

import vkkit


def assert_same(got, expected):
    assert isinstance(got, vkkit.Array)
    np.testing.assert_array_equal(got.numpy(), expected, strict=True)


def test_operators_stay_on_the_device_in_a_recording():
    host = np.float32([[1, -2], [3, 4]])
    x = vkkit.array(host)
    with vkkit.record():
        found = 2 - x, x @ x, x > [0, 3], divmod(x, 2)[1], vkkit.compact(x, x > 1), vkkit.reduce(x) == 6
    for got, expected in zip(
        found, (2 - host, host @ host, host > [0, 3], host % 2, host[host > 1], True), strict=True
    ):
        assert_same(got, expected)


def test_numpy_gets_host_arrays_as_before():
    host = np.float32([[1, 4], [9, 16]])
    x = vkkit.array(host)
    for function in np.sqrt, np.sort, np.sum, np.mean, np.argmax, np.all, np.transpose, np.flip, np.ravel, host.__add__:
        assert type(function(x)) is type(function(host))
        np.testing.assert_array_equal(function(x), function(host))
    np.testing.assert_array_equal(np.concatenate([x, host]), np.r_[host, host])
    with vkkit.record():
        assert (np.shape(x), np.ndim(x)) == ((2, 2), 2)
    with pytest.raises(TypeError):
        np.copyto(x, host)


def test_python_and_pandas_get_the_values():
    x = vkkit.array([3, 1, 2], np.int32)
    assert (list(x), list(reversed(x)), 2 in x, 5 in x, max(x)) == ([3, 1, 2], [2, 1, 3], True, False, 3)
    table = pd.DataFrame({"a": x})
    table["s"] = vkkit.sort(table.a)
    assert table.to_dict("list") == {"a": [3, 1, 2], "s": [1, 2, 3]}
    assert {x: 1}[x] == 1
    assert (x == "three") is False
    assert x[0] == 3
    with pytest.raises(ValueError, match=r"\.any\(\)"):
        bool(x > 1)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32"])
def test_reductions_have_numpys_types(rng, dtype):
    host = rng.integers(-3, 4, (9, 4, 2)).astype(dtype)
    x = vkkit.array(host)
    for name in "sum", "max", "argmin", "all":
        assert_same(getattr(x, name)(1), getattr(host, name)(1))


def test_reductions_over_axes_and_lengths_on_the_device(rng):
    host = rng.integers(0, 8, (16, 4, 2)).astype(np.float32)
    for x in vkkit.array(host), with_device_length(host):
        for name in "sum", "mean", "min":
            for axis in None, 0, -1, (0, 2):
                assert_same(getattr(x, name)(axis), getattr(host, name)(axis))
        assert_same(x.argmax(), host.argmax())
        assert_same(x.any(0, keepdims=True), host.any(0, keepdims=True))
        assert_same(x.max(1, keepdims=True), host.max(1, keepdims=True))


def test_nan_wins_and_empty_arrays_have_no_extremes():
    x = vkkit.array([1, np.nan, 5, np.nan], np.float32)
    assert (int(x.argmax()), int(x.argmin()), bool(x.all())) == (1, 1, True)
    assert np.isnan(float(x.min()))
    for none in x[x > 9], x[:0]:
        assert (float(none.sum()), bool(none.any()), bool(none.all())) == (0, False, True)
        assert np.isnan(float(none.mean()))
        with pytest.raises(ValueError, match="has no max"):
            none.max().item()


def test_arange_and_full():
    for arguments in (5,), (3, -8, -3), (0,), (2, 1), (0, 1, 0.1), (1, 2, 0.01, np.float32), (9, 0, -2, np.uint8):
        assert_same(vkkit.arange(*arguments), np.arange(*arguments))
    for arguments in ((2, 3), 1.5), (4, 7, np.uint8), ((), True), ((2, 2), [1, 2], np.float32):
        assert_same(vkkit.full(*arguments), np.full(*arguments))
    x = with_device_length(np.ones(6, np.float32))
    assert_same(vkkit.arange(x.count), np.arange(6))
    assert_same(vkkit.full((x.count, 2), x.sum()), np.full((6, 2), 6, np.float32))
    with pytest.raises(ValueError, match="not zero"):
        vkkit.arange(0, 1, 0)
    with pytest.raises(TypeError, match=r"x\[:n\]"):
        vkkit.arange(vkkit.array(np.uint32(3)))


def test_rand_is_splitmix64():
    """Seed 0 mixes to the state 0, for which the generator's first outputs are published."""
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert_same(vkkit.rand(3, 0), np.float32([(one >> 40) / 2**24 for one in published]))
    seed = vkkit.array(np.uint64(7))
    with vkkit.record() as pipeline:
        drawn = vkkit.rand((100, 100), seed)
        seed += 1
    first = drawn.numpy()
    pipeline.run()
    assert_same(vkkit.rand((100, 100), 7), first)
    assert abs(np.corrcoef(first.ravel(), drawn.numpy().ravel())[0, 1]) < 0.04
    assert np.all(abs(np.histogram(first, 10, (0, 1))[0] - 1000) < 120)


def test_concatenate_and_stack(rng):
    a, b, c = rng.random((5, 3), np.float32), rng.random((2, 3), np.float32), rng.integers(0, 9, (5, 3), np.uint8)
    checked(vkkit.concatenate, [a, b[:0], c, b])
    checked(vkkit.concatenate, (a, c), -1)
    checked(vkkit.concatenate, [a, b], None)
    checked(vkkit.concatenate, [b, with_device_length(a), b, with_device_length(b)])
    assert_same(vkkit.stack([a, a * 2]), np.stack([a, a * 2]))
    assert_same(vkkit.stack([with_device_length(a), a * 2], -1), np.stack([a, a * 2], -1))
    for function in vkkit.concatenate, vkkit.stack:
        with pytest.raises(ValueError, match="shapes"):
            function([a, a.T])


def test_a_computed_number_behaves_as_a_numpy_scalar():
    x = vkkit.array([1, 2, 3], np.float32)
    total = before = x.sum()
    total += 1
    assert (f"{before:.1f}", round(total), "abc"[x.argmax()]) == ("6.0", 7, "c")


def test_what_an_array_lacks_says_what_to_use():
    x = vkkit.zeros(3)
    with pytest.raises(AttributeError, match=r"vkkit\.scan"):
        x.cumsum()
    with pytest.raises(ValueError, match="elementwise"), vkkit.record():
        np.sqrt(x)


def test_a_stage_flattens_rows_whose_number_is_on_the_device():
    assert vkkit.unique(with_device_length(np.uint32([[7, 2], [2, 9]]))).values.numpy().tolist() == [2, 7, 9]
