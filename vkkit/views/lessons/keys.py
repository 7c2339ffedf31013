"""What the steppers of the radix sorts share: a few keys, and the picture of a pass that moves them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from vkkit.kit import ceil_div
from vkkit.views.style import ink_on

_CHARACTER_WIDTH, _CHARACTER_HEIGHT = 0.075, 0.125  # in inches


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


class Row:
    """A box for each key, in so many `inches`. Labels lie flat if they fit, else stand on end, else are left out."""

    def __init__(self, keys: np.ndarray, inches: float, hexadecimal: bool = False) -> None:
        bits = width_of(keys)
        self.base = "hexadecimal" if hexadecimal or bits > 8 else "binary"
        pattern = f"0{bits}b" if self.base == "binary" else f"0{ceil_div(bits, 4)}x"
        labels = [format(key, pattern) for key in keys.tolist()]
        length, room = _CHARACTER_WIDTH * len(labels[0]), inches / len(labels)
        flat = length + _CHARACTER_WIDTH <= room
        self._labels, self._rotation = labels, 0 if flat else 90
        self._labelled = flat or room >= _CHARACTER_HEIGHT
        self.height = 0.2 + length if self._labelled and not flat else 0.3

    def draw(self, axes: Axes, places: np.ndarray, colors: np.ndarray, bottom: float) -> None:
        axes.broken_barh([(x - 0.46, 0.92) for x in places.tolist()], (bottom, self.height), facecolors=colors)
        if self._labelled:
            look: dict[str, Any] = {"ha": "center", "va": "center", "size": 8, "family": "monospace"}
            for x, label, color in zip(places, self._labels, colors, strict=True):
                axes.text(x, bottom + self.height / 2, label, color=ink_on(color), rotation=self._rotation, **look)


def draw_moves(axes: Axes, destinations: np.ndarray, colors: Any, top: float, bottom: float) -> None:
    """A line from each key's place to its destination."""
    lines = [[(source, top), (destination, bottom)] for source, destination in enumerate(destinations.tolist())]
    axes.add_collection(LineCollection(lines, colors=colors, linewidths=1.2))


def draw_parts(axes: Axes, name: str, starts: range, bottom: float, top: float) -> None:
    """Marks where each workgroup's part of the keys starts."""
    axes.vlines(np.array(starts) - 0.5, bottom, top + 0.2, color="black", linewidth=1)
    for index, start in enumerate(starts):
        axes.text(start - 0.5, top + 0.06, f" {name} {index}" if len(starts) <= 4 else f" {index}", size=9)
