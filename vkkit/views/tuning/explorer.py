"""`sweep.explore()`: a heatmap to steer, pick cells from, and fill with new sweeps."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import anywidget
import ipywidgets
import numpy as np
import traitlets
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from vkkit.tuning.results import Result, axes_of, config_text, time_unit
from vkkit.tuning.sweep import Sweep
from vkkit.views.literals import grid_text, parse_grid
from vkkit.views.panel import Panel, choice, drawing
from vkkit.views.style import BLUE, GREY, Figure, figure
from vkkit.views.tuning import heatmap
from vkkit.views.tuning.tables import results_html, text_html

if TYPE_CHECKING:
    from vkkit.tuning.tune import Tuner

_METRICS = [("time", "time"), ("items/s", "items/s"), ("GB/s", "GB/s"), ("share of copy speed", "copy")]
_GAP = "0 1em"
_ALL, _NO_AXIS, _THIS_GRID = "all", "none", "this sweep"


class Clickable(anywidget.AnyWidget):
    """A PNG that reports clicks, as shares of its width and of its height from the bottom."""

    value = traitlets.Bytes().tag(sync=True)
    _esm = """
    export default { render({ model, el }) {
        const image = el.appendChild(new Image());
        image.alt = "A heatmap of the sweep. Click a cell to see its samples.";
        image.style = "max-width: 100%; cursor: pointer";
        const show = () => {
            URL.revokeObjectURL(image.src);
            image.src = URL.createObjectURL(new Blob([model.get("value")], { type: "image/png" }));
        };
        image.onclick = (event) =>
            model.send({ x: event.offsetX / image.clientWidth, y: 1 - event.offsetY / image.clientHeight });
        model.on("change:value", show);
        show();
        return () => URL.revokeObjectURL(image.src);
    } };
    """


def _offer(menu: Any, options: Sequence[Any], fallback: Any) -> None:
    """Changes a menu's options, and keeps its choice if that is still among them."""
    chosen = menu.value
    if list(menu.options) != list(options):
        menu.options = options
        menu.value = chosen if chosen in options else fallback
    menu.layout.display = None if len(options) > 1 else "none"


def _draw_samples(axes: Axes, result: Result | None) -> None:
    if result is None or not result.times:
        axes.set_axis_off()
        return
    scale, unit = time_unit(result.median)
    axes.axhspan(*np.divide(result.quartiles, scale), color=GREY, alpha=0.2, linewidth=0)
    axes.axhline(result.median / scale, color=GREY)
    axes.plot(range(1, len(result.times) + 1), np.divide(result.times, scale), ".", color=BLUE)
    axes.locator_params("x", integer=True, nbins=4)
    axes.ticklabel_format(useOffset=False)
    axes.set(xlabel="sample", ylabel=f"time, {unit}")
    axes.set_title("The picked cell", size=9.5)


class Explorer(Panel):
    """`sweep` and `cells` are what is on show, and `picked` has the results in the cell that was clicked."""

    _tuner: Tuner | None = None

    def __init__(self, *sweeps: Sweep) -> None:
        if not all(isinstance(sweep, Sweep) for sweep in sweeps):
            raise TypeError("explore takes other sweeps, from tune() or load_sweep().")
        self.sweeps = list(sweeps)
        self.source = choice("sweep", self._sources())
        self.variant, self.x, self.y = choice("variant", []), choice("x", []), choice("y", [])
        self.metric = choice("metric", _METRICS)
        self.fixed: dict[str, Any] = {}  # a menu for each of the other axes
        self._others = ipywidgets.HBox(layout={"flex_flow": "row wrap", "grid_gap": _GAP})
        self.details, self.progress = ipywidgets.HTML(), ipywidgets.HTML(layout={"flex": "1"})
        self.preset = choice("grid of", [])
        self.grid = ipywidgets.Textarea(rows=6, layout={"width": "34em"})
        self.start_button = ipywidgets.Button(description="Start", button_style="primary")
        self.stop_button = ipywidgets.Button(description="Stop", disabled=True)
        buttons = ipywidgets.VBox([self.preset, self.start_button, self.stop_button])
        self._editor = ipywidgets.HBox([self.grid, buttons, self.progress], layout={"grid_gap": _GAP})
        self._place: tuple[Any, ...] | None = None  # the picked cell's axes and values
        self._shown: Sweep | None = None
        self._worker: threading.Thread | None = None
        self._adjusting = self._stopping = False
        controls = [self.source, self.variant, self.x, self.y, self.metric, self._others]
        super().__init__(controls, [self._editor, self.details])  # Stop must not move as the details grow

        self.picture = Clickable()
        traitlets.dlink((self.image, "value"), (self.picture, "value"), bytes)
        self.image.layout.display = "none"
        self.children: tuple[Any, ...] = (self.children[0], self.picture, *self.children[1:])
        self.children[0].layout.grid_gap = _GAP
        self.picture.on_msg(lambda _, click, buffers: self._click(click["x"], click["y"]))
        self.preset.observe(self._fill_editor, "value")
        self.variant.observe(self._fill_editor, "value")
        self.start_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())

    @property
    def sweep(self) -> Sweep:
        return self.sweeps[self.source.value]

    def _sources(self) -> list[tuple[str, int]]:
        names = [" ".join([one.stage, *map(str, one.axes.get("variant", []))]) for one in self.sweeps]
        return [(f"{i + 1}. {names[i]}: {one.size:,} configs on {one.device}", i) for i, one in enumerate(self.sweeps)]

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
        for name in [*self.fixed] if sweep is not self._shown else ():
            self.fixed.pop(name).close()
        fixed = self._fix_others(fixed)
        if sweep is not self._shown:
            self._shown, self._place = sweep, None
            self.source.layout.display = None if len(self.sweeps) > 1 else "none"
            self._editor.layout.display = None if sweep.request else "none"
            _offer(self.preset, [_THIS_GRID, *(sweep.request.stage.variants if sweep.request else ())], _THIS_GRID)
            self.preset.value = _THIS_GRID
            self._fill_editor()
        return fixed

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
                    self.fixed[name].observe(self.refresh, "value")
                menus[name] = menu = self.fixed.pop(name)
                _offer(menu, ["best", *map(str, values)], "best")
                fixed = fixed | ({name: values[menu.index - 1]} if menu.index else {})
        for menu in self.fixed.values():
            menu.close()
        self.fixed, self._others.children = menus, list(menus.values())
        return fixed

    def _fill_editor(self, change: object = None) -> None:
        variants = self.sweep.request.stage.variants if self.sweep.request else {}
        shown = axes_of(one for one in self.sweep.grid if self.variant.value in (_ALL, one.get("variant")))
        self.grid.value = grid_text(variants.get(self.preset.value) or shown or self.sweep.axes)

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
        picture, (self._axes, samples) = figure(1, 2, size=(width + 2.2, height + 0.6), width_ratios=[width - 1.5, 2])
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

    def _click(self, x: float, y: float) -> None:
        with drawing:
            to_cells = self.figure.transFigure + self._axes.transData.inverted()
            column, row = map(round, to_cells.transform((x, y)))
            if 0 <= column < len(self.cells.xs) and 0 <= row < len(self.cells.ys):
                self.pick(self.cells.xs[column], self.cells.ys[row])

    def start(self) -> None:
        """Sweeps the grid in the editor, in the background. What has been measured before is not measured again."""
        if not self.start_button.disabled:
            self.start_button.disabled, self.stop_button.disabled, self._stopping = True, False, False
            self._worker = threading.Thread(target=self._work, args=(self.sweep, self.grid.value), daemon=True)
            self._worker.start()

    def stop(self) -> None:
        self._stopping = True
        if tuner := self._tuner:
            tuner.stopped = True

    def wait(self) -> Sweep:
        """Returns the sweep on show, once the one that was started has ended."""
        if self._worker:
            self._worker.join()
        return self.sweep

    def close(self) -> None:
        self.stop()
        super().close()

    def _work(self, origin: Sweep, grid: str) -> None:
        with self.reporting():
            try:
                self._sweep(origin, grid)
            finally:
                self._tuner, self.progress.value = None, ""
                self.refresh()
                self.start_button.disabled, self.stop_button.disabled = False, True

    def _sweep(self, origin: Sweep, grid: str) -> None:
        if origin.request is None:
            raise ValueError("A sweep from a file has no input to run on. Explore one that vkkit.tune() returned.")
        from vkkit.tuning.tune import Tuner  # looking at sweeps needs no Vulkan

        self._tuner = tuner = Tuner(origin.request, parse_grid(grid))
        tuner.stopped = self._stopping
        with drawing:
            self.sweeps.append(tuner.sweep)
            self._adjusting, self.source.options = True, self._sources()
            self._adjusting, self.source.value = False, len(self.sweeps) - 1
        drawn = 0

        def report(doing: str) -> None:
            nonlocal drawn
            done = len(tuner.sweep.results)
            if done != drawn and not doing.startswith("looking"):  # here, a redraw cannot disturb a sample
                drawn = done
                self.refresh()
            self.progress.value = text_html(f"{done:,} of {tuner.total:,} configs; {doing}")

        tuner.run(report, further=True)
