# The development environment. `make env` builds it in .conda/ and installs vkkit into it.
name: vkkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - libvulkan-loader
  - shaderc
  - vulkan-validation-layers
  - mesa-lavapipe  # the built-in software device, so that no GPU is needed
  # For tests/export/replay.c, which replays exported pipelines. It is built with the system's C compiler.
  - jansson
  - libvulkan-headers
