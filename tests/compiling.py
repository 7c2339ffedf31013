"""Makes SPIR-V with the programs that come with shaderc, as another project's build would."""

import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def run(program, data, *options):
    data = data.encode() if isinstance(data, str) else data
    done = subprocess.run([program, *options, "-", "-o", "-"], input=data, capture_output=True, env=ENVIRONMENT)
    assert done.returncode == 0, done.stderr
    return done.stdout


def glslc(text, *options, stage="compute"):
    return run("glslc", text, f"-fshader-stage={stage}", *options)


def hlsl(text, *options):
    return glslc(text, "-xhlsl", "-fauto-bind-uniforms", *options)


def stripped(code):
    return run("spirv-opt", code, "--strip-debug")
