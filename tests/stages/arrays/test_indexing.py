import numpy as np
import pytest
from helpers import random_bits, with_device_length

import vkkit
from vkkit.stages.arrays.transpose import transpose

RECORD = np.dtype([("id", "u1"), ("at", "f4", 3)])
X = np.arange(7 * 4 * 3, dtype=np.float32).reshape(7, 4, 3)
S = np.s_
VIEWS = [S[...], S[2], S[1:], S[-3:-1], S[2, 1:3], S[None, 3], S[:, None], S[5:2], S[3, 1, 2, ...], S[2:3:5]]
COPIES = [S[::2], S[::-1], S[1:, ::2], S[..., 0], S[:, -1, ::-2], S[3, 1, 2]]
ADVANCED = [S[[5, -1, 5]], S[[[0], [1]]], S[:, [3, 0, 3]], S[..., [2]], S[1::2, [1, 2], 0], S[[]], S[2, [1, 1]]]
MASKS = [S[X[:, 0, 0] > 20], S[X[..., 0] % 2 == 0], S[X > 70], S[X[:, 0, 0] > 20, 1], S[:, X[0, :, 0] > 3], S[X < 0]]


def assert_same(got, expected):
    np.testing.assert_array_equal(got.numpy(), expected, strict=True)


def on_device(key):
    entries = key if isinstance(key, tuple) else (key,)
    return tuple(vkkit.array(one) if np.ndim(one) and np.size(one) else one for one in entries)


@pytest.mark.parametrize("key", [*VIEWS, *COPIES, *ADVANCED, *MASKS], ids=range(29))
def test_reading_and_assigning(key):
    assert_same(vkkit.array(X)[key], X[key])
    for value in -1.5, -1 - np.arange(X[key].size, dtype=np.float32).reshape(X[key].shape):
        x, expected = vkkit.array(X), X.copy()
        x[key] = expected[key] = value
        assert_same(x, expected)


@pytest.mark.parametrize("key", [*ADVANCED[:5], *MASKS[:4]], ids=range(9))
def test_indices_on_the_device(key):
    x, expected = vkkit.array(X), X.copy()
    with vkkit.record():
        found = x[on_device(key)]
        x[on_device(key)] += 100
    expected[key] += 100
    assert_same(found, X[key])
    assert_same(x, expected)


@pytest.mark.parametrize("key", VIEWS, ids=str)
def test_a_contiguous_slice_is_a_view(key):
    x, expected = vkkit.array(X), X.copy()
    with vkkit.trace() as steps:
        view = x[key]
    assert not steps.steps
    view.write(-X[key])
    expected[key] *= -1
    assert_same(x, expected)


def test_any_other_slice_refuses_writes():
    x = vkkit.array(X)
    clear = vkkit.kernel("layout(binding = 0) buffer Y { float y[]; }; void main() { y[0] = 0.0; }")
    for copy in x[::2], x.T, x[::2].reshape(-1)[1:], with_device_length(X)[-2:]:
        for write in (
            lambda y: y.write(y),
            lambda y: y.__setitem__(0, 1),
            lambda y: y.__iadd__(1),
            lambda y: clear(y=y, groups=1),
            vkkit.kit.fill,
        ):
            with pytest.raises(ValueError, match="would never reach"):
                write(copy)
        clear(y=copy.copy(), groups=1)
    assert_same(x, X)


def test_one_element_behaves_as_a_numpy_scalar():
    x = vkkit.array([1, 2, 3], np.int32)
    x[0], x[1] = x[1], x[0]
    x[2] += 10
    last, n = x[2], x.count
    last += 1
    n += 1
    assert (x.numpy().tolist(), int(last), int(n), int(x.count)) == ([2, 1, 13], 14, 4, 3)


@pytest.mark.parametrize("dtype", ["uint8", "float32", RECORD])
def test_overlapping_assignments(rng, dtype):
    expected = np.frombuffer(rng.integers(0, 100, 3001 * np.dtype(dtype).itemsize, np.uint8), dtype).copy()
    x = vkkit.array(expected)
    for one in x, expected:
        one[1:] = one[:-1]
        one[:-3] = one[3:]
        one[::-1] = one
        one[[4, 9]] = one[8:10]
    x[2:].write(x[:-2])
    expected[2:] = expected[:-2].copy()
    assert_same(x, expected)


@pytest.mark.parametrize("start", [0, 3])
def test_values_assigned_by_index_are_read_where_they_lie(rng, start):
    host, order = rng.integers(0, 256, 803, np.uint8), rng.permutation(100)
    x, values = vkkit.zeros((100, 8), np.uint8), vkkit.array(host)[start : start + 800].reshape(100, 8)
    with vkkit.trace() as trace:
        x[order] = values
    assert np.array_equal(x.numpy()[order], host[start : start + 800].reshape(100, 8))
    assert not any("elementwise" in step.name for step in trace.steps)


def test_operators_in_place_read_what_was_there_before(rng):
    expected = rng.integers(0, 99, (40, 40), np.int32)
    x = same = vkkit.array(expected)
    for one in x, expected:
        one[1:] += one[:-1]
        one -= one[0]
        one *= one
    assert x is same
    assert_same(x, expected)
    with pytest.raises(TypeError, match="astype"):
        x /= 2
    with pytest.raises(ValueError, match="shape"):
        x[0] += x


@pytest.mark.parametrize(
    "key", [S[1:], S[:-2], S[2:50:3], S[-3:], S[::-1], S[-2:1:-2], S[-1], S[3, 1], S[:, 1], S[9:], S[-99:2]], ids=str
)
def test_slices_follow_a_length_on_the_device(key):
    count = vkkit.array(np.uint32(7))
    x = vkkit.array(X).with_count(count)
    with vkkit.record() as pipeline:
        found = x[key].copy()
        x[key] = -1
    for rows in 7, 4:
        expected = X.copy()
        x.with_count(None).write(X)
        count.write(rows)
        pipeline.run()
        assert_same(found, X[:rows][key])
        expected[:rows][key] = -1
        assert_same(x.with_count(None), expected)


def test_bounds_on_the_device():
    x, n = vkkit.array(X), vkkit.array(np.int64(-3))
    assert_same(x[:n], X[:-3])
    assert_same(x[n:], X[-3:])
    assert_same(with_device_length(X).reshape(-1, 3), X.reshape(-1, 3))


def test_bad_indices_and_lengths_on_the_device_change_nothing():
    x = vkkit.array(X)
    for key, value, error in [
        (vkkit.array([0, 7, 1]), 0, IndexError),
        (vkkit.array([0, -8]), X[:2], IndexError),
        (x[:, 0, 0] > 20, X[:3], ValueError),
        (S[:], with_device_length(X[:6]), ValueError),
    ]:
        x[key] = value
        with pytest.raises(error):
            x.numpy()
        assert_same(x, X)
    with pytest.raises(IndexError):
        with_device_length(X)[7].numpy()


def test_assigning_between_runs_is_as_write():
    with vkkit.record() as pipeline:
        x = vkkit.zeros(4, np.int32)
        x += 1
    x[::2] = 10
    x[3:] += 20
    pipeline.run()
    assert x.numpy().tolist() == [11, 1, 11, 22]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (7, "out of range"),
        ([0, 9], "out of range"),
        (S[0, 0, 0, 0], "3 axes"),
        (1.0, "An index is"),
        (True, "An index is"),
        ("name", "An index is"),
        (S[[0], [1]], "reshape"),
        (S[0, :, [1]], "two steps"),
        (S[:, 0, ..., [1]], "two steps"),
        (np.ones(6, bool), "does not fit"),
    ],
    ids=range(10),
)
def test_bad_keys(key, message):
    with pytest.raises(IndexError, match=message):
        vkkit.array(X)[key]


def test_values_that_would_be_lost_are_refused():
    x = vkkit.zeros(3, np.uint8)
    for value in 1.5, 256, -1, vkkit.zeros(3):
        with pytest.raises(TypeError, match="astype"):
            x[:] = value


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_transposes(rng, dtype):
    for shape, axes in [((33, 70), None), ((50, 3), None), ((2, 64, 17), (0, 2, 1)), ((5, 6, 20), (2, 0, 1))]:
        x = random_bits(rng, np.prod(shape), dtype).reshape(shape)
        assert_same(vkkit.array(x).transpose(axes), x.transpose(axes))


def test_other_transposes(rng):
    assert_same(vkkit.array(X).T, X.T)
    assert_same(with_device_length(X).transpose(0, 2, 1), X.transpose(0, 2, 1))
    assert vkkit.check(transpose, rng.random((3, 40, 17)), config={"tile": 16, "local_size": 64})
    assert vkkit.check(transpose, rng.random((2, 300, 3)))  # in tall tiles
    with pytest.raises(ValueError, match="axis="):
        with_device_length(X).T  # noqa: B018


def test_rows_that_are_copies_refuse_writes():
    x = vkkit.array(X)
    with pytest.raises(ValueError, match="would never reach"):
        x[x[:, 0, 0].argmax()][1] = 0
    with pytest.raises(ValueError, match="read-only"):
        next(iter(x))[1] = 0


def test_a_mask_of_another_length_changes_nothing():
    x = with_device_length(X)
    x[with_device_length(np.ones(2, bool))] += 100
    with pytest.raises(ValueError, match="differ in length"):
        x.numpy()
    assert_same(x, X)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_few_indices_do_not_copy_a_slice(dtype):
    expected, some = X.astype(dtype), np.int32([2, 0])
    x, indices = vkkit.array(expected), vkkit.array(some)
    with vkkit.trace() as steps:
        found = x[1:][indices], x[indices, 1, 1:]
        x[1:][indices] = 5
    assert "copy" not in [step.name for step in steps.steps]
    assert [step.name for step in steps.steps[:2]] == ["take/take"] * 2
    assert_same(found[0], expected[1:][some])
    assert_same(found[1], expected[some, 1, 1:])
    expected[1:][some] = 5
    assert_same(x, expected)


def test_a_trace_shows_values_and_their_own_lengths():
    x = vkkit.array(X)
    with vkkit.trace(buffers=True) as steps:
        x[1:] += 1
        vkkit.scan(x)[: vkkit.array(2)]
    assert_same(steps.steps[0].buffers["y0"], X[1:] + 1)
    assert [step.counts for step in steps.steps if step.stage == "scan"] == [{}]
