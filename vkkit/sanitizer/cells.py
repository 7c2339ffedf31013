"""The accesses to one array, cell by cell. A cell is the most bytes that no access touches only a part of."""

from collections.abc import Iterator

import numpy as np

from vkkit.sanitizer.accesses import Accesses
from vkkit.sanitizer.ordering import Ordering
from vkkit.sanitizer.sites import READS, WRITES


class Cells:
    """`access[i]` touched `cell[i]`. They are sorted by cell, then by time. A workgroup has its own shared cells."""

    def __init__(self, log: Accesses, sites: list[int]) -> None:
        self._log = log
        chosen = np.flatnonzero(np.isin(log.site, sites) & ~log.bad)
        owners, starts, sizes = [], [], []
        for number in sites:
            site, own = log.sites[number], chosen[log.site[chosen] == number]
            for row in range(site.rows):
                for start, size in site.runs:
                    owners.append(own)
                    starts.append(log.offset[own] + start + row * log.value[own].astype(np.int64))
                    sizes.append(size)
        self.nbytes = int(np.gcd.reduce([16, *sizes, *map(np.gcd.reduce, starts)]))
        counts = [size // self.nbytes for size in sizes]
        access = np.concatenate([np.repeat(own, count) for own, count in zip(owners, counts, strict=True)])
        spans = [start[:, None] // self.nbytes + np.arange(count) for start, count in zip(starts, counts, strict=True)]
        cell = np.concatenate(spans, axis=None)
        if log.sites[sites[0]].space == "shared":
            cell += log.group[access] * (cell.max(initial=0) + 1)
        self.cell, self.access = np.divmod(np.sort(cell * len(log) + access), len(log))
        self.writes = log.doing(*WRITES)[self.access]

    def _neighbours(self, mask: np.ndarray, before: bool) -> np.ndarray:
        """For each entry, the nearest other in its cell that the mask has; or -1."""
        places, count = np.arange(len(mask)), len(mask)
        if before:
            found = np.r_[-1, np.maximum.accumulate(np.where(mask, places, -1))][:count]
        else:
            found = np.r_[np.minimum.accumulate(np.where(mask, places, count)[::-1])[::-1], count][1:]
            found[found == count] = -1
        return np.where(self.cell[found] == self.cell, found, -1)

    def _guesses(self) -> np.ndarray:
        """A mask of the reads that start a compare-and-swap loop. A stale value costs that only another turn."""
        log = self._log
        site, swaps = log.site[self.access], np.array([site.swaps for site in log.sites])
        if not swaps[site].any():
            return np.zeros(len(site), bool)
        order = np.lexsort([log.thread[self.access], self.cell])
        reads, after = order[:-1], order[1:]
        same = (self.cell[reads] == self.cell[after]) & (np.diff(log.thread[self.access[order]]) == 0)
        return np.isin(site, site[reads[same & swaps[site[after]] & ~self.writes[reads]]])

    def _resets(self, ordering: Ordering) -> np.ndarray:
        """A mask of the plain writes that follow an atomic of their own workgroup's, whose answer the shader used.

        That answer is taken to have said that it came last. The log cannot tell: an atomic is logged a moment late.
        """
        log = self._log
        order = np.lexsort([log.group[self.access], self.cell])
        cell, access = self.cell[order], self.access[order]
        answers = log.where(lambda site: site.answers)[access]
        last = np.maximum.accumulate(np.where(answers, np.arange(len(order)), 0))
        follows = log.doing("write")[access] & answers[last] & (cell[last] == cell)
        resets = np.zeros(len(order), bool)
        resets[order[follows]] = ordering.by_barriers(access[last[follows]], access[follows])
        return resets

    def _conflicts(self, atomic: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pairs of entries that race unless something orders them. If any pair at all races, one of these does."""
        plain = ~atomic
        plain_writes, atomic_writes, plain_reads = plain & self.writes, ~plain & self.writes, plain & ~self.writes
        for these, against in (np.ones_like(plain), plain_writes), (plain, atomic_writes), (atomic_writes, plain_reads):
            for before in (True, False) if these.any() and against.any() else ():
                others = self._neighbours(against, before)
                own = np.flatnonzero(these & (others >= 0))
                yield (others[own], own) if before else (own, others[own])

    def races(self, ordering: Ordering) -> np.ndarray:
        """[n, 2] entries, the earlier first. Threads that only store the same value to the same place do not race."""
        log, found = self._log, [np.zeros((0, 2), np.int64)]
        stores = log.where(lambda site: site.action == "write" and site.rows == 1)
        atomic = ~log.doing("read", "write")[self.access] | self._guesses()
        resets = self._resets(ordering) if atomic.any() else atomic
        for earlier, later in self._conflicts(atomic):
            first, second = self.access[earlier], self.access[later]
            racing = ordering.unordered(first, second)
            alike = (log.value[first] == log.value[second]) & (log.offset[first] == log.offset[second])
            racing &= ~(stores[first] & stores[second] & alike)
            racing &= ~(atomic[earlier] & resets[later]) & ~(resets[earlier] & atomic[later])
            found.append(np.stack([earlier[racing], later[racing]], axis=1))
        return np.concatenate(found)

    def unwritten_reads(self, written: np.ndarray | None) -> np.ndarray:
        """A mask of the entries that read before any write. `written` marks the bytes that earlier work wrote."""
        log = self._log
        unwritten = log.doing(*READS)[self.access] & (self._neighbours(self.writes, before=True) < 0)
        if written is not None:
            marks, access = written.reshape(-1, self.nbytes)[self.cell[unwritten]], self.access[unwritten]
            # What a padded load takes in after its first number may be the padding, or the rows past a length.
            padded = log.where(lambda site: site.padded)[access]
            is_first = self.cell[unwritten] * self.nbytes == log.offset[access]
            unwritten[unwritten] = np.where(padded, is_first & ~marks[:, 0], ~marks.all(axis=1))
        return unwritten

    def note_writes(self, written: np.ndarray) -> None:
        written.reshape(-1, self.nbytes)[self.cell[self.writes]] = True
