"""Every test runs under the validation layer, with poisoned outputs that have guard words around them."""

import gc
import os
import re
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


@pytest.fixture(autouse=True)
def _images_are_marked(monkeypatch):
    """`make test` runs unmarked tests with AVX-512, where an image would crash the driver."""
    from vkkit.runtime.vulkan.pipeline import Pipeline

    def build(self, original=Pipeline.build):
        if self.device.software and any(one.kind not in ("buffer", "uniform") for one in self.bindings):
            pytest.fail(f"{self.name} uses an image, so this test needs @pytest.mark.images.")
        return original(self)

    if os.environ.get("GALLIUM_OVERRIDE_CPU_CAPS") == "":
        monkeypatch.setattr(Pipeline, "build", build)


@pytest.fixture
def unguarded():
    """For tests of memory use: guards keep every array alive."""
    from vkkit.runtime.execute import context

    with context.Block(guards=None):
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


def pytest_itemcollected(item):
    """These cases of parametrised tests use images too."""
    if re.search(r"block4x4|\[(09_matmul|matmul.md|other-shaders.md)\]", item.name):
        item.add_marker(pytest.mark.images)


def pytest_collection_finish():
    gc.freeze()  # or each collection of garbage would walk every test and all that they import
