import numpy as np
import pytest
from helpers import checked, with_device_length

import vkkit


@pytest.mark.parametrize(("shape", "dtype"), [((99,), "f4"), ((99, 3), "u1"), ((99, 3), "f2"), ((99, 4, 2), "i8")])
@pytest.mark.parametrize("index_type", ["int8", "uint32", "int64"])
def test_rows(rng, shape, dtype, index_type):
    x = rng.integers(0, 200, shape).astype(dtype)
    checked(vkkit.take, x, rng.integers(-99 * (index_type[0] == "i"), 99, (37, 9)).astype(index_type))


def test_several_words_for_a_thread(rng):
    x, config = rng.random((5, 99, 3), np.float32), {"local_size": 64, "items": 4}
    for n in 1, 18, 400:
        checked(vkkit.take, x, rng.integers(-99, 99, n), 1, config=config)
    result = vkkit.take(x, vkkit.array([*range(70), 99]), 1, config=config)
    with pytest.raises(IndexError, match="set to zero"):
        result.numpy()
    assert np.array_equal(result, np.concatenate([x[:, :70], 0 * x[:, :1]], 1))


def test_empty_and_scalar_indices():
    assert vkkit.take(np.ones((4, 3)), []).shape == (0, 3)
    assert vkkit.take(np.ones((4, 0)), [1, 2]).shape == (2, 0)
    assert vkkit.take([5, 6, 7], -1).item() == 7


def test_lengths_on_the_device():
    x, indices = with_device_length(np.float32([5, 6, 7])), with_device_length(np.int32([-1, 0]))
    assert vkkit.take(x, indices).numpy().tolist() == [7, 5]


@pytest.mark.parametrize("index", [3, -4, 2**32, 2**40 + 1])
@pytest.mark.parametrize("place", [np.array, vkkit.array])
def test_out_of_range(index, place):
    with pytest.raises(IndexError, match="out of range"):
        vkkit.take([1, 2, 3], place([0, index])).numpy()
    assert vkkit.take([1, 2, 3], [2]).item() == 3


def test_a_mask_is_not_indices():
    with pytest.raises(TypeError, match="use compact"):
        vkkit.take([1, 2], [True, False])


@pytest.mark.parametrize("axis", [1, -1, None])
def test_other_axes(rng, axis):
    x = rng.random((6, 5, 3), np.float32)
    for source in x, with_device_length(x):
        checked(vkkit.take, source, [[2, -1], [0, 2]], axis)
    with pytest.raises(IndexError):
        vkkit.take(x, vkkit.array([90]), axis).numpy()
