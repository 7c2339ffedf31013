"""A file's lines with their counts and findings: a control in the page, and a strip on top of the saved picture."""

import io
import textwrap
from pathlib import Path
from typing import Any, TypedDict

import traitlets
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from vkkit.views.style import RED
from vkkit.views.widget import Scripted

_SAVED_LINES = 10
_FONT_PX, _LINE_PX, _PICKED = 12, 17, "#C7E6F8"


class Row(TypedDict):
    number: int
    text: str
    count: str  # empty for a line that cannot be picked
    cost: str
    findings: list[str]


class Listing(Scripted):
    """`value` is the number of the picked line."""

    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = Path(__file__).with_suffix(".css").read_text("utf-8")
    rows: Any = traitlets.List().tag(sync=True)
    value = traitlets.CInt(None, allow_none=True).tag(sync=True)

    def __init__(self) -> None:
        super().__init__(layout={"width": "100%"})

    @traitlets.validate("value")
    def _has_a_count(self, proposal: Any) -> int | None:
        numbers = [row["number"] for row in self.rows if row["count"]]
        if proposal.value not in (numbers or [None]):
            raise ValueError(f"Line {proposal.value} has no access or barrier that ran. These have: {numbers}.")
        return proposal.value

    def above(self, png: bytes) -> bytes:
        """A picture with the counted lines around the picked one on top of it."""
        picture = Image.open(io.BytesIO(png))
        font = ImageFont.truetype(font_manager.findfont("DejaVu Sans Mono"), _FONT_PX)
        columns = int(picture.width / font.getlength(" ")) - 2
        counted = [row for row in self.rows if row["count"]]
        nearest = sorted(counted, key=lambda row: abs(row["number"] - self.value))[:_SAVED_LINES]
        lines = [(f"{'count':>9} {'cost':>5} {'line':>5}", "black", "#EEEEEE")]
        for row in sorted(nearest, key=lambda row: row["number"]):
            text = f"{row['count']:>9} {row['cost']:>5} {row['number']:>5}  {row['text'].strip()}"
            text = text if len(text) <= columns else text[: columns - 1] + "…"
            lines.append((text, "black", _PICKED if row["number"] == self.value else "white"))
            for finding in row["findings"]:
                parts = textwrap.wrap(finding, columns, initial_indent="  ", subsequent_indent="    ")
                lines += [(part, RED, "white") for part in parts]
        whole = Image.new("RGB", (picture.width, (len(lines) + 1) * _LINE_PX + picture.height), "white")
        pen = ImageDraw.Draw(whole)
        for index, (text, ink, paper) in enumerate(lines):
            pen.rectangle((0, index * _LINE_PX, whole.width, (index + 1) * _LINE_PX), paper)
            pen.text((4, index * _LINE_PX + 1), text, ink, font)
        whole.paste(picture, (0, whole.height - picture.height))
        data = io.BytesIO()
        whole.save(data, "png")
        return data.getvalue()
