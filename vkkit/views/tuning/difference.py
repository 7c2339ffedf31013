"""Where a result is wrong, and what it holds there."""

import numpy as np
from matplotlib.axes import Axes

from vkkit.tuning.check import Report
from vkkit.views.buffers import is_image, plottable
from vkkit.views.style import BLUE, GREY, RED, Figure, figure, literal

_WINDOW, _BINS = 40, 400


def _runs(length: int) -> np.ndarray:
    """Where each of at most _BINS equal runs starts. Summing over runs, a single wrong element cannot drop out."""
    return np.arange(0, length, -(-length // _BINS))


def _where(axes: Axes, wrong: np.ndarray, first: tuple[int, ...]) -> None:
    if is_image(wrong.shape):
        rows, columns = wrong.shape[:2]
        plane = wrong.reshape(rows, columns, -1).any(axis=2)
        plane = np.logical_or.reduceat(np.logical_or.reduceat(plane, _runs(rows), 0), _runs(columns), 1)
        axes.imshow(
            plane, cmap="Oranges", vmin=0, vmax=1.4, extent=(-0.5, columns - 0.5, rows - 0.5, -0.5), aspect="auto"
        )
        axes.plot(first[1], first[0], "o", markerfacecolor="none", color="black", markersize=10)
        axes.set(xlabel="column", ylabel="row")
    else:
        edges = np.append(_runs(wrong.size), wrong.size)
        shares = np.add.reduceat(wrong.reshape(-1), edges[:-1], dtype=np.int64) / np.diff(edges)
        axes.stairs(100 * shares, edges, fill=True, color=RED, linewidth=0.8)
        axes.set(xlabel="index", ylabel="wrong, %", xlim=(0, wrong.size))
    axes.set_title(f"{wrong.sum():,} of {wrong.size:,} are wrong", size=10)


def difference(report: Report) -> Figure:
    if report.wrong is None or report.got is None or report.expected is None:
        raise ValueError(f"There are no differing elements to draw. {report!r}")
    picture, (whole, near) = figure(1, 2, size=(9, 3.4))
    picture.suptitle(literal(f"{report.call}: {report.output}"), size=10)
    _where(whole, report.wrong, report.index or ())
    start = max(int(report.wrong.argmax()) - _WINDOW // 3, 0)
    at = np.arange(start, min(start + _WINDOW, report.wrong.size))
    got, expected, wrong = plottable(report.got.flat[at]), plottable(report.expected.flat[at]), report.wrong.flat[at]
    near.plot(at, expected, "o-", color=GREY, markerfacecolor="white", linewidth=1, label="expected")
    near.plot(at[~wrong], got[~wrong], ".", color=BLUE, label="right")
    near.plot(at[wrong], got[wrong], "x", color=RED, label="wrong")
    if (blank := wrong & np.isnan(got)).any():
        edge = near.get_xaxis_transform()
        near.plot(at[blank], [0.97] * blank.sum(), "^", color=RED, transform=edge, label="unwritten or not finite")
    near.set(xlabel="index" + ", flattened" * (report.wrong.ndim > 1), ylabel="value")
    near.locator_params("x", integer=True, nbins=5)
    near.ticklabel_format(axis="x", useOffset=False, style="plain")
    near.set_title(f"Around the first, at {list(report.index or ())}", size=10)
    picture.legend(loc="outside lower right", ncols=4, frameon=False, fontsize=8)
    return picture
