"""Stable sorts in NumPy's order: of a whole array, along an axis, or in segments."""

import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vkkit.kit import (
    LOOKBACK,
    Array,
    Config,
    require_numbers,
    same_length,
    stage,
    uploads,
)
from vkkit.stages.arrays.elementwise import elementwise, same
from vkkit.stages.arrays.strided import Positions
from vkkit.stages.arrays.take import take
from vkkit.stages.scans.segments import prepare_segments
from vkkit.stages.sorts import passes
from vkkit.stages.sorts.lines import Lines
from vkkit.stages.sorts.reference import Bits, argsort_reference, sort_pairs_reference, sort_reference
from vkkit.stages.sorts.sort_segments import sort_segments

_INDEX = np.dtype(np.uint32)
_VARIANTS = {
    "histogram_scan": {
        "groups": [8, 16, 32, 64, 128, 256, 512, 1024],
        "local_size": [128, 256, 512, 1024],
        "digit_bits": [4, 8],
    },
    "onesweep": {"local_size": [64, 128, 256, 384, 512], "items": [8, 12, 16, 22, 30, 44], "digit_bits": [8]},
    "split": {"local_size": [64, 128, 256, 512, 1024]},
}


class Pairs(NamedTuple):
    keys: Array
    values: Array


def _bit_range(keys: Array, bits: Bits) -> tuple[int, int] | None:
    width = 8 * keys.dtype.itemsize
    if bits is None:
        return 0, width
    if isinstance(bits, str) and bits == "auto":
        return None
    try:
        low, high = map(operator.index, bits)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ValueError(f"bits is (lo, hi), 'auto' or None; got {bits!r}.") from None
    if keys.dtype.kind != "u":
        raise TypeError(f"bits=(lo, hi) is for unsigned keys, not {keys.dtype}.")
    if not 0 <= low < high <= width:
        raise ValueError(f"bits=(lo, hi) needs 0 <= lo < hi <= {width} for {keys.dtype}; got {bits}.")
    return low, high


def _sort(
    keys: Array,
    values: Array | None,
    descending: bool,
    bits: Bits,
    axis: int | None,
    segments: Array | None,
    config: Config,
    *,
    carries: bool = True,
    keep_keys: bool = True,
) -> list[Array]:
    """The sorted keys and, if it `carries` anything, what went with them: the `values`, or else their indices."""
    require_numbers(keys, "keys")
    bit_range = _bit_range(keys, bits)
    if segments is not None and keys.ndim != 1:
        raise ValueError(f"With segments, keys must be one-dimensional; got shape {keys.full_shape}. Use .reshape(-1).")
    lines = Lines(keys, axis)
    keys, values = lines.as_rows(keys), None if values is None else lines.as_rows(values)
    if segments is not None or keys.ndim > 1:
        results = sort_segments(keys, values, segments, lines.width, bool(descending), bit_range, carries, keep_keys)
    else:
        payload = (_INDEX if values is None else values.dtype) if carries else None
        sorting = passes.Sorting(keys, values, payload, bool(descending), bit_range, keep_keys)
        if keys.capacity:
            passes.VARIANTS[config["variant"]](sorting, config)
        results = sorting.results()
    return [lines.restored(result) for result in results]


def _prepare(arguments: dict[str, Any]) -> None:
    uploads(*(name for name in ("keys", "values") if name in arguments))(arguments)
    prepare_segments(arguments)


def _mode(arguments: Mapping[str, Any]) -> tuple[str, dict[str, list[Any]]] | None:
    """Rows and segments are sorted by another stage, whose keys are the ones to sweep."""
    grid = {f"segments.{key}": values for key, values in sort_segments.space.items()}
    if arguments["segments"] is not None:
        return "segments", grid
    return ("rows", grid) if arguments["axis"] is not None and np.ndim(arguments["keys"]) > 1 else None


def _facts(arguments: Mapping[str, Any]) -> dict[str, int]:
    """For sort.toml: whether the configs `paired` and `hybrid` can apply, and stand a chance of paying."""
    keys, bits = arguments["keys"], arguments["bits"]
    length, (low, high) = math.prod(keys.full_shape), _bit_range(keys, bits) or (0, 32)
    words = keys.dtype.itemsize == arguments.get("values", keys).dtype.itemsize == 4
    # The top half of a float32 is mostly its exponent, and tells too few keys apart.
    whole_bits = 0 if bits is not None or keys.dtype == np.float32 else high
    return {"pairs": words and length % 2 == 0 and high - low > 16, "whole_bits": whole_bits, "length": length}


SORT_OPTIONS: dict[str, Any] = {
    "variants": _VARIANTS,
    "default": {"items": 16, "in_halves": False, "ranking": "ballots", "partitions": False, **LOOKBACK, "window": 4}
    | {"paired": False, "hybrid": False, "finish_local_size": 256, "finish_items": 10},
    "rtol": 0,
    "atol": 0,
    "rules": "sort",
    "facts": _facts,
    "planned": True,
}


@stage(
    reference=sort_reference,
    prepare=_prepare,
    mode=_mode,
    backward="vkkit.gradients.moves:sort_backward",
    **SORT_OPTIONS,
)
def sort(
    keys: Array,
    descending: bool = False,
    bits: Bits = None,
    axis: int | None = -1,
    segments: Array | None = None,
    *,
    config: Config,
) -> Array:
    """The keys in NumPy's order: NaNs last, or first if `descending`; -0.0 ties with 0.0. Ties keep their order.

    `bits=(lo, hi)` sorts unsigned keys on those bits alone. `bits="auto"` skips the digits that all keys share.
    It sorts along `axis`, or with None the flattened keys. `segments` are offsets that rise from 0 to the length,
    and the keys between each two are sorted on their own.

        sort([[3, 1], [2, 0]])                      # [[1, 3], [0, 2]]
        sort([3, 1, 2, 0, 1], segments=[0, 2, 5])   # [1, 3, 0, 1, 2]
    """
    return _sort(keys, None, descending, bits, axis, segments, config, carries=False)[0]


@stage(reference=argsort_reference, prepare=_prepare, mode=_mode, aliases=["sort"], **SORT_OPTIONS)
def argsort(
    keys: Array,
    descending: bool = False,
    bits: Bits = None,
    axis: int | None = -1,
    segments: Array | None = None,
    *,
    config: Config,
) -> Array:
    """The uint32 indices that would `sort` the keys: along the axis, or with `segments` into the whole array.

    argsort([3, 1, 2, 0, 1], segments=[0, 2, 5])   # [1, 0, 3, 4, 2]
    """
    return _sort(keys, None, descending, bits, axis, segments, config, keep_keys=False)[0]


@stage(
    reference=sort_pairs_reference,
    prepare=_prepare,
    mode=_mode,
    aliases=["sort"],
    backward="vkkit.gradients.moves:sort_pairs_backward",
    **SORT_OPTIONS,
)
def sort_pairs(
    keys: Array,
    values: Array,
    descending: bool = False,
    bits: Bits = None,
    axis: int | None = -1,
    segments: Array | None = None,
    *,
    config: Config,
) -> Pairs:
    """The keys as `sort` gives them, and each one's value with it. The shape of `values` starts with that of `keys`."""
    if not keys.ndim or not values.ndim or values.full_shape[1 : keys.ndim] != keys.full_shape[1:]:
        raise ValueError(f"sort_pairs needs a value for each key; got {keys.full_shape} and {values.full_shape}.")
    keys, values = same_length("sort_pairs", {"keys": keys, "values": values}, warn_if="longer")
    how = descending, bits, axis, segments, config
    if values.ndim == keys.ndim and values.dtype.itemsize in (1, 2, 4, 8):
        return Pairs(*_sort(keys, values, *how))
    # Wide values move only once.
    if keys.ndim == 1:
        ordered, indices = _sort(keys, None, *how)
        return Pairs(ordered, take(values, indices))
    size = math.prod(keys.full_shape)
    ordered, indices = _sort(keys, elementwise(same, Positions(keys.full_shape, keys.device_count)), *how)
    return Pairs(ordered, take(values.with_count(None).reshape(size, *values.full_shape[keys.ndim :]), indices))
