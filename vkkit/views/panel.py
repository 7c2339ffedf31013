"""Controls above a picture that is drawn again when they change."""

import html
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ipywidgets
from matplotlib.axes import Axes

from vkkit.views.style import Figure, png
from vkkit.views.widget import Scripted, Widget, weakly

# Matplotlib is not thread-safe, and JupyterLab runs widget callbacks beside the cells.
drawing = threading.RLock()
NARROW_INCHES = 5  # of a figure on a narrow page, which would shrink a wider one's text past reading


class _Script(Scripted):
    _esm = Scripted.script(Path(__file__).with_suffix(".js"))


class Panel(Widget, ipywidgets.VBox):
    """A subclass sets up its data, calls `super().__init__(controls)`, and defines `draw`, and perhaps `clicked`.

    `figure` is what was drawn last. An error in a callback shows under the picture, and is kept in `error`.
    While the page is `narrow`, `draw` stacks its plots, and takes their width from `inches`.
    Any callback that a subclass adds must go through `weakly`.
    """

    narrow = False

    def __init__(self, controls: Sequence[ipywidgets.Widget], below: Sequence[ipywidgets.Widget] = ()) -> None:
        self.controls = list(controls)
        self.error: Exception | None = None
        self.figure = self.draw()  # the first time, an error belongs to the calling cell
        self.image = ipywidgets.Image(value=_painted(self.figure), layout={"align_self": "flex-start"})
        if type(self).clicked is not Panel.clicked:
            self.image.add_class("vkkit-clickable")
        self.message, self._script = ipywidgets.HTML(), _Script()
        self.listen(self._script)
        super().__init__([self._script, side_by_side(*self.controls), self.image, self.message, *below])
        for control in self.controls:
            if control.has_trait("value"):
                control.observe(weakly(self.refresh), "value")

    def draw(self) -> Figure:
        """The picture for the controls as they stand."""
        raise NotImplementedError

    def inches(self, wide: float) -> float:
        return NARROW_INCHES if self.narrow else wide

    def clicked(self, axes: Axes, x: float, y: float) -> None:
        """Called for a click inside one of the figure's axes, with the place in its data coordinates."""

    def refresh(self, change: object = None) -> None:
        with drawing, self.reporting():
            self.figure = self.draw()
            self.image.value = _painted(self.figure)
            self.update_still()

    def still(self) -> bytes:
        return bytes(self.image.value)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows the block's exception in the widget. From a callback it would go to a log that nobody reads."""
        try:
            yield
        except Exception as error:
            error.__traceback__ = error.__context__ = error.__cause__ = None  # their frames would keep this alive
            self.error = error
            text = html.escape(f"{type(error).__name__}: {error}")
            self.message.value = f'<pre class="vkkit-error">{text}</pre>'
        else:
            self.error, self.message.value = None, ""

    def receive(self, message: dict[str, Any]) -> None:
        if "x" in message:
            self._click(message["x"], message["y"])
        elif message["narrow"] != self.narrow:
            self.narrow = message["narrow"]
            self.refresh()

    def _click(self, x: float, y: float) -> None:
        with drawing:
            point: Any = self.figure.transFigure.transform((x, y))
            if axes := next((one for one in self.figure.axes if one.contains_point(point)), None):
                self.clicked(axes, *axes.transData.inverted().transform(point))


def _painted(figure: Figure) -> bytes:
    """On a stack of its own: Matplotlib's parser of mathematics leaves cycles that hold every caller's frame."""
    with ThreadPoolExecutor(1) as painter:
        return painter.submit(png, figure).result()


def side_by_side(*parts: ipywidgets.Widget) -> Any:
    """On as many lines as they need."""
    return ipywidgets.HBox(parts, _dom_classes=["vkkit-row"])


def slider(label: str, value: float | tuple[float, float], low: float, high: float, step: float = 1) -> Any:
    """A slider that acts on release, since a redraw takes longer than the gap between two drag events."""
    look = {"style": {"description_width": "initial"}, "continuous_update": False}
    if all(isinstance(one, int) for one in (value, low, high, step)):
        kind = ipywidgets.IntSlider
    else:
        kind = ipywidgets.FloatRangeSlider if isinstance(value, tuple) else ipywidgets.FloatSlider
        look["readout_format"] = ".3g"
    return kind(value=value, min=low, max=high, step=step, description=label, **look)


def choice(label: str, options: Sequence[Any], value: Any = None) -> Any:
    """A menu, at `value` or else at its first option."""
    look = {"style": {"description_width": "initial"}, "layout": {"width": "max-content"}}
    menu = ipywidgets.Dropdown(options=options, description=label, **look)
    if value is not None:
        menu.value = value
    return menu
