"""What a shader takes: its types as they lie in memory, and its bindings."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError


@dataclass
class Type:
    """A GLSL type as it lies in memory. A vector, matrix or array is a `scalar` with a `shape` and `strides`."""

    scalar: np.dtype | None = None
    shape: tuple[int, ...] = ()  # 0 stands for an array without a size
    strides: tuple[int, ...] = ()
    members: dict[str, tuple[int, Type]] = field(default_factory=dict)  # of a struct: offset and type
    pointee: Type | None = None  # of a buffer reference
    readonly: bool = False
    writeonly: bool = False

    @property
    def nbytes(self) -> int:
        """Up to the end of its last element, not counting an array without a size."""
        if 0 in self.shape:
            return 0
        ends = [offset + member.nbytes for offset, member in self.members.values()]
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return last + (self.scalar.itemsize if self.scalar is not None else max(ends, default=0))

    def scalars(self, at: int = 0) -> Iterator[tuple[int, np.dtype]]:
        """The offset and type of each number in it. An array without a size counts as one element."""
        for index in np.ndindex(*(size or 1 for size in self.shape)):
            start = at + sum(map(operator.mul, index, self.strides))
            if self.scalar is not None:
                yield start, self.scalar
            for offset, member in self.members.values():
                yield from member.scalars(start + offset)

    def leaves(self) -> Iterator[Type]:
        if self.scalar is not None:
            yield self
        for _, member in self.members.values():
            yield from member.leaves()


class CooperativeMatrix(NamedTuple):
    scope: int
    rows: int
    columns: int
    use: int  # 0 for A, 1 for B, and 2 for the accumulator
    dtype: np.dtype | None  # None if NumPy lacks it


class ImageType(NamedTuple):
    dimensions: int
    numbers: str  # the kind that the shader reads and writes: "f", "i" or "u"
    format: int  # as SPIR-V numbers them; 0 if the shader leaves it open


@dataclass
class Binding:
    """A place for a descriptor. Several variables may lie there: this is the first that the shader uses, if any."""

    name: str
    set: int
    binding: int
    kind: str  # "buffer", "uniform", a storage "image", a "texture", a "sampler state", or a "sampler" with both
    type: Type
    used: bool = True
    image: ImageType | None = None
    aliases: list[str] = field(default_factory=list)  # the other variables' names
    nicknames: list[str] = field(default_factory=list)  # of their blocks and only members, which need not be unique
    views: list[Type] = field(default_factory=list)  # the other variables' types
    samplers: list[tuple[int, int]] = field(default_factory=list)  # the set and binding of each that filters it

    @property
    def place(self) -> str:
        return f"binding {self.set, self.binding}" if self.set else f"binding {self.binding}"


def merged(declared: list[Binding]) -> Binding:
    """The variables at one set and binding, as one."""
    used = [one for one in declared if one.used] or declared[:1]
    kinds = {one.kind for one in used}
    first = next((one for one in used if one.image), used[0])
    if len(kinds) > 1 and kinds <= {"texture", "sampler state", "sampler"}:  # HLSL's t0 and s0
        first.kind = "sampler"
    elif len(kinds) > 1 or len({one.image for one in used} - {None}) > 1:
        names = " and ".join(f"'{one.name}'" for one in used)
        raise UnsupportedError(
            f"{names} are of different kinds, but share binding {first.binding}. Give each its own number: "
            "HLSL's registers t0, u0 and b0 all become binding 0 unless they are shifted."
        )
    others = [one for one in declared if one is not first]
    first.type.readonly = all(one.type.readonly for one in used)
    first.type.writeonly = all(one.type.writeonly for one in used)
    first.aliases = [one.name for one in others if one.name != first.name]
    first.nicknames += [name for one in others for name in one.nicknames]
    first.samplers = [place for one in used for place in one.samplers]
    first.views = [one.type for one in others if one.kind == first.kind]
    return first
