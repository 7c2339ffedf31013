import numpy as np
import pytest
from helpers import run_python

import vkkit
from vkkit.runtime import printing

pytestmark = pytest.mark.subgroups


def speaker(body, size="local_size_x = 32"):
    return vkkit.kernel(f"""
        #extension GL_EXT_debug_printf : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout({size}) in;
        layout(binding = 0) buffer X {{ float x[]; }};
        void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}""")


def test_lines_come_by_dispatch_and_thread_at_the_next_read_back(capsys):
    kernel = speaker('debugPrintfEXT("a %u", i); x[i] += 1; if (i % 2 == 0) debugPrintfEXT("b %.1f\\n", x[i]);')
    x = vkkit.array(np.arange(256, dtype=np.float32))
    kernel(x=x, threads=256)
    kernel(x=x, threads=64)
    assert capsys.readouterr().out == ""
    x.numpy()
    expected = [
        line
        for run, threads in [(1, 256), (2, 64)]
        for i in range(threads)
        for line in [f"a {i}", f"b {i + run}.0"][: 2 - i % 2]
    ]
    assert capsys.readouterr().out.splitlines() == expected
    x.numpy()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ('"plain, 100%%"', "plain, 100%"),
        ('"%d %i %u %x %04X", -5, 7u, -1, 255, 171u', "-5 7 4294967295 ff 00AB"),
        ('"%f %.2e %g|%6.1f", 1.5, 1234.5, 0.25, 2.0', "1.500000 1.23e+03 0.25|   2.0"),
        ('"%.1v3f and %v2d", vec3(1, 2, 3), ivec2(-1, 2)', "1.0, 2.0, 3.0 and -1, 2"),
        ('"%lu %lx %ld %ul", 1ul << 40, 1ul << 36, -2l, 3ul', "1099511627776 1000000000 -2 3"),
        ('"%v4u %v4u %u", uvec4(1, 2, 3, 4), uvec4(5, 6, 7, 8), 9u', "1, 2, 3, 4 5, 6, 7, 8 9"),
        ('"%d %u %g %d", int8_t(-3), uint16_t(9), float16_t(0.5), i == 0', "-3 9 0.5 1"),
        ('"%d %f %d", 1.5, 2', "1.5 2.000000 %d"),
        ('"%hd %hhu %.f %c", 1, 2u, 3.0, 65', "1 2 3 A"),
        ('"// kept /* too */"', "// kept /* too */"),
    ],
)
def test_formats(capsys, device, arguments, text):
    speaker(f"debugPrintfEXT({arguments});", "local_size_x = 1")(x=vkkit.zeros(1), groups=1)
    device.synchronize()
    assert capsys.readouterr().out == text + "\n"


def test_a_dispatch_prints_only_so_much(capsys, device):
    kernel, x = speaker('debugPrintfEXT("%u", i);'), vkkit.zeros(1)
    kernel(x=x, threads=4096)
    kernel(x=x, threads=32)
    device.synchronize()
    lines = capsys.readouterr().out.splitlines()
    assert lines[:1000] + lines[1001:] == [str(i) for i in (*range(1000), *range(32))]
    assert lines[1000].startswith("... and 3,096 more lines")
    kernel(x=x, threads=2**20 + 2**10)
    device.synchronize()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == printing.MAX_LINES + 2
    assert "no room" in lines[-1]


def test_replays_plans_and_checks_print_once_and_timings_do_not(capsys):
    kernel = speaker('debugPrintfEXT("%g", x[0]);', "local_size_x = 1")

    @vkkit.stage(reference=lambda x: x, planned=True)
    def speaks(x, *, config):
        kernel(x=(y := x.copy()), groups=1)
        return y

    x = vkkit.array(np.float32([1]))
    with vkkit.record() as pipeline:
        speaks(x)
    x.write([2])
    pipeline.run()
    speaks(x)
    speaks(x).numpy()
    assert capsys.readouterr().out.split() == ["1", "2", "2", "2"]
    assert vkkit.check(speaks, x)
    vkkit.measure(speaks, x, samples=2)
    assert capsys.readouterr().out.split() == ["2", "2"]


def test_lines_that_no_wait_printed_come_at_exit():
    code = '#extension GL_EXT_debug_printf : require\nvoid main() { debugPrintfEXT("last words"); }'
    assert "last words" in run_python(f"import vkkit; vkkit.kernel({code!r})(groups=1)")


def test_what_cannot_be_printed_is_refused():
    with pytest.raises((TypeError, vkkit.CompileError), match="debugPrintfEXT"):
        speaker('debugPrintfEXT("%f", mat2(1));')(x=vkkit.zeros(1), groups=1)
