"""The scene that the depth sort and the splat renderer are timed on."""

import functools
import os
from pathlib import Path

import numpy as np

import vkkit


@functools.cache  # the largest take seconds to make, and three groups share them
def plant_field(side: int, coefficients: int = 16) -> tuple[vkkit.Splats, vkkit.Camera]:
    """side x side copies of a phone capture, given random harmonics, and a 1080p camera. 7 gives 5.57M splats.

    The capture is plant.splat by Marcel Padilla (github.com/marcelpadilla/splats, CC BY 4.0).
    """
    if not os.environ.get("VKKIT_SAMPLES"):
        raise FileNotFoundError("Set VKKIT_SAMPLES to a folder that holds splats/plant.splat.")
    plant = vkkit.load_splats(Path(os.environ["VKKIT_SAMPLES"]) / "splats/plant.splat")
    steps = (np.arange(side) - (side - 1) / 2) * 0.8
    offsets = np.array([(x, 0, z) for x in steps for z in steps], np.float32)
    *looks, sh = (np.concatenate([part] * side**2) for part in (plant.scales, plant.quats, plant.opacities, plant.sh))
    if coefficients > 1:
        colors, sh = sh, np.random.default_rng(0).standard_normal((len(sh), coefficients, 3), np.float32)
        sh *= 0.02
        sh[:, :1] = colors
    means = (offsets[:, None] + plant.means).reshape(-1, 3)
    pose = vkkit.Camera.look_at(np.array([-0.55, -0.45, -0.7]) * (0.8 + 0.45 * side)).world_to_camera
    camera = vkkit.Camera(pose, fx=1300, fy=1300, cx=960, cy=540, width=1920, height=1080)
    return vkkit.Splats(means, *looks, sh), camera
