"""Whether one access happens before another in every run, or only happened to in this one."""

import functools
import math

import numpy as np

from vkkit.sanitizer.accesses import Accesses

_BITS = 32  # of a time or a phase, under a thread's or a group's number in one sorted key
_NEVER = 1 << _BITS


class Ordering:
    """Two accesses are ordered by being in one thread, by a barrier between them, or by a message through atomics.

    An access's time is its place in the log. Its phase is how many barriers its thread had passed.
    """

    def __init__(self, log: Accesses) -> None:
        self._log, self._time = log, np.arange(len(log))
        subgroups = log.group * math.prod(log.local_size) + log.subgroup
        # For each level: who shares it, and a number that differs between accesses which that level orders.
        self._levels = [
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

    def unordered(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A mask of the pairs that could have come the other way round. Each `first` is earlier in the log."""
        loose = np.ones(len(first), bool)
        for members, phases in self._levels:
            loose &= (members[first] != members[second]) | (phases[first] == phases[second])
        if loose.any() and len(self._releases):
            acquires = np.flatnonzero(self._log.doing("atomic", "atomic read"))
            sent, heard = (
                self._nearest(self._releases, first[loose], True),
                self._nearest(acquires, second[loose], False),
            )
            loose[loose] = sent > heard
        return loose

    @functools.cached_property
    def _releases(self) -> np.ndarray:
        """The fences that an atomic write comes after. Which word carries the message is not followed."""
        fences, writes = (
            np.flatnonzero(self._log.doing("fence")),
            np.flatnonzero(self._log.doing("atomic", "atomic write")),
        )
        return fences[self._nearest(writes, fences, True) < _NEVER]

    def _nearest(self, events: np.ndarray, accesses: np.ndarray, after: bool) -> np.ndarray:
        """The time of the first event that is ordered after each access, or of the last that is ordered before it."""
        nearest = np.full(len(accesses), _NEVER if after else -1)
        if not len(events):
            return nearest
        for members, phases in self._levels:
            keys = members[events] << _BITS | phases[events]
            order, own = np.argsort(keys, kind="stable"), members[accesses] << _BITS | phases[accesses]
            places = np.searchsorted(keys[order], own, "right") if after else np.searchsorted(keys[order], own) - 1
            found = events[order[places.clip(0, len(events) - 1)]]
            valid = (places >= 0) & (places < len(events)) & (members[found] == members[accesses])
            nearest[valid] = (np.minimum if after else np.maximum)(nearest[valid], found[valid])
        return nearest
