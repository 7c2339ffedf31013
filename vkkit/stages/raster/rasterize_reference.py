"""A rasteriser in NumPy, and the check that allows for sub-pixel rounding.

It shares no method with the shaders: it works in float64, snaps nothing, and tests each pixel on its own.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vkkit.kit import (
    compare,
    require,
)
from vkkit.stages.raster.inputs import Raster

PIXEL_SLACK = 1 / 128  # how far an edge may move: snapping takes each corner up to 1/512 of a pixel along each axis
ROUNDING = 2.0**-21  # of a few float32 operations
_CANDIDATES = 1 << 18  # pixels tested at once


class _Geometry(NamedTuple):
    """Each triangle's three edges, as planes through the eye. Their values at a pixel are in proportion to weights."""

    corners: np.ndarray  # [T, 3, 4]
    edges: np.ndarray  # [T, 3, 3]: the factors of x, y and 1 in pixels, positive inside; NaN if it cannot be drawn

    @classmethod
    def of(cls, positions: np.ndarray, triangles: np.ndarray, size: tuple[int, int]) -> "_Geometry":
        known = (triangles >= 0) & (triangles < len(positions)) & (triangles == np.floor(triangles))
        padded = np.vstack([positions, np.full(4, np.nan)])
        corners = padded[np.where(known, triangles.astype(np.float64), -1).astype(np.int64)]
        corners[~np.isfinite(corners).all(axis=(1, 2))] = np.nan
        rays = corners[..., [0, 1, 3]] * [size[1] / 2, size[0] / 2, 1]
        edges = np.cross(np.roll(rays, -1, axis=1), np.roll(rays, -2, axis=1))
        volume = np.sum(rays[:, 0] * np.cross(rays[:, 1] - rays[:, 0], rays[:, 2] - rays[:, 0]), axis=1)
        return cls(corners, edges * np.where(volume < 0, -1, 1)[:, None, None])

    def values(self, ids: np.ndarray, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        x, y = pixels % size[1] + (1 - size[1]) / 2, pixels // size[1] + (1 - size[0]) / 2
        return np.asarray(
            self.edges[ids, :, 0] * x[:, None] + self.edges[ids, :, 1] * y[:, None] + self.edges[ids, :, 2]
        )

    def depth(self, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
        # From the corner of greatest w, so that a level triangle's depth is exact.
        z, w = self.corners[ids, :, 2], self.corners[ids, :, 3]
        base = np.take_along_axis(z / w, w.argmax(axis=1)[:, None], axis=1)
        return np.asarray(base[:, 0] + np.sum(values * (z - base * w), axis=1) / np.sum(values * w, axis=1))


def _candidates(corners: np.ndarray, size: tuple[int, int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Triangles, in order, and the pixels of their bounding boxes."""
    sides, w = np.array(size[::-1]), corners[..., 3:]
    points = (corners[..., :2] / w + 1) * sides / 2 - 0.5
    ahead = (w > 0).all(axis=1)
    first = np.where(ahead, np.ceil(points.min(axis=1) - 1e-6), 0).clip(0, sides).astype(np.int64)
    stop = np.where(ahead, np.floor(points.max(axis=1) + 1e-6) + 1, sides).clip(0, sides).astype(np.int64)
    boxes = (stop - first).clip(0) * (w > 0).any(axis=1)
    starts = np.r_[0, np.cumsum(boxes.prod(axis=1))]
    for start in range(0, starts[-1], _CANDIDATES):
        numbers = np.arange(start, min(start + _CANDIDATES, starts[-1]))
        ids = np.searchsorted(starts, numbers, "right") - 1
        rows, columns = np.divmod(numbers - starts[ids], boxes[ids, 0])
        yield ids, (first[ids, 1] + rows) * size[1] + first[ids, 0] + columns


def _draw(mesh: _Geometry, size: tuple[int, int], near: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = size[0] * size[1]
    triangle, weights, nearest = np.full(n, -1, np.int32), np.zeros((n, 2)), np.full(n, np.inf)
    top_left = (mesh.edges[..., 0] > 0) | (mesh.edges[..., 0] == 0) & (mesh.edges[..., 1] > 0)
    for ids, pixels in _candidates(mesh.corners, size):
        values = mesh.values(ids, pixels, size)
        inside = ((values > 0) | (values == 0) & top_left[ids]).all(axis=1)
        ids, pixels, values = ids[inside], pixels[inside], values[inside]
        depth = mesh.depth(ids, values)
        unclipped = (depth >= near) & (depth <= 1)
        np.minimum.at(nearest, pixels[unclipped], depth[unclipped])
        wins = depth == nearest[pixels]
        np.maximum.at(triangle, pixels[wins], ids[wins].astype(np.int32))
        wins &= ids == triangle[pixels]
        weights[pixels[wins]] = values[wins, :2] / values[wins].sum(axis=1, keepdims=True)
    return triangle, weights, np.where(triangle < 0, 0, nearest)


def _views(positions: Any, triangles: Any, size: tuple[int, int]) -> Iterator[_Geometry]:
    positions = np.asarray(positions, np.float32).astype(np.float64)
    for view in positions if positions.ndim == 3 else [positions]:
        yield _Geometry.of(view, np.reshape(triangles, (-1, 3)), size)


@np.errstate(all="ignore")
def rasterize_reference(positions: Any, triangles: Any, size: tuple[int, int], depth_range: Any = (0, 1)) -> Raster:
    shape = (*np.shape(positions)[:-2], *size)
    views = [_draw(mesh, size, depth_range[0]) for mesh in _views(positions, triangles, size)]
    images: list[Any] = [
        np.array([view[part] for view in views], dtype).reshape(*shape, *channels)
        for part, (dtype, channels) in enumerate([("i4", ()), ("f4", (2,)), ("f4", ())])
    ]
    return Raster._make([*images, np.reshape(triangles, (-1, 3))])


class _Sample(NamedTuple):
    """Triangles at pixels, with how far rounding may move each figure."""

    weights: np.ndarray
    weight_slack: np.ndarray
    depth: np.ndarray
    depth_slack: np.ndarray
    level: np.ndarray
    possible: np.ndarray  # rounding could put the pixel in the triangle
    certain: np.ndarray  # rounding could not take it out


def _sample(mesh: _Geometry, ids: np.ndarray, pixels: np.ndarray, size: tuple[int, int], near: float) -> _Sample:
    values, corners = mesh.values(ids, pixels, size), mesh.corners[ids]
    depth, z, w = mesh.depth(ids, values), corners[..., 2], corners[..., 3]
    # float32 places a point no better than its largest corner allows, which shows on a huge triangle close by.
    reach = np.sum(np.abs(values) * np.abs(corners[..., [0, 1, 3]]).max(axis=2), axis=1) / np.abs(np.sum(values * w, 1))
    moves = PIXEL_SLACK + ROUNDING * max(size) * np.where(np.isfinite(reach), reach, 1)
    slack = moves[:, None] * np.hypot(mesh.edges[ids, :, 0], mesh.edges[ids, :, 1])
    total = values.sum(axis=1)
    depth_slack = np.sum(slack * np.abs(z - depth[:, None] * w), axis=1) / np.abs(np.sum(values * w, axis=1))
    depth_slack = np.where(np.isnan(depth_slack), np.inf, depth_slack) + ROUNDING  # edge-on, any depth will do
    margin = np.minimum(depth - near, 1 - depth)
    return _Sample(
        weights=values[:, :2] / total[:, None],
        weight_slack=2 * slack.sum(axis=1) / np.abs(total) + 8 * ROUNDING,
        depth=depth,
        depth_slack=depth_slack,
        level=(np.ptp(z, axis=1) == 0) & (np.ptp(w, axis=1) == 0),
        possible=(values >= -slack).all(axis=1) & ~(margin < -depth_slack),
        certain=(values > slack).all(axis=1) & (margin > depth_slack),
    )


def _judge(
    mesh: _Geometry, got: list[np.ndarray], wanted: np.ndarray, size: tuple[int, int], near: float
) -> np.ndarray:
    """For each pixel of one view: whether its triangle, weights and depth are right."""
    ids, weights, depth = got[0].ravel(), got[1].reshape(-1, 2), got[2].ravel()
    good = np.array([ids == -1, (weights == 0).all(axis=1), depth == 0])
    drawn = np.flatnonzero((ids >= 0) & (ids < len(mesh.corners)))
    for pixels in np.split(drawn, range(_CANDIDATES, len(drawn), _CANDIDATES)):
        own = _sample(mesh, ids[pixels], pixels, size, near)
        good[0, pixels] = own.possible
        off = np.abs(weights[pixels] - own.weights).max(axis=1, initial=0) > own.weight_slack
        good[1, pixels] = ~off & (weights[pixels] >= 0).all(axis=1) & (weights[pixels].sum(axis=1) <= 1 + ROUNDING)
        off = np.abs(depth[pixels] - own.depth) > own.depth_slack
        good[2, pixels] = ~off & (depth[pixels] >= near) & (depth[pixels] <= 1)

    # The reference's winner may lose only at its edge, or to a triangle that rounding could put in front of it.
    pixels = np.flatnonzero((ids != wanted) & (wanted >= 0) & good[0])
    own, rival = (_sample(mesh, which[pixels], pixels, size, near) for which in (ids, wanted))
    tie = own.level & rival.level & (own.depth == rival.depth) & (ids[pixels] < wanted[pixels])
    behind = own.depth - own.depth_slack > rival.depth + rival.depth_slack
    good[0, pixels] = ~(rival.certain & ((ids[pixels] < 0) | tie | behind))
    return good


@np.errstate(all="ignore")
def check_raster(result: Any, expected: Any, positions: Any, triangles: Any, size: Any, depth_range: Any) -> None:
    """A pixel may differ from the reference only as far as moving the edges by 1/128 of a pixel would explain."""
    names = Raster._fields[:3]
    for name, got, wanted in zip(names, result, expected, strict=False):
        if got.shape != wanted.shape:
            compare(got, wanted, output=name)
    good = np.ones((3, *expected.triangle.shape), bool)
    for view, mesh in zip(np.ndindex(good.shape[1:-2]), _views(positions, triangles, size), strict=True):
        images = [image[view] for image in result[:3]]
        good[:, *view] = _judge(mesh, images, expected.triangle[view].ravel(), size, depth_range[0]).reshape(3, *size)
    for name, fine, got, wanted in zip(names, good, result, expected, strict=False):
        require(np.broadcast_to(fine[..., None], got.shape) if name == "weights" else fine, got, wanted, name)
