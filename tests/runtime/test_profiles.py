"""Devices that we do not have: their profiles, their subgroup sizes and their lack of timestamps."""

import matplotlib.text
import numpy as np
import pytest
from helpers import profiled, run_python

import vkkit
from vkkit.framework import rules
from vkkit.runtime.vulkan import features, subgroups
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.profiles import PROFILES

EXPLAIN = """
import vkkit
try:
    print(vkkit.device(), vkkit.device().vendor, vkkit.scan([1, 2], config={"local_size": 64}).numpy())
except vkkit.Error as error:
    print(type(error).__name__, error)
"""
HEAD = """#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = 32) in;
layout(binding = 0) buffer B { uint64_t wide; uint word; float real; };
"""


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_only_takes_away(device, name):
    with profiled(name):
        limited = vkkit.device()
    assert limited.features < device.features
    assert limited.features >= {*features.REQUIRED}
    assert (limited.vendor, limited.subgroup_size) == (PROFILES[name].vendor, device.subgroup_size)
    for limit, most in PROFILES[name].limits.items():
        assert np.array_equal(limited.limits[limit], np.minimum(device.limits[limit], most))


def test_the_environment_chooses_a_profile():
    assert " limited to intel-xe" in (said := run_python(EXPLAIN, VKKIT_PROFILE="intel-xe"))
    assert "intel [1 3]" in said
    assert "DeviceError VKKIT_PROFILE is 'm1', but the profiles are apple-m1" in run_python(EXPLAIN, VKKIT_PROFILE="m1")


def test_a_profile_picks_its_vendor_s_defaults(tmp_path):
    (file := tmp_path / "rules.toml").write_text("[[rule]]\nvendors = ['apple']\nconfig = { items = 3 }")
    with profiled("apple-m1"):
        assert rules.matching(file, "any", vkkit.device(), ()) == [{"items": 3}]
    assert rules.matching(file, "any", vkkit.device(), ()) == []


@pytest.mark.parametrize(
    ("profile", "code", "complaint"),
    [
        ("apple-m1", "void main() { real = float(sqrt(double(word))); }", "shaderFloat64"),
        ("apple-m1", "void main() { atomicAdd(wide, 1ul); }", "shaderBufferInt64Atomics"),
        ("apple-m1", "void main() { word = subgroupInclusiveMin(word); }", "scan of min, max or a bitwise"),
        ("apple-m1", "void main() { word = subgroupExclusiveOr(word); }", "scan of min, max or a bitwise"),
        ("apple-m1", "void main() { wide = subgroupShuffle(wide, 1); }", "64-bit values"),
        ("apple-m1", "void main() { wide = subgroupAdd(u64vec2(wide)).x; }", "64-bit values"),
        ("apple-m1", "void main() { word = subgroupMin(word) + subgroupExclusiveAdd(word); }", None),
        ("apple-m1", "void main() { atomicAdd(real, 1.0); }", None),
        ("apple-m1", "shared float s; void main() { real = atomicAdd(s, 1.0); }", "shaderSharedFloat32AtomicAdd"),
        ("apple-m1", "#ifndef METAL\n#error\n#endif\nvoid main() {}", None),
        ("intel-xe", "#ifdef METAL\n#error\n#endif\nvoid main() { atomicMax(wide, 1ul); }", None),
        ("intel-xe", "shared uint64_t s; void main() { wide = atomicAdd(s, 1ul); }", "shaderSharedInt64Atomics"),
        ("minimum", "shared uint s[4097]; void main() { s[word] = 1; word = s[0]; }", "16,388 bytes of shared memory"),
    ],
)
def test_whether_a_kernel_would_fit(profile, code, complaint):
    with profiled(profile):
        if complaint is None:
            assert vkkit.kernel(HEAD + code).pipeline().device.profile is PROFILES[profile]
        else:
            with pytest.raises(vkkit.UnsupportedError, match=f"{complaint}.*limited to {profile}"):
                vkkit.kernel(HEAD + code)


def test_a_profile_s_timings_are_labelled_and_never_reach_the_real_device(monkeypatch):
    from vkkit.runtime.execute import selection

    x = np.ones(1000, np.uint32)
    with profiled("intel-xe"):
        limited = vkkit.device()
        sweep = vkkit.tune(vkkit.scan, x, space={"items": [4]}, samples=1, progress=False)
    assert "limited to intel-xe" in repr(sweep)
    with pytest.raises(ValueError, match="limited to intel-xe"):
        sweep.apply()
    with monkeypatch.context() as patch, profiled("intel-xe"):
        patch.setattr(selection, "_known", [limited])
        sweep.apply()
        assert vkkit.scan.applied(vkkit.scan.bind(x))["items"] == 4
    assert vkkit.scan.applied(vkkit.scan.bind(x)) == {}


def test_without_timestamps_the_host_s_clock_is_used_and_named(tmp_path):
    with profiled("minimum"):
        x = vkkit.array(np.ones(1000, np.uint32))
        with vkkit.trace(buffers=True) as outer, vkkit.trace() as inner:
            vkkit.scan(vkkit.scan(x))
        measured = vkkit.measure(vkkit.scan, x, samples=2)
        sweep = vkkit.tune(vkkit.scan, x, space={"items": [4]}, samples=1, progress=False, store=tmp_path / "s.jsonl")
        assert "QueryPool" not in vkkit.device().memory().objects
    assert len(inner.steps) == len(outer.steps) >= 2
    assert all(step.time > 0 for step in outer.steps + inner.steps)
    assert measured.median > 0
    for timed in outer, measured, sweep, vkkit.load_sweep(tmp_path / "s.jsonl"):
        assert "timed by the host's clock" in repr(timed)
    for picture in outer.timeline(), sweep.heatmap("items"):
        assert "host's clock" in "".join(text.get_text() for text in picture.findobj(matplotlib.text.Text))
    assert "host's clock" not in repr(vkkit.measure(vkkit.scan, np.ones(1000, np.uint32), samples=1))


def report(own, least, most, pinnable, vendor=0, driver=""):
    sizes = {"subgroupSize": own, "minSubgroupSize": least, "maxSubgroupSize": most}
    return sizes | {"requiredSubgroupSizeStages": 0x20 if pinnable else 0, "vendorID": vendor, "driverName": driver}


@pytest.mark.parametrize(
    ("limits", "wanted", "size", "trusted"),
    [
        pytest.param(report(64, 32, 64, True), None, 32, True, id="RDNA"),
        pytest.param(report(64, 32, 64, True), 64, 64, True, id="RDNA, asked for 64"),
        pytest.param(report(64, 64, 64, True), None, 64, True, id="GCN"),
        pytest.param(report(32, 8, 32, True), None, 32, True, id="Intel"),
        pytest.param(report(16, 16, 32, True), None, 16, True, id="its own size has been run"),
        pytest.param(report(128, 64, 128, True), None, 128, True, id="Adreno"),
        pytest.param(report(32, 4, 32, False, 0x106B), None, 32, True, id="M1 through MoltenVK"),
        pytest.param(report(32, 8, 32, False, 0x8086), None, 32, False, id="Intel Mac"),
        pytest.param(report(16, 16, 16, False, driver="llvmpipe"), None, 16, True, id="lavapipe"),
    ],
)
def test_the_subgroup_size(limits, wanted, size, trusted):
    assert subgroups.choose(limits, wanted) == size
    assert (subgroups.distrust(limits) is None) == trusted


@pytest.mark.parametrize("width", ["1024", "2048"])
def test_lavapipe_claiming_more_lanes_than_it_runs_is_refused(device, width):
    if not device.software:
        pytest.skip("needs lavapipe")
    said = run_python(EXPLAIN, VKKIT_DEVICE="software", LP_NATIVE_VECTOR_WIDTH=width)
    assert "UnsupportedError" in said
    assert "set LP_NATIVE_VECTOR_WIDTH to 512 or less" in said


def test_a_subgroup_size_that_is_not_on_offer_is_refused():
    assert "VKKIT_SUBGROUP_SIZE is 2, but" in run_python(EXPLAIN, VKKIT_SUBGROUP_SIZE="2")
    assert "is a number" in run_python(EXPLAIN, VKKIT_SUBGROUP_SIZE="wide")


def test_a_device_with_small_workgroups_does_not_open(device):
    small = PROFILES["minimum"]._replace(limits={"maxComputeWorkGroupInvocations": 128})
    with pytest.raises(vkkit.UnsupportedError, match="lacks workgroups of 256 threads"):
        Device(device.physical, small).open()
