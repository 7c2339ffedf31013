"""How long widgets live. The garbage collector is off: device memory must not wait for it."""

import gc

import pytest
from tuning.toys import X

import vkkit

pytest.importorskip("anywidget")

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from ipywidgets.widgets.widget import _instances

from vkkit.views import widget

SET_UP = """
import numpy as np, vkkit
from vkkit.views import HistogramTables, KeyBits, RadixPasses, ScanTiles, SplitPasses
x = np.arange(300, dtype=np.uint32)
points = np.random.default_rng(0).random((30, 3))
mesh = vkkit.Mesh(points, np.arange(30).reshape(-1, 3))
table = x % 3, x + 1.0, x * 2.0
def traced():
    with vkkit.trace(buffers=True) as trace:
        vkkit.scan(x)
    return trace
def swept(grid):
    explorer = vkkit.tune(vkkit.scan, vkkit.array(x), space={"items": [8]}, samples=1).explore()
    explorer.grid.value = grid
    explorer.start()
    explorer.wait()
    return explorer
"""
WIDGETS = [
    "vkkit.view(mesh, width=32, height=32)",
    "mesh.inspect((16, 16))",
    "traced().explore()",
    "swept('items: 8, 9')",
    "swept('items: none')",
    "vkkit.class_stats(*table).explore(*table)",
    "KeyBits(points)",
    "RadixPasses(x[:4])",
    "SplitPasses(x[:4])",
    "ScanTiles(x)",
    "HistogramTables(x)",
]


@pytest.fixture
def run(tmp_path, monkeypatch, unguarded):
    """Runs a cell, as a kernel would."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(user_ns={})
    shell.display_formatter.ipython_display_formatter.enabled = True

    def run(code, cell=None):
        shell.parent_header = {"metadata": {"cellId": cell}, "content": {"code": code}}
        outcome = shell.run_cell(code, store_history=True, cell_id=cell)
        outcome.raise_error()
        return outcome.result

    run(SET_UP)
    gc.collect()
    gc.disable()
    yield run
    gc.enable()
    widget._on_show.clear()
    shell.restore_sys_module_state()
    shell.clear_instance()


def held():
    vkkit.zeros(1).numpy()  # the queue lets go of what it has finished with
    return vkkit.device().memory().used, len(_instances)


@pytest.mark.parametrize("code", WIDGETS)
def test_running_a_cell_again_frees_its_widget(run, code):
    run(code, "a")
    first = held()
    run(f"shown = {code}\nshown", "a")
    assert held() == first


def test_a_widget_that_was_never_shown_goes_with_its_name(run):
    run("mesh.inspect((16, 16));")
    before = held()
    run("inspector = mesh.inspect((16, 16))")
    assert held() > before
    run("del inspector")
    assert held() == before


def test_a_widget_lives_while_it_is_named_or_on_show(run):
    run("kept = [mesh.inspect((16, 16))]")
    run("kept[0]", "a")
    run("pass", "a")
    run("kept[0].row.value = 3")
    assert run("kept[0].report").startswith("Row 3,")
    run("kept[0]", "a")
    run("kept.pop()", "b")
    shown = held()
    run("pass", "a")
    assert held() == shown
    run("pass", "b")
    assert held() < shown


@pytest.mark.parametrize("progress", [None, False])
def test_progress_in_a_notebook_is_no_widget_and_ends_empty(run, progress):
    run("get_ipython().kernel = None")
    with capture_output() as captured:
        run(f"vkkit.tune(vkkit.scan, x, space={{'items': [8]}}, samples=1, progress={progress});")
    shown = [output.data for output in captured.outputs]
    if progress is None:
        assert {kind for data in shown for kind in data} == {"text/plain", "text/html"}
        assert 'max="1"' in shown[1]["text/html"]
        assert shown[-1] == {"text/plain": ""}
    else:
        assert shown == []


def test_an_explorer_that_leaves_the_page_stops_its_sweep(monkeypatch):
    monkeypatch.setattr("vkkit.tuning.rig.CORES", 1)  # it stops after the configs that are being checked together

    @vkkit.stage(space={"k": [1]}, reference=lambda x: x)
    def copy(x, *, config):
        if config["k"] == 2:
            explorer._script._handle_custom_msg({"hidden": True}, [])
        return x.copy()

    explorer = vkkit.tune(copy, X, samples=1).explore()
    explorer.grid.value = "k: 1, 2, 3"
    explorer.start()
    assert explorer.wait().pending == [{"k": 3}]
