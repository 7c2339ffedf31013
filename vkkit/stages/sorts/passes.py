"""The three radix sorts, as sequences of dispatches. Each sorts by one digit a pass, least significant first."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.framework.counters import counters
from vkkit.kit import (
    LOOKBACK,
    Array,
    Config,
    Device,
    bits_of,
    ceil_div,
    empty,
    glsl_kind,
    length_of,
    pick,
    require_whole_subgroups,
    shader,
)
from vkkit.stages.scans.scan import scan
from vkkit.stages.sorts import hybrid

_MOST_COUNTING_GROUPS = 128  # enough to fill a large GPU; each one ends by adding its whole table to the result


class Sorting:
    """One sort's buffers. Passes alternate between the output and a spare, so that the last lands in the output.

    `payload` is the type of the values, if any. With a payload but no `values`, they are the keys' indices.
    With no `bits`, the device finds out which passes it can skip. With `drops`, the first pass of a tiled sort
    leaves out the keys whose top bit is set, and counts how many are `kept`. The output has the keys' `size`, if
    none is given.
    """

    def __init__(
        self,
        keys: Array,
        values: Array | None,
        payload: np.dtype | None,
        descending: bool,
        bits: tuple[int, int] | None,
        keep_keys: bool = True,
        drops: bool = False,
        size: int | None = None,
    ) -> None:
        self.keys, self.values = bits_of(keys), None if values is None else bits_of(values)
        self.length = length_of(keys)
        self.low, self.high = bits or (0, 8 * keys.dtype.itemsize)
        self.order = {"KEY_BITS": 8 * keys.dtype.itemsize, "KEY_KIND": glsl_kind(keys.dtype), "descending": descending}
        self.skips = bits is None
        self.settings = self.order | {"PAYLOAD_BITS": 8 * payload.itemsize if payload else 0, "SKIPS": self.skips}
        self._payload = np.dtype(f"u{payload.itemsize}") if payload else None
        self.keep_keys, self._size = keep_keys, keys.capacity if size is None else size
        self.can_pair = keys.dtype.itemsize == 4 and self._payload == np.uint32 and keys.capacity % 2 == 0
        self._dtypes: tuple[Any, Any] = keys.dtype, payload
        self.sorted_keys, self.sorted_values = self._buffers()
        self.bits_seen: Array | None = None  # made by the step that fills it
        self.kept = empty((), np.uint32) if drops else None

    def _buffers(self) -> tuple[Array, Array | None]:
        return empty(self._size, self.keys.dtype), empty(self._size, self._payload) if self._payload else None

    def results(self) -> list[Array]:
        """The keys if they are wanted, and then the values if there are any, in their own types."""
        outputs = self.sorted_keys if self.keep_keys else None, self.sorted_values
        return [one.view(dtype) for one, dtype in zip(outputs, self._dtypes, strict=True) if one is not None]

    def passes(self, digit_bits: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Each pass's arguments for pass.glsl: for a shader that reorders, and one that only reads."""
        shifts = range(self.low, self.high, digit_bits)
        output = self.sorted_keys, self.sorted_values
        spare = self._buffers() if len(shifts) > 1 else output
        source: tuple[Array, Array | None] = self.keys, self.values
        skipping = {}
        if self.bits_seen is not None:
            skipping = {"spare_keys": spare[0], "spare_values": spare[1], "bits_seen": self.bits_seen}
        for index, shift in enumerate(shifts):
            later = len(shifts) - 1 - index
            target = output if skipping or later % 2 == 0 else spare
            wanted = self.keep_keys or later or skipping
            length = self.length | {"count": self.kept} if index and self.kept is not None else self.length
            reorders = {
                "keys": source[0],
                "values": source[1],
                "sorted_keys": target[0] if wanted else None,
                "sorted_values": target[1],
                "pass": index,
                "shift": shift,
                "mask": 2 ** min(digit_bits, self.high - shift) - 1,
                **skipping,
                **length,
            }
            yield (
                reorders,
                reorders if skipping else reorders | dict.fromkeys(["values", "sorted_keys", "sorted_values"]),
            )
            source = source if skipping else target

    def dropping(self, index: int) -> tuple[dict[str, Any], Config]:
        """The argument and the setting of a pass that may be the one to drop keys."""
        kept = None if index else self.kept
        return {"kept": kept}, {"drops": kept is not None}

    def find_varying_bits(self) -> None:
        """Fills `bits_seen`, for a sort that has no other step in which to do it."""
        if self.skips:
            (self.bits_seen,) = counters((2, 2))
            groups = min(ceil_div(self.keys.capacity, 4096), 16 * _MOST_COUNTING_GROUPS)
            config = pick(self.order, "KEY_BITS", "KEY_KIND") | self.dropping(0)[1]
            shader("sort/varying")(self.length, keys=self.keys, bits_seen=self.bits_seen, groups=groups, config=config)


def split(sorting: Sorting, config: Config) -> Array:
    """Returns the last pass's running count of zeros, block by block."""
    sorting.find_varying_bits()
    n, size = sorting.keys.capacity, pick(config, "local_size")
    settings = sorting.settings | size | {"digit_bits": 1}
    zeros_before, block_zeros = empty(n, np.uint32), empty(ceil_div(n, config["local_size"]), np.uint32)
    for reorders, reads in sorting.passes(1):
        shader("sort/split_flag")(reads, zeros_before=zeros_before, block_zeros=block_zeros, threads=n, config=settings)
        tables = {"zeros_before": zeros_before, "running_zeros": scan(block_zeros)}
        shader("sort/split_add")(tables | sorting.length, threads=n, config=size)
        shader("sort/split_reorder")(reorders | tables, threads=n, config=settings)
    return tables["running_zeros"]


def tiled(sorting: Sorting, config: Config) -> tuple[int, Config]:
    """The keys in a tile, and the settings of a shader that includes tile.glsl."""
    require_whole_subgroups(config)
    if config["items"] % 2 or config["items"] > 64 or config["digit_bits"] > 11:
        raise UnsupportedError("A tiled sort takes an even number of 'items' up to 64, and 'digit_bits' up to 11.")
    if config["ranking"] not in ("ballots", "atomics"):
        raise ValueError(f"config 'ranking' is 'ballots' or 'atomics'; got {config['ranking']!r}.")
    settings = sorting.settings | pick(config, "local_size", "items", "in_halves", "digit_bits", "force_fallback")
    return config["local_size"] * config["items"], settings | {"ATOMIC_RANKS": config["ranking"] == "atomics"}


def histogram_scan(sorting: Sorting, config: Config) -> None:
    tile, settings = tiled(sorting, config)
    groups = min(config["groups"], ceil_div(sorting.keys.capacity, tile))
    counting = sorting.settings | pick(config, "local_size", "items", "digit_bits")
    counts = empty((2 ** config["digit_bits"], groups), np.uint32)
    sorting.find_varying_bits()
    for reorders, reads in sorting.passes(config["digit_bits"]):
        kept, drops = sorting.dropping(reads["pass"])
        shader("sort/count")(reads, counts=counts, groups=groups, config=counting | drops)
        offsets = scan(counts, exclusive=True, config={"variant": "blocks"})  # the variant that never waits
        shader("sort/reorder")(reorders | kept, offsets=offsets, groups=groups, config=settings | drops)


def most_threads(device: Device) -> int:
    limits = device.limits
    most = [limits["maxComputeWorkGroupInvocations"], limits["maxComputeWorkGroupSize"][0]]
    if limits["minSubgroupSize"] < limits["maxSubgroupSize"]:  # the size is pinned, and then their number is limited
        most.append(limits["maxComputeWorkgroupSubgroups"] * device.subgroup_size)
    return int(min(most))


def _count_digits(sorting: Sorting, tables: dict[str, Any], tile: int, digit_bits: int, config: Config) -> None:
    """The first step of onesweep. If the `tables` have a cut, it forecasts that too."""
    device, is_hybrid = sorting.keys.device, "cut" in tables
    threads, room = min(1024, most_threads(device)), min(8192, device.limits["maxComputeSharedMemorySize"] // 4)
    groups = min(ceil_div(sorting.keys.capacity, 16 * threads), _MOST_COUNTING_GROUPS)
    settings = {"local_size": threads, "digit_bits": digit_bits, "passes": tables["passes"], "room": room}
    settings |= {"HYBRID": is_hybrid, "force_fallback": is_hybrid and config["force_fallback"]}
    shader("sort/onesweep_counts")(
        pick(tables, "counts", "state") | sorting.length,
        keys=sorting.keys,
        bits_seen=sorting.bits_seen,
        cut=tables.get("cut"),
        low_bit=sorting.low,
        width=sorting.high - sorting.low,
        tile_keys=tile,
        longest_run=hybrid.longest_run(config) if is_hybrid else 0,
        groups=groups + (hybrid.FORECASTS[sorting.high] if is_hybrid else 0),
        config=sorting.order | sorting.dropping(0)[1] | settings,
    )


def onesweep(sorting: Sorting, config: Config) -> None:
    tile, settings = tiled(sorting, config)
    key_bits, width, digit_bits = 8 * sorting.keys.dtype.itemsize, sorting.high - sorting.low, config["digit_bits"]
    tiles, passes = ceil_div(sorting.keys.capacity, tile), ceil_div(width, digit_bits)
    if width < key_bits:  # two digits of 6 bits scatter less than 8 and 4
        digit_bits = settings["digit_bits"] = ceil_div(width, passes)
    if tiles == 1 and not config["in_halves"] and not sorting.skips and sorting.kept is None:
        ((whole, _),) = sorting.passes(width)
        shader("sort/single_tile")(whole | {"mask": 0}, high_bit=sorting.high, groups=1, config=settings)
        return

    # After the counts comes a ticket counter for each pass.
    counts, seen, cut, left = counters((passes * 2**digit_bits + passes,), (2, 2), (), ())
    tables = {"counts": counts, "state": empty((2, tiles, 2**digit_bits), np.uint32), "tiles": tiles, "passes": passes}
    is_hybrid = config["hybrid"] and width == key_bits >= 32 and digit_bits == 8 and sorting.kept is None
    if is_hybrid:
        tables["cut"] = cut
    if skips := sorting.skips or is_hybrid:
        sorting.bits_seen = seen
    _count_digits(sorting, tables, tile, digit_bits, config)

    layout = {"SKIPS": skips, "HYBRID": is_hybrid, "PAIRED": config["paired"] and sorting.can_pair}
    layout["keeps_keys"] = sorting.keep_keys or not skips
    settings |= layout | pick(config, "window", *LOOKBACK)
    settings["PARTITIONS"] = config["partitions"] and settings["ATOMIC_RANKS"]
    for reorders, _ in sorting.passes(digit_bits):
        kept, drops = sorting.dropping(reorders["pass"])
        shader("sort/onesweep")(reorders | tables | kept, groups=tiles, config=settings | drops)
    if is_hybrid:
        hybrid.finish(reorders | {"cut": cut, "left": left}, sorting.settings | layout, config)


VARIANTS: dict[str, Any] = {"split": split, "histogram_scan": histogram_scan, "onesweep": onesweep}
