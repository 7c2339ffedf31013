"""Every stage's defaults on other GPUs: run under each profile, and compiled for subgroups that cannot be run here."""

import numpy as np
import pytest
from helpers import checked, profiled, random_bits
from portability import cases
from portability.cases import random_data
from portability.survey import all_cases, imagined, other_builds, survey

import vkkit
from vkkit.framework.stage import Stage
from vkkit.runtime.compile.source import SHADERS
from vkkit.runtime.vulkan.cooperative import Fragment
from vkkit.runtime.vulkan.profiles import PROFILES


def run(found):
    device = vkkit.device()
    for case in found:
        if case.function is vkkit.rasterize and device.software and device.subgroup_size > 8:
            continue  # lavapipe cannot draw there
        if not case.is_refused(device):
            try:
                checked(case.function, *case.arguments)
            except (AssertionError, vkkit.Error) as error:
                pytest.fail(f"{case}: {error}")


@pytest.mark.portability
@pytest.mark.parametrize("profile", PROFILES)
def test_scans_and_sorts_are_right(profile):
    """With a narrow type, and a wide one: float64 where the profile lacks it, since it then goes by its bits."""
    with profiled(profile):
        for dtype in "uint32", "int64" if "shaderFloat64" in vkkit.device().features else "float64":
            run(cases.of_type(random_data, 20_011, dtype))


@pytest.mark.portability
@pytest.mark.parametrize("profile", PROFILES)
def test_the_other_stages_are_right(profile):
    with profiled(profile):
        run(cases.of_expressions(random_data, 2_500))
        if profile in ("apple-m1", "minimum"):  # the others have the same defaults for these, and lack less
            run(cases.of_groups(random_data, 5_003))
            run(cases.of_mesh_gradients(random_data))
        run(cases.of_geometry(random_data, 2_500))
        run(cases.of_tables(random_data, 20_011, "float64"))
        run(cases.of_matrices(random_data, 70, 90, 800, "float32"))
        run(cases.of_matrices(random_data, 70, 90, 50, "float16"))


@pytest.mark.subgroups
def test_the_forms_for_metal_are_right_in_the_stages(rng):
    with profiled("apple-m1"):
        x = random_bits(rng, 20_011, "int64")
        checked(vkkit.scan, x, config={"force_fallback": True, "polls": 1})
        checked(vkkit.scan, x.view(np.float64), "max", True)
        checked(vkkit.sort, x.astype(np.uint32) & 0xFF00FF, bits="auto")


@pytest.mark.parametrize("variant", ["lookback", "blocks"])
@pytest.mark.parametrize("op", ["min", "max"])
def test_the_extremes_of_float64_need_only_its_bits(rng, variant, op):
    x = rng.standard_normal(20_011) * 10.0 ** rng.integers(-320, 308, 20_011)
    x[-3:] = -np.inf, np.inf, np.nan
    with profiled("apple-m1"):
        assert checked(vkkit.scan, x, op, config={"variant": variant}).dtype == np.float64
        assert checked(vkkit.reduce, x[:-3], op) == getattr(x[:-3], op)()
        checked(vkkit.histogram, rng.standard_normal(5000))  # which finds its range with those


def test_float64_arithmetic_says_how_to_convert():
    with profiled("intel-xe"):
        for call in lambda: vkkit.scan(np.ones(3)), lambda: vkkit.reduce(np.ones(3), "max", np.float32):
            with pytest.raises(vkkit.UnsupportedError, match=r"shaderFloat64.*np\.asarray\(x, np\.float32\)"):
                call()
        with pytest.raises(vkkit.UnsupportedError, match="Leave dtype out"):
            vkkit.reduce([1, 2], "min", np.float64)
        with pytest.raises(vkkit.UnsupportedError, match=r"np\.asarray\(triangles, np\.uint32\)"):
            vkkit.rasterize(np.ones((3, 4)), vkkit.array([[0.0, 1, 2]]), (4, 4))


@pytest.mark.portability
@pytest.mark.parametrize(
    ("profile", "lanes"),
    [("adreno-740", 128), ("intel-xe", 8), ("intel-xe", 16), *(("minimum", lanes) for lanes in (4, 16, 32, 64, 128))],
)
def test_every_variant_fits(profile, lanes):
    assert len(survey(imagined(profile, lanes), ["uint8", "float32", "int64"], variants=True)) > 100


@pytest.mark.images
def test_every_stage_and_shader_has_a_case():
    amd, apple = imagined("amd-rdna3", 32), imagined("apple-m1", 32)
    builds = survey(amd, ["uint32"], variants=True, fragments=(Fragment(16, 16, 16),))
    built = {build.name for build in [*builds, *survey(apple, ["uint32"]), *other_builds(apple, fragments=True)]}
    shipped = {f"{path.parent.name}/{path.stem}" for path in SHADERS.rglob("*.*") if path.suffix != ".glsl"}
    assert built == shipped

    exported = (getattr(vkkit, name) for name in vkkit.__all__ if name not in ("view", "views"))
    called = [case.function for case in all_cases(["uint32"], [100])]
    assert [one.name for one in exported if isinstance(one, Stage) and one not in called] == []
