"""Pictures of what the splat renderer made, and of the work that it took."""

from vkkit.views.scenes.splats import errors, outputs, psnr, splats_per_tile, tiles

__all__ = ["errors", "outputs", "psnr", "splats_per_tile", "tiles"]
