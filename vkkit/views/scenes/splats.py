"""Pictures of what the splat renderer made, and of the work that it took."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vkkit.runtime.execute.trace import Trace
from vkkit.stages.splats.render_splats import Frame
from vkkit.views.style import Figure, as_bytes, figure, literal


def _show(axes: Axes, title: str, image: Any, **options: Any) -> Any:
    axes.set_axis_off()
    axes.set_title(literal(title), size=10)
    return axes.imshow(image, **options)


def outputs(frame: Frame, ax: Any = None) -> Figure:
    """Colour, alpha and depth side by side."""
    color, alpha, depth = map(np.asarray, frame)
    picture, (left, middle, right) = figure(1, 3, size=(9, 3.4), ax=ax)
    _show(left, "color", as_bytes(color))
    shown = _show(middle, "alpha", alpha, cmap="gray", vmin=0, vmax=1)
    picture.colorbar(shown, location="bottom", shrink=0.8, label="share of the pixel that is covered")
    shown = _show(right, "depth", np.ma.masked_where(alpha == 0, depth), cmap="viridis_r")
    picture.colorbar(shown, location="bottom", shrink=0.8, label="z, in the scene's units")
    for axes in left, middle, right:
        axes.set_anchor("N")
    return picture


def psnr(color: Any, exact: Any) -> float:
    """In decibels, for colours from 0 to 1. Above about 45, two pictures look the same."""
    error = np.mean(np.square(np.asarray(color) - np.asarray(exact)), dtype=np.float64)
    return float(-10 * np.log10(error)) if error else np.inf


def errors(colors: Mapping[str, Any], exact: Any, ax: Any = None) -> Figure:
    """Each named picture, and under it how far each pixel is from `exact`."""
    picture, axes = figure(2, len(colors), size=(2.7 * len(colors) + 0.8, 5.2), ax=ax, squeeze=False)
    for (name, color), (above, below) in zip(colors.items(), axes.T, strict=True):
        _show(above, name, as_bytes(np.asarray(color)))
        error, decibels = np.abs(np.asarray(color) - np.asarray(exact)).max(axis=2), psnr(color, exact)
        title = f"PSNR {decibels:.1f} dB" if np.isfinite(decibels) else "no error"
        shown = _show(below, title, error, cmap="magma", vmin=0, vmax=0.5)
    picture.colorbar(shown, ax=axes, label="error in the worst channel", shrink=0.45, anchor=(0, 0), extend="max")
    return picture


def splats_per_tile(trace: Trace) -> np.ndarray:
    """[tiles down, tiles across], read from the last frame of a `trace(buffers=True)`."""
    kept = [step.buffers["ranges"] for step in trace.steps if step.name == "render_splats/ranges" and step.buffers]
    if not kept:
        raise ValueError("This needs a vkkit.trace(buffers=True) around a call of render_splats.")
    return np.diff(kept[-1].numpy())[..., 0]


def tiles(counts: np.ndarray, ax: Any = None) -> Figure:
    """`splats_per_tile` as a map, and as a ranking."""
    picture, (left, right) = figure(1, 2, size=(10, 3.8), ax=ax, width_ratios=[1.25, 1])
    picture.colorbar(left.imshow(np.ma.masked_equal(counts, 0), vmin=0), label="splats")
    left.set(title="Splats in each tile", xlabel="tile column", ylabel="tile row")
    left.locator_params(integer=True)
    right.stairs(np.sort(counts, axis=None)[::-1], fill=True)
    right.set(title=f"{counts.sum():,} overlaps", xlabel="tiles, the most crowded first", ylabel="splats")
    return picture
