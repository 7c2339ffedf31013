"""What stages share in taking their inputs, and in naming their types to a shader."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.framework import trees
from vkkit.runtime.array import Array
from vkkit.runtime.execute import selection
from vkkit.runtime.image import Image
from vkkit.runtime.operators import array, asarray, stacked

MAX_LENGTH = 1 << 31  # shaders index with 32 bits, and round a length up to whole tiles


Prepare = Callable[[dict[str, Any]], None]


def uploads(*names: str) -> Prepare:
    """A `prepare` that makes each of these arguments one Array; with no names, the default one.

    That uploads each argument that is an array or a list. Host values in tuples, dicts and dataclasses stay there.
    """

    def prepare(arguments: dict[str, Any]) -> None:
        for name in names or arguments:
            arguments[name] = asarray(_as_rows(arguments[name])) if names else _uploaded(arguments[name])

    return prepare


def _as_rows(value: Any) -> Any:
    """An image that is given for an array stays on the device."""
    return value.array() if isinstance(value, Image) else value


def _uploaded(value: Any) -> Any:
    if isinstance(value, list) and _is_several(value):
        return [_uploaded(one) for one in value]
    looks_like_array = hasattr(value, "__array__") and not isinstance(value, np.generic | Image | type)
    return asarray(value) if looks_like_array or isinstance(value, list | range) else value


def _is_several(values: list[Any]) -> bool:
    """Numbers are one array, and so are host rows of one shape."""
    if trees.parts(values) is None:
        return False
    if trees.leaves(values, trees.ON_DEVICE):
        return True
    try:
        return np.asarray(values).dtype.hasobject
    except ValueError:  # ragged
        return True


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def glsl_type(dtype: np.dtype, components: int = 1) -> str:
    name = {"b": "uint", "u": "uint", "i": "int", "f": "float"}[dtype.kind]
    return f"{name}{8 * dtype.itemsize}_t" if components == 1 else f"{name[0]}{8 * dtype.itemsize}vec{components}"


def glsl_kind(dtype: np.dtype) -> str:
    return {"b": "UNSIGNED", "u": "UNSIGNED", "i": "SIGNED", "f": "FLOATING"}[dtype.kind]


def require_whole_subgroups(config: dict[str, Any], key: str = "local_size") -> None:
    size = selection.device().subgroup_size
    if config[key] % size:
        raise UnsupportedError(f"config {key!r} must be whole subgroups of {size}; got {config[key]}.")


def bits_of(x: Array) -> Array:
    """The same memory as unsigned integers."""
    return x.view(f"u{x.dtype.itemsize}")


def length_of(x: Array) -> dict[str, Any]:
    """The push constants from which `live_length` finds the number of rows."""
    if x.capacity > MAX_LENGTH:
        raise UnsupportedError(f"A stage takes at most {MAX_LENGTH:,} elements; got {x.capacity:,}.")
    return {"count": x.device_count, "capacity": x.capacity}


def require_numbers(x: Array, what: str) -> None:
    if x.dtype.kind not in "biuf" or x.dtype.itemsize > 8:
        raise TypeError(f"{what} must be bools, integers or floats of up to 64 bits, not {x.dtype}.")


def flat(x: Array, what: str) -> Array:
    """Its numbers in one row, as NumPy's cumsum and histogram take them."""
    require_numbers(x, what)
    return x if x.ndim == 1 else x.reshape(-1)


def float32_input(data: Any, what: str, keep: tuple[type, ...] = ()) -> Array:
    """Host data becomes float32, unless its type is one to `keep`. An Array must be such already."""
    if isinstance(data := stacked(_as_rows(data)), Array):
        if data.dtype not in (np.float32, *keep):
            raise TypeError(f"{what} is {data.dtype} on the device, but must be float32. Upload it as that.")
        return data
    values = np.asanyarray(data)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{what} must be real numbers, not {values.dtype}.")
    with np.errstate(over="ignore"):
        return array(values, None if values.dtype.type in keep else np.float32)
