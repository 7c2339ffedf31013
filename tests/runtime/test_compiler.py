import ctypes
import os
import sys
from pathlib import Path

import pytest

import vkkit
from vkkit.runtime.compile import compiler

MAIN = """#version 450
#include "value.glsl"
layout(local_size_x = 1) in;
layout(binding = 0) buffer Out { int result; };
void main() { result = VALUE; }
"""


def run(kernel, **config):
    result = vkkit.empty(1, "int32")
    kernel(result=result, groups=1, config=config)
    return result.item()


@pytest.fixture
def main(tmp_path, monkeypatch):
    monkeypatch.setenv("VKKIT_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "value.glsl").write_text("#define VALUE 1\n")
    (tmp_path / "main.comp").write_text(MAIN)
    return tmp_path / "main.comp"


@pytest.fixture
def compiles(monkeypatch):
    calls, real = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *args: calls.append(args) or real(*args))
    return calls


def test_an_error_names_the_users_line():
    text = '#version 450\n#include "lib/core.glsl"\n/* two\nlines */\nvoid main() {\n    oops = 1;\n}\n'
    with pytest.raises(vkkit.CompileError, match=r"kernel:6: error: 'oops' : undeclared.*\n.*oops = 1;"):
        vkkit.kernel(text)


def test_an_error_in_an_include_names_that_file(main):
    main.with_name("value.glsl").write_text("// fine\nint broken(;\n")
    with pytest.raises(vkkit.CompileError, match=r"value\.glsl:2: "):
        vkkit.kernel(main)


def test_a_missing_include_or_file(main):
    main.with_name("value.glsl").unlink()
    with pytest.raises(vkkit.CompileError, match=r"main\.comp:2: .*cannot find the include value\.glsl"):
        vkkit.kernel(str(main))
    with pytest.raises(FileNotFoundError, match=r"absent\.comp"):
        vkkit.kernel("absent.comp")


def test_includes_in_comments_dead_branches_and_cycles_are_harmless(main):
    text = '// #include "no"\n#if 0\n#include "no"\n#endif\n#include "value.glsl"\n#define VALUE 4'
    main.with_name("value.glsl").write_text(text)
    assert run(vkkit.kernel(main)) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_files_as_windows_saves_them(main, encoding):
    main.write_bytes((MAIN + "// größer\n").replace("\n", "\r\n").encode(encoding))
    assert run(vkkit.kernel(main)) == 1


def test_pragma_once(main):
    main.with_name("value.glsl").write_text("#pragma once\nconst int VALUE = 8;\n")
    for first in '#include "value.glsl"\n', '#if 0\n#include "value.glsl"\n#endif\n':
        main.write_text(MAIN.replace("#include", first + "#include"))
        assert run(vkkit.kernel(main)) == 8


def test_comments_end_where_the_compiler_ends_them():
    text = r"""#define SUM 1 /* one
            and */ + 2 \
            /* and \
            */ + 4
        layout(binding = 0) buffer Out { int result; };
        void main() {
            result = SUM; // # /* goes on \
            result = 0;
            result += 8; /* # // */ result += 16;
        }"""
    assert run(vkkit.kernel(text)) == 31
    with pytest.raises(vkkit.CompileError, match="kernel:9: error: 'oops'"):
        vkkit.kernel(text.replace("16", "oops"))


def test_a_file_and_its_includes_reload(main):
    kernel = vkkit.kernel(main)
    assert run(kernel) == 1
    main.with_name("value.glsl").write_text("#define VALUE 2\n")
    assert run(kernel) == 2
    main.write_text(MAIN.replace("= VALUE", "= oops"))
    with pytest.raises(vkkit.CompileError):
        run(kernel)
    main.write_text(MAIN.replace("= VALUE", "= -VALUE"))
    assert run(kernel) == -2


def test_the_cache_is_keyed_on_text_includes_and_macros(main, compiles):
    assert [run(vkkit.kernel(main)), run(vkkit.kernel(main)), len(compiles)] == [1, 1, 1]
    assert [run(vkkit.kernel(main), VALUE=5), len(compiles)] == [5, 2]
    main.with_name("value.glsl").write_text("#define VALUE 3\n")
    assert [run(vkkit.kernel(main)), len(compiles)] == [3, 3]


def test_another_compiler_misses_the_cache(main, compiles, monkeypatch):
    vkkit.kernel(main)
    monkeypatch.setattr(compiler, "library_path", lambda: main)
    vkkit.kernel(main)
    assert len(compiles) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-8], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_cache_costs_only_time(main, compiles, damage):
    vkkit.kernel(main)
    (entry,) = (main.parent / "cache/spirv").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(vkkit.kernel(main)), run(vkkit.kernel(main)), len(compiles)] == [1, 1, 2]


def test_glslc_stands_in_for_a_library_that_does_not_load(main, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(compiler, "_shaderc", lambda: ctypes.CDLL(str(main)))
    assert run(vkkit.kernel(main), VALUE=6) == 6
    with pytest.raises(vkkit.CompileError, match=r"main\.comp:5: "):
        run(vkkit.kernel(main), VALUE="oops")


def test_an_extension_that_the_compiler_lacks_is_unsupported():
    with pytest.raises(vkkit.UnsupportedError, match="GL_EXT_time_travel"):
        vkkit.kernel("#version 460\n#extension GL_EXT_time_travel : require\nvoid main() {}")


def test_a_cache_that_cannot_be_written(main):
    (main.parent / "cache").write_text("a file is in the way")
    assert run(vkkit.kernel(main)) == 1


@pytest.mark.subgroups
@pytest.mark.parametrize("local_size", [2, 64, 100, 1024])
def test_the_building_blocks_can_be_included(local_size):
    kernel = vkkit.kernel("""#version 460
        layout(local_size_x_id = 0) in;
        #include "lib/workgroup.glsl"
        layout(binding = 0) buffer Out { uint sums[]; };
        void main() { uint total; sums[local_index()] = workgroup_exclusive(2u * local_index() + 1u, total); }""")
    sums = vkkit.empty(local_size, "uint32")
    kernel(sums=sums, groups=1, config={"local_size": local_size})
    assert sums.numpy().tolist() == [i * i for i in range(local_size)]
