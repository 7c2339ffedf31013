"""The contents of any array, as well as one pair of axes can show them."""

import math

import numpy as np
from matplotlib.axes import Axes
from numpy.lib.recfunctions import structured_to_unstructured

from vkkit.runtime.execute.poison import POISON, holds_poison
from vkkit.views.style import BLUE, whole_ticks

_BARS, _POINTS, _PIXELS = 48, 20_000, 1024  # the most that are drawn; an image has so many each way


def plottable(values: np.ndarray) -> np.ndarray:
    """As float64, with NaN for poison and infinities, which would flatten all else."""
    if values.dtype.names:
        values = structured_to_unstructured(values)[..., 0]
    with np.errstate(invalid="ignore"):
        floats = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
        return np.where(holds_poison(values) | ~(np.abs(floats) < 1e300), np.nan, floats)


def written_rows(values: np.ndarray) -> int:
    """How many rows come before a tail that still holds poison. Its bytes tell, whatever the type."""
    data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    written = data != np.full(len(data) // 4 + 1, POISON, np.uint32).view(np.uint8)[: len(data)]
    end = len(data) - int(written[::-1].argmax()) if written.any() else 0
    if len(data) - end < 4:  # so few bytes could match by chance
        return len(values)
    row_bytes = len(data) // len(values)
    return math.ceil(end / row_bytes)


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 2 and min(shape[:2]) > 4


def _show_image(axes: Axes, values: np.ndarray) -> None:
    rows, columns = values.shape[:2]
    channels = values.reshape(rows, columns, -1)
    plane = channels[:: 1 + rows // _PIXELS, :: 1 + columns // _PIXELS, 0]
    image = axes.imshow(plottable(plane), aspect="auto", extent=(-0.5, columns - 0.5, rows - 0.5, -0.5))
    bar = axes.figure.colorbar(image, ax=axes, label="value" if channels.shape[2] == 1 else "first channel")
    if values.dtype.kind in "biu":
        whole_ticks(bar.ax.yaxis)
    axes.set(xlabel="column", ylabel="row")


def _show_bars(axes: Axes, values: np.ndarray) -> None:
    heights = plottable(values)
    numbers = structured_to_unstructured(values[[values.dtype.names[0]]])[:, 0] if values.dtype.names else values
    if numbers.dtype.kind in "iu":
        labels = [str(number) for number in numbers]
    else:
        labels = [f"{height:.4g}" for height in heights]
    longest = max(map(len, labels), default=0)
    upright = len(labels) * (longest + 1) > 12 * axes.figure.bbox.width / axes.figure.dpi  # characters to the inch
    bars = axes.bar(range(len(heights)), heights, color=BLUE)
    axes.bar_label(bars, labels, size=7, rotation=90 if upright else 0, padding=2)
    axes.margins(y=0.1 + 0.05 * longest if upright else 0.2)


def show(axes: Axes, values: np.ndarray) -> None:
    if is_image(values.shape) and values.size:
        _show_image(axes, values)
        return
    flat, step = values.reshape(-1), max(math.ceil(values.size / _POINTS), 1)
    if len(flat) <= _BARS:
        _show_bars(axes, flat)
    else:
        axes.plot(np.arange(0, len(flat), step), plottable(flat[::step]), ".", markersize=2, color=BLUE)
    whole_ticks(axes.xaxis)
    if values.dtype.kind in "biu":
        whole_ticks(axes.yaxis)
    axes.set(xlabel=f"index (one element in {step:,})" if step > 1 else "index", ylabel="value")
