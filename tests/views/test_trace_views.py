import numpy as np
import pytest
from tuning.toys import DOUBLE, X, doubler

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


@pytest.mark.parametrize("dtype", [np.uint32, np.uint8])
def test_rows_past_a_device_length_are_not_drawn(unguarded, dtype):
    x = X.astype(dtype)
    with vkkit.trace(buffers=True) as trace:
        vkkit.compact(x, X % 300 == 7)
    explorer = trace.explore()
    explorer.buffer.value = "result"
    assert explorer.values.tolist() == x[7::300].tolist()
    assert "length on the device is 4" in explorer.figure.axes[1].get_title()
    assert trace.steps[-1].buffers["result"].shape == X.shape


def test_each_replay_has_its_own_length(unguarded):
    mask = vkkit.array(X < 900)
    with vkkit.record() as pipeline:
        vkkit.compact(X, mask)
    with vkkit.trace(buffers=True) as trace:
        for kept in 5, 2:
            mask.write(np.arange(len(X)) < kept)
            pipeline.run()
    assert [int(step.counts["result"]) for step in trace.steps if "result" in step.buffers] == [5, 2]


def test_a_tail_that_no_step_wrote_is_not_drawn(unguarded):
    vkkit.array(X).numpy()  # which leaves its values in the pool
    with vkkit.trace(buffers=True) as trace:
        vkkit.kernel(DOUBLE)(src=X, dst=vkkit.empty(len(X), np.uint32), n=3, factor=2, threads=3)
    explorer = trace.explore()
    assert explorer.values.tolist() == [0, 2, 4]
    assert "unwritten from index 3" in explorer.figure.axes[1].get_title()


@pytest.mark.parametrize("values", [np.uint64([2**64 - 1, 123456789]), np.int32([-1234567, 0])])
def test_integers_are_written_in_full(values):
    with vkkit.trace(buffers=True) as trace:
        vkkit.array(values).copy()
    assert [text.get_text() for text in trace.explore().figure.axes[1].texts] == list(map(str, values))


@pytest.mark.images
def test_a_step_that_writes_an_image_shows_its_texels(rng):
    matrix = rng.random((24, 8), np.float32)
    with vkkit.trace(buffers=True) as trace:
        weights = vkkit.matmul.pack(matrix, "block4x4")
    explorer = trace.explore()
    np.testing.assert_array_equal(explorer.values, weights.texels(6, 8))
    assert explorer.figure.axes[1].images[0].get_array().shape == (6, 8)


def test_a_draw_shows_its_attachments():
    corners = np.float32([[-1, -1, 0.5, 1], [1, -1, 0.5, 1], [-1, 1, 0.5, 1]])
    with vkkit.trace(buffers=True) as trace:
        raster = vkkit.rasterize(corners, [[0, 1, 2]], (6, 9), config={"variant": "graphics"})
    (drawn,) = (step.buffers for step in trace.steps if step.name == "rasterize/draw")
    np.testing.assert_array_equal(drawn["triangle"].numpy()[..., 0], raster.triangle)
    np.testing.assert_array_equal(drawn["weights"].numpy(), raster.weights)
