"""Each shader has one bug, on the line that is marked. Its mended twin, or a correct idiom, must come out clean."""

import re

import numpy as np
import pytest

import vkkit
from vkkit.sanitizer import inspectors
from vkkit.sanitizer.accesses import decoded

pytestmark = pytest.mark.subgroups

N = 100  # not a whole number of workgroups
HEAD = """#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) coherent buffer Y { uint y[]; };
layout(binding = 2) coherent buffer Blank { uint blank[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint word[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer One { uint value; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { uvec4 quad[]; };
layout(buffer_reference, buffer_reference_align = 1) buffer Bytes { uint8_t byte_[]; };
layout(push_constant) uniform P { Words p, none; uint n; uint table[4]; };
shared uint s[64], total, tile[8][8];
shared uvec4 wide[64];
struct Pair { uint key; uvec3 rest; };
shared Pair pairs[64];
void put(Words to, uint at) { to.word[at] = 1; } // in put
void wait() { barrier(); } // in wait
uint i = gl_GlobalInvocationID.x, t = gl_LocalInvocationID.x, g = gl_WorkGroupID.x;
void main() {
"""
OUT, RACE, BLANK, BARRIER = "out of bounds", "race", "uninitialised", "barrier"
PAST_N = list(range(N, 128))

# The kind, the array, the body, and what else must hold. {a|b} is the bug and its cure.
BUGS = {
    "write with no test": (OUT, "y", "{|if (i < n)} y[i] = 1; // here", {"index": N, "threads": PAST_N}),
    "read with no test": (OUT, "x", "s[t] = {|i >= n ? 0 :} x[i]; // here", {"threads": PAST_N}),
    "off by one": (OUT, "y", "if (i {<=|<} n) y[i] = 1; // here", {"index": N, "threads": [N]}),
    "left neighbour": (OUT, "x", "if (i < n {|&& i > 0}) y[i] = x[i - 1]; // here", {"index": -1, "threads": [0]}),
    "wild index": (OUT, "y", "if (i == 3) y[{500000000|5} + x[0]] = 1; // here", {"index": 500000000}),
    "wild index that wraps to 0": (OUT, "y", "if (i == 3) y[{0x40000000u|1} + x[0]] = 1; // here", {"index": 2**30}),
    "atomic": (OUT, "y", "if (i < n) atomicAdd(y[x[i] {+ 1|}], 1); // here", {"index": N, "threads": [N - 1]}),
    "reference": (OUT, "p", "{|if (i < n)} p.word[i] = 1; // here", {"index": N, "threads": PAST_N}),
    "wild reference": (OUT, "p", "if (i == 0) p.word[{900000000|9} + x[0]] = 1; // here", {"threads": [0]}),
    "wild read, the same in all lanes": (OUT, "p", "s[t] = p.word[n * {9000000|0}]; // here", {"index": 900000000}),
    "wild constant": (OUT, "p", "s[t] = p.word[{900000000|9}]; // here", {"index": 900000000}),
    "wild address": (OUT, "a pointer", "s[t] = Words(uint64_t({n|p})).word[0]; // here", {}),
    "reference in a function": (OUT, "p", "{|if (i < n)} put(p, i);", {"index": N, "marker": "// in put"}),
    "pointer arithmetic": (OUT, "p", "if (i < n) One(p)[i {+ 400|}].value = 1; // here", {"index": 400}),
    "a pointer in a variable": (
        OUT, "p", "Words q = Words(uint64_t(p) {- 4|});\nif (i == 0) q.word[0] = 1; // here", {"index": -1}
    ),
    "both neighbours": (
        OUT, "x", "if (i < n {|- 1 && i > 0}) y[i] = x[i - 1] + x[i + 1]; // here", {"threads": [0, N - 1]}
    ),
    "vector over the end": (OUT, "p", "if (i == 0) Quads(uint64_t(p) + {400|384}).quad[0] = uvec4(1); // here", {}),
    "None": (OUT, "none", "if (i == 0) y[0] = {none|p}.word[x[0]]; // here", {"message": "None was passed"}),
    "shared": (OUT, "s", "s[t {+ 1|}] = 1; // here", {"index": 64, "threads": [63, 127]}),
    "shared, by the global id": (OUT, "s", "s[{i|t}] = 1; // here", {"index": 64}),
    "inner index": (OUT, "tile", "if (t < 8) tile[2][t {+ 1|}] = 1; // here", {"index": (2, 8)}),
    "local array": (OUT, "own", "uint own[4];\nown[t % {5|4}] = 1; // here", {"index": 4}),
    "push constant array": (OUT, "table", "if (i < {5|4}) y[i] = table[i]; // here", {"index": 4}),
    "missing barrier": (RACE, "s", "s[t] = t;\n{|barrier();}\nif (i < n) y[i] = s[63 - t]; // here", {}),
    "inside a subgroup": (RACE, "s", "s[t] = t;\n{|subgroupBarrier();}\nif (i < n) y[i] = s[t ^ 1]; // here", {}),
    "a fence is no barrier": (
        RACE, "s", "s[t] = t;\nmemoryBarrierShared(); {|barrier();}\nif (i < n) y[i] = s[63 - t]; // here", {}
    ),
    "a subgroup's barrier is too little": (
        RACE, "s", "s[t] = t;\n{subgroupBarrier|barrier}();\nif (i < n) y[i] = s[63 - t]; // here", {}
    ),
    "reuse of a tile": (
        RACE, "s", "for (int k = 0; k < 2; k++) {\ns[t] = k; barrier(); i = s[63 - t]; // here\n{|barrier();}\n}", {}
    ),
    "scan in place": (
        RACE, "s", "s[t] = 1; barrier();\nuint v = t > 0 ? s[t - 1] : 0; // here\n{|barrier();}\ns[t] = v;", {}
    ),
    "tree reduction": (
        RACE,
        "s",
        "s[t] = 1; barrier();\nfor (uint d = 32; d > 0; d /= 2) {\n"
        "if (t < d) s[t] += s[t + d]; // here\n{|barrier();}\n}",
        {},
    ),
    "clearing races with atomics": (
        RACE, "total", "if (t == 0) total = 0; // here\n{|barrier();}\natomicAdd(total, 1);", {}
    ),
    "reading races with atomics": (
        RACE,
        "total",
        "if (t == 0) total = 0;\nbarrier(); atomicAdd(total, 1);\n{|barrier();}\nif (t == 63) y[g] = total; // here",
        {},
    ),
    "sum without atomics": (RACE, "y", "{y[0] += 1|atomicAdd(y[0], 1)}; // here", {"index": 0}),
    "one writer in each workgroup": (RACE, "y", "if (t == 0) y[{0|g}] = g; // here", {"threads": [0, 64]}),
    "the answer comes out right": (RACE, "y", "if (i < 2) y[{0|i}] = max(y[{0|i}], 7); // here", {"index": 0}),
    "shift in place": (RACE, "y", "if (i < n - 1) y[i] = {y|x}[i + 1]; // here", {}),
    "a barrier does not span workgroups": (
        RACE, "y", "if (t == 0) y[g] = 1;\nbarrier();\nif (t == 1) p.word[g] = y[{1 - g|g}]; // here", {}
    ),
    "last workgroup, with no fence": (
        RACE,
        "y",
        "if (t == 0) {\ny[g] = g + 1; {|memoryBarrierBuffer();}\n"
        "if (atomicAdd(p.word[0], 1) == 1) { memoryBarrierBuffer(); y[2] = y[0] + y[1]; } // here\n}",
        {},
    ),
    "a fence on shared memory sends no message": (
        RACE,
        "y",
        "if (t == 0) {\ny[g] = g + 1; {memoryBarrierShared|memoryBarrierBuffer}();\n"
        "if (atomicAdd(p.word[0], 1) == 1) { memoryBarrierBuffer(); y[2] = y[0] + y[1]; } // here\n}",
        {},
    ),
    "bins cleared by the kernel that fills them": (
        RACE,
        "y",
        "if (t == 0) total = 0; {if (i == 0) y[0] = 0;|}\nmemoryBarrierShared(); barrier(); atomicAdd(total, 1);\n"
        "memoryBarrierShared(); barrier(); if (t == 0) atomicAdd(y[0], total); // here",
        {},
    ),
    "a reset that does not know that it is last": (
        RACE, "y", "if (t == 0) { {atomicAdd(y[0], 1); if (g|if (atomicAdd(y[0], 1)} == 1) y[0] = 0; } // here", {}
    ),
    "a byte and its word": (
        RACE, "p", "if (i == 0) Bytes(p).byte_[{3|4}] = uint8_t(1);\nif (i == 70) y[0] = p.word[0]; // here", {}
    ),
    "shared is not zero": (BLANK, "total", "{|if (t == 0) total = 0; barrier();}\natomicAdd(total, 1); // here", {}),
    "last tile half loaded": (
        BLANK,
        "s",
        "{if (i < n) s[t] = x[i]|s[t] = i < n ? x[i] : 0}; barrier();\nuint v = s[63 - t]; // here",
        {"index": 63, "threads": list(range(64, 92))},
    ),
    "one component": (BLANK, "wide", "wide[t].x = 1; {|wide[t].y = 2;}\nuvec2 v = wide[t].xy; // here", {}),
    "one member": (BLANK, "pairs", "pairs[t].key = 1; {|pairs[t].rest = uvec3(0);}\nPair v = pairs[t]; // here", {}),
    "empty is not zero": (BLANK, "blank", "if (i < n) { {|blank[i] = 0;} blank[i] += 1; } // here", {"index": 0}),
    "barrier in a branch": (BARRIER, None, "if ({t < 63|n > 0}) barrier(); // here", {"threads": [63, 127]}),
    "one barrier, called from two branches": (
        BARRIER, None, "if ({t < 32|g == 0}) wait(); else wait();", {"marker": "// in wait"}
    ),
    "early return": (BARRIER, None, "{if (i >= n) return;|}\nbarrier(); // here", {"threads": PAST_N}),
    "uneven loop": (BARRIER, None, "for (uint k = {t|0}; k < n; k += 64)\nbarrier(); // here", {}),
}  # fmt: skip

CORRECT = {
    "atomics": "atomicAdd(y[0], 1); atomicMax(y[1], i); atomicExchange(y[2], i); atomicCompSwap(y[3], 0, i);",
    "atomic loads and stores": "atomicStore(y[0], i, gl_ScopeDevice, 0, 0); atomicLoad(y[0], gl_ScopeDevice, 0, 0);",
    "a compare-and-swap loop": """uint seen = y[0];
        while (seen < i) { uint before = atomicCompSwap(y[0], seen, i); seen = before == seen ? i : before; }""",
    "a flag that all set": "y[0] = 1; pairs[0] = Pair(1, uvec3(2));",
    "a barrier of one subgroup": """s[t] = t; barrier();
        if (gl_SubgroupID == 0) { uint v = s[t ^ 1]; subgroupBarrier(); s[t] = v; }
        barrier();
        if (i < n) y[i] = s[63 - t];""",
    "subgroup operations": """uint v = subgroupInclusiveAdd(1) + subgroupShuffleXor(t, 1);
        if (subgroupElect()) s[gl_SubgroupID] = v;
        barrier();
        if (t < gl_NumSubgroups) y[g * 32 + t] = s[t];""",
    "device memory across a barrier": "if (t == 0) y[g] = 1; memoryBarrierBuffer(); barrier(); s[t] = y[g];",
    "neighbouring bytes": "Bytes(p).byte_[i] = uint8_t(i);",
    "neighbouring components": "if (t < 4) wide[0][t] = t; barrier(); s[t] = wide[0].w;",
    "compaction": "if (i < n && x[i] % 2 == 0) blank[atomicAdd(y[0], 1)] = i;",
    "last workgroup, all threads": """if (i < n) blank[i] = i;
        memoryBarrierBuffer(); barrier();
        if (t == 0) total = atomicAdd(y[0], 1);
        barrier();
        if (total == 1) { memoryBarrierBuffer(); p.word[t] = blank[t] + blank[n - 1 - t]; }""",
    "release and acquire": """if (t == 0) {
        blank[g] = 1;
        uint before = atomicAdd(y[0], 1u, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
        if (before == 1) y[1] = blank[0] + blank[1]; }""",
    "a barrier that a whole workgroup skips": "if (g == 0) { s[t] = t; barrier(); y[t] = s[63 - t]; }",
}


def sanitized(body):
    arrays = {"x": np.arange(N, dtype=np.uint32), "y": vkkit.zeros(N, np.uint32), "p": vkkit.zeros(N, np.uint32)}
    kernel = vkkit.kernel(f"{HEAD}{body}\n}}", name="planted")
    blank = vkkit.empty(N, np.uint32)
    return vkkit.sanitize(kernel, **arrays, blank=blank, none=None, n=N, table=[1, 2, 3, 4], threads=N)


def form(body, side):
    return re.sub(r"\{([^{}|\n]*)\|([^{}\n]*)\}", lambda match: match[side], body)


@pytest.mark.parametrize("bug", BUGS)
def test_the_bug_is_found_and_its_cure_is_clean(device, bug):
    kind, name, body, more = BUGS[bug]
    if kind == BARRIER and not device.software:
        pytest.skip("on a GPU, a barrier that some threads miss may never open")
    if bug.startswith("wild") and not device.software:
        pytest.skip("if the sanitizer failed, this could take a GPU down")
    more = dict(more)
    report = sanitized(form(body, 1))
    marker = more.pop("marker", "// here")
    line = next(number for number, code in enumerate((HEAD + body).splitlines(), 1) if marker in code)
    assert not report
    assert {(one.kind, one.name, one.kernel) for one in report.findings} == {(kind, name, "planted")}, report
    found = next(one for one in report.findings if line in (one.line, one.other_line))
    assert more.pop("message", "") in found.message
    assert {key: getattr(found, key) for key in more} == more, report
    assert f"line {found.line} | " in repr(report)
    assert sanitized(form(body, 2)).findings == []


@pytest.mark.parametrize("idiom", CORRECT)
def test_correct_code_raises_no_alarm(idiom):
    report = sanitized(CORRECT[idiom])
    assert report, report
    assert report.accesses > 0


@pytest.mark.parametrize("bug", ["one writer in each workgroup", "a reset that does not know that it is last"])
@pytest.mark.parametrize("first_group", [0, 1])
def test_the_verdict_does_not_depend_on_which_workgroup_is_logged_first(monkeypatch, bug, first_group):
    def reordered(*arguments):
        log = decoded(*arguments)
        return log[np.argsort(log.group != first_group, kind="stable")]

    monkeypatch.setattr(inspectors, "decoded", reordered)
    _, _, body, more = BUGS[bug]
    (found,) = sanitized(form(body, 1)).findings
    assert (found.kind, found.threads) == (RACE, more.get("threads", [64, 0]))
    assert sanitized(form(body, 2))
