"""Prefix sums and reductions: of a whole array here, and along an axis or by segments in lines.py."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    ALIGNMENT,
    LOOKBACK,
    Array,
    Config,
    ceil_div,
    empty,
    flat,
    flatten,
    glsl_type,
    length_of,
    lookback_state,
    pick,
    rebuild,
    require_numbers,
    require_whole_subgroups,
    shader,
    stage,
    uploads,
)
from vkkit.stages.arrays.formula import Formula
from vkkit.stages.scans.lines import Lines, reduce_lines, reduce_segments, scan_lines
from vkkit.stages.scans.monoids import POSITIONS, Function, Monoid, Numbers, Positions
from vkkit.stages.scans.scan_reference import check, reduce_reference, scan_reference
from vkkit.stages.scans.segments import prepare_segments, safe_offsets, segment_heads

_GRID = {"local_size": [64, 128, 256, 512, 1024], "items": [8, 16, 28, 64, 128, 256]}


def _tile(config: Config) -> int:
    """The elements in a tile, for shaders whose threads load up to four at a time."""
    if config["items"] % 4 or config["items"] > 256:
        raise UnsupportedError(f"config 'items' must be a multiple of 4, up to 256; got {config['items']}.")
    require_whole_subgroups(config)
    return int(config["local_size"] * config["items"])


class _Whole:
    """The dispatches that a sum, minimum or maximum of one line of numbers is made of."""

    def __init__(self, numbers: Numbers, config: Config) -> None:
        self.config, self.tile = config, _tile(config)
        self._stored, self._macros = numbers.stored, numbers.number_macros
        self._width = 16 // numbers.stored.itemsize  # as in shaders/scans/scan/element.glsl

    def _settings(self, x: Array) -> Config:
        element = {"INPUT_RUN": glsl_type(x.dtype, self._width), "INPUT_BITS": 8 * x.dtype.itemsize}
        return self._macros | element | pick(self.config, "local_size", "items")

    def totals(self, x: Array) -> Array:
        """One total for each tile."""
        totals = empty(max(ceil_div(x.capacity, self.tile), 1), self._stored)
        shader("scan/totals")(x=x, totals=totals, **length_of(x), groups=totals.capacity, config=self._settings(x))
        return totals

    def scan(self, x: Array, exclusive: bool) -> Array:
        result = empty(x.capacity, self._stored)
        tiles = ceil_div(x.capacity, self.tile)
        looks_back = tiles > 1 and self.config["variant"] == "lookback"
        has_carries = tiles > 1 and not looks_back
        settings = {"exclusive": exclusive, "looks_back": looks_back, "has_carries": has_carries}
        settings |= pick(self.config, *LOOKBACK) | {"OUTPUT_RUN": glsl_type(self._stored, self._width)}
        settings |= {"WATCHED": bool(self.config["watched"])}
        notes = {}
        if self.config["watched"]:
            notes = {"tile_values": empty((tiles, 2), self._stored), "tile_looks": empty((tiles, 2), np.uint32)}
        shader("scan/scan")(
            notes,
            x=x,
            result=result,
            state=lookback_state(tiles) if looks_back else None,
            carries=self.scan(self.totals(x), exclusive=True) if has_carries else None,
            **length_of(x),
            groups=tiles,
            config=self._settings(x) | settings,
        )
        return result


def _prepare(arguments: dict[str, Any]) -> None:
    """For a function, `x` may be a tree of arrays. A tuple of numbers is still one array."""
    op = arguments["op"]
    leaves, structure = flatten(arguments["x"]) if callable(op) else ([], None)
    if all(map(np.isscalar, leaves)):
        leaves, structure = [arguments["x"]], None
    elif isinstance(arguments["x"], list):  # a function gets, and gives, a tuple
        structure = flatten(tuple(arguments["x"]))[1] if structure else None
    arrays = {str(number): leaf for number, leaf in enumerate(leaves)}
    uploads(*arrays)(arrays)
    arguments["x"] = rebuild(structure, arrays.values())
    if callable(op) and not isinstance(op, Formula):
        arguments["op"] = Formula(op, 2 * [rebuild(structure, [one.dtype for one in arrays.values()])])
    if isinstance(arguments["identity"], list):
        arguments["identity"] = tuple(arguments["identity"])
    prepare_segments(arguments)


def _facts(arguments: Mapping[str, Any]) -> dict[str, int]:
    """For the rules: whether the scan can restart, and about how many bytes it accumulates for an element."""
    arrays, traced = flatten(arguments["x"])[0], callable(arguments["op"])
    restarts = traced or arguments["segments"] is not None or (arguments["axis"] is not None and arrays[0].ndim > 1)
    dtypes = [one.dtype for one in arrays] if arguments["dtype"] is None else [np.dtype(arguments["dtype"])]
    return {"restarts": restarts, "value_bytes": sum(max(dtype.itemsize, 4) for dtype in dtypes) + 4 * traced}


def _mode(arguments: Mapping[str, Any]) -> tuple[str, None] | None:
    """Each of these has shaders of its own."""
    uses = {
        "a function": callable(arguments["op"]),
        "positions": isinstance(arguments["op"], str) and arguments["op"] in POSITIONS,
        "segments": arguments["segments"] is not None,
        f"axis {arguments['axis']}": arguments["axis"] is not None and getattr(arguments["x"], "ndim", 2) > 1,
    }
    return (", ".join(name for name, used in uses.items() if used), None) if any(uses.values()) else None


def _monoid(what: str, x: Any, op: Any, dtype: DTypeLike | None, identity: Any) -> Monoid:
    if isinstance(op, Formula):
        if dtype is not None:
            raise TypeError(f"{what}: a function keeps the types of x. Leave dtype out, and convert x with .astype().")
        return Function(what, x, op, identity)
    require_numbers(x, "x")
    positions = POSITIONS if what == "reduce" else ()
    if op not in ("sum", "min", "max", *positions):
        others = "".join(f", or {name!r}" for name in positions)
        raise ValueError(f"op is 'sum', 'min' or 'max'{others}, or a function of two values; got {op!r}.")
    if identity is not None:
        raise TypeError(f"{what}: identity is for an op that is a function. {op!r} has its own, so leave it out.")
    return Positions(x, op, dtype) if op in positions else Numbers(x, op, dtype)


@stage(
    variants={"lookback": _GRID, "blocks": _GRID},
    default={**LOOKBACK, "watched": False},
    reference=scan_reference,
    check=check(scan_reference),
    prepare=_prepare,
    mode=_mode,
    rules="scan",
    facts=_facts,
    planned=True,
    backward="vkkit.gradients.sums:scan_backward",
)
def scan(
    x: Any,
    op: Any = "sum",
    exclusive: bool = False,
    dtype: DTypeLike | None = None,
    axis: int | None = None,
    segments: Any = None,
    identity: Any = None,
    *,
    config: Config,
) -> Any:
    """The running "sum", "min" or "max" of the flattened `x`; with `exclusive`, of what precedes each element.

    Types narrower than 32 bits widen to 32. Integers wrap. NaN spreads, as in NumPy.

    axis: scans along that axis, and keeps the shape.
    segments: offsets that rise from 0 to `len(x)`. The scan runs down the rows, and starts afresh at each offset.
    op, identity: any associative `op(earlier, later)` that `elementwise` can trace, and its result for no elements.
        `x` may then be a tuple of arrays of one shape. Their types are kept.

    >>> vkkit.scan([1, 2, 3, 4, 5], segments=[0, 2, 5]).numpy().tolist()
    [1, 3, 3, 7, 12]
    >>> compose = lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1])  # for y[i] = a[i] * y[i - 1] + b[i]
    >>> vkkit.scan(([2, 2, 2], [1, 0, 5]), compose, identity=(1, 0))[1].numpy().tolist()
    [1, 2, 9]
    """
    monoid = _monoid("scan", x, op, dtype, identity)
    _tile(config)
    if axis is None and segments is None:
        monoid.inputs = [flat(one, "x") for one in monoid.inputs]
    x = monoid.inputs[0]
    lines = Lines.of(x, axis, segments is not None)
    if isinstance(monoid, Numbers) and segments is None and lines.is_whole:
        results = [_Whole(monoid, config).scan(flat(x, "x"), bool(exclusive)).reshape(x.full_shape)]
    else:
        heads = None if segments is None else segment_heads("scan", segments, x)
        results = scan_lines(monoid, lines, heads, bool(exclusive), config)
    return monoid.returned([one.with_count(x.device_count) for one in results])


@stage(
    space=_GRID,
    reference=reduce_reference,
    check=check(reduce_reference),
    prepare=_prepare,
    mode=_mode,
    rules="reduce",
    facts=_facts,
    planned=True,
    backward="vkkit.gradients.sums:reduce_backward",
)
def reduce(
    x: Any,
    op: Any = "sum",
    dtype: DTypeLike | None = None,
    axis: int | None = None,
    segments: Any = None,
    identity: Any = None,
    *,
    config: Config,
) -> Any:
    """The "sum", "min" or "max" of all of `x`, as a device scalar of the type that `scan` would give.

    "argmin" and "argmax" give the position, as uint32: the first of equals, or the first NaN.

    axis: reduces only that axis.
    segments: S + 1 offsets that rise from 0 to `len(x)`. Gives S rows, with the identity for an empty segment.
    op, identity: any associative function, as for `scan`.

    >>> vkkit.reduce([[1, 8], [4, 2]], "max", axis=0).numpy().tolist()
    [4, 8]
    """
    monoid = _monoid("reduce", x, op, dtype, identity)
    _tile(config)
    x = monoid.inputs[0]
    lines = Lines.of(x, axis, segments is not None)
    if segments is not None:
        return monoid.returned(reduce_segments(monoid, lines, safe_offsets("reduce", segments, x), config))
    if not lines.line_rows and op in ("min", "max", *POSITIONS):
        raise ValueError(f"An empty {'array' if axis is None else 'axis'} has no {op}.")
    if isinstance(monoid, Numbers) and lines.is_whole and not x.start % ALIGNMENT:
        whole = _Whole(monoid, config)
        x = whole.totals(flat(x, "x"))
        while x.capacity > 1:
            x = whole.totals(x)
        return monoid.returned([x.reshape(lines.reduced_shape)])
    return monoid.returned(reduce_lines(monoid, lines, config))
