"""Pictures and widgets: the only code that imports matplotlib or ipywidgets. See docs/views.md."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads on first use, so importing this needs no Vulkan.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
