"""Vulkan pipeline stages to chain, picture and tune in a notebook."""

import lazy_loader

from vkkit.version import __version__ as __version__

# The public names are listed in __init__.pyi. Each loads on first use, so importing vkkit needs no Vulkan.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext vkkit` adds the `%%glsl` cell magic."""
    from vkkit import pictures

    pictures.load_ipython_extension(shell)
