"""Sweeps under the two ceilings of their device: its memory's speed, and its arithmetic's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkkit.tuning.results import metric_value, number
from vkkit.tuning.sweep import Sweep
from vkkit.views.style import Figure, figure, legend, literal, timed_on
from vkkit.views.tuning.comparison import label_plainly
from vkkit.views.tuning.heatmap import scale_of, title


def _require_fit(sweeps: Sequence[Sweep]) -> None:
    if not all(isinstance(sweep, Sweep) for sweep in sweeps):
        raise TypeError("roofline takes other sweeps, from tune() or load_sweep().")
    for sweep in sweeps:
        if not (sweep.amounts.get("FLOP/s") and sweep.peak_flops):
            raise ValueError(f"This sweep of {sweep.stage} has no count of its operations. Give @vkkit.stage flops=.")
        if sweep.device != sweeps[0].device:
            raise ValueError(f"A roofline is one device's; got {sweeps[0].device} and {sweep.device}.")
    if not any(one.bytes and one.median for sweep in sweeps for one in sweep.ranking):
        raise ValueError("No config is ok, so there is nothing to put under the roofline.")


def roofline(sweeps: Sequence[Sweep], ax: Any = None) -> Figure:
    """Each config is a dot. The bytes are those of the inputs and outputs, so a sweep's dots lie above each other."""
    _require_fit(sweeps)
    picture, axes = figure(size=(8, 4.4 + 0.2 * len(sweeps)), ax=ax)
    first, peaks = sweeps[0], {kind: peak for sweep in reversed(sweeps) for kind, peak in sweep.peak_flops.items()}
    scale, unit = scale_of(np.array([*peaks.values()]), "FLOP/s")
    reach = [peak / first.copy_speed for peak in peaks.values()]
    for sweep in sweeps:
        if ranking := [one for one in sweep.ranking if one.bytes and one.median]:
            intensities = [sweep.amounts["FLOP/s"] / one.bytes for one in ranking]
            speeds = [metric_value("FLOP/s", one, sweep.copy_speed) / scale for one in ranking]
            text = literal(f"{sweep.stage}({sweep.inputs}): {number(speeds[0])} {unit}")
            (best,) = axes.plot(intensities[:1], speeds[:1], "*", markersize=12, label=text, zorder=3)
            axes.plot(intensities[1:], speeds[1:], ".", color=best.get_color(), alpha=0.4)
            reach += intensities
    left, right = min(reach) / 4, max(reach) * 4
    for kind, peak in peaks.items():
        x = np.array([left, peak / first.copy_speed, right])
        axes.plot(x, np.minimum(x * first.copy_speed, peak) / scale, color="black", linewidth=1.2)
        text = f"{literal(kind)}: {number(peak / scale)} {unit}"
        axes.annotate(text, (right, peak / scale), (-3, 3), textcoords="offset points", ha="right", size=8.5)
    text, foot = f"copy: {number(first.copy_speed / 1e9)} GB/s", (left, left * first.copy_speed / scale)
    axes.annotate(text, foot, (14, -3), textcoords="offset points", size=8.5)
    axes.set(
        xscale="log", yscale="log", xlim=(left, right), xlabel="FLOP for each byte of input and output", ylabel=unit
    )
    axes.set_ylim(top=max(axes.get_ylim()[1], 2 * max(peaks.values()) / scale))  # with room for its label
    axes.xaxis.set_major_formatter("{x:,g}")
    label_plainly(axes, "{x:,g}")
    title(axes, "Measured ceilings; a star is a sweep's best", timed_on(first.device, first))
    legend(axes, fontsize=8.5)
    return picture
