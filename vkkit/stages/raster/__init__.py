"""Rasterising, interpolating and texturing."""
