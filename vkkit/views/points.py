"""The path by which released notebooks import these."""

from vkkit.views.lessons.points import KeyBits, order_picture

__all__ = ["KeyBits", "order_picture"]
