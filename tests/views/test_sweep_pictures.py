"""Heatmaps, comparisons and differences."""

import io
from functools import partial

import matplotlib.figure
import numpy as np
import pytest
from PIL import Image
from tuning.toys import OFF_BY_ONE, UNWRITTEN, X, doubler, made_up, product

import vkkit
from vkkit.tuning.sweep import SizeSweep, Sweep
from vkkit.views.style import png
from vkkit.views.tuning.heatmap import Cells


def outcome(config):
    special = {(1, 30): "wrong", (2, 30): "unsupported", (4, 30): None}
    return special.get((config["a"], config["b"]), 1e-3 * config["a"] * config["b"] / config["c"])


GRID = [config for config in product(a=[4, 1, 2], b=[10, 20, 30], c=[1, 2]) if (config["a"], config["b"]) != (4, 20)]
SWEEP = made_up(GRID, outcome)


def test_cells_minimise_or_fix_the_other_axes():
    axes = SWEEP.heatmap("a", "b").axes[0]
    np.testing.assert_allclose(axes.images[0].get_array().filled(0), [[5, 10, 20], [10, 20, 0], [0, 0, 0]])
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "2", "4"]
    assert "best over c" in axes.get_title()
    np.testing.assert_allclose(SWEEP.heatmap("b", "a", c=1).axes[0].images[0].get_array()[0, :2], [10, 20])
    assert Cells(SWEEP, "a", "b", {}).values("GB/s")[0, 0] == pytest.approx(8000 / 5e-3 / 1e9)


@pytest.mark.parametrize(("slowest", "darkest"), [(1.02, 1.5), (3, 3), (100, 8)])
def test_the_colours_neither_magnify_noise_nor_give_way_to_one_slow_cell(slowest, darkest):
    norm = made_up(product(a=[1, slowest]), lambda config: float(config["a"])).heatmap().axes[0].images[0].norm
    assert norm.vmax / norm.vmin == pytest.approx(darkest)


def test_cells_that_have_no_time_look_different():
    cells = Cells(SWEEP, "a", "b", {})
    assert [cells.status(column, 2) for column in range(3)] == ["wrong", "unsupported", "pending"]
    assert cells.status(2, 1) == ""
    picture = SWEEP.heatmap("a", "b")
    assert len({patch.get_hatch() for patch in picture.axes[0].patches} - {None}) == 3
    assert {text.get_text() for text in picture.legends[0].texts} == {"best", "wrong", "unsupported", "pending"}


def test_only_the_variants_that_have_both_axes_count():
    grid = product(variant=["p"], a=[1, 2], b=[1, 2]) + product(variant=["q"], a=[1, 3], c=[1, 2])
    sweep = made_up(grid, lambda config: 2.0 if config["variant"] == "p" else 1.0)
    assert Cells(sweep, "a", "b", {}).values("time").tolist() == [[2, 2], [2, 2]]
    assert (Cells(sweep, None, None, {"variant": "q"}).y, Cells(sweep, "a", "c", {}).xs) == ("c", [1, 3])
    with pytest.raises(ValueError, match="No config has b and c"):
        sweep.heatmap("b", "c")


@pytest.mark.parametrize("metric", ["time", "copy"])
@pytest.mark.parametrize(
    "sweep",
    [
        made_up([{}], lambda config: 0.0),
        made_up(product(a=[1, 2]), lambda config: "failed"),
        made_up(product(**{"$a_": ["$\\x$", None, (1, 2)]}), lambda config: 1.0, device="$\\y$"),
    ],
)
def test_odd_sweeps_draw(sweep, metric):
    assert png(sweep.heatmap(metric=metric)).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        (["z"], {}, "no axis 'z'"),
        (["a", "a"], {}, "twice"),
        ([], {"c": 3}, "no value 3"),
        ([], {"metric": "x"}, "GB/s"),
    ],
)
def test_bad_heatmap_arguments(args, keywords, message):
    with pytest.raises(ValueError, match=message):
        SWEEP.heatmap(*args, **keywords)


def test_two_machines_side_by_side_and_software_is_labelled():
    laptop = made_up(product(a=[1, 2, 4]), lambda config: 1 / config["a"], "<b>cpu", software=True)
    picture = made_up(product(a=[1, 2, 4, 8]), lambda config: float(config["a"])).compare(laptop)
    assert [list(line.get_ydata()) for line in picture.axes[0].lines[::2]] == [[1, 2, 4], [4, 2, 1]]
    assert ["software" in text.get_text() for text in picture.legends[0].texts] == [False, True]
    assert "software" in laptop.heatmap().axes[0].get_title()
    assert "<b>" not in laptop._repr_html_()
    with pytest.raises(ValueError, match="No config"):
        laptop.compare(SWEEP)


def test_a_comparison_has_bands_and_a_ceiling(device):
    entries = {"right": doubler(), "bad": (doubler(), {"FAULT": OFF_BY_ONE})}
    comparison = vkkit.compare(entries, X, sizes=[10, 1000], samples=3)
    axes = comparison.figure().axes[0]
    right, bad, ceiling = axes.lines
    assert list(right.get_ydata()) == [one.metric("GB/s") for one in comparison.results["right"]]
    assert bad.get_label() == "bad (wrong)"
    np.testing.assert_allclose(ceiling.get_ydata(), comparison.copy_speed / 1e9)
    assert len(axes.collections) == 2
    assert ("software" in axes.get_title()) == device.software
    assert png(comparison.figure("time"))
    assert "<img" in comparison._repr_html_()


def test_a_single_wrong_element_shows_in_a_large_result():
    x = np.arange(1 << 20, dtype=np.uint32)
    line, image = (vkkit.check(doubler(), one, config={"FAULT": UNWRITTEN}) for one in (x, x.reshape(1024, -1)))
    whole, near = line.figure().axes
    assert np.count_nonzero(whole.patches[0].get_data().values) == 1
    assert list(near.lines[-1].get_xdata()) == [77]
    assert image.figure().axes[0].images[0].get_array().sum() == 1
    assert "<img" in line._repr_html_()
    assert "<img" not in vkkit.check(doubler(), X)._repr_html_()


def test_large_values_are_labelled_as_they_are():
    picture = vkkit.check(doubler(), X + 50_000, config={"FAULT": OFF_BY_ONE}).figure()
    png(picture)  # lays it out
    assert all(abs(int(label.get_text()) - 100_000) < 3000 for label in picture.axes[1].get_yticklabels())


def test_a_wrong_scalar_draws():
    @vkkit.stage(reference=np.max)
    def total(x, *, config):
        return vkkit.reduce(x)

    assert png(vkkit.check(total, X).figure())


@pytest.mark.parametrize("shape", [(1 << 20,), (1024, 1024), (3,)])
@pytest.mark.parametrize("place", [0, -1])
def test_a_wrong_element_at_either_end_shows(shape, place):
    def reference(x):
        x.flat[place] = 1
        return x

    @vkkit.stage(reference=reference)
    def copy(x, *, config):
        return x.copy()

    picture = vkkit.check(copy, np.zeros(shape, np.uint32)).figure()
    pixels = np.asarray(Image.open(io.BytesIO(png(picture))), int)[::-1]
    left, bottom, right, top = map(round, picture.axes[0].bbox.extents)
    inside = pixels[bottom + 3 : top, left + 3 : right]
    assert (inside[..., 0] - inside[..., 2] > 100).sum() > 20  # red or orange, clear of the axes


def test_a_comparison_measures_from_each_sweeps_own_best():
    wide = made_up(product(a=[1, 2, 4]), lambda config: float(config["a"]))
    picture = wide.compare(made_up(product(a=[2, 4]), lambda config: 1 / config["a"]))
    line, star, _, other_star = picture.axes[0].lines
    assert (list(line.get_ydata()), list(star.get_xdata()), list(other_star.get_xdata())) == ([2, 4], [], [2])
    assert [text.get_text().split("best: ")[1] for text in picture.legends[0].texts] == ["a=1 (not in common)", "a=4"]


@pytest.mark.parametrize("metric", ["time", "GB/s"])
def test_a_map_with_no_timings_has_no_colour_bar(metric):
    assert len(made_up(product(a=[1, 2]), lambda config: "wrong").heatmap(metric=metric).axes) == 1
    assert len(SWEEP.heatmap(metric=metric).axes) == 2


def with_flops(size, outcome):
    sweep = made_up(product(a=[1, 2]), outcome)
    header = sweep.records[0] | {"problem_size": size}
    header["problem"] |= {"amounts": {"FLOP/s": 16.0 * size}}
    header["device"] |= {"peak_flops": {"float32": 32e9}}
    counted = Sweep(header)
    for record in sweep.records[1:]:
        counted.add(record)
    return counted


SERIES = SizeSweep([with_flops(1000, lambda c: 1e-6 * (1 + c["a"])), with_flops(8000, lambda c: 16e-6 / c["a"])])


def test_the_roofline_bends_where_the_ceilings_meet():
    axes = SERIES.roofline().axes[0]
    stars, (roof,) = ([line for line in axes.lines if line.get_marker() == mark] for mark in ("*", "None"))
    np.testing.assert_allclose([star.get_xydata()[0] for star in stars], [[2, 8], [16, 16]])
    np.testing.assert_allclose(roof.get_xydata(), [[0.5, 4], [4, 32], [64, 32]])
    assert axes.get_ylabel() == "GFLOP/s"
    with pytest.raises(ValueError, match="flops="):
        SERIES[1000].roofline(SWEEP)


def test_which_config_wins_where():
    axes = SERIES.figure().axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a=1", "a=2"]
    np.testing.assert_allclose(axes.images[0].get_array(), [[1, 2], [1.5, 1]])


def test_rates_get_a_prefix_and_a_function_is_a_metric():
    picture = SERIES[1000].heatmap(metric="FLOP/s")
    assert (picture.axes[1].get_ylabel(), picture.axes[0].images[0].get_array()[0, 0]) == ("GFLOP/s", pytest.approx(8))
    own = SERIES[1000].heatmap(metric=lambda result: result.config["a"] - 2)
    assert own.axes[0].images[0].get_array().tolist() == [[-1, 0]]


def test_pictures_go_on_a_users_axes_and_leave_the_rest_of_the_figure_alone():
    picture = matplotlib.figure.Figure()
    axes = picture.subplots(3, 3).ravel()
    comparison, report = vkkit.compare({"a": doubler()}, X, samples=1), vkkit.check(doubler(), X, config={"FAULT": 1})
    with vkkit.trace() as trace:
        doubler()(X)
    draws = [SWEEP.heatmap, partial(SWEEP.compare, SWEEP), SERIES.figure, SERIES.roofline, comparison.figure]
    for draw, ax in zip([*draws, trace.timeline, report.figure], [*axes[:6], axes[6:8]], strict=True):
        assert draw(ax=ax) is picture
    assert [ax.has_data() for ax in axes] == [True] * 8 + [False]
    assert (picture.legends, picture.get_suptitle()) == ([], "")
    with pytest.raises(TypeError, match="2 axes"):
        report.figure(ax=axes[8])
