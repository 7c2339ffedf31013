import functools

import numpy as np
import pytest
from tuning.toys import DOUBLE, OFF_BY_ONE, UNCOMPILED, UNWRITTEN, X, doubler

import vkkit


def test_measure_reports_samples_and_rates(device):
    found = vkkit.measure(doubler(), X, config={"local_size": 64}, samples=4)
    assert (found.status, len(found.times), found.items, found.bytes) == ("ok", 4, 1000, 8000)
    assert found.median == np.median(found.times) > 0
    assert found.metric("GB/s") == pytest.approx(8000 / found.median / 1e9)
    assert ("software" in repr(found)) == device.software


def test_measure_refuses_to_time_a_wrong_answer():
    with pytest.raises(AssertionError, match=r"result\[100\]"):
        vkkit.measure(doubler(), X, config={"FAULT": OFF_BY_ONE})


def test_measure_takes_kernels_functions_and_recordings():
    kernel, x, y = vkkit.kernel(DOUBLE), vkkit.array(X), vkkit.zeros(len(X), np.uint32)
    with vkkit.record() as pipeline:
        vkkit.scan(x)
    for found in [
        vkkit.measure(kernel, src=x, dst=y, n=1000, factor=2, threads=1000, config={"local_size": 32}),
        vkkit.measure(lambda x: vkkit.scan(x.copy()), X),
        vkkit.measure(pipeline),
    ]:
        assert found.median > 0
        assert "unchecked" in repr(found)
    assert not y.numpy().any()
    with pytest.raises(TypeError, match="can be timed"):
        vkkit.measure("sort", X)


@pytest.mark.parametrize("source", [X, lambda n: X[:n], lambda n: (X[:n],)])
def test_compare_over_sizes_goes_on_past_a_wrong_entry(source):
    stage = doubler()
    entries = {
        "a": stage,
        "b": functools.partial(stage, config={"local_size": 64}),
        "c": (stage, {"FAULT": OFF_BY_ONE}),
    }
    comparison = vkkit.compare(entries, source, sizes=2 ** np.array([5, 9]), samples=2)
    assert [(row["name"], row["size"]) for row in comparison.table() if row["status"] != "ok"] == [("c", 512)]
    assert [(one.items, one.resolved["local_size"]) for one in comparison.results["b"]] == [(32, 64), (512, 64)]
    assert "should be 200" in repr(comparison)


def test_compare_on_one_input_and_with_bad_arguments():
    assert vkkit.compare({"a": doubler()}, X).sizes == [1000]
    with pytest.raises(ValueError, match="fewer than 2,000"):
        vkkit.compare({"a": doubler()}, X, sizes=[2000])
    with pytest.raises(ValueError, match="at least one size"):
        vkkit.compare({"a": doubler()}, lambda n: X)
    with pytest.raises(TypeError, match="dict of names"):
        vkkit.compare([doubler()], X)


def test_check_names_the_first_wrong_element():
    assert vkkit.check(doubler(), X)
    report = vkkit.check(doubler(), X.reshape(20, 50), config={"FAULT": OFF_BY_ONE})
    assert not report
    assert (report.index, report.got[2, 0], report.expected[2, 0], report.wrong.sum()) == ((2, 0), 201, 200, 900)
    assert report.unwritten == 0
    assert "1 were never written" in repr(vkkit.check(doubler(), X, config={"FAULT": UNWRITTEN}))


def test_check_raises_what_is_not_a_wrong_answer():
    with pytest.raises(vkkit.CompileError):
        vkkit.check(doubler(), X, config={"FAULT": UNCOMPILED})
    with pytest.raises(TypeError, match="reference="):
        vkkit.check(doubler(reference=None), X)
    assert "returned False" in repr(vkkit.check(doubler(check=lambda result, expected: False), X))
