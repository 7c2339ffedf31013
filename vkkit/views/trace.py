"""A trace as a timeline, and as a step-through of what each step wrote."""

import numpy as np
from matplotlib.axes import Axes

from vkkit.runtime.execute.trace import Step, Trace
from vkkit.tuning.results import duration, time_unit
from vkkit.views import buffers
from vkkit.views.panel import Panel, choice, slider
from vkkit.views.style import COLORS, Figure, figure, literal, timed_on
from vkkit.views.widget import weakly


def _require_steps(trace: Trace) -> None:
    if not trace.steps:
        raise ValueError("This trace has no steps. Call a stage or a kernel inside the `with vkkit.trace()` block.")


def _draw(axes: Axes, trace: Trace, current: int | None = None) -> None:
    """A row for each shader, and a bar for each time that it ran."""
    scale, unit = time_unit(trace.time)
    rows: dict[str, list[tuple[float, float]]] = {}
    now = 0.0
    for index, step in enumerate(trace.steps):
        rows.setdefault(step.name, []).append((now, step.time / scale))
        if index == current:
            axes.axvspan(now, now + step.time / scale, facecolor="#00000018", edgecolor="black", linewidth=0.8)
        now += step.time / scale
    for row, bars in enumerate(rows.values()):
        colour = COLORS[row % len(COLORS)]
        axes.broken_barh(bars, (row - 0.35, 0.7), facecolor=colour, edgecolor=colour, linewidth=0.4)
        total = f" {len(bars)}×, {duration(scale * sum(width for _, width in bars))}"
        axes.text(1, row, total, transform=axes.get_yaxis_transform(), va="center", size=8)
    axes.set_yticks(range(len(rows)), map(literal, rows), size=8.5)
    axes.set(xlabel=f"device time, {unit}", ylim=(len(rows) - 0.5, -0.5), xlim=(0, now or 1))
    where = timed_on(trace.device.name, trace.device) if trace.device else ""
    axes.set_title(f"{len(trace.steps)} steps in {duration(trace.time)}\n{where}", size=9, wrap=True)


def _height(trace: Trace) -> float:
    return min(1.2 + 0.25 * len({step.name for step in trace.steps}), 12)


def timeline(trace: Trace, ax: Axes | None = None) -> Figure:
    _require_steps(trace)
    picture, axes = figure(size=(9, _height(trace)), ax=ax)
    _draw(axes, trace)
    return picture


def _contents(step: Step, name: str) -> tuple[np.ndarray, str]:
    """The rows of a buffer that hold something, and a description of them."""
    values = step.buffers[name].numpy()
    what = f"{name}, {values.dtype}{list(values.shape)}"
    if name in step.counts:
        values = values[: int(step.counts[name])]
        return values, f"{what}, whose length on the device is {len(values):,}"
    if values.ndim and not buffers.is_image(values.shape) and (rows := buffers.written_rows(values)) < len(values):
        return values[:rows], f"{what}, unwritten from index {rows:,}"
    return values, what


class TraceExplorer(Panel):
    """`values` is the buffer on show, as it was just after the step, without any unused rows at its end."""

    def __init__(self, trace: Trace) -> None:
        _require_steps(trace)
        if not trace.keeps_buffers:
            raise ValueError("This trace kept no buffers. Make it with vkkit.trace(buffers=True).")
        self.trace = trace
        self.step = slider("step", len(trace.steps) - 1, 0, len(trace.steps) - 1)
        self.buffer = choice("buffer", [])
        self._list_buffers()
        self.step.observe(weakly(self._list_buffers), "value")
        super().__init__([self.step, self.buffer])

    def _list_buffers(self, change: object = None) -> None:
        kept, chosen = self.trace.steps[self.step.value].buffers, self.buffer.value
        self.buffer.options = list(kept)
        self.buffer.value = chosen if chosen in kept else max(kept, key=lambda name: kept[name].nbytes, default=None)

    def draw(self) -> Figure:
        step, height = self.trace.steps[self.step.value], _height(self.trace)
        picture, (top, bottom) = figure(2, size=(self.inches(9), height + 3.2), height_ratios=[height - 0.9, 2.3])
        _draw(top, self.trace, self.step.value)
        self.values: np.ndarray | None = None
        outcome = "wrote no array"
        if self.buffer.value in step.buffers:
            self.values, what = _contents(step, self.buffer.value)
            outcome = f"wrote\n{what}"
            buffers.show(bottom, self.values)
        else:
            bottom.set_axis_off()
        title = f"Step {self.step.value}, {step.name} ({duration(step.time)}), {outcome}"
        bottom.set_title(literal(title), size=9.5, wrap=True)
        return picture
