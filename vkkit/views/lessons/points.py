"""Points as a camera sees them, and what the width of a depth key does to their order."""

from typing import Any

import numpy as np
from matplotlib.colors import SymLogNorm
from numpy.lib.stride_tricks import sliding_window_view

from vkkit.runtime.operators import array
from vkkit.scene.camera import Camera
from vkkit.stages.sorts.depth_sort import depth_sort
from vkkit.views.panel import Panel, slider
from vkkit.views.style import Figure, figure

_KEY_BITS = (15, 16, 32)


def _paint(axes: Any, points: np.ndarray, camera: Camera, values: np.ndarray, **colouring: Any) -> Any:
    """Each point is a square of three pixels, and earlier ones cover later ones."""
    clip = points[:, :3] @ camera.view_proj[:, :3].T + camera.view_proj[:, 3]
    size = np.array([camera.width, camera.height])
    with np.errstate(all="ignore"):
        places = (clip[:, :2] / clip[:, 3:] + 1) / 2 * size
    inside = ((places >= 0) & (places < size)).all(axis=1) & (clip[:, 3] > 0)
    x, y = places[inside].astype(int).T
    first = np.full((camera.height + 2, camera.width + 2), len(points))
    np.minimum.at(first, (y + 1, x + 1), np.flatnonzero(inside))
    first = sliding_window_view(first, (3, 3)).min(axis=(2, 3))
    axes.set_axis_off()
    return axes.imshow(np.append(values, np.nan)[first], **colouring)


def order_picture(
    points: Any, camera: Camera, indices: Any, title: str = "Points by their place in the order"
) -> Figure:
    """The points that `indices` names, coloured from its first to its last."""
    indices = np.asarray(indices)
    result, axes = figure(size=(7.5, 5))
    image = _paint(axes, np.asarray(points)[indices], camera, np.arange(len(indices)), cmap="viridis")
    result.colorbar(image, label="place in the order", shrink=0.8)
    axes.set_title(title)
    return result


class KeyBits(Panel):
    """Move the camera, and see how far 15, 16 and 32 key bits put each point from its exact place.

    `misplaced` has those distances, by key width, for the points in their exact order.
    """

    def __init__(self, points: Any, near: float = 0.1, far: float = 100.0, up: Any = "-y") -> None:
        self._points = np.asarray(points, np.float32)
        self._on_device = array(self._points)
        self._lens = {"up": up, "near": near, "far": far, "width": 300, "height": 320}
        self.azimuth = slider("azimuth (°)", 30, -180, 180, 5)
        self.elevation = slider("elevation (°)", 20, -85, 85, 5)
        self.zoom = slider("zoom", 1.0, 0.2, 3.0, 0.1)
        super().__init__([self.azimuth, self.elevation, self.zoom])

    def draw(self) -> Figure:
        camera = Camera.frame(
            self._points, self.azimuth.value, self.elevation.value, zoom=self.zoom.value, **self._lens
        )
        distances = self._points[:, :3] @ camera.world_to_camera[2, :3].astype(np.float64)
        result, axes = figure(1, len(_KEY_BITS), size=(10, 3.4))
        self.misplaced: dict[int, np.ndarray] = {}
        norm = SymLogNorm(1, vmin=0, vmax=1000)
        for bits, panel in zip(_KEY_BITS, axes, strict=True):
            indices, keys = map(np.asarray, depth_sort(self._on_device, camera.view_proj, bits))
            places = np.lexsort((indices, distances[indices]))  # where the nearest, the next, ... ended up
            self.misplaced[bits] = np.abs(places - np.arange(len(places)))
            image = _paint(
                panel, self._points[indices[places]], camera, self.misplaced[bits], cmap="viridis", norm=norm
            )
            worst = self.misplaced[bits].max(initial=0)
            panel.set_title(f"{bits} bits: {len(np.unique(keys)):,} distinct keys\nup to {worst:,} places off", size=11)
        result.colorbar(image, ax=axes, label="places from the exact order", shrink=0.8, extend="max", format="%d")
        return result
