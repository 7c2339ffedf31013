import numpy as np
import pandas as pd
import pytest

import vkkit

pytest.importorskip("ipywidgets")

from vkkit.views.style import png

TABLE = [-1, 0, 0, 0, 0, None], [10.0] * 6, pd.Series([5, 11, 12, 22, 9, 10], name="after", dtype=float)
NAMES = pd.Series([r"$\broken{$", "<b>large</b>"], index=[7, 3])


def legend(explorer):
    box = explorer.figure.legends[0]
    return [text.get_text() for text in [box.get_title(), *box.get_texts()]]


def test_the_overview_splits_each_class_by_kind():
    figure = vkkit.class_stats(*TABLE, first_class=-1).figure(NAMES)
    rows = figure.axes[0]
    assert [label.get_text() for label in rows.get_yticklabels()] == [r"\$\broken{\$", "<b>large</b>"]
    assert [[bar.get_width() for bar in kind] for kind in rows.containers] == [[1, 1], [0, 0], [0, 3], [0, 0]]
    assert png(figure).startswith(b"\x89PNG")


def test_of_many_classes_the_largest_are_drawn():
    figure = vkkit.class_stats(np.r_[:500, 480:500], np.ones(520), np.ones(520)).figure()
    assert [int(label.get_text()) for label in figure.axes[0].get_yticklabels()] == list(range(480, 500))
    assert "20 largest of 500 classes" in figure.get_suptitle()


def test_names_must_match_the_classes():
    with pytest.raises(ValueError, match="2 classes, but 1 names"):
        vkkit.class_stats(*TABLE, first_class=-1).figure(["one"])


def test_the_slider_marks_rows_again():
    explorer = vkkit.class_stats(*TABLE, first_class=-1).explore(*TABLE, NAMES)
    assert explorer.figure.axes[0].get_ylabel() == "after"
    assert legend(explorer) == ["not judged: 1", "not marked: 5", "unusual rise: 0", "unusual fall: 0", "no change"]
    explorer.threshold.value = 0.5
    assert explorer.outliers.mark.numpy().tolist() == [0, 0, 0, 1, 0, -1]
    assert legend(explorer)[1:3] == ["not marked: 4", "unusual rise: 1"]
    explorer.chosen.value = 0
    assert legend(explorer)[1:3] == ["not marked: 1", "unusual rise: 0"]
    assert explorer.error is None
    explorer.close()


def test_no_rows():
    stats = vkkit.class_stats([], [], [])
    assert png(stats.figure()).startswith(b"\x89PNG")
    assert legend(stats.explore([], [], []))[1] == "not marked: 0"


@pytest.mark.parametrize("narrow", [False, True])
def test_the_legend_covers_no_plot(narrow):
    explorer = vkkit.class_stats(*TABLE, first_class=-1).explore(*TABLE)
    explorer._script._handle_custom_msg({"narrow": narrow}, [])
    box = explorer.figure.legends[0].get_window_extent()
    assert not any(box.overlaps(axes.bbox) for axes in explorer.figure.axes)
    assert 0 <= box.x0 < box.x1 <= explorer.figure.bbox.width
