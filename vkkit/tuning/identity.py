"""Hashes that decide whether stored times still answer the question that is being asked: of the input, and of the work.

Python code is not hashed. What it does shows in the work, and in the check, which a resumed sweep makes again.
"""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from vkkit.framework import trees
from vkkit.runtime.array import Array, as_bytes
from vkkit.runtime.execute.commands import Command, Dispatch, Draw, Fill, Reset
from vkkit.runtime.execute.program import unnested, written_by
from vkkit.runtime.image import Image
from vkkit.runtime.vulkan.memory import Storage

_SCALARS = (bool, int, float, complex, str, bytes, range, np.generic, np.dtype, type(None))


def _pieces(value: Any, above: tuple[int, ...] = ()) -> Iterator[Any]:
    """Data goes by its contents. Anything else, such as a function, goes by its name."""
    if isinstance(value, Image):
        yield repr((value.format, *value.sampling)).encode()
    if isinstance(value, trees.ON_DEVICE):
        value = value.numpy()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (repr((value.dtype, value.shape)).encode(), as_bytes(value).data)
    elif id(value) not in above and (opened := (None, value) if isinstance(value, list) else trees.parts(value)):
        yield repr((type(value).__name__, len(opened[1]))).encode()
        for part in (*(opened[0] or ()), *opened[1]):
            yield from _pieces(part, (*above, id(value)))
    else:
        yield repr(
            [value if isinstance(value, _SCALARS) else getattr(value, "__name__", type(value).__name__)]
        ).encode()


def digest(*values: Any) -> str:
    sha = hashlib.sha256()
    for piece in _pieces(values):
        sha.update(piece)
    return sha.hexdigest()[:16]


class WorkHash:
    """Hashes what commands ask of the device: shaders, grids, push constants, tables, and which array goes where."""

    def __init__(self) -> None:
        self._tables: WeakKeyDictionary[Storage, str] = WeakKeyDictionary()  # a large one is read back only once

    def __call__(self, issued: list[Command], inputs: Collection[Storage], output: Any) -> str:
        commands = unnested(issued)
        varying = {*inputs, *written_by(commands)}
        varying -= {one.target.storage for one in commands if isinstance(one, Reset) and not one.zeroed}
        numbers = {storage: number for number, storage in enumerate(inputs)}

        def named(array: Array | Image) -> tuple[Any, ...]:
            how = (array.shape, array.format, *array.sampling) if isinstance(array, Image) else (array.start,)
            return numbers.setdefault(array.storage, len(numbers)), array.nbytes, *how

        parts: list[Any] = []
        for command in commands:
            used = (*command.reads.values(), *command.writes.values())
            arrays = [one for one in used if isinstance(one, trees.ON_DEVICE)]
            parts += [type(command).__name__, [*map(named, arrays)]]
            parts += [self._table(array) for array in arrays if array.storage not in varying]
            if isinstance(command, Fill):
                parts.append(command.word)
            if isinstance(command, Dispatch | Draw):
                none = np.uint64(command.pipeline.device.none_address).tobytes()  # it differs from run to run
                parts += [command.name, command.pipeline.fingerprint, command.constants.replace(none, b"")]
            if isinstance(command, Dispatch):
                groups = command.groups if isinstance(command.groups, tuple) else None
                parts += [groups, command.pipeline.module.entry, command.pipeline.checked]
        return digest(parts, [*map(named, trees.leaves(output, trees.ON_DEVICE))])

    def _table(self, array: Array | Image) -> str:
        if array.storage not in self._tables:
            self._tables[array.storage] = digest(array if isinstance(array, Image) else array.with_count(None))
        return self._tables[array.storage]
