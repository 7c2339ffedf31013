"""Stable radix sorts in NumPy's order."""

import operator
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
from vkkit.stages.arrays.take import take
from vkkit.stages.sorts import passes

Bits = tuple[int, int] | str | None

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


def argsort_reference(keys: Any, descending: bool = False, bits: Bits = None) -> np.ndarray:
    keys = np.asarray(keys)
    if bits is not None and not isinstance(bits, str):
        keys = keys >> bits[0] & 2 ** (bits[1] - bits[0]) - 1
    if descending:  # a stable sort of the reverse, reversed, keeps ties in their order
        return (len(keys) - 1 - np.argsort(keys[::-1], kind="stable")[::-1]).astype(np.uint32)
    return np.argsort(keys, kind="stable").astype(np.uint32)


def sort_reference(keys: Any, descending: bool = False, bits: Bits = None) -> np.ndarray:
    keys = np.asarray(keys)
    if keys.dtype.kind != "f" and bits in (None, "auto"):  # ties cannot be told apart, and this is much quicker
        return np.sort(keys)[:: -1 if descending else 1]
    return np.asarray(keys[argsort_reference(keys, descending, bits)])


def sort_pairs_reference(keys: Any, values: Any, descending: bool = False, bits: Bits = None) -> tuple[Any, Any]:
    order = argsort_reference(keys, descending, bits)
    return np.asarray(keys)[order], np.asarray(values)[order]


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
    payload: np.dtype | None,
    descending: bool,
    bits: Bits,
    config: Config,
    keep_keys: bool = True,
) -> list[Array]:
    """The sorted keys and, with a `payload` type, what went with them: the `values`, or else their indices."""
    require_numbers(keys, "keys")
    if keys.ndim != 1:
        raise ValueError(f"keys must be one-dimensional; got shape {keys.full_shape}. Use .reshape(-1).")
    sorting = passes.Sorting(keys, values, payload, bool(descending), _bit_range(keys, bits), keep_keys)
    if keys.capacity:
        passes.VARIANTS[config["variant"]](sorting, config)
    results = [sorting.sorted_keys.view(keys.dtype)]
    if sorting.sorted_values is not None and payload is not None:
        results.append(sorting.sorted_values.view(payload))
    return [result.with_count(keys.device_count) for result in results]


SORT_OPTIONS: dict[str, Any] = {
    "variants": _VARIANTS,
    "default": {"items": 16, "in_halves": False, "ranking": "ballots", **LOOKBACK, "window": 4},
    "rtol": 0,
    "atol": 0,
    "rules": "sort",
    "planned": True,
}


@stage(reference=sort_reference, prepare=uploads("keys"), **SORT_OPTIONS)
def sort(keys: Array, descending: bool = False, bits: Bits = None, *, config: Config) -> Array:
    """The keys in NumPy's order: NaNs last, or first if `descending`; -0.0 ties with 0.0. Ties keep their order.

    `bits=(lo, hi)` sorts unsigned keys on those bits alone. `bits="auto"` skips the digits that all keys share.
    """
    return _sort(keys, None, None, descending, bits, config)[0]


@stage(reference=argsort_reference, prepare=uploads("keys"), aliases=["sort"], **SORT_OPTIONS)
def argsort(keys: Array, descending: bool = False, bits: Bits = None, *, config: Config) -> Array:
    """The uint32 indices that would `sort` the keys."""
    return _sort(keys, None, _INDEX, descending, bits, config, keep_keys=False)[1]


@stage(reference=sort_pairs_reference, prepare=uploads("keys", "values"), aliases=["sort"], **SORT_OPTIONS)
def sort_pairs(keys: Array, values: Array, descending: bool = False, bits: Bits = None, *, config: Config) -> Pairs:
    """The keys as `sort` gives them, and each one's row of `values` with it."""
    if not keys.ndim or not values.ndim:
        raise ValueError(f"sort_pairs needs a value for each key; got {keys.full_shape} and {values.full_shape}.")
    keys, values = same_length("sort_pairs", {"keys": keys, "values": values}, warn_if="longer")
    if values.ndim == 1 and values.dtype.itemsize in (1, 2, 4, 8):
        return Pairs(*_sort(keys, values, values.dtype, descending, bits, config))
    ordered, indices = _sort(keys, None, _INDEX, descending, bits, config)  # wide rows move only once
    return Pairs(ordered, take(values, indices))
