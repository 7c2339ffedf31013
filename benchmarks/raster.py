"""Rasterising and interpolating eight channels, against nvdiffrast.

nvdiffrast is not run here. Its times and pixel counts were taken once on an H100 80GB (driver 580, CUDA 13.0), and
the times include its host round trips, so ours beside them are wall times. The mesh is Keenan Crane's Spot.
"""

import functools
import os
from pathlib import Path

import numpy as np

import vkkit
from benchmarks.harness import Bench
from vkkit.framework.trees import to_host

CHANNELS = 8
# Subdivisions, views and side; nvdiffrast's seconds and covered pixels; the ratios that we require, replayed and plain.
WORKLOADS = [
    (0, 1, 2048, 0.448e-3, 1_080_027, 1.5, 3),
    (4, 1, 2048, 1.830e-3, 1_080_047, 4, 10),
    (1, 64, 512, 2.784e-3, 4_452_600, 2, None),
]


@functools.cache
def spot(subdivisions: int, views: int) -> tuple[np.ndarray, np.ndarray]:
    """Clip positions [views, V, 4] from cameras on a circle, and 5,856 * 4**subdivisions triangles."""
    if not os.environ.get("VKKIT_SAMPLES"):
        raise FileNotFoundError("Set VKKIT_SAMPLES to a folder that holds meshes/spot_triangulated.obj.")
    # The file's own vertices, not load_mesh's, which are split along texture seams.
    text = (Path(os.environ["VKKIT_SAMPLES"]) / "meshes/spot_triangulated.obj").read_text()
    rows = [line.split() for line in text.splitlines()]
    points = np.array([row[1:4] for row in rows if row[:1] == ["v"]], np.float64)
    faces = np.array([[int(corner.split("/")[0]) - 1 for corner in row[1:]] for row in rows if row[:1] == ["f"]])
    for _ in range(subdivisions):
        ends = np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
        keys, index = np.unique(ends @ [len(points), 1], return_inverse=True)
        edges = np.stack(np.divmod(keys, len(points)), axis=1)
        (a, b, c), (ab, bc, ca) = faces.T, (index.reshape(-1, 3) + len(points)).T
        faces = np.stack([a, ab, ca, ab, b, bc, ca, bc, c, ab, bc, ca], axis=1).reshape(-1, 3)
        points = np.vstack([points, points[edges].mean(axis=1)])
    homogeneous = np.c_[points * [1, -1, -1], np.ones(len(points))]
    lens = {"width": 1, "height": 1, "fov": 2 * np.degrees(np.arctan(1 / 2.6)), "near": 0.1, "far": 10}
    turns = 1.0 + np.arange(views) * 2 * np.pi / views
    cameras = [vkkit.Camera.look_at((3 * np.sin(turn), -0.6, 3 * np.cos(turn)), **lens) for turn in turns]
    return np.array([homogeneous @ camera.view_proj.T for camera in cameras], np.float32), faces.astype(np.int32)


def _row(bench: Bench, name: str, scene: tuple[np.ndarray, np.ndarray], side: int, *peer: float) -> None:
    peer_seconds, peer_pixels, required, required_plain = peer
    attributes = np.random.default_rng(0).random((scene[0].shape[1], CHANNELS), np.float32)
    positions, triangles, values = map(vkkit.array, (*scene, attributes))

    def forward(config: dict[str, str] | None = None) -> tuple[vkkit.Raster, vkkit.Array]:
        raster = vkkit.rasterize(positions, triangles, (side, side), config=config)
        return raster, vkkit.interpolate(values, raster)

    outputs, timing = bench.ours(forward)
    raster, image = to_host(outputs)
    covered = int((raster.triangle >= 0).sum())
    assert bench.small or abs(covered / peer_pixels - 1) < 5e-4, f"{name} covers {covered:,} pixels"
    # The NumPy reference is slow, so it checks the last view only.
    last = raster._replace(**{part: getattr(raster, part)[-1] for part in ("triangle", "weights", "depth")})
    arguments = {"positions": scene[0][-1], "triangles": scene[1], "size": (side, side), "depth_range": (0, 1)}
    vkkit.rasterize.verify(last, vkkit.rasterize.reference(**arguments), arguments)
    vkkit.interpolate.verify(image[-1], vkkit.interpolate.reference(attributes, last), {"attributes": attributes})

    graphics_ms = round(bench.replayed(lambda: forward({"variant": "graphics"}))[1] * 1e3, 3)
    stored = "nvdiffrast" if "H100" in bench.device.name else "nvdiffrast on an H100"
    notes = {"covered": covered, "graphics_ms": graphics_ms}
    bench.add(name, timing, stored, peer_seconds, required, by_wall=True, required_plain=required_plain, **notes)


def run(bench: Bench) -> None:
    for subdivisions, views, side, *peer in WORKLOADS:
        if bench.small:
            subdivisions, views, side = min(subdivisions, 2), min(views, 4), side // 8
        name = f"rasterise + interpolate, spot({subdivisions}, {views}), {side}²"
        if bench.wants(name):
            with bench.attempt(name):
                _row(bench, name, spot(subdivisions, views), side, *peer)
