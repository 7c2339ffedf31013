import contextlib

import pytest
from helpers import profiled


@pytest.fixture(params=["the device's own", "software"])
def either_float64(request):
    """Runs a test on the device as it is, and as one without float64 or 64-bit atomics."""
    with profiled("minimum") if request.param == "software" else contextlib.nullcontext():
        yield
