"""The dispatches of a scan or a reduction along an axis or by segments, for any monoid."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    ALIGNMENT,
    LOOKBACK,
    MAX_LENGTH,
    Array,
    Config,
    ceil_div,
    empty,
    length_of,
    lookback_state,
    pick,
    shader,
)
from vkkit.runtime.execute import context
from vkkit.stages.arrays.strided import Strided
from vkkit.stages.scans.monoids import Monoid

_FAN = 32  # rows of one level to a row of the next, as in reduce_segments.comp
_LOOKBACK_WORDS = 16  # of a Value
_TOTALS, _CARRIES, _INCLUSIVE, _EXCLUSIVE = range(4)  # what scan_columns.comp writes
_MANY_THREADS, _LONGEST_WALK = 1 << 17, 1024  # enough to fill a device; and few enough rows for an accurate float sum


class Lines(NamedTuple):
    """An array as [lines, line_rows, columns], where the middle axis is the one to scan or reduce."""

    shape: tuple[int, ...]
    axis: int | None
    device_count: Array | None = None

    @staticmethod
    def of(x: Any, axis: Any, segmented: bool) -> "Lines":
        """For an Array or a NumPy array. Segments cut the first axis."""
        shape, count = (x.full_shape, x.device_count) if isinstance(x, Array) else (x.shape, None)
        if axis is not None:
            if not isinstance(axis, numbers.Integral) or isinstance(axis, bool):
                raise TypeError(f"axis is one whole number, or None; got {axis!r}. For neighbouring axes, reshape.")
            axis = normalize_axis_index(int(axis), len(shape))
        if segmented and axis:
            raise ValueError(f"segments cut the first axis, so they cannot go with axis={axis}. Leave axis out.")
        _require_indexable(math.prod(shape))
        return Lines(shape, 0 if segmented else axis, count)

    @property
    def lines(self) -> int:
        return math.prod(self.shape[: self.axis or 0])

    @property
    def line_rows(self) -> int:
        return math.prod(self.shape) if self.axis is None else self.shape[self.axis]

    @property
    def columns(self) -> int:
        return 1 if self.axis is None else math.prod(self.shape[self.axis + 1 :])

    @property
    def rows(self) -> int:
        return self.lines * self.line_rows

    @property
    def reduced_shape(self) -> tuple[int, ...]:
        return () if self.axis is None else self.shape[: self.axis] + self.shape[self.axis + 1 :]

    @property
    def is_whole(self) -> bool:
        """Whether it is one line of single numbers, which any count on the device counts."""
        counts_numbers = self.device_count is None or (not self.axis and math.prod(self.shape[1:]) == 1)
        return self.lines == self.columns == 1 and counts_numbers

    def live_rows(self) -> dict[str, Any]:
        """The push constants from which a shader finds how many rows are live."""
        capacity = self.rows if self.device_count is None else self.shape[0]
        return {"count": self.device_count, "capacity": capacity, "per_count": self.rows // max(capacity, 1)}


def _require_indexable(elements: int) -> None:
    if elements > MAX_LENGTH:
        raise UnsupportedError(f"A stage takes at most {MAX_LENGTH:,} elements, and gives no more; got {elements:,}.")


def _team(rows: int, columns: int, by_runs: bool, config: Config) -> tuple[int, int]:
    """The width and depth of the threads that share so many rows: about `items` each, and 32 bytes side by side."""
    width, run = min(columns, 32, config["local_size"]), 4 if by_runs else 1
    depth = max(ceil_div(rows, config["items"]), min(ceil_div(8, width * run), rows // run), 1)
    return width, min(depth, config["local_size"] // width)


def _fold(
    monoid: Monoid,
    lines: Lines,
    chunk: int,
    config: Config,
    partials: Array | None,
    totals: Array | None,
    results: list[Array] | None = None,
    starts: tuple[int, int] = (0, 0),
) -> None:
    """The total of each `chunk` rows of the inputs or the `partials`, into the `totals` or the `results`."""
    by_runs = partials is None and lines.columns == 1
    width, depth = _team(min(chunk, lines.line_rows), lines.columns, by_runs, config)
    slots = lines.lines * max(ceil_div(lines.line_rows, chunk), 1) * lines.columns
    arrays = monoid.arguments(partials is None, results)
    # A view needs no copy. But its first load takes in what lies before it, which the sanitizer would report.
    x, *others = monoid.inputs
    if partials is None and not others and x.start % ALIGNMENT and not context.current().inspector:
        arrays["x0"], _, _, first, _ = Strided.of(x).aligned()
        starts = first, starts[1]
    shader("segments/reduce_lines")(
        arrays,
        partials=partials,
        totals=totals,
        **lines.live_rows(),
        line_rows=lines.line_rows,
        columns=lines.columns,
        chunk=chunk,
        slots=slots,
        width=width,
        depth=depth,
        source_start=starts[0],
        totals_start=starts[1],
        groups=ceil_div(slots, config["local_size"] // (width * depth) * width),
        config=monoid.macros | {"local_size": config["local_size"], "by_runs": by_runs},
    )


def reduce_lines(monoid: Monoid, lines: Lines, config: Config) -> list[Array]:
    """A line that is too long for one workgroup is reduced to the totals of its chunks, and so on."""
    _require_indexable(math.prod(lines.reduced_shape))
    results = monoid.empty_results(lines.reduced_shape)
    if results[0].nbytes:
        chunk = config["items"] * _team(MAX_LENGTH, lines.columns, False, config)[1]
        level, partials = lines, None
        while level.line_rows > chunk:
            shape = level.lines, ceil_div(level.line_rows, chunk), level.columns
            totals = empty((*shape, monoid.words), np.uint32)
            _fold(monoid, level, chunk, config, partials, totals)
            level, partials = Lines(shape, 1), totals
        _fold(monoid, level, chunk, config, partials, None, results)
    return [one.with_count(lines.device_count if lines.axis else None) for one in results]


def _tree(monoid: Monoid, lines: Lines, config: Config) -> Array | None:
    """The totals of every _FAN rows, then those of every _FAN totals, and so on, in one array."""
    sizes = [lines.rows]
    while sizes[-1] > 2 * _FAN:
        sizes.append(ceil_div(sizes[-1], _FAN))
    if len(sizes) == 1 or not lines.columns:
        return None
    tree = empty((sum(sizes[1:]), lines.columns, monoid.words), np.uint32)
    level, partials, start, end = lines, None, 0, 0
    for size in sizes[1:]:
        _fold(monoid, level, _FAN, config, partials, tree, starts=(start, end))
        level, partials, start, end = Lines((size, lines.columns), 0), tree, end, end + size * lines.columns
    return tree


def reduce_segments(monoid: Monoid, lines: Lines, offsets: Array, config: Config) -> list[Array]:
    """With a tree of totals over all the rows, a segment of any length is a little work for one thread."""
    slots = (offsets.capacity - 1) * lines.columns
    _require_indexable(slots)
    results, count = monoid.empty_results((offsets.capacity - 1, *lines.reduced_shape)), empty((), np.uint32)
    shader("segments/reduce_segments")(
        monoid.arguments(True, results),
        partials=_tree(monoid, lines, config),
        offsets=offsets,
        segment_count=count,
        **length_of(offsets),
        rows=lines.rows,
        columns=lines.columns,
        threads=max(slots, 1),
        config=monoid.macros | {"local_size": config["local_size"], "by_runs": lines.columns == 1},
    )
    return results if offsets.device_count is None else [one.with_count(count) for one in results]


def scan_lines(monoid: Monoid, lines: Lines, heads: Array | None, exclusive: bool, config: Config) -> list[Array]:
    """Starts afresh at each line, or at each row whose bit is set in `heads`."""
    results = monoid.empty_results(lines.shape)
    if not results[0].nbytes:
        return results
    if lines.columns > 1 or config["variant"] == "blocks" or monoid.words > _LOOKBACK_WORDS:
        _scan_columns(monoid, lines, heads, results, _EXCLUSIVE if exclusive else _INCLUSIVE, config)
        return results
    tiles, runs = ceil_div(lines.rows, config["local_size"] * config["items"]), config["items"] // 4
    each_run = {"RUNS": runs, "EACH_RUN": " ".join(f"RUN({run}u)" for run in range(runs))}
    shader("segments/scan_tiles")(
        monoid.arguments(True, results),
        heads=heads,
        state=lookback_state(tiles) if tiles > 1 else None,
        **lines.live_rows(),
        line_rows=lines.line_rows,
        exclusive=int(exclusive),
        groups=tiles,
        config=monoid.macros | each_run | pick(config, "local_size", *LOOKBACK),
    )
    return results


def _scan_columns(
    monoid: Monoid, lines: Lines, heads: Array | None, results: list[Array], writes: int, config: Config
) -> None:
    """The totals of chunks of rows, their scan in the same way, and then each chunk. It never waits."""

    def walk(level: Lines, chunk: int, partials: Array | None, carries: Array | None, writes: int) -> Array | None:
        chunks = ceil_div(level.rows, chunk)
        rows = {_TOTALS: chunks, _CARRIES: level.rows}.get(writes)
        sums = empty((rows, level.columns, monoid.words + 1), np.uint32) if rows else None
        shader("segments/scan_columns")(
            monoid.arguments(partials is None, None if rows else results),
            heads=heads if partials is None else None,
            partials=partials,
            carries=carries,
            sums=sums,
            **level.live_rows(),
            line_rows=level.line_rows,
            columns=level.columns,
            chunk=chunk,
            writes=writes,
            threads=chunks * level.columns,
            config=monoid.macros | pick(config, "local_size"),
        )
        return sums

    def scanned(level: Lines, partials: Array | None, writes: int) -> Array | None:
        longest = _LONGEST_WALK if level.lines * level.columns >= _MANY_THREADS else 2 * _FAN
        if level.line_rows <= longest:  # a thread takes whole lines, so nothing precedes its chunk
            return walk(level, level.line_rows * ceil_div(8, level.line_rows), partials, None, writes)
        totals = walk(level, _FAN, partials, None, _TOTALS)
        carries = scanned(Lines((ceil_div(level.rows, _FAN), level.columns), 0), totals, _CARRIES)
        return walk(level, _FAN, partials, carries, writes)

    scanned(lines, None, writes)
