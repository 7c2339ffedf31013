"""What one workgroup did to one array at one line: who touched what, and what that would cost."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from vkkit.sanitizer.accesses import Accesses
from vkkit.sanitizer.traffic import BANK_BYTES, Model, Requests, Use, pieces
from vkkit.views.style import BLUE, GREEN, ORANGE, PURPLE, RED, SKY, literal, whole_ticks

_ROWS, _COLUMNS = 128, 512  # of a grid over the plot. Many accesses get one mark for each of its cells.
_MANY = 4096
_FAR = 4  # an access more than this many times the others' span away is drawn at the edge
_BANDS = 64  # subgroups, past which their stripes would be a blur
Request = tuple[Requests, int]


def verdict(spent: float, least: float, shared: bool) -> str:
    count, fewest = (f"{round(one, 1):,g}" for one in (spent, least))
    cost = f"{count} transaction{'s' * (count != '1')} a request"
    if spent == least:
        return f"{cost}, the least possible"
    return f"{cost}, against {fewest}{' with no bank conflict' if shared else ' at best'}"


def costliest(use: Use, group: int) -> Request | None:
    """The workgroup's request that wastes most, and of those the first."""
    found = []
    for part in use.parts:
        if len(own := np.flatnonzero(part.group == group)):
            waste = part.transactions[own] - part.least[own]
            found.append((waste.max(), (part, int(own[waste.argmax()]))))
    return max(found, key=lambda one: one[0])[1] if found else None


def threads_down(axes: Axes, log: Accesses, model: Model) -> None:
    """Threads go down the side, with a stripe behind every second subgroup."""
    size = math.prod(log.local_size)
    axes.set_ylim(size - 0.5 + size / 50, -0.5 - size / 50)
    axes.set_yticks(range(0, size, max(1 << (size - 1).bit_length() >> 3, 1)))
    if size <= _BANDS * model.lanes:
        starts = np.arange(model.lanes, size, 2 * model.lanes)
        heights = np.minimum(model.lanes, size - starts)
        axes.barh(starts - 0.5, 1, heights, align="edge", color="0.94", transform=axes.get_yaxis_transform(), zorder=0)


def _places(log: Accesses, chosen: np.ndarray) -> np.ndarray:
    """[2, n]: the first byte of each stretch that some accesses touch, and the thread's place in its workgroup."""
    found = [np.zeros((2, 0), np.int64)]
    for number in np.unique(log.site[chosen]):
        own = chosen[log.site[chosen] == number]
        starts, sizes = pieces(log, number, own)
        starts = np.where(log.bad[own, None], starts.astype(np.int32), starts)  # the log wraps those before the start
        found.append(np.stack([starts.ravel(), np.repeat(log.thread[own] % math.prod(log.local_size), len(sizes))]))
    return np.concatenate(found, axis=1)


def addresses(axes: Axes, log: Accesses, own: np.ndarray, request: Request | None, races: list[np.ndarray]) -> None:
    """`own` are the accesses to draw. Each of `races` is a pair of accesses, of which the first is among them."""
    good, bad = _places(log, own[~log.bad[own]]), _places(log, own[log.bad[own]])
    known = good[0] if good.size else bad[0]
    reach = _FAR * max(np.ptp(known), 256)
    far = (bad[0] < known.min() - reach) | (bad[0] > known.max() + reach)
    near = np.concatenate([good[0], bad[0, ~far]])
    margin = max(np.ptp(near) / 25, 4)
    low, high, threads = near.min() - margin, near.max() + margin, math.prod(log.local_size)

    def mark(places: np.ndarray, marker: str, label: str, color: str, size: float) -> None:
        x, y = places[0].clip(low, high), places[1]
        if len(y) > _MANY:
            kept = np.full((_ROWS, _COLUMNS + 1), -1)
            kept[y * _ROWS // threads, ((x - low) * _COLUMNS / (high - low)).astype(int)] = np.arange(len(y))
            x, y = x[kept[kept >= 0]], y[kept[kept >= 0]]
        if len(y):
            look: dict[str, Any] = {"markersize": size, "markeredgewidth": 0.8 * (marker == "x"), "clip_on": False}
            axes.plot(x, y, marker, color=color, label=label, **look, in_layout=False)

    size = float(np.clip(160 / threads, 2.5, 5))
    mark(good, "s", "an access", SKY, size)
    if request:
        part, number = request
        mark(_places(log, part.access[part.request == number]), "s", "the costliest request", BLUE, size + 0.5)
    mark(bad[:, ~far], "x", "out of bounds", RED, size + 1.5)
    mark(bad[:, far], "D", "out of bounds, off the scale", RED, size + 1.5)
    for pair in races:
        x, y = np.stack([_places(log, one[None])[:, 0] for one in pair], axis=1)
        look: dict[str, Any] = {"markersize": 11, "fillstyle": "none", "markeredgewidth": 2, "clip_on": False}
        axes.plot(x.clip(low, high), y, "o-", color=PURPLE, label="two threads that race", **look, in_layout=False)
        line, (one, other) = log.sites[log.site[pair[1]]].line, log.invocations(log.thread[pair])
        side = 1 if x[0] < (low + high) / 2 else -1
        axes.annotate(
            f"thread {one} races with\nthread {other}{f' on line {line.number}' if line else ''}",
            (x[0], y.mean()),
            (12 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="top" if y.mean() < threads / 2 else "bottom",
            size=8,
            bbox={"facecolor": "white", "edgecolor": PURPLE, "pad": 2},
        )
    axes.set(xlim=(low, high), xlabel=literal(f"byte of {log.sites[log.site[own[0]]].name}"))
    whole_ticks(axes.xaxis, 4)


def costs(axes: Axes, log: Accesses, use: Use, group: int, model: Model) -> tuple[float, float]:
    """A bar beside each subgroup's threads, for its mean request. Gives the workgroup's mean, and the least."""
    subgroup, spent, least = (
        np.concatenate([getattr(part, name)[part.group == group] for part in use.parts])
        for name in ("subgroup", "transactions", "least")
    )
    active, which, counts = np.unique(subgroup, return_inverse=True, return_counts=True)
    spent, least = np.bincount(which, spent) / counts, np.bincount(which, least) / counts
    threads = np.minimum(model.lanes, math.prod(log.local_size) - active * model.lanes)
    middles = active * model.lanes + (threads - 1) / 2
    axes.barh(middles, least, 0.8 * threads, color=GREEN, label="the least possible")
    axes.barh(middles, spent - least, 0.8 * threads, least, color=ORANGE, label="wasted")
    axes.set(xlim=(0, 1.1 * max(spent.max(), 4)), xlabel="transactions a request")
    axes.tick_params(labelleft=False)
    whole_ticks(axes.xaxis, 4)
    return float(np.average(spent, weights=counts)), float(np.average(least, weights=counts))


def transactions(axes: Axes, request: Request, shared: bool) -> None:
    """A row for each transaction of one request, filled where it carries something that was asked for."""
    used = request[0].used(request[1])
    used = used[:, ::BANK_BYTES] if shared else used
    count, width = used.shape
    extent = (0, width, count + 0.5, 0.5)
    colors = ListedColormap(["#FAECCC", BLUE])
    axes.imshow(used, colors, aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=extent)
    if count <= 32:
        axes.hlines(np.arange(count) + 0.5, 0, width, color="white", linewidth=0.6)
    axes.set(xlabel="bank" if shared else "byte of the line", ylabel="transaction", ylim=(max(count, 8) + 0.5, 0.5))
    axes.set_xticks(range(0, width + 1, width // 4))
    axes.set_yticks(sorted({1, (count + 1) // 2, count}))
    axes.set_title(f"The costliest request: {used.mean():.0%} used", size=9)


def passes(axes: Axes, log: Accesses, own: np.ndarray) -> None:
    """For what has no address: a barrier, or an index into a thread's own array, which is logged only if it is bad."""
    size, bad = math.prod(log.local_size), log.bad[own].any()
    counts = np.bincount(log.thread[own] % size, minlength=size)
    axes.stairs(counts, np.arange(size + 1) - 0.5, orientation="horizontal", fill=True, color=RED if bad else SKY)
    axes.set(xlabel="times out of bounds" if bad else "times passed", xlim=(0, 1.1 * counts.max()))
    whole_ticks(axes.xaxis)
