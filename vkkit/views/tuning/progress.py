"""`tune`'s progress in a notebook. It is a plain output: a widget would leave an error in the saved file."""

import html
from typing import Any

from IPython.display import display
from tqdm import tqdm


class NotebookBar(tqdm):
    def __init__(self, disable: bool | None, **options: Any) -> None:
        self._output = None if disable else display({"text/plain": ""}, raw=True, display_id=True)
        # With `gui`, tqdm prints nothing. Results come in bursts, so only their mean rate says anything.
        super().__init__(disable=bool(disable), gui=True, smoothing=0, **options)
        self.refresh()

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        text = self.format_meter(**self.format_dict | {"ncols": 0})
        self._show(
            {"text/html": f'<progress value="{self.n}" max="{self.total}"></progress> {html.escape(text)}'}, text
        )

    def close(self) -> None:
        super().close()
        self._show({}, "")
        self._output = None

    def _show(self, rich: dict[str, str], text: str) -> None:
        if self._output:
            self._output.update(rich | {"text/plain": text}, raw=True)
