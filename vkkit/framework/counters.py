"""Scratch that starts as zeros, cleared in the way that costs least."""

import itertools
import math

import numpy as np

from vkkit.runtime.array import Array, view_of
from vkkit.runtime.operators import empty, fill
from vkkit.runtime.vulkan.memory import ALIGNMENT

# On an H100 a fill of up to 4 KiB holds up the dispatches around it for 3 to 25 µs, and a larger one for none.
_QUICK_FILL = 4096 + ALIGNMENT


def counters(*shapes: tuple[int, ...]) -> list[Array]:
    """uint32 arrays that one fill clears. They are views of one buffer, so a stage should not return them."""
    sizes = [4 * math.prod(shape) for shape in shapes]
    starts = [0, *itertools.accumulate(size + -size % ALIGNMENT for size in sizes[:-1])]
    fill(words := empty(max(starts[-1] + sizes[-1], _QUICK_FILL) // 4, np.uint32))
    return [view_of(words, shape, at // 4) for shape, at in zip(shapes, starts, strict=True)]
