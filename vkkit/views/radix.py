"""The path by which released notebooks import these."""

from vkkit.views.lessons.radix import RadixPasses

__all__ = ["RadixPasses"]
