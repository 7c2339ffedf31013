"""A sweep over two of its axes."""

import numbers
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Patch, PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.ticker import NullLocator
from matplotlib.transforms import Affine2D

from vkkit.tuning.results import (
    STATISTICS,
    Config,
    Metric,
    Result,
    axes_of,
    config_text,
    metric_value,
    number,
    require_metric,
    time_unit,
)
from vkkit.tuning.sweep import Sweep
from vkkit.views.style import Figure, figure, ink_on, legend, literal, timed_on

_LOOKS: dict[str, dict[str, Any]] = {
    "wrong": {"facecolor": "#f6b8b3", "edgecolor": "#c0281c", "hatch": "xx"},
    "failed": {"facecolor": "#fbdcb0", "edgecolor": "#b06a00", "hatch": "++"},
    "unsupported": {"facecolor": "#e2e2e2", "edgecolor": "#8a8a8a", "hatch": "//"},
    "pending": {"facecolor": "white", "edgecolor": "#b5b5b5", "hatch": ".."},
}
_LABELS = {
    "GB/s": (1.0, "GB/s, input + output"),
    "copy": (0.01, "% of copy speed"),
    "registers": (1.0, "registers a thread"),
    "shared memory": (1.0, "shared memory, bytes"),
}
BEST: dict[str, Any] = {"fill": False, "edgecolor": "#e0187a", "linewidth": 2.5}
TIED: dict[str, Any] = {"fill": False, "edgecolor": "#e0187a", "linewidth": 1.2, "linestyle": "--"}
# The darkest colour, in times the best. Nearer, it would make noise look like a finding; farther, a few very slow
# cells would leave the rest one colour.
_DARKEST_FROM, _DARKEST_TO = 1.5, 8
_POINTS_FOR_AN_INCH = 105  # the size of font at which a digit, with some room, is an inch wide
_LETTERS_IN_AN_INCH = 13  # of a title
_MARGINS = 1.9  # inches, for the y axis and the colour bar


def _in_order(values: Iterable[Any]) -> list[Any]:
    distinct = list(dict.fromkeys(values))
    return sorted(distinct) if all(isinstance(value, numbers.Real) for value in distinct) else distinct


def varying(sweep: Sweep, fixed: Mapping[str, Any], *taken: str | None) -> dict[str, list[Any]]:
    """The other axes of the configs that have the `fixed` values and the `taken` axes; those with one value last."""
    configs = [one for one in sweep.grid or [result.config for result in sweep.results] if _fits(one, fixed, *taken)]
    found = axes_of(configs) or sweep.axes
    axes = {name: found[name] if sweep.grid else sweep.axes[name] for name in found if name not in (*fixed, *taken)}
    names = sorted(axes, key=lambda name: (len(axes[name]) == 1, name == "variant", -sum(name in c for c in configs)))
    return {name: _in_order(axes[name]) for name in names}


def _fits(config: Config, fixed: Mapping[str, Any], *axes: str | None) -> bool:
    return fixed.items() <= config.items() and all(name in config for name in axes if name)


class Cells:
    """The results at each pair of values of two axes, fastest first. With one axis, `y` is None."""

    def __init__(self, sweep: Sweep, x: str | None, y: str | None, fixed: Mapping[str, Any]) -> None:
        for name in (x, y, *fixed):
            if name is not None and name not in sweep.axes:
                raise ValueError(f"This sweep has no axis {name!r}. It has: {', '.join(sweep.axes) or 'none'}.")
        for name, value in fixed.items():
            if value not in sweep.axes[name]:
                raise ValueError(f"The axis '{name}' has no value {value!r}. It has: {sweep.axes[name]}.")
        if x is None:
            x = next(iter(varying(sweep, fixed, y)), None)
            y = y or next((name for name, values in varying(sweep, fixed, x).items() if len(values) > 1), None)
        if x is not None and x == y:
            raise ValueError(f"A heatmap needs two different axes; got '{x}' twice.")
        self.sweep, self.x, self.y, self.fixed = sweep, x, y, dict(fixed)
        self.results: defaultdict[tuple[Any, Any], list[Result]] = defaultdict(list)
        for result in sorted(sweep.results, key=lambda one: (not one.times, one.median if one.times else 0)):
            if self._shows(result.config):
                self.results[self._place(result.config)].append(result)
        self._pending = {self._place(config) for config in sweep.pending if self._shows(config)}
        if not sweep.grid:
            self._pending = {(a, b) for a in sweep.axes.get(x or "", [None]) for b in sweep.axes.get(y or "", [None])}
        shown = [config for config in sweep.grid or [one.config for one in sweep.results] if self._shows(config)]
        self.variants = axes_of(shown).get("variant", [])
        places = [*map(self._place, shown), *self._pending]
        if not places:
            raise ValueError(f"No config has {' and '.join(filter(None, (x, y)))} with {config_text(fixed)}.")
        self.xs, self.ys = _in_order(a for a, _ in places), _in_order(b for _, b in places)

    def _shows(self, config: Config) -> bool:
        return _fits(config, self.fixed, self.x, self.y)

    def _place(self, config: Config) -> tuple[Any, Any]:
        return config.get(self.x or ""), config.get(self.y or "")

    def at(self, column: int, row: int) -> list[Result]:
        return self.results.get((self.xs[column], self.ys[row]), [])

    def status(self, column: int, row: int) -> str:
        """That of its best result; else "pending", or "" where the grid has no config."""
        statuses = {result.status for result in self.at(column, row)}
        if (self.xs[column], self.ys[row]) in self._pending:
            statuses.add("pending")
        return next((status for status in ("ok", *_LOOKS) if status in statuses), "")

    def values(self, metric: Metric) -> np.ndarray:
        """By row and column; NaN where nothing is ok."""
        require_metric(metric, self.sweep.results)
        nothing = [Result({}, "failed")]
        firsts = [[(self.at(i, j) or nothing)[0] for i in range(len(self.xs))] for j in range(len(self.ys))]
        return np.array([[metric_value(metric, one, self.sweep.copy_speed) for one in row] for row in firsts])

    @property
    def folded(self) -> list[str]:
        """The other axes that vary within a cell."""
        groups = self.results.values()
        return [name for name in self.sweep.axes if any(len({r.config.get(name) for r in g}) > 1 for g in groups)]


def scale_of(values: np.ndarray, metric: Metric) -> tuple[float, str]:
    known = values[np.isfinite(values)]
    if metric == "time":
        scale, unit = time_unit(float(known.min()) if known.size else 1e-3)
        return scale, f"median time, {unit}"
    if metric == "items/s":
        return (1e9, "billion items a second") if known.max(initial=0) >= 1e9 else (1e6, "million items a second")
    if callable(metric):
        return 1.0, literal(getattr(metric, "__name__", "").replace("<lambda>", "").replace("_", " "))
    if metric in _LABELS:
        return _LABELS[metric]
    power = int(np.clip(np.log10(known.max(initial=1)) // 3, 0, 5))
    prefix = (
        " kMGTP"[power] if metric == "FLOP/s" else ["", "thousand ", "million ", "billion ", "10¹² ", "10¹⁵ "][power]
    )
    return 1000.0**power, literal(f"{prefix}{metric}".strip())


def draw(axes: Axes, cells: Cells, metric: Metric) -> None:
    """Cell (column, row) is centred on those coordinates. Brighter is faster, or takes less."""
    sweep, values = cells.sweep, cells.values(metric)
    scale, label = scale_of(values, metric)
    values = values / scale
    positive = values[values > 0]
    low, high = (positive.min(), positive.max()) if positive.size else (1, 1)
    timed = metric == "time"
    darkest = np.clip(high, low * _DARKEST_FROM, low * _DARKEST_TO)
    norm = LogNorm(low, darkest) if timed else Normalize(values[np.isfinite(values)].min(initial=0), high)
    colours = "viridis_r" if timed or metric in STATISTICS else "viridis"
    image = axes.imshow(values, cmap=colours, norm=norm, origin="lower", aspect="auto")
    if positive.size:  # with no timings there is no scale
        extend = "max" if timed and high > darkest else "neither"
        bar = axes.figure.colorbar(image, ax=axes, label=label, format=number, extend=extend)
        if timed:
            bar.set_ticks(list(np.geomspace(low, darkest, 5)))
            bar.ax.yaxis.set_minor_locator(NullLocator())

    ties, inches = sweep.ties, inches_for(axes)
    longest = max((len(number(value)) for value in positive), default=1)
    font = min(_POINTS_FOR_AN_INCH * (inches - _MARGINS) / (len(cells.xs) * longest), 8.5)
    keys: dict[str, Any] = {}
    hatched: defaultdict[str, list[Path]] = defaultdict(list)
    for row, column in np.ndindex(values.shape):
        status, results, corner = cells.status(column, row), cells.at(column, row), (column - 0.5, row - 0.5)
        if status in _LOOKS:
            hatched[status].append(Path.unit_rectangle().transformed(Affine2D().translate(*corner)))
        elif status and font >= 6 and len(cells.ys) <= 20:
            ink = ink_on(image.to_rgba(values[row, column]))
            axes.text(column, row, number(values[row, column]), ha="center", va="center", size=font, color=ink)
        if status == "ok" and results[0] in ties:
            name, look = ("best", BEST) if results[0] is ties[0] else ("within noise of the best", TIED)
            axes.add_patch(Rectangle(corner, 1, 1, zorder=3, clip_on=False, **look))
            keys[name] = Patch(**look)
        if status == "ok" and any(result.status == "wrong" for result in results):
            (keys["hides a wrong result"],) = axes.plot(column + 0.38, row + 0.3, "X", color="#e03020", mec="white")
    for status, squares in hatched.items():  # as one shape each, since hatching is slow
        axes.add_artist(PathPatch(Path.make_compound_path(*squares), linewidth=0, **_LOOKS[status]))
        keys[status] = Patch(**_LOOKS[status])

    for axis, name, ticks in [(axes.xaxis, cells.x or "", cells.xs), (axes.yaxis, cells.y or "", cells.ys)]:
        step = 1 + len(ticks) // 24
        places = range(0, len(ticks), step) if name else range(0)
        axis.set_ticks(places, [str(ticks[place]) for place in places], parse_math=False)
        axis.set_label_text(name, parse_math=False)
    notes = [config_text(cells.fixed)] if cells.fixed else []
    if "variant" not in cells.fixed and 0 < len(cells.variants) < len(sweep.axes["variant"]):
        notes.append(f"{', '.join(cells.variants)} only")
    if cells.folded:
        notes.append(f"best over {', '.join(cells.folded)}")
    if not sweep.checked:
        notes.append("unchecked")
    title(axes, literal(f"{sweep.stage}({sweep.inputs})"), literal("; ".join(notes)), timed_on(sweep.device, sweep))
    if keys:
        names = sorted(keys, key=lambda name: ("best" not in name, name))
        legend(axes, [keys[name] for name in names], names, ncols=max(int(inches / 2), 1))


def inches_for(axes: Axes, reach: float = 1.5) -> float:
    """The width of a plot with its margins. In a user's figure, that is `reach` times the width of its axes."""
    share = 1.0 if isinstance(axes.figure, Figure) else min(reach * axes.get_position().width, 1)
    return float(share * axes.figure.bbox.width / axes.figure.dpi)


def title(axes: Axes, *lines: str) -> None:
    """Matplotlib would wrap it at the figure's edge, across a user's other plots."""
    width = max(int(_LETTERS_IN_AN_INCH * inches_for(axes, reach=1.2)), 20)
    parts = [part for line in lines for part in line.splitlines()]
    axes.set_title("\n".join(textwrap.fill(part, width) for part in parts), size=9.5, wrap=True)


def size_of(cells: Cells) -> tuple[float, float]:
    return min(max(2.4 + 0.65 * len(cells.xs), 8), 11), min(max(2 + 0.34 * len(cells.ys), 3), 8)


def heatmap(cells: Cells, metric: Metric, ax: Any = None) -> Figure:
    picture, axes = figure(size=size_of(cells), ax=ax)
    draw(axes, cells, metric)
    return picture
