"""Checks a call's arguments against what the shader declares, and packs its push constants."""

import difflib
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.runtime.array import Array, array
from vkkit.runtime.compile.spirv import Binding, Type
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image


def suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(str(name), list(known), 1)
    return f" Did you mean '{close[0]}'?" if close else ""


def _fields(dtype: np.dtype, at: int = 0) -> Iterator[tuple[int, np.dtype]]:
    """The offset and type of each number in a NumPy record."""
    for start in range(at, at + dtype.itemsize, dtype.base.itemsize):
        if dtype.base.fields is None:
            yield start, dtype.base
        for field, offset, *_ in (dtype.base.fields or {}).values():
            yield from _fields(field, start + offset)


class _Buffer:
    """What an array must be like to stand for a buffer block."""

    def __init__(self, name: str, type_: Type, uniform: bool = False) -> None:
        self.name, self.readonly, self.least_bytes = name, type_.readonly, type_.nbytes
        self._type, self._uniform = type_, uniform
        self._dtypes = {leaf.scalar for leaf in type_.leaves()}
        # Where the block is just an array without a size: what one element holds, and whether it has gaps.
        (_, first), *others = type_.members.values()
        self._stride = first.strides[0] if not others and first.shape[:1] == (0,) else 0
        self._element = set(first.scalars()) if self._stride else set()
        self._padded = sum(dtype.itemsize for _, dtype in self._element) < self._stride

    def checked(self, value: Any, kernel: str) -> Array:
        what = f"{kernel}: '{self.name}'"
        if self._uniform and not isinstance(value, Array):
            value = self._packed(value, what)
        elif isinstance(value, np.ndarray) and self.readonly:
            value = array(value)
        if not isinstance(value, Array):
            raise TypeError(f"{what} is a buffer and needs a vkkit.array(...), not {type(value).__name__}.")
        if value.dtype.names:
            self._check_records(value.dtype, what)
        elif value.dtype not in self._dtypes and not (value.dtype == bool and np.dtype("u1") in self._dtypes):
            holds = " and ".join(sorted(map(str, self._dtypes)))
            raise TypeError(
                f"{what} holds {holds} in the shader, but the array is {value.dtype}. "
                "Convert the data, or use .view(dtype) to pass its bits."
            )
        elif self._padded and value.nbytes // max(value.capacity, 1) % self._stride:
            raise TypeError(
                f"{what} pads each element to {self._stride} bytes, as vec3 and std140 do, but the array's rows are "
                f"{value.nbytes // value.capacity}. Use layout(scalar), or pad the rows."
            )
        if value.nbytes < self.least_bytes:
            raise ValueError(f"{what} needs at least {self.least_bytes} bytes, but the array has {value.nbytes}.")
        return value

    def _check_records(self, dtype: np.dtype, what: str) -> None:
        if self._stride and (dtype.itemsize != self._stride or not self._element <= set(_fields(dtype))):
            layout = ", ".join(f"{scalar} at {offset}" for offset, scalar in sorted(self._element))
            raise TypeError(f"{what} has elements of {self._stride} bytes ({layout}), which {dtype} does not match.")

    def _packed(self, value: Any, what: str) -> Array:
        """A uniform block takes host values as push constants do."""
        if len(self._type.members) == 1 and not isinstance(value, Mapping):
            value = dict.fromkeys(self._type.members, value)
        data = bytearray(self.least_bytes)
        pack_into(data, 0, self._type, value, what)
        return array(np.frombuffer(data, np.dtype([("bytes", "u1")])))


def pack_into(data: bytearray, offset: int, type_: Type, value: Any, what: str) -> None:
    """Writes a number, vector, matrix, array or (from a dict) struct as the shader lays it out."""
    if isinstance(value, Array):
        raise TypeError(f"{what} is a push constant and takes a host value. To read an Array, declare a buffer.")
    if type_.scalar is None:
        if type_.shape or not isinstance(value, Mapping) or value.keys() != type_.members.keys():
            raise TypeError(f"{what} must be a single struct, given as a dict of {', '.join(type_.members)}.")
        for name, (start, member) in type_.members.items():
            pack_into(data, offset + start, member, value[name], f"{what}.{name}")
        return
    values, dtype = np.asarray(value), type_.scalar
    if values.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        error = ValueError if isinstance(value, int) else TypeError
        raise error(f"{what} is {dtype} in the shader; got {value!r}.")
    if values.shape != type_.shape:
        raise ValueError(f"{what} has shape {type_.shape} in the shader; got {values.shape}.")
    with np.errstate(over="ignore"):
        converted = values.astype(dtype)
    if np.any(np.isfinite(converted) != np.isfinite(values) if dtype.kind == "f" else converted != values):
        raise ValueError(f"{what} is {dtype} in the shader, which cannot hold {value!r}.")
    np.ndarray(type_.shape, dtype, data, offset, type_.strides)[...] = converted


class Signature:
    """A shader's arguments by name: its bindings, and the members of its push-constant block."""

    def __init__(self, kernel: str, bindings: Sequence[Binding], push: Type, device: Device) -> None:
        self._kernel, limits = kernel, device.limits
        self._none = device.spare.address + 128  # see IS_NONE in shaders/lib/core.glsl
        self._ranges = {"buffer": limits["maxStorageBufferRange"], "uniform": limits["maxUniformBufferRange"]}
        self._bindings = [
            (one, _Buffer(one.name, one.type, one.kind == "uniform") if one.kind in self._ranges else None)
            for one in bindings
        ]
        self._pointers, self._values = [], []
        for name, (offset, member) in push.members.items():
            if member.pointee and not member.shape:
                self._pointers.append((offset, _Buffer(name, member.pointee)))
            else:
                plain = member.scalar is not None and not member.shape and member.scalar.itemsize == 4
                packer = struct.Struct("=" + member.scalar.char) if plain and member.scalar else None
                self._values.append((name, offset, member, packer))
        self.push_bytes = (push.nbytes + 3) & ~3
        self.names = dict.fromkeys([*(one.name for one in bindings), *push.members])
        if len(self.names) < len(bindings) + len(push.members):
            raise UnsupportedError(f"{kernel}: a buffer and a push constant share a name. Rename one of them.")

    def bind(self, given: Mapping[str, Any]) -> tuple[bytes, list[Any], dict[str, Any], dict[str, Any]]:
        """The push constants, a resource for each binding, and the resources that are read and written."""
        if given.keys() != self.names.keys():
            raise TypeError(self._complaint(given))
        data, bound = bytearray(self.push_bytes), []
        reads: dict[str, Any] = {}
        writes: dict[str, Any] = {}
        for binding, buffer in self._bindings:
            value = given[binding.name]
            if buffer:
                value = buffer.checked(value, self._kernel)
                if value.nbytes > self._ranges[binding.kind]:
                    raise UnsupportedError(
                        f"{self._kernel}: '{binding.name}' is {value.nbytes:,} bytes, past this device's range of "
                        f"{self._ranges[binding.kind]:,} for a binding. Pass it as a buffer reference instead."
                    )
            elif not isinstance(value, Image):
                raise TypeError(f"{self._kernel}: '{binding.name}' is an image; got {type(value).__name__}.")
            bound.append(value)
            (reads if binding.type.readonly else writes)[binding.name] = value
        for offset, pointer in self._pointers:
            if (value := given[pointer.name]) is None:
                struct.pack_into("=Q", data, offset, self._none)
            else:
                value = pointer.checked(value, self._kernel)
                struct.pack_into("=Q", data, offset, value.storage.address)
                (reads if pointer.readonly else writes)[pointer.name] = value
        for name, offset, member, packer in self._values:
            value = given[name]
            if packer and type(value) is int and 0 <= value < 1 << 31:  # the usual case, without NumPy's overhead
                packer.pack_into(data, offset, value)
            elif isinstance(value, Array) and member.scalar == np.uint64 and not member.shape:
                struct.pack_into("=Q", data, offset, value.storage.address)
                writes[name] = value
            else:
                pack_into(data, offset, member, value, f"{self._kernel}: '{name}'")
        return bytes(data), bound, reads, writes

    def _complaint(self, given: Mapping[str, Any]) -> str:
        missing = [name for name in self.names if name not in given]
        problems = [f"it has no argument '{name}'.{suggestion(name, missing)}" for name in given.keys() - self.names]
        problems += [f"the argument '{name}' is missing." for name in missing]
        if reserved := {"threads", "groups", "config"}.intersection(missing):
            problems.append(f"Pass it in a dict: kernel({{'{reserved.pop()}': value}}, ...).")
        return f"{self._kernel}: {' '.join(problems)} It takes: {', '.join(self.names) or 'nothing'}."
