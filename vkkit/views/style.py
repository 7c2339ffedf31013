"""The look that all pictures share. They are plain Figures: pyplot's global state is not safe in widget callbacks."""

import io
from typing import Any

import matplotlib.figure
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
)
GREY = "#999999"
COLORS = [BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY]


class Figure(matplotlib.figure.Figure):
    """A Figure that shows as a cell's result whether or not pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        return png(self)


def figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (8, 3.6), ax: Any = None, **options: Any
) -> tuple[Figure, Any]:
    """A Figure of `size` inches and its axes. `options` go to `subplots`. With `ax`, those axes and their Figure."""
    if ax is not None:
        given = np.ravel(ax)
        if len(given) != rows * columns or not all(isinstance(one, Axes) for one in given):
            wanted = f"{rows * columns} axes, one for each of its plots" if rows * columns > 1 else "matplotlib's axes"
            raise TypeError(f"For this picture, ax is {wanted}, as plt.subplots gives; got {ax!r}.")
        grid = given.reshape(rows, columns)
        return given[0].figure.figure, grid.squeeze()[()] if options.get("squeeze", True) else grid
    result = Figure(figsize=size, dpi=100, layout="constrained")
    axes = result.subplots(rows, columns, **options)
    for one in np.ravel(axes):
        one.spines[["top", "right"]].set_visible(False)
        one.set_prop_cycle(color=COLORS)
        one.ticklabel_format(useOffset=False)  # with one, 99,999 would read as -1
    return result, axes


def legend(axes: Axes, *entries: Any, ncols: int = 1, **options: Any) -> None:
    """Under the picture. In a user's own figure, which has other plots, it is under these axes."""
    if isinstance(axes.figure, Figure):
        options |= {"loc": "outside lower center"}
        axes.figure.legend(*entries, ncols=ncols, frameon=False, **options)
    else:
        below = offset_copy(axes.transAxes, axes.figure.figure, y=-32, units="points")
        options |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        axes.legend(*entries, ncols=min(ncols, 2), frameon=False, **options)


def whole_ticks(axis: Axis, most: int = 6) -> None:
    """Integers in full, with no offset or power of ten."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def ink_on(color: Any) -> str:
    """The colour of text that is legible on this one."""
    return "black" if np.dot(to_rgb(color), (0.3, 0.59, 0.11)) > 0.5 else "white"


def literal(text: object) -> str:
    """A user's text as a label that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def timed_on(name: str, timed: Any) -> str:
    """The line that goes on every picture of timings. `timed` is the device, a sweep or a comparison."""
    label = f"{name} (a software device: these times say nothing about a GPU)" if timed.software else name
    return literal(f"{label}\nTimed by the host's clock" if timed.host_timed else label)


def png(picture: matplotlib.figure.Figure | np.ndarray) -> bytes:
    """A Figure, or an [H, W, 3 or 4] array of uint8 or of floats from 0 to 1."""
    data = io.BytesIO()
    if isinstance(picture, matplotlib.figure.Figure):
        picture.savefig(data, format="png", facecolor="white")
    else:
        PIL.Image.fromarray(as_bytes(picture)).save(data, "png", compress_level=3)
    return data.getvalue()


def as_bytes(picture: np.ndarray) -> np.ndarray:
    if picture.dtype == np.uint8:
        return picture
    return (np.clip(np.nan_to_num(picture), 0, 1) * 255 + 0.5).astype(np.uint8)
