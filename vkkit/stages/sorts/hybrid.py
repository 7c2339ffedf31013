"""The end of the hybrid sort: where a forecast has let the passes order only the top bits, this orders the rest."""

import math
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import Config, ceil_div, empty, require_whole_subgroups, shader

FORECASTS = {32: 1, 64: 4}  # workgroups, by the keys' bits, as in forecast.glsl
_ALIGNMENT = 32  # as in finish.comp
_MOST_GROUPS = 4096  # they all have to start, even where the forecast leaves them nothing to do
_MENDING_GROUPS = 512


def _tile(config: Config) -> int:
    threads, items = config["finish_local_size"], config["finish_items"]
    if items % 2 or items > 32 or not 4 * _ALIGNMENT <= threads * items < 2**14:
        raise UnsupportedError(
            f"A hybrid sort takes an even number of 'finish_items' up to 32, and a tile of {4 * _ALIGNMENT} to "
            f"16,383 keys; got {threads} x {items}."
        )
    require_whole_subgroups(config, "finish_local_size")
    return int(threads * items)


def longest_run(config: Config) -> int:
    """The most keys that runs may have on average, if chance is to make hardly any too long for a tile."""
    tile = _tile(config)
    return tile - _ALIGNMENT - 4 * math.isqrt(tile)


def finish(arguments: dict[str, Any], settings: Config, config: Config) -> None:
    """`arguments` and `settings` are those of a pass, but for its tables and its tile."""
    n, tile = arguments["capacity"], _tile(config)
    # A slice falls short of whole tiles, so that the run which crosses its end usually still fits.
    tiles = ceil_div(n, tile - tile // 8)
    groups = ceil_div(tiles, ceil_div(tiles, _MOST_GROUPS))
    # A tile leaves one range at most, and two in a row cover a tile's length. A slice's ends may add a few tiles.
    leftovers = empty((2 * (n // (tile - _ALIGNMENT)) + 6 * groups, 2), np.uint32)
    arguments = arguments | {"keys": None, "values": None, "leftovers": leftovers}
    settings = settings | {"ATOMIC_RANKS": False}
    # It ranks no digits. With digits of one bit, their counters take no room in shared memory.
    own = {"local_size": config["finish_local_size"], "items": config["finish_items"], "digit_bits": 1}
    shader("sort/finish")(arguments, groups=groups, config=settings | own)
    items = min(config["items"], config["finish_items"], 8)
    own = {"local_size": min(config["local_size"], 256), "items": items, "keeps_keys": True}
    shader("sort/mend")(arguments, groups=min(groups, _MENDING_GROUPS), config=settings | own)
