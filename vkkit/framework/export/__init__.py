"""A recording as files that any Vulkan program can replay. docs/export.md describes them."""
