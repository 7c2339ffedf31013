"""The splat renderer in plain NumPy: no tiles, one splat at a time, straight from the definitions."""

import math
from typing import Any

import numpy as np

from vkkit.kit import (
    compare,
    require,
)
from vkkit.scene.camera import Camera
from vkkit.scene.splat_math import harmonics, rotations


def _project(splats: Any, camera: Camera) -> tuple[np.ndarray, ...]:
    """Each splat's centre and blurred covariance on the screen, its colour, and its area over its blurred area."""
    means, scales, quats, sh = (np.asarray(getattr(splats, name), float) for name in ("means", "scales", "quats", "sh"))
    turn, shift = camera.world_to_camera[:3, :3], camera.world_to_camera[:3, 3]
    focal, principal, size = np.array([[camera.fx, camera.fy], [camera.cx, camera.cy], [camera.width, camera.height]])
    xy, z = np.split(means @ turn.T + shift, [2], axis=1)
    centres = xy / z * focal + principal
    jacobian = np.zeros((len(means), 2, 3))
    jacobian[:, [0, 1], [0, 1]] = focal / z
    jacobian[:, :, 2] = (principal - centres.clip(-0.15 * size, 1.15 * size)) / z
    axes = jacobian @ turn @ (rotations(quats) * scales[:, None])
    directions = (means - camera.eye) / np.linalg.norm(means - camera.eye, axis=1, keepdims=True)
    colors = np.einsum("nk,nkc->nc", harmonics(directions, math.isqrt(sh.shape[1]) - 1), sh) + 0.5
    sharp = np.square(np.cross(axes[:, 0], axes[:, 1])).sum(axis=1)  # the determinant, without its cancellation
    blurred = sharp + 0.3 * np.square(axes).sum(axis=(1, 2)) + 0.3**2
    return centres, axes @ axes.mT + 0.3 * np.eye(2), colors, np.sqrt(sharp / blurred)


def render(
    splats: Any, camera: Any, background: Any = (0, 0, 0), order: Any = None, antialiased: bool | None = None
) -> tuple[np.ndarray, ...]:
    camera = camera if isinstance(camera, Camera) else camera.to_host()
    opacities, (x, y, z), forward = np.asarray(splats.opacities), np.asarray(splats.means).T, camera.world_to_camera[2]
    with np.errstate(all="ignore"):
        centres, covariances, colors, shares = _project(splats, camera)
        if getattr(splats, "antialiased", False) if antialiased is None else antialiased:
            opacities = opacities * shares
        depths = forward[0] * x + forward[1] * y + forward[2] * z + forward[3]  # float32: its rounding breaks ties
        variances = covariances[:, [0, 1], [0, 1]]
        reach = np.sqrt(2 * np.log(255 * opacities[:, None].astype(float)) * variances)
    drawn = np.isfinite(np.c_[centres, reach, colors]).all(axis=1) & (variances.sum(axis=1) <= 1e18)
    drawn &= (camera.near <= depths) & (depths <= camera.far)
    order = np.argsort(depths, kind="stable") if order is None else np.asarray(order, int)

    sums, transmittance = np.zeros((camera.height, camera.width, 4)), np.ones((camera.height, camera.width))
    running = np.ones(transmittance.shape, bool)
    for i in order[drawn[order]]:
        edges = np.clip([centres[i] - reach[i], centres[i] + reach[i] + 1], 0, transmittance.shape[::-1])
        (left, top), (right, bottom) = edges.astype(int)
        box = np.s_[top:bottom, left:right]
        dx, dy = np.arange(left, right) + 0.5 - centres[i, 0], np.arange(top, bottom)[:, None] + 0.5 - centres[i, 1]
        (xx, xy), (_, yy) = covariances[i]
        determinant = max(xx * yy - xy * xy, 0.3 * (xx + yy - 0.3))  # which the blur alone ensures
        falloff = np.maximum(yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy, 0) / determinant
        alpha = np.minimum(opacities[i] * np.exp(-falloff / 2), 0.99)
        weight = alpha * (alpha >= 1 / 255) * transmittance[box]
        running[box] &= transmittance[box] - weight > 1e-4
        weight *= running[box]
        sums[box] += weight[..., None] * [*np.maximum(colors[i], 0), depths[i]]
        transmittance[box] -= weight
    depth = sums[..., 3] / np.where(transmittance < 1, 1 - transmittance, 1)
    return sums[..., :3] + transmittance[..., None] * np.asarray(background), 1 - transmittance, depth


def check(result: Any, expected: Any) -> None:
    """Within 1e-3. Rounding can move a splat across 1/255 or a pixel across its stop, so 1% may be within 0.02."""
    (color, alpha, depth), (true_color, true_alpha, true_depth) = result, expected
    pairs = {"color": (color, true_color), "alpha": (alpha, true_alpha)}
    for name, (got, wanted) in (pairs | {"depth * alpha": (depth * alpha, true_depth * true_alpha)}).items():
        scale = max(np.abs(true_depth if "depth" in name else wanted).max(), 1)
        compare(got, wanted, 0, 0.02 * scale, name)
        close = np.abs(got - wanted) <= 1e-3 * scale
        if close.mean() < 0.99:
            require(close, got, wanted, name)
