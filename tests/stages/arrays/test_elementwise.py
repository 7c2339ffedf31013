"""Traced functions against NumPy. A function returns many results, since each shader takes time to compile."""

import numpy as np
import pytest
from helpers import FLOATS, INTEGERS, checked, profiled, random_bits, with_device_length

import vkkit
from vkkit.stages.arrays.elementwise import assign
from vkkit.stages.arrays.strided import Strided

ALL_TYPES = ["bool", *INTEGERS, *FLOATS]
GPU = {"width": 8, "items": 2, "local_size": 64}  # lavapipe's default takes no vectors

EXACT = "add subtract multiply divide sqrt fmod remainder floor_divide floor ceil trunc rint sign copysign".split()  # noqa: SIM905
ORDER = "minimum maximum fmin fmax equal not_equal less less_equal greater greater_equal".split()  # noqa: SIM905
# The steps of the last place that docs/arrays.md promises.
ULPS = {
    **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot"], 4),
    **dict.fromkeys(["sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"], 6),
    **dict.fromkeys(["sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"], 6),
    "power": 32,
}


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def results(names, a, b):
    """Each ufunc's name, what it gives on the device, and what it is called with."""
    ufuncs = [getattr(np, name) for name in names]
    for start in range(0, len(ufuncs), 10):
        some = ufuncs[start : start + 10]
        found = vkkit.elementwise(lambda a, b, some: [one(*(a, b)[: one.nin]) for one in some], a, b, tuple(some))
        for ufunc, got in zip(some, found, strict=True):
            yield ufunc, got.numpy(), (a, b)[: ufunc.nin]


def assert_same(got, expected, what=""):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), what
    np.testing.assert_array_equal(got, expected, err_msg=str(what))


def pairs(special, drawn):
    """Each special value with each, and then drawn ones."""
    a, b = drawn(), drawn()
    return np.r_[np.repeat(special, len(special)), a], np.r_[np.tile(special, len(special)), b]


def float_pairs(rng, dtype, n=2000):
    """No subnormal numbers but float16's, and none so small that a remainder would be one."""
    limits = np.finfo(dtype)

    def drawn():
        spread = rng.standard_normal(n) * 10.0 ** rng.uniform(-6, 3, n)
        near = [rng.uniform(-1, 1, n), spread, 1 + spread / 1000, rng.integers(-9, 9, n) / 2, np.arange(n) * np.pi / 2]
        values = rng.permutation(np.concatenate([random_bits(rng, n, dtype), *near], dtype=dtype))
        tiny = abs(values) < (0 if dtype == "float16" else limits.tiny / limits.eps)
        return np.where(tiny, 0, np.where(np.isnan(values), np.nan, values))

    return pairs(
        np.array([0, -0.0, 1, -1, 0.5, -2, 3, -3, np.inf, -np.inf, np.nan, limits.max, limits.min], dtype), drawn
    )


def has_arithmetic(dtype):
    return dtype != "float64" or "shaderFloat64" in vkkit.device().features


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_are_numpys(rng, dtype):
    limits = np.iinfo(dtype)
    special = np.array([0, 1, -1, 2, -7, 7, 8, 16, 31, 32, 33, 63, 64, 65, limits.max // 2]).astype(dtype)
    special = np.r_[special, np.array([limits.min, limits.max], dtype)]
    a, b = pairs(special, lambda: random_bits(rng, 999, dtype) >> rng.integers(0, limits.bits, 999).astype(dtype))
    names = ["floor_divide", "remainder", "fmod", "left_shift", "right_shift", "absolute", "multiply", "invert", "sign"]
    for ufunc, got, operands in results([*names, "minimum"], a, b):
        assert_same(got, ufunc(*operands), ufunc)


@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_and_order_of_floats_are_exact(rng, dtype):
    a, b = float_pairs(rng, dtype)
    for ufunc, got, operands in results([*EXACT, *ORDER] if has_arithmetic(dtype) else ORDER, a, b):
        expected = ufunc(*operands)
        if dtype != "float16" and expected.dtype != bool:  # a subnormal result may be zero
            got = np.where((abs(expected) < np.finfo(dtype).tiny) & (got == 0), expected * (expected != 0) + got, got)
        assert_same(got, expected, ufunc)
        if ufunc.__name__ in EXACT:
            assert_same(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]), ufunc)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elementary_functions_keep_their_tolerance(rng, dtype):
    if not has_arithmetic(dtype):
        pytest.skip("no float64")
    for ufunc, got, operands in results(ULPS, *float_pairs(rng, dtype)):
        exact = ufunc(*(one.astype(np.longdouble) for one in operands))
        rounded, tiny = exact.astype(dtype), np.finfo(dtype).tiny
        allowed = np.where(abs(rounded) < tiny, tiny, ULPS[ufunc.__name__] * np.spacing(np.nextafter(abs(rounded), 0)))
        good = (got == rounded) | (np.isnan(got) & np.isnan(rounded)) | (abs(got - exact) <= allowed)
        assert good.all(), (ufunc, [one[~good][:3] for one in operands], got[~good][:3], rounded[~good][:3])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sines_near_their_zeros(dtype):
    """Nearly all digits cancel there. The angles cross 1,024, where the way to reduce them changes."""
    if not has_arithmetic(dtype):
        pytest.skip("no float64")
    x = (np.arange(1, 1000) * np.pi / 2).astype(dtype)
    x = np.r_[x, np.nextafter(x, 0), np.nextafter(x, 2 * x)]
    for ufunc in np.sin, np.cos:
        exact = ufunc(x)
        assert (abs(vkkit.elementwise(ufunc, x).numpy() - exact) <= ULPS["sin"] * np.spacing(abs(exact))).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_division_beside_whole_quotients(rng, dtype):
    """a / b may round to a whole number there. The quotients cross 2,048, where the way to find them changes."""
    if not has_arithmetic(dtype):
        pytest.skip("no float64")
    b = rng.standard_normal(3000).astype(dtype)
    a = b * rng.integers(1, 4000, 3000).astype(dtype) * rng.choice([-1, 1], 3000).astype(dtype)
    a, b = np.r_[a, np.nextafter(a, 0), np.nextafter(a, 2 * a)], np.tile(b, 3)
    for ufunc, got, operands in results(["floor_divide", "fmod", "remainder"], a, b):
        assert_same(got, ufunc(*operands), ufunc)


def test_the_smallest_normal_numbers_are_not_lost():
    x = np.finfo(np.float32).tiny * np.float32([1, -1.5, 3, 5])
    found = vkkit.elementwise(lambda a: (np.sinh(a), np.tanh(a), np.arcsinh(a), np.log1p(a)), x)
    assert all(np.array_equal(one, x) for one in found)


@pytest.mark.parametrize("width", [2, 8])
def test_targets_that_take_no_vectors(rng, width):
    host = rng.integers(0, 256, 3003, np.uint8)
    x, config = vkkit.array(host), GPU | {"width": width}
    assign(Strided.of(x[1:1501]), np.add, x[1501:3001], vkkit.array(host[:1500]), config=config)
    host[1:1501] = host[1501:3001] + host[:1500]
    assert np.array_equal(x, host)


@pytest.mark.parametrize("source", ["bool", "int8", "uint32", "int64", "uint64", *FLOATS])
def test_casts(rng, source):
    """Under a profile without float64, since casts do not need it. NumPy leaves a float out of range undefined."""
    spread = (rng.standard_normal(3000) * 10.0 ** rng.uniform(-9, 20, 3000)).astype(source)
    x = np.r_[random_bits(rng, 3000, source), spread, np.array([65519, 65520, 2049, 2051, 2**24 + 1]).astype(source)]
    targets = tuple(np.dtype(one) for one in ALL_TYPES if one != source)
    with profiled("apple-m1"):
        found = vkkit.elementwise(lambda a, targets: [a.astype(one) for one in targets], x, targets)
    for target, got in zip(targets, found, strict=True):
        defined = slice(None)
        if x.dtype.kind == "f" and target.kind in "iu":
            defined = (x.astype(float) > np.iinfo(target).min - 1) & (x.astype(float) < np.iinfo(target).max + 1)
        assert_same(got.numpy()[defined], x.astype(target)[defined], target)


def test_every_float16_and_its_rounding():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    numbers = halves[~np.isnan(halves)]
    ties = np.float32((np.float64(numbers) + np.nextafter(numbers, 0)) / 2)
    floats = np.r_[ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), np.float32([65519.99, 65520, 3e38])]
    assert vkkit.array(floats).astype(np.float16).numpy().tobytes() == np.float16(floats).tobytes()
    assert vkkit.array(numbers).astype(np.float32).numpy().tobytes() == np.float32(numbers).tobytes()


def test_mixed_signs_widths_and_python_numbers(rng):
    def mixed(small, signed, unsigned, half):
        exact = signed < unsigned, unsigned >= -1, small == 300, signed > -(2**70)
        return *exact, small + signed.astype(np.int8), half * 0.1, np.clip(small, -5, 200), (small > 9) + (half < 0)

    arrays = [random_bits(rng, 500, one) for one in ("uint8", "int64", "uint64", "float16")]
    arrays[2][:100] = arrays[1][:100]
    for got, expected in zip(vkkit.elementwise(mixed, *arrays), mixed(*arrays), strict=True):
        assert_same(got.numpy(), expected)
    with pytest.raises(OverflowError, match="300"):
        vkkit.array(arrays[0]) + 300
    with pytest.raises(TypeError, match="boolean subtract"):
        vkkit.array([True]) - True


def test_integer_powers():
    x = vkkit.array([-3, 0, 2, 7], np.int32)
    assert_same((x ** vkkit.array([3, 0, 31, 20], np.int32)).numpy(), x.numpy() ** np.int32([3, 0, 31, 20]))
    with pytest.raises(ValueError, match="negative integer powers"):
        x**-1
    with pytest.raises(ValueError, match="negative integer powers"):
        (x**x).numpy()


@pytest.mark.parametrize("config", [None, GPU])
def test_sizes_broadcasting_and_several_results(rng, config):
    def function(a, column, row, flag, scale):
        return {"y": np.where(flag, a * column + row, np.exp(-a)) * scale, "kept": (a > 0.5, 7)}

    for rows, columns in (2, 3), (7, 73), (0, 5), (33, 256):
        shapes = (rows, columns), (rows, 1), columns
        arrays = [rng.random(shape, np.float32) for shape in shapes]
        checked(vkkit.elementwise, function, *arrays, np.array(True), rows / 3, config=config)


def test_other_numbers_need_no_new_shader_and_take_effect_at_once():
    x, pipelines = vkkit.array([1, 2, 3], np.float32), set()
    for factor in 2.0, 3.0, -0.0:
        with vkkit.record() as pipeline:
            vkkit.elementwise(lambda a: a * factor, x)  # noqa: B023
        pipelines |= {command.pipeline for command in pipeline.commands}
        assert_same(vkkit.elementwise(lambda a: a * factor, x).numpy(), x.numpy() * factor)  # noqa: B023
    assert len(pipelines) == 1


def test_more_numbers_than_push_constants_hold(rng):
    coefficients = rng.standard_normal(70).tolist()

    def polynomial(x):
        total = x * 0
        for one in coefficients:
            total *= x
            total += one
        return total

    x = rng.random(100, np.float32)
    assert_same(vkkit.elementwise(polynomial, x).numpy(), polynomial(x))


def test_lengths_on_the_device(rng):
    a, b = rng.random((2, 300, 3), np.float32)
    x = with_device_length(a)
    for other in with_device_length(b, spare=5), b, b[:1]:
        result = vkkit.elementwise(np.add, x, other)
        assert result.device_count is not None
        assert_same(result.numpy(), a + np.asarray(other))
    with pytest.raises(ValueError, match="differ in length"):
        (x + b[:299]).numpy()
    with pytest.raises(ValueError, match=r"x\[:, None\]"):
        x + with_device_length(a[0])


def test_float64_needs_the_feature_only_for_arithmetic():
    with profiled("apple-m1"):
        x = vkkit.array([0.5, np.nan, 2.0, -3.0])
        assert x[abs(x) > 1].numpy().tolist() == [2.0, -3.0]
        with pytest.raises(vkkit.UnsupportedError, match=r"shaderFloat64.*astype\(np.float32\)"):
            x + 1


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda a: a if a > 0 else -a, TypeError, "np.where"),
        (lambda a: max(a, 0), TypeError, "np.maximum"),
        (lambda a: np.cumsum(a), TypeError, "np.cumsum cannot be traced"),
        (lambda a: np.add.reduce(a), TypeError, "plainly"),
        (lambda a: np.nextafter(a, a), TypeError, "np.nextafter of float32"),
        (lambda a: a[0], TypeError, "one unknown element"),
        (lambda a: float(a), TypeError, "one unknown element"),
        (lambda a: a.sum(), AttributeError, "no .sum"),
        (lambda a: a + np.ones(3), TypeError, "one more argument"),
        (lambda a: a * 1j, TypeError, "not complex"),
        (lambda a: None, TypeError, "must return"),
        (lambda a: [a] * 12, vkkit.UnsupportedError, "at most 12"),
        (3, TypeError, "takes a function"),
    ],
)
def test_what_is_not_offered_says_so(function, error, message):
    with pytest.raises(error, match=message):
        vkkit.elementwise(function, np.ones(3, np.float32))
