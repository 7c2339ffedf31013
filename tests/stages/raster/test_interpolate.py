import numpy as np
import pytest
from helpers import checked

import vkkit

# A floor one unit below the camera, from 1 to 5 units away. z is left at w / 2.
FLOOR = np.array([[-9, 1, 0.5, 1], [9, 1, 0.5, 1], [-9, 1, 2.5, 5], [9, 1, 2.5, 5]], "f4")
QUAD = [[0, 1, 2], [2, 1, 3]]


@pytest.fixture
def raster():
    return vkkit.rasterize(FLOOR, QUAD, (20, 31))


def test_values_known_in_closed_form(raster):
    x, distance = np.moveaxis(checked(vkkit.interpolate, FLOOR[:, [0, 3]], raster), -1, 0)
    y = (np.arange(12, 20)[:, None] + 0.5) / 10 - 1
    np.testing.assert_allclose(distance[12:], np.ones(31) / y, rtol=1e-5)
    np.testing.assert_allclose(x[12:], ((np.arange(31) + 0.5) / 15.5 - 1) / y, atol=1e-5)
    assert not distance[:12].any()


@pytest.mark.parametrize("channels", [(), (0,), (1,), (2,), (3,), (8,), (70,)])
def test_channels(rng, raster, channels):
    assert checked(vkkit.interpolate, rng.normal(size=(4, *channels)), raster).shape == (20, 31, *channels)


@pytest.mark.parametrize("batch", [(), (1,), (3,)])
def test_batches(rng, batch):
    raster = vkkit.rasterize(FLOOR * rng.uniform(0.5, 1, (3, 1, 4)), QUAD, (9, 7))
    result = checked(vkkit.interpolate, rng.normal(size=(*batch, 4, 6)), raster, config={"items": 4})
    assert result.shape == (3, 9, 7, 6)


@pytest.mark.parametrize("place", [np.array, vkkit.array])
def test_own_indices_give_flat_values_exactly(raster, place):
    result = checked(vkkit.interpolate, [0.1, 1234567], raster, place([[0] * 3, [1] * 3]))
    np.testing.assert_array_equal(result, np.float32([0.1, 1234567, 0])[raster.triangle.numpy()])


def test_a_nan_stays_in_its_triangle(raster):
    result = checked(vkkit.interpolate, [np.nan, 1, 1, 1], raster)
    np.testing.assert_array_equal(np.isnan(result), raster.triangle.numpy() == 0)


def test_no_triangles():
    assert not checked(vkkit.interpolate, np.zeros((0, 3)), vkkit.rasterize(np.zeros((0, 4)), [], (4, 4))).any()


def test_too_few_attributes(raster):
    with pytest.raises(IndexError, match="index 3 is out of range for 3 vertices"):
        vkkit.interpolate(np.ones((3, 2)), raster)
    with pytest.raises(IndexError, match="on the device was out of range"):
        vkkit.interpolate(np.ones((3, 2)), raster, vkkit.array(QUAD)).numpy()
    assert checked(vkkit.interpolate, np.ones(4), raster).max() == 1


def test_bad_arguments(raster):
    with pytest.raises(TypeError, match=r"what vkkit\.rasterize returned"):
        vkkit.interpolate(FLOOR, raster.packed())
    with pytest.raises(ValueError, match="for B views"):
        vkkit.interpolate(np.ones((2, 4, 3)), raster)
    with pytest.raises(
        ValueError, match=r"were drawn and those given differ in length, with the shapes \(2, 3\) and \(1, 3\)"
    ):
        vkkit.interpolate(FLOOR, raster, QUAD[:1])
