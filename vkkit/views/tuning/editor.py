"""The explorer's grid editor, which sweeps what is typed into it in the background."""

import contextlib
import dataclasses
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import ipywidgets

from vkkit.tuning.results import Config, config_key
from vkkit.tuning.sweep import Sweep
from vkkit.views.literals import configs_text, grid_text, parse_grids
from vkkit.views.panel import choice, side_by_side
from vkkit.views.tuning.tables import text_html
from vkkit.views.widget import weakly

_THIS_GRID = "this sweep"


def typed_configs(origin: Sweep, text: str) -> list[Config]:
    from vkkit.tuning import grid  # looking at sweeps needs no Vulkan

    assert origin.request
    if text == configs_text(origin.configs):
        return origin.configs
    stage, where = origin.request.stage, origin.request.where
    typed = [config for space in parse_grids(text) for config in grid.configs_of(stage, space, None, where)]
    return list({config_key(config): config for config in typed}.values())


def _seconds(text: str) -> float | None:
    if text.strip().lower() in ("", "none"):
        return None
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1e6:
            return float(text)
    raise ValueError(f"The timeout is a number of seconds, such as 5, or empty; got {text!r}.")


class GridEditor:
    """`show(sweep, origin)` is called when a sweep that was started from `origin` has more to be drawn."""

    def __init__(self, show: Callable[[Sweep, Sweep], None]) -> None:
        self._show = show
        self.start_button = ipywidgets.Button(description="Start", button_style="primary", layout={"width": "6em"})
        self.stop_button = ipywidgets.Button(description="Stop", disabled=True, layout={"width": "6em"})
        self.preset = choice("grid of", [_THIS_GRID])
        self.text = ipywidgets.Textarea(rows=7, layout={"width": "34em"})
        self.progress = ipywidgets.HTML(layout={"flex": "1 1 16em", "height": "4.5em", "overflow": "hidden"})
        self.timeout = ipywidgets.Text(
            description="timeout, s",
            placeholder="none",
            tooltip="With a timeout, configs run in a worker process, and one that hangs or crashes is marked failed.",
            style={"description_width": "initial"},
            layout={"width": "11em"},
        )
        buttons = side_by_side(self.start_button, self.stop_button, self.timeout, self.preset)
        self.box = ipywidgets.VBox([buttons, side_by_side(self.text, self.progress)])
        self.preset.observe(weakly(self._fill), "value")
        self._sweep: Sweep | None = None
        self._texts: weakref.WeakKeyDictionary[Sweep, str] = weakref.WeakKeyDictionary()
        self._worker: threading.Thread | None = None
        self._tuner: Any = None
        self._stopping = False

    def edit(self, sweep: Sweep) -> None:
        """Turns to another sweep. Each keeps what was typed for it."""
        if sweep is not self._sweep:
            if self._sweep:
                self._texts[self._sweep] = self.text.value
            self._sweep = sweep
            self.preset.options = [_THIS_GRID, *(sweep.request.stage.variants if sweep.request else ())]
            self.preset.value = _THIS_GRID
            if sweep.request and sweep.request.timeout:  # otherwise what was typed stays: it only adds safety
                self.timeout.value = f"{sweep.request.timeout:g}"
            self.text.value = self._texts.get(sweep, configs_text(sweep.configs))
        self.preset.layout.display = None if len(self.preset.options) > 1 else "none"
        self._place()

    def _place(self) -> None:
        """It is there if the sweep has an input to run on, and for as long as one is running."""
        wanted = self.start_button.disabled or (self._sweep and self._sweep.request)
        self.box.layout.display = None if wanted else "none"

    def _fill(self, change: Any) -> None:
        if self._sweep and self._sweep.request:
            own = self._sweep.request.stage.variants.get(change.new)
            self.text.value = grid_text(own) if own else configs_text(self._sweep.configs)

    def start(self, reporting: Callable[[], AbstractContextManager[None]]) -> None:
        if not self.start_button.disabled:
            self.start_button.disabled, self.stop_button.disabled, self._stopping = True, False, False
            arguments = reporting, self._sweep, self.text.value, self.timeout.value
            self._worker = threading.Thread(target=self._work, args=arguments, daemon=True)
            self._worker.start()

    def stop(self) -> None:
        self._stopping = True
        if tuner := self._tuner:
            tuner.stopped = True

    def wait(self) -> None:
        if self._worker:
            self._worker.join()

    def _work(
        self, reporting: Callable[[], AbstractContextManager[None]], origin: Sweep, text: str, timeout: str
    ) -> None:
        with reporting():
            if origin.request is None:
                raise ValueError("A sweep from a file has no input to run on. Explore one that vkkit.tune() returned.")
            from vkkit.tuning import tune  # looking at sweeps needs no Vulkan

            request = dataclasses.replace(origin.request, timeout=_seconds(timeout), sweeps=1)
            configs, self.progress.value = typed_configs(origin, text), text_html("starting")
            with tune.links_for(request) as links:
                self._run(tune.Tuner(request, configs, links), origin, text)
        self._tuner, self.progress.value = None, ""
        self.start_button.disabled, self.stop_button.disabled = False, True
        self._place()

    def _run(self, tuner: Any, origin: Sweep, text: str) -> None:
        self._tuner = tuner
        tuner.stopped = self._stopping
        tuner.refuse_bad_values(besides=origin.axes)
        self._texts[tuner.sweep] = text
        drawn = None

        def draw() -> None:
            nonlocal drawn
            if tuner.resumed:  # until then it lacks cells that were measured before
                if drawn is None and self._sweep is origin:
                    self._sweep = tuner.sweep  # the text stays, with whatever has been typed since
                drawn = len(tuner.sweep.results)
                self._show(tuner.sweep, origin)

        def report(doing: str) -> None:
            done = len(tuner.sweep.results)
            if done != drawn:  # here, a redraw cannot disturb a sample
                draw()
            self.progress.value = text_html(f"{done:,} of {tuner.total:,} configs; {doing}")

        try:
            tuner.run(report, further=True)
        finally:
            draw()
