"""Sweeps as data: their figures, their files and their exports."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python
from tuning.toys import made_up, product

import vkkit

# An example of the first format. It must load for ever: never edit it, but add a file for each later format.
FORMAT_1 = Path(__file__).with_name("format-1.jsonl")


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n").rstrip(),
        lambda data: data + b'{"type":"round","run":"a1","control":0.0005,"times":[[0,0.00',
        lambda data: data + bytes(100),
        lambda data: b'{"type":"swe\n' + data,
        lambda data: data + b'{"type":"a later kind of record","run":"a1"}\n',
        lambda data: data + data,
        lambda data: data.replace(b'"a1"', b'"b2"').replace(b"blur", b"killed")[:-20] + data,
        lambda data: data[:30] + b"\xef\xbb\xbf" + data,
        lambda data: data + data.replace(b'"a1"', b'"b2"').rstrip() + bytes(9) + data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b'"a1"', b'"b2"').replace(b"blur", b"") + b"\xef\xbb\xbf" + data,
    ],
)
def test_the_first_format_loads_however_it_was_saved(tmp_path, resave):
    path = tmp_path / "sweep.jsonl"
    path.write_bytes(resave(FORMAT_1.read_bytes()))
    path.chmod(0o444)
    sweep = vkkit.load_sweep(path)
    assert (sweep.stage, sweep.device, sweep.software, sweep.size) == ("blur", "Example GPU", False, 4)
    assert [(result.status, result.times) for result in sweep.results] == [
        ("ok", [0.004, 0.002, 0.003]),
        ("ok", [0.001, 0.0012]),
        ("wrong", []),
    ]
    assert (sweep.best, sweep.pending) == ({"tile": (16, 8)}, [{"tile": (32, 32)}])
    assert sweep.ranking[0].resolved == {"tile": (16, 8), "unroll": True}


@pytest.mark.parametrize(("old", "new"), [("0.004", "-1"), ("0.004", "NaN"), ('"ok"', '"fine"'), ('"reason"', '"x"')])
def test_a_damaged_record_is_named(tmp_path, old, new):
    path = tmp_path / "sweep.jsonl"
    path.write_text(FORMAT_1.read_text().replace(old, new))
    with pytest.raises(ValueError, match="line 2, is damaged"):
        vkkit.load_sweep(path)


def test_a_line_broken_by_hand_is_not_dropped_in_silence(tmp_path):
    path = tmp_path / "sweep.jsonl"
    path.write_text(FORMAT_1.read_text().replace("0.001]]}", "0.001]],}"))
    with pytest.warns(UserWarning, match="line 5"):
        assert vkkit.load_sweep(path).results[1].times == [0.0012]
    path.write_text(FORMAT_1.read_text().replace('"a1","number":0', '"b2","number":0'))
    with pytest.warns(UserWarning, match="line 2, builds on"):
        vkkit.load_sweep(path)


@pytest.mark.parametrize("line", [1, 2, 3, 6, 7, 8])
def test_a_broken_line_costs_only_what_it_held(tmp_path, line):
    lines = (FORMAT_1.read_text() + FORMAT_1.read_text().replace('"a1"', '"b2"')).splitlines()
    lines[line] = lines[line][:30]
    path = tmp_path / "sweep.jsonl"
    path.write_text("\n".join(lines))
    with pytest.warns(UserWarning, match="left out"):
        whole = vkkit.load_sweep(path, -1 if line < 6 else 0)
    assert [result.times for result in whole.results] == [[0.004, 0.002, 0.003], [0.001, 0.0012], []]


def test_files_joined_with_no_line_end_between_them_lose_nothing(tmp_path):
    path = tmp_path / "joined.jsonl"
    path.write_text(FORMAT_1.read_text().rstrip() + FORMAT_1.read_text().replace('"a1"', '"b2"'))
    assert vkkit.load_sweep(path, 0).table()[:2] == vkkit.load_sweep(path, 1).table()[:2]


def test_empty_and_missing_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        vkkit.load_sweep(tmp_path / "none")
    (tmp_path / "empty").touch()
    with pytest.raises(ValueError, match="holds 0 sweeps"):
        vkkit.load_sweep(tmp_path / "empty")


def test_loading_drawing_and_exporting_need_no_vulkan():
    run_python(f"""
import importlib.util, sys
sys.modules["vulkan"] = None
import vkkit
sweep = vkkit.load_sweep({str(FORMAT_1)!r})
sweep.heatmap(), sweep.compare(sweep), sweep.table(), sweep.to_t4(), sweep._repr_html_()
if importlib.util.find_spec("anywidget"):
    sweep.explore()
assert "vkkit.runtime" not in sys.modules
""")


def test_another_devices_sweep_cannot_be_applied():
    with pytest.raises(ValueError, match="Example GPU"):
        vkkit.load_sweep(FORMAT_1).apply()
    assert vkkit.tuned() == []


def test_ties_follow_the_noise():
    times = [[1.0] * 9, [1.005] * 9, [1.05] * 9, list(np.linspace(0.85, 1.25, 9)), list(np.linspace(1.8, 2.2, 9))]
    times.append([3.0, 3.0, 4.0, 8.0, 13.0, 20.0, 33.0])  # very noisy, but never as fast
    sweep = made_up(product(k=range(6)), lambda config: times[config["k"]])
    assert [result.config["k"] for result in sweep.ties] == [0, 1, 3]
    assert sweep.results[4].spread == pytest.approx(0.2)


def test_drift_is_reported():
    sweep = made_up(product(k=[1]), lambda config: [1.0] * 20)
    assert "varied" not in repr(sweep)
    sweep.results[0].controls[10:] = [1.2] * 10
    assert sweep.drift == pytest.approx(0.2 / 1.1)
    assert "varied" in repr(sweep)


def test_exports(tmp_path):
    pandas = pytest.importorskip("pandas")
    outcomes = [2e-6, "wrong", "unsupported", "failed"]
    sweep = made_up(product(k=range(4), status=["mine"]), lambda config: outcomes[config["k"]])
    frame = pandas.DataFrame(sweep.table())
    assert list(frame["status"]) == ["ok", *outcomes[1:]]
    assert set(frame["config.status"]) == {"mine"}
    assert list(frame.loc[0, ["median", "items_per_s", "gb_per_s", "copy_share"]]) == pytest.approx([2e-6, 5e8, 4, 0.5])

    sweep.to_t4(tmp_path / "t4.json")
    results = json.loads((tmp_path / "t4.json").read_text())["results"]
    assert [(one["invalidity"], one["correctness"]) for one in results] == [
        ("correct", 1),
        ("correctness", 0),
        ("constraints", 0),
        ("runtime", 0),
    ]
    assert results[0]["times"]["runtimes"] == [0.002] * 3
    assert results[0]["configuration"] == {"k": 0, "status": "mine"}
