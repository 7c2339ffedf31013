"""A prefix sum tile by tile: the total, the carry and the look back that each workgroup really had."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vkkit.runtime.execute.selection import device
from vkkit.runtime.execute.trace import trace
from vkkit.stages.scans.scan import scan
from vkkit.views.lessons.inputs import one_of, some_numbers
from vkkit.views.panel import Panel, choice
from vkkit.views.style import BLUE, GREEN, GREY, ORANGE, RED, Figure, figure, whole_ticks

MAX_VALUES = 65_536
_THREADS = 64  # whole subgroups of any size up to this, so that devices agree on the tiles
_TILES = (256, 512, 1024, 2048)
_OPS = ("sum", "min", "max")
_VARIANTS: dict[str, dict[str, Any]] = {
    "blocks": {"variant": "blocks"},
    "lookback": {"variant": "lookback"},
    "fallback": {"variant": "lookback", "force_fallback": True},
}


class ScanTiles(Panel):
    """Scans `values` on the device. The variant "fallback" is "lookback" with every second tile kept silent.

    As last read from the device: the `result`; and for each tile its `totals` and `carries`, how many earlier tiles
    it `looked` at, and how many of those it `recomputed` because they were silent.
    """

    def __init__(self, values: Any, tile: int = 256, op: str = "sum", variant: str = "blocks") -> None:
        self._values = some_numbers(values, "values")
        if len(self._values) > MAX_VALUES:
            raise ValueError(f"This picture takes up to {MAX_VALUES:,} values; got {len(self._values):,}. Slice them.")
        self._threads = max(_THREADS, device().subgroup_size)
        tiles = [size for size in _TILES if size >= 4 * self._threads]  # a thread takes at least four values
        self.tile = choice("tile", tiles, max(one_of(tile, "tile", _TILES), tiles[0]))
        self.op = choice("operator", _OPS, one_of(op, "op", _OPS))
        self.variant = choice("variant", list(_VARIANTS), one_of(variant, "variant", list(_VARIANTS)))
        super().__init__([self.tile, self.op, self.variant])

    def _scan(self) -> None:
        config = {"local_size": self._threads, "items": self.tile.value // self._threads, "watched": True}
        with trace(buffers=True) as steps:
            result = scan(self._values, self.op.value, config=config | _VARIANTS[self.variant.value])
        self.result, written = result.numpy(), steps.steps[-1].buffers
        self.totals, self.carries = written["tile_values"].numpy().T
        self.looked, self.recomputed = written["tile_looks"].numpy().T

    def draw(self) -> Figure:
        self._scan()
        n, op = len(self._values), self.op.value
        edges = np.append(np.arange(0, n, self.tile.value), n)
        width, columns = self.inches(8), 1 if self.narrow else 3
        result, (inputs, sums, looks) = figure(3, size=(width, 6.2), sharex=True, height_ratios=[1, 3, 2])
        values = self._values.astype(np.float64)
        inputs.plot(values, ".", markersize=1.5 if n > 256 else 5, color=GREY)
        title = f"Running {op} of {n:,} values, tiles of {self.tile.value:,}"
        if op == "sum" and self.result.dtype.kind in "iu" and not np.allclose(self.result, np.cumsum(values)):
            title += f"\nThe sum wraps round in {self.result.dtype}"
        inputs.set(title=title, ylabel="input")

        totals, carries = self.totals.astype(np.float64), self.carries.astype(np.float64)
        if op == "sum":
            tops = self.result[edges[1:] - 1].astype(np.float64)
            sums.stairs(tops, edges, baseline=carries, fill=True, color=ORANGE, alpha=0.4, label="total, on its carry")
        else:
            sums.hlines(totals, edges[:-1], edges[1:], color=ORANGE, linewidth=3, label=f"total: the tile's own {op}")
            carries[0] = np.nan  # the identity, which is far off any scale
        sums.hlines(carries, edges[:-1], edges[1:], color=GREEN, linewidth=3, label=f"carry: {op} of the earlier tiles")
        sums.plot(self.result, color=BLUE, linewidth=1.2, label="result")
        sums.set_ylabel(op)
        result.legend(
            handles=sums.get_legend_handles_labels()[0], loc="outside lower center", ncols=columns, frameon=False
        )

        self._draw_looks(looks, edges)
        looks.set(xlabel="element", xlim=(0, n), xticks=edges[:: math.ceil(len(edges) / (width + 1))])
        for axes in inputs, sums, looks:
            axes.vlines(edges, 0, 1, transform=axes.get_xaxis_transform(), color="0.9", linewidth=0.8, zorder=0)
        return result

    def _draw_looks(self, axes: Axes, edges: np.ndarray) -> None:
        axes.set(ylabel="tiles looked back", ylim=(0, 1.4 * max(int(self.looked.max()), 2)))
        whole_ticks(axes.yaxis)
        if not self.looked.any():
            why = "there is only one" if len(self.looked) == 1 else "the carries come from a scan of the totals"
            axes.text(0.5, 0.5, f"No tile looks back:\n{why}.", transform=axes.transAxes, ha="center", va="center")
            return
        middles, widths = (edges[:-1] + edges[1:]) / 2, 0.8 * np.diff(edges)
        read = self.looked - self.recomputed
        axes.bar(middles, read, widths, color=BLUE, label="had published")
        axes.bar(middles, self.recomputed, widths, read, color=RED, label="silent: recomputed")
        axes.legend(loc="upper left", ncols=2, frameon=False)
