"""Culls points against a camera and sorts the rest by depth. The count never leaves the device."""

import operator
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    LOOKBACK,
    Array,
    Config,
    Mismatch,
    bits_of,
    ceil_div,
    compare,
    empty,
    float32_input,
    length_of,
    lookback_state,
    pick,
    require,
    require_whole_subgroups,
    shader,
    stage,
)
from vkkit.stages.scans.scan import scan
from vkkit.stages.sorts.reference import argsort_reference
from vkkit.stages.sorts.sort import sort_pairs
from vkkit.stages.sorts.sort_kept import sort_kept

_POWERS = [8, 16, 32, 64, 128, 256, 512, 1024]
_WORTH_SKIPPING = 1 << 20  # with fewer points, finding out costs as much as a pass
_ROUNDING = 2.0**-21  # of a float32 dot product of four terms, relative to their magnitudes


class DepthOrder(NamedTuple):
    indices: Array
    keys: Array


def _clip(points: Any, view_proj: Any) -> tuple[np.ndarray, np.ndarray]:
    """Clip coordinates in float64 as four rows, and how far float32 may be from each."""
    matrix, xyz = np.asarray(view_proj, np.float64), np.asarray(points)[:, :3].T.astype(np.float64)
    with np.errstate(invalid="ignore"):
        return matrix[:, :3] @ xyz + matrix[:, 3:], (abs(matrix[:, :3]) @ abs(xyz) + abs(matrix[:, 3:])) * _ROUNDING


def _kept(clip: np.ndarray, cull: str, slack: np.ndarray) -> np.ndarray:
    (x, y, z, w), (dx, dy, dz, dw) = clip, slack
    with np.errstate(invalid="ignore"):
        kept = np.isfinite(z) & np.isfinite(w) & (w + dw > 0) & (z + dz >= 0) & (z <= w + dz + dw)
        if cull == "frustum":
            kept &= (abs(x) <= w + dx + dw) & (abs(y) <= w + dy + dw)
    return np.asarray(kept)


def _keys(depth: np.ndarray, key_bits: int) -> np.ndarray:
    depth = np.clip(depth, 0, 1) + 0.0  # adding zero drops the sign of -0.0
    return depth.astype(np.float32).view(np.uint32) if key_bits == 32 else (depth * (2**key_bits - 1)).astype(np.uint32)


def depth_sort_reference(
    points: Any, view_proj: Any, key_bits: int = 32, cull: str = "depth", back_to_front: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    clip, _ = _clip(points, view_proj)
    kept = np.flatnonzero(_kept(clip, cull, np.zeros(4)))
    keys = _keys(clip[2, kept] / clip[3, kept], key_bits)
    order = argsort_reference(keys, back_to_front)
    return kept[order].astype(np.uint32), keys[order]


def _check(
    result: Any, expected: Any, points: Any, view_proj: Any, key_bits: int, cull: str, back_to_front: bool
) -> None:
    """Rounding may move a key or a point on the frustum's edge, so this checks properties, not one answer."""
    indices, keys = result
    if len(indices) != len(keys) or np.any(indices >= len(points)):
        raise Mismatch("The indices do not all name a point, each with one key.")
    clip, slack = _clip(points, view_proj)
    times, surely, maybe = (
        np.bincount(indices, minlength=len(points)),
        _kept(clip, cull, -slack),
        _kept(clip, cull, slack),
    )
    require((surely <= times) & (times <= maybe), times, surely.astype(int), "times kept")

    (z, w), (dz, dw) = clip[2:, indices], slack[2:, indices]
    with np.errstate(all="ignore"):
        depth = np.nan_to_num(z / w)
        error = np.nan_to_num((dz + abs(depth) * dw) / np.maximum(w - dw, 0) + abs(depth) * _ROUNDING, nan=1) + 1e-37
    close = (_keys(depth - error, key_bits) <= keys) & (keys <= _keys(depth + error, key_bits))
    require(close, keys, _keys(depth, key_bits), "keys")

    pairs = (~keys if back_to_front else keys).astype(np.uint64) << 32 | indices
    if np.any(pairs[1:] <= pairs[:-1]):
        compare(indices, indices[np.argsort(pairs)], output="indices")


def _prepare(arguments: dict[str, Any]) -> None:
    arguments["points"] = float32_input(arguments["points"], "points", keep=(np.float16,))
    arguments["view_proj"] = float32_input(arguments["view_proj"], "view_proj")


def _collect(points: Array, inputs: dict[str, Any], settings: Config, config: Config) -> tuple[Array, Array]:
    """The keys and indices of the kept points, in the points' order."""
    keys, indices, kept = empty(points.capacity, np.uint32), empty(points.capacity, np.uint32), empty((), np.uint32)
    outputs = {"keys": keys, "indices": indices, "kept": kept}
    tiles = ceil_div(points.capacity, config["local_size"] * config["items"])
    if config["variant"] == "lookback":
        require_whole_subgroups(config)
        settings = settings | pick(config, *LOOKBACK)
        shader("depth_sort/cull")(inputs | outputs, state=lookback_state(tiles), groups=tiles, config=settings)
    else:
        groups = min(config["groups"], tiles)
        counts = empty(groups, np.uint32)
        shader("depth_sort/cull_count")(inputs, counts=counts, groups=groups, config=settings)
        offsets = scan(counts, exclusive=True)
        shader("depth_sort/cull_collect")(inputs | outputs, offsets=offsets, groups=groups, config=settings)
    return keys.with_count(kept), indices.with_count(kept)


@stage(
    variants={
        "count_scan": {"groups": _POWERS, "local_size": _POWERS},
        "lookback": {"local_size": [64, 128, 256, 512, 1024], "items": [4, 8, 16, 32]},
        "in_sort": {"local_size": [64, 128, 256, 512, 1024], "items": [1, 2, 4, 8]},
    },
    default={"items": 4, **LOOKBACK},
    reference=depth_sort_reference,
    check=_check,
    prepare=_prepare,
    rules="depth_sort",
    planned=True,
)
def depth_sort(
    points: Array,
    view_proj: Array,
    key_bits: int = 32,
    cull: str = "depth",
    back_to_front: bool = False,
    *,
    config: Config,
) -> DepthOrder:
    """The indices of the points with w > 0 and 0 <= z / w <= 1, nearest first and ties by index, and their keys.

    `cull="frustum"` tests x and y too. A key is the float32 bits of z / w or, with fewer than 32 `key_bits`,
    trunc((2**key_bits - 1) * z / w). The config is the cull's; "sort." and "scan." keys reach the other steps.
    """
    if points.ndim != 2 or points.full_shape[1] not in (3, 4):
        raise ValueError(f"points must be [N, 3] or [N, 4]; got shape {points.full_shape}.")
    if view_proj.full_shape != (4, 4):
        raise ValueError(f"view_proj must be 4 by 4, such as camera.view_proj; got shape {view_proj.full_shape}.")
    if not 1 <= operator.index(key_bits) <= 32:
        raise ValueError(f"key_bits must be from 1 to 32; got {key_bits}.")
    if cull not in ("depth", "frustum"):
        raise ValueError(f"cull is 'depth' or 'frustum'; got {cull!r}.")
    if config["items"] > 64:
        raise UnsupportedError(f"depth_sort: config 'items' is at most 64; got {config['items']}.")
    if not (n := points.capacity):
        return DepthOrder(empty(0, np.uint32), empty(0, np.uint32))

    inputs = {"points": bits_of(points), "view_proj": view_proj, "key_bits": key_bits, **length_of(points)}
    settings = pick(config, "local_size", "items") | {"frustum": cull == "frustum"}
    settings |= {"columns": points.full_shape[1], "POINT_BITS": 8 * points.dtype.itemsize}
    # A perspective depth is over 0.5 from twice the near distance on, so whole keys mostly share their top digit.
    bits = "auto" if key_bits == 32 and n >= _WORTH_SKIPPING else (0, key_bits)
    if config["variant"] == "in_sort":
        keys = empty(n, np.uint32)
        shader("depth_sort/keys")(inputs, keys=keys, threads=ceil_div(n, config["items"]), config=settings)
        ordered = sort_kept(keys.with_count(points.device_count), back_to_front, bits)
    else:
        ordered = sort_pairs(*_collect(points, inputs, settings, config), back_to_front, bits)
    return DepthOrder(ordered.values, ordered.keys)
