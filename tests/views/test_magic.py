import numpy as np
import pytest
from tuning.toys import DOUBLE, X

import vkkit

ipython = pytest.importorskip("IPython.core.interactiveshell")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = ipython.InteractiveShell(user_ns={})
    shell.run_line_magic("load_ext", "vkkit")
    yield shell
    shell.restore_sys_module_state()


@pytest.mark.parametrize(("options", "extra"), [("", 0), ("FAULT=3 local_size=32 --checked", 1)])
def test_a_cell_becomes_a_kernel(shell, options, extra):
    shell.run_cell_magic("glsl", f"twice {options}", '#include "lib/core.glsl"' + DOUBLE)
    y = vkkit.empty(len(X), np.uint32)
    shell.user_ns["twice"](src=X, dst=y, n=len(X), factor=2, threads=len(X))
    np.testing.assert_array_equal(y, 2 * X + extra * (X >= 100))


def test_an_error_names_the_cells_line_and_nothing_else(shell, capsys):
    outcome = shell.run_cell("%%glsl broken\nlayout(local_size_x = 1) in;\nvoid main() { oops; }")
    assert isinstance(outcome.error_in_exec, vkkit.CompileError)
    shown = capsys.readouterr().out
    assert "broken:3" in shown
    assert "Traceback" not in shown


@pytest.mark.parametrize("line", ["", "2x", "class", "name local_size"])
def test_a_bad_first_line(shell, line):
    with pytest.raises(ipython.UsageError):
        shell.run_cell_magic("glsl", line, DOUBLE)
