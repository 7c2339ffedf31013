"""Run-length encoding."""

from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    LOOKBACK,
    Array,
    Config,
    bits_of,
    ceil_div,
    empty,
    flat,
    glsl_kind,
    length_of,
    lookback_state,
    require_whole_subgroups,
    shader,
    stage,
    uploads,
)


class Runs(NamedTuple):
    values: Array
    counts: Array


def run_lengths_reference(x: Any) -> tuple[np.ndarray, np.ndarray]:
    x = np.ravel(x)
    differs = np.ones(len(x), bool)
    differs[1:] = (x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))
    starts = np.flatnonzero(differs)
    return x[starts], np.diff(starts, append=len(x)).astype(np.uint32)


@stage(
    space={"local_size": [64, 128, 256, 512, 1024], "items": [8, 16, 32, 48, 64]},
    default=LOOKBACK,
    reference=run_lengths_reference,
    rtol=0,
    atol=0,
    prepare=uploads("x"),
    rules="run_lengths",
    planned=True,
)
def run_lengths(x: Array, *, config: Config) -> Runs:
    """The first value and the uint32 length of each run of equal neighbours. Their number stays on the device.

    `x` is flattened. NaNs equal each other, and -0.0 equals 0.0.

        values, counts = vkkit.run_lengths([7, 7, 2, 7])  # [7, 2, 7] and [2, 1, 1]
    """
    x = flat(x, "x")
    require_whole_subgroups(config)
    if config["items"] % 4 or config["items"] > 64:
        raise UnsupportedError(f"run_lengths: config 'items' is a multiple of 4, up to 64; got {config['items']}.")
    length, bits = length_of(x), 8 * x.dtype.itemsize
    values, counts = x.empty_like(), empty(x.capacity, np.uint32)
    if not x.capacity:
        return Runs(values, counts)

    tiles, runs = ceil_div(x.capacity, config["local_size"] * config["items"]), empty((), np.uint32)
    kind = glsl_kind(x.dtype) if x.dtype.kind == "f" else "UNSIGNED"  # integers are equal if their bits are
    shader("run_lengths/run_lengths")(
        length,
        x=bits_of(x),
        values=bits_of(values),
        counts=counts,
        runs=runs,
        state=lookback_state(tiles),
        groups=tiles,
        config=config | {"KEY_BITS": bits, "KEY_KIND": kind},
    )
    return Runs(values.with_count(runs), counts.with_count(runs))
