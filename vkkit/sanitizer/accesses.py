"""One dispatch's log, as arrays."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkkit.sanitizer.instrument import Instrumented
from vkkit.sanitizer.records import BAD, CALLER_SHIFT, INDICES, SLOT_SHIFT
from vkkit.sanitizer.sites import Site


@dataclass
class Accesses:
    """An element for each access or barrier. Whatever one thread or a barrier puts in an order, is in that order."""

    kernel: str
    groups: tuple[int, ...]
    local_size: tuple[int, ...]
    sites: list[Site]
    site: np.ndarray  # a place in `sites`
    thread: np.ndarray  # numbered workgroup by workgroup, and in one by gl_LocalInvocationIndex
    subgroup: np.ndarray  # gl_SubgroupID
    offset: np.ndarray  # in bytes, from the start of the array
    value: np.ndarray  # a hash of what was written; for a cooperative matrix, its stride in bytes
    indices: np.ndarray  # [n, 3]
    bad: np.ndarray  # whether it was out of bounds

    def __len__(self) -> int:
        return len(self.site)

    def __getitem__(self, chosen: np.ndarray) -> "Accesses":
        columns = {name: one[chosen] for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return dataclasses.replace(self, **columns)

    @property
    def group(self) -> np.ndarray:
        return self.thread // math.prod(self.local_size)

    def where(self, test: Callable[[Site], bool]) -> np.ndarray:
        """A mask of those whose site passes the test."""
        return np.array([test(site) for site in self.sites], bool)[self.site]

    def doing(self, *actions: str) -> np.ndarray:
        return self.where(lambda site: site.action in actions)

    def invocations(self, threads: Iterable[int]) -> list[Any]:
        """Their gl_GlobalInvocationID: a number in a grid with one axis, and otherwise a tuple."""
        group, local = np.divmod(np.fromiter(threads, np.int64), math.prod(self.local_size))
        place = np.array(np.unravel_index(group, self.groups[::-1]))[::-1].T * self.local_size
        place += np.array(np.unravel_index(local, self.local_size[::-1]))[::-1].T
        axes = max((axis + 1 for axis in range(3) if self.groups[axis] * self.local_size[axis] > 1), default=1)
        return [_plain(one[:axes]) for one in place]

    def index(self, at: int) -> Any:
        """The index that an access used: a number, a tuple if it used several, or None."""
        site, indices = self.sites[self.site[at]], self.indices[at]
        count = len(site.lengths) or int(indices[0] != 0)  # pointer arithmetic is an index too
        return _plain(indices[:count]) if count else None


def _plain(numbers: np.ndarray) -> Any:
    return int(numbers[0]) if len(numbers) == 1 else tuple(map(int, numbers))


def decoded(
    records: np.ndarray, shader: Instrumented, groups: tuple[int, ...], slots: Sequence[tuple[str, int, int]]
) -> Accesses:
    """`slots` has each one's name, its memory and its start in that.

    A site that was reached from several lines or arrays becomes several.
    """
    by_caller = np.array([site.in_library or site.action == "barrier" for site in shader.sites], bool)
    callers = np.where(by_caller[records[:, 0] % (1 << SLOT_SHIFT)], records[:, 2] >> CALLER_SHIFT, 0).astype(np.int64)
    kinds, numbers = np.unique(callers << 32 | records[:, 0] % BAD, return_inverse=True)
    sites, starts = [], []
    for caller, word in (divmod(int(kind), 2**32) for kind in kinds):
        slot, number = divmod(word, 1 << SLOT_SHIFT)
        site = shader.sites[number]
        name, memory, start = slots[slot] if site.space == "device" else (site.name, site.memory, 0)
        starts.append(start)
        line = (shader.callers[caller] if site.in_library else None) or site.line
        sites.append(dataclasses.replace(site, line=line, name=name, memory=memory))
    pipeline = shader.pipeline
    return Accesses(
        pipeline.name,
        groups,
        pipeline.local_size,
        sites,
        site=numbers.astype(np.int32),
        thread=records[:, 1].astype(np.int64),
        subgroup=records[:, 2].astype(np.uint16),
        offset=records[:, 3] + np.array(starts, np.int64)[numbers],
        value=records[:, 4].copy(),
        indices=records[:, -INDICES:].astype(np.int32),
        bad=records[:, 0] >= BAD,
    )
