import numpy as np
import pytest
from helpers import checked, edges, random_bits, with_device_length

import vkkit

SMALL = {"local_size": 64, "items": 4}


@pytest.mark.subgroups
@pytest.mark.parametrize("config", [None, SMALL, SMALL | {"force_fallback": True, "polls": 1}], ids=str)
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_sizes_and_shares(rng, config, share):
    for n in [*edges(256), 4095, 4096, 4097]:
        x, mask = random_bits(rng, n, "uint32"), rng.random(n) < share
        assert np.array_equal(vkkit.compact(x, mask, config=config), x[mask])


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64", "complex128"])
def test_elements_keep_their_bits(rng, dtype):
    x, mask = random_bits(rng, 5001, dtype), rng.random(5001) < 0.5
    result = vkkit.compact(x, mask).numpy()
    assert result.dtype == x.dtype
    assert result.tobytes() == x[mask].tobytes()


@pytest.mark.parametrize("mask_shape", [(50,), (50, 7), (50, 7, 3)])
def test_rows(rng, mask_shape):
    checked(vkkit.compact, rng.random((50, 7, 3), np.float32), rng.random(mask_shape) < 0.5)


@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_integer_masks_keep_what_is_not_zero(dtype):
    assert vkkit.compact(np.uint32([1, 2, 3, 4]), np.array([0, 256, 0, 1], dtype)).numpy().tolist() == [2, 4]


def test_the_count_stays_on_the_device(rng):
    values = rng.integers(0, 100, 3000, np.uint32)
    x, mask = with_device_length(values), vkkit.array(np.ones(3000, bool))
    with vkkit.record() as pipeline:
        kept = vkkit.compact(x, mask)
        total = vkkit.reduce(kept)
    assert (kept.capacity, kept.shape, int(kept.count)) == (3000, (3000,), 3000)
    mask.write(np.arange(3000) % 3 == 0)
    pipeline.run()
    assert np.array_equal(kept, values[::3])
    assert int(total) == values[::3].sum()


def test_refusals():
    with pytest.raises(ValueError, match=r"x and the mask differ in length, with the shapes \(3,\) and \(2,\)"):
        vkkit.compact([1, 2, 3], [True, False])
    with pytest.raises(ValueError, match=r"\(1, 2\) does not fit x of shape \(1, 3\)"):
        vkkit.compact([[1, 2, 3]], [[True, False]])
    with pytest.raises(TypeError, match="bools or integers"):
        vkkit.compact([1, 2], [0.5, 0.0])
