import os
import threading

import pytest
from tuning.toys import X, doubler, made_up, product

import vkkit
from vkkit.tuning import rig, tuner
from vkkit.views.literals import grid_text, parse_grids

pytest.importorskip("anywidget")


def two_variants():
    grid = product(variant=["p"], a=[1, 2], b=[1, 3], c=[1, 5]) + product(variant=["q"], a=[1, 2], d=[1, 2])

    def outcome(config):
        if config["variant"] == "q":
            return "wrong" if config["d"] == 2 else 100.0
        return float(config["a"] * config["b"] * config["c"])

    return made_up(grid, outcome, reason="<script>")


def test_the_menus_steer_the_cells():
    explorer = two_variants().explore()
    assert (explorer.variant.value, explorer.x.value, explorer.y.value, list(explorer.fixed)) == ("p", "a", "b", ["c"])
    assert explorer.cells.values("time").tolist() == [[1, 2], [3, 6]]
    explorer.fixed["c"].value = "5"
    assert explorer.cells.values("time").tolist() == [[5, 10], [15, 30]]
    explorer.x.value = "b"
    assert explorer.cells.values("time").tolist() == [[5, 15], [10, 30]]
    before, explorer.metric.value = explorer.image.value, "copy"
    assert explorer.image.value != before
    assert explorer.figure.axes[0].images[0].get_array()[0, 0] == pytest.approx(100 * 8000 / 5 / 8e9)
    explorer.variant.value = "q"
    assert (explorer.cells.x, explorer.cells.y, explorer.fixed, explorer.error) == ("a", "d", {}, None)
    explorer.pick(1, 2)
    assert [result.status for result in explorer.picked] == ["wrong"]
    assert "&lt;script&gt;" in explorer.details.value
    explorer.close()


def test_the_menus_offer_only_what_goes_together():
    grid = product(variant=["p"], a=[1, 2], b=[1, 2], c=[1, 2]) + product(variant=["q"], d=[1, 2], e=[1, 2], c=[7, 8])
    explorer = made_up(grid, lambda config: 1.0).explore()
    explorer.x.value, explorer.y.value = "a", "b"
    assert explorer.fixed["c"].options == ("best", "1", "2")
    explorer.fixed["c"].value = "2"
    explorer.variant.value = "all"
    explorer.x.value = "d"
    assert "b" not in explorer.y.options
    assert explorer.error is None
    apart = product(variant=["p"], a=[1, 2], b=[1]) + product(variant=["q"], d=[1, 2], e=[1])
    axes = made_up(apart, lambda config: 1.0).heatmap().axes[0]
    assert axes.get_xlabel() == "a"
    assert "p only" in axes.get_title()


def test_a_click_picks_a_cell_and_other_sweeps_are_a_menu_away():
    explorer = two_variants().explore(made_up(product(k=[1, 2]), lambda config: 1.0, "Laptop"))
    assert explorer.picked[0].median == 1
    heat, _, _ = explorer.figure.axes
    x, y = (heat.transData - explorer.figure.transFigure).transform((1.2, 0.7))
    explorer._script._handle_custom_msg({"x": x, "y": y}, [])
    assert [result.config for result in explorer.picked] == product(variant=["p"], a=[2], b=[3], c=[1, 5])
    assert list(explorer.figure.axes[1].lines[-1].get_ydata()) == [6, 6, 6]
    explorer.source.value = 1
    assert (explorer.cells.sweep.device, explorer.cells.x, explorer.cells.y) == ("Laptop", "k", None)
    explorer.start()
    explorer.wait()
    assert "no input" in explorer.message.value


def test_an_edited_grid_is_swept_and_errors_show(tmp_path):
    first = vkkit.tune(doubler(), X, store=tmp_path / "sweep.jsonl")
    explorer = first.explore()
    assert explorer.grid.value == "local_size: 32, 64\nFAULT: 0"
    for text, message in [("nonsense", "one line"), ("local_sise: 1", "Did you mean")]:
        explorer.grid.value = text
        explorer.start_button.click()
        assert explorer.wait() is first
        assert message in explorer.message.value
    explorer.grid.value = "local_size: 32, 64, 65536\nFAULT = [0, 3]"
    explorer.start_button.click()
    second = explorer.wait()
    assert (explorer.error, explorer.start_button.disabled) == (None, False)
    assert [[explorer.cells.status(column, row) for column in range(3)] for row in range(2)] == [
        ["ok", "ok", "unsupported"],
        ["wrong", "wrong", "unsupported"],
    ]
    assert second.results[0].times[:5] == first.results[0].times[:5]
    assert len(vkkit.load_sweep(tmp_path / "sweep.jsonl").results) == 6


def test_the_heatmap_fills_as_it_goes_and_stopping_keeps_it(monkeypatch):
    reached, go_on = threading.Event(), threading.Event()

    @vkkit.stage(space={"k": [1]}, reference=lambda x: x)
    def copy(x, *, config):
        if config["k"] == 4:
            reached.set()
            assert go_on.wait(60)
        return x.copy()

    monkeypatch.setattr(tuner, "MAX_CANDIDATES", 2)
    monkeypatch.setattr(rig, "CORES", 1)
    explorer = vkkit.tune(copy, X).explore()
    explorer.grid.value = "k: 1, 2, 3, 4, 5, 6"
    explorer.start_button.click()
    assert reached.wait(60)
    assert [explorer.cells.status(column, 0) for column in range(6)] == ["ok"] * 3 + ["pending"] * 3
    explorer.stop_button.click()
    go_on.set()
    assert explorer.wait().pending == [{"k": 5}, {"k": 6}]
    explorer.start_button.click()
    assert explorer.wait().pending == []


def test_each_start_makes_as_many_trials_again():
    explorer = vkkit.tune(doubler(), X, space={"local_size": [8, 16, 32, 64, 128]}, trials=2, samples=1).explore()
    for done in (4, 5):
        explorer.start()
        assert len(explorer.wait().results) == done


def test_a_variants_own_grid_can_be_put_in_the_editor():
    explorer = vkkit.tune(vkkit.scan, X, space={"variant": ["lookback"], "items": [8]}).explore()
    explorer.preset.value = "blocks"
    assert parse_grids(explorer.grid.value) == [vkkit.scan.variants["blocks"]]


def test_grids_survive_the_editor():
    grid = {"sort.groups": [1, -2, 0.5], "t": [(8, 8), None, True], "s": ["plain", "8", "a, b", "None", ""]}
    assert parse_grids(grid_text(grid)) == [grid]


def copier(hook=lambda config: None):
    variants = {"p": {"a": [1, 2], "flag": [True]}, "q": {"a": [3], "b": [1, 2]}}

    @vkkit.stage(variants=variants, reference=lambda x: x)
    def copy(x, *, config):
        hook(config)
        return x.copy()

    return copy


def test_the_editor_spells_out_the_sweep_and_no_more():
    explorer = vkkit.tune(copier(), X, samples=1).explore()
    explorer.variant.value = "all"
    assert explorer.grid.value == "variant: p\na: 1, 2\nflag: True\n\nvariant: q\na: 3\nb: 1, 2"
    explorer.grid.value += ", 5"
    explorer.start()
    assert explorer.wait().size == 5


def test_what_was_typed_stays_and_start_goes_on(monkeypatch):
    stop_at = []
    explorer = vkkit.tune(copier(lambda config: config in stop_at and explorer.stop()), X, samples=1).explore()
    monkeypatch.setattr(tuner, "MAX_CANDIDATES", 2)
    monkeypatch.setattr(rig, "CORES", 1)
    explorer.grid.value = typed = "variant = p q\na = 5 6 7"
    stop_at.append({"variant": "q", "a": 5, "b": 1})
    explorer.start()
    measured = [result.config for result in explorer.wait().results]
    assert (len(measured), explorer.grid.value) == (4, typed)

    explorer.start()  # this time it is stopped while it looks up what it has measured
    assert [result.config for result in explorer.wait().results] == measured

    stop_at.clear()
    explorer.variant.value = "q"
    explorer.start()
    assert (len(explorer.wait().results), len(explorer.sweeps), explorer.variant.value) == (6, 2, "q")
    explorer.source.value = 0
    assert explorer.grid.value.startswith("variant: p")
    explorer.source.value = 1
    assert (explorer.grid.value, explorer.error) == (typed, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1, x", "whole number"),
        ("a: 1, 0", "at least 1"),
        ("a: 1.5", "whole number"),
        ("a:", "no values"),
        (" \n", "grid is empty"),
        ("flag: true", "such as True"),
        ("variant: p\nb: 1", "no config key"),
        ("a: 1\nscan.items: 8", "reaches no stage"),
    ],
)
def test_bad_values_are_refused_before_the_sweep(text, message):
    explorer = vkkit.tune(copier(), X, samples=1).explore()
    explorer.grid.value = text
    explorer.start()
    explorer.wait()
    assert message in str(explorer.error)
    assert (len(explorer.sweeps), explorer.grid.value, explorer.start_button.disabled) == (1, text, False)


@pytest.mark.parametrize(("narrow", "columns"), [(True, 8), (False, 16)])
def test_the_cells_numbers_do_not_run_into_each_other(narrow, columns):
    explorer = made_up(product(a=range(columns)), lambda config: 0.02 if config["a"] else 2e-4).explore()
    explorer.receive({"narrow": narrow})
    boxes = [text.get_window_extent() for text in explorer.figure.axes[0].texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * columns


def test_the_menu_tells_sweeps_apart():
    small, large = (made_up(product(a=values, b=[1]), lambda config: 1.0) for values in ([1, 2], [4, 8]))
    assert [label for label, _ in small.explore(large).source.options] == [
        "1. toy(uint32[1000]): 2 configs on Card; a 1, 2",
        "2. toy(uint32[1000]): 2 configs on Card; a 4, 8",
    ]


def test_with_a_timeout_a_crash_is_only_a_failed_cell():
    @vkkit.stage(space={"k": [1]}, reference=lambda x: x, flops=len)
    def copy(x, *, config):
        return os._exit(3) if config["k"] == 2 else x.copy()

    explorer = vkkit.tune(copy, X, samples=1).explore()
    explorer.grid.value, explorer.metric.value = "k: 1, 2", "FLOP/s"
    for explorer.timeout.value in "soon", "60":
        explorer.start()
        explorer.wait()
        assert ("number of seconds" in explorer.message.value) == (explorer.timeout.value == "soon")
    assert [explorer.cells.status(column, 0) for column in range(2)] == ["ok", "failed"]
    assert "exit status 3" in explorer.cells.at(1, 0)[0].reason
    assert (explorer.metric.value, explorer.timeout.value) == ("FLOP/s", "60")
