"""HTML for results in a notebook. All text is escaped, and nothing here needs Vulkan."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from vkkit.tuning.results import Result, duration
from vkkit.tuning.sweep import Sweep
from vkkit.views.style import png

_ROWS = 5  # of the fastest results, and of those that are not ok


def text_html(text: str) -> str:
    return f'<div style="white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.5">{escape(text)}</div>'


def _row(tag: str, cells: Iterable[Any]) -> str:
    """Only the last cell, which holds a remark, may wrap."""
    *figures, remark = (escape(str(cell)) for cell in cells)
    start = f'<{tag} style="text-align: left; padding: 0.2em 0.7em; line-height: 1.4; white-space: '
    whole = "".join(f'{start}nowrap">{text}</{tag}>' for text in figures)
    return f'<tr>{whole}{start}pre-wrap; min-width: 12em">{remark}</{tag}></tr>'


def results_html(sweep: Sweep, results: Sequence[Result]) -> str:
    """The first few that are ok, and the first to give each of a few reasons for not being so."""
    faults: dict[str, Result] = {}
    for one in results:
        if not one.times:
            faults.setdefault(one.reason, one)
    shown = [one for one in results if one.times][:_ROWS] + list(faults.values())[:_ROWS]
    axes = [name for name in sweep.axes if any(name in one.config for one in shown)]
    ties = sweep.ties
    rows = []
    for one in shown:
        figures: list[Any] = [one.status, "", "", one.reason]
        if one.times:
            behind = f"{one.median / ties[0].median:.2f}× the best" if ties[0].median else ""
            note = "best" if one is ties[0] else "within noise of the best" if one in ties else behind
            figures = [duration(one.median), duration(one.spread), len(one.times), note]
        rows.append(_row("td", [*(one.config.get(name, "") for name in axes), *figures]))
    head = _row("th", [*axes, "median", "spread", "samples", ""])
    more = text_html(f"and {len(results) - len(shown):,} more") if len(results) > len(shown) else ""
    return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>{more}" if rows else ""


def sweep_html(sweep: Sweep) -> str:
    others = sorted((one for one in sweep.results if not one.times), key=lambda one: one.status == "unsupported")
    return text_html(repr(sweep)) + results_html(sweep, [*sweep.ranking, *others])


def report_html(text: str, figure: Any) -> str:
    if figure is None:
        return text_html(text)
    return f'{text_html(text)}<img src="data:image/png;base64,{base64.b64encode(png(figure)).decode()}">'
