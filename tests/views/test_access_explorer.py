"""The explorer of a sanitizer's report, driven from Python."""

import gc
import io
import weakref

import numpy as np
import pytest
from compiling import glslc

import vkkit

pytest.importorskip("anywidget")

from ipywidgets.widgets.widget import _instances
from PIL import Image

FAULTY = """layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
shared float tile[64];
void main() {  // <b>$a^$</b> 転置
    uint t = gl_LocalInvocationIndex, i = gl_WorkGroupID.y * 64u + t;
    tile[t] = x[i];
    float other = tile[63u - t];
    barrier();
    y[32u * i] = other;
}"""


def faulty(kernel=None, length=120):
    x, y = vkkit.zeros(length), vkkit.zeros(4096)
    return vkkit.sanitize(kernel or vkkit.kernel(FAULTY, name="faulty"), x=x, y=y, groups=(1, 2))


def simple(body, size=64, groups=1, length=4096):
    source = f"layout(local_size_x = {size}) in;\nlayout(binding = 0) buffer X {{ uint x[]; }};\n"
    kernel = vkkit.kernel(f"{source}void main() {{ uint i = gl_GlobalInvocationID.x;\n{body}\n}}")
    return vkkit.sanitize(kernel, x=vkkit.zeros(length, np.uint32), groups=groups)


def marks(view, label):
    """The byte and the thread of each mark of one kind."""
    assert view.error is None
    lines = [line for axes in view.figure.axes for line in axes.lines if line.get_label() == label]
    return sorted((int(x), int(y)) for line in lines for x, y in line.get_xydata())


def titles(view):
    assert view.error is None
    return [part.get_suptitle() for part in view.figure.subfigs]


def counted(view):
    return {row["number"]: (row["count"], row["cost"]) for row in view.line.rows if row["count"]}


@pytest.mark.subgroups
def test_the_source_has_its_counts_and_findings_and_the_plots_their_culprits():
    report = faulty()
    view = report.explore()
    assert [row["text"] for row in view.line.rows] == FAULTY.splitlines()
    assert counted(view) == {7: ("256", "1×"), 8: ("128", "1×"), 9: ("128", ""), 10: ("128", "32×")}
    kinds = {row["number"]: [text.partition(":")[0] for text in row["findings"]] for row in view.line.rows}
    assert {line: found for line, found in kinds.items() if found} == {7: ["out of bounds", "race"], 8: ["race"]}
    assert "model" in view.figure.get_suptitle()

    (race,) = [one for one in report.findings if one.kind == "race"]
    pair = sorted((4 * race.index, x + 8 * y) for x, y in race.threads)
    assert view.line.value == 8
    assert marks(view, "two threads that race") == pair
    view.line.value = 7
    assert view.workgroup.label == "(0, 1)"
    assert marks(view, "out of bounds") == [(4 * i, i - 64) for i in range(120, 128)]
    view.workgroup.value = 0
    assert marks(view, "out of bounds") == []
    assert marks(view, "two threads that race") == pair
    view.line.value = 9
    assert titles(view) == ["barrier"]


def test_the_costs_follow_the_model_with_one_drawing_for_each_change(monkeypatch):
    view, drawn = faulty().explore(), []
    draw = type(view).draw
    monkeypatch.setattr(type(view), "draw", lambda self: drawn.append(1) or draw(self))
    view.line.value = 10
    assert titles(view) == ["write y (device memory): 32 transactions a request, against 1 at best"]
    view.lanes.value = 16
    view.line_bytes.value = 32
    assert (len(drawn), view.line.value, counted(view)[10]) == (3, 10, ("128", "8×"))
    _, bars, request = view.figure.axes
    assert [[bar.get_width() for bar in each] for each in bars.containers[-2:]] == [[2] * 4, [14] * 4]
    assert np.array_equal(request.images[0].get_array(), np.tile(np.arange(32) < 4, (16, 1)))
    assert marks(view, "the costliest request") == [(128 * t, t) for t in range(16)]

    with pytest.raises(ValueError, match=r"Line 2 has no access.*\[7, 8, 9, 10\]"):
        view.line.value = 2
    assert view.line.value == 10


def test_dispatches_and_files_can_be_chosen(tmp_path):
    (tmp_path / "put.glsl").write_text("void put(uint i) {\n    x[i] = i;\n}\n")
    head = "layout(local_size_x = 32) in;\nlayout(binding = 0) buffer X { uint x[]; };\n"
    main = '#include "put.glsl"\nvoid main() { put(gl_GlobalInvocationID.x + 1u + x[0]); }'
    (tmp_path / "main.comp").write_text(head + main)
    kernel = vkkit.kernel(tmp_path / "main.comp")

    def both(x):
        vkkit.scan(x)
        kernel(x=x, groups=1)

    report = vkkit.sanitize(both, vkkit.zeros(32, np.uint32))
    view = report.explore()
    assert view.dispatch.label == f"{len(report.runs) - 1}: {kernel.name}, 1 finding"
    assert (view.file.value, view.line.value, len(view.file.options)) == ("put.glsl", 2, 2)
    view.file.value = next(file for file in view.file.options if file != "put.glsl")
    assert titles(view) == ["read x (device memory): 1 transaction a request, the least possible"]
    view.dispatch.value = 0
    assert "put.glsl" not in view.file.options
    assert titles(view)


def test_a_shader_with_no_lines_lists_its_accesses():
    view = faulty(vkkit.kernel(glslc("#version 460\n" + FAULTY))).explore()
    rows = {row["text"]: row for row in view.line.rows}
    assert rows.keys() == {"read x", "write tile", "read tile", "barrier", "write y"}
    assert (rows["write y"]["count"], rows["write y"]["cost"]) == ("128", "32×")
    assert [text for text, row in rows.items() if row["findings"]] == ["read x", "read tile"]
    assert len(marks(view, "two threads that race")) == 2
    view.line.value = rows["read x"]["number"]
    assert len(marks(view, "out of bounds")) == 8


def test_wild_indices_leave_the_scale_to_the_others():
    view = simple("x[i == 5u ? 100000000u : i - 1u] = i;").explore()
    assert marks(view, "out of bounds") == [(-4, 0)]
    ((edge, thread),) = marks(view, "out of bounds, off the scale")
    assert (thread, 4 * 62 < edge < 300) == (5, True)
    assert len(marks(simple("x[5000u + i] = i;").explore(), "out of bounds")) == 64


def test_what_has_no_picture_says_so():
    (text,) = simple("").explore().figure.axes[0].texts
    assert "touched no buffer" in text.get_text()
    late = simple("x[i] = i;\nif (gl_WorkGroupID.x == 1999u) x[i] += 1u;", groups=2000, length=128_000).explore()
    late.line.value = 5
    assert "Only later workgroups" in late.figure.axes[0].texts[0].get_text()


def test_a_finding_in_a_late_workgroup_is_drawn():
    view = simple("x[i] = i;\nif (i == 127999u) x[0] = i;", groups=2000, length=128_000).explore()
    assert (view.line.value, view.workgroup.value) == (5, 1999)
    assert marks(view, "two threads that race")
    assert view.line.rows[3]["findings"] == ["race: the other access to x is on line 5."]


def test_a_long_loop_is_drawn_with_few_marks():
    view = simple("for (uint k = i; k < 200000u; k += 4u) x[k] = k;", size=4, length=200_000).explore()
    assert counted(view) == {4: ("200,000", "1×")}
    assert 1000 < len(marks(view, "an access")) < 5000


def test_the_saved_picture_has_the_source_on_top():
    view = faulty().explore()
    live, saved = (np.array(Image.open(io.BytesIO(png)).convert("RGB")) for png in (view.image.value, view.still()))
    assert np.array_equal(saved[-len(live) :], live)
    assert saved[: -len(live)].min() < 50


def test_it_goes_with_its_last_name_and_keeps_no_result(unguarded):
    gc.collect()
    gc.disable()
    try:
        before, report = len(_instances), faulty()
        view = report.explore()
        view.line.value = 7
        gone = weakref.ref(report)
        del report
        assert gone() is None
        del view
        assert len(_instances) == before
    finally:
        gc.enable()
