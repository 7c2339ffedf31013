"""The gradient of `render_splats` beside gsplat's: a step's time and memory, a step through `to_torch`, and a fit."""

import functools
import gc
import importlib.util
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

import vkkit
from benchmarks.hard_arrays import NO_CLIFF
from benchmarks.harness import Bench, Timing
from benchmarks.scenes import plant_field
from benchmarks.splats import SCREEN_FILLING, screen_filling, shrunk
from vkkit.runtime.vulkan.device import Device
from vkkit.scene.camera import bounding_sphere
from vkkit.views.scenes.splats import psnr

# gsplat caps alpha at 0.999 and not 0.99, and rounds depths differently, so a few splats' gradients differ.
LEAST_COSINE = 0.98
RATES = {"means": 3e-4, "scales": 1e-2, "quats": 2e-3, "opacities": 5e-2, "sh": 5e-3}
DECAYS, EPSILON = (0.9, 0.999), 1e-15


def _tensors(arrays: Any, device: str = "cuda") -> list[Any]:
    import torch

    return [torch.tensor(values, device=device, requires_grad=True) for values in arrays]


def _gsplat(camera: vkkit.Camera, degree: int) -> Callable[..., Any]:
    """The colour, as a function of the five parts in the order of `Splats`."""
    import gsplat
    import torch

    lens = np.float32([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    view = (
        *(torch.tensor(one[None], device="cuda") for one in (camera.world_to_camera, lens)),
        camera.width,
        camera.height,
    )
    options = {"sh_degree": degree, "near_plane": camera.near, "far_plane": camera.far, "packed": False}

    def draw(means: Any, scales: Any, quats: Any, opacities: Any, sh: Any) -> Any:
        return gsplat.rasterization(means, quats, scales, opacities, sh, *view, **options)[0].squeeze(0)

    return draw


def _torch_step(draw: Callable[..., Any], tensors: list[Any], d_color: np.ndarray) -> Callable[[], Any]:
    import torch

    cotangent = torch.tensor(d_color, device=tensors[0].device)
    return lambda: torch.autograd.grad(draw(*tensors), tensors, cotangent)


def gsplat_step(splats: vkkit.Splats, camera: vkkit.Camera, d_color: np.ndarray) -> Callable[[], Any]:
    return _torch_step(_gsplat(camera, splats.degree), _tensors(vars(splats).values()), d_color)


def vkkit_step(scene: vkkit.Splats, camera: vkkit.Camera, d_color: np.ndarray) -> Callable[[], Any]:
    """From a cotangent for the colour to the gradients of all five parts."""
    view, cotangent = camera.to_device(), vkkit.array(d_color)

    def step() -> Any:
        (found,) = vkkit.vjp(lambda scene: vkkit.render_splats(scene, view).color, scene)[1](cotangent)
        return tuple(vars(found).values())

    return step


def cotangent_for(camera: vkkit.Camera) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((camera.height, camera.width, 3), np.float32)


def _sample(gradients: Any) -> list[np.ndarray]:
    rows = [one[::23] if len(one) > 1000 else one for one in gradients]
    return [np.asarray(one.cpu() if hasattr(one, "cpu") else one, float) for one in rows]


def agreement(ours: Any, theirs: Any) -> float:
    pairs = zip(_sample(ours), _sample(theirs), strict=True)
    cosines = [float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b))) for a, b in pairs]
    assert all(one >= LEAST_COSINE for one in cosines), f"The gradients' cosines with the peer's are {cosines}."
    return round(min(cosines), 5)


def _workload(scene: tuple[vkkit.Splats, vkkit.Camera], small: bool) -> tuple[vkkit.Splats, vkkit.Camera, np.ndarray]:
    splats, camera = shrunk(*scene) if small else scene
    return splats, camera, cotangent_for(camera)


def _step(bench: Bench, name: str, make: Callable[[], Any], required: float, with_gsplat: bool) -> None:
    timed, weighed = (f"splat gradients, {what}, {name}" for what in ("step", "memory"))
    if not (bench.wants(timed) or bench.wants(weighed)):
        return
    splats, camera, d_color = _workload(make(), bench.small)
    step = vkkit_step(splats.to_device(), camera, d_color)
    theirs = gsplat_step(splats, camera, d_color) if with_gsplat else None
    if bench.wants(weighed):
        most = round(_torch_peak(theirs) / 1e6, 1) if theirs else None
        bench.cost(weighed, _recorded_peak(bench.device, step) / 1e6, "MB", most)
        if most:
            bench.cost(f"{weighed}, gsplat's", most, "MB")
    if bench.wants(timed):
        found, device, wall = bench.replayed(step)
        timing = Timing(device, wall, bench.plain(step, bench.device.synchronize))
        if theirs:
            cosine = agreement(found, theirs())
            bench.add(timed, timing, "gsplat", bench.torch(theirs), required, by_wall=True, cosine=cosine)
        else:
            bench.cost(timed, wall * 1e3, "ms")


def _recorded_peak(device: Device, step: Callable[[], Any]) -> int:
    """The most bytes in use while it is recorded and replayed, beside those in use before."""
    gc.collect()
    used, allocate = [device.memory().used], device.pool.allocate

    def counted(*args: int) -> Any:
        storage = allocate(*args)
        used.append(device.pool.usage()[0])
        return storage

    with mock.patch.object(device.pool, "allocate", counted):
        with vkkit.record() as pipeline:
            _gradients = step()
        pipeline.run()
    return max(used) - used[0]


def _torch_peak(step: Callable[[], Any]) -> int:
    import torch

    step()  # the first also makes workspaces that stay
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return int(torch.cuda.max_memory_allocated() - before)


def _bridged(bench: Bench, name: str, with_gsplat: bool) -> None:
    splats, camera, d_color = _workload(plant_field(1 if bench.small else 3), bench.small)
    view, tensors = camera.to_device(), _tensors(vars(splats).values(), "cuda" if with_gsplat else "cpu")
    layer = vkkit.to_torch(lambda *parts: vkkit.render_splats(vkkit.Splats(*parts), view).color)
    ours = _torch_step(layer, tensors, d_color)
    if not with_gsplat:
        return bench.cost(name, bench.plain(ours, bench.device.synchronize) * 1e3, "ms")
    theirs = _torch_step(_gsplat(camera, splats.degree), tensors, d_color)
    agreement(ours(), theirs())
    peer = bench.torch_plain(theirs) * 1e3
    bench.cost(f"{name}, gsplat's", peer, "ms")
    bench.cost(name, bench.torch_plain(ours) * 1e3, "ms", round(peer / 1.5, 2))


def _activated(raw: dict[str, Any], exp: Callable[[Any], Any]) -> dict[str, Any]:
    return raw | {"scales": exp(raw["scales"]), "opacities": 1 / (1 + exp(-raw["opacities"]))}


def _fit_ours(start: dict[str, np.ndarray], views: list[Any], steps: int) -> dict[str, np.ndarray]:
    raw = {name: vkkit.array(values) for name, values in start.items()}
    moments = {name: (vkkit.zeros(values.shape), vkkit.zeros(values.shape)) for name, values in start.items()}
    camera, target, taken = views[0][0].to_device(), vkkit.array(views[0][1]), vkkit.zeros(())
    pictures = [vkkit.array(picture) for _, picture in views]

    def loss(raw: dict[str, Any]) -> Any:
        splats = vkkit.Splats(**_activated(raw, functools.partial(vkkit.elementwise, np.exp)))
        return ((vkkit.render_splats(splats, camera).color - target) ** 2).mean()

    def adam(value: Any, gradient: Any, mean: Any, square: Any, taken: Any, rate: Any) -> tuple[Any, ...]:
        mean = DECAYS[0] * mean + (1 - DECAYS[0]) * gradient
        square = DECAYS[1] * square + (1 - DECAYS[1]) * gradient**2
        change = mean / (1 - DECAYS[0] ** taken) / (np.sqrt(square / (1 - DECAYS[1] ** taken)) + EPSILON)
        return value - rate * change, mean, square

    with vkkit.record() as step:
        _, gradients = vkkit.value_and_grad(loss)(raw)
        taken += 1
        for name, value in raw.items():
            mean, square = moments[name]
            updated = vkkit.elementwise(adam, value, gradients[name], mean, square, taken, RATES[name])
            value[...], mean[...], square[...] = updated
    for index in range(1, steps):
        camera.write(views[index % len(views)][0])
        target.write(pictures[index % len(views)])
        step.run()
    return {name: values.numpy() for name, values in raw.items()}


def _fit_gsplat(start: dict[str, np.ndarray], views: list[Any], steps: int) -> dict[str, np.ndarray]:
    import torch

    raw = dict(zip(start, _tensors(start.values()), strict=True))
    adam = torch.optim.Adam([{"params": [raw[name]], "lr": RATES[name]} for name in raw], betas=DECAYS, eps=EPSILON)
    draws = [(_gsplat(camera, 3), torch.tensor(picture, device="cuda")) for camera, picture in views]
    for index in range(steps):
        draw, target = draws[index % len(views)]
        adam.zero_grad()
        ((draw(**_activated(raw, torch.exp)) - target) ** 2).mean().backward()
        adam.step()
    return {name: values.detach().cpu().numpy() for name, values in raw.items()}


def _fit(bench: Bench, name: str, with_gsplat: bool) -> None:
    """From grey, faint balls near a quarter of the plant's centres. Each library draws its own result."""
    plant, rng = plant_field(1)[0], np.random.default_rng(0)
    plant, side, steps = (plant[::50], 48, 20) if bench.small else (plant, 400, 500)
    angles = [(137.5 * index, 35 + 25 * np.sin(index)) for index in range(28)]
    sphere, scene = bounding_sphere(plant), plant.to_device()
    cameras = [vkkit.Camera.frame_sphere(*sphere, *pair, width=side, height=side) for pair in angles]
    views = [(camera, vkkit.render_splats(scene, camera).color.numpy()) for camera in cameras]
    n, training, unseen = len(plant) // 4, views[:24], views[24:]
    start = {
        "means": rng.normal(rng.permutation(plant.means)[:n], 0.005),
        "scales": np.log(rng.uniform(0.003, 0.006, (n, 3))),
        "quats": rng.normal(size=(n, 4)),
        "opacities": np.full(n, -2.0),
        "sh": np.zeros((n, 16, 3)),
    }
    start = {key: values.astype(np.float32) for key, values in start.items()}

    def score(raw: dict[str, np.ndarray], draw: Callable[..., Any]) -> float:
        return float(np.mean([psnr(draw(_activated(raw, np.exp), camera), picture) for camera, picture in unseen]))

    def draw_ours(parts: dict[str, Any], camera: vkkit.Camera) -> Any:
        return vkkit.render_splats(vkkit.Splats(**parts), camera).color

    def draw_gsplat(parts: dict[str, Any], camera: vkkit.Camera) -> Any:
        return _gsplat(camera, 3)(*_tensors(parts.values())).detach().cpu()

    before, ours = score(start, draw_ours), score(_fit_ours(start, training, steps), draw_ours)
    assert ours > before, f"The fit went from {before:.1f} to {ours:.1f} dB."
    bench.cost(f"{name}, at the start", before, "dB")
    bench.cost(f"{name}, after {steps} steps", ours, "dB")
    if with_gsplat:
        theirs = score(_fit_gsplat(start, training, steps), draw_gsplat)
        bench.cost(f"{name}, short of gsplat's by", theirs - ours, "dB", 0.3)


def run(bench: Bench) -> None:
    with_gsplat = bench.cuda and importlib.util.find_spec("gsplat") is not None
    for side in [1] if bench.small else [1, 3, 7]:
        with bench.attempt(f"splat gradients, step, plant_field({side})"):
            _step(bench, f"plant_field({side})", functools.partial(plant_field, side), 2.5, with_gsplat)
    with bench.attempt(f"splat gradients, step, {SCREEN_FILLING}"):
        _step(bench, SCREEN_FILLING, screen_filling, NO_CLIFF, with_gsplat)
    if bench.wants(name := "splat gradients, to_torch, plant_field(3)") and importlib.util.find_spec("torch"):
        with bench.attempt(name):
            _bridged(bench, name, with_gsplat)
    if bench.wants(name := "splat gradients, fit of the plant"):
        _fit(bench, name, with_gsplat)
    plant_field.cache_clear()
