"""The renderer of Gaussian splats."""
