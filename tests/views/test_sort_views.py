import numpy as np
import pytest

import vkkit

pytest.importorskip("ipywidgets")

from vkkit.views.lessons.points import KeyBits, order_picture
from vkkit.views.lessons.radix import RadixPasses


@pytest.mark.subgroups
@pytest.mark.parametrize("digit_bits", [2, 4])
def test_radix_passes_show_the_devices_buffers(rng, digit_bits):
    keys = rng.integers(0, 128, 70, np.uint32)
    widget = RadixPasses(keys, digit_bits)
    for number, shown in enumerate(widget.passes):
        digits = shown.before >> number * digit_bits & 2**digit_bits - 1
        assert np.array_equal(shown.counts.sum(axis=1), np.bincount(digits, minlength=2**digit_bits))
        assert np.array_equal(shown.offsets.ravel(), np.cumsum(shown.counts) - shown.counts.ravel())
        assert np.array_equal(np.argsort(shown.targets), np.argsort(digits, kind="stable"))
        assert np.array_equal(shown.after[shown.targets], shown.before)
    assert np.array_equal(widget.passes[-1].after, np.sort(keys))
    widget.slider.value = 2
    assert widget.error is None
    assert widget.figure.get_suptitle().startswith("Pass 2 of")


def test_radix_passes_refuse_what_they_cannot_show():
    with pytest.raises(ValueError, match="unsigned keys"):
        RadixPasses([-1, 2])


def test_key_bits_follow_the_camera(rng):
    widget = KeyBits(rng.standard_normal((5000, 3)))
    first = widget.misplaced
    assert first[15].mean() > first[16].mean() > first[32].mean()
    widget.zoom.value = 0.3  # farther away, where the keys are coarser
    assert widget.misplaced[15].mean() > 2 * first[15].mean()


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
