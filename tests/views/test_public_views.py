from pathlib import Path

import numpy as np
import pytest
from helpers import run_python

import vkkit

pytest.importorskip("ipywidgets")


def test_importing_the_views_loads_neither_vulkan_nor_matplotlib():
    code = "import sys, vkkit; dir(vkkit.views); import vkkit.views; print(*sys.modules)"
    assert not {"vulkan", "matplotlib", "ipywidgets"} & set(run_python(code).split())


def test_every_view_loads_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/views.md").read_text("utf-8")
    for name in vkkit.views.__all__:
        assert getattr(vkkit.views, name).__doc__
        assert f"## `{name}`" in manual
    for name in vkkit.views.splats.__all__:
        assert f"| `{name}(" in manual


def test_the_released_paths_and_arguments_still_work(rng):
    from vkkit.views.points import KeyBits, order_picture
    from vkkit.views.radix import RadixPasses

    assert order_picture is vkkit.views.order_picture
    keys = rng.integers(0, 64, 48, np.uint32)
    assert np.array_equal(RadixPasses(keys, digit_bits=2).passes[-1].after, np.sort(keys))
    misplaced = KeyBits(rng.standard_normal((5000, 3)), near=0.1, far=100).misplaced
    assert misplaced[15].mean() > misplaced[16].mean() > misplaced[32].mean()


POINTS, CAMERA = np.eye(3), vkkit.Camera.look_at((0, 0, -5))


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("HistogramTables", ([],), ValueError, "values is empty"),
        ("HistogramTables", ({},), ValueError, "empty dict"),
        ("HistogramTables", ({"names": ["a"]},), TypeError, "names must be bools, integers or floats"),
        ("HistogramTables", ([np.nan],), ValueError, "None of the values is finite"),
        ("HistogramTables", ([1], 0), ValueError, "bins must be from 1 to 256"),
        ("HistogramTables", ([1], [0, 1]), TypeError, "bins is a whole number"),
        ("HistogramTables", ([1], 4, (2, 1)), ValueError, r"range is \(low, high\)"),
        ("HistogramTables", ([1], 4, None, 9), ValueError, "workgroups must be from 1 to 8"),
        ("ScanTiles", ([1j],), TypeError, "not complex128"),
        ("ScanTiles", (np.ones(70_000),), ValueError, "up to 65,536 values"),
        ("ScanTiles", ([1], 100), ValueError, "tile is one of 256, 512"),
        ("ScanTiles", ([1], 256, "mean"), ValueError, "op is one of 'sum'"),
        ("ScanTiles", ([1], 256, "sum", "fast"), ValueError, "variant is one of 'blocks'"),
        ("SplitPasses", (range(33),), ValueError, "1 to 32 unsigned keys"),
        ("SplitPasses", ([1.5],), ValueError, "got float64"),
        ("SplitPasses", ([1], 0), ValueError, "block must be from 1"),
        ("RadixPasses", ([-1, 2],), ValueError, "unsigned keys.*-1 among them"),
        ("RadixPasses", ([[1]],), ValueError, r"got shape \(1, 1\)"),
        ("RadixPasses", ([1], 8), ValueError, "digit_bits must be from 1 to 4"),
        ("RadixPasses", ([1], 2, 0), ValueError, "slices must be from 1"),
        ("KeyBits", (np.ones((5, 2)),), ValueError, r"\[N, 3\]"),
        ("KeyBits", (np.ones((0, 3)),), ValueError, "points is empty"),
        ("KeyBits", (CAMERA,), TypeError, "such as splats.means"),
        ("KeyBits", (POINTS, 0.1, 100, "-y", 33), ValueError, "key_bits must be from 1 to 32"),
        ("order_picture", (POINTS, CAMERA.view_proj, [0]), TypeError, "vkkit.Camera"),
        ("order_picture", (POINTS, CAMERA, [0.5]), TypeError, "row of integers"),
        ("order_picture", (POINTS, CAMERA, [3]), IndexError, "there are 3 points"),
    ],
)
def test_refusals(name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(vkkit.views, name)(*arguments)
