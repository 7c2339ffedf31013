"""The model of memory traffic, against cases worked by hand and against a count made with sets."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest

import vkkit
from vkkit.sanitizer.accesses import Accesses
from vkkit.sanitizer.sites import Site
from vkkit.sanitizer.traffic import Model, Requests

HEAD = """
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer V { vec4 v[]; };
layout(binding = 2) buffer Y { float y[]; };
shared float words[2048];
shared vec4 vectors[256];
shared float square[32][32], padded[32][33];
shared uint bins[64];
"""
# For 64 threads, 32 lanes, lines of 128 bytes and 32 banks: the requests, and each one's transactions and least.
BY_HAND = {
    "sum += x[i];": (2, 1, 1),
    "sum += x[i ^ 31u];": (2, 1, 1),  # the order of the lanes does not matter
    "sum += x[i + 1u];": (2, 2, 1),
    "sum += x[2u * i];": (2, 2, 1),
    "sum += x[32u * i];": (2, 32, 1),
    "sum += x[i / 64u];": (2, 1, 1),  # a broadcast
    "sum += length(v[i]);": (2, 4, 4),
    "sum += v[i].x;": (2, 4, 1),
    "sum += x[i + 64u] + x[i + 65u];": (4, 1.5, 1),
    "if (i % 8u == 0u) sum += x[32u * i];": (2, 4, 1),
    "if (i < 20u) sum += x[32u * i];": (1, 20, 1),
    # Every lane takes the first turn of the loop, and only the even ones take the second.
    "for (uint k = i & 1u; k < 2u; k++) sum += x[32u * i + k];": (4, (32 + 16) / 2, 1),
    "sum += words[i];": (2, 1, 1),
    "sum += words[i + 1u];": (2, 1, 1),  # banks need no alignment
    "sum += words[2u * i];": (2, 2, 1),
    "sum += words[3u * i];": (2, 1, 1),
    "sum += words[i / 64u];": (2, 1, 1),
    "sum += words[i / 8u * 32u];": (2, 4, 1),  # four words of one bank, each broadcast
    "sum += length(vectors[i]);": (2, 4, 4),
    "sum += length(vectors[2u * i]);": (2, 8, 4),
    "sum += length(vectors[i % 4u * 8u + i / 4u]);": (2, 16, 4),  # even over 32 lanes, but not over each 8
    "sum += square[i % 32u][i / 32u];": (2, 32, 1),
    "sum += padded[i % 32u][i / 32u];": (2, 1, 1),
    "atomicAdd(bins[i], 1u);": (2, 1, 1),
    "atomicAdd(bins[i / 8u], 1u);": (2, 8, 1),
}


def run(statements, shape=(64, 1), groups=1):
    """A report on a shader with each statement on a line of its own, and the number of the first one's line."""
    start = f"layout(local_size_x = {shape[0]}, local_size_y = {shape[1]}) in;{HEAD}"
    start += "void main() {\nuint i = gl_LocalInvocationIndex; uvec3 id = gl_LocalInvocationID; float sum = 0.0;\n"
    kernel = vkkit.kernel(start + "\n".join(statements) + "\ny[gl_WorkGroupID.x * 256u + i] = sum; }")
    arrays = {"x": vkkit.zeros(4096), "v": vkkit.zeros((64, 4)), "y": vkkit.zeros(1024)}
    return vkkit.sanitize(kernel, **arrays, groups=groups), start.count("\n") + 1


def costs(report, line, **model):
    (row,) = [row for row in report.traffic(**model) if row["line"] == line]
    return row["requests"], row["transactions"], row["least"]


@pytest.mark.subgroups
def test_the_cases_worked_by_hand():
    report, first = run(BY_HAND)
    assert {code: costs(report, line) for line, code in enumerate(BY_HAND, first)} == BY_HAND


def test_other_lanes_lines_and_banks():
    report, line = run(["sum += x[i];", "sum += x[32u * i];", "sum += words[16u * i];", "sum += words[i];"])
    assert costs(report, line, line_bytes=32) == (2, 4, 4)
    assert costs(report, line, lanes=64) == (1, 2, 2)
    assert costs(report, line, lanes=128) == (1, 2, 2)  # half of its lanes have no thread
    assert costs(report, line + 1, lanes=8, line_bytes=256) == (8, 4, 1)
    assert costs(report, line + 2) == (2, 16, 1)
    assert costs(report, line + 2, lanes=16, banks=16) == (4, 16, 1)
    assert costs(report, line + 3, lanes=64) == (1, 2, 2)


def test_a_subgroup_takes_whole_rows_of_a_workgroup_and_never_spans_two():
    statements = ["sum += x[id.y * 64u + id.x];", "sum += x[id.x * 64u + id.y];", "sum += square[id.x][id.y];"]
    report, line = run(statements, shape=(8, 6), groups=3)  # subgroups of four rows and of two
    assert costs(report, line) == (6, (4 + 2) / 2, 1)
    assert costs(report, line + 1) == (6, 8, 1)
    assert costs(report, line + 2) == (6, 8, 1)


def test_a_row_names_its_place_and_an_access_out_of_bounds_costs_nothing():
    report, line = run(["sum += x[128u * i];", "sum += x[5000u + i];"])
    half, none, _ = report.traffic()
    place = {"dispatch": 0, "kernel": half["kernel"], "file": report.findings[0].file, "line": line}
    what = {"name": "x", "space": "device", "action": "read", "accesses": 64}
    assert half == place | what | {"requests": 1, "transactions": 32, "least": 1, "ratio": 32}
    assert (none["accesses"], none["requests"]) == (64, 0)
    assert math.isnan(none["ratio"])


@pytest.mark.parametrize("model", [{"lanes": 0}, {"lanes": 24}, {"lanes": "32"}, {"line_bytes": 2}, {"banks": 32.0}])
def test_a_model_that_makes_no_sense_is_refused(model):
    with pytest.raises(ValueError, match=f"{next(iter(model))} must be a power of two"):
        Model(**model)


def log_of(site, thread, offset, stride=0, size=48):
    zeros = np.zeros(len(thread), np.int32)
    columns = {"site": zeros, "subgroup": zeros, "value": zeros + stride, "indices": zeros, "bad": zeros != 0}
    return Accesses("k", (3, 1, 1), (size, 1, 1), [site], thread=np.array(thread), offset=np.array(offset), **columns)


def test_each_cooperative_matrix_is_a_request():
    """Two subgroups of 8 each load 16 rows of 32 bytes, which lie 256 bytes apart."""
    for space in "device", "shared":
        log = log_of(Site("read", None, space, runs=((0, 32),), rows=16), [0, 8], [0, 32], stride=256)
        requests = Requests(log, 0, Model())
        assert (requests.transactions.tolist(), requests.least.tolist()) == ([16, 16], [4, 4])


@pytest.mark.parametrize("space", ["device", "shared"])
@pytest.mark.parametrize("runs", [((0, 1),), ((0, 2),), ((0, 4),), ((0, 8),), ((0, 12),), ((0, 4), (16, 24))])
def test_random_accesses_against_sets(rng, space, runs):
    model = Model(int(rng.choice([8, 32, 64])), int(rng.choice([32, 128])), int(rng.choice([16, 32])))
    threads, offsets = rng.integers(0, 3 * 48, 500), rng.integers(0, 300, 500) * min(runs[0][1], 4)
    moved = sum(size for _, size in runs)
    together = model.banks // (1 if moved <= 4 else 2 if moved <= 8 else 4) if space == "shared" else model.lanes
    seen, touched = Counter(), defaultdict(lambda: defaultdict(set))
    for thread, offset in zip(threads.tolist(), offsets.tolist(), strict=True):
        subgroup, lane = divmod(thread % 48, model.lanes)
        turn = touched[thread // 48, subgroup, seen[thread]][lane // together]
        turn.update(offset + start + byte for start, size in runs for byte in range(size))
        seen[thread] += 1

    def count(turn):
        if space == "device":
            return len({byte // model.line_bytes for byte in turn}), math.ceil(len(turn) / model.line_bytes), len(turn)
        words = {byte // 4 for byte in turn}
        busiest = max(Counter(word % model.banks for word in words).values())
        return busiest, math.ceil(len(words) / model.banks), 4 * len(words)

    expected = [np.sum([count(turn) for turn in touched[key].values()], axis=0).tolist() for key in sorted(touched)]
    requests = Requests(log_of(Site("read", None, space, runs=runs), threads, offsets), 0, model)
    pictures = [requests.used(number) for number in range(len(expected))]
    assert [[len(used), least, used.sum()] for used, least in zip(pictures, requests.least, strict=True)] == expected
    assert requests.transactions.tolist() == [len(used) for used in pictures]
