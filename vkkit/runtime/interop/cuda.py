"""Maps an NVIDIA device's Vulkan memory into CUDA, through the driver's own library. Linux only."""

import ctypes
import functools
import weakref
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from vkkit.errors import DeviceError
from vkkit.runtime.vulkan import instance, vk
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.memory import Allocation, Storage
from vkkit.runtime.vulkan.vk import ffi, lib

_OPAQUE_FD = _DEDICATED = 1


class _Handle(ctypes.Structure):  # CUDA_EXTERNAL_MEMORY_HANDLE_DESC
    _fields_ = (
        *(("type", c_uint64), ("fd", c_uint64), ("name", c_void_p)),
        *(("size", c_uint64), ("flags", c_uint), ("rest", c_uint * 16)),
    )


class _Range(ctypes.Structure):  # CUDA_EXTERNAL_MEMORY_BUFFER_DESC
    _fields_ = (("offset", c_uint64), ("size", c_uint64), ("rest", c_uint * 17))


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if error := getattr(_driver(), name)(*arguments):
        raise DeviceError(f"CUDA's {name} failed with error {error}.")


class _Mapping:
    pointer: int


class Cuda:
    """A device as CUDA sees it, in the primary context that PyTorch and CuPy use."""

    def __init__(self, device: Device, ordinal: int) -> None:
        self.device, self.ordinal = device, ordinal
        self._context = c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(self._context), ordinal)

    def call(self, name: str, *arguments: Any) -> None:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            _call(name, *arguments)
        finally:
            _call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def synchronize(self) -> None:
        self.call("cuCtxSynchronize")

    def copy(self, source: int, target: Storage, nbytes: int) -> None:
        """From a CUDA pointer, after all work of both APIs, and before any more."""
        self.device.queue.drain()  # the target's memory may have had another use until now
        self.synchronize()
        self.call("cuMemcpyDtoD_v2", c_uint64(self.pointer(target)), c_uint64(source), c_size_t(nbytes))
        self.synchronize()

    def pointer(self, storage: Storage) -> int:
        with self.device.lock:
            storage.blank = False  # what CUDA writes cannot be seen
            if not storage.block.mappings:
                storage.block.mappings.append(self._map(storage.block))
            return int(storage.block.mappings[0].pointer + storage.offset)

    def _map(self, block: Allocation) -> _Mapping:
        kind, fd = lib.VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT, ffi.new("int*")
        info = vk.new("VkMemoryGetFdInfoKHR", memory=block.memory, handleType=kind)
        vk.check(instance.function("vkGetMemoryFdKHR")(self.device.handle, info, fd), "Exporting memory")
        memory, pointer = c_void_p(), c_uint64()
        handle = _Handle(_OPAQUE_FD, fd[0], None, block.allocated, _DEDICATED)
        self.call("cuImportExternalMemory", byref(memory), byref(handle))
        self.call("cuExternalMemoryGetMappedBuffer", byref(pointer), memory, byref(_Range(0, block.allocated)))
        mapping = _Mapping()
        mapping.pointer = pointer.value
        weakref.finalize(mapping, self._unmap, memory, pointer).atexit = False
        return mapping

    def _unmap(self, memory: c_void_p, pointer: c_uint64) -> None:
        self.call("cuMemFree_v2", pointer)
        self.call("cuDestroyExternalMemory", memory)


@functools.cache
def cuda_of(device: Device) -> Cuda | None:
    """None unless CUDA has this very device."""
    if not device.open().pool.exportable:
        return None
    count = c_int()
    try:
        _call("cuInit", 0)
        _call("cuDeviceGetCount", byref(count))
    except (OSError, DeviceError):
        return None
    for ordinal in range(count.value):
        uuid = ctypes.create_string_buffer(16)
        _call("cuDeviceGetUuid_v2", uuid, ordinal)
        if uuid.raw == bytes(device.limits["deviceUUID"]):
            return Cuda(device, ordinal)
    return None
