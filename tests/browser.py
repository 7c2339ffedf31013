"""Real JupyterLab in headless Chromium.

with jupyterlab(tmp_path, ["import vkkit", "vkkit.device()"]) as lab:
    lab.run_all()
    lab.output(1).screenshot(path="device.png")
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

TIMEOUT_MS = 120_000
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


class Lab:
    """An open notebook. `page` is Playwright's."""

    def __init__(self, page, path):
        self.page, self.path = page, path

    def notebook(self, script, argument=None):
        """Awaits a JavaScript expression that may use `app`, the notebook's `panel` and `argument`."""
        return self.page.evaluate(
            f"""argument => {{
                const app = window.jupyterapp, panel = app.shell.currentWidget;
                const late = new Promise((_, fail) => setTimeout(fail, {TIMEOUT_MS}, "JupyterLab did not answer."));
                return Promise.race([{script}, late]);
            }}""",
            argument,
        )

    def command(self, name, **arguments):
        self.notebook("app.commands.execute(...argument).then(() => null)", [name, arguments])

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def select(self, index):
        self.notebook("panel.content.activeCellIndex = argument", index)

    def run_cell(self, index, times=1):
        """Runs a cell, several times without waiting in between, and waits for the last."""
        self.select(index)
        self.notebook(
            """Promise.allSettled(Array.from({length: argument}, () =>
                app.commands.execute("notebook:run-cell"))).then(() => null)""",
            times,
        )
        self.run("pass")
        self.assert_no_errors()

    def until(self, condition):
        """Waits for a Python expression to be true in the kernel."""
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while True:
            try:
                return self.run(f"assert {condition}, {condition!r}")
            except AssertionError:
                if time.monotonic() > deadline:
                    raise
                self.page.wait_for_timeout(100)

    def open(self, path):
        """Closes the notebook, and opens the one at a path in the same folder."""
        self.notebook("panel.dispose()")
        self.command("docmanager:open", path=path.name)
        self.path = path
        self.wait_for_kernel()

    def run_all(self):
        self.command("notebook:run-all-cells")
        self.assert_no_errors()

    def run(self, code):
        """Runs code in the notebook's kernel, outside any cell, and fails if it raises."""
        request = "panel.sessionContext.session.kernel.requestExecute({code: argument, store_history: false})"
        reply = self.notebook(f"{request}.done.then(reply => reply.content)", code)
        assert reply["status"] == "ok", "\n".join(reply.get("traceback", []))

    def output(self, index):
        """The output area of a code cell."""
        return self.page.locator(".jp-CodeCell").nth(index).locator(".jp-OutputArea").first

    def widget(self, index):
        """The live widget in a code cell, once it has its picture."""
        widget = self.output(index).locator(".vkkit-widget")
        widget.locator("img").evaluate("image => image.decode().catch(() => null)")
        return widget

    def assert_no_errors(self):
        errors = self.page.locator('[data-mime-type="application/vnd.jupyter.stderr"]:has-text("Traceback")')
        assert errors.all_inner_texts() == []

    def save(self):
        """The notebook as JupyterLab stores it."""
        self.command("docmanager:save")
        return json.loads(self.path.read_text("utf-8"))


@contextmanager
def _server(root, private):
    for plugin, values in _SETTINGS.items():
        path = private / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex()
    options = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    options += [f"--IdentityProvider.token={token}", f"--ServerApp.root_dir={root}", "--ServerApp.port_retries=0"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url="]  # nothing may go to the network
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "JUPYTERLAB_SETTINGS_DIR": str(private / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(private / "workspaces"),
        "JUPYTER_RUNTIME_DIR": str(private / "runtime"),
    }
    log = private / "log"
    with log.open("w") as sink:
        server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], env=environment, stderr=sink)
    try:
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while "is running at" not in log.read_text():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}", token
    finally:
        server.terminate()
        server.wait(30)


@contextmanager
def jupyterlab(folder, notebook, height=1400):
    """Opens a list of code cells, written to `folder`; or the notebook at a path, where it is."""
    import nbformat
    from playwright.sync_api import expect, sync_playwright

    path = notebook
    if isinstance(notebook, list):
        path = folder / "test.ipynb"
        cells = [nbformat.v4.new_code_cell(code) for code in notebook]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "The browser tests need chromium on the PATH."
    with _server(path.resolve().parent, folder / "jupyter") as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(viewport={"width": 1400, "height": height})
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"{address}/lab/tree/{path.name}?token={token}")
        expect.set_options(timeout=TIMEOUT_MS)
        lab = Lab(page, path)
        lab.wait_for_kernel()
        yield lab
        browser.close()
