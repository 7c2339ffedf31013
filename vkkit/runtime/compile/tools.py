"""The validator and the disassembler of SPIRV-Tools.

shaderc links to that library, so its functions are found through shaderc's handle. Failing that, its programs serve.
"""

import ctypes
import functools
import shutil
import subprocess

import numpy as np

from vkkit.errors import CompileError
from vkkit.runtime.compile.compiler import library_path

_VULKAN_1_3 = 25  # spv_target_env
_INDENTED_WITH_NAMES = 1 << 3 | 1 << 6  # spv_binary_to_text_options_t
_SOURCE, _WGSL_AND_SLANG = 3, (10, 11)
_P, _SIZE, _INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_SIGNATURES = {
    "ContextCreate": (_P, _INT),
    "ContextDestroy": (None, _P),
    "ValidatorOptionsCreate": (_P,),
    "ValidatorOptionsDestroy": (None, _P),
    "ValidatorOptionsSetScalarBlockLayout": (None, _P, ctypes.c_bool),
    "ValidatorOptionsSetWorkgroupScalarBlockLayout": (None, _P, ctypes.c_bool),
    "ValidateWithOptions": (_INT, _P, _P, _P, _P),
    "DiagnosticDestroy": (None, _P),
    "BinaryToText": (_INT, _P, _P, _SIZE, _INT, _P, _P),
    "TextDestroy": (None, _P),
}


class _Span(ctypes.Structure):
    """An spv_const_binary_t or an spv_text_t."""

    _fields_ = (("data", ctypes.c_char_p), ("length", _SIZE))


class _Diagnostic(ctypes.Structure):
    _fields_ = (("position", _SIZE * 3), ("message", ctypes.c_char_p))


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(str(library_path()))
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, "spv" + name)
            function.restype, function.argtypes = result, arguments
    except (CompileError, OSError, AttributeError):
        return None
    return library


def _run(program: str, code: bytes, *options: str) -> subprocess.CompletedProcess[bytes]:
    if shutil.which(program) is None:
        raise CompileError(
            f"This needs {program}, which was not found. Install spirv-tools from conda-forge or Debian."
        )
    return subprocess.run([program, *options, "-"], input=_of_no_language(code), capture_output=True)


def _of_no_language(code: bytes) -> bytes:
    """Older tools refuse an OpSource that names WGSL or Slang, which came after them."""
    words, at = np.frombuffer(code, np.uint32).copy(), 5
    while at + 1 < len(words) and words[at] >> 16 and words[at] & 0xFFFF != _SOURCE:
        at += int(words[at] >> 16)
    if at + 1 < len(words) and words[at] >> 16 > 1 and words[at + 1] in _WGSL_AND_SLANG:
        words[at + 1] = 0
    return words.tobytes()


def first_fault(code: bytes) -> str | None:
    """Why Vulkan 1.3 may not be given these words, or None if it may."""
    if (library := _library()) is None:
        layouts = "--scalar-block-layout", "--workgroup-scalar-block-layout"
        done = _run("spirv-val", code, "--target-env", "vulkan1.3", *layouts)
        return done.stderr.decode(errors="replace").strip() if done.returncode else None
    code = _of_no_language(code)
    context, options = library.spvContextCreate(_VULKAN_1_3), library.spvValidatorOptionsCreate()
    said = ctypes.POINTER(_Diagnostic)()
    try:
        library.spvValidatorOptionsSetScalarBlockLayout(options, True)
        library.spvValidatorOptionsSetWorkgroupScalarBlockLayout(options, True)
        if library.spvValidateWithOptions(
            context, options, ctypes.byref(_Span(code, len(code) // 4)), ctypes.byref(said)
        ):
            return str(said.contents.message.decode(errors="replace").strip()) if said else ""
        return None
    finally:
        library.spvDiagnosticDestroy(said)
        library.spvValidatorOptionsDestroy(options)
        library.spvContextDestroy(context)


def disassemble(code: bytes) -> str:
    text = b""
    if (library := _library()) is None:
        text = _run("spirv-dis", code).stdout
    else:
        context, result = library.spvContextCreate(_VULKAN_1_3), ctypes.POINTER(_Span)()
        if not library.spvBinaryToText(context, code, len(code) // 4, _INDENTED_WITH_NAMES, ctypes.byref(result), None):
            text = result.contents.data
        library.spvTextDestroy(result)
        library.spvContextDestroy(context)
    if not text:
        raise CompileError("This version of SPIRV-Tools cannot disassemble the shader. Install a newer one.")
    return text.decode(errors="replace")
