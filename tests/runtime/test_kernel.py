import numpy as np
import pytest
from helpers import with_device_length

import vkkit

SCALE = """#version 450
layout(local_size_x = 64, local_size_x_id = 0) in;
layout(constant_id = 1) const float gain = 1.0;
#define OFFSET 0
layout(binding = 0) readonly buffer Src { float src[]; };
layout(binding = 1) buffer Dst { float dst[]; };
layout(push_constant) uniform Push { uint n; float factor; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) dst[i] = src[i] * factor * gain + OFFSET;
}
"""


def one_thread(declarations, body, **options):
    return vkkit.kernel(
        f"""#version 460
        #include "lib/core.glsl"
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Out {{ float result[]; }};
        {declarations}
        void main() {{ {body} }}""",
        **options,
    )


@pytest.fixture(scope="module")
def scale():
    return vkkit.kernel(SCALE)


@pytest.fixture
def call():
    return {"src": vkkit.array(np.arange(100), np.float32), "dst": vkkit.empty(100), "n": 100, "factor": 2}


@pytest.mark.parametrize("size", [{"threads": 100}, {"groups": 2}, {"threads": (np.int64(100), 1)}])
def test_a_tutorial_shader(scale, call, size):
    scale(**call, **size)
    assert np.array_equal(call["dst"], 2 * np.arange(100))


def test_config_sets_constants_and_macros(scale, call):
    with vkkit.trace() as trace:
        scale(**call, threads=100, config={"local_size": 8, "gain": 1.5, "OFFSET": 1})
    assert np.array_equal(call["dst"], 3 * np.arange(100) + 1)
    assert trace.steps[0].groups == (13, 1, 1)


def test_numpy_may_be_read_but_not_written(scale, call):
    scale(**call | {"src": np.ones(100, np.float32)}, threads=100)
    assert call["dst"].numpy().sum() == 200
    with pytest.raises(TypeError, match=r"'dst' is a buffer and needs a vkkit\.array"):
        scale(**call | {"dst": np.ones(100, np.float32)}, threads=100)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"n": ...}, TypeError, "'n' is missing"),
        ({"factor": ..., "facter": 1}, TypeError, "no argument 'facter'. Did you mean 'factor'"),
        ({"n": 1.5}, TypeError, "'n' is uint32"),
        ({"n": "7"}, TypeError, "'n' is uint32"),
        ({"n": -1}, ValueError, "cannot hold -1"),
        ({"n": 2**32}, ValueError, "cannot hold"),
        ({"n": 2**70}, ValueError, "'n' is uint32"),
        ({"factor": 1e300}, ValueError, "cannot hold"),
        ({"factor": [1, 2]}, ValueError, "shape"),
        ({"src": np.ones(100)}, TypeError, "holds float32 in the shader, but the array is float64"),
        ({"src": None}, TypeError, "is a buffer"),
        ({"threads": ...}, TypeError, "threads= or groups="),
        ({"groups": 1}, TypeError, "threads= or groups="),
        ({"threads": -1}, ValueError, "negative"),
        ({"threads": 1.5}, TypeError, "whole numbers"),
        ({"threads": 2**50}, vkkit.UnsupportedError, "past this device's limit"),
        ({"config": {"gian": 2}}, ValueError, "no specialisation constant or macro 'gian'. Did you mean 'gain'"),
        ({"config": {"factor": 2}}, ValueError, "no specialisation constant or macro"),
        ({"config": {"local_size": 0}}, ValueError, "cannot have the size"),
        ({"config": {"local_size": 4096}}, vkkit.UnsupportedError, "4,096 threads"),
    ],
)
def test_wrong_calls(scale, call, change, error, message):
    with pytest.raises(error, match=message):
        scale(**{name: value for name, value in (call | {"threads": 100} | change).items() if value is not ...})


def test_a_fixed_size_cannot_be_configured():
    with pytest.raises(ValueError, match="local_size_x_id"):
        one_thread("", "", config={"local_size": 8})


def test_push_constants_of_every_shape():
    kernel = one_thread(
        """struct Pair { int a; vec2 b; };
        layout(push_constant) uniform P { bool flag; vec3 v; mat2x3 m; layout(row_major) mat2 r; Pair pair;
                                          int64_t big; float list[2]; uint threads; } p;""",
        """vec3 mv = p.m * p.v.xy;
        float all[] = {float(p.flag), p.v.z, mv.x, mv.z, (p.r * p.v.xy).x, p.pair.a, p.pair.b.y, float(p.big >> 40),
                       p.list[1], p.threads};
        for (int i = 0; i < 10; i++) result[i] = all[i];""",
    )
    result = vkkit.empty(10)
    values = {"flag": True, "v": (1, 10, 100), "m": [[1, 2], [3, 4], [5, 6]], "r": [[7, 8], [0, 0]], "list": [0, 0.5]}
    kernel({"threads": 9}, **values, pair={"a": -3, "b": (0, 4)}, big=-(5 << 40), result=result, threads=1)
    assert result.numpy().tolist() == [1, 100, 21, 65, 87, -3, 4, -5, 0.5, 9]
    with pytest.raises(TypeError, match="Pass it in a dict"):
        kernel(**values, pair={}, big=0, result=result, threads=1)


def test_names_sets_uniforms_and_references():
    kernel = one_thread(
        """layout(set = 2, binding = 5) buffer A { float data[]; } named;
        layout(set = 1, binding = 0) buffer Block { float head; float rest[]; };
        layout(binding = 1) uniform U { vec4 u; };
        layout(buffer_reference) readonly buffer Floats { float at[]; };
        layout(push_constant) uniform P { Floats pointer; uint64_t address; };""",
        "result[0] = named.data.length() + rest[0] + u.w + pointer.at[1] + Floats(address).at[0];",
    )
    result, four = vkkit.empty(1), vkkit.array([10, 100, 0, 1000], np.float32)
    kernel(result=result, named=four, Block=four, u=four, pointer=four, address=four, groups=1)
    assert result.item() == 4 + 100 + 1000 + 100 + 10
    with pytest.raises(ValueError, match="'u' needs at least 16 bytes"):
        kernel(result=result, named=four, Block=four, u=result, pointer=four, address=four, groups=1)


def test_a_uniform_block_takes_host_values():
    kernel = one_thread(
        "layout(binding = 1) uniform U { float dt; uint n; }; layout(binding = 2) uniform M { mat4 m; };",
        "result[0] = dt * n + (m * vec4(0, 1, 0, 0)).x;",
    )
    result, matrix = vkkit.empty(1), np.arange(16).reshape(4, 4)
    kernel(result=result, U={"dt": 0.5, "n": 3}, m=matrix, groups=1)
    assert result.item() == 1.5 + matrix[0, 1]
    with pytest.raises(TypeError, match="dict of dt, n"):
        kernel(result=result, U=np.array([0.5, 3]), m=matrix, groups=1)


def test_records_must_lie_as_the_shader_has_them():
    declarations = "struct P { vec3 pos; vec3 vel; }; layout(binding = 1) buffer B { P p[]; };"
    kernel, result = one_thread(declarations, "result[0] = p[1].vel.x;"), vkkit.empty(1)
    rows = np.arange(16, dtype=np.float32)
    for good in rows.reshape(2, 8), rows.view([("pos", "f4", 4), ("vel", "f4", 4)]):
        kernel(result=result, p=vkkit.array(good), groups=1)
        assert result.item() == 12
    for bad in ((4, 6), "f4"), (4, [("pos", "f4", 3), ("vel", "f4", 3)]), (4, [("all", "f8", 4)]):
        with pytest.raises(TypeError, match="32 bytes"):
            kernel(result=result, p=vkkit.zeros(*bad), groups=1)


@pytest.mark.parametrize(
    ("declarations", "expression", "value", "expected"),
    [
        ("#ifdef X\nconst int on = 1;\n#else\nconst int on = 0;\n#endif", "on", False, 0),
        ("#define X\n#if defined(X)\nconst int on = 1;\n#else\nconst int on = 0;\n#endif", "on", False, 0),
        ("#ifndef X\n#define X 1\n#endif", "X", False, 0),
        ("#define X 1.0", "X / 2", 3, 1.5),
        ("#define X false", "X ? 5 : 6", True, 5),
    ],
)
def test_a_macro_keeps_its_meaning(declarations, expression, value, expected):
    result = vkkit.empty(1)
    one_thread(declarations, f"result[0] = {expression};", config={"X": value})(result=result, groups=1)
    assert result.item() == expected


def test_a_plain_constant_is_not_a_macro():
    with pytest.raises(ValueError, match="no specialisation constant or macro 'TILE'"):
        one_thread("const uint TILE = 16;", "")(result=vkkit.empty(1), groups=1, config={"TILE": 3})


def test_an_extension_that_the_device_lacks(device, monkeypatch):
    monkeypatch.setattr(device, "features", device.features - {"VK_NV_shader_sm_builtins"})
    with pytest.raises(vkkit.UnsupportedError, match=r"SPV_NV_shader_sm_builtins.* lacks"):
        one_thread("#extension GL_NV_shader_sm_builtins : require", "result[0] = gl_SMIDNV;")


def test_an_extension_that_vkkit_leaves_off_is_not_blamed_on_the_device():
    with pytest.raises(vkkit.UnsupportedError, match="SPV_ARM_core_builtins, which vkkit does not enable"):
        one_thread("#extension GL_ARM_shader_core_builtins : require", "result[0] = gl_CoreIDARM;")


def test_a_shaders_own_subgroup_size_is_a_default(device):
    kernel, result = one_thread("#define SUBGROUP_SIZE 3", "result[0] = SUBGROUP_SIZE;"), vkkit.empty(1)
    for config, expected in (None, device.subgroup_size), ({"SUBGROUP_SIZE": 3}, 3):
        kernel(result=result, groups=1, config=config)
        assert result.item() == expected


def test_vec3_padding_is_caught():
    kernel = one_thread("layout(binding = 1) buffer V { vec3 points[]; };", "result[0] = points[1].x;")
    with pytest.raises(TypeError, match="pads each element to 16 bytes"):
        kernel(result=vkkit.empty(1), points=vkkit.zeros((4, 3)), groups=1)


def test_empty_arrays_and_grids(scale):
    scale(src=vkkit.empty(0), dst=vkkit.empty(0), n=0, factor=1, threads=0)
    result = vkkit.empty(1)
    kernel = one_thread("layout(binding = 1) buffer X { float x[]; };", "result[0] = x.length();")
    kernel(result=result, x=vkkit.empty(0), groups=1)
    assert result.item() == 0


def test_shared_memory_is_counted_with_the_config(device):
    declarations = "layout(constant_id = 0) const uint size = 1; shared vec2 cells[2 * size + 1];"
    kernel = one_thread(declarations, "cells[0].x = 1; result[0] = cells[0].x;")
    assert kernel.statistics({"size": 10})["Shared memory"] == 168
    with pytest.raises(vkkit.UnsupportedError, match="shared memory"):
        kernel(result=vkkit.empty(1), groups=1, config={"size": device.limits["maxComputeSharedMemorySize"] // 16})


MARK = """#version 460
layout(local_size_x = 4) in;
#include "lib/grid.glsl"
layout(binding = 0) buffer Marks { uint marks[]; };
layout(binding = 1) readonly buffer Count { uint count; };
void main() { if (INDEX < count) marks[INDEX] += 1; }
"""


@pytest.mark.parametrize("n", [0, 1, 201])
def test_a_device_count_as_threads(n):
    x = with_device_length(np.zeros(n, np.uint32))
    vkkit.kernel(MARK, config={"INDEX": "gl_GlobalInvocationID.x"})(marks=x, count=x.count, threads=x.count)
    assert x.with_count(None).numpy().tolist() == [1] * (n + 700)


def test_past_the_group_limit(device, monkeypatch):
    monkeypatch.setitem(device.limits, "maxComputeWorkGroupCount", (10, 100, 1))
    marks = vkkit.zeros(1001, np.uint32)
    for threads in 1001, marks.count:
        vkkit.kernel(MARK, config={"INDEX": "thread_index()"})(marks=marks, count=marks.count, threads=threads)
        with pytest.raises(vkkit.UnsupportedError, match="workgroups"):  # noqa: PT012
            plain = vkkit.kernel(MARK, config={"INDEX": "gl_GlobalInvocationID.x"})
            plain(marks=marks, count=marks.count, threads=threads)
            device.synchronize()
    assert marks.numpy().tolist() == [2] * 1001


def test_past_the_storage_range(device, scale, unguarded):
    n = device.limits["maxStorageBufferRange"] // 4 + 1
    if n > 2**26:
        pytest.skip("a binding reaches as far as an array on this device")
    big = vkkit.zeros(n)
    with pytest.raises(vkkit.UnsupportedError, match="buffer reference"):
        scale(src=big, dst=big, n=1, factor=1, threads=1)


def test_checked_mode_survives_a_wild_index(device):
    if not {"pipelineRobustness", "robustBufferAccess2"} <= device.features:
        pytest.skip("the device has no robust access")
    body = "result[far] = 1; result[1] = 1; result[0] = result[2 * far] + 5;"
    result = vkkit.empty(1)
    one_thread("layout(push_constant) uniform P { uint far; };", body, checked=True)(result=result, far=2**27, groups=1)
    assert result.item() == 5


def test_a_device_without_push_descriptors(device, monkeypatch):
    monkeypatch.setattr(device, "features", device.features - {"VK_KHR_push_descriptor"})
    add = vkkit.kernel("layout(binding = 3) buffer X { uint x[]; }; void main() { x[0] += 1u; }")
    x, y = vkkit.zeros(1, np.uint32), vkkit.zeros(1, np.uint32)
    with vkkit.record():
        for _ in range(200):  # more than one pool holds
            add(x=x, groups=1)
    add(x=y, groups=1)
    assert (x.item(), y.item()) == (200, 1)


def test_a_buffer_whose_length_alone_is_used_is_no_hazard():
    kernel = one_thread("layout(binding = 1) readonly buffer X { float x[]; };", "result[0] = x.length();")
    with vkkit.record():
        kernel(result=(result := vkkit.empty(1)), x=vkkit.zeros(4), groups=1)
    assert result.item() == 4


@pytest.mark.subgroups
def test_a_barrier_of_one_subgroup_holds_up_no_other():
    kernel = vkkit.kernel("""#extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 128) in;
        layout(binding = 0) buffer Y { uint y[]; };
        shared uint s[128];
        void main() {
            uint t = gl_LocalInvocationID.x;
            s[t] = t;
            for (uint i = 0; i <= gl_SubgroupID; i++) subgroupBarrier();
            y[t] = s[t ^ 1];
        }""")
    kernel(y=(y := vkkit.empty(128, np.uint32)), groups=1)
    assert np.array_equal(y, np.arange(128) ^ 1)
