"""The contents of any array, as well as one pair of axes can show them."""

import numpy as np
from matplotlib.axes import Axes
from numpy.lib.recfunctions import structured_to_unstructured

from vkkit.runtime.execute.poison import holds_poison
from vkkit.views.style import BLUE

_BARS, _POINTS, _PIXELS = 48, 20_000, 1024  # the most that are drawn; an image has so many each way


def plottable(values: np.ndarray) -> np.ndarray:
    """As float64, with NaN for poison and infinities, which would flatten all else."""
    if values.dtype.names:
        values = structured_to_unstructured(values)[..., 0]
    with np.errstate(invalid="ignore"):
        floats = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
        return np.where(holds_poison(values) | ~(np.abs(floats) < 1e300), np.nan, floats)


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 2 and min(shape[:2]) > 4


def show(axes: Axes, values: np.ndarray) -> None:
    if is_image(values.shape) and values.size:
        rows, columns = values.shape[:2]
        plane = values.reshape(rows, columns, -1)[:: 1 + rows // _PIXELS, :: 1 + columns // _PIXELS, 0]
        image = axes.imshow(plottable(plane), aspect="auto", extent=(-0.5, columns - 0.5, rows - 0.5, -0.5))
        axes.figure.colorbar(image, ax=axes, label="value" if values.ndim == 2 else "first channel")
        axes.set(xlabel="column", ylabel="row")
        return
    step = 1 + (values.size - 1) // _POINTS or 1
    flat = plottable(values.reshape(-1)[::step])
    if len(flat) <= _BARS:
        bars = axes.bar(range(len(flat)), flat, color=BLUE)
        axes.bar_label(bars, fmt="{:.4g}", size=7, rotation=90 * (len(flat) > 16), padding=2)
        axes.margins(y=0.2)
    else:
        axes.plot(np.arange(len(flat)) * step, flat, ".", markersize=2, color=BLUE)
    axes.set(xlabel="index" + f" (one element in {step:,})" * (step > 1), ylabel="value")
