"""The one-bit sort pass by pass, from the buffers that the device really wrote."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgba

from vkkit.runtime.execute.trace import trace
from vkkit.stages.sorts.sort import sort_pairs
from vkkit.views.lessons import keys as drawn
from vkkit.views.lessons.inputs import whole_number
from vkkit.views.panel import Panel, slider
from vkkit.views.style import BLUE, ORANGE, Figure, figure, whole_ticks

MAX_KEYS = 32
_LINE, _MOVES = 0.28, 1.2  # the heights of a row of numbers and of the moves, in inches


class Pass(NamedTuple):
    before: np.ndarray
    flags: np.ndarray  # 1 where the key's bit is 0
    within: np.ndarray  # the flags before each key in its block
    block_sums: np.ndarray
    running_sums: np.ndarray  # of the blocks' sums
    zeros_before: np.ndarray  # the flags before each key in all blocks
    destinations: np.ndarray  # where each key of `before` goes
    after: np.ndarray


def _passes(keys: np.ndarray, block: int) -> list[Pass]:
    origins = np.arange(len(keys), dtype=np.uint32)
    with trace(buffers=True) as steps:
        sort_pairs(keys, origins, bits=(0, drawn.width_of(keys)), config={"variant": "split", "local_size": block})
    passes, written = [], {}
    for step in steps.steps:
        written[step.name] = {name: buffer.numpy() for name, buffer in step.buffers.items()}
        if step.name == "sort/split_reorder":
            zeros_before, running_sums = written["sort/split_add"]["zeros_before"], written["scan/scan"]["result"]
            flagged, moved = written["sort/split_flag"], written["sort/split_reorder"]
            passes.append(
                Pass(
                    before=keys,
                    flags=np.diff(zeros_before, append=running_sums[-1:]),  # the device stores only their sums
                    within=flagged["zeros_before"],
                    block_sums=flagged["block_zeros"],
                    running_sums=running_sums,
                    zeros_before=zeros_before,
                    destinations=np.argsort(moved["sorted_values"])[origins],
                    after=moved["sorted_keys"],
                )
            )
            keys, origins = moved["sorted_keys"], moved["sorted_values"]
    return passes


class SplitPasses(Panel):
    """A slider steps through the `passes` of the split sort of a few unsigned keys, in workgroups of `block`."""

    def __init__(self, keys: Any, block: int = 4) -> None:
        keys = drawn.few_keys(keys, MAX_KEYS)
        self._block = whole_number(block, "block", 1, MAX_KEYS)
        self.passes = _passes(keys, self._block)
        self.slider = slider("bit", 0, 0, len(self.passes) - 1)
        super().__init__([self.slider])

    def draw(self) -> Figure:
        shown = self.passes[self.slider.value]
        n, width = len(shown.before), self.inches(9)
        colors = np.where(shown.flags[:, None], to_rgba(BLUE), to_rgba(ORANGE))
        starts = range(0, n, self._block)
        places, middles = np.arange(n), [(start + min(start + self._block, n) - 1) / 2 for start in starts]
        lines: dict[str, tuple[Any, np.ndarray]] = {
            "flag": (places, shown.flags),
            "before, in block": (places, shown.within),
            "block sum": (middles, shown.block_sums),
            "running sum": (middles, shown.running_sums),
            "before, in all": (places, shown.zeros_before),
            "destination": (places, shown.destinations),
        }
        boxes = drawn.Row(shown.before, width - 1.4)
        row = boxes.height
        top = row + _MOVES + _LINE * len(lines)  # of the numbers. The axes count in inches, up from the last row.
        result, axes = figure(size=(width, top + row + 1.3))
        heights = top - _LINE * (np.arange(len(lines)) + 0.5)
        for y, (xs, numbers) in zip(heights, lines.values(), strict=True):
            for x, number in zip(xs, numbers, strict=True):
                axes.text(x, y, str(number), ha="center", va="center", size=min(10, 52 * (width - 1.4) / n))
        for y in heights[::2]:
            axes.axhspan(y - _LINE / 2, y + _LINE / 2, color="0.95", zorder=0)
        boxes.draw(axes, places, colors, top)
        drawn.draw_parts(axes, "block", starts, row + _MOVES, top + row)
        drawn.draw_moves(axes, shown.destinations, colors, row + _MOVES, row)
        boxes.draw(axes, shown.destinations, colors, 0)
        axes.set_yticks([top + row / 2, *heights, row / 2], ["keys", *lines, "moved"])
        axes.set(xlim=(-0.6, n - 0.4), ylim=(0, top + row + 0.3), xlabel="position")
        whole_ticks(axes.xaxis, most=round(2 * width))
        title = f"Bit {self.slider.value}: keys with a 0 there are flagged\nand go first. Keys are in {boxes.base}."
        axes.set_title(title, size=11)
        axes.spines[:].set_visible(False)
        return result
