"""What the steppers of the radix sorts share: a few keys, and the picture of a pass that moves them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb

_ROW_CHARACTERS = 84  # that fit side by side across a picture
_MOST_LABELS = 64  # that fit when they stand on end


def few_keys(keys: Any, most: int) -> np.ndarray:
    """A copy on the host, as unsigned integers."""
    keys = np.asarray(keys)
    if keys.ndim != 1 or not 0 < len(keys) <= most:
        raise ValueError(f"This picture takes a row of 1 to {most} unsigned keys; got shape {keys.shape}.")
    if keys.dtype.kind not in "iu" or keys.min() < 0:
        got = f"{keys.min()} among them" if keys.dtype.kind == "i" else keys.dtype
        raise ValueError(f"This picture takes unsigned keys, or other integers that are not negative; got {got}.")
    return keys.astype(f"u{keys.dtype.itemsize}")


def width_of(keys: np.ndarray) -> int:
    """The bits that a sort of these keys has to look at."""
    return max(int(keys.max()).bit_length(), 1)


def ink_on(color: Any) -> str:
    return "black" if np.dot(to_rgb(color), (0.3, 0.59, 0.11)) > 0.5 else "white"


def label_length(labels: list[str]) -> int:
    """How many characters tall a row of these labels is: 1 if they fit side by side, 0 if they do not fit at all."""
    longest = max(map(len, labels))
    if len(labels) * (longest + 1) <= _ROW_CHARACTERS:
        return 1
    return longest if len(labels) <= _MOST_LABELS else 0


def row_inches(labels: list[str]) -> float:
    return 0.2 + 0.075 * label_length(labels)


def draw_row(axes: Axes, labels: list[str], colors: Any, bottom: float, height: float) -> None:
    """A box for each key."""
    axes.broken_barh([(x - 0.46, 0.92) for x in range(len(labels))], (bottom, height), facecolors=colors)
    if length := label_length(labels):
        look: dict[str, Any] = {"ha": "center", "va": "center", "size": 8, "family": "monospace"}
        for x, (label, color) in enumerate(zip(labels, colors, strict=True)):
            axes.text(x, bottom + height / 2, label, color=ink_on(color), rotation=90 if length > 1 else 0, **look)


def draw_moves(axes: Axes, destinations: np.ndarray, colors: Any, top: float, bottom: float) -> None:
    """A line from each key's place to its destination."""
    lines = [[(source, top), (destination, bottom)] for source, destination in enumerate(destinations.tolist())]
    axes.add_collection(LineCollection(lines, colors=colors, linewidths=1.2))


def draw_parts(axes: Axes, name: str, starts: range, bottom: float, top: float) -> None:
    """Marks where each workgroup's part of the keys starts."""
    axes.vlines(np.array(starts) - 0.5, bottom, top + 0.2, color="black", linewidth=1)
    for index, start in enumerate(starts):
        axes.text(start - 0.5, top + 0.06, f" {name} {index}" if len(starts) <= 8 else f" {index}", size=9)
