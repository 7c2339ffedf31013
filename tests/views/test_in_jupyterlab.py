"""The widgets as a user meets them. One notebook serves all of these tests, and each runs the cells that it needs."""

import base64
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
expect = pytest.importorskip("playwright.sync_api").expect

GARDEN = Path(__file__).parents[2] / "data/garden.splat"
CELLS = [
    f"""import gc, os, time, numpy as np, vkkit
splats = vkkit.load_splats({str(GARDEN)!r})[:2000]
mesh = vkkit.Mesh([[-1, -1, 0], [1, -1, 0], [-1, 1, 0], [1, 1, 0]], [[0, 1, 2], [2, 1, 3]], uvs=np.eye(4, 2))
table = [0] * 4, [10.0] * 4, [11.0, 12.0, 22.0, 9.0]
x = np.arange(1000, dtype=np.uint32)

import vkkit.tuning.rig
vkkit.tuning.rig.CORES = 1  # so that Stop leaves the same cells on any machine

def pause():
    while os.path.exists("paused"):
        time.sleep(0.02)

@vkkit.stage(variants={{"p": {{"a": [1, 2]}}, "q": {{"a": [1], "b": [1, 2]}}}}, reference=lambda x: x)
def copy(x, *, config):
    if config["a"] == 4:
        pause()
    return x.copy()

def used():
    vkkit.zeros(1).numpy()
    return vkkit.device().memory().used""",
    "viewer = vkkit.view(splats, width=480, height=240)\nviewer",
    "mesh.inspect((9, 9))",
    "explorer = vkkit.tune(copy, x, samples=1).explore()\nexplorer",
    "with vkkit.trace(buffers=True) as trace:\n    vkkit.compact(x, x % 300 == 0)\ntrace.explore()",
    "outliers = vkkit.class_stats(*table).explore(*table)\noutliers",
]
WIDGETS = VIEWER, INSPECTOR, EXPLORER, TRACE, OUTLIERS = range(1, len(CELLS))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    from browser import jupyterlab

    with jupyterlab(tmp_path_factory.mktemp("lab"), CELLS) as lab:
        lab.run_cell(0)
        yield lab


def fresh(lab, index):
    lab.run_cell(index)
    return lab.widget(index)


@contextmanager
def paused(lab):
    """Holds up the notebook's `pause()`. A file does it, since a kernel that is held up may not answer."""
    (flag := lab.path.with_name("paused")).touch()
    try:
        yield
    finally:
        flag.unlink()


def drag(lab, image, pixels, steps=1):
    image.hover(position={"x": 100, "y": 100})
    box = image.bounding_box()
    lab.page.mouse.down()
    lab.page.mouse.move(box["x"] + 100 + pixels, box["y"] + 100, steps=steps)
    lab.page.mouse.up()


def click(image, x, y):
    box = image.bounding_box()
    image.click(position={"x": x * box["width"], "y": y * box["height"]})


def test_the_viewer_follows_gestures_and_skips_frames(lab):
    widget = fresh(lab, VIEWER)
    image = widget.locator("img")
    first = image.get_attribute("src")
    lab.run("home, draw = viewer.camera, viewer._renderer.draw")
    lab.run("viewer._renderer.draw = lambda camera: pause() or draw(camera)")
    with paused(lab):
        drag(lab, image, 120, steps=20)
    lab.until("abs(viewer._pose.azimuth - (30 - 90)) < 1")
    lab.run("assert viewer.frames == 3; del viewer._renderer.draw, draw")
    expect(image).not_to_have_attribute("src", first)

    box = image.bounding_box()
    lab.page.mouse.wheel(0, -500)
    lab.until("abs(viewer._pose.zoom - 2) < 0.01")
    assert image.bounding_box() == box  # the page did not scroll
    lab.page.keyboard.press("ArrowDown")
    lab.until("abs(viewer._pose.elevation - 29) < 0.01")
    image.dblclick()
    lab.until("(viewer.camera.view_proj == home.view_proj).all()")


def test_bare_keys_go_to_the_control(lab):
    fresh(lab, VIEWER).locator("select").press_sequentially("+x")
    lab.until("viewer._pose.up == '+x'")
    fresh(lab, EXPLORER).get_by_label("metric").press_sequentially("it")
    lab.until("explorer.metric.value == 'items/s'")
    handle = fresh(lab, INSPECTOR).get_by_role("slider").first
    handle.press_sequentially("xdd")
    handle.press("ArrowUp")
    expect(lab.widget(INSPECTOR).locator(".widget-readout").first).to_have_text("31")
    expect(lab.page.locator(".jp-CodeCell")).to_have_count(len(CELLS))


@pytest.mark.parametrize("index", [VIEWER, EXPLORER])
def test_the_notebooks_shortcuts_work_inside_a_widget(lab, index):
    def enter():
        if index == VIEWER:
            drag(lab, lab.widget(index).locator("img"), 0)
        else:
            lab.widget(index).locator("textarea").click()

    lab.run_cell(index)
    lab.select(0)
    enter()
    with lab.page.expect_request(lambda request: request.method == "PUT" and "api/contents" in request.url):
        lab.page.keyboard.press("Control+s")
    lab.page.keyboard.press("Escape")
    cell = lab.page.locator(".jp-CodeCell").nth(index)
    expect(cell).to_be_focused()
    prompt = cell.locator(".jp-InputPrompt")
    before = prompt.inner_text()
    enter()
    lab.page.keyboard.press("Shift+Enter")
    expect(prompt).to_have_text(re.compile(rf"^(?!{re.escape(before)})\[\d+\]"))


def test_a_click_chooses_the_pixel(lab):
    widget = fresh(lab, INSPECTOR)
    expect(widget).to_contain_text("Row 4, column 4")
    click(widget.locator("img"), 0.09, 0.08)
    expect(widget).to_contain_text("Row 0, column 1: background")


def test_start_stop_and_start_again(lab):
    widget = fresh(lab, EXPLORER)
    editor, start, stop = widget.locator("textarea"), *(widget.get_by_role("button", name=n) for n in ("Start", "Stop"))
    editor.fill("<b>bold</b>")
    start.click()
    expect(widget).to_contain_text("got '<b>bold</b>'")

    editor.fill(typed := "variant: p, q\na: 1, 2, 3, 4, 5")
    place = stop.bounding_box()
    with paused(lab):
        start.click()
        expect(widget).to_contain_text("checking variant=p, a=4")
        assert stop.bounding_box() == place
        stop.click()
        lab.until("explorer._editor._stopping")
    expect(widget).to_contain_text("10 configs: 4 ok, 6 pending")
    widget.get_by_label("variant").select_option("all")
    lab.until("explorer.cells.fixed == {}")
    start.click()
    expect(widget).to_contain_text("10 configs: 10 ok")
    expect(start).to_be_enabled()
    expect(editor).to_have_value(typed)
    click(widget.locator("img"), 0.08, 0.45)
    expect(widget).to_contain_text("Picked a=1")


def test_memory_stays_level_and_goes_with_the_output(lab):
    for index in VIEWER, INSPECTOR:
        fresh(lab, index)
    lab.run("gc.collect(); gc.disable(); before = used()")
    for index in VIEWER, INSPECTOR:
        lab.run_cell(index, times=3)
        lab.widget(index)
    lab.run("assert used() == before, (used(), before)")
    for index in VIEWER, INSPECTOR:
        lab.run("before = used()")
        lab.select(index)
        lab.command("notebook:clear-cell-output")
        lab.until("used() < before")
    lab.run("gc.enable()")


def test_everything_fits_a_narrow_window(lab):
    lab.run_all()
    lab.command("application:toggle-left-area")
    lab.page.set_viewport_size({"width": 480, "height": 1400})
    try:
        for index in WIDGETS:
            widget = lab.widget(index)
            expect(widget.locator("img")).to_have_js_property("naturalWidth", 480 if index == VIEWER else 500)
            parts = widget.locator("img, select, button, textarea, .widget-readout, .widget-html").locator(
                "visible=true"
            )
            edge = widget.evaluate("root => root.getBoundingClientRect().right")
            assert (
                max(parts.evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")) <= edge + 1 <= 480
            )
        for button in lab.widget(EXPLORER).get_by_role("button").all():
            assert button.evaluate("button => button.scrollWidth <= button.clientWidth")
        table = lab.widget(INSPECTOR).locator("pre")
        assert table.evaluate("pre => Math.round(pre.clientHeight / parseFloat(getComputedStyle(pre).lineHeight))") == 5
    finally:
        lab.page.set_viewport_size({"width": 1400, "height": 1400})


def assert_pictures_only(lab):
    for index in WIDGETS:
        expect(lab.output(index).locator("img:visible")).to_have_count(1)
        expect(lab.output(index)).to_have_text(re.compile(r"This is a saved picture[^\n]*\s*$"), use_inner_text=True)
        expect(lab.output(index)).not_to_contain_text(re.compile("widget|render", re.I), use_inner_text=True)


def test_a_saved_notebook_shows_the_last_pictures(lab, tmp_path):
    """It ends the kernel, so it comes after the tests that need one."""
    lab.run_all()
    stills = [lab.output(index).locator(".jp-RenderedImage img") for index in (VIEWER, OUTLIERS)]
    before = [still.get_attribute("src") for still in stills]
    drag(lab, lab.widget(VIEWER).locator("img"), 60)
    readout = lab.widget(OUTLIERS).locator(".widget-readout")
    readout.fill("0.5")
    readout.press("Enter")
    for still, source in zip(stills, before, strict=True):
        expect(still).not_to_have_attribute("src", source)
        expect(still).to_be_hidden()
    lab.run("assert outliers.outliers.mark.numpy().tolist() == [0, 0, 1, 0]")
    lab.run(f"open({str(tmp_path / 'last.png')!r}, 'wb').write(outliers.image.value)")
    saved = lab.save()
    assert (
        base64.b64decode(saved["cells"][OUTLIERS]["outputs"][0]["data"]["image/png"])
        == (tmp_path / "last.png").read_bytes()
    )

    expect(lab.page.get_by_text("kernel is gone").locator("visible=true")).to_have_count(0)
    lab.notebook("panel.sessionContext.shutdown()")
    expect(lab.page.get_by_text("kernel is gone").locator("visible=true")).to_have_count(len(WIDGETS))
    lab.open(lab.path)
    assert lab.notebook("panel.content.widgets[1].model.trusted")
    assert_pictures_only(lab)


def test_a_notebook_that_was_run_with_no_browser_shows_its_pictures(lab):
    notebook = nbformat.read(lab.path, 4)
    nbclient.execute(notebook, store_widget_state=False)
    nbformat.write(notebook, path := lab.path.with_name("headless.ipynb"))
    lab.open(path)
    assert not lab.notebook("panel.content.widgets[1].model.trusted")
    assert_pictures_only(lab)
    lab.notebook("panel.content.widgets.forEach(cell => (cell.model.trusted = true))")
    expect(lab.page.get_by_text("model not found")).to_have_count(len(WIDGETS))  # which the note's style hides
    assert_pictures_only(lab)


def test_a_restart_is_noticed(lab):
    lab.run_cell(0)
    widget = fresh(lab, INSPECTOR)
    lab.notebook("panel.sessionContext.restartKernel()")
    expect(widget.get_by_text("kernel is gone")).to_be_visible()
    expect(widget.locator(".widget-slider").first).to_have_js_property("inert", True)
