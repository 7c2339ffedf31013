"""Pictures of class statistics, and a slider for the outliers' threshold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from vkkit.framework.recording import record
from vkkit.framework.trees import to_host
from vkkit.runtime.execute import selection
from vkkit.runtime.operators import array
from vkkit.stages.class_stats import columns
from vkkit.stages.class_stats.class_stats import class_outliers
from vkkit.stages.class_stats.results import ClassStats, class_names
from vkkit.views import style
from vkkit.views.panel import NARROW_INCHES, Panel, choice, slider

_MOST_CLASSES = 20
_MOST_POINTS = 20_000  # of each mark
_LOOKS = {0: ("not marked", style.GREY, 3), 1: ("unusual rise", style.RED, 14), 2: ("unusual fall", style.BLUE, 14)}


class Largest:
    """The classes that are drawn, in their own order: their `places` in the statistics, and their `names`."""

    def __init__(self, stats: ClassStats, names: Sequence[Any] | None) -> None:
        counts, every = np.asarray(stats.count, np.int64), class_names(stats, names)
        self.places = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
        self.names = [str(every[place]) for place in self.places]
        self.note = (
            f", in the {_MOST_CLASSES} largest of {len(counts):,} classes" if len(counts) > _MOST_CLASSES else ""
        )

    def label(self, axes: Any) -> None:
        axes.set_yticks(range(len(self.names)), [style.literal(name)[:40] for name in self.names])
        axes.set_ylim(len(self.names) - 0.4, -0.6)


def overview(stats: ClassStats, names: Sequence[Any] | None, ax: Any = None) -> style.Figure:
    shown = Largest(stats, names)
    part = ClassStats._make(np.asarray(column, np.float64)[shown.places] for column in stats)
    y = np.arange(len(shown.places))
    result, (rows, means, ratios) = style.figure(1, 3, (10, 1.9 + 0.22 * len(y)), ax, width_ratios=[3, 3, 2])
    (result.suptitle if ax is None else means.set_title)("Change from source to target" + shown.note)
    for other in means, ratios:
        other.sharey(rows)
        other.tick_params(labelleft=False)
    shown.label(rows)

    left = np.zeros(len(y))
    for label, width, color in [
        ("fell", part.falls, style.BLUE),
        ("level", part.kept - part.rises - part.falls, style.GREY),
        ("rose", part.rises, style.RED),
        ("cut off", part.count - part.kept, style.YELLOW),
    ]:
        rows.barh(y, width, left=left, color=color, label=label)
        left = left + width
    rows.set_xlabel("rows")

    means.barh(y, part.mean_fall, color=style.BLUE)
    means.barh(y, part.mean_rise, color=style.RED)
    means.plot(part.mean_change, y, "o", color="black", markerfacecolor="white", label="mean of all kept rows")
    means.set_xlabel("mean fall and mean rise")
    means.xaxis.set_major_formatter(PercentFormatter(1))

    ratios.axvline(1, color=style.GREY)
    ratios.plot(part.ratio, y, "o", color="black")
    ratios.set_xlabel("Σ target / Σ source")
    handles = [*rows.get_legend_handles_labels()[0], *means.get_legend_handles_labels()[0]]
    style.legend(means, handles=handles, ncols=5)
    return result


class OutlierExplorer(Panel):
    """Moving `threshold` replays `class_outliers` on the device. `outliers` holds the latest result."""

    def __init__(self, stats: ClassStats, table: Sequence[Any], names: Sequence[Any] | None, threshold: float) -> None:
        self._axis_names = [getattr(table[i], "name", None) or columns.NAMES[i] for i in (1, 2)]
        call = class_outliers.bind(*table, stats, threshold)
        with selection.using(class_outliers.device(call)):
            self._limit = call.arguments["threshold"] = array(np.float64(threshold))
        with record() as self._pipeline:
            self.outliers = class_outliers.run(call, None)

        values, _ = columns.from_host(to_host(call.arguments))
        self._source, self._target, self._shown = values["source"], values["target"], Largest(stats, names)
        first_class = next(iter(stats.label.numpy()), 0)
        self._place = values["classes"].astype(np.int64) - first_class
        excess = np.abs(self.outliers.excess.numpy())
        high = max(float(np.quantile(np.append(excess[np.isfinite(excess)], [0]), 0.9995)), threshold, 0.01)
        step = 10.0 ** math.floor(math.log10(high / 20))
        self.threshold = slider("threshold", float(threshold), min(0.0, threshold), step * math.ceil(high / step), step)
        self.chosen = choice("class", [("all", -1), *zip(self._shown.names, self._shown.places.tolist(), strict=True)])
        super().__init__([self.threshold, self.chosen])

    def draw(self) -> style.Figure:
        self._limit.write(self.threshold.value)
        self._pipeline.run()
        marks = self.outliers.mark.numpy()
        wanted = (self._place == self.chosen.value) | (self.chosen.value < 0)
        if self.narrow:
            result, (points, bars) = style.figure(2, 1, (NARROW_INCHES, 8.6))
        else:
            result, (points, bars) = style.figure(1, 2, (10, 5), width_ratios=[3, 2])
        result.suptitle(f"Rows more than {self.threshold.value:.3g} past their class's mean rise or fall", wrap=True)
        for mark, (label, color, size) in _LOOKS.items():
            rows = np.flatnonzero((marks == mark) & wanted)
            every = max(math.ceil(len(rows) / _MOST_POINTS), 1)
            label = f"{label}: {len(rows):,} (1 in {every:,} drawn)" if every > 1 else f"{label}: {len(rows):,}"
            points.scatter(self._source[rows[::every]], self._target[rows[::every]], size, color, lw=0, label=label)
            if mark:
                tally = np.bincount(self._place[marks == mark], minlength=self._shown.places.max(initial=0) + 1)
                y = np.arange(len(self._shown.places)) + (0.2 if mark == 2 else -0.2)
                bars.barh(y, tally[self._shown.places], 0.4, color=color)
        left, right = points.get_xlim()
        points.plot([left, right], [left, right], color="black", lw=0.6, label="no change", scalex=False, scaley=False)
        unjudged = f"not judged: {np.sum((marks < 0) & wanted):,}"
        result.legend(loc="outside lower center", ncols=2 if self.narrow else 4, title=unjudged, frameon=False)
        points.set(xlabel=style.literal(self._axis_names[0]), ylabel=style.literal(self._axis_names[1]))
        points.set_title(style.literal(self.chosen.label) if self.chosen.value >= 0 else "All classes", size=10)
        self._shown.label(bars)
        bars.set_title("By class" + self._shown.note, size=10)
        bars.set_xlabel("marked rows")
        style.whole_ticks(bars.xaxis, most=4)
        return result
