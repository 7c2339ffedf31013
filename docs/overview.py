"""Draws overview.png, the README's picture: `python docs/overview.py`."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import vkkit
from vkkit.views import order_picture
from vkkit.views.style import as_bytes, png

ROOT = Path(__file__).parents[1]
HEIGHT = 400

splats = vkkit.load_splats(ROOT / "data/garden.splat")
sharp, coarse = (vkkit.Camera.frame(splats.means, zoom=1.05, width=side, height=side) for side in (2 * HEIGHT, 300))
order = order_picture(splats.means, coarse, vkkit.depth_sort(splats.means, coarse.view_proj).indices, "Depth order")
order.set_size_inches(4.6, 4)
heatmap = vkkit.load_sweep(ROOT / "data/sweeps/sort.jsonl").heatmap("local_size", "groups", digit_bits=8)
heatmap.set_size_inches(5.4, 4)

render = Image.fromarray(as_bytes(vkkit.render_splats(splats, sharp, (1, 1, 1)).color.numpy())).reduce(2)
panels = [render, *(Image.open(io.BytesIO(png(figure))).convert("RGB") for figure in (order, heatmap))]
Image.fromarray(np.hstack(panels)).save(ROOT / "docs/overview.png", optimize=True)
