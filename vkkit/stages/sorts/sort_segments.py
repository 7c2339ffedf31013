"""Many sorts at once, of rows or of segments.

One that fits in a workgroup's tile is merged in shared memory, along with its neighbours: one trip through memory.
Longer ones go through a radix sort together, each with its own part of one table of counts.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.framework.counters import counters
from vkkit.kit import (
    Array,
    Config,
    ceil_div,
    compare,
    empty,
    length_of,
    pick,
    require_whole_subgroups,
    shader,
    stage,
    zeros,
)
from vkkit.stages.scans.scan import scan
from vkkit.stages.scans.segments import safe_offsets
from vkkit.stages.sorts import passes
from vkkit.stages.sorts.reference import argsort_reference

_DIGIT_BITS = 8
_ENOUGH_GROUPS = 2048  # to fill a large GPU several times over; past that, a workgroup takes several tiles
_MOST_TILES = 8


def sort_segments_reference(
    keys: np.ndarray,
    values: np.ndarray | None,
    segments: np.ndarray | None,
    width: np.ndarray | None,
    descending: bool,
    bits: tuple[int, int] | None,
    carries: bool,
    keep_keys: bool,
    kept: int | None,
) -> list[np.ndarray]:
    order = argsort_reference(keys[..., :width], descending, bits, -1, segments)[..., :kept]
    carried = order if values is None else np.take_along_axis(values, order, -1)
    return [np.take_along_axis(keys, order, -1)] * keep_keys + [carried] * carries


def _check(results: list[np.ndarray], expected: list[np.ndarray]) -> None:
    """What lies past the rows' width, or was not wanted, does not count."""
    compare([result[..., : expected[0].shape[-1]] for result in results], expected, 0, 0)


def _facts(arguments: Mapping[str, Any]) -> dict[str, int]:
    """For sort_segments.toml. The type of the offsets has no bearing on the tiles."""
    keys, values, segments = arguments["keys"], arguments["values"], arguments["segments"]
    mean = keys.full_shape[-1] // (1 if segments is None else max(math.prod(segments.full_shape) - 1, 1))
    itemsize = max(one.dtype.itemsize for one in (keys, values) if one is not None)
    return {"itemsize": itemsize, "key_bytes": keys.dtype.itemsize, "mean_length": mean, "rows": segments is None}


def _tiles_each(n: int, tile: int) -> int:
    return min(max(n // (tile * _ENOUGH_GROUPS), 1), _MOST_TILES)


def _sort_long(sorting: passes.Sorting, marking: dict[str, Any], config: Config) -> None:
    """Lists the slices of the long segments, and sorts those. Only the device knows whether there are any."""
    n, segments = sorting.keys.capacity, marking["capacity"] * marking["rows_each"]
    radix = pick(config, "ranking", "in_halves") | {"digit_bits": _DIGIT_BITS, "force_fallback": False}
    radix |= {"local_size": config["radix_local_size"], "items": config["radix_items"]}
    tile, settings = passes.tiled(sorting, radix)
    slice_keys, digits = tile * _tiles_each(n, tile), 2**_DIGIT_BITS
    most = min(segments, n // marking["longest_short"]) + n // slice_keys
    slice_count, table_count = counters((), ())
    slices = empty((most, 4), np.uint32).with_count(slice_count)
    counts = empty(most * digits, np.uint32).with_count(table_count)
    listed = {"slices": slices, "slice_keys": slice_keys}
    totals = {"slice_count": slices.count, "table_count": counts.count}
    shader("sort_segments/mark")(marking | listed | totals, radix=digits, threads=segments)
    if n <= marking["longest_short"]:
        return
    sorting.find_varying_bits()
    listed |= length_of(slices)
    groups = most if most <= _ENOUGH_GROUPS else slices.count  # a few idle ones cost less than counting them
    counting = sorting.settings | pick(radix, "local_size", "digit_bits")
    for reorders, reads in sorting.passes(_DIGIT_BITS):
        shader("sort_segments/count")(reads | listed, counts=counts, groups=groups, config=counting)
        offsets = scan(counts, exclusive=True)
        shader("sort_segments/reorder")(reorders | listed, offsets=offsets, groups=groups, config=settings)


@stage(
    space={"local_size": [128, 256, 384, 512], "items": [4, 8, 12, 16], "radix_items": [12, 22, 44]},
    default={"radix_local_size": 256, "ranking": "ballots", "in_halves": False},
    reference=sort_segments_reference,
    check=_check,
    rules="sort_segments",
    facts=_facts,
    aliases=["segments"],
    planned=True,
)
def sort_segments(
    keys: Array,
    values: Array | None = None,
    segments: Array | None = None,
    width: Array | None = None,
    descending: bool = False,
    bits: tuple[int, int] | None = None,
    carries: bool = True,
    keep_keys: bool = True,
    kept: int | None = None,
    *,
    config: Config,
) -> list[Array]:
    """Sorts each of the `segments`, or else the first `width` keys of each row.

    Returns the keys if it is to `keep_keys`; then, if it `carries` anything, the `values` or else the keys' indices.
    Only the first `kept` of each row are wanted, and short rows are cut to that.
    With no `bits`, the radix sort skips the digits that all keys share.
    """
    require_whole_subgroups(config)
    tile = config["local_size"] * config["items"]
    if config["items"] % 2 or config["items"] > 30:
        raise UnsupportedError(
            f"A sort of rows or segments takes an even number of 'items' up to 30; got {config['items']}."
        )
    n, shape, count = math.prod(keys.full_shape), keys.full_shape, keys.device_count
    offsets = None if segments is None else safe_offsets("sort", segments, keys)
    row_length = shape[-1] if offsets is None else 0
    kept = row_length if kept is None else kept
    payload = (np.dtype(np.uint32) if values is None else values.dtype) if carries else None
    if bits is None and offsets is None and (row_length <= tile or count is not None or width is not None):
        bits = 0, 8 * keys.dtype.itemsize  # no pass to skip, or no one run of keys to look through
    flat = keys if offsets is not None else keys.with_count(None).reshape(n)
    short_rows = 0 < row_length <= tile
    result_shape = (*shape[:-1], kept) if short_rows else shape
    sorting = passes.Sorting(flat, values, payload, descending, bits, keep_keys, size=math.prod(result_shape))

    layout = {"width": width, "row_length": row_length, "heads": None}
    if n and not short_rows:
        marking = layout | {"offsets": offsets, "longest_short": tile}
        if offsets is None:
            marking |= {**length_of(keys), "rows_each": math.prod(shape[1:-1])}
        else:
            layout["heads"] = marking["heads"] = zeros((n + tile) // 32 + 2, np.uint32)
            marking |= {**length_of(offsets), "rows_each": 1}
        _sort_long(sorting, marking, config)
    if n and row_length <= tile:
        # A window of segments falls short of whole tiles, so that the one which crosses its end usually still fits.
        window = tile - tile % row_length if short_rows else tile * _tiles_each(n, tile) - tile // 8
        shader("sort_segments/short")(
            layout | length_of(keys),
            keys=sorting.keys,
            values=sorting.values,
            sorted_keys=sorting.sorted_keys if keep_keys else None,
            sorted_values=sorting.sorted_values,
            keys_each=math.prod(shape[1:]),
            kept=kept,
            window=window,
            low_bit=sorting.low,
            bits=sorting.high - sorting.low,
            descending=descending,
            groups=ceil_div(n, window),
            config=pick(sorting.settings, "KEY_BITS", "KEY_KIND", "PAYLOAD_BITS")
            | pick(config, "local_size", "items")
            | {"rows": short_rows},
        )
    return [result.reshape(result_shape).with_count(count) for result in sorting.results()]
