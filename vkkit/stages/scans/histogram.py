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
    compare,
    empty,
    fill,
    flat,
    glsl_kind,
    length_of,
    same_length,
    shader,
    stage,
    uploads,
    view_of,
    zeros,
)
from vkkit.stages.scans.bins import KeyBins, key_bins
from vkkit.stages.scans.scan import reduce
from vkkit.stages.scans.scatter import scatter, scatter_reference, tolerance

MAX_BINS = 1 << 22


class Histogram(NamedTuple):
    counts: Array
    edges: Array


def _numpy_histogram(x: Any, bins: Any, range: Any) -> tuple[np.ndarray, np.ndarray]:
    x = np.asarray(x)
    return np.histogram(x.view(np.uint8) if x.dtype == bool else x, bins, range)


def _binned(x: Any, weights: Any, counts: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The weights that NumPy's `counts` cover, and their bins, as the arguments of `scatter`.

    NumPy's own sums over uneven bins are differences of a running sum, so one huge weight or NaN spoils other bins.
    """
    counted = np.argsort(np.ravel(x))[np.sum(np.ravel(x) < edges[:1]) :][: counts.sum()]
    return np.ravel(weights)[counted], np.repeat(np.arange(len(counts)), counts), len(counts)


def histogram_reference(
    x: Any, bins: Any = 10, range: Any = None, weights: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    counts, edges = _numpy_histogram(x, bins, range)
    return counts.astype(np.uint32) if weights is None else scatter_reference(
        *_binned(x, weights, counts, edges)
    ), edges


def _check(result: Histogram, expected: Any, x: Any, bins: Any, range: Any, weights: Any) -> None:
    """Exact, but for sums of float weights, which are held to what those of `scatter` are."""
    atol = 0 if weights is None else tolerance(*_binned(x, weights, *_numpy_histogram(x, bins, range)))
    compare(result.counts, expected[0], 0, atol, "counts")
    compare(result.edges, expected[1], 0, 0, "edges")


def _prepare(arguments: dict[str, Any]) -> None:
    uploads(*(["x"] if arguments["weights"] is None else ["x", "weights"]))(arguments)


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
    check=_check,
    prepare=_prepare,
    rules="histogram",
    planned=True,
)
def histogram(
    x: Array, bins: Any = 10, range: Any = None, weights: Array | None = None, *, config: Config
) -> Histogram:
    """`np.histogram`: `bins` is a number of even bins over `range`, or their edges. The last includes its end.

    With no `range`, the extremes of `x` are read back, which cannot be recorded.
    With `weights`, a bin holds the sum of its elements' weights, in the type and to the accuracy of `scatter`.

        vkkit.histogram([1, 2, 9], 2, (0, 10), weights=[0.5, 1.0, 4.0]).counts  # [1.5, 4]
    """
    if weights is not None:
        x, weights = _paired(x, weights)
    x = flat(x.view(np.uint8) if x.dtype == bool else x, "x")
    if weights is not None:
        edges, found = _bins(x, bins, range, clamps=False)
        return Histogram(_weigh(x, weights, len(edges) - 1, found, config), array(edges))
    edges, found = _bins(x, bins, range, bool(config["clamps"]))
    counts = zeros(len(edges) - 1, np.uint32)
    if found and x.capacity:
        _count(x, found, counts, config)
    return Histogram(counts, array(edges))


def _paired(x: Array, weights: Array) -> list[Array]:
    if x.ndim != weights.ndim or x.full_shape[1:] != weights.full_shape[1:]:
        raise ValueError(f"histogram: weights must have the shape of x, {x.full_shape}; got {weights.full_shape}.")
    x, weights = same_length("histogram", {"x": x, "weights": weights})
    return [x, flat(weights, "weights")]


def _key_macros(x: Array) -> Config:
    has_float64 = "shaderFloat64" in x.device.features
    return {"KEY_BITS": 8 * x.dtype.itemsize, "KEY_KIND": glsl_kind(x.dtype), "HAS_FLOAT64": has_float64}


def _weigh(x: Array, weights: Array, bins: int, found: KeyBins | None, config: Config) -> Array:
    """Scatters the weights by their elements' bins. Those outside the range go to one more, which is dropped."""
    if config["watched"]:
        raise UnsupportedError("histogram: config 'watched' is for counts, and cannot be used with weights.")
    quads = empty((ceil_div(x.capacity, 4), 4), np.uint16 if bins < 2**16 else np.uint32)
    if found:
        shader("histogram/classify")(
            found._asdict(),
            x=bits_of(x),
            found=quads,
            bins=bins,
            **length_of(x),
            groups=min(config["groups"], ceil_div(quads.capacity, config["local_size"])),
            config=_key_macros(x)
            | {"local_size": config["local_size"], "estimates": found.scale > 0, "BIN_BITS": 8 * quads.dtype.itemsize},
        )
    else:
        fill(quads, bins * 0x10001 if bins < 2**16 else bins)
    return view_of(scatter(weights, view_of(quads, (x.capacity,)).with_count(x.device_count), bins + 1), (bins,))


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
            **_key_macros(x),
            "PRIVATE_TABLES": private,
            "CLAMPS": bool(config["clamps"]),
            "NEVER_UNSURE": found.margin == 0,
            "WATCHED": bool(config["watched"]),
        },
    )
