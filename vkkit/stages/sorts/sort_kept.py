"""Culls and sorts in one: the first pass of the sort leaves keys out, so they need no compaction before it."""

import copy

import numpy as np

from vkkit.framework.space import Config
from vkkit.runtime.array import Array
from vkkit.stages.arrays.take import take
from vkkit.stages.sorts import passes as sort_passes
from vkkit.stages.sorts.sort import Bits, Pairs, sort_pairs

_INDEX = np.dtype(np.uint32)


def _sort(keys: Array, _: Array, descending: bool, bits: Bits, *, config: Config) -> Pairs:
    indices = None
    drops = config["variant"] != "split"
    if not drops:  # one more split, on the top bit, puts the keys to drop last
        parted = sort_passes.Job(keys, None, _INDEX, False, (31, 32))
        count = take(sort_passes.split(parted, config), -1)
        keys, indices = parted.sorted_keys.with_count(count), parted.sorted_values
    job = sort_passes.Job(keys, indices, _INDEX, descending, None if isinstance(bits, str) else bits, drops=drops)
    getattr(sort_passes, config["variant"])(job, config)
    assert job.sorted_values is not None
    count = keys.count if job.kept is None else job.kept
    return Pairs(job.sorted_keys.with_count(count), job.sorted_values.with_count(count))


# It does the work of sort_pairs, so it takes that stage's name, tuned defaults and dotted keys.
_as_sort_pairs = copy.copy(sort_pairs)
_as_sort_pairs.function = _sort


def sort_kept(keys: Array, descending: bool, bits: Bits) -> Pairs:
    """Those of the uint32 keys that are under 2**31, sorted, and their indices. There must be room for one key."""
    return _as_sort_pairs(keys, keys, bool(descending), bits)
