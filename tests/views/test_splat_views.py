import numpy as np
import pytest

import vkkit
from vkkit.views.scenes import splats as views
from vkkit.views.style import png

CAMERA = vkkit.Camera(np.eye(4), 32, 32, 0, 0, width=96, height=64)


def dots(*pixels):
    n = len(pixels)
    means = np.c_[np.reshape(pixels, (n, 2)) / 32, np.ones(n)]
    return vkkit.Splats(means, np.full((n, 3), 0.01), np.ones((n, 4)), np.ones(n), np.ones((n, 1, 3)))


def test_splats_per_tile():
    with vkkit.trace(buffers=True) as trace:
        vkkit.render_splats(dots((10, 10), (20, 10), (64, 32), (500, 0)), CAMERA, config={"tile_size": 32})
    assert views.splats_per_tile(trace).tolist() == [[2, 1, 1], [0, 1, 1]]
    assert views.tiles(views.splats_per_tile(trace)).axes[1].get_title() == "6 overlaps"
    with pytest.raises(ValueError, match="buffers=True"):
        views.splats_per_tile(vkkit.trace())


def test_errors_are_titled_with_their_psnr():
    exact = np.zeros((4, 4, 3))
    titles = [axes.get_title() for axes in views.errors({"off": exact + 0.1, "same": exact}, exact).axes[:4]]
    assert titles == ["off", "same", "PSNR 20.0 dB", "no error"]


def test_an_empty_frame_can_be_shown():
    assert png(views.outputs(vkkit.render_splats(dots(), CAMERA))).startswith(b"\x89PNG")
