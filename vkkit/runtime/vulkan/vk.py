"""The raw Vulkan API, and one helper that builds its structs.

Only `ffi` and `lib` of the `vulkan` package are used: its Python layer has wrong constants and dangling pointers.
"""

import functools
import weakref
from typing import Any

from vkkit.errors import DeviceError, DeviceLostError, OutOfMemoryError

try:
    from vulkan import ffi, lib
except OSError as error:
    raise DeviceError(
        "The Vulkan loader was not found. Install libvulkan-loader from conda-forge, or libvulkan1 on Debian."
    ) from error

Handle = Any  # cffi data has no static type
NULL = ffi.NULL
API_VERSION = 1 << 22 | 3 << 12

# Not a WeakKeyDictionary: its callback is Python code, which would swallow a Ctrl-C.
_pointees: dict[weakref.ref[Handle], list[Handle]] = {}
_STRUCTURE_TYPES = {
    "vk" + name.removeprefix("VK_STRUCTURE_TYPE_").replace("_", "").lower(): value
    for name, value in ffi.typeof("VkStructureType").relements.items()
}


def structure_type(struct: str) -> int:
    return int(_STRUCTURE_TYPES[struct.lower()])


@functools.cache
def field_types(struct: str) -> dict[str, Handle]:
    return {name: field.type for name, field in ffi.typeof(struct).fields}


def new(struct: str, **fields: Any) -> Handle:
    """A pointer to a new struct, with `sType` set, that keeps alive all that it points to.

    A pointer field takes another `new(...)`, a list or a str. A nested struct takes a `new(...)` or a dict.
    """
    types = field_types(struct)
    pointer = ffi.new(struct + "*")
    kept = _pointees[weakref.ref(pointer, _pointees.pop)] = []
    if "sType" in types:
        pointer.sType = structure_type(struct)
    for name, value in fields.items():
        setattr(pointer, name, _to_c(value, types[name], kept))
    return pointer


def _to_c(value: Any, ctype: Handle, kept: list[Handle]) -> Any:
    if isinstance(value, str):
        value = ffi.new("char[]", value.encode())
    elif isinstance(value, list) and ctype.kind == "pointer":
        value = ffi.new(ffi.getctype(ctype.item, "[]"), [_to_c(item, ctype.item, kept) for item in value])
    if isinstance(value, ffi.CData):
        kept.append(value)
        if ctype.kind in ("struct", "union") and ffi.typeof(value).kind == "pointer":
            return value[0]
    return value


def to_dict(struct: Handle) -> dict[str, Any]:
    """A struct's numbers, strings and arrays, copied out, with those of nested structs beside them."""
    values: dict[str, Any] = {}
    for name, field in ffi.typeof(struct).fields:
        value = getattr(struct, name)
        if field.type.kind == "struct":
            values |= to_dict(value)
        elif field.type.kind == "array":
            values[name] = text(value) if field.type.item.cname == "char" else tuple(value)
        elif name not in ("sType", "pNext"):
            values[name] = value
    return values


def number(handle: Handle) -> int:
    """An object's handle as it lies in a struct."""
    return int(ffi.cast("uint64_t", handle))


def text(chars: Handle) -> str:
    return str(ffi.string(chars).decode(errors="replace"))


def listed(function: Handle, item: str, *args: Any) -> Handle:
    """The array that one of Vulkan's ask-the-count-then-fill functions gives."""
    count = ffi.new("uint32_t*")
    check(function(*args, count, NULL) or 0, f"Listing {item}")
    items = ffi.new(item + "[]", count[0])
    if item.lower() in _STRUCTURE_TYPES:
        for entry in items:
            entry.sType = structure_type(item)
    check(function(*args, count, items) or 0, f"Listing {item}")
    return items


def check(result: int, doing: str) -> None:
    if result >= 0:
        return
    code = ffi.typeof("VkResult").elements.get(result, result)
    if result == lib.VK_ERROR_DEVICE_LOST:
        raise DeviceLostError(
            "The device was lost, often through an out-of-range access or a very long shader. "
            "Its arrays are gone; vkkit.device() opens it anew."
        )
    if result in (lib.VK_ERROR_OUT_OF_DEVICE_MEMORY, lib.VK_ERROR_OUT_OF_HOST_MEMORY):
        raise OutOfMemoryError(f"{doing} ran out of memory ({code}). Delete arrays or recordings and try again.")
    raise DeviceError(f"{doing} failed with {code}.")
