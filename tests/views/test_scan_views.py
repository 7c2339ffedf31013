"""The pictures of the histogram's tables and of the scan's tiles."""

import numpy as np
import pytest

import vkkit

pytest.importorskip("ipywidgets")

from vkkit.views import HistogramTables, ScanTiles


@pytest.mark.subgroups
def test_each_table_is_the_histogram_of_its_workgroups_stretch(rng):
    named = {"normal": rng.normal(size=1024), "sorted": np.sort(rng.integers(-4, 9, 1024))}
    view = HistogramTables(named, 12, (-2, 2))
    for control, value in (view.bins, 5), (view.distribution, "sorted"), (view.range, (0, 8)), (view.workgroups, 2):
        control.value = value
        assert view.error is None
        stretches = np.split(named[view.distribution.value], view.workgroups.value)
        expected = [np.histogram(stretch, view.bins.value, view.range.value)[0] for stretch in stretches]
        assert np.array_equal(view.tables, expected)
        assert np.array_equal(view.counts, np.sum(expected, axis=0))
    assert [int(text.get_text()) for text in view.figure.axes[1].texts] == [*view.tables.flat, *view.counts]


@pytest.mark.parametrize(
    ("values", "limits"),
    [([7], None), ([True, False], None), ([1, np.nan, np.inf, 2], (1, 2)), (np.uint8([3]), (300, 400))],
)
def test_tables_of_awkward_values_add_up(values, limits):
    view = HistogramTables(values, 4, limits)
    assert np.array_equal(view.tables.sum(axis=0), vkkit.histogram.reference(values, 4, limits)[0])


@pytest.mark.subgroups
@pytest.mark.parametrize(("op", "dtype"), [("sum", "int32"), ("min", "float32"), ("max", "int64")])
def test_totals_and_carries_are_those_of_the_tiles(rng, op, dtype):
    x = rng.integers(-1000, 1000, 5000).astype(dtype)
    ufunc = {"sum": np.add, "min": np.minimum, "max": np.maximum}[op]
    view = ScanTiles(x, op=op)
    for control, value in (view.tile, 512), (view.variant, "lookback"), (view.variant, "fallback"):
        control.value = value
        assert view.error is None
        starts = np.arange(0, len(x), 512)
        assert np.array_equal(view.result, ufunc.accumulate(x))
        assert np.array_equal(view.totals, ufunc.reduceat(x, starts))
        assert np.array_equal(view.carries, vkkit.scan.reference(x, op, exclusive=True)[starts])


@pytest.mark.subgroups
def test_how_far_each_tile_looked_back():
    view, tiles = ScanTiles(np.ones(20 * 256, np.int32)), np.arange(20)
    assert view.looked.tolist() == [0] * 20
    for variant in "lookback", "fallback":
        view.variant.value = variant
        assert (np.minimum(tiles, 1) <= view.looked).all()
        assert (view.looked <= tiles).all()
        assert (view.recomputed <= view.looked).all()
    # Odd tiles are silent: none can end a look back, and each that is passed is computed again.
    assert ((tiles - view.looked) % 2 == 0).all()
    assert (view.recomputed >= view.looked // 2).all()
    assert [bar.get_height() for bar in view.figure.axes[2].containers[1]] == view.recomputed.tolist()


@pytest.mark.parametrize(("value", "wraps"), [(2**22, False), (2**23, True)])
def test_a_sum_that_wraps_says_so_and_its_bars_follow_it(value, wraps):
    inputs, sums, _ = ScanTiles(np.full(768, value, np.uint32)).figure.axes
    assert ("wraps round in uint32" in inputs.get_title()) == wraps
    assert sums.patches[0].get_data().values.tolist() == [tiles * 256 * value % 2**32 for tiles in (1, 2, 3)]


def test_a_lone_tile_says_why_it_does_not_look_back():
    view = ScanTiles([1.5, np.nan, np.inf], variant="lookback")
    assert np.isnan(view.totals).tolist() == [True]
    assert "only one" in view.figure.axes[2].texts[0].get_text()
