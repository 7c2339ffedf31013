"""Vulkan's objects: the instance, devices, the queue, memory, images and pipelines."""
