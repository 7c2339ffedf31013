"""All the ways in which a call may name a shader's arguments, and the one name that each has inside vkkit."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from vkkit.errors import suggestion
from vkkit.runtime.array import Array
from vkkit.runtime.compile.interface import Binding, Type
from vkkit.runtime.compile.packing import members_of
from vkkit.runtime.vulkan.image import Image

_PUSH = "push_constants"  # all of them at once, which is the only way where their names are stripped


class _Target(NamedTuple):
    """What a key stands for: an argument, or one member of a uniform block."""

    name: str
    member: str | None = None
    used: bool = True


class Naming:
    """`names` are the usual ones. `resolve` brings any others to those."""

    def __init__(self, kernel: str, bindings: Sequence[Binding], unused: Sequence[Binding], push: Type) -> None:
        self._kernel, self._bindings, self._unused, self._push = kernel, bindings, unused, push
        taken = [one.name for one in bindings]
        members = {
            f"{_PUSH}[{name}]" if name.isdigit() or name in taken else name: member
            for name, member in push.members.items()
        }
        self.push = dataclasses.replace(push, members=members)
        self.names = dict.fromkeys([*taken, *members])
        self._targets: dict[Any, _Target] = {name: _Target(name) for name in self.names}
        self._offer([(_PUSH, _Target(_PUSH))] if members else [])
        declared = [(one, _Target(one.name, None, one.used)) for one in (*bindings, *unused)]
        self._offer(((one.set, one.binding), target) for one, target in declared)
        self._offer((one.binding, target) for one, target in declared if one.set == 0)
        self._offer((one.binding, target) for one, target in declared)
        self._offer((name, target) for one, target in declared for name in (one.name, *one.aliases))
        self._offer((name, target) for one, target in declared for name in one.nicknames)
        uniforms = [(one.type.members, target) for one, target in declared if one.kind == "uniform"]
        self._offer((name, target._replace(member=name)) for names, target in uniforms for name in names)

    def _offer(self, offers: Iterable[tuple[Any, _Target]]) -> None:
        """A key that is taken keeps its meaning, and one that is offered for several things gets none."""
        meanings = defaultdict(set)
        for key, target in offers:
            meanings[key].add(target)
        self._targets = {key: own.pop() for key, own in meanings.items() if len(own) == 1} | self._targets

    def resolve(self, given: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments under their usual names; and the outputs that the shader declares but never touches."""
        found: dict[str, Any] = {}
        keys: dict[str, Any] = {}  # under which each came
        untouched: dict[str, Any] = {}
        blocks: defaultdict[str, dict[str, Any]] = defaultdict(dict)

        def put(name: str, key: Any, value: Any) -> None:
            if found.setdefault(name, value) is not value and not _same_memory(found[name], value):
                raise TypeError(f"{self._kernel}: {keys[name]!r} and {key!r} are one argument. Pass only one of them.")
            keys[name] = key

        for key, value in given.items():
            if (target := self._targets.get(key)) is None:
                continue
            if not target.used:
                untouched[target.name] = value
            elif target.member:
                blocks[target.name][target.member] = value
            elif target.name in self.names:
                put(target.name, key, value)
            else:
                for name, part in zip(self.push.members, self._split(value), strict=True):
                    put(name, key, part)
        for name, values in blocks.items():
            put(name, next(iter(values)), values)
        if len(found) < len(self.names):
            self._default_samplers(found)
        if len(found) < len(self.names) or not given.keys() <= self._targets.keys():
            raise TypeError(self._complaint(given, found))
        # A check poisons the outputs of a dispatch. It must, most of all, where the shader fails to write one.
        outputs = [one.name for one in self._unused if not one.type.readonly and one.name not in self.names]
        return found, {name: untouched[name] for name in outputs if isinstance(untouched.get(name), Array | Image)}

    def _split(self, value: Any) -> list[Any]:
        what = f"{self._kernel}: '{_PUSH}'"
        if not isinstance(value, bytes):
            return members_of(self._push, value, what)
        if not 0 <= len(value) - self.push.nbytes < 16:  # a C struct may be padded
            raise ValueError(f"{what} is {self.push.nbytes} bytes in the shader; got {len(value)}.")
        return [value[start : start + member.nbytes] for start, member in self.push.members.values()]

    def _default_samplers(self, found: dict[str, Any]) -> None:
        """A separate sampler may be left out, if the textures agree on their filter and wrap."""
        textures = [found.get(one.name) for one in self._bindings if one.kind == "texture"]
        if len({getattr(one, "sampling", None) for one in textures}) == 1:
            for one in self._bindings:
                if one.kind == "sampler state":
                    found.setdefault(one.name, textures[0])

    def _complaint(self, given: Mapping[Any, Any], found: Mapping[str, Any]) -> str:
        missing = [name for name in self.names if name not in found]
        unknown = [key for key in given if key not in self._targets]
        problems = [f"it has no argument {key!r}.{suggestion(key, missing)}" for key in unknown]
        problems += [f"the argument '{name}' is missing." for name in missing]
        if reserved := {"threads", "groups", "config"}.intersection(missing):
            problems.append(f"Pass it in a dict: kernel({{'{reserved.pop()}': value}}, ...).")
        if any(name.startswith(("binding ", f"{_PUSH}[")) for name in missing):
            problems.append(f"With no names, pass them as in kernel({{0: x, (1, 0): y}}, {_PUSH}=(n, 2.0), ...).")
        if any(one.kind == "sampler state" and one.name in missing for one in self._bindings):
            problems.append("A sampler takes the image whose filter and wrap it is to have.")
        return f"{self._kernel}: {' '.join(problems)} It takes: {', '.join(self.names) or 'nothing'}."


def _same_memory(a: Any, b: Any) -> bool:
    arrays = isinstance(a, Array) and isinstance(b, Array)
    return arrays and (a.storage, a.start, a.nbytes) == (b.storage, b.start, b.nbytes)
