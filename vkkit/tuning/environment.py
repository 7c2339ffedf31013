"""What a paper says of its set-up."""

import functools
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from vkkit.runtime.compile import compiler
from vkkit.runtime.execute import selection
from vkkit.runtime.vulkan.device import Device
from vkkit.version import __version__


def environment(device: Device | None = None) -> dict[str, Any]:
    """The system, CPU, device, driver and versions in use. Each sweep stores it. It names no host, user or path."""
    device = device or selection.device()
    api = device.limits["apiVersion"]
    return {
        "system": platform.platform(),
        "cpu": _cpu(),
        "cores": os.cpu_count(),
        "device": device.name,
        "driver": device.driver,
        "vulkan": f"{api >> 22 & 0x7F}.{api >> 12 & 0x3FF}.{api & 0xFFF}",
        "shaderc": _shaderc(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "vkkit": __version__,
    }


@functools.cache
def _cpu() -> str:
    """On Linux and macOS, `platform` knows only the architecture."""
    if platform.system() == "Darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string")
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"^model name\s*: (.+)", listing.read_text(), re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


@functools.cache
def _shaderc() -> str:
    """The library does not tell its version, but the glslc that comes with it does."""
    library = compiler.library_path()
    beside = os.pathsep.join(str(folder / "bin") for folder in library.parents[1:3])
    glslc = shutil.which("glslc", path=beside)
    return _output(glslc, "--version").partition("\n")[0] if glslc else library.resolve().name


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
