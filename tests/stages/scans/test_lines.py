"""`scan` and `reduce` along an axis and by segments."""

import itertools

import numpy as np
import pytest
from helpers import checked, edges, random_bits, with_device_length

import vkkit

SMALL = {"local_size": 64, "items": 4}
TILE = 256
SHAPES = [
    *((1, 1), (7, 1), (300, 2), (130, 3), (77, 4), (41, 33), (5, 255), (4, 256), (3, 257), (2, 70_001)),
    *((2500, 3), (4, 70, 5), (3, 1, 65, 2), (0, 3), (3, 0), (2, 0, 2)),
]


def with_axes(shapes):
    return [(shape, axis) for shape in shapes for axis in range(-1, len(shape) - 1)]


def mixes(rng):
    """Offsets of tiny segments, a huge one, runs of empty ones, and lengths about the tiles and the tree's levels."""
    tiny, about_edges = rng.integers(0, 4, 3000), [*edges(TILE), 31, 32, 33, 63, 64, 65, 66, 2047, 2048, 2113, 2200]
    mixed = rng.permutation(np.r_[tiny, 70_000, about_edges])
    for lengths in [], [0], [1], [64], [65], tiny, [9001], [0] * 900 + [5] + [0] * 900, [TILE] * 5, mixed:
        yield np.r_[0, np.cumsum(lengths)].astype(np.int64)


def pieces(x, offsets):
    return [x[start:end] for start, end in itertools.pairwise(offsets)]


def integers(rng, *shape):
    return random_bits(rng, int(np.prod(shape)), "uint32").reshape(shape)


@pytest.mark.parametrize(("shape", "axis"), with_axes(SHAPES), ids=str)
def test_sums_along_an_axis(rng, shape, axis):
    x = integers(rng, *shape)
    sums = np.cumsum(x, axis, np.uint32)
    assert np.array_equal(checked(vkkit.reduce, x, axis=axis, config=SMALL), x.sum(axis, np.uint32))
    assert np.array_equal(checked(vkkit.scan, x, axis=axis, config=SMALL), sums)
    assert np.array_equal(checked(vkkit.scan, x, exclusive=True, axis=axis, config=SMALL), sums - x)


@pytest.mark.parametrize("row", [(), (3, 1), (0,)], ids=str)
def test_sums_of_segments(rng, row):
    for offsets in mixes(rng):
        x = integers(rng, offsets[-1], *row)
        sums = np.concatenate([x[:0], *(one.cumsum(0, np.uint32) for one in pieces(x, offsets))])
        totals = np.uint32([one.sum(0, np.uint32) for one in pieces(x, offsets)]).reshape(len(offsets) - 1, *row)
        assert np.array_equal(checked(vkkit.reduce, x, segments=offsets, config=SMALL), totals)
        assert np.array_equal(checked(vkkit.scan, x, segments=offsets, config=SMALL), sums)
        assert np.array_equal(checked(vkkit.scan, x, exclusive=True, segments=offsets, config=SMALL), sums - x)


@pytest.mark.subgroups
def test_segments_cross_tiles_whose_totals_never_come(rng):
    config = SMALL | {"force_fallback": True, "polls": 1, "ticket": False}
    for offsets in mixes(rng):
        checked(vkkit.scan, integers(rng, offsets[-1]), segments=offsets, config=config)
    checked(vkkit.scan, integers(rng, 9, 1001), axis=1, config=config)


def test_blocks_scan_single_columns_too(rng):
    for offsets in mixes(rng):
        checked(vkkit.scan, integers(rng, offsets[-1]), segments=offsets, config=SMALL | {"variant": "blocks"})
    checked(vkkit.scan, integers(rng, 9, 1001), axis=1, config=SMALL | {"variant": "blocks"})


def test_many_columns_are_scanned_in_one_pass(rng, monkeypatch):
    monkeypatch.setattr("vkkit.stages.scans.lines._MANY_THREADS", 100)
    x = integers(rng, 10, 65, 10)
    with vkkit.trace() as trace:
        sums = vkkit.scan(x, axis=1, config=SMALL)
    assert np.array_equal(sums, x.cumsum(1, np.uint32))
    assert len(trace.steps) == 1


@pytest.mark.parametrize(("dtype", "op"), [("int8", "min"), ("int64", "sum")])
def test_types_and_operators(rng, dtype, op):
    x = random_bits(rng, 3003, dtype).reshape(-1, 11)
    wide = checked(vkkit.scan, x, op, True, axis=1, config=SMALL).dtype
    assert np.array_equal(checked(vkkit.reduce, x, op, axis=0), getattr(x.astype(wide), op)(0))


def test_empty_segments_give_the_identity():
    x, offsets = np.float32([3, np.nan, 1, 2]), [0, 0, 2, 4, 4]
    assert np.array_equal(checked(vkkit.reduce, x, "min", segments=offsets), [np.inf, np.nan, 1, np.inf], True)
    assert checked(vkkit.reduce, x, "argmin", segments=offsets).tolist() == [2**32 - 1, 1, 2, 2**32 - 1]


def test_float_sums_are_accurate_and_keep_to_their_segments():
    x = np.full(1 << 18, 0.1, np.float32)
    x[:3] = np.inf, np.nan, 1e30
    offsets = [0, 1, 2, 3, len(x)]
    assert checked(vkkit.reduce, x, segments=offsets)[-1] == pytest.approx(0.1 * (len(x) - 3), 1e-5)
    assert checked(vkkit.scan, x, segments=offsets)[-1] == pytest.approx(0.1 * (len(x) - 3), 1e-5)
    for stage in vkkit.scan, vkkit.reduce:
        assert checked(stage, x[4:].reshape(-1, 2), axis=0).max() == pytest.approx(0.05 * (len(x) - 4), 1e-5)


@pytest.mark.parametrize(
    ("dtype", "op"), [("float32", "argmin"), ("float16", "argmax"), ("float64", "argmin"), ("int8", "argmin")]
)
def test_positions_are_numpy_s(rng, dtype, op):
    wild = random_bits(rng, 21_000, dtype)
    special = [0.0, -0.0, np.inf, -np.inf] if wild.dtype.kind == "f" else [0, 0, 127, -128]
    for x in wild, *(rng.choice(np.array(few, dtype), 21_000) for few in (special, special[:2], special[2:3])):
        for shape, axis in (-1, None), ((70, 300), None), ((7000, 3), 0), ((7000, 3), 1), ((2, -1), 1), ((5, 6, -1), 1):
            found = checked(vkkit.reduce, x.reshape(shape), op, axis=axis)
            assert found.dtype == np.uint32
            assert np.array_equal(found, getattr(x.reshape(shape), op)(axis))


def test_positions_in_segments_count_from_the_array_s_start(rng):
    x, offsets = rng.integers(0, 50, 9000).astype(np.float32), [0, 1, 40, 3000, 9000]
    within = [one.argmin() for one in pieces(x, offsets)]
    assert np.array_equal(checked(vkkit.reduce, x, "argmin", segments=offsets), np.add(within, offsets[:-1]))


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (300, 1), (300, 3), (5, 70, 2)], ids=str)
def test_length_on_the_device(rng, shape):
    x = integers(rng, *shape)
    rows = with_device_length(x)
    with vkkit.record():
        totals = [vkkit.reduce(rows, axis=axis, config=SMALL) for axis in (None, *range(x.ndim))]
        sums = [vkkit.scan(rows, axis=axis, config=SMALL) for axis in range(x.ndim)]
        best = vkkit.reduce(rows.view(np.float32), "argmin")
    for total, axis in zip(totals, (None, *range(x.ndim)), strict=True):
        assert np.array_equal(total, x.sum(axis, np.uint32))
    for axis, running in enumerate(sums):
        assert np.array_equal(running, x.cumsum(axis, np.uint32))
    assert int(best) == (x.view(np.float32).argmin() if x.size else 2**32 - 1)


@pytest.mark.parametrize("row", [(), (3,)], ids=str)
def test_a_replay_follows_the_number_of_rows_and_of_segments(rng, row):
    values = integers(rng, 5000, *row)
    rows, count, offsets = vkkit.array(np.uint32(0)), vkkit.array(np.uint32(1)), vkkit.zeros(6, np.int64)
    x, segments = vkkit.array(values).with_count(rows), offsets.with_count(count)
    with vkkit.record() as pipeline:
        results = [stage(x, segments=segments, config=SMALL) for stage in (vkkit.scan, vkkit.reduce)]
    for cuts in [0, 5, 5, 700, 4000, 5000], [0, 2500, 2501], [0]:
        offsets.write(np.resize(cuts, 6))
        rows.write(np.uint32(cuts[-1]))
        count.write(np.uint32(len(cuts)))
        pipeline.run()
        for stage, result in zip((vkkit.scan, vkkit.reduce), results, strict=True):
            assert np.array_equal(result, stage.reference(values[: cuts[-1]], segments=cuts))


@pytest.mark.parametrize("stage", [vkkit.scan, vkkit.reduce], ids=["scan", "reduce"])
def test_bad_offsets_on_the_device_harm_nothing(rng, stage):
    x = vkkit.array(integers(rng, 3000))
    with pytest.raises(ValueError, match=f"{stage.name}: segments must be offsets that rise"):
        stage(x, segments=vkkit.array(np.uint32([0, 2**31, 7, 3000])), config=SMALL).numpy()
    checked(stage, x, segments=np.uint32([0, 7, 7, 3000]), config=SMALL)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"axis": 2}, np.exceptions.AxisError, "axis 2 is out of bounds"),
        ({"axis": (0, 1)}, TypeError, "one whole number"),
        ({"axis": -1, "segments": [0, 2]}, ValueError, "cut the first axis"),
        ({"segments": [0, 6]}, ValueError, "which is 2, but they end at 6"),
        ({"x": 5, "segments": [0, 1]}, ValueError, "scalar has no rows"),
        ({"x": np.ones((2, 0)), "op": "argmax", "axis": 1}, ValueError, "empty axis has no argmax"),
        ({"op": "argmin", "dtype": np.int64}, TypeError, "Leave dtype out"),
        ({"x": np.ones((2**16, 0, 2**16)), "axis": 1}, vkkit.UnsupportedError, "at most 2,147,483,648"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        vkkit.reduce(**{"x": np.ones((2, 3))} | arguments)


def test_a_view_is_reduced_where_it_lies(rng):
    host = rng.integers(0, 999, 9001, np.int32)
    x = vkkit.array(host)
    with vkkit.trace() as trace:
        found = [vkkit.reduce(x[1:]), vkkit.reduce(x[7:], "argmax"), vkkit.reduce(x[1:].reshape(-1, 3), axis=0)]
    expected = host[1:].sum(), host[7:].argmax(), host[1:].reshape(-1, 3).sum(0)
    assert all(map(np.array_equal, found, expected))
    assert all("reduce_lines" in step.name for step in trace.steps)
