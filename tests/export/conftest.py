"""Builds replay.c, and runs it. CC, CPATH and LIBRARY_PATH work as usual."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import vkkit

HEADERS = """
#include <jansson.h>
#include <vulkan/vulkan.h>
#ifndef VK_EXT_layer_settings
#error The Vulkan headers are older than 1.3.272.
#endif
"""


@pytest.fixture(scope="session")
def replayer(tmp_path_factory):
    prefix, program = Path(sys.prefix), tmp_path_factory.mktemp("replayer") / "replay"
    path = os.pathsep.join([str(prefix / "bin"), os.environ.get("PATH", "")])
    found = [one for name in ("cc", "gcc", "clang") if (one := shutil.which(name, path=path))]
    compiler = shlex.split(os.environ.get("CC", "")) or found[:1]
    if not compiler:
        pytest.skip("There is no C compiler. Install one, or set CC.")
    compiler += ["-std=c11", "-idirafter", prefix / "include"]
    probe = subprocess.run([*compiler, "-E", "-x", "c", "-"], input=HEADERS, capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"replay.c needs the headers of Vulkan and Jansson. Install them, or set CPATH.\n{probe.stderr}")
    listed = [one for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH") for one in os.environ.get(name, "").split(os.pathsep)]
    folders = [os.path.abspath(one) for one in (*listed, prefix / "lib") if one]
    libraries = [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
    libraries += ["-ljansson", "-l:libvulkan.so.1" if sys.platform == "linux" else "-lvulkan"]  # no need for a dev link
    source = Path(__file__).with_name("replay.c")
    built = subprocess.run([*compiler, "-Wall", source, "-o", program, *libraries], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return program


class Replayed(NamedTuple):
    said: str
    outputs: dict  # NumPy arrays by name


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "export"


@pytest.fixture
def replay(replayer, folder, tmp_path_factory):
    """Replays what is in `folder` on the device that vkkit uses, with NumPy arrays for some of its buffers."""

    def run(inputs=None, runs=1, status=0):
        results = tmp_path_factory.mktemp("results")
        command = [replayer, folder, results, "--device", vkkit.device().limits["deviceName"], "--runs", str(runs)]
        command += ["--no-validation"] if os.environ["VKKIT_VALIDATE"] in ("", "0") else []
        for number, (name, values) in enumerate((inputs or {}).items()):
            values.tofile(file := results / f"{number}.input")
            command.append(f"{name}={file}")
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        manifest, outputs = json.loads((folder / "manifest.json").read_text("utf-8")), {}
        for entry in manifest["buffers"] + manifest["images"]:
            if (file := results / entry["name"]).exists():
                values, shape = np.fromfile(file, entry["type"]), entry["shape"]
                outputs[entry["name"]] = values.reshape([-1, *shape[1:]] if "length" in entry else shape)
        return Replayed(done.stderr, outputs)

    return run
