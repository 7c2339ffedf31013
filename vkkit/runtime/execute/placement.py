"""Gives memory to a recording's Deferred arrays, which take turns in the same bytes.

Time is counted in the stretches of work between barriers, so sharing adds no barrier to a replay. An array that only
the commands can reach lives from its first use to its last. Any other is a result, and lives on for ever.
"""

import functools
import gc
import math
import sys
from collections import Counter
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from vkkit.runtime.execute.commands import Body, Command
from vkkit.runtime.execute.context import Collector
from vkkit.runtime.execute.encoder import independent_runs
from vkkit.runtime.execute.program import expanded, parts_of
from vkkit.runtime.vulkan.memory import ALIGNMENT, Deferred, Storage

Time = tuple[float, float]  # a part of the program, and a stretch of that part
Life = tuple[Time, Time]  # the first and the last in which an array's contents matter
Blocks = dict[Storage, dict[Deferred, Life]]  # each one's tenants
Placed = WeakKeyDictionary[Deferred, Life]

_END: Time = (math.inf, 0)
_NEVER: Life = (_END, (-1, 0))


def place(collector: Collector) -> None:
    """Call it once the block has ended, and before holding any of its commands or arrays."""
    owned, parts, lives = _owned_by(collector), parts_of(collector.commands), dict[Storage, Life]()
    for number, part in enumerate(parts):
        again = _storages(part.scratch.body.commands if part.scratch else [])  # which a second try would need
        for storage, life in _lives(number, part.commands).items():
            lives[storage] = lives.get(storage, life)[0], (number, math.inf) if storage in again else life[1]
    waiting = _unplaced(one for one in collector.made if one in lives)
    _pack({}, own := {one: lives[one] if id(one) in owned else (lives[one][0], _END) for one in waiting})
    placed = Placed(own)
    for number, part in enumerate(parts):
        if part.scratch and not part.scratch.place:  # or it is from another recording, which this one replays
            part.scratch.place = functools.partial(_place_body, placed, number, part.commands[:-1])
            part.scratch.place(part.scratch.body, owned)


def _place_body(placed: Placed, number: int, before: list[Command], body: Body, owned: set[int] | None = None) -> None:
    """The body ends a part, after the commands `before`. It may borrow the memory of what it has yet to write."""
    owned, lives, blocks = owned or _owned_by(body), _lives(number, [*before, *body.commands]), Blocks()
    for storage, life in placed.items():
        first = lives.get(storage, life)[0] if life[0][0] == number else life[0]
        blocks.setdefault(storage.settle(), {})[storage] = first, life[1]
    own = {one: lives[one] for one in _unplaced(body.made) if one in lives and id(one) in owned}
    _pack(blocks, own)
    placed.update(dict.fromkeys(own, _NEVER))  # another body either replaces this one, or runs at another time


def _lives(number: int, commands: list[Command]) -> dict[Storage, Life]:
    """Within one part."""
    lives = dict[Storage, Life]()
    for stretch, run in enumerate(independent_runs(expanded(commands))):
        now = number, stretch
        lives |= {one: (lives[one][0] if one in lives else now, now) for one in _storages(run)}
    return lives


def _storages(commands: list[Command]) -> set[Storage]:
    return {one.storage for command in commands for one in (*command.reads.values(), *command.writes.values())}


def _unplaced(storages: Iterable[Storage]) -> list[Deferred]:
    return [one for one in storages if type(one) is Deferred and not one.memory]


def _pack(blocks: Blocks, lives: dict[Deferred, Life]) -> None:
    """The largest first; and of those the results, then the latest, whose choice the results constrain most."""
    for storage in sorted(lives, key=lambda one: (one.nbytes, lives[one][1] == _END))[::-1]:
        blocks.setdefault(storage.settle(*_gap(blocks, storage.nbytes, lives[storage])), {})[storage] = lives[storage]


def _gap(blocks: Blocks, nbytes: int, life: Life) -> tuple[Storage | None, int]:
    """The first that stays free all its life. A result keeps its whole block alive, so it must fill over half of it."""
    for block, tenants in blocks.items():
        start, present = 0, [one for one, (first, last) in tenants.items() if first <= life[1] and life[0] <= last]
        for low, high in sorted((one.start, one.start + one.nbytes) for one in present):
            if low < start + nbytes:
                start = max(start, high + -high % ALIGNMENT)
        if start + nbytes <= block.nbytes and (life[1] != _END or 2 * nbytes > block.nbytes):
            return block, start
    return None, 0


def _owned_by(root: object) -> set[int]:
    """The ids of the objects that would be freed with `root`: every reference to them comes from it, or from those.

    Whatever hides a reference, or is part of a cycle, is left out, so a doubt costs only memory.
    """
    found, owned, pending = Counter[int](), set[int](), gc.get_referents(root)
    while pending:
        found[key := id(pending[-1])] += 1
        if sys.getrefcount(pending[-1]) == found[key] + 2:  # one is in `pending`, and one is the argument
            owned.add(key)
            pending += gc.get_referents(pending.pop())
        else:
            pending.pop()
    return owned
