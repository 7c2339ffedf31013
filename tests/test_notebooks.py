"""What nbval does not see: how the notebooks are stored, and the tour on somebody else's scene."""

import json
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_its_pictures(path):
    notebook = json.loads(path.read_text("utf-8"))
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    bundles = [output.get("data", {}) for output in outputs]
    assert "widgets" not in notebook["metadata"]
    assert any("image/png" in bundle for bundle in bundles)
    for bundle in bundles:  # a widget shows nothing where no kernel runs, unless it has a still
        assert "application/vnd.jupyter.widget-view+json" not in bundle or {"image/png", "image/jpeg"} & bundle.keys()
    assert not re.search(r"site-packages|\.py:\d+", "".join("".join(output.get("text", "")) for output in outputs))


def test_the_tour_runs_on_a_real_capture_by_changing_one_path(samples):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    text = (FOLDER / "01_tour.ipynb").read_text("utf-8")
    assert text.count("../data/garden.splat") == 1
    tour = nbformat.reads(text.replace("../data/garden.splat", (samples / "splats/plant.splat").as_posix()), 4)
    nbclient.execute(tour, timeout=300)  # its own assertions check the order against NumPy
    assert "of 113,648 splats are in view" in nbformat.writes(tour)
