"""Workgroups that look back race each other, so these run on fresh sizes and data many times over.

VKKIT_REPEATS=1000 makes it a stress test, for a GPU.
"""

import itertools
import os

import numpy as np
import pytest
from helpers import checked

import vkkit
from vkkit.framework import rules

REPEATS = int(os.environ.get("VKKIT_REPEATS", 4))


def scan(words):
    assert np.array_equal(vkkit.scan(words, config={"variant": "lookback"}), np.cumsum(words, dtype=np.uint32))


def wide_scan(words):
    assert np.array_equal(vkkit.scan(words, dtype=np.uint64), np.cumsum(words, dtype=np.uint64))


def segmented_scan(words):
    cuts = np.sort(words[: words[0] % 200] % len(words))
    checked(vkkit.scan, words, segments=np.r_[0, cuts, len(words)])


def compact(words):
    mask = words < words[0]
    assert np.array_equal(vkkit.compact(words, mask), words[mask])


def run_lengths(words):
    checked(vkkit.run_lengths, np.cumsum(words < words[0] >> words[1] % 20, dtype=np.uint32))  # short runs, or long


def sort(words):
    assert np.array_equal(vkkit.sort(words, config={"variant": "onesweep"}), np.sort(words))


def assert_stably_sorted(keys, indices):
    pairs = keys.astype(np.uint64) << 32 | indices
    assert (pairs[1:] > pairs[:-1]).all()


def argsort(words, config=None):
    keys = words & words[0]  # so that many tie
    order = vkkit.argsort(keys, config={"variant": "onesweep", **(config or {})}).numpy()
    assert len(order) == len(keys)
    assert_stably_sorted(keys[order], order)


def sort_in_halves(words):
    keys = words & words[0] | words[1] & words[2]  # so that some passes are crowded
    config = {"variant": "onesweep", "items": 44, "in_halves": True, "ranking": "atomics"}
    assert np.array_equal(vkkit.sort(keys, bits="auto", config=config), np.sort(keys))


def paired_argsort(words):
    items = 2 if vkkit.device().software else 30  # lavapipe is slow to compile a large tile
    argsort(
        words[len(words) % 2 :], {"paired": True, "items": items, "in_halves": True, "ranking": "atomics", "window": 2}
    )


def hybrid_argsort(words):
    """Some keys share their top halves, in runs of any length. On NVIDIA they are ranked as large sorts are."""
    keys = np.where(words % 3 == 0, words & (words[0] | 0xFFFF), words)[len(words) % 2 :]
    config = {"variant": "onesweep", "hybrid": True, "paired": True, "local_size": 64, "items": 2, "finish_items": 2}
    if "VK_NV_shader_subgroup_partitioned" in vkkit.device().features:
        config |= {"local_size": 256, "items": 30, "in_halves": True, "ranking": "atomics", "window": 2}
        config |= {"partitions": True, "finish_items": 10}
        keys &= np.roll(keys, 1) & np.roll(keys, 2) & np.roll(keys, 3) if words[1] % 4 == 0 else keys
    order = vkkit.argsort(keys, config=config).numpy()
    assert_stably_sorted(keys[order], order)


def hybrid_wide_sort(words):
    keys = words[len(words) % 2 :].view(np.uint64) >> words[0] % 40
    assert np.array_equal(vkkit.sort(keys, config={"variant": "onesweep", "hybrid": True}), np.sort(keys))


def cull(words, config=None):
    points = np.zeros((len(words) // 2, 3), np.float32)
    points[:, 2] = depths = (words[: len(points)] >> 12) / np.float32(2**19)  # exact, and half are past 1
    indices, keys = map(np.asarray, vkkit.depth_sort(points, np.eye(4), config=config or {"variant": "lookback"}))
    assert len(indices) == np.sum(depths <= 1)
    assert np.array_equal(keys.view(np.float32), depths[indices])
    assert_stably_sorted(keys, indices)


def cull_in_sort(words):
    cull(words, {"variant": "in_sort", "sort.variant": "onesweep"})


@pytest.mark.parametrize(
    "stage",
    [
        scan,
        wide_scan,
        segmented_scan,
        compact,
        run_lengths,
        sort,
        sort_in_halves,
        argsort,
        paired_argsort,
        hybrid_argsort,
        hybrid_wide_sort,
        cull,
        cull_in_sort,
    ],
)
def test_fresh_sizes_and_data(rng, device, unguarded, stage):
    for _ in range(REPEATS):
        n = int(2 ** rng.uniform(12, 16 if device.software else 22.5))
        stage(rng.integers(0, 2**32, n, np.uint32))


def shipped_tiles(stage):
    configs = [rule["config"] for rule in rules._read(stage) if "restarts" not in rule.get("at_least", {})]
    sizes = itertools.accumulate((one.get("local_size") for one in configs), lambda earlier, own: own or earlier)
    return {(size, one["items"]) for size, one in zip(sizes, configs, strict=True) if "items" in one}


@pytest.mark.parametrize(
    ("stage", "local_size", "items"),
    [
        (stage, *tile)
        for stage in ("scan", "compact", "run_lengths", "depth_sort")
        for tile in sorted(shipped_tiles(stage))
    ],
)
def test_every_shipped_tile_with_a_short_last_one(rng, stage, local_size, items):
    """A driver compiles each tile anew, and one got the look-back wrong only if the first subgroup was not full."""
    config, tile = {"local_size": local_size, "items": items}, local_size * items
    for n in 2 * tile + 1, 2 * tile + 200, 3 * tile - 1, 35 * tile + 512:
        words = rng.integers(0, 2**32, n, np.uint32)
        if stage == "scan":
            for op, dtype in ("sum", None), ("max", None), ("sum", np.uint64):
                checked(vkkit.scan, words, op, dtype=dtype, config=config)
        elif stage == "compact":
            checked(vkkit.compact, words, words < 2**31, config=config)
        elif stage == "run_lengths":
            checked(vkkit.run_lengths, words % 3, config=config)
        else:
            cull(words.repeat(2), config | {"variant": "lookback"})
