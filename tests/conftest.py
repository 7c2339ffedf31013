"""Every test runs under the validation layer, with poisoned outputs that have guard words around them."""

import os
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("VKKIT_VALIDATE", "1")
pytest.register_assert_rewrite("helpers")


@pytest.fixture(autouse=True)
def _strict(tmp_path, monkeypatch):
    from vkkit.runtime.execute import poison
    from vkkit.runtime.vulkan import instance

    monkeypatch.setenv("VKKIT_CONFIG_DIR", str(tmp_path / "config"))  # never the user's own tuned defaults
    with poison.Guards():
        yield
    instance.raise_messages()


@pytest.fixture
def unguarded():
    """For tests of memory use: guards keep every array alive."""
    from vkkit.runtime.execute import poison

    with poison.unguarded():
        yield


@pytest.fixture
def device():
    import vkkit

    return vkkit.device()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def samples():
    """A folder of other people's scenes and meshes, which are not part of this repository."""
    if not os.environ.get("VKKIT_SAMPLES"):
        pytest.skip("VKKIT_SAMPLES is not set")
    return Path(os.environ["VKKIT_SAMPLES"])
