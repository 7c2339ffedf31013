import pytest
from browser import jupyterlab

pytestmark = pytest.mark.browser

VIEWS = {  # a control's place among the sliders or its option in a menu, and what must follow from changing it
    "HistogramTables({'a': x, '<b>b</b>': -x}, 8)": (
        "<b>b</b>",
        "np.array_equal(view.counts, np.histogram(-x, 8, view.range.value)[0])",
    ),
    "ScanTiles(x)": ("fallback", "view.recomputed.any()"),
    "SplitPasses(x[:16])": (0, "view.figure.axes[0].get_title().startswith('Bit 1')"),
    "RadixPasses(x[:30])": (0, "view.figure.get_suptitle().startswith('Pass 2')"),
    "KeyBits(x.reshape(-1, 3), far=1e4)": (0, "view.figure.axes[0].get_title().startswith('16 bits')"),
}


def test_the_lessons_follow_their_controls_on_a_narrow_page(tmp_path):
    setup = "import numpy as np, vkkit\nx = np.random.default_rng(0).integers(0, 64, 1500)\nviews = []"
    cells = [setup, *(f"views.append(vkkit.views.{call})\nviews[-1]" for call in VIEWS)]
    with jupyterlab(tmp_path, cells) as lab:
        lab.command("application:toggle-left-area")
        lab.page.set_viewport_size({"width": 480, "height": 1400})
        lab.run_all()
        for index, (change, outcome) in enumerate(VIEWS.values()):
            widget = lab.widget(index + 1)
            widget.scroll_into_view_if_needed()
            lab.run(f"view = views[{index}]")
            lab.until("view.figure.get_figwidth() == 5")
            if isinstance(change, str):
                widget.locator("select").filter(has_text=change).select_option(label=change)
            else:
                widget.locator(".noUi-handle").nth(change).press("ArrowRight")
            lab.until(outcome)
            parts = widget.locator("img, select, .widget-readout")
            assert max(parts.evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")) <= 480
