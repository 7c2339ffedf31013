"""The host's half of shaders/lib/lookback.glsl."""

import numpy as np

from vkkit.runtime.array import Array
from vkkit.runtime.operators import empty, fill

LOOKBACK = {"polls": 64, "ticket": True, "force_fallback": False}  # its constants, for a stage's `default`
_SLOT_WORDS = 32


def lookback_state(tiles: int) -> Array:
    """Cleared slots: one for a ticket counter, then one for each tile."""
    state = empty((1 + tiles, _SLOT_WORDS), np.uint32)
    fill(state)
    return state
