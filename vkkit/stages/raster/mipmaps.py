"""An image's smaller levels, and the way back from their gradients. See levels.glsl and halve.comp."""

import itertools
import math

import numpy as np

from vkkit.kit import Array, empty, shader


def batch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An image's shape as [B, H, W, C]."""
    return shape if len(shape) == 4 else (1, *shape[:2], math.prod(shape[2:]))


def level_starts(shape: tuple[int, ...]) -> list[int]:
    """The floats before each level of such an image, down to 1 × 1; and then those of all the levels."""
    images, height, width, channels = batch_shape(shape)
    levels = range(max(height, width).bit_length())
    return [0, *itertools.accumulate(images * max(height >> k, 1) * max(width >> k, 1) * channels for k in levels)]


def _halve(shape: tuple[int, ...], fine: int, source: tuple[Array, int], target: tuple[Array, int], back: bool) -> None:
    """Between the level `fine` and the next. The source and the target are each an array and a start in it."""
    (_, height, width, channels), sizes = batch_shape(shape), np.diff(level_starts(shape))
    n, sides = int(sizes[fine if back else fine + 1]), (max(width >> fine, 1), max(height >> fine, 1))
    shader("texture/halve")(
        dict(zip(["source", "source_start", "target", "target_start"], source + target, strict=True)),
        fine=sides,
        channels=channels,
        n=n,
        threads=n,
        config={"backward": back, "even": sides[0] % 2 == sides[1] % 2 == 0},
    )


def build_mipmaps(image: Array) -> Array:
    """Every level but the first, in one row."""
    starts = level_starts(image.full_shape)
    mipmaps = empty(starts[-1] - starts[1], np.float32)
    levels = [(image, 0), *((mipmaps, start - starts[1]) for start in starts[1:-1])]
    for level, (fine, coarse) in enumerate(itertools.pairwise(levels)):
        _halve(image.full_shape, level, fine, coarse, False)
    return mipmaps


def collapse(d_levels: Array, shape: tuple[int, ...]) -> Array:
    """The image's gradient, from those of all its levels, which lie in one row and are overwritten."""
    if (starts := level_starts(shape))[1] == d_levels.capacity:
        return d_levels.reshape(shape)
    d_image = empty(shape, np.float32)  # not a view of the first level, which would keep the others alive
    for level in reversed(range(len(starts) - 2)):
        _halve(shape, level, (d_levels, starts[level + 1]), (d_levels if level else d_image, starts[level]), True)
    return d_image
