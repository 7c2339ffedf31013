import numpy as np
import pytest
from helpers import checked

import vkkit

IMAGE = np.array([[0, 10], [20, 30]], np.uint8)


@pytest.mark.parametrize(
    ("filter", "wrap", "expected"),
    [
        ("linear", "repeat", [10, 20, 15, 5, 10, 4]),
        ("linear", "clamp", [10, 20, 15, 0, 0, 10]),
        ("nearest", "repeat", [10, 20, 30, 0, 10, 0]),
        ("nearest", "clamp", [10, 20, 30, 0, 0, 10]),
    ],
)
def test_known_values(filter, wrap, expected):
    uv = [(0.75, 0.25), (0.25, 0.75), (0.5, 0.5), (0, 0.25), (-0.25, 0.25), (1.05, 0.25)]
    np.testing.assert_allclose(checked(vkkit.texture, IMAGE, uv, filter, wrap), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 13, 3), (5, 300, 8), (1, 6, 5, 2), (4, 6, 5, 2)])
@pytest.mark.parametrize(("filter", "wrap"), [("linear", "repeat"), ("nearest", "clamp")])
def test_shapes(rng, shape, filter, wrap):
    result = checked(vkkit.texture, rng.normal(size=shape), rng.uniform(-2, 3, (4, 9, 11, 2)), filter, wrap)
    assert result.shape == (4, 9, 11, shape[-1])


@pytest.mark.parametrize("filter", ["linear", "nearest"])
@pytest.mark.parametrize("wrap", ["repeat", "clamp"])
def test_extreme_coordinates(filter, wrap):
    uv = [(u, 0.3) for u in (np.nan, np.inf, -np.inf, 3e38, -3e38, -1e-9, 1 - 1e-7, 1)]
    result = checked(vkkit.texture, IMAGE + 1, uv, filter, wrap)
    assert (result > 0).tolist() == [False] * 3 + [True] * 5


def test_one_coordinate_and_none():
    assert checked(vkkit.texture, IMAGE, [0.5, 0.5]) == 15
    assert checked(vkkit.texture, np.ones((2, 2, 3)), np.zeros((0, 2))).shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"filter": "cubic"}, "'linear' or 'nearest'"),
        ({"wrap": "mirror"}, "'repeat' or 'clamp'"),
        ({"image": np.ones((0, 4, 3))}, "with texels"),
        ({"image": np.ones((3, 4, 4, 1))}, "3 images need"),
        ({"uv": np.ones((5, 3))}, r"\[\.\.\., 2\]"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        vkkit.texture(**{"image": IMAGE, "uv": np.ones((5, 2))} | change)
