"""The one way up to the views, for methods that return a picture. A view is imported when it is first asked for."""

import importlib
from typing import Any

_HOMES = {
    "accesses.explorer": ["AccessExplorer"],
    "lessons.class_stats": ["OutlierExplorer", "overview"],
    "lessons.matmul": ["packing"],
    "magic": ["load_ipython_extension"],
    "scenes.inspector": ["MeshInspector"],
    "trace": ["TraceExplorer", "timeline"],
    "tuning.comparison": ["portability", "scaling", "winners"],
    "tuning.difference": ["difference"],
    "tuning.explorer": ["Explorer"],
    "tuning.heatmap": ["Cells", "heatmap"],
    "tuning.progress": ["NotebookBar"],
    "tuning.roofline": ["roofline"],
    "tuning.tables": ["report_html", "sweep_html"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"vkkit.views.{module}"), name)
    raise AttributeError(name)
