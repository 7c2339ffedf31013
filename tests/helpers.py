"""What tests of many stages share."""

import functools
import os
import subprocess
import sys

import numpy as np

import vkkit
from vkkit.framework.trees import to_host
from vkkit.runtime.execute import selection
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.profiles import PROFILES

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]


def checked(stage, *args, config=None, **kwargs):
    """Runs a stage, compares it with its reference, sees that its inputs are unchanged, and returns NumPy's arrays."""
    call = stage.bind(*args, **kwargs)
    expected, arguments = stage.expected(call)
    result = stage(*call.args, **call.kwargs, config=config)
    stage.verify(result, expected, arguments)
    for name, value in call.arguments.items():
        if isinstance(value, vkkit.Array):
            assert value.numpy().tobytes() == arguments[name].tobytes(), f"{name} was changed"
    return to_host(result)


def edges(tile):
    """Sizes at which a tiled shader goes wrong."""
    return [0, 1, 2, 3, 5, tile - 1, tile, tile + 1, 2 * tile - 1, 2 * tile, 2 * tile + 1, 37 * tile + 11]


def random_bits(rng, n, dtype):
    """Any value of the type. Floats include both zeros, both infinities and NaNs of both signs."""
    if np.dtype(dtype).kind == "b":
        return rng.random(n) < 0.5
    values = np.frombuffer(rng.bytes(n * np.dtype(dtype).itemsize), dtype).copy()
    if values.dtype.kind == "f" and n:
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype)
        values[rng.integers(0, n, n // 8)] = rng.choice(special, n // 8)
    return values


def with_device_length(values, spare=700):
    """An Array of `values` whose length only the device knows. Its spare capacity holds other values."""
    filler = np.ones((spare, *values.shape[1:]), values.dtype)
    return vkkit.array(np.concatenate([values, filler])).with_count(vkkit.array(np.uint32(len(values))))


@functools.cache
def _limited(physical, profile):
    return Device(physical, PROFILES[profile]).open()


def profiled(profile):
    """A `with` block in which new arrays go to the current device as VKKIT_PROFILE would limit it."""
    return selection.using(_limited(vkkit.device().physical, profile))


def run_python(code, **environment):
    """Runs code in a new process and returns what it printed."""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr
