"""Packs the images of a mesh's materials into one texture.

Each image is there whole, inside a border that continues it as its wrap mode does. `base_color` wraps coordinates into
that region for every pixel. A plain lookup cannot, so where an image is tiled the atlas holds the tiles too, and the
mesh's UVs point at those. Many tiles are held at a lower resolution.
"""

import math
from typing import NamedTuple

import numpy as np
import PIL.Image

from vkkit.scene.meshes import to_linear, to_srgb

MAX_TEXELS = 1 << 26  # of all the images together: 768 MiB as floats
_TILED_TEXELS = 1 << 23  # shared out among the images that are tiled
_TILED_SIDE = 2048


class Sheet(NamedTuple):
    """An image as a material uses it."""

    image: PIL.Image.Image  # "RGB", or "F" for 16-bit grey
    color: tuple[float, ...]
    wrap: tuple[str, str]

    def pixels(self, size: tuple[int, ...]) -> np.ndarray:
        """float32 [height, width, 3] for a size of (width, height), times the colour."""
        levels, top = np.asarray(self.image.resize((size[0], size[1]), PIL.Image.Resampling.BOX)), 255
        if self.image.mode == "F":
            levels, top = np.rint(levels).astype(np.uint16)[..., None], 65535
        values = np.arange(top + 1, dtype=np.float32)[:, None].repeat(3, axis=1) / np.float32(top)
        if self.color != (1, 1, 1):
            values = to_srgb(to_linear(values) * to_linear(np.array(self.color))).astype(np.float32)
        return values[levels, np.arange(3)]


class _Patch(NamedTuple):
    """A window on the endless plane that a sheet tiles. Each field is (x, y), in texels."""

    tile: np.ndarray  # the size of one tile
    start: np.ndarray
    size: np.ndarray

    @classmethod
    def over(cls, tile: np.ndarray, low: np.ndarray, high: np.ndarray) -> "_Patch":
        """One that covers these UVs and a border. Along a side of one texel nothing changes, so one tile is enough."""
        start, stop = np.floor(np.where(tile > 1, low, 0) * tile), np.ceil(np.where(tile > 1, high, 1) * tile)
        return cls(tile, start.astype(int) - 1, (stop - start).astype(int) + 2)

    def cut_from(self, sheet: Sheet) -> np.ndarray:
        columns, rows = map(_wrapped, self.start, self.size, self.tile, sheet.wrap)
        return sheet.pixels(tuple(self.tile))[np.ix_(rows, columns)]

    def texels(self, uvs: np.ndarray) -> np.ndarray:
        return np.where(self.tile > 1, uvs * self.tile, 0.5) - self.start


def _wrapped(start: int, size: int, tile: int, wrap: str) -> np.ndarray:
    texels = np.arange(start, start + size)
    if wrap == "mirror":
        return np.minimum(texels % (2 * tile), (-1 - texels) % (2 * tile))
    return texels % tile if wrap == "repeat" else texels.clip(0, tile - 1)


def pack(
    sheets: list[Sheet], uvs: list[np.ndarray], notes: list[str]
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Takes each sheet's UVs. Returns the texture, each sheet's region of it, and those UVs moved into it."""
    tiles, shrink = np.array([sheet.image.size for sheet in sheets]), 1
    while (tiles // shrink).prod(axis=1).sum() > MAX_TEXELS:
        shrink *= 2
    if shrink > 1:
        notes.append(f"has images of over {MAX_TEXELS:,} texels in all, so their sides are cut to 1/{shrink}.")
    tiles = np.maximum(tiles // shrink, 1)
    side = min(math.isqrt(_TILED_TEXELS // max((tiles > 1).any(axis=1).sum(), 1)), _TILED_SIDE)
    plans = [_plan(tile, sheet.wrap, own, side) for tile, sheet, own in zip(tiles, sheets, uvs, strict=True)]
    sizes = np.array([patch.size for _, patches in plans for patch in patches])
    layouts = (_shelves(sizes, factor * math.sqrt(sizes.prod(axis=1).sum())) for factor in np.arange(0.7, 1.6, 0.1))
    places = min(layouts, key=lambda layout: (layout + sizes).max(axis=0).prod())
    extent, free = (places + sizes).max(axis=0), iter(places)

    texture, regions, moved = np.zeros((extent[1], extent[0], 3), np.float32), [], []
    for sheet, own, (home, patches) in zip(sheets, uvs, plans, strict=True):
        corners = [next(free) for _ in patches]
        for patch, (x, y) in zip(patches, corners, strict=True):
            texture[y : y + patch.size[1], x : x + patch.size[0]] = patch.cut_from(sheet)
        whole = patches[0]
        regions.append([*(corners[0] + np.where(whole.tile > 1, home, 0) * whole.tile - whole.start), *whole.tile])
        moved.append((corners[-1] + patches[-1].texels(own)) / extent)
    return texture, np.array(regions, np.int64), moved


def _plan(tile: np.ndarray, wrap: tuple[str, str], uvs: np.ndarray, side: int) -> tuple[np.ndarray, list[_Patch]]:
    """Which tile stands for the image, and one or two patches. The first holds that tile, and the last all the UVs."""
    sane = np.nan_to_num(uvs).clip(-(2**24), 2**24)
    low, high = sane.min(axis=0), sane.max(axis=0)
    period = np.array([{"repeat": 1, "mirror": 2, "clamp": 0}[mode] for mode in wrap])
    home = ((low + high) / 2 // np.maximum(period, 1) * period).astype(int)
    both, room = _Patch.over(tile, np.minimum(low, home), np.maximum(high, home + 1)), np.maximum(1.25 * tile + 2, side)
    if (both.size <= room).all():
        return home, [both]
    smaller = np.where((high - low) * tile <= room, tile, np.maximum(side // np.maximum(high - low, 1), 1)).astype(int)
    return home, [_Patch.over(tile, home, home + 1), _Patch.over(smaller, low, high)]


def _shelves(sizes: np.ndarray, room: float) -> np.ndarray:
    """A corner for each (width, height): tallest first, in rows that have so much room."""
    width = max(sizes[:, 0].max(), room)
    places, x, y, bottom = np.zeros_like(sizes), 0, 0, 0
    for index in np.argsort(-sizes[:, 1], kind="stable"):
        if x + sizes[index, 0] > width:
            x, y = 0, bottom
        places[index] = x, y
        x, bottom = x + sizes[index, 0], max(bottom, y + sizes[index, 1])
    return places
