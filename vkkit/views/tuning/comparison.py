"""Stages side by side over sizes, and sweeps side by side over configs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

from vkkit.tuning.results import config_key, config_text, number
from vkkit.tuning.sweep import Sweep
from vkkit.views.style import GREY, Figure, figure, literal, timed_on, whole_ticks
from vkkit.views.tuning.heatmap import scale_of

if TYPE_CHECKING:
    from vkkit.tuning.measure import Comparison


def _label_plainly(axes: Axes, pattern: str) -> None:
    """Numbers, not powers of ten, on a logarithmic y axis."""
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 8 * low else AutoLocator())
    axes.yaxis.set_major_formatter(pattern)
    axes.yaxis.set_minor_locator(NullLocator())


def scaling(comparison: Comparison, metric: str) -> Figure:
    picture, axes = figure(size=(8, 4))
    order = np.argsort(comparison.sizes)
    sizes = np.maximum(comparison.sizes, 1)[order]
    series = {name: [row[index] for index in order] for name, row in comparison.results.items()}
    values = np.array(
        [[[one.metric(metric, t) for t in (one.median, *one.quartiles)] for one in row] for row in series.values()]
    )
    scale, label = scale_of(values, metric)
    for (name, row), (middle, first, third) in zip(series.items(), values.transpose(0, 2, 1) / scale, strict=True):
        faults = sorted({one.status for one in row} - {"ok"})
        if not row[0].checked:
            faults.append("unchecked")
        text = literal(f"{name} ({', '.join(faults)})" if faults else name)
        (line,) = axes.plot(sizes, middle, "o-", markersize=4, label=text)
        axes.fill_between(sizes, first, third, color=line.get_color(), alpha=0.25, linewidth=0)
    if timed := [row for row in series.values() if all(one.bytes for one in row)]:
        ceiling = [one.metric(metric, one.bytes / comparison.copy_speed) / scale for one in timed[0]]
        text = f"a large copy: {number(comparison.copy_speed / 1e9)} GB/s"
        axes.plot(sizes, ceiling, "--", marker="_", markersize=12, color=GREY, label=text)
    axes.set_xlim(sizes[0] / 1.3, sizes[-1] * 1.3)  # even if nothing was timed
    axes.set_xscale("log", base=2)
    if (values > 0).any():
        axes.set_yscale("log")
        _label_plainly(axes, "{x:,g}")
    axes.set(xlabel="size", ylabel=label)
    axes.set_title(f"Median and quartiles\n{timed_on(comparison.device, comparison)}", size=9.5)
    picture.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return picture


def portability(sweeps: Sequence[Sweep]) -> Figure:
    """Configs go along x in the first sweep's order of merit, so another's line shows how well that carries over."""
    if len(sweeps) < 2 or not all(isinstance(sweep, Sweep) for sweep in sweeps):
        raise TypeError("compare takes one or more other sweeps, from tune() or load_sweep().")
    rankings = [{config_key(result.config): result for result in sweep.ranking} for sweep in sweeps]
    common = [key for key in rankings[0] if all(key in ranking for ranking in rankings)]
    if not common:
        raise ValueError("No config is ok in all of these sweeps. Run them with the same space=.")
    picture, axes = figure(size=(8.5, 3.6 + 0.4 * len(sweeps)))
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
    _label_plainly(axes, "{x:g}×")
    whole_ticks(axes.xaxis, most=12)
    axes.set(xlabel="the configs in common, by their rank in the first sweep", ylabel="time over that sweep's best")
    axes.set_title("Does a good config stay good?", size=10)
    picture.legend(loc="outside lower center", frameon=False, fontsize=8.5)
    return picture
