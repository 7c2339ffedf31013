"""Seeded random programs, run on NumPy arrays, on Arrays, and as a recording that is replayed with other data."""

import contextlib
import os
import random

import numpy as np
import pytest

import vkkit

SEEDS = range(int(os.environ.get("VKKIT_PROGRAMS", 3)))
TYPES = ["int32", "float32", "uint8"] if len(SEEDS) < 10 else ["int32", "float32", "uint8", "int64", "float16", "bool"]


def random_slice(draw):
    start, stop = (draw.choice([None, None, draw.randint(-9, 9)]) for _ in range(2))
    return f"{start}:{stop}:{draw.choice([1, 1, 1, 2, -1, -3])}"


def random_line(draw, names):
    """All values are small whole numbers, so that float sums are exact in any order."""
    a, b, new, number = draw.choice(names), draw.choice(names), f"v{draw.randint(4, 999)}", draw.randint(1, 5)
    key = ", ".join(draw.choice([random_slice(draw), ":", str(draw.randint(-2, 2))]) for _ in range(draw.randint(1, 2)))
    return draw.choice(
        [
            f"{new} = ({a} {draw.choice(['+', '-', '*', '//', '%', '<', '==', '&', '>>'])} {draw.choice([b, number])})",
            f"{new} = {a}[{key}].copy()",
            f"{new} = {a}[{draw.randint(0, 3)}:] + {b}[{random_slice(draw)}]",
            f"{new} = {a}[{a} > {number}]",
            f"{new} = {a}[{b}.reshape(-1).astype('int32') % 2]",
            f"{new} = {a}.astype('{draw.choice(TYPES)}')",
            f"{new} = {a}.{draw.choice(['sum', 'max', 'argmin', 'any'])}({draw.choice(['', '0', '-1'])})",
            f"{new} = library.concatenate([{a}, {b}])",
            f"{new} = {a}.T.copy()",
            f"{a}[{key}] = {number}",
            f"{a}[1:] = {a}[:-1]",
            f"{a}[:] = {a}[::-1]",
            f"{a}[{a} > {number}] = 0",
            f"{a}[{b}.reshape(-1).astype('int32') % 3] = {b}.reshape(-1).astype({a}.dtype)",
            f"{a}[{draw.randint(0, 3)}:] += {draw.choice([b, number])}",
        ]
    )


def random_inputs(seed):
    rng = np.random.default_rng(seed)
    shapes = {"v0": ((11, 5), "int32"), "v1": ((11, 5), "float32"), "v2": ((11,), "uint8"), "v3": ((300,), "int32")}
    return {name: rng.integers(0, 9, shape).astype(dtype) for name, (shape, dtype) in shapes.items()}


def run(lines, inputs, library):
    values = {name: one.copy() for name, one in inputs.items()}
    with np.errstate(all="ignore"):
        exec("\n".join(lines), {"library": library}, values)
    return values


def is_defined(values):
    """Negative floats have no defined cast to an unsigned type, and large ones no exact sum."""
    return all(one.dtype.kind != "f" or np.all((one >= 0) & (one < 100)) for one in values.values())


def random_program(seed, inputs, length=12):
    """Lines that NumPy accepts for all the inputs, and that vkkit does not refuse as something it lacks."""
    draw, lines, names = random.Random(seed), [], [*inputs[0]]
    while len(lines) < length:
        line = random_line(draw, names)
        with contextlib.suppress(TypeError, ValueError, IndexError):
            results = [run([*lines, line], one, np) for one in inputs]
            if all(map(is_defined, results)) and max(one.size for one in results[0].values()) < 5000:
                lines, names = [*lines, line], [name for name, one in results[0].items() if one.ndim]
    return lines


def assert_same(got, expected, lines):
    for name, one in expected.items():
        assert (got[name].dtype, got[name].shape) == (one.dtype, one.shape), (name, lines)
        np.testing.assert_array_equal(got[name].numpy(), one, err_msg=f"{name} of {lines}")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed):
    first, second = random_inputs(seed), random_inputs(seed + 1000)
    lines = random_program(seed, [first, second])
    arrays = {name: vkkit.array(one) for name, one in first.items()}
    assert_same(run(lines, arrays, vkkit), run(lines, first, np), lines)

    with vkkit.record() as pipeline:
        recorded = run(lines, arrays, vkkit)
    for name, one in second.items():
        arrays[name].write(one)
    pipeline.run()
    assert_same(recorded, run(lines, second, np), lines)
