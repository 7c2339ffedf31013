"""Devices, arrays, kernels and recordings: the only code that talks to Vulkan."""
