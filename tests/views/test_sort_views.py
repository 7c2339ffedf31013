import numpy as np
import pytest

import vkkit

pytest.importorskip("ipywidgets")

from vkkit.views import KeyBits, RadixPasses, SplitPasses, order_picture
from vkkit.views.style import png


@pytest.mark.subgroups
@pytest.mark.parametrize(("n", "block"), [(16, 4), (11, 3)])
def test_split_passes_show_the_devices_buffers(rng, n, block):
    keys = rng.permutation(32)[:n]
    widget = SplitPasses(keys, block)
    for bit, shown in enumerate(widget.passes):
        flags = 1 - (shown.before.astype(int) >> bit & 1)
        blocks = np.split(flags, range(block, n, block))
        assert np.array_equal(shown.flags, flags)
        assert np.array_equal(shown.within, np.concatenate([np.cumsum(one) - one for one in blocks]))
        assert np.array_equal(shown.block_sums, [one.sum() for one in blocks])
        assert np.array_equal(shown.running_sums, np.cumsum(shown.block_sums))
        assert np.array_equal(shown.zeros_before, np.cumsum(flags) - flags)
        assert np.array_equal(np.argsort(shown.destinations), np.argsort(-flags, kind="stable"))
        assert np.array_equal(shown.after[shown.destinations], shown.before)
    assert np.array_equal(widget.passes[-1].after, np.sort(keys))
    widget.slider.value = 2
    assert widget.figure.axes[0].get_title().startswith("Bit 2")


@pytest.mark.subgroups
@pytest.mark.parametrize(("digit_bits", "dtype", "slices"), [(2, "uint8", 3), (4, "uint64", 8)])
def test_radix_passes_have_the_same_slices_at_any_subgroup_size(rng, digit_bits, dtype, slices):
    keys = rng.integers(0, np.iinfo(dtype).max, 70, dtype)
    widget, per_slice = RadixPasses(keys, digit_bits, slices), -(-70 // slices)
    for number, shown in enumerate(widget.passes):
        digits = (shown.before >> number * digit_bits & 2**digit_bits - 1).astype(int)
        parts = np.split(digits, range(per_slice, 70, per_slice))
        assert np.array_equal(shown.counts.T, [np.bincount(part, minlength=2**digit_bits) for part in parts])
        assert np.array_equal(shown.offsets.ravel(), np.cumsum(shown.counts) - shown.counts.ravel())
        assert np.array_equal(np.argsort(shown.targets), np.argsort(digits, kind="stable"))
        assert np.array_equal(shown.after[shown.targets], shown.before)
    assert np.array_equal(widget.passes[-1].after, np.sort(keys))
    widget.slider.value = 2
    assert widget.figure.get_suptitle().startswith("Pass 2 of")


def test_following_a_digit_fades_the_other_lines():
    widget = RadixPasses([0x1A, 0x2B, 0x3A], digit_bits=4)
    widget.follow.value = "a"
    _, _, lines, _ = widget.figure.axes[0].collections  # between the keys before, the slices and the keys after
    assert (lines.get_colors()[:, 3] == 1).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("stepper", "n", "high", "option"),
    [(RadixPasses, 64, 2**32, 4), (RadixPasses, 20, 2**8, 4), (SplitPasses, 32, 2**32, 4), (SplitPasses, 16, 16, 4)],
)
@pytest.mark.parametrize("narrow", [False, True])
def test_every_key_is_labelled_and_no_two_labels_overlap(rng, monkeypatch, stepper, n, high, option, narrow):
    monkeypatch.setattr(stepper, "narrow", narrow)
    n = min(n, 28) if narrow else n
    keys = rng.integers(0, high, n)
    figure = stepper(keys, option).figure
    png(figure)  # lays it out
    labels = [text for text in figure.axes[0].texts if text.get_family() == ["monospace"]]
    assert [int(text.get_text(), 2 if high == 16 else 16) for text in labels[:n]] == keys.tolist()
    boxes = [text.get_window_extent() for axes in figure.axes for text in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_key_bits_follow_the_controls(rng):
    points = rng.standard_normal((5000, 3))
    widget = KeyBits(points, cull="frustum")
    first = widget.misplaced
    widget.zoom.value = 0.3  # farther away, where the keys are coarser
    assert widget.misplaced[15].mean() > 2 * first[15].mean()

    widget.key_bits.value, widget.zoom.value = 10, 3.0
    camera = vkkit.Camera.frame(points, zoom=3, near=0.1, far=100, width=320, height=320)
    indices, keys = vkkit.depth_sort.reference(points, camera.view_proj, 10, "frustum")
    assert widget.kept == len(widget.misplaced[10]) == len(indices) < len(points)
    assert widget.figure.get_suptitle() == f"{len(indices):,} of 5,000 points kept"
    assert widget.figure.axes[0].get_title() == f"10 bits: {len(np.unique(keys))} distinct keys"


def test_key_bits_say_when_the_planes_keep_nothing(rng):
    widget = KeyBits(1e4 * rng.standard_normal((50, 3)))
    assert widget.kept == 0
    assert "far=100" in widget.figure.axes[1].texts[0].get_text()


def test_an_error_shows_in_the_widget_as_text(monkeypatch):
    widget = RadixPasses(np.uint8([3, 200]))
    monkeypatch.setattr(widget, "draw", lambda: {}["<b>"])
    widget.slider.value = 2
    assert isinstance(widget.error, KeyError)
    assert "&lt;b&gt;" in widget.message.value
    assert widget._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")
    widget.close()
    assert widget.slider.comm is None


def test_the_first_point_in_a_pixel_shows():
    camera = vkkit.Camera.look_at((0, 0, -5), width=9, height=9)
    picture = order_picture([[0, 0, 1], [0, 0, 0], [0, 0, -9]], camera, [2, 1, 0]).axes[0].images[0].get_array()
    assert picture[4, 4] == 1
    assert picture.count() == 9
