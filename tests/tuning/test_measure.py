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
    with pytest.raises(ValueError, match="2,000 rows or more"):
        vkkit.compare({"a": doubler()}, X, sizes=[2000])
    with pytest.raises(ValueError, match="at least one size"):
        vkkit.compare({"a": doubler()}, lambda n: X)
    with pytest.raises(TypeError, match="dict of names"):
        vkkit.compare([doubler()], X)


def test_a_kernels_name_and_numpy_buffers_count():
    arguments = {"src": X, "dst": vkkit.empty(1000, np.uint32), "n": 1000, "factor": 2, "threads": 1000}
    found = vkkit.measure(vkkit.kernel(DOUBLE, name="twice"), **arguments, config={"local_size": 32}, samples=1)
    assert (found.items, found.bytes) == (1000, 8000)
    assert found.call.startswith("twice(src=uint32[1000], dst=uint32[1000], n=1000")


def test_work_on_the_host_is_not_timed_as_nothing():
    @vkkit.stage(space={"host": [True, False]}, reference=lambda x: x)
    def copy(x, *, config):
        return vkkit.array(x.numpy()) if config["host"] else x.copy()

    assert vkkit.check(copy, X)
    assert [result.status for result in vkkit.tune(copy, X, samples=1).results] == ["failed", "ok"]
    with pytest.raises(ValueError, match="no work"):
        vkkit.measure(np.sort, X)
    assert vkkit.measure(vkkit.scan, X[:0], samples=1).status == "ok"


@pytest.mark.parametrize("use", [vkkit.check, vkkit.measure, vkkit.tune])
def test_a_bad_argument_gets_the_stages_error_and_a_bad_reference_is_named(use):
    with pytest.raises(ValueError, match="op is 'sum'"):
        use(vkkit.scan, X, op="product")
    with pytest.raises(ZeroDivisionError, match="reference of double"):
        use(doubler(reference=lambda x: 1 / 0), X)
    with pytest.raises(TypeError, match="returned None"):
        use(doubler(reference=lambda x: x.sort()), X)


def test_a_comparison_is_drawn_in_order_of_size_and_even_if_all_failed():
    figure = vkkit.compare({"a": doubler()}, X, sizes=[1000, 10, 500], samples=1).figure()
    assert list(figure.axes[0].lines[0].get_xdata()) == [10, 500, 1000]
    assert "<img" in vkkit.compare({"a": (doubler(), {"FAULT": UNCOMPILED})}, X, samples=1)._repr_html_()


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
