"""`sweep.explore()`: a heatmap to steer, pick cells from, and fill with new sweeps."""

from collections.abc import Sequence
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from vkkit.tuning.results import Result, config_text, time_unit
from vkkit.tuning.sweep import Sweep
from vkkit.views.panel import NARROW_INCHES, Panel, choice, drawing, side_by_side
from vkkit.views.style import BLUE, GREY, Figure, figure, whole_ticks
from vkkit.views.tuning import heatmap
from vkkit.views.tuning.editor import GridEditor
from vkkit.views.tuning.tables import results_html, text_html
from vkkit.views.widget import close_with_parts, weakly

_ALL, _NO_AXIS = "all", "none"


def _offer(menu: Any, options: Sequence[Any], fallback: Any) -> None:
    """Changes a menu's options, and keeps its choice if that is still among them."""
    chosen = menu.value
    if list(menu.options) != list(options):
        menu.options = options
        menu.value = chosen if chosen in options else fallback
    menu.layout.display = None if len(options) > 1 else "none"


def _metrics(sweep: Sweep) -> list[tuple[str, str]]:
    return [("share of copy speed" if name == "copy" else name, name) for name in sweep.metrics]


def _title(sweep: Sweep) -> str:
    variants = "".join(f" {name}" for name in sweep.axes.get("variant", []))
    return f"{sweep.stage}({sweep.inputs}){variants}: {sweep.size:,} configs on {sweep.device}"


def _labels(sweeps: Sequence[Sweep]) -> list[tuple[str, int]]:
    """For the menu. Sweeps with one title also name the axes in which they differ, or else when they started."""
    labels = []
    for index, sweep in enumerate(sweeps):
        twins = [other for other in sweeps if other is not sweep and _title(other) == _title(sweep)]
        own = {name: values for name, values in sweep.axes.items() if any(t.axes.get(name) != values for t in twins)}
        marks = [f"{name} {', '.join(map(str, values))}" for name, values in own.items()]
        if any(twin.axes == sweep.axes for twin in twins):
            marks.append(sweep.records[0].get("started", "undated"))
        labels.append((f"{index + 1}. {'; '.join([_title(sweep), *marks])}", index))
    return labels


def _draw_samples(axes: Axes, result: Result | None) -> None:
    if result is None or not result.times:
        axes.set_axis_off()
        return
    scale, unit = time_unit(result.median)
    axes.axhspan(*np.divide(result.quartiles, scale), color=GREY, alpha=0.2, linewidth=0)
    axes.axhline(result.median / scale, color=GREY)
    axes.plot(range(1, len(result.times) + 1), np.divide(result.times, scale), ".", color=BLUE)
    whole_ticks(axes.xaxis, most=4)
    axes.set(xlabel="sample", ylabel=f"time, {unit}")
    axes.set_title("The picked cell", size=9.5)


class Explorer(Panel):
    """`sweep` and `cells` are what is on show, and `picked` has the results in the cell that was clicked."""

    def __init__(self, *sweeps: Sweep) -> None:
        if not all(isinstance(sweep, Sweep) for sweep in sweeps):
            raise TypeError("explore takes other sweeps, from tune() or load_sweep().")
        self.sweeps = list(sweeps)
        self.source = choice("sweep", _labels(sweeps))
        self.variant, self.x, self.y = choice("variant", []), choice("x", []), choice("y", [])
        self.metric = choice("metric", _metrics(sweeps[0]))
        self.fixed: dict[str, Any] = {}  # a menu for each of the other axes
        self._others, self.details = side_by_side(), ipywidgets.HTML()
        self._editor = editor = GridEditor(weakly(self._show))
        self.grid, self.preset, self.timeout = editor.text, editor.preset, editor.timeout
        self.start_button, self.stop_button = editor.start_button, editor.stop_button
        self._place: tuple[Any, ...] | None = None  # the picked cell's axes and values
        self._shown: Sweep | None = None
        self._adjusting = False
        super().__init__([self.source, self.variant, self.x, self.y, self.metric, self._others], [self.details])
        # The editor comes first, where nothing that a sweep changes can move Stop.
        self.children: tuple[Any, ...]
        script, menus, *_ = self.children
        self.children = (script, editor.box, self.message, menus, self.image, self.details)
        self.start_button.on_click(weakly(self.start))
        self.stop_button.on_click(weakly(self.stop))

    @property
    def sweep(self) -> Sweep:
        return self.sweeps[self.source.value]

    def _adjust(self) -> dict[str, Any]:
        """Fits the menus to the sweep and to each other. Returns the values that they fix."""
        sweep = self.sweep
        variants = sweep.axes.get("variant", [])
        leader = next((one.config.get("variant") for one in sweep.ranking), _ALL)
        several = len(variants) > 1 and len(sweep.axes) > 1
        _offer(self.variant, [_ALL, *variants] if several else [_ALL], leader if several else _ALL)
        fixed = {} if self.variant.value == _ALL else {"variant": self.variant.value}
        free = [*heatmap.varying(sweep, fixed)] or [_NO_AXIS]
        _offer(self.x, free, free[0])
        rest = [*heatmap.varying(sweep, fixed, self._axis(self.x)), _NO_AXIS]
        _offer(self.y, rest, rest[0])
        if list(self.metric.options) != (metrics := _metrics(sweep)):
            chosen, self.metric.options = self.metric.value, metrics
            self.metric.value = chosen if chosen in sweep.metrics else "time"
        self.source.layout.display = None if len(self.sweeps) > 1 else "none"
        if sweep is not self._shown:
            self._shown, self._place = sweep, None
            self._editor.edit(sweep)
            while self.fixed:
                close_with_parts(self.fixed.popitem()[1])
        return self._fix_others(fixed)

    @staticmethod
    def _axis(menu: Any) -> str | None:
        return None if menu.value == _NO_AXIS else str(menu.value)

    def _fix_others(self, fixed: dict[str, Any]) -> dict[str, Any]:
        """Each further axis gets a menu of the values that go with the choices to its left."""
        sweep, shown = self.sweep, (self._axis(self.x), self._axis(self.y))
        menus = {}
        for name, every in heatmap.varying(sweep, fixed, *shown).items():
            values = heatmap.varying(sweep, fixed, *shown).get(name)
            if values and len(every) > 1 and name != "variant":
                if name not in self.fixed:
                    self.fixed[name] = choice(name, ["best"])
                    self.fixed[name].observe(weakly(self.refresh), "value")
                menus[name] = menu = self.fixed.pop(name)
                _offer(menu, ["best", *map(str, values)], "best")
                fixed = fixed | ({name: values[menu.index - 1]} if menu.index else {})
        for menu in self.fixed.values():
            close_with_parts(menu)
        self.fixed, self._others.children = menus, list(menus.values())
        return fixed

    def refresh(self, change: object = None) -> None:
        with drawing:
            if not self._adjusting:
                super().refresh()

    def draw(self) -> Figure:
        self._adjusting = True
        try:
            fixed = self._adjust()
        finally:
            self._adjusting = False
        x, y = self._axis(self.x), self._axis(self.y)
        self.cells = cells = heatmap.Cells(self.sweep, x, y, fixed)
        width, height = heatmap.size_of(cells)
        if self.narrow:
            picture, axes = figure(2, size=(NARROW_INCHES, height + 2.8), height_ratios=[height - 1, 1.2])
        else:
            picture, axes = figure(1, 2, size=(width + 2.2, height + 0.6), width_ratios=[width - 1.5, 2])
        self._axes, samples = axes
        heatmap.draw(self._axes, cells, self.metric.value)

        row, column = divmod(int(np.nan_to_num(cells.values("time"), nan=np.inf).argmin()), len(cells.xs))
        if self._place and self._place[:2] == (x, y) and self._place[2] in cells.xs and self._place[3] in cells.ys:
            column, row = cells.xs.index(self._place[2]), cells.ys.index(self._place[3])
        self.picked = cells.at(column, row)
        frame = Rectangle((column - 0.44, row - 0.42), 0.88, 0.84, fill=False, linewidth=1.6, zorder=4)
        frame.set_path_effects([withStroke(linewidth=3.2, foreground="white")])  # to show on dark cells too
        self._axes.add_patch(frame)
        _draw_samples(samples, next(iter(self.picked), None))
        place = config_text({name: at for name, at in [(x, cells.xs[column]), (y, cells.ys[row])] if name})
        caption = f"config={self.picked[0].config}" if self.picked else cells.status(column, row) or "not in the grid"
        summary = text_html("\n".join(self.sweep.summary()[1:]))
        self.details.value = text_html(f"Picked {place}: {caption}") + results_html(self.sweep, self.picked) + summary
        return picture

    def pick(self, x: Any, y: Any = None) -> None:
        """Picks the cell at these values of the two axes, as a click on it does."""
        self._place = (self.cells.x, self.cells.y, x, y)
        self.refresh()

    def clicked(self, axes: Axes, x: float, y: float) -> None:
        column, row = round(x), round(y)
        if axes is self._axes and 0 <= column < len(self.cells.xs) and 0 <= row < len(self.cells.ys):
            self.pick(self.cells.xs[column], self.cells.ys[row])

    def start(self, button: object = None) -> None:
        """Sweeps the grid in the editor, in the background. What has been measured before is not measured again."""
        self._editor.start(self.reporting)

    def stop(self, button: object = None) -> None:
        self._editor.stop()

    def wait(self) -> Sweep:
        """Returns the sweep on show, once the one that was started has ended."""
        self._editor.wait()
        return self.sweep

    def rest(self) -> None:
        self.stop()  # a sweep that nobody can see or stop would spoil the next one's times

    def close(self) -> None:
        self.stop()
        super().close()

    def _show(self, sweep: Sweep, origin: Sweep) -> None:
        """Draws a sweep that is under way. If it goes on with the grid of its `origin`, it takes that one's place."""
        with drawing:
            if sweep not in self.sweeps:
                goes_on = sweep.configs == origin.configs
                if goes_on:
                    self.sweeps[self.sweeps.index(origin)] = sweep
                else:
                    self.sweeps.append(sweep)
                if goes_on and self._shown is origin:  # the menus and the picked cell stay as they are
                    self._shown = sweep
                self._adjusting = True
                self.source.options = _labels(self.sweeps)
                self.source.value = self.sweeps.index(sweep)
                self._adjusting = False
            self.refresh()
