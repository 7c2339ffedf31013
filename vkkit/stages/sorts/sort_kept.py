"""Culls and sorts in one: the first pass of the sort leaves keys out, so they need no compaction before it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vkkit.kit import (
    Array,
    Config,
    Device,
    stage,
)
from vkkit.stages.arrays.take import take
from vkkit.stages.sorts import passes
from vkkit.stages.sorts.reference import Bits, argsort_reference
from vkkit.stages.sorts.sort import SORT_OPTIONS, Pairs, sort_pairs

_INDEX = np.dtype(np.uint32)


def sort_kept_reference(keys: np.ndarray, descending: bool, bits: Bits) -> tuple[np.ndarray, np.ndarray]:
    kept = np.flatnonzero(keys < 2**31)
    order = kept[argsort_reference(keys[kept], descending, bits)]
    return keys[order], order.astype(np.uint32)


def _as_tuned_for_pairs(_: Device, arguments: Mapping[str, Any]) -> Config:
    """It runs the shaders of sort_pairs, so what was applied to that stage suits it too."""
    return sort_pairs.applied(sort_pairs.bind(arguments["keys"], arguments["keys"]))


@stage(reference=sort_kept_reference, prefer=_as_tuned_for_pairs, aliases=["sort", "sort_pairs"], **SORT_OPTIONS)
def sort_kept(keys: Array, descending: bool, bits: Bits, *, config: Config) -> Pairs:
    """Those of the uint32 keys that are under 2**31, sorted, and their indices. There must be room for one key."""
    indices = None
    drops = config["variant"] != "split"
    if not drops:  # one more split, on the top bit, puts the keys to drop last
        parted = passes.Sorting(keys, None, _INDEX, False, (31, 32))
        count = take(passes.split(parted, config), -1)
        keys, indices = parted.sorted_keys.with_count(count), parted.sorted_values
    bit_range = None if isinstance(bits, str) else bits
    sorting = passes.Sorting(keys, indices, _INDEX, bool(descending), bit_range, drops=drops)
    passes.VARIANTS[config["variant"]](sorting, config)
    assert sorting.sorted_values is not None
    count = keys.count if sorting.kept is None else sorting.kept
    return Pairs(sorting.sorted_keys.with_count(count), sorting.sorted_values.with_count(count))
