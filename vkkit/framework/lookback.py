"""The host's half of shaders/lib/lookback.glsl."""

from vkkit.framework.counters import counters
from vkkit.runtime.array import Array

LOOKBACK = {"polls": 64, "ticket": True, "force_fallback": False}  # its constants, for a stage's `default`
_SLOT_WORDS = 32


def lookback_state(tiles: int) -> Array:
    """Cleared slots: one for a ticket counter, then one for each tile."""
    return counters((1 + tiles, _SLOT_WORDS))[0]
