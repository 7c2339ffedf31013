"""Builds pipelines with AMD's compiler, which needs no card. test_compilers.py runs this in a process of its own.

In: a pickle of the subgroup size and the builds. Out: a pickle of each one's statistics.
"""

import pickle
import sys
from pathlib import Path
from unittest import mock

from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.vulkan import device as opening
from vkkit.runtime.vulkan import instance
from vkkit.runtime.vulkan.pipeline import Pipeline

if __name__ == "__main__":
    lanes, builds = pickle.loads(Path(sys.argv[1]).read_bytes())
    (physical,) = instance.physical_devices()
    with mock.patch.multiple(opening, Queue=mock.DEFAULT, Pool=mock.DEFAULT, Faults=mock.DEFAULT):  # these need a card
        device = opening.Device(physical, subgroup_size=lanes).open()
    assert (device.vendor, device.subgroup_size) == ("amd", lanes), device
    found = [Pipeline(device, name, Module(code), constants, False).statistics() for name, code, constants in builds]
    Path(sys.argv[2]).write_bytes(pickle.dumps(found))
