"""Shaders that arrive compiled, and the ways in which other projects declare their arguments."""

import struct
import subprocess

import numpy as np
import pytest
from compiling import ENVIRONMENT, glslc, hlsl, run, stripped

import vkkit
from vkkit.runtime import kernel as kernel_module
from vkkit.runtime.compile import tools
from vkkit.runtime.vulkan import cooperative

RAMP = np.arange(100, dtype=np.float32)

SCALE = """#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint BLOCK = 32;
layout(constant_id = 1) const float gain = 1.0;
layout(binding = 0) readonly buffer Src { float src[]; };
layout(set = 1, binding = 1) buffer Dst { float dst[]; };
layout(push_constant) uniform Push { uint n; float offset; };
shared float tile[BLOCK];
void main() {
    uint i = gl_WorkGroupID.x * BLOCK + gl_LocalInvocationID.x;
    tile[BLOCK - 1 - gl_LocalInvocationID.x] = i < n ? src[i] : 0.0;
    barrier();
    if (i < n) dst[i] = tile[gl_WorkGroupSize.x - 1 - gl_LocalInvocationID.x] * gain + offset;
}
"""


@pytest.fixture(scope="module")
def code():
    return glslc(SCALE)


def scaled(kernel, **more):
    dst = vkkit.empty(100)
    kernel({0: RAMP, (1, 1): dst}, push_constants=(100, 0.5), threads=100, **more)
    return dst.numpy()


@pytest.mark.parametrize("target", ["1.0", "1.1", "1.2", "1.3"])
def test_every_version_by_name_and_stripped(target):
    code, dst = glslc(SCALE, f"--target-env=vulkan{target}"), vkkit.empty(100)
    vkkit.kernel(code)(src=RAMP, dst=dst, n=100, offset=1, threads=100, config={"gain": 2, "local_size": 8})
    assert np.array_equal(dst, 2 * RAMP + 1)
    bare = vkkit.kernel(stripped(code))
    assert bare.pipeline().local_size == (32, 1, 1)
    assert np.array_equal(scaled(bare), RAMP + 0.5)
    assert np.array_equal(scaled(bare, config={0: 16, "1": 3}), 3 * RAMP + 0.5)


def test_stripped_arguments(code):
    kernel, dst = vkkit.kernel(stripped(code)), vkkit.empty(100)
    kernel({0: RAMP, 1: dst}, push_constants=struct.pack("If", 100, 7), threads=100)
    assert np.array_equal(dst, RAMP + 7)
    for arguments, error, message in [
        ({0: RAMP, "push_constants": (1, 2)}, TypeError, r"'binding \(1, 1\)' is missing"),
        ({0: RAMP, 1: dst}, TypeError, r"push_constants=\("),
        ({0: RAMP, 1: dst, 5: dst, "push_constants": (1, 2)}, TypeError, "no argument 5"),
        ({0: RAMP, 1: dst, "push_constants": (1,)}, TypeError, "a tuple of those"),
        ({0: RAMP, 1: dst, "push_constants": (1.5, 2)}, TypeError, "is uint32"),
        ({0: RAMP, 1: dst, "push_constants": b"1234"}, ValueError, "is 8 bytes"),
    ]:
        with pytest.raises(error, match=message):
            kernel(arguments, threads=1)
    with pytest.raises(ValueError, match=r"no specialisation constant or macro '7'.* 0"):
        kernel.pipeline({7: 1})


def test_a_stripped_shader_is_tuned_by_constant_id(code):
    kernel = vkkit.kernel(stripped(code))

    def scale(x, *, config):
        kernel({0: x, 1: (y := x.empty_like())}, push_constants=(100, 0), threads=100, config=config)
        return y

    sweep = vkkit.tune(vkkit.stage(space={"0": [8, 16], "1": [1, 2]}, reference=np.copy)(scale), RAMP)
    assert {(one.config["1"], one.status) for one in sweep.results} == {(1, "ok"), (2, "wrong")}
    with pytest.raises(TypeError, match="constant_id as '0'"):
        vkkit.stage(space={0: [8, 16]})(scale)


def test_a_file_reloads_and_survives_being_half_written(code, tmp_path):
    (path := tmp_path / "scale.bin").write_bytes(code)
    kernel = vkkit.kernel(path)
    path.write_bytes(code[:400])
    with pytest.raises(vkkit.CompileError, match=r"scale\.bin is not valid SPIR-V"):
        scaled(kernel)
    path.write_bytes(glslc(SCALE.replace("+ offset", "- offset")))
    assert np.array_equal(scaled(kernel), RAMP - 0.5)


@pytest.mark.parametrize("source", [SCALE, "compiled"])
def test_a_constant_that_also_sets_the_workgroup_size(source, code):
    source = code if source == "compiled" else source
    kernel = vkkit.kernel(source)
    for config in None, {"BLOCK": 8}, {"local_size": 8}, {"BLOCK": 8, "local_size": 8, 0: 8}:
        assert np.array_equal(scaled(kernel, config=config), RAMP + 0.5)
        assert kernel.pipeline(config).local_size[0] == (8 if config else 32)
    with pytest.raises(ValueError, match="'BLOCK' and 'local_size' are both constant_id 0"):
        kernel.pipeline({"BLOCK": 8, "local_size": 16})
    assert vkkit.kernel(source, config={"BLOCK": 8}).pipeline({"local_size": 16}).local_size[0] == 16


def test_defaults_that_leave_an_array_empty():
    kernel = vkkit.kernel("""layout(constant_id = 0) const uint N = 1; layout(binding = 0) buffer X { uint x; };
        void main() { uint own[N / 2]; own[0] = own.length(); x = own[0]; }""")
    with pytest.raises(vkkit.UnsupportedError, match="would have 0 elements"):
        kernel(x=(x := vkkit.empty(1, np.uint32)), groups=1)
    kernel(x=x, groups=1, config={"N": 6})
    assert x.item() == 3


def test_hlsl():
    code = hlsl(
        """struct Particle { float3 position; float mass; };
        StructuredBuffer<Particle> particles; RWStructuredBuffer<float> result; RWByteAddressBuffer raw;
        float gain; uint n;
        cbuffer Camera { float2x3 m; float weights[2]; };
        [numthreads(8, 1, 1)] void weigh(uint3 i : SV_DispatchThreadID) {
            if (i.x < n) result[i.x] = gain * particles[i.x].mass + mul(m, float3(0, 0, 1)).x + weights[1];
            raw.Store(0, n);
        }""",
        "-fentry-point=weigh",
        "-fhlsl-functionality1",
    )
    particles, m, raw = RAMP.reshape(25, 4), np.arange(6).reshape(2, 3), vkkit.empty(1, np.uint32)
    named = {"particles": particles, "result": vkkit.empty(25), "raw": raw, "gain": 2, "n": 25}
    vkkit.kernel(code)(**named, Camera={"m": m, "weights": [0, 0.5]}, threads=25)
    assert np.array_equal(named["result"], 2 * particles[:, 3] + m[0, 2] + 0.5)
    assert raw.item() == 25
    numbers = {one.name: one.binding for one in vkkit.kernel(code).pipeline().bindings}
    given = {
        "particles": particles,
        "result": vkkit.empty(25),
        "raw": raw,
        "$Global": (2, 25),
        "Camera": (m.T, [0, 0.5]),
    }
    vkkit.kernel(stripped(code))({numbers[name]: value for name, value in given.items()}, threads=25)
    assert np.array_equal(given["result"], named["result"])


def test_registers_that_collide():
    text = """cbuffer C : register(b0) { float a; }; RWStructuredBuffer<float> y : register(u0);
        [numthreads(1, 1, 1)] void main() { y[0] = a; }"""
    with pytest.raises(vkkit.UnsupportedError, match="different kinds, but share binding 0"):
        vkkit.kernel(hlsl(text))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Two compute shaders and a fragment shader in one module."""
    folder = tmp_path_factory.mktemp("library")
    texts = {
        "fill": "layout(local_size_x = 4) in; layout(binding = 0) buffer X { int x[]; };"
        "layout(push_constant) uniform P { int value; }; void main() { x[gl_GlobalInvocationID.x] = value; }",
        "count": "layout(local_size_x = 2) in; layout(binding = 0) buffer Y { float y[]; }; shared float tile[9];"
        "layout(push_constant) uniform P { float step; }; void main() { tile[0] = step; y[0] = tile[0]; }",
        "paint": "layout(location = 0) out vec4 color; void main() { color = dFdx(gl_FragCoord); }",
    }
    for name, text in texts.items():
        code = glslc("#version 450\n" + text, "--target-env=vulkan1.3", stage="frag" if name == "paint" else "compute")
        renamed = run("spirv-dis", code).replace(b'%main "main"', f'%main "{name}"'.encode(), 1)
        (folder / name).write_bytes(run("spirv-as", renamed))
    subprocess.run(["spirv-link", *texts, "-o", "all.spv"], cwd=folder, env=ENVIRONMENT, check=True)
    return folder / "all.spv"


def test_several_entry_points(library):
    fill, count = (vkkit.kernel(library, entry=name) for name in ("fill", "count"))
    fill(x=(x := vkkit.empty(4, np.int32)), value=7, groups=1)
    count({0: (y := vkkit.empty(1))}, step=2.5, groups=1)
    assert (x.numpy().tolist(), y.item()) == ([7] * 4, 2.5)
    assert [one.statistics()["Shared memory"] for one in (fill, count)] == [0, 36]
    assert [fill.disassemble().count(word) for word in ("OpEntryPoint", "OpFunctionEnd")] == [1, 1]
    assert vkkit.sanitize(fill, x=x, value=7, groups=2).findings[0].kind == "out of bounds"
    assert tools.first_fault(fill.spirv()) is None
    for entry, error, message in [
        (None, ValueError, "needs entry=. Its compute shaders are: fill, count"),
        ("fil", ValueError, "Did you mean 'fill'"),
        ("paint", vkkit.CompileError, "'paint' is a fragment shader"),
    ]:
        with pytest.raises(error, match=message):
            vkkit.kernel(library, entry=entry)


def test_a_pointer_to_plain_numbers():
    """As Slang compiles `uniform float* p`."""
    text = """OpCapability Shader
        OpCapability PhysicalStorageBufferAddresses
        OpMemoryModel PhysicalStorageBuffer64 GLSL450
        OpEntryPoint GLCompute %main "main" %push
        OpExecutionMode %main LocalSize 1 1 1
        OpMemberName %Push 0 "p"
        OpDecorate %Push Block
        OpMemberDecorate %Push 0 Offset 0
        OpDecorate %pointer ArrayStride 4
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %zero = OpConstant %int 0
        %two = OpConstant %int 2
        %pointer = OpTypePointer PhysicalStorageBuffer %int
        %Push = OpTypeStruct %pointer
        %to_block = OpTypePointer PushConstant %Push
        %to_member = OpTypePointer PushConstant %pointer
        %push = OpVariable %to_block PushConstant
        %main = OpFunction %void None %function
        %start = OpLabel
        %member = OpAccessChain %to_member %push %zero
        %p = OpLoad %pointer %member
        %third = OpPtrAccessChain %pointer %p %two
        OpStore %third %two Aligned 4
        OpReturn
        OpFunctionEnd"""
    kernel, p = vkkit.kernel(run("spirv-as", text)), vkkit.zeros(3, np.int32)
    kernel(p=p, groups=1)
    assert p.numpy().tolist() == [0, 0, 2]
    with pytest.raises(TypeError, match="holds int32"):
        kernel(p=vkkit.zeros(3), groups=1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda code: b"", "empty"),
        (lambda code: code[:16], "cut short"),
        (lambda code: code[:-1], "cut short"),
        (lambda code: code[:-4], "Missing OpFunctionEnd"),
        (lambda code: code[:600] + bytes(40) + code[640:], "not valid SPIR-V"),
        (lambda code: b"\x7fELF" + code[4:], "magic number"),
        (lambda code: np.frombuffer(code, np.uint32).byteswap().tobytes(), "swapped"),
        (lambda code: code[:16] + b"1" + code[17:], "reserved word"),
        (lambda code: code.replace(b"main", b"m\xffin"), "not UTF-8"),
        (lambda code: SCALE.encode(), "It is text"),
        (lambda code: glslc("#version 450\nvoid main() {}", stage="vertex"), "is a vertex shader"),
    ],
)
def test_what_is_not_a_compute_shader(code, spoil, message, tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_module, "Pipeline", None)
    (tmp_path / "bad.spv").write_bytes(spoil(code))
    for source in spoil(code), tmp_path / "bad.spv":
        with pytest.raises(vkkit.CompileError, match=message):
            vkkit.kernel(source)


def test_corrupt_code_is_refused_or_is_still_valid(code, rng):
    """What gets through is built, and the validation layer judges it."""
    refused = 0
    for _ in range(300):
        words = np.frombuffer(code, np.uint32).copy()
        at = rng.integers(len(words))
        words[at] = rng.choice([0, words[at] + 1, words[at] ^ 1 << rng.integers(32), rng.integers(2**32)])
        try:
            vkkit.kernel(words.tobytes())
        except (vkkit.CompileError, ValueError):
            refused += 1
    assert 150 < refused < 300


def test_the_programs_stand_in_for_the_library(code, monkeypatch):
    text = vkkit.kernel(code).disassemble()
    monkeypatch.setattr(tools, "_library", lambda: None)
    monkeypatch.setenv("PATH", ENVIRONMENT["PATH"])
    assert vkkit.kernel(code).disassemble() == text
    with pytest.raises(vkkit.CompileError, match="Missing OpFunctionEnd"):
        vkkit.kernel(code[:-4])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(vkkit.CompileError, match="Install spirv-tools"):
        vkkit.kernel(code)


def test_slang_is_not_named_to_a_validator_that_may_be_older(code):
    unknown, glsl, slang, nonsense = (struct.pack("III", 3 << 16 | 3, language, 450) for language in (0, 2, 11, 99))
    assert unknown in tools._of_no_language(code.replace(glsl, slang))
    assert np.array_equal(scaled(vkkit.kernel(code.replace(glsl, slang))), RAMP + 0.5)
    with pytest.raises(vkkit.CompileError, match="source language"):
        vkkit.kernel(code.replace(glsl, nonsense))


def test_options_that_do_not_apply(code, tmp_path):
    with pytest.raises(ValueError, match="compiled already"):
        vkkit.kernel(code, defines={"A": 1})
    with pytest.raises(ValueError, match="entry point is 'main'"):
        vkkit.kernel(SCALE, entry="scale")
    (tmp_path / "a.hlsl").write_text("void main() {}")
    with pytest.raises(vkkit.CompileError, match="Compile it to SPIR-V"):
        vkkit.kernel(tmp_path / "a.hlsl")


@pytest.mark.parametrize("source", [SCALE, "compiled"])
def test_frozen_code_needs_no_config(source, code):
    kernel, config = vkkit.kernel(code if source == "compiled" else source), {"BLOCK": 16, "gain": -1.5}
    assert "Spec" not in kernel.disassemble(config)
    assert "LocalSize" in kernel.disassemble(config)
    again = vkkit.kernel(kernel.spirv(config))
    assert again.pipeline().local_size == (16, 1, 1)
    assert np.array_equal(scaled(again), -1.5 * RAMP + 0.5)


@pytest.mark.parametrize(("a", "b"), [(-7, 2), (7, 2**32 - 3), (-(2**31), 5), (2**31 - 1, 31)])
def test_frozen_expressions_are_what_the_driver_works_out(a, b):
    expressions = "a / 3, (a & 255) % 3, a >> 1, a * a, -a, ~b, b / 3u, b % 7u, b >> 1, b << 3, b - 9u, a < 0, b > 9u, "
    expressions += "flag ? a : 1, int(small) + a, int(big >> 33), ivec2(a, 4).yx.y, int16_t(a)"
    stores = "".join(f"y[{i}] = int({one});" for i, one in enumerate(expressions.replace("a, 4", "a,4").split(", ")))
    kernel = vkkit.kernel(f"""#include "lib/core.glsl"
        layout(constant_id = 0) const int a = 0; layout(constant_id = 1) const uint b = 0;
        layout(constant_id = 2) const bool flag = false; layout(constant_id = 3) const int8_t small = int8_t(0);
        layout(constant_id = 4) const int64_t big = 0l;
        layout(binding = 0) buffer Y {{ int y[]; }};
        void main() {{ {stores} }}""")
    config = {"a": a, "b": b, "flag": True, "small": -3, "big": a << 20}
    expected, got = vkkit.empty(18, np.int32), vkkit.empty(18, np.int32)
    kernel(y=expected, groups=1, config=config)
    vkkit.kernel(kernel.spirv(config))(y=got, groups=1)
    assert got.numpy().tolist() == expected.numpy().tolist()


def test_defines():
    text = """#ifndef SCALE
        #define SCALE 1
        #endif
        layout(constant_id = 0) const uint SUBGROUP_SIZE = 32;
        layout(binding = 0) buffer Y { TYPE y; };
        void main() {
        #if defined(ON) && !defined(OFF)
            y = TYPE(SCALE * SUBGROUP_SIZE);
        #endif
        #undef TYPE
        #define TYPE 5
            y += TYPE;
        }"""
    kernel = vkkit.kernel(text, defines={"TYPE": "int", "SCALE": 2, "ON": None, "OFF": False, "UNUSED": "vec4"})
    for config, expected in (None, 69), ({"SCALE": 3, "UNUSED": 1, "SUBGROUP_SIZE": 2}, 11):
        kernel(y=(y := vkkit.empty(1, np.int32)), groups=1, config=config)
        assert y.item() == expected
    with pytest.raises(TypeError, match="defines is a dict"):
        vkkit.kernel(text, defines=["ON"])


VIEWS = """#include "lib/core.glsl"
struct Block { float16_t scale; int8_t steps[2]; };
layout(binding = 0) readonly buffer A { Block blocks[]; };
layout(binding = 0) readonly buffer A32 { uint words[]; };
layout(binding = 1) readonly buffer Before { float before[]; };
layout(binding = 1) writeonly buffer After { float after[]; };
layout(binding = 2) buffer Spare { float spare[]; };
layout(binding = 3) uniform samplerCube sky;
void main() { after[0] = before[1] + float(blocks[1].scale) * float(blocks[1].steps[0]) + (words[1] >> 24); }
"""


def test_blocks_that_share_a_binding_take_one_array():
    kernel = vkkit.kernel(VIEWS)
    blocks = np.array([(0, (0, 0)), (0.5, (-3, 7))], [("scale", "f2"), ("steps", "i1", 2)])
    for key, data in ("blocks", blocks), ("A32", blocks.view("u4")), ("words", blocks.view("u1")), (0, blocks):
        y = vkkit.array([0, 100], np.float32)
        kernel({key: data}, after=y, groups=1)
        assert y.numpy()[0] == 105.5
    with vkkit.record() as recording:
        kernel(blocks=blocks, before=y, after=y, groups=1)
    assert y in recording.commands[-1].reads.values()
    assert y in recording.commands[-1].writes.values()
    with pytest.raises(TypeError, match="'before' and 'after' are one argument"):
        kernel(blocks=blocks, before=y, after=y.copy(), groups=1)
    with pytest.raises(TypeError, match="holds float16 and int8"):
        kernel(blocks=np.zeros(2), after=y, groups=1)


def test_an_unused_binding_is_optional_but_still_poisoned():
    kernel, kept = vkkit.kernel(VIEWS), vkkit.zeros(2)
    assert sorted(one.binding for one in kernel.pipeline().bindings) == [0, 1]

    @vkkit.stage(reference=lambda: np.zeros(2))
    def idle(*, config):
        kernel(words=np.zeros(2, np.uint32), after=vkkit.zeros(2), spare=kept, sky=None, groups=1)
        return kept

    assert vkkit.check(idle).unwritten == 2


def test_a_buffer_and_a_push_constant_of_one_name():
    kernel = vkkit.kernel("""layout(binding = 0) buffer X { int x; }; layout(push_constant) uniform P { int x; } p;
        void main() { x = p.x; }""")
    kernel(x=(x := vkkit.empty(1, np.int32)), push_constants={"x": 4}, groups=1)
    assert x.item() == 4


def test_an_array_of_descriptors_is_refused():
    with pytest.raises(vkkit.UnsupportedError, match="'all' is an array of descriptors"):
        vkkit.kernel("layout(binding = 0) buffer X { int x; } all[2]; void main() { all[1].x = 1; }")


def test_a_cooperative_matrix_that_the_device_lacks(device):
    if not cooperative.fragments(device):
        pytest.skip("the device has no cooperative matrices")
    kernel = vkkit.kernel("""#extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        #pragma use_vulkan_memory_model
        layout(local_size_x_id = 0) in; layout(binding = 0) buffer X { float x[]; };
        layout(constant_id = 1) const int M = 3; layout(constant_id = 2) const int N = 5;
        void main() { coopMatStore(coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>(1), x, 0, N, 0); }
        """)
    m, n, _ = cooperative.fragments(device)[0]
    x = vkkit.empty((m, n))
    for config, message in ({}, "cooperative matrix of 3 by 5"), ({"M": m, "N": n}, "whole subgroups"):
        with pytest.raises(vkkit.UnsupportedError, match=message):
            kernel(x=x, groups=1, config=config)
    kernel(x=x, groups=1, config={"M": m, "N": n, "local_size": device.subgroup_size})
    assert (x.numpy() == 1).all()
