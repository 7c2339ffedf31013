"""Turns a histogram's edges into exact limits on the keys of shaders/lib/order.glsl, so that no rounding
on the device can move a value out of the bin that NumPy would give it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class KeyBins(NamedTuple):
    """The arguments of shaders/scans/histogram/histogram.comp that describe the bins."""

    firsts: np.ndarray
    least: int
    greatest: int
    origin: int
    first_bin: int
    last_bin: int
    scale: float
    offset: float
    margin: float


def _bits(values: Any, dtype: np.dtype) -> np.ndarray:
    return np.asarray(values, dtype).view(f"u{dtype.itemsize}").astype(np.uint64)


def _numbers(keys: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The inverse of the shader's `ordered`."""
    sign = np.uint64(1 << 8 * dtype.itemsize - 1)
    if dtype.kind == "f":
        zero = _bits(np.inf, dtype)
        keys = np.where(keys < zero, zero - keys | sign, keys - zero)
    elif dtype.kind == "i":
        keys = keys ^ sign
    return keys.astype(f"u{dtype.itemsize}").view(dtype)


def _last_key(dtype: np.dtype) -> int:
    return 2 * int(_bits(np.inf, dtype)) if dtype.kind == "f" else 2 ** (8 * dtype.itemsize) - 1


def _first_passing(
    test: Callable[[np.ndarray], np.ndarray], count: int, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """For `count` monotonic tests at once, by bisection: the first key that passes, and whether any does."""
    low, high = np.zeros(count, np.uint64), np.full(count, _last_key(dtype), np.uint64)
    for _ in range(8 * dtype.itemsize):
        middle = low + (high - low) // 2
        passes = test(_numbers(middle, dtype))
        low, high = np.where(passes, low, middle + (middle < high)), np.where(passes, middle, high)
    return high, test(_numbers(high, dtype))


def key_bins(
    dtype: np.dtype, edges: np.ndarray, limits: tuple[Any, Any], can_estimate: bool, clamps: bool
) -> KeyBins | None:
    """None if no value of the type lies within the `limits`. NumPy itself makes every comparison."""
    with np.errstate(all="ignore"):
        (least,), (reaches,) = _first_passing(lambda values: values >= limits[0], 1, dtype)
        (beyond,), (exceeds,) = _first_passing(lambda values: values > limits[1], 1, dtype)
        greatest = int(beyond) - 1 if exceeds else _last_key(dtype)
        if not reaches or int(least) > greatest:
            return None
        firsts, found = _first_passing(lambda values: values >= edges[:-1], len(edges) - 1, dtype)
        firsts[0], found[0] = 0, True
        first_bin, last_bin = (int(np.sum(found & (firsts <= np.uint64(key)))) - 1 for key in (least, greatest))

        # The shader's estimate rises with the value, so it is worst at the first or the last value of some bin.
        inner = firsts[first_bin + 1 : last_bin + 1]
        probes = np.concatenate([np.array([least, greatest], np.uint64), inner, inner - 1])
        truth = np.searchsorted(inner, probes, "right") + first_bin
        values, bins = _numbers(probes, dtype), len(firsts)
        heights = values.astype(np.float64) - float(values[0]) if dtype.kind == "f" else (probes - least).astype(float)
        scale = bins / (float(edges[-1]) - float(edges[0]) or np.inf)
        # Integers often lie on the edges. Half a step up, they are clear of them.
        offset = (float(values[0]) - float(edges[0]) + 0.5 * (dtype.kind != "f")) * scale
        places = heights * scale + offset
        if clamps:  # or else an integer on the top edge, half a step past the last bin, puts every value in doubt
            places = places.clip(first_bin + 0.5, last_bin + 0.5)
        rounding = (bins + abs(offset)) * 2.0**-20 + scale * 2.0**-124 + (dtype == np.float16) * scale * 2.0**-13
        overshoot = max(np.max(truth - places), np.max(places - truth - 1))
        margin = 0 if clamps and overshoot + rounding < 0 else max(overshoot, 0) + rounding
    if not (can_estimate and margin < bins and 1e-30 < scale < 1e30 and heights[1] < 1e38):
        scale, offset, margin = 0, 0, 2 * bins  # search all the bins
    origin = int(_bits(values[0], dtype))
    return KeyBins(
        firsts, int(least), greatest, origin, first_bin, last_bin, float(scale), float(offset), float(margin)
    )
