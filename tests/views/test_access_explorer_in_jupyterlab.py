import base64

import pytest
from browser import jupyterlab

pytestmark = pytest.mark.browser

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "<img src=none onerror=document.body.remove()></span><b>$a$</b>"
BLANKS = "\n" * 60
CELLS = [
    "%load_ext vkkit\nimport weakref, vkkit",
    f"""%%glsl kernel
layout(local_size_x = 64) in;
layout(binding = 0) buffer X {{ float x[]; }};
layout(binding = 1) buffer Y {{ float y[]; }};
void main() {{
    uint i = gl_GlobalInvocationID.x;
    float value = x[i];  // {MARKUP} {"and so on " * 20}
    barrier();{BLANKS}
    y[8u * i] = value;
}}""",
    "view = vkkit.sanitize(kernel, x=vkkit.zeros(64), y=vkkit.zeros(400), threads=64).explore()\nview",
]


def test_picking_lines_saving_and_running_again(tmp_path):
    with jupyterlab(tmp_path, CELLS) as lab:
        lab.run_all()
        widget = lab.widget(2)
        listing, picked = widget.locator(".vkkit-listing"), widget.locator("[aria-pressed=true]")
        expect(picked).to_contain_text("y[8u * i]")
        listing.scroll_into_view_if_needed()
        expect(picked).to_be_in_viewport()
        expect(widget.locator(".vkkit-finding")).to_contain_text("thread 50 writes y[400]")
        expect(listing).to_contain_text(MARKUP)
        assert listing.locator("img, b").count() == 0

        listing.get_by_text("float value").click()
        lab.until("view.figure.subfigs[0].get_suptitle().startswith('read x')")
        for key in "x", "ArrowUp", "ArrowDown":  # to the notebook, x would mean "cut the cell"
            lab.page.keyboard.press(key)
        lab.until("view.figure.subfigs[0].get_suptitle() == 'barrier'")
        lab.page.keyboard.press("End")
        lab.until("view.line.value == 69")
        expect(picked).to_be_focused()
        lab.run("view.line.value = 7")
        expect(picked).to_contain_text("float value")
        widget.get_by_label("bytes in a line").select_option(label="256")
        expect(listing.locator("button").last).to_contain_text("3.5×")  # 32 threads take 4 lines, and 18 take 3

        lab.command("application:toggle-left-area")
        lab.page.set_viewport_size({"width": 480, "height": 1400})
        lab.until("view.figure.get_figwidth() == 5")
        parts = widget.locator("img, select, .vkkit-listing, .vkkit-finding")
        assert max(parts.evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")) <= 480

        lab.run("open('still.png', 'wb').write(view.still())")
        saved = lab.save()["cells"][2]["outputs"][0]["data"]["image/png"]
        assert base64.b64decode(saved) == (tmp_path / "still.png").read_bytes()

        lab.run("first = weakref.ref(view)")
        lab.run_cell(2)
        lab.until("first() is None")
        lab.widget(2)
        lab.notebook("panel.sessionContext.restartKernel()")
        expect(picked).to_have_attribute("inert", "")
