"""A radix sort pass by pass, from the buffers that the device really wrote."""

from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from vkkit.kit import ceil_div
from vkkit.runtime.execute.selection import device
from vkkit.runtime.execute.trace import trace
from vkkit.stages.sorts.sort_kept import sort_kept
from vkkit.views.lessons import keys as drawn
from vkkit.views.lessons.inputs import whole_number
from vkkit.views.panel import Panel, choice, slider
from vkkit.views.style import COLORS, Figure, whole_ticks

MAX_KEYS = 256
_MOST_SLICES = 8
_DROPPED = 2**31  # a key that sort_kept leaves out
_FADED = "#BBBBBB40"
_MOVES, _TABLE_LINE = 1.8, 0.24  # heights, in inches


class Pass(NamedTuple):
    before: np.ndarray
    counts: np.ndarray  # [digit, slice]
    offsets: np.ndarray
    targets: np.ndarray  # where each key of `before` goes
    after: np.ndarray


def _run_pass(keys: np.ndarray, digits: np.ndarray, digit_bits: int, per_slice: int) -> Pass:
    """One pass of histogram_scan, with `per_slice` keys for each workgroup.

    A workgroup's tile is at least two subgroups long, and on a GPU that would hold all the keys. So each slice
    is filled up to a whole tile with keys that the pass drops. The tables then do not depend on the device.
    """
    threads, slices = max(MAX_KEYS // 2, device().subgroup_size), ceil_div(len(keys), per_slice)
    tiles = np.full((slices, 2 * threads), _DROPPED, np.uint32)
    tiles[np.divmod(np.arange(len(keys)), per_slice)] = digits
    config = {"variant": "histogram_scan", "groups": slices, "local_size": threads, "items": 2}
    config |= {"digit_bits": digit_bits, "ranking": "ballots", "in_halves": False}
    with trace(buffers=True) as steps:
        moved = sort_kept(tiles.ravel(), False, (0, digit_bits), config=config)
    written = {name: buffer for step in steps.steps for name, buffer in step.buffers.items()}
    counts = written["counts"].numpy()
    tile, place = np.divmod(moved.values.numpy(), tiles.shape[1])
    sources = tile * per_slice + place
    return Pass(keys, counts, written["result"].numpy().reshape(counts.shape), np.argsort(sources), keys[sources])


class RadixPasses(Panel):
    """A slider steps through the `passes` of the histogram_scan sort of a few unsigned keys, cut into `slices`."""

    def __init__(self, keys: Any, digit_bits: int = 2, slices: int = 3) -> None:
        keys = drawn.few_keys(keys, MAX_KEYS)
        self._digit_bits, self._width = whole_number(digit_bits, "digit_bits", 1, 4), drawn.width_of(keys)
        self._per_slice = ceil_div(len(keys), whole_number(slices, "slices", 1, _MOST_SLICES))
        self.passes: list[Pass] = []
        for low in range(0, self._width, self._digit_bits):
            self.passes.append(_run_pass(keys, self._digits(keys, low), self._digit_bits, self._per_slice))
            keys = self.passes[-1].after
        self.slider = slider("pass", 1, 1, len(self.passes))
        pattern = "x" if self._digit_bits == 4 else f"0{self._digit_bits}b"
        self._digit_names = [format(digit, pattern) for digit in range(2**self._digit_bits)]
        self.follow = choice("follow digit", ["all", *self._digit_names])
        super().__init__([self.slider, self.follow])

    def _digits(self, keys: np.ndarray, low: int) -> np.ndarray:
        return (keys >> low) % 2**self._digit_bits

    def draw(self) -> Figure:
        number = self.slider.value
        shown, low = self.passes[number - 1], (number - 1) * self._digit_bits
        radix = len(shown.counts)
        # Too many digits to tell apart by colour get a rainbow, in which their order shows.
        rainbow = matplotlib.colormaps["turbo"](np.linspace(0, 1, radix))
        colors = to_rgba_array(COLORS[:radix]) if radix <= len(COLORS) else rainbow
        width = self.inches(9)
        boxes = drawn.Row(shown.before, width - 0.9, hexadecimal=self._digit_bits == 4)  # a character to a digit
        heights = [2 * boxes.height + _MOVES + 0.3, _TABLE_LINE * radix]
        result = Figure(figsize=(width, sum(heights) + 2.1), dpi=100, layout="constrained")
        axes = result.subplot_mosaic([["moves", "moves"], ["counts", "offsets"]], height_ratios=heights)
        high = min(low + self._digit_bits, self._width) - 1
        bits = f"bit {low}" if low == high else f"bits {low} to {high}"
        result.suptitle(
            f"Pass {number} of {len(self.passes)}: {bits}\nKeys are in {boxes.base}, coloured by that digit", size=11
        )
        names = self._digit_names
        if self.follow.value != "all":
            colors = np.where(np.equal(names, self.follow.value)[:, None], colors, to_rgba_array(_FADED))
        self._draw_moves(axes["moves"], shown, colors[self._digits(shown.before, low)], boxes)
        _draw_table(axes["counts"], shown.counts, "counts: keys of each\ndigit in each slice", names, colors)
        _draw_table(axes["offsets"], shown.offsets, "offsets: their exclusive\nscan, row after row", names, colors)
        return result

    def _draw_moves(self, axes: Axes, shown: Pass, colors: np.ndarray, boxes: drawn.Row) -> None:
        n, row, top = len(shown.before), boxes.height, boxes.height + _MOVES
        boxes.draw(axes, np.arange(n), colors, top)
        drawn.draw_parts(axes, "slice", range(0, n, self._per_slice), top, top + row)
        drawn.draw_moves(axes, shown.targets, colors, top, row)
        boxes.draw(axes, shown.targets, colors, 0)
        axes.set(xlim=(-0.7, n - 0.3), ylim=(0, top + row + 0.3), xlabel="position")
        whole_ticks(axes.xaxis)
        axes.set_yticks([row / 2, top + row / 2], ["after", "before"])
        axes.spines[:].set_visible(False)


def _draw_table(axes: Axes, table: np.ndarray, title: str, digits: list[str], colors: np.ndarray) -> None:
    radix, slices = table.shape
    for digit, line in enumerate(table):
        boxes = [(column - 0.48, 0.96) for column in range(slices)]
        axes.broken_barh(boxes, (digit - 0.46, 0.92), color=colors[digit], alpha=0.3, linewidth=0)
        axes.broken_barh([(-0.5 - 0.05 * slices, 0.04 * slices)], (digit - 0.46, 0.92), facecolor=colors[digit])
        for column, value in enumerate(line):
            axes.text(column, digit, str(value), ha="center", va="center", size=10 if slices <= 5 else 8)
    axes.set_yticks(range(radix), digits, family="monospace")
    axes.set(xticks=range(slices), xlabel="slice", ylabel="digit")
    axes.set(xlim=(-0.5 - 0.05 * slices, slices - 0.5), ylim=(radix - 0.5, -0.5))
    axes.set_title(title, size=10)
    axes.spines[:].set_visible(False)
