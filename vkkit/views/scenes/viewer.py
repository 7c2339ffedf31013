"""An orbit viewer for splats and meshes. vkkit draws every frame; viewer.js shows it and reports the gestures."""

import io
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import traitlets

from vkkit.framework.recording import record
from vkkit.runtime.kernel import shader
from vkkit.runtime.operators import empty
from vkkit.scene.camera import AXES, Camera, Up, bounding_sphere
from vkkit.scene.meshes import Mesh
from vkkit.scene.splats import Splats
from vkkit.stages.splats.render_splats import render_splats
from vkkit.tuning.results import device_label
from vkkit.views.scenes.shading import mesh_buffers
from vkkit.views.style import png
from vkkit.views.widget import Scripted, Widget

_DEGREES_PER_HEIGHT = 180
_WHEEL_PER_DOUBLING = 500  # pixels; a notch is about 100
_MAX_ZOOM = 1e3


@dataclass(frozen=True)
class _Pose:
    target: Any
    azimuth: float
    elevation: float
    zoom: float
    up: Up


def _axis_name(up: Up) -> str:
    """As the Up menu has it. A direction that was given as a vector has no name."""
    if not isinstance(up, str):
        return ""
    return up.lower() if up[0] in "+-" else f"+{up.lower()}"


class _Renderer:
    """A scene on the device, and one recording that draws it from any camera."""

    def __init__(self, scene: Splats | Mesh, camera: Camera, background: Sequence[float]) -> None:
        self._camera, size = camera.to_device(), (camera.height, camera.width)
        self.device = self._camera.values.device
        with record() as self._pipeline:
            if isinstance(scene, Splats):
                color, triangle = render_splats(scene, self._camera, background).color, None
            else:
                buffers = mesh_buffers(scene, self._camera.view_proj, size)
                color, triangle = buffers.picture, buffers.raster.triangle
            self._pixels, n = empty(size, np.uint32), math.prod(size)
            shader("viewer/pack")(
                color=color, triangle=triangle, background=background, pixels=self._pixels, n=n, threads=n
            )

    def draw(self, camera: Camera) -> np.ndarray:
        self._camera.write(camera)
        self._pipeline.run()
        return self._pixels.numpy()[..., None].view(np.uint8)[..., :3]


class Viewer(Widget, Scripted):
    """See `view`. `camera` and `picture` ([H, W, 3] uint8) are those of the latest frame, and `frames` counts them."""

    _esm = Scripted.script(Path(__file__).with_suffix(".js"))
    _axes = traitlets.List(list(AXES)).tag(sync=True)
    _axis = traitlets.Unicode().tag(sync=True)
    _jpeg = traitlets.Bytes().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)

    _scene: Splats | Mesh | None = None
    _renderer: _Renderer | None = None

    def __init__(
        self, scene: Splats | Mesh, angles: dict[str, Any], lens: dict[str, Any], background: Sequence[float]
    ) -> None:
        centre, self._radius = bounding_sphere(scene)
        self._scene, self._lens, self._background = scene, lens, background
        self._home = _Pose(centre, **angles)
        self._lock = threading.RLock()  # JupyterLab runs callbacks beside the cells
        self.frames = 0
        shown = self._draw(self._home)  # before the widget exists, so that an error leaves none open
        super().__init__(**shown)
        self.listen(self)

    def move(self, **pose: Any) -> None:
        """Draws a frame with another `azimuth`, `elevation`, `zoom`, `up` or `target`."""
        self._show(**pose)
        self.update_still()

    def _show(self, **pose: Any) -> None:
        with self._lock, self.hold_sync():
            for name, value in self._draw(replace(self._pose, **pose)).items():
                setattr(self, name, value)

    def _draw(self, pose: _Pose) -> dict[str, Any]:
        if self._scene is None:
            raise ValueError("This viewer is closed. Call vkkit.view() for a new one.")
        angles = pose.azimuth, pose.elevation, pose.up
        camera = Camera.frame_sphere(pose.target, self._radius, *angles, zoom=pose.zoom, **self._lens)
        self._renderer = self._renderer or _Renderer(self._scene, camera, self._background)
        start = time.perf_counter()
        self.picture = self._renderer.draw(camera)
        seconds = time.perf_counter() - start
        self._pose, self.camera, self.frames = pose, camera, self.frames + 1
        jpeg = io.BytesIO()
        PIL.Image.fromarray(self.picture).save(jpeg, "jpeg", quality=90, subsampling=0)
        device = self._renderer.device
        return {
            "_jpeg": jpeg.getvalue(),
            "_axis": _axis_name(pose.up),
            "status": f"{seconds * 1e3:.1f} ms a frame on {device_label(device.name, device.software)}",
        }

    def receive(self, message: dict[str, Any]) -> None:
        if "settled" in message:  # a PNG of every frame would slow a drag
            self.update_still()
        else:
            self._follow(message)

    def _follow(self, gestures: dict[str, Any]) -> None:
        with self._lock:
            try:
                self._show(**vars(self._after(**gestures)))
            except Exception as error:  # from a callback it would go to a log that nobody reads
                self.status = f"{type(error).__name__}: {error}"
            finally:
                self.send("ready")

    def _after(
        self, turn_x: float = 0, turn_y: float = 0, pan_x: float = 0, pan_y: float = 0, wheel: float = 0, **rest: Any
    ) -> _Pose:
        """The pose that gestures lead to. The scene follows the pointer."""
        pose, camera = self._home if rest.get("reset") else self._pose, self.camera
        span = np.linalg.norm(camera.eye - self._pose.target) * camera.height / camera.fy
        doublings = math.log2(pose.zoom) - wheel / _WHEEL_PER_DOUBLING
        return _Pose(
            target=pose.target - span * (np.array([pan_x, pan_y]) @ camera.world_to_camera[:2, :3]),
            azimuth=pose.azimuth - turn_x * _DEGREES_PER_HEIGHT,
            elevation=np.clip(pose.elevation + turn_y * _DEGREES_PER_HEIGHT, -90, 90),
            zoom=2 ** np.clip(doublings, -math.log2(_MAX_ZOOM), math.log2(_MAX_ZOOM)),
            up=rest.get("up", self._pose.up),
        )

    def still(self) -> bytes:
        return png(self.picture)

    def rest(self) -> None:
        with self._lock:
            self._renderer = None

    def close(self) -> None:
        """Lets go of the scene too, on both the host and the device."""
        self._scene = self._renderer = None
        super().close()


def view(
    scene: Splats | Mesh,
    *,
    up: Up | None = None,
    azimuth: float = 30.0,
    elevation: float = 20.0,
    zoom: float = 1.0,
    width: int = 640,
    height: int = 480,
    fov: float = 45.0,
    background: Sequence[float] = (0, 0, 0),
) -> Viewer:
    """A widget that shows splats or a mesh: drag to turn, wheel to zoom. It frames the scene as `Camera.frame` does.

    `up` is "-y" for splats and "+y" for a mesh unless given. `.close()` frees its memory.
    """
    if not isinstance(scene, Splats | Mesh):
        raise TypeError(f"view() shows what load_splats or load_mesh gives, not {type(scene).__name__}.")
    if np.shape(background) != (3,):
        raise ValueError(f"background is three numbers, red, green and blue; got {background!r}.")
    if up is None:
        up = "-y" if isinstance(scene, Splats) else "+y"
    angles = {"azimuth": azimuth, "elevation": elevation, "zoom": zoom, "up": up}
    return Viewer(scene, angles, {"width": width, "height": height, "fov": fov}, background)
