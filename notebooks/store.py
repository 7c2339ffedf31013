"""Runs notebooks on this machine's device, and stores their outputs in place.

    python notebooks/store.py [NOTEBOOK ...]

With no arguments it runs them all. It needs nbclient and ipykernel, but no Jupyter server. A notebook in which a
cell fails is left as it was; the rest of its cells still run, so that one try shows every error.
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbclient
import nbformat
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

FOLDER = Path(__file__).resolve().parent
WIDGET = "application/vnd.jupyter.widget-view+json"
_SECONDS_FOR_A_CELL = 300


def run(notebook: NotebookNode, folder: Path = FOLDER) -> list[str]:
    """Runs every cell in `folder`, on this checkout and its shipped defaults. Returns what went wrong."""
    paths = [FOLDER.parent, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    client = nbclient.NotebookClient(
        notebook,
        timeout=_SECONDS_FOR_A_CELL,
        allow_errors=True,
        coalesce_streams=True,
        record_timing=False,
        store_widget_state=False,
    )
    with tempfile.TemporaryDirectory() as settings:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths)),
            "VKKIT_CONFIG_DIR": settings,
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # with any other, pyplot's figures are lost
        }
        try:
            client.execute(cwd=str(folder), env=environment)
        except (CellTimeoutError, DeadKernelError) as error:
            return [f"{type(error).__name__}: {error}"]
    tracebacks = ["\n".join(output.traceback) for output in _outputs(notebook) if output.output_type == "error"]
    return [re.sub(r"\x1b\[[\d;]*m", "", text) for text in tracebacks]  # without their colours


def tidy(notebook: NotebookNode) -> list[str]:
    """Takes out what belongs to one run or one machine. Returns the warnings, which name paths."""
    warnings = [output.text for output in _outputs(notebook) if output.get("name") == "stderr"]
    notebook.metadata.pop("widgets", None)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if _is_worth_keeping(output)]
    for output in _outputs(notebook):
        output.get("data", {}).pop(WIDGET, None)  # its model ends with the kernel, and its picture stays
    return warnings


def _outputs(notebook: NotebookNode) -> list[NotebookNode]:
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def _is_worth_keeping(output: NotebookNode) -> bool:
    """Progress bars go to stderr, or are widgets with no picture."""
    data = output.get("data", {})
    return output.get("name") != "stderr" and (WIDGET not in data or any(kind.startswith("image/") for kind in data))


def main(paths: list[Path]) -> int:
    failed = []
    for path in paths:
        notebook, start = nbformat.read(path, 4), time.perf_counter()
        errors = run(notebook, path.resolve().parent)
        for text in tidy(notebook) + errors:
            print(text.rstrip())
        if errors:
            failed.append(path.name)
        else:
            nbformat.write(notebook, path)
        print(f"{path.name}: {'FAILED' if errors else 'stored'} in {time.perf_counter() - start:.1f} s", flush=True)
    if failed:
        print("Not stored:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]] or sorted(FOLDER.glob("*.ipynb"))))
