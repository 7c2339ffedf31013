"""The path by which released notebooks import these."""

from vkkit.views.scenes.splats import errors, outputs, psnr, splats_per_tile, tiles

__all__ = ["errors", "outputs", "psnr", "splats_per_tile", "tiles"]
