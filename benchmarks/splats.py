"""`render_splats` beside gsplat, which runs in the same process on the same scene."""

import importlib.util
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import vkkit
from benchmarks.hard_arrays import NO_CLIFF
from benchmarks.harness import Bench, wall_time
from benchmarks.scenes import plant_field
from vkkit.views.scenes.splats import psnr

LEAST_PSNR = 45
REQUIRED_PLAIN = {1: 2.5, 3: 3, 7: 3.3}  # by the side of the field
SCREEN_FILLING = "30 that each fill the screen"


def screen_filling(n: int = 30, opacity: float = 0.1) -> tuple[vkkit.Splats, vkkit.Camera]:
    """Each covers all of a 1080p picture, and is too faint to hide the others.

    So few are harder for us than hundreds: one subgroup lists all their tiles, and every atomic hits the same few sums.
    """
    rng = np.random.default_rng(0)
    means, scales = rng.uniform((-1, -0.5, 2), (1, 0.5, 4), (n, 3)), rng.uniform(4, 8, (n, 3))
    looks = opacity * rng.uniform(0.5, 1.5, n), rng.normal(0, 0.3, (n, 16, 3))
    camera = vkkit.Camera(np.eye(4), fx=1300, fy=1300, cx=960, cy=540, width=1920, height=1080)
    return vkkit.Splats(means, scales, rng.normal(size=(n, 4)), *looks), camera


def shrunk(splats: vkkit.Splats, camera: vkkit.Camera) -> tuple[vkkit.Splats, vkkit.Camera]:
    """For a software device."""
    return splats[:: len(splats) // 2000 + 1], replace(camera, fx=130, fy=130, cx=96, cy=54, width=192, height=108)


def gsplat_call(splats: vkkit.Splats, camera: vkkit.Camera) -> Callable[[], Any]:
    """Colour and alpha only, in gsplat's faster mode for these scenes. We draw depth as well."""
    import gsplat
    import torch

    lens = np.float32([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    inputs = splats.means, splats.quats, splats.scales, splats.opacities, splats.sh
    tensors = [torch.tensor(values, device="cuda") for values in (*inputs, camera.world_to_camera[None], lens[None])]
    options = {"sh_degree": splats.degree, "near_plane": camera.near, "far_plane": camera.far, "packed": False}
    return lambda: gsplat.rasterization(*tensors, camera.width, camera.height, **options)[0][0]


def check_psnr(frame: Any, expected: np.ndarray) -> float:
    decibels = psnr(frame.color, expected)
    assert decibels >= LEAST_PSNR, f"The picture agrees with the peer's to only {decibels:.1f} dB."
    return decibels


def compare(
    bench: Bench, name: str, splats: vkkit.Splats, camera: vkkit.Camera, with_gsplat: bool, *required: float
) -> None:
    scene, view = splats.to_device(), camera.to_device()
    frame, timing = bench.ours(lambda: vkkit.render_splats(scene, view))
    if with_gsplat:
        call = gsplat_call(splats, camera)
        expected = call().cpu().numpy()
        peer, seconds = "gsplat", bench.torch(call)  # which includes its trip to the host for the overlap count
        aims = dict(zip(["required", "required_plain"], required, strict=False), peer_plain=bench.torch_plain(call))
    else:
        drawn, aims = [], {}
        peer, seconds = "NumPy", wall_time(lambda: drawn.append(vkkit.render_splats.reference(splats, camera)), 1)
        expected = drawn[0][0]
    decibels = check_psnr(frame, expected)
    bench.add(name, timing, peer, seconds, by_wall=True, **aims, splats=len(splats), psnr=round(decibels, 1))


def run(bench: Bench) -> None:
    with_gsplat = bench.cuda and importlib.util.find_spec("gsplat") is not None
    for side in [1, 3, 7] if with_gsplat and not bench.small else [1]:
        if bench.wants(name := f"render splats, plant_field({side})"):
            with bench.attempt(name):
                compare(bench, name, *plant_field(side), with_gsplat, 2, REQUIRED_PLAIN[side])
    if with_gsplat and not bench.small and bench.wants(name := "render splats, among the plants of plant_field(7)"):
        # As in a room or a street: most splats are out of view, and the nearest are huge.
        splats, camera = plant_field(7)
        inside = vkkit.Camera.look_at((0.3, -0.2, 0.2), (3, 0, 2)).world_to_camera
        compare(bench, name, splats, replace(camera, world_to_camera=inside), with_gsplat, 2)
    if bench.wants(name := f"render splats, {SCREEN_FILLING}"):
        compare(bench, name, *(shrunk(*screen_filling()) if bench.small else screen_filling()), with_gsplat, NO_CLIFF)
