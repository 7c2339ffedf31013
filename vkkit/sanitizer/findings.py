"""The bugs in one dispatch's log, in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkkit.sanitizer.accesses import Accesses
from vkkit.sanitizer.cells import Cells
from vkkit.sanitizer.ordering import Ordering
from vkkit.sanitizer.sites import WRITES, Line, Site

MAX_THREADS = 1024  # that a finding lists
_VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates", "index": "uses"}
_VERBS |= {"atomic read": "atomically reads", "atomic write": "atomically writes"}


@dataclass(repr=False)
class Finding:
    """One bug. `index`, `line` and the message are of its first case, and `count` says how many there were."""

    kind: str  # "out of bounds", "race", "uninitialised" or "barrier"
    kernel: str
    name: str | None  # of the array
    file: str | None
    line: int | None
    threads: list[Any]  # by gl_GlobalInvocationID: those at fault, the two in a race, or those that miss a barrier
    index: Any
    count: int
    message: str
    other_line: int | None = None  # of the other access in a race
    accesses: tuple[int, ...] = ()  # its first case, as places in its dispatch's log: one, or two for a race

    def __repr__(self) -> str:
        place = f"{self.kernel}" if self.line is None else f"{self.file}:{self.line}"
        within = "" if self.file in (None, self.kernel) or self.line is None else f" ({self.kernel})"
        return f"{place}{within}: {self.kind}: {self.message}"


def _array(site: Site) -> str:
    return f"{site.name}.{site.member}" if site.member else site.name


def _element(log: Accesses, at: int) -> str:
    index = log.index(at)
    indices = () if index is None else index if isinstance(index, tuple) else (index,)
    return _array(log.sites[log.site[at]]) + "".join(f"[{one}]" for one in indices)


def _deed(log: Accesses, at: int) -> str:
    return f"thread {log.invocations([log.thread[at]])[0]} {_VERBS[log.sites[log.site[at]].action]} {_element(log, at)}"


def _finding(kind: str, log: Accesses, at: int, threads: Any, count: int, message: str) -> Finding:
    site = log.sites[log.site[at]]
    file, line = site.line or (None, None)
    listed = log.invocations(threads[:MAX_THREADS])
    return Finding(
        kind, log.kernel, site.name or None, file, line, listed, log.index(at), count, message, accesses=(at,)
    )


def _by_site(log: Accesses, chosen: np.ndarray) -> Iterator[tuple[Site, int, np.ndarray, int]]:
    """For each site among some accesses: the first access of its first thread, its threads, and how many there are.

    Writes come first, so that they speak for a line that also reads.
    """
    for number in sorted(np.unique(log.site[chosen]), key=lambda number: log.sites[number].action not in WRITES):
        own = chosen[log.site[chosen] == number]
        yield log.sites[number], int(own[np.argmin(log.thread[own])]), np.unique(log.thread[own]), len(own)


def _others(threads: np.ndarray) -> str:
    others = len(threads) - 1
    return "" if not others else " One other thread does too." if others == 1 else f" {others:,} other threads do too."


def out_of_bounds(log: Accesses, extents: Mapping[str, str]) -> Iterator[Finding]:
    """`extents` says how large each array in device memory is, by name."""
    for site, at, threads, count in _by_site(log, np.flatnonzero(log.bad)):
        indices = log.indices[at].tolist()
        limits = [(index, length) for index, length in zip(indices, site.lengths, strict=False) if length is not None]
        side = "before the start" if min(indices) < 0 else "past the end"
        if any(not 0 <= index < length for index, length in limits) or site.space != "device":
            sizes = "".join(f"[{'' if length is None else length}]" for length in site.lengths)
            why = f"{side} of an array that is declared as {sizes}"
        else:
            why = extents[site.name].format(side=side)
        yield _finding("out of bounds", log, at, threads, count, f"{_deed(log, at)}, {why}.{_others(threads)}")


def _barriers(log: Accesses, spoilt: set[int]) -> Iterator[Finding]:
    """Every thread of a workgroup must pass each barrier equally often. Adds the other workgroups to `spoilt`."""
    size, barriers = math.prod(log.local_size), np.flatnonzero(log.doing("barrier"))
    for number in np.unique(log.site[barriers]):
        own = barriers[log.site[barriers] == number]
        passes = np.bincount(log.thread[own], minlength=math.prod(log.groups) * size).reshape(-1, size)
        short = passes < passes.max(axis=1, keepdims=True)
        if short.any():
            groups, threads = np.flatnonzero(short.any(axis=1)), np.flatnonzero(short)
            spoilt.update(groups.tolist())
            first, counts = log.invocations(threads[:1])[0], passes[groups[0]]
            how = "never reaches it" if counts.min() == 0 else "passes it less often than the others"
            message = f"only {np.sum(counts == counts.max())} of a workgroup's {size} threads reach this barrier"
            yield _finding(
                "barrier",
                log,
                int(own[log.group[own] == groups[0]][0]),
                threads,
                len(groups),
                f"{message}. Thread {first} {how}.",
            )


def _races(log: Accesses, pairs: np.ndarray) -> Iterator[Finding]:
    """A finding for each two sites. It stands at the read, if one of them is one."""
    # The order within a pair must not depend on which thread won: reads first, then later sites, then lower threads.
    rank = (log.doing(*WRITES)[pairs] * len(log.sites) - log.site[pairs]).astype(np.int64) << 32 | log.thread[pairs]
    pairs = np.take_along_axis(pairs, np.argsort(rank, axis=1), axis=1)
    sites = log.site[pairs].astype(np.int64) @ [len(log.sites), 1]
    for both in np.unique(sites):
        own = pairs[sites == both]
        at, other = own[np.argmin(log.thread[own].min(axis=1))]
        line, other_line = (log.sites[log.site[one]].line for one in (at, other))
        if log.group[at] != log.group[other]:
            why = "They are in different workgroups, which no barrier can order."
        else:
            why = "No barrier() lies between them."
        message = f"{_deed(log, at)}, and {_deed(log, other)}{_at(other_line, line)}. {why}"
        finding = _finding("race", log, at, log.thread[[at, other]], len(np.unique(own @ [len(log), 1])), message)
        finding.other_line, finding.accesses = other_line and other_line.number, (at, other)
        yield finding


def _at(line: Line | None, seen_from: Line | None) -> str:
    if line is None or line == seen_from:
        return ""
    return f" on line {line.number}" if seen_from and line.file == seen_from.file else f" at {line.file}:{line.number}"


def findings(log: Accesses, extents: Mapping[str, str], written: Mapping[int, np.ndarray]) -> Iterator[Finding]:
    """`written` marks the bytes that have been written, for each device memory that has others. It is updated."""
    yield from out_of_bounds(log, extents)
    spoilt: set[int] = set()  # in these workgroups the phases mean nothing
    yield from _barriers(log, spoilt)
    sound = ~np.isin(log.group, list(spoilt))

    memories: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for number, site in enumerate(log.sites):
        if site.runs:
            memories[site.space, site.memory].append(number)
    ordering = Ordering(log)
    for (space, memory), numbers in memories.items():
        sites, marks = [log.sites[number] for number in numbers], written.get(memory) if space == "device" else None
        may_be_blank = marks is not None or (space == "shared" and not sites[0].cleared)
        if not may_be_blank and not any(site.action in WRITES for site in sites):
            continue
        cells = Cells(log, numbers)
        racing = cells.races(ordering)
        pairs = cells.access[racing]
        yield from _races(log, pairs[sound[pairs].all(axis=1)])
        if may_be_blank:
            unwritten = cells.unwritten_reads(marks) & sound[cells.access]
            unwritten &= ~np.isin(cells.cell, cells.cell[racing])  # there the write may only have been late
            for _, at, threads, count in _by_site(log, np.unique(cells.access[unwritten])):
                message = f"{_deed(log, at)}, which nothing has written.{_others(threads)}"
                yield _finding("uninitialised", log, at, threads, count, message)
        if marks is not None:
            cells.note_writes(marks)
