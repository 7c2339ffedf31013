"""Cameras, splats and meshes, and their loaders."""
