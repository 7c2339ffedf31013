"""A camera whose pose lives on the device, and the gradient of that pose."""

import dataclasses
from typing import Any

import numpy as np

from vkkit.kit import Array, Config, empty, rebuild, shader, stage
from vkkit.scene.camera import Camera, DeviceCamera, projection


def pack_camera_reference(pose: Any, lens: tuple[float, ...], width: int, height: int) -> np.ndarray:
    matrix = np.vstack([pose[:3], [0, 0, 0, 1]])
    view_proj = projection(lens, width, height) @ matrix
    return np.concatenate([view_proj.flat, matrix[:3].flat, lens, np.linalg.inv(matrix)[:3, 3]], dtype=np.float32)


def pose_gradient_reference(cotangent: Any, values: Any, width: int, height: int) -> np.ndarray:
    rows, eye = values[16:28].reshape(3, 4).astype(np.float64), np.append(values[34:], np.float64(1))
    of_view_proj = projection(values[28:34].tolist(), width, height).T @ cotangent[:16].reshape(4, 4)
    of_eye = np.outer(-np.linalg.solve(rows[:, :3].T, cotangent[34:]), eye)
    return np.vstack([of_view_proj[:3] + cotangent[16:28].reshape(3, 4) + of_eye, np.zeros(4)]).astype(np.float32)


@stage(reference=pose_gradient_reference, atol=1e-4, planned=True)
def pose_gradient(cotangent: Array, values: Array, width: int, height: int, *, config: Config) -> Array:
    """The [4, 4] gradient of `world_to_camera`, from that of a DeviceCamera's values."""
    pose, arrays = empty((4, 4)), {"cotangent": cotangent, "values": values}
    shader("camera/pack")(arrays, pose=pose, size=[width, height], groups=1, config={"BACKWARD": True})
    return pose


def _backward(cotangent: Array, pose: Array, width: int, height: int, result: Array) -> Array:
    return pose_gradient(cotangent, result, width, height)[: pose.capacity]


@stage(reference=pack_camera_reference, atol=1e-4, planned=True, backward=_backward)
def pack_camera(pose: Array, lens: tuple[float, ...], width: int, height: int, *, config: Config) -> Array:
    """A DeviceCamera's values. The pose's fourth row, if it has one, is taken to be 0, 0, 0, 1."""
    if pose.dtype != np.float32 or pose.full_shape not in ((3, 4), (4, 4)):
        raise TypeError(f"On the device, world_to_camera must be float32, and 4x4 or 3x4; got {pose!r}.")
    values = empty(37)
    shader("camera/pack")(
        pose=pose, values=values, lens=list(lens), size=[width, height], groups=1, config={"BACKWARD": False}
    )
    return values


def gradient_of(camera: DeviceCamera, of_values: Array) -> Camera:
    """In the form that a host camera's has."""
    names = tuple(field.name for field in dataclasses.fields(Camera))
    pose = pose_gradient(of_values, camera.values, camera.width, camera.height)
    return rebuild((Camera, names, (None,) * len(names)), [pose, *[None] * (len(names) - 1)])
