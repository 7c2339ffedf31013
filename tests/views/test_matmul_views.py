import numpy as np
import pytest

import vkkit
from vkkit.views.style import png

pytestmark = pytest.mark.images


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_four_neighbouring_texels_hold_a_block(dtype):
    matrix = np.arange(1, 61, dtype=dtype).reshape(6, 10)
    texels = vkkit.matmul.pack(matrix).texels(99, 99).numpy()
    padded = np.pad(matrix, [(0, 2), (0, 2)])
    assert texels.shape == (2, 12, 4)
    for y, x in np.ndindex(2, 3):
        assert np.array_equal(texels[y, 4 * x : 4 * x + 4], padded[4 * y : 4 * y + 4, 4 * x : 4 * x + 4])


@pytest.mark.parametrize(("shape", "cells"), [((6, 10), 96), ((3,), 16), ((2, 3, 5), 32), ((40, 50), 96)])
def test_the_picture_shows_each_element_on_both_sides(shape, cells):
    figure = vkkit.matmul.pack(np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)).figure()
    matrix, image = ([text.get_text() for text in axes.texts] for axes in figure.axes)
    assert sorted(matrix) == sorted(text for text in image if text != "0")
    assert len(image) == cells
    assert png(figure).startswith(b"\x89PNG")


def test_an_empty_matrix_has_no_image():
    with pytest.raises(ValueError, match="has elements"):
        vkkit.matmul.pack(np.zeros((0, 3), np.float32)).figure()
