"""A radix sort pass by pass, from the buffers that the device really wrote."""

from typing import Any, NamedTuple

import matplotlib
import numpy as np

from vkkit.runtime.execute.selection import device
from vkkit.runtime.execute.trace import trace
from vkkit.stages.sorts.sort import sort_pairs
from vkkit.views.panel import Panel, slider
from vkkit.views.style import COLORS, Figure

MAX_KEYS = 256


class Pass(NamedTuple):
    before: np.ndarray
    counts: np.ndarray  # [digit, slice]
    offsets: np.ndarray
    targets: np.ndarray  # where each key of `before` goes
    after: np.ndarray


class RadixPasses(Panel):
    """A slider steps through the `passes` of the histogram_scan sort of a few unsigned keys."""

    def __init__(self, keys: Any, digit_bits: int = 2) -> None:
        keys = np.asarray(keys)
        if keys.ndim != 1 or not 0 < len(keys) <= MAX_KEYS or keys.dtype.kind != "u" or not 1 <= digit_bits <= 4:
            raise ValueError(f"This picture takes 1 to {MAX_KEYS} unsigned keys, and digits of 1 to 4 bits.")
        self._digit_bits, self._width = digit_bits, max(int(keys.max()).bit_length(), 1)
        # The smallest tile there is, so that even a few keys are shared between workgroups.
        config = {"variant": "histogram_scan", "local_size": device().subgroup_size, "items": 2, "groups": MAX_KEYS}
        self._slice = 2 * device().subgroup_size
        origins = np.arange(len(keys), dtype=np.uint32)
        with trace(buffers=True) as steps:
            sort_pairs(keys, origins, bits=(0, self._width), config=config | {"digit_bits": digit_bits})

        self.passes: list[Pass] = []
        written: dict[str, np.ndarray] = {}
        for step in steps.steps:
            written |= {name: buffer.numpy() for name, buffer in step.buffers.items()}
            if step.name == "sort/reorder":
                counts, after, moved = written["counts"], written["sorted_keys"], written["sorted_values"]
                offsets = written["result"].reshape(counts.shape)
                self.passes.append(Pass(keys, counts, offsets, np.argsort(moved)[origins], after))
                keys, origins = after, moved
        self.slider = slider("pass", 1, 1, len(self.passes))
        super().__init__([self.slider])

    def draw(self) -> Figure:
        number = self.slider.value
        shown, low = self.passes[number - 1], (number - 1) * self._digit_bits
        radix = len(shown.counts)
        colors = np.array(COLORS if radix <= len(COLORS) else matplotlib.color_sequences["tab20"])
        result = Figure(figsize=(10, 4.6 + 0.2 * radix), dpi=100, layout="constrained")
        axes = result.subplot_mosaic([["moves", "moves"], ["counts", "offsets"]], height_ratios=[3, 0.8 + 0.2 * radix])
        high = min(low + self._digit_bits, self._width) - 1
        result.suptitle(f"Pass {number} of {len(self.passes)}: bits {low} to {high}, coloured by their digit")
        self._draw_moves(axes["moves"], shown, lambda keys: colors[keys >> low & radix - 1])
        _draw_table(axes["counts"], shown.counts, "counts: keys of each digit in each slice", colors)
        _draw_table(axes["offsets"], shown.offsets, "offsets: their exclusive scan, row after row", colors)
        return result

    def _draw_moves(self, axes: Any, shown: Pass, color_of: Any) -> None:
        n = len(shown.before)
        for source, (target, color) in enumerate(zip(shown.targets, color_of(shown.before), strict=True)):
            axes.plot([source, target], [0.86, 0.14], color=color, linewidth=1, alpha=0.8)
        for bottom, keys in (0.86, shown.before), (0, shown.after):
            bars = axes.bar(np.arange(n), 0.14, 0.92, bottom=bottom, color=color_of(keys))
            if n <= 64:
                axes.bar_label(
                    bars, keys, label_type="center", size=8, rotation=90 * (n > 24), color="white", weight="bold"
                )
        for index, start in enumerate(range(0, n, self._slice)):
            axes.plot([start - 0.5] * 2, [0.86, 1.1], color="black", linewidth=1)
            axes.text(start - 0.3, 1.03, f"slice {index}", size=9)
        axes.set(xlim=(-0.7, n - 0.3), ylim=(0, 1.1), xlabel="position")
        axes.set_yticks([0.07, 0.93], ["after", "before"])
        axes.spines[:].set_visible(False)


def _draw_table(axes: Any, table: np.ndarray, title: str, colors: np.ndarray) -> None:
    radix, slices = table.shape
    for (digit, column), value in np.ndenumerate(table):
        axes.bar(column, 0.92, 0.96, bottom=digit - 0.46, color=colors[digit], alpha=0.3)
        axes.text(column, digit, value, ha="center", va="center")
    axes.set(xticks=range(slices), yticks=range(radix), ylim=(radix - 0.5, -0.5), xlabel="slice", ylabel="digit")
    axes.set_title(title, size=11)
    axes.spines[:].set_visible(False)
