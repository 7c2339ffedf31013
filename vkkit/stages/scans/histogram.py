"""Histograms that equal NumPy's, bin for bin."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    Array,
    Config,
    array,
    before_readback,
    bits_of,
    ceil_div,
    empty,
    flat,
    glsl_kind,
    length_of,
    shader,
    stage,
    uploads,
    zeros,
)
from vkkit.stages.scans.bins import KeyBins, key_bins
from vkkit.stages.scans.scan import reduce

MAX_BINS = 1 << 22


class Histogram(NamedTuple):
    counts: Array
    edges: Array


def histogram_reference(x: Any, bins: Any = 10, range: Any = None) -> tuple[np.ndarray, np.ndarray]:
    x = np.asarray(x)
    counts, edges = np.histogram(x.view(np.uint8) if x.dtype == bool else x, bins, range)
    return counts.astype(np.uint32), edges


def _extremes(x: Array) -> np.ndarray:
    before_readback("histogram with range=None", "Pass range=(low, high).")
    if not len(x):
        return np.zeros(0, x.dtype)
    return np.array([extreme.numpy() for extreme in (reduce(x, "min"), reduce(x, "max"))]).astype(x.dtype)


@functools.lru_cache(16, typed=True)
def _even_bins(
    dtype: np.dtype, bins: int, low: Any, high: Any, can_estimate: bool, clamps: bool
) -> tuple[np.ndarray, KeyBins | None]:
    edges = np.histogram_bin_edges(np.zeros(0, dtype), bins, (low, high))
    limits = (low - 0.5, high + 0.5) if low == high else (low, high)
    return edges, key_bins(dtype, edges, limits, can_estimate, clamps)


def _number(value: Any) -> Any:
    """Python's own numbers stay as they are: NumPy compares them with less precision than its own."""
    return np.asarray(value)[()] if isinstance(value, Array | np.ndarray) else value


def _bins(x: Array, bins: Any, range: Any, clamps: bool) -> tuple[np.ndarray, KeyBins | None]:
    can_estimate = x.dtype != np.float64 or "shaderFloat64" in x.device.features
    if isinstance(bins, str):
        raise TypeError(f"bins is a number or the edges; for the rule {bins!r}, use np.histogram_bin_edges first.")
    bins = np.asarray(bins)
    number = bins.size - 1 if bins.ndim else operator.index(bins.item())
    if not 1 <= number <= MAX_BINS:
        raise (ValueError if number < 1 else UnsupportedError)(f"There must be 1 to {MAX_BINS:,} bins; got {number:,}.")
    if bins.ndim:
        edges = np.histogram_bin_edges(np.zeros(0, x.dtype), bins)
        if np.isnan(edges).any():
            raise ValueError("A bin's edge cannot be NaN.")
        return edges, key_bins(x.dtype, edges, (edges[:1], edges[-1:]), can_estimate, clamps)
    if range is None:
        extremes = _extremes(x)
        if not np.isfinite(extremes).all():
            raise ValueError(
                f"x runs from {extremes[0]} to {extremes[1]}, which is not finite. Pass range=(low, high)."
            )
        range = extremes if len(extremes) else (0, 1)
    if np.shape(range) != (2,):
        raise ValueError(f"range is (low, high); got {range!r}.")
    ends = range.numpy() if isinstance(range, Array) else range
    low, high = map(_number, ends)
    return _even_bins(x.dtype, number, low, high, can_estimate, clamps)


@stage(
    space={"groups": [32, 64, 128, 256, 512, 1024, 2048], "local_size": [64, 128, 256, 512, 1024]},
    default={"private_tables": False, "clamps": False, "watched": False},
    reference=histogram_reference,
    rtol=0,
    atol=0,
    prepare=uploads("x"),
    rules="histogram",
    planned=True,
)
def histogram(x: Array, bins: Any = 10, range: Any = None, *, config: Config) -> Histogram:
    """`np.histogram`: `bins` is a number of even bins over `range`, or their edges. The last includes its end.

    With no `range`, the extremes of `x` are read back, which cannot be recorded.
    """
    x = flat(x.view(np.uint8) if x.dtype == bool else x, "x")
    edges, found = _bins(x, bins, range, bool(config["clamps"]))
    counts = zeros(len(edges) - 1, np.uint32)
    if found and x.capacity:
        _count(x, found, counts, config)
    return Histogram(counts, array(edges))


def _count(x: Array, found: KeyBins, counts: Array, config: Config) -> None:
    device, bins = x.device, counts.capacity
    room = device.limits["maxComputeSharedMemorySize"] // 4
    words = min(1 << (bins - 1).bit_length(), max(room, bins))  # rounded up, so that few pipelines serve all sizes
    copies = min(device.subgroup_size, max(min(room, 8192) // words, 1)) if words <= room else 0
    groups = min(config["groups"], ceil_div(x.capacity, 16 * config["local_size"]))
    private = bool(config["private_tables"]) and words * config["local_size"] <= room
    if private:
        copies = config["local_size"]
        groups = min(groups, ceil_div(x.capacity, 16 * bins * copies))  # so that clearing and summing them cost little
    if config["watched"] and not copies:
        raise UnsupportedError(f"Past {room:,} bins, a workgroup of this device keeps no table that could be watched.")
    notes = {"tables": empty((groups, bins), np.uint32)} if config["watched"] else {}
    shader("histogram/histogram")(
        found._asdict() | notes,
        x=bits_of(x),
        counts=counts,
        bins=bins,
        **length_of(x),
        groups=groups,
        config={
            "local_size": config["local_size"],
            "shared_words": max(words * copies, 1),
            "copies": copies,
            "estimates": found.scale > 0,
            "KEY_BITS": 8 * x.dtype.itemsize,
            "KEY_KIND": glsl_kind(x.dtype),
            "HAS_FLOAT64": "shaderFloat64" in device.features,
            "PRIVATE_TABLES": private,
            "CLAMPS": bool(config["clamps"]),
            "NEVER_UNSURE": found.margin == 0,
            "WATCHED": bool(config["watched"]),
        },
    )
