"""What all widgets share: how one is shown, what a saved notebook keeps of it, and how long it lives.

ipywidgets and IPython would each keep a widget, and so its device memory, until the kernel ends. Ours lives only
while it is on show or the user refers to it. Its callbacks must go through `weakly`, or they keep it alive.
"""

import functools
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
from IPython import get_ipython
from IPython.display import display, update_display
from ipywidgets.widgets.widget import _instances

_FOLDER = Path(__file__).parent
_VIEW = "application/vnd.jupyter.widget-view+json"

# JupyterLab shows an error for a widget that it cannot find, and ignores any picture in the same output. So a widget
# is three outputs: its picture, the live view, and this note, whose style hides either the view or the other two.
_NOTE = """<style>
.jp-OutputArea-child:has(+ * .vkkit-widget img):has(+ * + * .vkkit-note),
.jp-OutputArea-child:has(.vkkit-widget img) + :has(.vkkit-note),
.jp-OutputArea-child:has(+ * .vkkit-note):not(:has(img)) { display: none }
</style><small class="vkkit-note">This is a saved picture. Run the cell to get its controls.</small>"""

_on_show: set["Widget"] = set()


def weakly(method: Callable[..., Any]) -> Callable[..., None]:
    """A method as a callback that does not keep its object alive."""
    reference = weakref.WeakMethod(method)

    def callback(*args: Any) -> None:
        if alive := reference():
            alive(*args)

    return callback


def close_with_parts(widget: ipywidgets.Widget) -> None:
    """Closes its children, its layout and the widgets among its attributes too, which ipywidgets leaves open."""
    for value in [*vars(widget).values(), *widget._trait_values.values()]:
        for part in value if isinstance(value, tuple | list) else [value]:
            if isinstance(part, ipywidgets.Widget) and part.comm:
                close_with_parts(part)
    ipywidgets.Widget.close(widget)


class Scripted(anywidget.AnyWidget):
    """A widget with JavaScript of its own, which can call what widget.js defines."""

    _css = (_FOLDER / "widget.css").read_text("utf-8")

    @staticmethod
    def script(path: Path) -> str:
        return (_FOLDER / "widget.js").read_text("utf-8") + path.read_text("utf-8")


class Widget(ipywidgets.DOMWidget):
    """A subclass defines `still`, calls `update_still` when that changes, and `listen`s to its script."""

    def __init__(self, *args: Any, **traits: Any) -> None:
        self._displays: dict[str, str | None] = {}  # for the id of each of its stills, the cell that shows it
        super().__init__(*args, _dom_classes=["vkkit-widget"], **traits)
        _instances[self.model_id] = weakref.proxy(self)
        self.comm.on_msg(weakly(self._handle_msg))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def still(self) -> bytes:
        """The PNG that a saved notebook shows."""
        raise NotImplementedError

    def _still_bundle(self) -> dict[str, Any]:
        return {"image/png": self.still(), "text/plain": repr(self)}

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """For callers that take a single output."""
        return self._still_bundle() | {_VIEW: self.get_view_spec()}

    def update_still(self) -> None:
        for display_id in list(self._displays):
            update_display(self._still_bundle(), raw=True, display_id=display_id)

    def _ipython_display_(self) -> None:
        display_id = uuid.uuid4().hex
        display(self._still_bundle(), raw=True, display_id=display_id)
        if self.comm:
            display({_VIEW: self.get_view_spec(), "text/plain": ""}, raw=True)
            display({"text/html": _NOTE, "text/plain": ""}, raw=True)
            self._displays[display_id] = _running_cell()
            _on_show.add(self)
            _follow_cells(get_ipython())

    def listen(self, script: Scripted) -> None:
        script.on_msg(weakly(self._route))

    def _route(self, _script: object, message: dict[str, Any], _buffers: Any) -> None:
        if "hidden" in message:
            self.set_hidden(message["hidden"])
        else:
            self.receive(message)

    def receive(self, message: dict[str, Any]) -> None:
        """Called with each message from its own script."""

    def set_hidden(self, hidden: bool) -> None:
        """Whether its last view has left the page. It can come back, as when a deleted cell is restored."""
        if hidden:
            self.rest()
            _release(self)
        elif self._displays:
            _on_show.add(self)

    def rest(self) -> None:
        """Called when nobody can see it, to give up whatever only a watcher needs."""

    def close(self) -> None:
        """Takes it off the page, where its last picture stays."""
        self._displays = {}
        _release(self)
        close_with_parts(self)

    def __del__(self) -> None:
        close_with_parts(self)


def _running_cell() -> str | None:
    request = getattr(get_ipython(), "parent_header", {})
    return request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")


@functools.cache
def _follow_cells(shell: Any) -> None:
    if shell:
        shell.events.register("pre_run_cell", _before_cell)


def _before_cell(info: Any) -> None:
    """Running a cell clears its outputs. The page cannot report that for a widget that it had yet to draw."""
    cell = info.cell_id or info.raw_cell
    for widget in list(_on_show):
        widget._displays = {key: where for key, where in widget._displays.items() if where != cell}
        if not widget._displays:
            widget.set_hidden(True)


def _release(widget: Widget) -> None:
    """Lets go of it here, and in IPython's history of results: `Out`, `_`, `_7` and the like."""
    _on_show.discard(widget)
    if shell := get_ipython():
        for name, value in list(shell.user_ns_hidden.items()):
            if value is widget and shell.user_ns.get(name) is widget:
                del shell.user_ns[name]
        for history in shell.user_ns_hidden, shell.history_manager.output_hist:
            for key in [key for key, value in list(history.items()) if value is widget]:
                del history[key]
        for name in "_", "__", "___":
            if getattr(shell.displayhook, name) is widget:
                setattr(shell.displayhook, name, "")
