"""The sorts in NumPy."""

from typing import Any

import numpy as np

Bits = tuple[int, int] | str | None


def argsort_reference(
    keys: Any, descending: bool = False, bits: Bits = None, axis: int | None = -1, segments: Any = None
) -> np.ndarray:
    keys, axis = (np.ravel(keys), 0) if axis is None else (np.asarray(keys), axis)
    if bits is not None and not isinstance(bits, str):
        keys = keys >> bits[0] & 2 ** (bits[1] - bits[0]) - 1
    if descending:  # a stable sort of the reverse, reversed, keeps ties in their order
        order = keys.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(keys, axis, kind="stable")
    if segments is not None:
        owners = np.repeat(np.arange(len(segments) - 1), np.diff(segments).astype(np.intp))
        order = order[np.argsort(owners[order], kind="stable")]
    return order.astype(np.uint32)


def sort_pairs_reference(
    keys: Any, values: Any, descending: bool = False, bits: Bits = None, axis: int | None = -1, segments: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    keys, values = np.asarray(keys), np.asarray(values)
    if axis is None:
        keys, values, axis = keys.ravel(), values.reshape(keys.size, *values.shape[keys.ndim :]), 0
    places: list[Any] = list(np.indices(keys.shape, sparse=True))
    places[axis] = argsort_reference(keys, descending, bits, axis, segments)
    return keys[*places], values[*places]


def sort_reference(
    keys: Any, descending: bool = False, bits: Bits = None, axis: int | None = -1, segments: Any = None
) -> np.ndarray:
    keys = np.asarray(keys)
    if keys.dtype.kind != "f" and bits in (None, "auto") and segments is None:
        ordered = np.sort(keys, axis)  # ties cannot be told apart, and this is much quicker
        return np.flip(ordered, axis) if descending else ordered
    return np.take_along_axis(keys, argsort_reference(keys, descending, bits, axis, segments), axis)
