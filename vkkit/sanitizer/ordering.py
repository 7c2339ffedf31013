"""Whether one access happens before another in every run, or only happened to in this one."""

import math
from collections.abc import Sequence

import numpy as np

from vkkit.sanitizer.accesses import Accesses

_BITS = 32  # of a time or a phase, under a thread's or a group's number in one sorted key
_NEVER = 1 << _BITS
Level = tuple[np.ndarray, np.ndarray]  # who shares it, and a number that differs between accesses which it orders


class Ordering:
    """Two accesses are ordered by being in one thread, by a barrier between them, or by a message through atomics.

    An access's time is its place in the log. Its phase is how many barriers its thread had passed.
    """

    def __init__(self, log: Accesses) -> None:
        self._log, self._time = log, np.arange(len(log))
        subgroups = log.group * math.prod(log.local_size) + log.subgroup
        self._levels: list[Level] = [
            (log.thread, self._time),
            (subgroups, self._phases(log.doing("subgroup barrier"))),
            (log.group, self._phases(log.doing("barrier"))),
        ]

    def _phases(self, barriers: np.ndarray) -> np.ndarray:
        phases = np.zeros(len(barriers), np.int64)
        if barriers.any():
            order = np.argsort(self._log.thread, kind="stable")
            passed = np.cumsum(barriers[order]) - barriers[order]
            starts = np.diff(self._log.thread[order], prepend=-1) != 0
            phases[order] = passed - np.maximum.accumulate(np.where(starts, passed, 0))
        return phases

    def by_barriers(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A mask of the pairs that are in one thread, or have a barrier between them."""
        ordered = np.zeros(len(first), bool)
        for members, phases in self._levels:
            ordered |= (members[first] == members[second]) & (phases[first] != phases[second])
        return ordered

    def unordered(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A mask of the pairs that could have come the other way round. Each `first` is earlier in the log."""
        loose, group = ~self.by_barriers(first, second), self._levels[-1][0]
        for across in False, True:
            own = np.flatnonzero(loose & ((group[first] != group[second]) == across))
            if len(own):
                loose[own] = ~self._by_message(first[own], second[own], across)
        return loose

    def _by_message(self, first: np.ndarray, second: np.ndarray, across: bool) -> np.ndarray:
        """A fence and an atomic write after the first, then an atomic read before the second, on whatever word.

        Across workgroups all three must be on device memory. In one, what lies past a barrier is too late to help.
        """
        levels = self._levels if across else self._levels[:-1]

        def events(*actions: str) -> np.ndarray:
            return np.flatnonzero(
                self._log.where(lambda site: site.action in actions and (site.space == "device" or not across))
            )

        fences = events("fence")
        releases = fences[self._nearest(levels, events("atomic", "atomic write"), fences, after=True) < _NEVER]
        if not len(releases):
            return np.zeros(len(first), bool)
        heard = self._nearest(levels, events("atomic", "atomic read"), second, after=False)
        return self._nearest(levels, releases, first, after=True) < heard

    @staticmethod
    def _nearest(levels: Sequence[Level], events: np.ndarray, accesses: np.ndarray, after: bool) -> np.ndarray:
        """The time of the first event that is ordered after each access, or of the last that is ordered before it."""
        nearest = np.full(len(accesses), _NEVER if after else -1)
        if not len(events):
            return nearest
        for members, phases in levels:
            keys = members[events] << _BITS | phases[events]
            order, own = np.argsort(keys, kind="stable"), members[accesses] << _BITS | phases[accesses]
            places = np.searchsorted(keys[order], own, "right") if after else np.searchsorted(keys[order], own) - 1
            found = events[order[places.clip(0, len(events) - 1)]]
            valid = (places >= 0) & (places < len(events)) & (members[found] == members[accesses])
            nearest[valid] = (np.minimum if after else np.maximum)(nearest[valid], found[valid])
        return nearest
