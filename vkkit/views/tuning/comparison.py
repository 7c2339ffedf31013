"""Stages side by side over sizes, configs over sizes, and sweeps side by side over configs."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

from vkkit.tuning.results import Metric, config_key, config_text, metric_value, number, require_metric
from vkkit.tuning.sweep import SizeSweep, Sweep
from vkkit.views.style import GREY, Figure, figure, ink_on, legend, literal, timed_on, whole_ticks
from vkkit.views.tuning.heatmap import BEST, TIED, scale_of, title

if TYPE_CHECKING:
    from vkkit.tuning.measure import Comparison, Measurement


def label_plainly(axes: Axes, pattern: str) -> None:
    """Numbers, not powers of ten, on a logarithmic y axis."""
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 8 * low else AutoLocator())
    axes.yaxis.set_major_formatter(pattern)
    axes.yaxis.set_minor_locator(NullLocator())


def scaling(comparison: Comparison, metric: Metric, ax: Any = None) -> Figure:
    require_metric(metric, [one for row in comparison.results.values() for one in row])
    picture, axes = figure(size=(8, 4), ax=ax)
    order = np.argsort(comparison.sizes)
    sizes = np.maximum(comparison.sizes, 1)[order]
    series = {name: [row[index] for index in order] for name, row in comparison.results.items()}

    def at(one: Measurement, *times: float) -> list[float]:
        return [metric_value(metric, one, comparison.copy_speed, seconds) for seconds in times]

    values = np.array([[at(one, one.median, *one.quartiles) for one in row] for row in series.values()])
    scale, label = scale_of(values, metric)
    for (name, row), (middle, first, third) in zip(series.items(), values.transpose(0, 2, 1) / scale, strict=True):
        faults = sorted({one.status for one in row} - {"ok"}) + row[0].notes
        text = literal(f"{name} ({', '.join(faults)})" if faults else name)
        (line,) = axes.plot(sizes, middle, "s:" if row[0].wall_clock else "o-", markersize=4, label=text)
        axes.fill_between(sizes, first, third, color=line.get_color(), alpha=0.25, linewidth=0)
    timed = [row for row in series.values() if all(one.bytes for one in row)]
    if timed and metric in ("time", "items/s", "GB/s", "copy"):
        ceiling = [at(one, one.bytes / comparison.copy_speed)[0] / scale for one in timed[0]]
        text = f"a large copy: {number(comparison.copy_speed / 1e9)} GB/s"
        axes.plot(sizes, ceiling, "--", marker="_", markersize=12, color=GREY, label=text)
    axes.set_xlim(sizes[0] / 1.3, sizes[-1] * 1.3)  # even if nothing was timed
    axes.set_xscale("log", base=2)
    if (values > 0).any():
        axes.set_yscale("log")
        label_plainly(axes, "{x:,g}")
    axes.set(xlabel="size", ylabel=label)
    title(axes, "Median and quartiles", timed_on(comparison.device, comparison))
    legend(axes, ncols=4, fontsize=9)
    return picture


def winners(series: SizeSweep, ax: Any = None) -> Figure:
    """A row for each config that wins somewhere, and a column for each size."""
    configs = {config_key(config): config for config in series.best.values()}
    if not configs:
        raise ValueError(f"No config is ok at any size. {series.sweeps[0].results[:1]}")
    first = series.sweeps[0]
    swept = [
        {key: value for key, value in one.items() if len(first.axes.get(key, ())) != 1} for one in configs.values()
    ]
    names = [textwrap.fill(config_text(one), 36) if one else "the only config" for one in swept]
    lines = 1 + max(name.count("\n") for name in names)
    picture, axes = figure(size=(min(max(4 + 0.7 * len(series), 8), 12), 2 + (0.2 + 0.15 * lines) * len(names)), ax=ax)
    results = [{config_key(one.config): one for one in sweep.results} for sweep in series]
    behind = np.full((len(configs), len(series)), np.nan)
    for (row, column), _ in np.ndenumerate(behind):
        if (one := results[column].get(list(configs)[row])) and one.times:
            behind[row, column] = one.median / (series.sweeps[column].ranking[0].median or np.nan)
    darkest = np.clip(np.nan_to_num(behind).max(), 1.5, 4)
    image = axes.imshow(behind, cmap="viridis_r", norm=LogNorm(1, darkest), aspect="auto")
    for (row, column), ratio in np.ndenumerate(behind):
        one, ties = results[column].get(list(configs)[row]), series.sweeps[column].ties
        text = f"{ratio:.2f}×" if ratio > 0 else one.status if one else "not tried"
        ink = ink_on(image.to_rgba(ratio)) if ratio > 0 else GREY
        axes.text(column, row, text, ha="center", va="center", size=8.5 if ratio > 0 else 7, color=ink)
        if one in ties:
            look = BEST if one is ties[0] else TIED
            axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, zorder=3, clip_on=False, **look))
    axes.set_yticks(range(len(configs)), map(literal, names), size=8.5)
    axes.set_xticks(range(len(series)), [f"{size:,}" for size in series.sizes], size=8.5)
    axes.set_xlabel("size")
    heading = f"{first.stage}: each winner's time over the best at that size{'' if first.checked else '; unchecked'}"
    title(axes, literal(heading), timed_on(first.device, first))
    legend(axes, [Patch(**BEST), Patch(**TIED)], ["best", "within noise of the best"], ncols=2)
    return picture


def portability(sweeps: Sequence[Sweep], ax: Any = None) -> Figure:
    """Configs go along x in the first sweep's order of merit, so another's line shows how well that carries over."""
    if len(sweeps) < 2 or not all(isinstance(sweep, Sweep) for sweep in sweeps):
        raise TypeError("compare takes one or more other sweeps, from tune() or load_sweep().")
    rankings = [{config_key(result.config): result for result in sweep.ranking} for sweep in sweeps]
    common = [key for key in rankings[0] if all(key in ranking for ranking in rankings)]
    if not common:
        raise ValueError("No config is ok in all of these sweeps. Run them with the same space=.")
    picture, axes = figure(size=(8.5, 3.6 + 0.4 * len(sweeps)), ax=ax)
    places = np.arange(1, len(common) + 1)
    for sweep, ranking in zip(sweeps, rankings, strict=True):
        times = np.array([(ranking[key].median, *ranking[key].quartiles) for key in common]).T
        winner = sweep.ranking[0]
        middle, first, third = times / (winner.median or 1)
        shared = config_key(winner.config) in common
        best = config_text(winner.config) if shared else f"{config_text(winner.config)} (not in common)"
        text = f"{timed_on(sweep.device, sweep)}\n{literal(f'{sweep.stage}({sweep.inputs}); best: {best}')}"
        (line,) = axes.plot(places, middle, "o-", markersize=3, linewidth=1, label=text)
        axes.fill_between(places, first, third, color=line.get_color(), alpha=0.25, linewidth=0)
        stars = [places[common.index(config_key(winner.config))]] if shared else []
        axes.plot(stars, np.ones(len(stars)), "*", markersize=13, color=line.get_color())
    axes.set_yscale("log")
    axes.set_ylim(bottom=min(axes.get_ylim()[0], 0.97))  # each sweep's best is at 1, in common or not
    label_plainly(axes, "{x:g}×")
    whole_ticks(axes.xaxis, most=12)
    axes.set(xlabel="the configs in common, by their rank in the first sweep", ylabel="time over that sweep's best")
    axes.set_title("Does a good config stay good?", size=10)
    legend(axes, fontsize=8.5)
    return picture
