"""A histogram as the sum of the tables that its workgroups really counted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vkkit.kit import ceil_div
from vkkit.runtime.execute.trace import trace
from vkkit.stages.scans.histogram import histogram
from vkkit.views.lessons.inputs import some_numbers, whole_number
from vkkit.views.panel import Panel, choice, slider
from vkkit.views.style import COLORS, Figure, figure, whole_ticks

_MOST_BINS = 256
_PER_THREAD = 16  # the values that a thread of histogram.comp takes at a time
_MOST_THREADS = 128  # that every device allows in a workgroup
_DIGIT_WIDTH = 0.07  # in inches


class HistogramTables(Panel):
    """Counts `values` on the device, and stacks the workgroups' tables. A dict of named arrays gives a menu.

    `tables` is [workgroup, bin], and `counts` and `edges` are the result, all as last read from the device.
    """

    def __init__(
        self, values: Any, bins: int = 16, range: tuple[float, float] | None = None, workgroups: int = 4
    ) -> None:
        named = values if isinstance(values, Mapping) else {"values": values}
        if not named:
            raise ValueError("values is an empty dict. Give an array, or a dict of named arrays.")
        self._values = {str(name): some_numbers(one, str(name)) for name, one in named.items()}
        bins = whole_number(bins, "bins", 1, _MOST_BINS)
        self.distribution = choice("distribution", list(self._values))
        self.bins = slider("bins", bins, 1, max(bins, 64))
        self.range = _range_slider(np.concatenate(list(self._values.values()), dtype=np.float64), range)
        self.workgroups = slider("workgroups", whole_number(workgroups, "workgroups", 1, len(COLORS)), 1, len(COLORS))
        menu = [self.distribution] if len(named) > 1 else []
        super().__init__([*menu, self.bins, self.range, self.workgroups])

    def _count(self, values: np.ndarray) -> None:
        # Workgroups just large enough that each takes one stretch of the values. Of more, they take stretches in turn.
        threads = min(ceil_div(len(values), _PER_THREAD * self.workgroups.value), _MOST_THREADS)
        config = {"groups": self.workgroups.value, "local_size": threads, "private_tables": False, "watched": True}
        with trace(buffers=True) as steps:
            result = histogram(values, self.bins.value, self.range.value, config=config)
        self.counts, self.edges = result.counts.numpy(), result.edges.numpy()
        written = [step.buffers["tables"].numpy() for step in steps.steps if "tables" in step.buffers]
        # No workgroup runs if the range holds no number of the values' type.
        self.tables = written[0] if written else np.zeros((0, len(self.counts)), np.uint32)

    def draw(self) -> Figure:
        values = self._values[self.distribution.value]
        self._count(values)
        rows, width = len(self.tables) + 1, self.inches(8)
        result, (above, below) = figure(2, size=(width, 3.8 + 0.25 * rows), sharex=True, height_ratios=[10, rows])
        edges = self.edges.astype(np.float64)
        floor = np.zeros(len(self.counts))
        for table, color in zip(self.tables, COLORS, strict=False):
            above.stairs(floor + table, edges, baseline=floor, fill=True, color=color, alpha=0.8)
            floor = floor + table
        above.stairs(self.counts, edges, color="black", label="the result")
        above.legend(frameon=False)
        above.set(ylabel="count", ylim=(0, 1.15 * max(int(self.counts.max()), 1)))
        whole_ticks(above.yaxis)
        above.set_title(
            f"The workgroups' tables, stacked\n{self.counts.sum():,} of {len(values):,} values in range", size=11
        )
        self._draw_tables(below, edges, width - 0.9)
        return result

    def _draw_tables(self, axes: Axes, edges: np.ndarray, inches: float) -> None:
        rows, middles = [*self.tables, self.counts], (edges[:-1] + edges[1:]) / 2
        colors = [*COLORS[: len(self.tables)], "black"]
        legible = len(middles) * (len(str(self.counts.max())) + 0.5) * _DIGIT_WIDTH <= inches
        for y, (row, color) in enumerate(zip(rows, colors, strict=True)):
            strength, most = (0.35, row.max()) if row is self.counts else (0.8, self.tables.max())
            shades = [(color, 0.04 + strength * count / max(most, 1)) for count in row]
            axes.broken_barh(list(zip(edges[:-1], np.diff(edges), strict=True)), (y - 0.45, 0.9), facecolors=shades)
            if legible:
                for x, count in zip(middles, row, strict=True):
                    axes.text(x, y, str(count), ha="center", va="center", size=8)
        axes.set_yticks(range(len(rows)), [*(f"group {y}" for y in range(len(self.tables))), "result"])
        axes.set(xlabel="value", xlim=(edges[0], edges[-1]), ylim=(len(rows) - 0.5, -0.5))


def _range_slider(values: np.ndarray, chosen: Any) -> Any:
    """It spans the finite values and the chosen range, and starts at that range."""
    finite = values[np.isfinite(values)]
    if chosen is None:
        if not len(finite):
            raise ValueError("None of the values is finite, so they have no range. Pass range=(low, high).")
        chosen = finite.min(), finite.max()
    if np.shape(chosen) != (2,) or not np.isfinite(chosen).all() or chosen[0] > chosen[1]:
        raise ValueError(f"range is (low, high), both finite and in that order; got {chosen!r}.")
    low, high = map(float, chosen)
    least, greatest = float(finite.min(initial=low)), float(finite.max(initial=high))
    step = 10.0 ** np.floor(np.log10((greatest - least or 1) / 50))
    first, last = np.floor(least / step) - 1, np.ceil(greatest / step) + 1
    return slider("range", (low, high), first * step, last * step, step)
