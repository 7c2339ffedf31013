"""Points as a camera sees them, and what the width of a depth key does to their order."""

from typing import Any

import numpy as np
from matplotlib.colors import SymLogNorm
from numpy.lib.stride_tricks import sliding_window_view

from vkkit.runtime.operators import array
from vkkit.scene.camera import Camera
from vkkit.stages.sorts.depth_sort import DepthOrder, depth_sort
from vkkit.views.lessons.inputs import one_of, whole_number
from vkkit.views.panel import NARROW_INCHES, Panel, choice, slider
from vkkit.views.style import GREY, Figure, figure, literal

_KEY_BITS = (8, 12, 15, 16, 20, 24, 32)
_CULLS = ("depth", "frustum")


def _paint(axes: Any, points: np.ndarray, camera: Camera, values: np.ndarray, **colouring: Any) -> Any:
    """Each point is a square of three pixels, and earlier ones cover later ones."""
    size = np.array([camera.width, camera.height])
    with np.errstate(all="ignore"):
        clip = points @ camera.view_proj[:, :3].T + camera.view_proj[:, 3]
        places = (clip[:, :2] / clip[:, 3:] + 1) / 2 * size
    inside = ((places >= 0) & (places < size)).all(axis=1) & (clip[:, 3] > 0)
    x, y = places[inside].astype(int).T
    first = np.full((camera.height + 2, camera.width + 2), len(points))
    np.minimum.at(first, (y + 1, x + 1), np.flatnonzero(inside))
    first = sliding_window_view(first, (3, 3)).min(axis=(2, 3))
    axes.set_axis_off()
    return axes.imshow(np.append(values, [np.nan])[first], **colouring)


def _as_points(points: Any) -> np.ndarray:
    points = np.asarray(points)
    if points.dtype.kind not in "iuf":
        raise TypeError(f"points must be an array of numbers, such as splats.means; got {points.dtype}.")
    if points.ndim != 2 or points.shape[1] not in (3, 4):
        raise ValueError(f"points must be [N, 3] or [N, 4]; got shape {points.shape}.")
    return points[:, :3].astype(np.float32)


def order_picture(
    points: Any, camera: Camera, indices: Any, title: str = "Points by their place in the order", ax: Any = None
) -> Figure:
    """The points that `indices` names, as `camera` sees them, coloured from its first to its last."""
    points = _as_points(points)
    if not isinstance(camera, Camera):
        raise TypeError(f"camera must be a vkkit.Camera, not {type(camera).__name__}.")
    if isinstance(indices, DepthOrder):
        raise TypeError("Pass the .indices of depth_sort's result, not the whole of it.")
    indices = np.asarray(indices)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise TypeError(f"indices must be a row of integers; got {indices.dtype}{list(indices.shape)}.")
    if len(indices) and not -len(points) <= int(indices.min()) <= int(indices.max()) < len(points):
        raise IndexError(f"indices run from {indices.min()} to {indices.max()}, but there are {len(points):,} points.")
    result, axes = figure(size=(7.5, 5), ax=ax)
    image = _paint(axes, points[indices.astype(np.int64)], camera, np.arange(len(indices)), cmap="viridis")
    result.colorbar(image, label="place in the order", shrink=0.8)
    axes.set_title(literal(title))
    return result


class KeyBits(Panel):
    """Move the camera and choose a key's width, to see how far `depth_sort` puts each point from its exact place.

    `kept` is how many points passed the cull. `misplaced` has their distances, in their exact order, for each
    width that is plotted: 8, 12, 15, 16, 20, 24, 32 and the chosen one.
    """

    def __init__(
        self,
        points: Any,
        near: float = 0.1,
        far: float = 100.0,
        up: Any = "-y",
        key_bits: int = 15,
        cull: str = "depth",
    ) -> None:
        self._points = _as_points(points)
        if not len(self._points):
            raise ValueError("points is empty, so there is nothing to draw.")
        self._on_device = array(self._points)
        self._lens = {"up": up, "near": near, "far": far, "width": 320, "height": 320}
        self.key_bits = slider("key bits", whole_number(key_bits, "key_bits", 1, 32), 1, 32)
        self.cull = choice("cull", _CULLS, one_of(cull, "cull", _CULLS))
        self.azimuth = slider("azimuth (°)", 30, -180, 180, 5)
        self.elevation = slider("elevation (°)", 20, -85, 85, 5)
        self.zoom = slider("zoom", 1.0, 0.2, 3.0, 0.1)
        super().__init__([self.key_bits, self.cull, self.azimuth, self.elevation, self.zoom])

    def draw(self) -> Figure:
        angles, chosen = (self.azimuth.value, self.elevation.value), self.key_bits.value
        camera = Camera.frame(self._points, *angles, zoom=self.zoom.value, **self._lens)
        orders = {
            bits: depth_sort(self._on_device, camera.view_proj, bits, self.cull.value)
            for bits in sorted({*_KEY_BITS, chosen})
        }
        kept = orders[chosen].indices.numpy()
        distances = self._points[kept] @ camera.world_to_camera[2, :3].astype(np.float64)
        exact = kept[np.lexsort((kept, distances))]
        self.kept = len(kept)
        self.misplaced = {bits: self._distances(order.indices.numpy(), exact) for bits, order in orders.items()}

        if self.narrow:
            result, (scene, curve) = figure(2, size=(NARROW_INCHES, 7), height_ratios=[3, 2])
        else:
            result, (scene, curve) = figure(1, 2, size=(9, 4.2), width_ratios=[5, 4])
        result.suptitle(f"{self.kept:,} of {len(self._points):,} points kept")
        norm = SymLogNorm(1, vmin=0, vmax=1000)
        image = _paint(scene, self._points[exact], camera, self.misplaced[chosen], cmap="viridis", norm=norm)
        result.colorbar(image, ax=scene, label="places from the exact order", shrink=0.8, extend="max", format="%d")
        scene.set_title(f"{chosen} bits: {len(np.unique(orders[chosen].keys.numpy())):,} distinct keys", size=11)
        if self.kept:
            self._draw_curve(curve)
        else:
            curve.set_axis_off()
            curve.text(0, 0.5, f"No point is in view from near={camera.near:g}\nto far={camera.far:g}. Pass others.")
        return result

    def _distances(self, indices: np.ndarray, exact: np.ndarray) -> np.ndarray:
        places = np.zeros(len(self._points), np.int64)
        places[indices] = np.arange(len(indices))
        return np.abs(places[exact] - np.arange(len(exact)))

    def _draw_curve(self, axes: Any) -> None:
        for label, summary in ("the worst point", np.max), ("the mean", np.mean):
            axes.plot(list(self.misplaced), [summary(one) for one in self.misplaced.values()], "o-", label=label)
        axes.axvline(self.key_bits.value, color=GREY, linestyle="--")
        axes.set_yscale("symlog", linthresh=1)
        axes.set(xlabel="key bits", title="Places off, by width", xticks=range(0, 33, 4))
        axes.margins(y=0.05)
        axes.legend(frameon=False)
