"""Radix sorts, and the depth sort."""
