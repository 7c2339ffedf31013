import copy

import numpy as np
import pytest
from helpers import FLOATS, INTEGERS, random_bits, with_device_length

import vkkit
from vkkit.runtime.execute import transfer
from vkkit.runtime.operators import copy_in_shader


@pytest.mark.parametrize("dtype", ["bool", "complex64", *INTEGERS, *FLOATS])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (5, 0, 2), (257, 301)])
def test_round_trip(rng, dtype, shape):
    data = random_bits(rng, int(np.prod(shape)), dtype).reshape(shape)
    x = vkkit.array(data)
    assert (x.shape, x.dtype, x.size, x.ndim) == (shape, data.dtype, data.size, data.ndim)
    assert x.numpy().tobytes() == data.tobytes()


@pytest.mark.parametrize("size", [2**17 - 1, 2**17, 2**17 + 1, 5 * 2**17 + 3])
def test_transfers_of_several_chunks(rng, monkeypatch, size):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 2**17)
    data = random_bits(rng, size, "uint8")
    assert np.array_equal(vkkit.array(data), data)


def test_a_transfer_large_enough_for_threads(rng):
    data = random_bits(rng, 9_000_001, "uint32")
    assert np.array_equal(vkkit.array(data), data)


def test_any_strides_byte_order_or_records():
    data = np.arange(60, dtype=">i4").reshape(3, 4, 5)[::-1, :, ::2].T
    assert np.array_equal(vkkit.array(data), data)
    assert vkkit.array(data).dtype.isnative
    records = np.array([(1.5, 2)], [("a", ">f4"), ("b", "u1")])
    assert vkkit.array(records).numpy().tolist() == [(1.5, 2)]


def test_the_host_data_may_change_at_once():
    data = np.ones(100_000, np.float32)
    x = vkkit.array(data)
    data[:] = 2
    assert x.numpy().max() == 1


def test_zeros_of_an_odd_size():
    assert vkkit.zeros((3, 3), np.uint8).numpy().tolist() == [[0] * 3] * 3


def test_reshape_and_view_share_memory():
    x = vkkit.zeros(6, np.float32)
    grid, bits = x.reshape(2, -1), x.view(np.uint32)
    x.write([1, 2, 3, 4, 5, 6])
    assert grid.numpy().tolist() == [[1, 2, 3], [4, 5, 6]]
    assert bits.numpy()[0] == 0x3F800000
    assert x.reshape((3, 2)).shape == (3, 2)
    with pytest.raises(ValueError, match="reshape"):
        x.reshape(4)


def test_copies_are_independent():
    x = vkkit.array([1, 2])
    y, z = vkkit.array(x), x.copy()
    x.write(vkkit.array([3, 4]))
    assert [one.numpy().tolist() for one in (x, y, z)] == [[3, 4], [1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("dtype", "data", "error"),
    [
        ("u1", [1, 256], TypeError),
        ("u4", [1, -1], TypeError),
        ("i4", [0.5, 1], TypeError),
        ("f4", np.array([0.1, 1]), TypeError),
        ("f8", np.array([2**60 + 1, 1]), TypeError),
        ("f4", np.array([1j, 1]), TypeError),
        ("f2", [1e9, 1], TypeError),
        ("f4", [1, 2, 3], ValueError),
    ],
)
def test_a_refused_write_loses_nothing(dtype, data, error):
    x = vkkit.array([7, 8], dtype)
    with pytest.raises(error):
        x.write(data)
    assert x.numpy().tolist() == [7, 8]


def test_a_length_on_the_device():
    x = with_device_length(np.arange(6).reshape(3, 2), spare=5)
    assert (x.capacity, x.shape, len(x), int(x.count)) == (8, (3, 2), 3, 3)
    assert x.numpy().tolist() == [[0, 1], [2, 3], [4, 5]]
    assert repr(x).startswith("<Array int64[≤8, 2]")
    assert int(vkkit.zeros((9, 2)).count) == 9
    with pytest.raises(ValueError, match="keep its first axis"):
        x.reshape(2, 8)


@pytest.mark.parametrize("data", [["a"], [None], np.array(["2020-01-01"], "M8[D]"), {"a": 1}])
def test_only_numbers(data):
    with pytest.raises(TypeError, match="holds numbers"):
        vkkit.array(data)


def test_other_refusals():
    with pytest.raises(ValueError, match="mask"):
        vkkit.array(np.ma.array([1, 2], mask=[0, 1]))
    with pytest.raises(ValueError, match="negative"):
        vkkit.empty((2, -1))
    with pytest.raises(TypeError):
        vkkit.empty(2.5)


@pytest.mark.parametrize("make", [lambda: vkkit.empty(2**45), lambda: vkkit.array(np.broadcast_to(1, (2**20, 2**20)))])
def test_past_the_size_limit(make):
    with pytest.raises(vkkit.OutOfMemoryError, match="past the limit"):
        make()
    assert vkkit.zeros(1).item() == 0


@pytest.mark.parametrize("nbytes", [1, 4, 15, 16, 17, 28, 8192, 8197, (1 << 22) + 3])
def test_both_ways_to_copy(rng, nbytes):
    data = rng.integers(0, 256, nbytes, np.uint8)
    source, target = vkkit.array(data), vkkit.empty(nbytes, np.uint8)
    copy_in_shader(source, target)
    assert np.array_equal(target, data)
    assert np.array_equal(source.copy(), data)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_memory_of_its_own(duplicate):
    x = vkkit.array([1, 2, 3]).with_count(vkkit.array(np.uint32(2)))
    y = duplicate(x)
    x.with_count(None).write([7, 8, 9])
    x.count.write(1)
    assert y.numpy().tolist() == [1, 2]


def test_views_of_one_array_still_share_after_a_deep_copy():
    camera, other = vkkit.Camera.look_at((0, 0, -1)), vkkit.Camera.look_at((3, 0, 0))
    original = camera.to_device()
    duplicate = copy.deepcopy(original)
    duplicate.write(other)
    assert np.array_equal(duplicate.view_proj, other.view_proj)
    assert np.array_equal(original.view_proj, camera.view_proj)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 2**22 + 1])
@pytest.mark.parametrize("upload", [False, True])
def test_a_write_stops_at_a_length_on_the_device(rows, upload):
    x, ones = vkkit.array(np.full(rows + 8, 7, np.uint8)), np.ones(rows, np.uint8)
    x.with_count(vkkit.array(np.uint32(rows))).write(vkkit.array(ones) if upload else ones)
    assert np.array_equal(x.numpy(), np.r_[ones, [7] * 8])
