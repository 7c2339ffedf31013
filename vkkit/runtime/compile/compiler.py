"""GLSL to SPIR-V through shaderc, behind a disk cache.

The code is left unoptimised: drivers do that themselves, and reflection needs every name.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from vkkit.errors import CompileError, UnknownExtensionError
from vkkit.runtime.compile.source import Source

_KINDS = {"vertex": 0, "fragment": 1, "compute": 2}
_TARGET = 1 << 22 | 3 << 12  # Vulkan 1.3
_LIBRARIES = ("libshaderc.so.1", "libshaderc_shared.so*", "libshaderc*.dylib", "shaderc*.dll")
_P, _SIZE, _INT, _TEXT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_char_p
_SIGNATURES = {
    "compiler_initialize": (_P,),
    "compile_options_initialize": (_P,),
    "compile_options_release": (None, _P),
    "compile_options_set_target_env": (None, _P, _INT, _INT),
    "compile_options_set_auto_bind_uniforms": (None, _P, ctypes.c_bool),
    "compile_options_set_generate_debug_info": (None, _P),
    "compile_options_add_macro_definition": (None, _P, _TEXT, _SIZE, _TEXT, _SIZE),
    "compile_into_spv": (_P, _P, _TEXT, _SIZE, _INT, _TEXT, _TEXT, _P),
    "result_get_compilation_status": (_INT, _P),
    "result_get_error_message": (_TEXT, _P),
    "result_get_bytes": (_P, _P),
    "result_get_length": (_SIZE, _P),
    "result_release": (None, _P),
}


def cache_folder() -> Path:
    return Path(os.environ.get("VKKIT_CACHE_DIR") or platformdirs.user_cache_dir("vkkit"))


@functools.cache
def library_path() -> Path:
    """The shaderc library's file. Its identity is part of every cache key."""
    if chosen := os.environ.get("VKKIT_SHADERC"):
        candidates = [Path(chosen)]
    else:
        folders = [Path(sys.prefix, "lib"), Path(sys.prefix, "Library", "bin")]
        folders += [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]
        folders += [Path(sdk, part) for part in ("lib", "Bin") if (sdk := os.environ.get("VULKAN_SDK"))]
        folders += [Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or ""), Path("/usr/lib64")]
        folders += [Path("/usr/lib"), Path("/usr/local/lib"), Path("/opt/homebrew/lib")]
        candidates = [path for folder in folders for name in _LIBRARIES for path in sorted(folder.glob(name))]
    if not candidates or not candidates[0].is_file():
        raise CompileError(
            "The GLSL compiler shaderc was not found. Install shaderc from conda-forge or glslc on Debian, "
            "or set VKKIT_SHADERC to the library's file."
        )
    return candidates[0]


@functools.cache
def _shaderc() -> tuple[ctypes.CDLL, int]:
    library = ctypes.CDLL(str(library_path()))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, "shaderc_" + name)
        function.restype, function.argtypes = result, arguments
    return library, library.shaderc_compiler_initialize()


def compile_glsl(source: Source, macros: Mapping[str, str | None], kind: str = "compute", lines: bool = False) -> bytes:
    """With `lines`, the code says which of `source.lines` each instruction comes from."""
    text = source.without_defaults(macros)
    defines = {name: value for name, value in macros.items() if value is not None}
    compiler = library_path().stat()
    inputs = (text, sorted(defines.items()), kind, lines, _TARGET, compiler.st_size, compiler.st_mtime_ns)
    path = cache_folder() / "spirv" / hashlib.sha256(repr(inputs).encode()).hexdigest()

    # An entry starts with its own checksum. A damaged or read-only cache costs only time.
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:32] == hashlib.sha256(entry[32:]).digest():
            return entry[32:]
    spirv = _compile(source, text, defines, kind, lines)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix("." + uuid.uuid4().hex)
        draft.write_bytes(hashlib.sha256(spirv).digest() + spirv)
        draft.replace(path)
    return spirv


def _compile(source: Source, text: str, defines: Mapping[str, str], kind: str, lines: bool) -> bytes:
    try:
        library, compiler = _shaderc()
    except OSError as error:  # Debian 12's library lacks symbols that only its own glslc provides
        if shutil.which("glslc") is None:
            raise CompileError(f"The GLSL compiler shaderc did not load ({error}). Install glslc.") from error
        return _compile_by_glslc(source, text, defines, kind, lines)
    options = library.shaderc_compile_options_initialize()
    library.shaderc_compile_options_set_target_env(options, 0, _TARGET)
    library.shaderc_compile_options_set_auto_bind_uniforms(options, True)
    if lines:
        library.shaderc_compile_options_set_generate_debug_info(options)
    for name, value in ((name.encode(), value.encode()) for name, value in defines.items()):
        library.shaderc_compile_options_add_macro_definition(options, name, len(name), value, len(value))
    code = text.encode()
    result = library.shaderc_compile_into_spv(compiler, code, len(code), _KINDS[kind], b"<stdin>", b"main", options)
    try:
        if library.shaderc_result_get_compilation_status(result):
            raise _failure(library.shaderc_result_get_error_message(result), source)
        return ctypes.string_at(library.shaderc_result_get_bytes(result), library.shaderc_result_get_length(result))
    finally:
        library.shaderc_result_release(result)
        library.shaderc_compile_options_release(options)


def _compile_by_glslc(source: Source, text: str, defines: Mapping[str, str], kind: str, lines: bool) -> bytes:
    options = [f"-fshader-stage={kind}", "--target-env=vulkan1.3", "-fauto-bind-uniforms"]
    options += [f"-D{name}={value}" for name, value in defines.items()]
    if lines:
        options.append("-g")
    done = subprocess.run(["glslc", *options, "-", "-o", "-"], input=text.encode(), capture_output=True)
    if done.returncode:
        raise _failure(done.stderr, source)
    return done.stdout


def _failure(message: bytes, source: Source) -> CompileError:
    """The compiler's message, with each place as the user's file and line, and that line quoted."""

    def place(match: re.Match[str]) -> str:
        label, number, code = source.lines[min(int(match[1]), len(source.lines)) - 1]
        return f"{label}:{number}: {match[2]}\n    line {number} | {code.strip()}"

    said = re.sub(r"^<stdin>:(\d+): (.*)", place, message.decode(errors="replace").strip(), flags=re.MULTILINE)
    error = UnknownExtensionError if "extension not supported" in said else CompileError
    return error(said.replace("<stdin>", source.lines[0][0]))
