"""The argument `segments`: S + 1 offsets that rise from 0 to an array's length, and so cut its rows into S runs."""

from typing import Any

import numpy as np

from vkkit.kit import (
    Array,
    array,
    ceil_div,
    empty,
    fault_flag,
    flatten,
    glsl_type,
    host_array,
    length_of,
    shader,
    zeros,
)

_RULE = "segments must be offsets that rise from 0 to the array's length"
_GROUP_OFFSETS, _MAX_GROUPS = 2048, 1024


def _check_form(dtype: np.dtype, shape: tuple[int, ...], rows: Array) -> None:
    if not rows.ndim:
        raise ValueError("A scalar has no rows to cut into segments.")
    if len(shape) != 1 or not shape[0]:
        raise ValueError(f"{_RULE}, such as [0, 2, {rows.capacity}]; got the shape {shape}.")
    if dtype.kind not in "iu":
        raise TypeError(f"{_RULE}, so they are integers, not {dtype}.")


def prepare_segments(arguments: dict[str, Any]) -> None:
    """For a stage's `prepare`, once its first argument is on the device. Checks host offsets, and uploads them."""
    if arguments["segments"] is None or isinstance(arguments["segments"], Array):
        return
    offsets, rows = host_array(arguments["segments"]), flatten(arguments)[0][0]
    _check_form(offsets.dtype, offsets.shape, rows)
    advice = "From the segments' lengths, make them with np.r_[0, np.cumsum(lengths)]."
    if offsets[0] != 0:
        raise ValueError(f"{_RULE}, but they start at {offsets[0]}. {advice}")
    if (falls := offsets[1:] < offsets[:-1]).any():
        at = int(falls.argmax()) + 1
        raise ValueError(f"{_RULE}, but segments[{at}] is {offsets[at]}, after {offsets[at - 1]}. {advice}")
    if int(offsets[-1]) > rows.capacity or (rows.device_count is None and int(offsets[-1]) < rows.capacity):
        length = rows.capacity if rows.device_count is None else f"at most {rows.capacity}"
        raise ValueError(f"{_RULE}, which is {length}, but they end at {offsets[-1]}.")
    arguments["segments"] = array(offsets.astype(np.uint32))


def _reading(what: str, offsets: Array, x: Array) -> dict[str, Any]:
    """The arguments of a shader that checks offsets with offsets.glsl."""
    _check_form(offsets.dtype, offsets.full_shape, x)
    rows = length_of(x)
    return {
        "offsets": offsets,
        "fault": fault_flag(ValueError, f"{what}: {_RULE}, but those on the device did not. The result is void."),
        **length_of(offsets),
        "row_count": rows["count"],
        "row_capacity": rows["capacity"],
        "config": {"OFFSET": glsl_type(offsets.dtype), "OFFSET_BITS": 8 * offsets.dtype.itemsize},
    }


def segment_heads(what: str, offsets: Array, x: Array) -> Array:
    """A bit for each row of `x`, set where a segment starts. Bad offsets make the next read-back raise ValueError."""
    reading, heads = _reading(what, offsets, x), zeros(ceil_div(x.capacity, 32), np.uint32)
    shader("segments/heads")(**reading, heads=heads, threads=ceil_div(offsets.capacity, 4))
    return heads


def safe_offsets(what: str, offsets: Array, x: Array) -> Array:
    """The offsets as uint32, for a shader to trust. There is always at least one.

    If they do not rise from 0 to the length of `x`, the next read-back raises ValueError. Until then they stand for
    empty segments and a last one with every row.
    """
    reading, groups = _reading(what, offsets, x), min(ceil_div(offsets.capacity, _GROUP_OFFSETS), _MAX_GROUPS)
    safe, count, verdicts = empty(offsets.capacity, np.uint32), empty((), np.uint32), empty(groups, np.uint32)
    for copies, mends in [(1, 1)] if groups == 1 else [(1, 0), (0, 1)]:
        shader("segments/offsets")(
            **reading, safe=safe, safe_count=count, verdicts=verdicts, copies=copies, mends=mends, groups=groups
        )
    return safe if offsets.device_count is None else safe.with_count(count)
