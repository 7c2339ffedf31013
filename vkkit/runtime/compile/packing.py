"""Host values as the bytes that a shader expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vkkit.runtime.compile.spirv import Type


def pack_into(data: bytearray, offset: int, type_: Type, value: Any, what: str) -> None:
    """Writes a number, vector, matrix, array or (from a dict) struct as the shader lays it out."""
    if hasattr(value, "storage") and hasattr(value, "device_count"):  # an Array, which NumPy would read back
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
