import platform

import numpy as np
import pytest
from helpers import checked, with_device_length

import vkkit
from vkkit.framework.checking import Mismatch
from vkkit.runtime.vulkan import cooperative

# Small tiles have many edges in a small matrix, and compile quickly on a software device.
TILED = {"variant": "tiled", "tile_m": 16, "tile_n": 8, "tile_k": 4, "thread_m": 4, "thread_n": 4, "min_groups": 1}
BLOCKS = {"variant": "block4x4", "local_x": 4, "local_y": 2}
STAGED = {"variant": "coopmat", "subgroups_m": 2, "subgroups_n": 1, "fragments_m": 1, "fragments_n": 2, "depth": 1}
STAGED |= {"packed": False, "min_groups": 1}
PACKED = STAGED | {"packed": True, "depth": 2}
METHODS = {
    "tiled-32": (TILED, np.float32),
    "tiled-early": (TILED | {"early_fetch": True}, np.float32),
    "tiled-16": (TILED, np.float16),
    "block4x4-32": (BLOCKS, np.float32),
    "block4x4-16": (BLOCKS, np.float16),
    "coopmat": (STAGED, np.float16),
    "coopmat-packed": (PACKED, np.float16),
}


def has_no_images(device):
    return device.software and device.subgroup_size != 8 and platform.machine() == "x86_64"


def skip_unless_offered(config):
    device = vkkit.device()
    shapes = cooperative.fragments(device)
    if config["variant"] == "coopmat" and not shapes:
        pytest.skip("no cooperative matrices")
    if config["variant"] == "block4x4" and has_no_images(device):
        pytest.skip("lavapipe gets images wrong")
    if config.get("packed") and not (
        device.vendor in ("nvidia", "software") and shapes[0].m ** 2 == 8 * device.subgroup_size
    ):
        pytest.skip("lanes do not hold eight elements of a fragment")


@pytest.fixture(params=METHODS)
def method(request):
    config, dtype = METHODS[request.param]
    skip_unless_offered(config)
    return config, dtype


def whole(rng, shape, dtype):
    """Small whole numbers, whose products are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def assert_exact(a, b, config=None):
    result = vkkit.matmul(a, b, config=config).numpy()
    np.testing.assert_array_equal(result, (a.astype(np.float64) @ b).astype(a.dtype), strict=True)


def test_shapes(rng, method):
    config, dtype = method
    sizes = [(1, 1, 1), (2, 3, 5), (31, 17, 13), (32, 64, 32), (33, 65, 33), (70, 8, 24), (1, 301, 97), (301, 3, 1)]
    for m, k, n in [*sizes, (5, 0, 7), (0, 3, 7), (5, 3, 0)]:
        assert_exact(whole(rng, (m, k), dtype), whole(rng, (k, n), dtype), config)


def test_vectors_and_batches(rng, method):
    config, dtype = method
    for a, b in [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((5, 7), (7,)),
        ((7,), (3, 7, 5)),
        ((3, 5, 7), (7,)),
        ((3, 35, 7), (7, 9)),
        ((35, 7), (3, 7, 9)),
        ((3, 35, 71), (3, 71, 69)),
        ((2, 1, 5, 7), (3, 7, 9)),
        ((2, 1, 3, 5, 7), (2, 4, 3, 7, 9)),
        ((3, 5, 7), (1, 1, 7, 9)),
        ((0, 5, 7), (1, 7, 9)),
        ((5, 7), (0, 7, 9)),
    ]:
        assert_exact(whole(rng, a, dtype), whole(rng, b, dtype), config)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_matrix_and_a_vector(rng, dtype):
    config = {"variant": "vector", "local_size": 32, "sharers": 4, "loads": 2, "min_groups": 50}
    shapes = [((37, 1004), (1004,)), ((1004,), (1004, 36)), ((2, 9, 35), (2, 35, 1)), ((2, 1, 35), (2, 35, 37))]
    for a, b in shapes if dtype == np.float32 else shapes[2:]:
        assert_exact(whole(rng, a, dtype), whole(rng, b, dtype), config)
    with pytest.raises(vkkit.UnsupportedError, match="one row"):
        vkkit.matmul(np.ones((2, 2), dtype), np.ones((2, 2), dtype), config=config)


@pytest.mark.parametrize(
    ("a", "b", "offered"), [((4, 3), (3, 2), False), ((1, 3), (3, 2), True), ((4, 3), (3,), True), ((3,), (3,), True)]
)
def test_a_default_sweep_offers_vector_only_where_it_can_run(a, b, offered):
    seen = set()
    with pytest.raises(ValueError, match="rules out all"):
        vkkit.tune(vkkit.matmul, np.ones(a, "f4"), b=np.ones(b, "f4"), where=lambda one: seen.add(one["variant"]))
    assert seen == {"tiled", "block4x4", "coopmat"} | ({"vector"} if offered else set())


def test_a_long_sum_is_shared_between_workgroups(rng, method):
    config, dtype = method
    for a, b, groups in [((3, 4099), (4099, 5), 1000), ((2, 3, 1001), (2, 1001, 5), 7)]:
        with vkkit.trace() as trace:
            assert_exact(whole(rng, a, dtype), whole(rng, b, dtype), config | {"min_groups": groups})
        assert "matmul/add_splits" in [step.name for step in trace.steps]


def test_every_order_along_k_takes_each_term_once(rng):
    """Packed, a tile's place sets its order within each whole run of eight slices."""
    skip_unless_offered(PACKED)
    shape = cooperative.fragments(vkkit.device())[0]
    m, n = 10 * shape.m + 1, 6 * shape.n + 1  # 6 by 4 tiles, which meet all eight orders
    for slices, groups in [(7, 1), (8, 1), (9, 1), (16, 1), (23, 1), (61, 72)]:
        k = slices * PACKED["depth"] * shape.k - 3
        assert_exact(whole(rng, (m, k), np.float16), whole(rng, (k, n), np.float16), PACKED | {"min_groups": groups})


def test_sums_are_kept_in_float32(method):
    config, dtype = method
    ones = np.ones(4096, dtype)  # a float16 sum would stop at 2,048
    assert vkkit.matmul(ones[None], ones[:, None], config=config).item() == 4096


def test_rounding_is_within_the_stated_tolerance(rng, method):
    config, dtype = method
    checked(vkkit.matmul, *(rng.standard_normal(shape).astype(dtype) for shape in [(9, 701), (701, 11)]), config=config)
    checked(vkkit.matmul, np.full((1, 8191), 0.1, dtype), np.ones((8191, 1), dtype), config=config)


def test_the_check_sees_one_missing_term(rng):
    a, b = rng.standard_normal((8, 4096), np.float32), rng.standard_normal((4096, 8), np.float32)
    with pytest.raises(Mismatch):
        vkkit.matmul.verify(a[:, 1:] @ b[1:], vkkit.matmul.reference(a, b), {"a": a, "b": b})


def test_nan_and_infinity_stay_in_their_own_row_and_column(method):
    config, dtype = method
    a, b = np.ones((5, 7), dtype), np.ones((7, 9), dtype)
    a[1, 0], a[4, 6], b[6, 8] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_exact(a, b, config)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_defaults(rng, device, dtype):
    """On a GPU, these meet every rule of defaults/matmul.toml."""
    sizes = [(67, 131, 129), (3, 50_001, 3)]
    if not device.software:
        sizes += [(512, 512, 512), (1024, 1024, 1024), (1500, 520, 1400), (3500, 512, 3504), (1023, 515, 777)]
        sizes += [(1, 4096, 4096), (16, 4096, 999), (64, 4096, 4096), (4096, 4096, 1), (4096, 4096, 64)]
        sizes += [(100_000, 64, 64), (100_000, 3, 3), (64, 1_000_000, 64), (4096, 16, 4096), (64, 100, 40_000)]
    for m, k, n in sizes:
        assert_exact(whole(rng, (m, k), dtype), whole(rng, (k, n), dtype))


def test_a_variant_that_is_asked_for_still_fits_the_shape():
    def tile_m(m):
        call = vkkit.matmul.bind(np.ones((m, 8), np.float16), np.ones((8, 2048), np.float16))
        return vkkit.matmul.resolve(call, {"variant": "tiled"})["tile_m"]

    assert tile_m(1) <= 16 < tile_m(2048)


@pytest.mark.subgroups
def test_cooperative_matrices_work_or_are_refused_at_each_subgroup_size(rng, device):
    config = STAGED | {"subgroups_m": 1, "subgroups_n": 3, "fragments_m": 2, "fragments_n": 1, "depth": 2}
    a, b = whole(rng, (41, 73), np.float16), whole(rng, (73, 59), np.float16)
    if cooperative.fragments(device):
        assert_exact(a, b, config)
    else:
        with pytest.raises(vkkit.UnsupportedError, match="no cooperative matrices"):
            vkkit.matmul(a, b, config=config)
    assert_exact(a, b, TILED)


def test_more_workgroups_than_one_axis_holds(rng):
    assert_exact(whole(rng, (66_000, 1, 3), np.float32), whole(rng, (66_000, 3, 1), np.float32), TILED)


@pytest.mark.parametrize("name", ["block4x4-32", "block4x4-16", "coopmat-packed"])
def test_packed_weights(rng, name):
    config, dtype = METHODS[name]
    skip_unless_offered(config)
    for shape in (13, 9), (2, 13, 9), (13,), (13, 0):
        a, values = whole(rng, (5, 13), dtype), whole(rng, shape, dtype)
        b = vkkit.array(values)
        weights = vkkit.matmul.pack(b, config["variant"])
        b.write(values + 1)  # the weights are a copy
        with vkkit.trace() as trace:
            assert np.array_equal(checked(vkkit.matmul, a, weights, config=config), a @ values)
        assert sum("pack_" in step.name for step in trace.steps) == bool(values.size)
        assert np.array_equal(vkkit.matmul(a, weights, config=TILED), a @ values)
    assert vkkit.matmul.resolve(vkkit.matmul.bind(a, weights))["variant"] == config["variant"]
    with pytest.raises(TypeError, match="right operand"):
        vkkit.matmul(weights, a)


def test_a_recording_sees_new_operands(rng, method):
    config, dtype = method
    a, b = vkkit.array(whole(rng, (2, 1, 5, 7), dtype)), vkkit.array(whole(rng, (3, 7, 9), dtype))
    with vkkit.record() as pipeline:
        c = vkkit.matmul(a, b, config=config)
    a.write(whole(rng, a.shape, dtype))
    b.write(whole(rng, b.shape, dtype))
    pipeline.run()
    assert np.array_equal(c, a.numpy() @ b.numpy())


def test_the_number_of_rows_may_be_on_the_device(rng):
    a, b = whole(rng, (5, 7), np.float32), whole(rng, (7, 9), np.float32)
    rows = with_device_length(a)
    with vkkit.record():
        c = vkkit.matmul(rows, b, config=TILED)
    assert np.array_equal(c, a @ b)
    with pytest.raises(ValueError, match="only the rows of a"):
        vkkit.matmul(np.ones((2, 705), np.float32), rows)


def test_inputs_as_users_have_them(rng):
    a = whole(rng, (9, 14), ">f4")
    assert np.array_equal(vkkit.matmul(a[:, ::-2], a.T[:7], config=TILED), a[:, ::-2] @ a.T[:7])
    assert vkkit.matmul([[1, 2]], [[3], [4.5]], config=TILED).numpy().tolist() == [[12]]
    assert vkkit.matmul(np.float16([1, 2]), [3, 4], config=TILED).dtype == np.float16


def test_past_the_image_limit_only_block4x4_is_unsupported(device):
    ones = np.ones(device.limits["maxImageDimension2D"] + 1, np.float32)
    with pytest.raises(vkkit.UnsupportedError, match="texels"):
        vkkit.matmul(ones, ones, config=BLOCKS)
    assert vkkit.matmul(ones, ones, config=TILED).item() == len(ones)


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (np.ones((2, 3), "f4"), np.ones((4, 5), "f4"), ValueError, r"\(2, 3\) and \(4, 5\)"),
        (np.ones((2, 1, 1), "f4"), np.ones((3, 1, 1), "f4"), ValueError, r"\(2, 1, 1\) and \(3, 1, 1\).*broadcast"),
        (np.float32(1), np.ones(1, "f4"), ValueError, "scalar"),
        (np.ones(3), np.ones(3), TypeError, "float64.*astype"),
        (np.ones(3, "f4"), np.ones(3, "i4"), TypeError, "b is int32"),
        (np.ones(3, "f4"), np.ones(3, "f2"), TypeError, "a is float32, but b is float16"),
    ],
)
def test_bad_operands(a, b, error, message):
    with pytest.raises(error, match=message):
        vkkit.matmul(a, b)


@pytest.mark.parametrize(
    ("config", "dtype", "message"),
    [
        (STAGED, "f4", "float16, not float32"),
        (STAGED | {"depth": 3}, "f2", "1, 2 or 4|no cooperative"),
        (TILED | {"tile_k": 6}, "f4", "multiples of 4"),
        (TILED | {"thread_m": 16}, "f4", "dividing"),
        (TILED | {"tile_k": 4096}, "f4", "registers"),
        (BLOCKS | {"local_x": 1024, "local_y": 1024}, "f4", "threads in a workgroup"),
    ],
)
@pytest.mark.images
def test_unsupported_configs(config, dtype, message):
    with pytest.raises(vkkit.UnsupportedError, match=message):
        vkkit.matmul(np.ones(3, dtype), np.ones(3, dtype), config=config)


@pytest.mark.images
def test_it_tunes_with_packed_weights(rng):
    a, weights = whole(rng, (9, 9), np.float32), vkkit.matmul.pack(whole(rng, (9, 9), np.float32))
    sweep = vkkit.tune(vkkit.matmul, a, weights, space={"local_x": [4, 4096], "local_y": [2]})
    assert {one.config["local_x"]: one.status for one in sweep.results} == {4: "ok", 4096: "unsupported"}


@pytest.mark.subgroups
@pytest.mark.images
def test_block4x4_is_right_or_refused_at_every_subgroup_size(rng, device):
    a, config = whole(rng, (300, 200), np.float32), {"variant": "block4x4"}
    if has_no_images(device):
        with pytest.raises(vkkit.UnsupportedError, match="LP_NATIVE_VECTOR_WIDTH"):
            vkkit.matmul(a, a.T, config=config)
    else:
        assert_exact(a, a.T, config)
