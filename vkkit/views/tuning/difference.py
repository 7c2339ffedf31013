"""Where a result is wrong, and what it holds there."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vkkit.tuning.check import Report
from vkkit.views.buffers import is_image, plottable
from vkkit.views.style import BLUE, GREY, RED, Figure, figure, legend, literal, whole_ticks

_WINDOW, _BINS = 40, 150  # a bin is at least a pixel each way


def _runs(length: int) -> np.ndarray:
    """Where each of at most _BINS equal runs starts. Summing over runs, a single wrong element cannot drop out."""
    return np.arange(0, length, math.ceil(length / _BINS))


def _where(axes: Axes, wrong: np.ndarray, first: tuple[int, ...]) -> None:
    if is_image(wrong.shape):
        rows, columns = wrong.shape[:2]
        plane = wrong.reshape(rows, columns, -1).any(axis=2)
        plane = np.logical_or.reduceat(np.logical_or.reduceat(plane, _runs(rows), 0), _runs(columns), 1)
        axes.imshow(
            plane, cmap="Oranges", vmin=0, vmax=1.4, extent=(-0.5, columns - 0.5, rows - 0.5, -0.5), aspect="auto"
        )
        axes.plot(first[1], first[0], "o", markerfacecolor="none", color=RED, markersize=10, markeredgewidth=1.5)
        axes.use_sticky_edges = False  # with a margin, the axes cannot hide the first or the last row or column
        axes.set(xlabel="column", ylabel="row", xmargin=0.04, ymargin=0.04)
    else:
        edges = np.append(_runs(wrong.size), wrong.size)
        shares = np.add.reduceat(wrong.reshape(-1), edges[:-1], dtype=np.int64) / np.diff(edges)
        axes.stairs(100 * shares, edges - 0.5, fill=True, color=RED)
        # A run can be thinner than a pixel, and one wrong element can be no height beside a run that is all wrong.
        runs = np.split(wrong.reshape(-1), edges[1:-1])
        firsts = [start + run.argmax() for start, run in zip(edges, runs, strict=False) if run.any()]
        axes.plot(firsts, 100 * shares[shares > 0], ".", color=RED, clip_on=False, zorder=3)
        margin = 0.5 + 0.03 * wrong.size  # or the axis would hide the first element
        axes.set(xlabel="index", ylabel="wrong, %", xlim=(-margin, wrong.size - 1 + margin))
        whole_ticks(axes.xaxis, most=5)
    axes.set_title(f"Wrong: {wrong.sum():,} of {wrong.size:,}", size=10)


def difference(report: Report, ax: Any = None) -> Figure:
    if report.wrong is None or report.got is None or report.expected is None:
        raise ValueError(f"There are no differing elements to draw. {report!r}")
    picture, (whole, near) = figure(1, 2, size=(9, 3.4), ax=ax)
    if ax is None:
        picture.suptitle(literal(f"{report.call}: {report.output}"), size=10)
    _where(whole, report.wrong, report.index or ())
    start = max(min(int(report.wrong.argmax()) - _WINDOW // 3, report.wrong.size - _WINDOW), 0)
    at = np.arange(start, min(start + _WINDOW, report.wrong.size))
    got, expected, wrong = plottable(report.got.flat[at]), plottable(report.expected.flat[at]), report.wrong.flat[at]
    near.plot(at, expected, "o-", color=GREY, markerfacecolor="white", linewidth=1, label="expected")
    near.plot(at[~wrong], got[~wrong], ".", color=BLUE, label="right")
    near.plot(at[wrong], got[wrong], "x", color=RED, label="wrong")
    if (blank := wrong & np.isnan(got)).any():
        edge = near.get_xaxis_transform()
        near.plot(
            at[blank], np.full(blank.sum(), 0.97), "^", color=RED, transform=edge, label="unwritten or not finite"
        )
    near.set(xlabel="index, flattened" if report.wrong.ndim > 1 else "index", ylabel="value")
    whole_ticks(near.xaxis, most=5)
    near.set_title(f"Around the first, at {list(report.index or ())}", size=10)
    legend(near, ncols=4, fontsize=8)
    return picture
