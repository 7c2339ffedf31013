"""What a dispatch's accesses would cost on a GPU, by a model: lines of device memory, and banks of shared memory."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from vkkit.sanitizer.accesses import Accesses
from vkkit.sanitizer.inspectors import Run
from vkkit.sanitizer.sites import WRITES

BANK_BYTES = 4
_WIDEST = 16  # bytes that a lane moves at once
_BITS = 33  # of a place in memory, under a turn's number in one sorted key


@dataclass(frozen=True)
class Model:
    lanes: int = 32
    line_bytes: int = 128
    banks: int = 32

    def __post_init__(self) -> None:
        for name, least in ("lanes", 1), ("line_bytes", 4), ("banks", 4):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not least <= int(value) <= 4096 or int(value).bit_count() != 1:
                raise ValueError(f"{name} must be a power of two from {least} to 4096; got {value!r}.")


def pieces(log: Accesses, number: int, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each stretch of bytes of some of a site's accesses starts, as [access, stretch]; and the sizes."""
    site = log.sites[number]
    starts, sizes = np.array(site.runs).T
    rows = log.offset[chosen, None] + log.value[chosen, None].astype(np.int64) * np.arange(site.rows)
    return (rows[:, :, None] + starts).reshape(len(chosen), site.rows * len(sizes)), np.tile(sizes, site.rows)


def _changes(keys: np.ndarray) -> np.ndarray:
    """A mask of the first of each stretch of equal keys, which are not negative."""
    return np.diff(keys, prepend=-1) != 0


def _ranks(keys: np.ndarray) -> np.ndarray:
    """For each key, how many equal ones come before it."""
    order, places, ranks = np.argsort(keys, kind="stable"), np.arange(len(keys)), np.empty(len(keys), np.int64)
    ranks[order] = places - np.maximum.accumulate(np.where(_changes(keys[order]), places, 0))
    return ranks


class Requests:
    """One site's accesses, in requests: the n-th access of each of `lanes` neighbouring threads of a workgroup.

    `access[i]` is a place in the log, and is part of `request[i]`. Those out of bounds are left out.
    A request has a `group`, a `subgroup`, its `transactions`, and the `least` that would move as many bytes.
    """

    def __init__(self, log: Accesses, number: int, model: Model) -> None:
        site, size = log.sites[number], math.prod(log.local_size)
        self._shared = site.space == "shared"
        self._width = model.banks * BANK_BYTES if self._shared else model.line_bytes
        own = np.flatnonzero(log.site == number)
        whole = site.rows > 1  # one record stands for a subgroup's whole matrix
        nth = (np.arange(len(own)) if whole else _ranks(log.thread[own]))[~log.bad[own]]
        self.access = own[~log.bad[own]]
        group, local = np.divmod(log.thread[self.access], size)
        subgroup, lane = np.divmod(local, model.lanes)
        keys, self.request = np.unique((group * size + subgroup) * len(own) + nth, return_inverse=True)
        self.group, self.subgroup = np.divmod(keys // max(len(own), 1), size)

        # Shared memory takes a request in turns, each of as many lanes as its banks could serve at once.
        self._turns, turn = 1, self.request
        if self._shared and not whole:
            moved = 1 << (sum(nbytes for _, nbytes in site.runs) - 1).bit_length()
            together = self._width // min(max(moved, BANK_BYTES), _WIDEST)
            self._turns = -(-model.lanes // together)
            turn = self.request * self._turns + lane // together

        queued = self._shared and site.action == "atomic"  # lanes that update one word cannot share it
        self._turn, cell = self._cells(turn, *pieces(log, number, self.access), repeats=queued)
        line, self._column = np.divmod(cell, self._width // self._grain)
        if self._shared:
            self._row = _ranks(self._turn * model.banks + self._column)
        else:
            lines = np.cumsum(_changes(self._turn << _BITS | line))
            self._row = lines - np.maximum.accumulate(np.where(_changes(self._turn), lines, 0))

        self._costs = np.zeros(len(keys) * self._turns, np.int64)
        np.maximum.at(self._costs, self._turn, self._row + 1)
        least = -(-np.bincount(self._turn, minlength=len(self._costs)) * self._grain // self._width)
        self.transactions, self.least = (one.reshape(-1, self._turns).sum(axis=1) for one in (self._costs, least))

    def _cells(self, turn: np.ndarray, starts: np.ndarray, sizes: np.ndarray, repeats: bool) -> tuple[Any, Any]:
        """The turn and the place of each cell of `_grain` bytes that is touched, sorted. A bank's cell is a word."""
        step = math.gcd(BANK_BYTES if self._shared else self._width, *sizes, int(np.gcd.reduce(starts, axis=None)))
        self._grain = BANK_BYTES if self._shared else step
        within = np.concatenate([np.arange(0, size, step) for size in sizes])
        cells = (np.repeat(starts, sizes // step, axis=1) + within) // self._grain
        keys = np.sort(turn[:, None] << _BITS | cells, axis=None)
        return np.divmod(keys if repeats else keys[_changes(keys)], 1 << _BITS)

    def used(self, request: int) -> np.ndarray:
        """[transaction, byte of the line or of the banks]: whether one request wanted that byte."""
        first = request * self._turns
        own, costs = self._turn // self._turns == request, self._costs[first : first + self._turns]
        used = np.zeros((costs.sum(), self._width // self._grain), bool)
        used[(np.cumsum(costs) - costs)[self._turn[own] - first] + self._row[own], self._column[own]] = True
        return np.repeat(used, self._grain, axis=1)


class Use:
    """All that one line does in one way to one array. Where the shader has no lines, it is a single site."""

    def __init__(self, run: Run, numbers: list[int], model: Model) -> None:
        self.numbers, self.site = numbers, run.sample.sites[numbers[0]]
        self.count = int(run.counts[numbers].sum())
        self.parts = [Requests(run.sample, number, model) for number in numbers if self.site.runs]
        self.requests = sum(len(part.least) for part in self.parts)
        self.transactions = sum(int(part.transactions.sum()) for part in self.parts) / (self.requests or math.nan)
        self.least = sum(int(part.least.sum()) for part in self.parts) / (self.requests or math.nan)
        self.ratio = self.transactions / self.least


def uses(run: Run, model: Model) -> list[Use]:
    """In the order of the lines, with reads first. Barriers are among them, with no requests."""
    grouped: dict[Any, list[int]] = {}
    for number, site in enumerate(run.sample.sites):
        grouped.setdefault((site.line or number, site.space, site.name, site.action), []).append(number)
    found = [Use(run, numbers, model) for numbers in grouped.values()]
    return sorted(found, key=lambda use: (use.site.line or ("", 0), use.site.action in WRITES))


def table(runs: list[Run], model: Model) -> list[dict[str, Any]]:
    return [
        {"dispatch": index, "kernel": run.sample.kernel}
        | dict(zip(("file", "line"), use.site.line or (None, None), strict=True))
        | {"name": use.site.name, "space": use.site.space, "action": use.site.action, "accesses": use.count}
        | {"requests": use.requests, "transactions": use.transactions, "least": use.least, "ratio": use.ratio}
        for index, run in enumerate(runs)
        for use in uses(run, model)
        if use.parts
    ]
