"""Host values as the bytes that a shader expects."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from vkkit.runtime.compile.interface import Type


def members_of(struct: Type, value: Any, what: str) -> list[Any]:
    """A struct's values in order, from a dict, or from a tuple or list of them all.

    One with a single member also takes that member's value, since compilers wrap arrays and structs in such.
    """
    if isinstance(value, Mapping) and value.keys() == struct.members.keys():
        return [value[name] for name in struct.members]
    in_order = isinstance(value, tuple | list) and len(value) == len(struct.members)
    if len(struct.members) == 1:
        ((_, only),) = struct.members.values()
        if only.members or not isinstance(value, Mapping):
            return list(value) if in_order and only.shape[:1] != (1,) else [value]
    if not in_order:
        raise TypeError(f"{what} must be a dict of {', '.join(struct.members)}; or a tuple of those, or bytes.")
    return list(value)


def pack_into(data: bytearray, offset: int, type_: Type, value: Any, what: str) -> None:
    """Writes a number, vector, matrix, array or struct as the shader lays it out. Bytes are taken as they are."""
    if hasattr(value, "storage") and hasattr(value, "empty_like"):  # an Array or an image, which NumPy would read back
        raise TypeError(f"{what} is a push constant and takes a host value. To read an Array, declare a buffer.")
    if isinstance(value, bytes) and (type_.scalar is None or type_.shape or len(value) == type_.nbytes):
        if len(value) < type_.nbytes:
            raise ValueError(f"{what} is {type_.nbytes} bytes in the shader; got {len(value)}.")
        data[offset : offset + type_.nbytes] = value[: type_.nbytes]
        return
    if type_.scalar is None and type_.shape:
        if not isinstance(value, list | tuple) or len(value) != type_.shape[0]:
            raise TypeError(f"{what} must be a list of {type_.shape[0]} structs.")
        element = dataclasses.replace(type_, shape=type_.shape[1:], strides=type_.strides[1:])
        for index, part in enumerate(value):
            pack_into(data, offset + index * type_.strides[0], element, part, f"{what}[{index}]")
        return
    if type_.scalar is None:
        for (name, (start, member)), part in zip(type_.members.items(), members_of(type_, value, what), strict=True):
            pack_into(data, offset + start, member, part, f"{what}.{name}")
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
