import re

import numpy as np
import pytest
from compiling import glslc
from helpers import profiled, with_device_length

import vkkit
from vkkit.__main__ import cases
from vkkit.sanitizer import inspectors

ADD_ONE = """layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool tested = false;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform P { uint n, stride; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (!tested || i < n) y[i < n ? i : i * stride] = x[i] + 1;
}"""


@pytest.fixture
def kernel():
    return vkkit.kernel(ADD_ONE, name="add_one", config={"local_size": 64})


@pytest.fixture
def add_one(kernel):
    @vkkit.stage(
        space={"local_size": [20, 64]}, default={"local_size": 64, "tested": False}, reference=lambda x, stride: x + 1
    )
    def add_one(x, stride=1, *, config):
        y = x.empty_like()
        kernel(x=x, y=y, n=x.capacity, stride=stride, threads=x.count, config=config)
        return y.with_count(x.device_count)

    return add_one


X = np.arange(100, dtype=np.float32)


@pytest.fixture(params=[1, 2, 10**7])
def stride(request, device):
    if request.param > 2 and not device.software:
        pytest.skip("if the check failed, this could take a GPU down")
    return request.param


def test_check_calls_a_write_past_a_bound_buffer_wrong(add_one, stride):
    report = vkkit.check(add_one, X, stride)
    assert not report
    assert (
        f"add_one:8: out of bounds: thread 100 writes y[{100 * stride}], past the end of a float32[100]"
        in report.reason
    )
    assert vkkit.check(add_one, X, stride, config={"tested": True})
    assert vkkit.check(add_one, X[:64], stride)


POINTERS = """#include "lib/core.glsl"
layout(local_size_x = 64) in;
UPDATES(Floats, float, 4);
READS(Table, uint64_t, 8);
layout(binding = 0) buffer Old { float old[1]; };
layout(push_constant) uniform P { Floats y; Table table; uint64_t raw; uint stride; };
void add(Floats to, uint at) { to.at[at] += 1; }
void main() {
    uint i = gl_GlobalInvocationID.x;
    add(y, i * stride);
    Floats(table.at[0]).at[i] += 1;
    Floats(raw).at[i] += 1;
    old[i] += 1;
}"""


def test_check_follows_a_pointer_and_leaves_unnamed_arrays_to_the_real_run(stride):
    kernel = vkkit.kernel(POINTERS)

    @vkkit.stage(reference=lambda: [np.ones(64)] * 4)
    def work(*, config):
        y, listed, raw, old = outputs = [vkkit.zeros(64) for _ in range(4)]
        table = np.uint64([listed.storage.address])
        kernel(y=y, table=table, raw=raw.storage.address, old=old, stride=stride, groups=1)
        return outputs

    report = vkkit.check(work)
    assert report if stride == 1 else f" y[{64 if stride == 2 else stride}], past the end" in report.reason


def test_check_says_when_it_cannot_test_the_writes():
    blocks = "".join(f"layout(binding = {i}) buffer B{i} {{ float b{i}; }};\n" for i in range(4))
    with profiled("minimum"):
        kernel = vkkit.kernel(blocks + "void main() { b0 = b1 + b2 + b3; }")
        arrays = {f"b{i}": vkkit.zeros(()) for i in range(4)}
        work = vkkit.stage(reference=lambda: 0)(lambda *, config: kernel(**arrays, groups=1) or arrays["b0"])
        with pytest.warns(UserWarning, match="would go unseen. The sanitizer adds a buffer"):
            assert vkkit.check(work)


def test_tune_and_measure_do_too(add_one):
    sweep = vkkit.tune(add_one, X, samples=1, progress=False)
    assert {one["local_size"]: one["status"] for one in sweep.table()} == {20: "ok", 64: "wrong"}
    with pytest.raises(AssertionError, match="went out of bounds"):
        vkkit.measure(add_one, X)


def test_a_result_that_is_wrong_as_well_keeps_its_mismatch(add_one):
    report = vkkit.check(vkkit.stage(reference=lambda x: x)(lambda x, *, config: add_one(x)), X)
    assert "out of bounds" in report.reason
    assert report.index == (0,)


def test_checked_kernels_may_write_past_the_end(device):
    kernel = vkkit.kernel(ADD_ONE, config={"local_size": 64}, checked=True)

    def work(x, *, config):
        kernel(x=x, y=(y := x.empty_like()), n=100, stride=1, threads=100)
        return y

    assert vkkit.check(vkkit.stage(reference=lambda x: x + 1)(work), X)


def test_the_trial_run_of_a_check_leaves_no_trace():
    bump = vkkit.kernel("layout(binding = 0) buffer B { uint b; }; void main() { b += 1; }")
    calls = vkkit.zeros((), np.uint32)
    assert vkkit.check(vkkit.stage(reference=lambda: 1)(lambda *, config: bump(b=calls, groups=1) or calls.copy()))
    assert int(calls) == 1


def test_a_stage_a_recording_and_a_function_with_a_length_on_the_device(add_one):
    x = with_device_length(X, spare=3)
    with vkkit.record() as pipeline:
        add_one(x, config={"tested": True})
    assert vkkit.sanitize(pipeline)
    for report in vkkit.sanitize(add_one, x), vkkit.sanitize(lambda: vkkit.scan(add_one(add_one(x)))):
        assert [(one.kind, one.name, one.index, one.line) for one in report.findings] == [
            ("out of bounds", name, 103, 8) for name in "xy"
        ]
    assert report.findings[0].count == 2 * 25
    assert np.array_equal(report.result, np.cumsum(X + 2))


def test_the_arguments_are_left_alone_and_so_are_the_neighbours(kernel, unguarded):
    x, y, neighbour = (vkkit.array(X) for _ in range(3))

    def work():
        kernel(x=x, y=neighbour, n=100, stride=1, threads=4096)

    assert not vkkit.sanitize(kernel, x=x, y=y, n=100, stride=1, threads=4096)
    assert np.array_equal(y, X)
    assert not vkkit.sanitize(work)
    assert np.array_equal(np.stack([x, y, neighbour]), [X, X, X + 1])


def test_what_was_written_is_followed_from_one_step_to_the_next(kernel):
    def work(how):
        half, other = vkkit.empty(128), vkkit.empty(128)
        kernel(x=vkkit.zeros(64), y=half, n=64, stride=1, threads=64)
        if how == "upload":
            half.write(np.zeros(128, np.float32))
        elif how == "copy over it":
            half.write(vkkit.zeros(128))
        kernel(x=half.copy() if how == "copy of it" else half, y=other, n=128, stride=1, threads=128)

    for how in "nothing", "copy of it":
        (found,) = vkkit.sanitize(work, how).findings
        assert (found.kind, found.name, found.index, found.threads) == ("uninitialised", "x", 64, [*range(64, 128)])
    assert vkkit.sanitize(work, "upload")
    assert vkkit.sanitize(work, "copy over it")


def test_an_earlier_write_counts_however_it_was_made(kernel):
    made = [vkkit.empty(64) for _ in range(3)]
    made[0].write(X[:64])
    kernel(x=made[0], y=made[1], n=64, stride=1, threads=64)
    vkkit.sanitize(lambda: kernel(x=made[0], y=made[2], n=64, stride=1, threads=64))
    for x in *made, vkkit.scan(X[:64]), vkkit.scan(made[0]):
        assert vkkit.sanitize(kernel, x=x, y=vkkit.empty(64), n=64, stride=1, threads=64)


def test_two_names_for_one_array_race():
    shift = vkkit.kernel(ADD_ONE.replace("x[i] + 1", "x[(i + 1) % n]"), config={"local_size": 64})
    x = vkkit.array(X[:64])
    assert vkkit.sanitize(shift, x=x, y=x.copy(), n=64, stride=1, threads=64)
    assert {one.kind for one in vkkit.sanitize(shift, x=x, y=x, n=64, stride=1, threads=64).findings} == {"race"}


def test_threads_of_a_grid_with_two_axes_and_matrices():
    kernel = vkkit.kernel("""layout(local_size_x = 4, local_size_y = 2) in;
        layout(binding = 0, row_major) buffer M { mat4 m[]; };
        void main() { uvec2 at = gl_GlobalInvocationID.xy; m[at.y][at.x % 4][at.x / 4] = 1; }""")
    (found,) = vkkit.sanitize(kernel, m=vkkit.zeros((3, 4, 4)), threads=(8, 4)).findings
    assert (found.index, found.threads) == ((3, 0, 0), [(x, 3) for x in range(8)])


def test_a_bug_in_an_include_or_in_the_use_of_the_library_is_at_her_line(tmp_path):
    (tmp_path / "store.glsl").write_text("void store(uint v) {\n    y[gl_GlobalInvocationID.x] = v;\n}")
    (tmp_path / "twice.comp").write_text("""#include "lib/core.glsl"
        layout(local_size_x = 128) in;
        #include "lib/workgroup.glsl"
        layout(binding = 0) buffer Y { uint y[]; };
        #include "store.glsl"
        void main() {
            uint a = workgroup_reduce(1u);
            uint b = workgroup_reduce(2u);
            store(a + b);
        }""")
    report = vkkit.sanitize(vkkit.kernel(tmp_path / "twice.comp"), y=vkkit.empty(100, np.uint32), groups=1)
    assert {(one.kind, one.file, one.line, one.other_line) for one in report.findings} == {
        ("out of bounds", "store.glsl", 2, None),
        ("race", "twice.comp", 7, 8),
    }


def test_lines_are_right_after_a_line_directive_and_in_spirv():
    code = "#version 460\nlayout(binding = 0) buffer Y { uint y[]; };\n//line 100\nvoid main() {\n    y[1] += 1;\n}"
    for source in code.replace("//line", "#line"), glslc(code, "-g"):
        report = vkkit.sanitize(vkkit.kernel(source), y=vkkit.zeros(1, np.uint32), groups=1)
        assert "thread 0 writes y[1]" in repr(report)
        assert repr(report).endswith("line 5 | y[1] += 1;")


def test_a_shader_that_prints_can_be_sanitized(capsys):
    code = ADD_ONE.replace("    if (!t", '    if (i == 3) debugPrintfEXT("%g", x[i]);  if (!t')
    kernel = vkkit.kernel("#extension GL_EXT_debug_printf : require\n" + code, config={"local_size": 64})
    report = vkkit.sanitize(kernel, x=X, y=vkkit.empty(100), n=100, stride=1, threads=100)
    assert [(one.name, one.line) for one in report.findings] == [("x", 9), ("y", 9)]
    assert capsys.readouterr().out == "3\n"


def test_too_much_work_is_refused(kernel, monkeypatch):
    arguments = {"x": X, "y": vkkit.empty(100), "n": 100, "stride": 1, "config": {"tested": True, "local_size": 256}}
    with pytest.raises(vkkit.UnsupportedError, match="at most 8,388,608 accesses"):
        vkkit.sanitize(kernel, **arguments, threads=2**23 + 1)
    monkeypatch.setattr(inspectors, "MAX_ACCESSES", 128)
    with pytest.raises(vkkit.UnsupportedError, match="at most 128 accesses"):
        vkkit.sanitize(kernel, **arguments | {"config": {"tested": True}}, threads=100)


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="needs a stage, a kernel"):
        vkkit.sanitize(3)
    with pytest.raises(ValueError, match="ran no compute shader"):
        vkkit.sanitize(lambda: vkkit.zeros(3))
    with pytest.raises(ValueError, match="traced or timed"):
        vkkit.sanitize(lambda: vkkit.measure(vkkit.scan, X))
    with pytest.raises(ValueError, match="Do it outside the block"), vkkit.record():
        vkkit.sanitize(vkkit.scan, X)


def test_under_a_profile(add_one):
    with profiled("minimum"):
        assert {one.kind for one in vkkit.sanitize(add_one, X).findings} == {"out of bounds"}


# The variants of argsort are those of sort_pairs. unique and the sorted scatter are chains of other stages.
REPEATS = "many tiles|argsort,|unique|scatter, sorted"
BUILT_IN = {case.label: case for case in cases(5000) if not re.search(REPEATS, case.label)}
BUILT_IN["matmul, packed"] = BUILT_IN["matmul, coopmat"]._replace(config={"variant": "coopmat", "packed": True})


@pytest.mark.portability
@pytest.mark.parametrize("label", BUILT_IN)
def test_the_built_in_stages_are_clean_and_still_right(label):
    case = BUILT_IN[label]
    call = case.stage.bind(*case.arguments())
    expected, arguments = case.stage.expected(call)
    try:
        report = vkkit.sanitize(case.stage, *call.args, config=case.config)
    except vkkit.UnsupportedError as error:
        if "sanitize" in str(error) or case.config is None:
            raise
        pytest.skip(str(error))
    assert report, report
    case.stage.verify(report.result, expected, arguments)
