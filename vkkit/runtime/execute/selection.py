"""Which device work goes to."""

import os
import threading
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vkkit.errors import DeviceError
from vkkit.runtime.execute import context
from vkkit.runtime.vulkan import instance, profiles, subgroups
from vkkit.runtime.vulkan.device import Device

_PREFERENCE = ["discrete", "integrated", "virtual", "other", "software"]

_lock = threading.RLock()
_known: list[Device] = []
_selected: Device | None = None


def devices() -> list[Device]:
    """Every Vulkan device, best first."""
    with _lock:
        if not _known:
            found = map(_described, instance.physical_devices())
            _known.extend(sorted(found, key=lambda one: (bool(one.lacks), _PREFERENCE.index(one.kind))))
        _known[:] = [_described(one.physical) if one.lost else one for one in _known]
        return list(_known)


def _described(physical: Any) -> Device:
    profile, size = os.environ.get("VKKIT_PROFILE"), os.environ.get("VKKIT_SUBGROUP_SIZE")
    if size and not size.isdecimal():
        raise DeviceError(f"VKKIT_SUBGROUP_SIZE is a number, such as 64; got {size!r}.")
    return Device(physical, profiles.named(profile) if profile else None, int(size) if size else None)


def device(name: str | int | Device | None = None) -> Device:
    """The device that new arrays go to: the best GPU, or the one that VKKIT_DEVICE names.

    `name` selects another from now on: part of its name, its kind ("software"), or its place in `devices()`.
    """
    global _selected
    if name is None and (current := context.current().device or _selected) and not current.lost:
        return current
    with _lock:
        if name is None and _selected is not None:
            name = next(one for one in devices() if one.physical == _selected.physical)
        if name is None:
            name = os.environ.get("VKKIT_DEVICE") or None
        _selected = _sized(_best() if name is None else _named(name)).open()
        return _selected


def _named(name: str | int | Device) -> Device:
    if isinstance(name, Device):
        return name
    known, wanted = devices(), str(name).lower()
    if wanted.isdecimal() and int(wanted) < len(known):
        return known[int(wanted)]
    for one in known:
        if wanted in one.name.lower() or wanted in (one.kind, one.vendor):
            return one
        if wanted == "lavapipe" and "llvmpipe" in one.name:  # the driver's name, and the name that it reports
            return one
    listing = "; ".join(f"{index}: {one.name}" for index, one in enumerate(known))
    raise DeviceError(f"No Vulkan device matches {name!r}. There are {listing}. {driver_hint()}".strip())


def _sized(chosen: Device) -> Device:
    size = os.environ.get("VKKIT_SUBGROUP_SIZE")
    if size and not chosen.lacks and int(size) != chosen.subgroup_size:
        sizes = ", ".join(map(str, subgroups.offered(chosen.limits)))
        raise DeviceError(f"VKKIT_SUBGROUP_SIZE is {size}, but {chosen.name} has only subgroups of {sizes}.")
    return chosen


def _best() -> Device:
    best = devices()[0]
    if best.software and not best.lacks:
        notice = f"No GPU found: using the software device {best.name}. Results are right, but timings say nothing "
        warnings.warn_explicit(f"{notice}about a GPU. {driver_hint()}".strip(), UserWarning, "vkkit", 1)
    return best


def driver_hint() -> str:
    """Why a GPU that is in the machine may be of no use, or nothing."""
    if Path("/dev/nvidiactl").exists() and all(one.vendor != "nvidia" for one in devices()):
        return (
            "This machine has an NVIDIA card, but its Vulkan driver did not load. It needs libEGL.so.1 "
            "(libegl1 on Debian, libegl on conda-forge) and, in a container, NVIDIA_DRIVER_CAPABILITIES=all."
        )
    return "".join(f"{one.name} lacks {', '.join(one.lacks)}. " for one in devices() if one.lacks)


def device_of(owners: Iterable[Device]) -> Device:
    """The one device that some arrays are on; the current device if there are none."""
    distinct = set(owners)
    if len(distinct) > 1:
        names = " and ".join(sorted(f"{one.name} (lost)" if one.lost else one.name for one in distinct))
        raise ValueError(f"The arrays are on different devices: {names}. Move one with vkkit.array(x.numpy()).")
    return distinct.pop() if distinct else device()


def using(chosen: Device) -> context.Block:
    """Sends new arrays to `chosen` inside the block, in this thread alone."""
    return context.Block(device=chosen)
