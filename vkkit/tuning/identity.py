"""Hashes that decide whether a stored result still answers the question that is being asked."""

import dis
import functools
import hashlib
import os
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from vkkit.framework import trees
from vkkit.framework.stage import Stage
from vkkit.runtime.array import Array
from vkkit.runtime.execute.commands import Command, Dispatch, Draw, Fill, Reset
from vkkit.runtime.execute.program import unnested, written_by
from vkkit.runtime.image import Image
from vkkit.runtime.kernel import Kernel
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image as BareImage
from vkkit.runtime.vulkan.memory import Storage

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (f"{_PACKAGE}{os.sep}", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
_SCALARS = (bool, int, float, complex, str, bytes, range, np.generic, np.dtype, type(None))
_PLAIN = (*_SCALARS, tuple, np.ndarray)


class _Hasher:
    """Follows values into whatever they hold, and functions into whatever they use.

    Lists, dicts and objects that code merely refers to are often its logs and caches, so only the code in them
    counts, and the plain values that it reads by name. What the rest does to the device's work shows in `WorkHash`.
    """

    def __init__(self) -> None:
        self.sha = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}

    def text(self, *parts: Any) -> None:
        self.sha.update(repr(parts).encode())

    def value(self, value: Any) -> None:
        if isinstance(value, _SCALARS):
            self.text(value)
        elif isinstance(value, Array):
            self.value(value.numpy())
        elif isinstance(value, Image):
            self.value((value.format, *value.sampling, value.numpy()))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.text(value.dtype, value.shape)
            self.sha.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif isinstance(value, Device | BareImage | Kernel):
            self.text(repr(value) if isinstance(value, BareImage) else value.name)
        elif isinstance(value, FunctionType | MethodType | functools.partial | Stage | type | ModuleType):
            self.code(value)
        elif isinstance(value, tuple) or self._first_sight(value):
            self.text(type(value).__name__)
            for part in _parts(value):
                self.value(part)
            self.text("end")

    def code(self, value: Any, names: Collection[str] = ()) -> None:
        if not isinstance(value, ModuleType):
            self._settings(value, names)
        if isinstance(value, ModuleType):
            if not (getattr(value, "__file__", None) or "<frozen").startswith(_LIBRARIES):
                for name in sorted(vars(value).keys() & names):
                    self.code(vars(value)[name])
        elif isinstance(value, (*_SCALARS, np.ndarray)):
            self.value(value)
        elif isinstance(value, tuple):
            for part in value:
                self.code(part)
        elif isinstance(value, dict | list):
            self.code(tuple(filter(callable, value.values() if isinstance(value, dict) else value)))
        elif not self._first_sight(value):
            return
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, functools.partial):
            self.value((value.func, value.args, value.keywords))
        elif isinstance(value, type):
            self.text(value.__name__)
            self.code(tuple(part for base in value.__mro__ for part in vars(base).values() if _is_users(part)))
        elif isinstance(value, Stage):
            self.code(vars(value))
        elif wrapped := getattr(value, "__func__", None) or getattr(value, "__wrapped__", None):
            self.code(wrapped)
        else:
            self.code(type(value))

    def _settings(self, holder: Any, names: Collection[str]) -> None:
        held = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
        for name in sorted(held.keys() & names):
            if isinstance(held[name], _PLAIN):
                self.code(held[name])

    def _function(self, function: FunctionType) -> None:
        codes = list(_nested(function.__code__))
        for code in codes:
            self.text(code.co_code, code.co_names)
            self.value(tuple(constant for constant in code.co_consts if not isinstance(constant, CodeType)))
        used: dict[str, Any] = dict(zip(function.__code__.co_freevars, _contents(function), strict=True))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        if _is_users(function):  # a library's globals lead to the whole library
            loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
            used |= {name: function.__globals__[name] for name in loaded & function.__globals__.keys()}
            self.code((function.__defaults__, *(function.__kwdefaults__ or {}).values()))
        own_state = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        names = {name for code in codes for name in (*code.co_names, *code.co_consts) if isinstance(name, str)}
        names -= {step.argval for step in steps if step.opname == "STORE_ATTR"}
        for name in sorted(used.keys() - own_state):
            self.code(used[name], names)

    def _first_sight(self, value: Any) -> bool:
        if id(value) in self._seen:
            self.text(self._seen[id(value)][0])
            return False
        self._seen[id(value)] = len(self._seen), value
        return True


def _parts(value: Any) -> list[Any]:
    if opened := trees.parts(value):
        return [*(opened[0] or ()), *opened[1]]
    if isinstance(value, list | np.ndarray):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return list(vars(value).items()) if getattr(value, "__dict__", None) else [repr(value)]


def _is_users(value: Any) -> bool:
    function = getattr(value, "__func__", value)
    return isinstance(function, FunctionType) and not function.__code__.co_filename.startswith(_LIBRARIES)


def _contents(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            yield None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def digest(*values: Any) -> str:
    hasher = _Hasher()
    hasher.value(values)
    return hasher.sha.hexdigest()[:16]


@functools.cache
def _own_code() -> str:
    return digest(
        [
            path.read_bytes()
            for part in ("runtime", "framework", "stages")
            for path in sorted(_PACKAGE.glob(f"{part}/**/*.py"))
        ]
    )


def code_hash(stage: Stage) -> str:
    """Of a stage's function, reference and check, of the user's code that they call, and of vkkit's own."""
    return digest(stage, _own_code())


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
            how = (array.shape, array.format, *array.sampling) if isinstance(array, Image) else ()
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
            if isinstance(command, Dispatch) and isinstance(command.groups, tuple):
                parts.append(command.groups)
        return digest(parts, [*map(named, trees.leaves(output, trees.ON_DEVICE))])

    def _table(self, array: Array | Image) -> str:
        if array.storage not in self._tables:
            self._tables[array.storage] = digest(array if isinstance(array, Image) else array.with_count(None))
        return self._tables[array.storage]
