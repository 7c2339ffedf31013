import numpy as np
import pytest
from tuning.toys import X, doubler

import vkkit

pytest.importorskip("ipywidgets")


def test_the_timeline_lays_the_steps_end_to_end(device):
    with vkkit.trace() as trace:
        vkkit.zeros(4), doubler()(X), vkkit.zeros(4)
    for step, seconds in zip(trace.steps, [1e-3, 4e-3, 2e-3], strict=True):
        step.time = seconds
    axes = trace.timeline().axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["fill", "kernel"]
    spans = [[tuple(path.get_extents().intervalx) for path in bars.get_paths()] for bars in axes.collections]
    assert spans == [[(0, 1), (5, 7)], [(1, 5)]]
    assert ("software" in axes.get_title()) == device.software
    with pytest.raises(ValueError, match="buffers=True"):
        trace.explore()
    with pytest.raises(ValueError, match="no steps"):
        vkkit.trace().timeline()


def test_stepping_through_buffers_of_every_kind():
    double, records = doubler(), np.zeros(3, [("a", "f4"), ("b", "u1")])
    odd = [np.float16([np.nan, np.inf]), np.ones((8, 9, 3), bool), np.uint8(3), X[:0], records, np.complex64([1j])]
    with vkkit.trace(buffers=True) as trace:
        for values in odd:
            vkkit.array(values).copy()
        double(double(X))
    explorer = trace.explore()
    np.testing.assert_array_equal(explorer.values, 4 * X)
    explorer.step.value -= 1
    np.testing.assert_array_equal(explorer.figure.axes[1].lines[0].get_ydata(), 2 * X)
    for index, values in enumerate(odd):
        explorer.step.value = index
        assert (explorer.error, explorer.buffer.value) == (None, "target")
        assert explorer.values.tobytes() == values.tobytes()
