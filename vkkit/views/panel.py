"""The base of every widget: controls above a picture that is drawn again when they change."""

import html
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets

from vkkit.views.style import png

# Matplotlib is not thread-safe, and JupyterLab runs widget callbacks beside the cells.
drawing = threading.RLock()


class Panel(ipywidgets.VBox):
    """A subclass sets up its data, calls `super().__init__(controls)`, and defines `draw`.

    `figure` is what was drawn last. An error in a callback shows under the picture, and is kept in `error`.
    """

    def __init__(self, controls: Sequence[ipywidgets.Widget], below: Sequence[ipywidgets.Widget] = ()) -> None:
        self.controls = list(controls)
        self.error: Exception | None = None
        self.figure: Any = self.draw()  # the first time, an error belongs to the calling cell
        self.image = ipywidgets.Image(value=png(self.figure), layout={"max_width": "100%", "align_self": "flex-start"})
        self.message = ipywidgets.HTML()
        row = ipywidgets.HBox(self.controls, layout={"flex_flow": "row wrap"})
        super().__init__([row, self.image, self.message, *below])
        for control in self.controls:
            if control.has_trait("value"):
                control.observe(self.refresh, "value")

    def draw(self) -> Any:
        """A Figure or an image array, for the controls as they stand."""
        raise NotImplementedError

    def refresh(self, change: object = None) -> None:
        with drawing, self.reporting():
            self.figure = self.draw()
            self.image.value = png(self.figure)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows the block's exception in the widget. From a callback it would go to a log that nobody reads."""
        try:
            yield
        except Exception as error:
            self.error = error
            text = html.escape(f"{type(error).__name__}: {error}")
            self.message.value = f'<pre style="color: #D55E00; white-space: pre-wrap">{text}</pre>'
        else:
            self.error, self.message.value = None, ""

    def close(self) -> None:
        """Open widgets are kept alive, with all that their callbacks hold. This lets go of the children too."""
        waiting = list(getattr(self, "_trait_values", {}).get("children", ()))
        while waiting:
            child = waiting.pop()
            waiting += getattr(child, "children", ())
            child.close()
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        # The still picture is what a saved notebook shows where no kernel runs.
        bundle = super()._repr_mimebundle_(**options) or {}
        return {**bundle, "text/plain": f"<{type(self).__name__}>", "image/png": bytes(self.image.value)}


def slider(label: str, value: float, low: float, high: float, step: float = 1) -> Any:
    """A slider that acts on release, since a redraw takes longer than the gap between two drag events."""
    kind = (
        ipywidgets.IntSlider
        if all(isinstance(one, int) for one in (value, low, high, step))
        else ipywidgets.FloatSlider
    )
    look = {"style": {"description_width": "initial"}, "continuous_update": False}
    return kind(value=value, min=low, max=high, step=step, description=label, **look)


def choice(label: str, options: Sequence[Any], value: Any = None) -> Any:
    look = {"style": {"description_width": "initial"}, "layout": {"width": "max-content"}}
    return ipywidgets.Dropdown(
        options=options, description=label, **look, **({} if value is None else {"value": value})
    )
