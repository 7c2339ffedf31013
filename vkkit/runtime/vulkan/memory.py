"""A caching allocator. All work runs in order on one queue, so freed memory can be handed out again at once."""

from __future__ import annotations

import functools
import weakref
from collections import defaultdict, deque
from typing import Any, NamedTuple, NoReturn

import numpy as np

from vkkit.errors import OutOfMemoryError
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.logical import LogicalDevice
from vkkit.runtime.vulkan.queue import Queue
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

ALIGNMENT = 256  # enough for any descriptor offset or vector load
MAX_BYTES = 1 << 32  # drivers index through a buffer reference with 32-bit byte offsets
_SLAB_BYTES = 8 << 20
_LARGEST_IN_SLAB = 1 << 20
_USAGE = (
    lib.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | lib.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | lib.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | lib.VK_BUFFER_USAGE_TRANSFER_DST_BIT
    | lib.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT
    | lib.VK_BUFFER_USAGE_INDEX_BUFFER_BIT
    | lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
)


class Allocation(NamedTuple):
    """One VkBuffer over one VkDeviceMemory: a large allocation, or a slab of small ones."""

    buffer: Handle
    buffer_number: int  # the same, for descriptors
    memory: Handle
    address: int
    lead: int  # where its first aligned byte is
    size: int
    mapped: np.ndarray | None
    allocated: int  # by the driver, which may be more than `size`
    mappings: list[Any]  # by other APIs; dropping one undoes it


class Storage:
    """A range of a block, which returns to its pool with the last reference."""

    __slots__ = (
        *("__weakref__", "address", "blank", "block", "count", "device", "guard", "initial", "nbytes"),
        *("offset", "zeroed"),
    )

    def __init__(self, device: Any, block: Allocation, offset: int, nbytes: int) -> None:
        self.device, self.block = device, block
        self.offset, self.address, self.nbytes = offset, block.address + offset, nbytes
        # For memory that a recording made: what each run starts it from, if not from zeros. See commands.Reset.
        self.initial: Storage | None = None
        self.zeroed = False
        self.blank = False  # whether it is an array's that nothing has written to, for the sanitizer
        # True refuses writes. Any other value is a pullback's seal, which a write breaks: see `require_writable`.
        self.guard: object = None
        self.count: Any = None  # the device length that an Array over it was last given, for traces

    @property
    def readonly(self) -> bool:
        """Whether it holds a copy of a strided slice."""
        return self.guard is True

    @readonly.setter
    def readonly(self, refuses: bool) -> None:
        self.guard = refuses or None

    @property
    def mapped(self) -> np.ndarray:
        """The bytes as the host sees them, for storage from the host pool."""
        assert self.block.mapped is not None
        return self.block.mapped[self.offset : self.offset + self.nbytes]


class Placeholder(Storage):
    """Stands for memory in a plan. Each call points it at real storage, which it does not keep alive."""

    __slots__ = ("label",)

    def __init__(self, device: Any, nbytes: int, label: str = "") -> None:
        self.device, self.nbytes, self.label, self.initial, self.zeroed = device, nbytes, label, None, False
        self.guard = None

    def point_at(self, storage: Storage, start: int = 0) -> None:
        self.block, self.offset, self.address = storage.block, storage.offset + start, storage.address + start

    def point_nowhere(self) -> None:
        del self.block, self.offset, self.address

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("block", "offset", "address"):
            raise AttributeError(name)
        raise ValueError(
            "This array was made inside a stage with planned=True, and has no memory outside that call. "
            "Make it beforehand, or have the stage return it. What with_scratch's function makes cannot be returned."
        )


class Deferred(Storage):
    """For a large array that one of vkkit's stages makes in a recording. See execute/placement.py.

    It gets memory when the block ends, perhaps the same as others; or its own, if its address is asked for sooner.
    """

    __slots__ = ("memory", "start")
    LEAST_BYTES = 1 << 18

    def __init__(self, device: Any, nbytes: int) -> None:
        device.pool.require_fit(nbytes)
        self.device, self.nbytes, self.initial, self.zeroed = device, nbytes, None, False
        self.guard = self.count = None
        self.memory: Storage | None = None  # from the pool

    def settle(self, memory: Storage | None = None, start: int = 0) -> Storage:
        with self.device.lock:
            if self.memory is None:
                self.start, self.memory = start, memory or self.device.pool.allocate(self.nbytes)
            return self.memory

    block = property(lambda self: self.settle().block)
    offset = property(lambda self: self.settle().offset + self.start)
    address = property(lambda self: self.settle().address + self.start)

    def aliases(self, other: Deferred) -> bool:
        """Whether another has some of the same bytes."""
        if self is other or self.memory is None or self.memory is not other.memory:
            return False
        return self.start < other.start + other.nbytes and other.start < self.start + self.nbytes


@functools.lru_cache(1024)
def _size_class(size: int) -> int:
    if size <= _LARGEST_IN_SLAB:
        return max(ALIGNMENT, 1 << (size - 1).bit_length())
    step = 1 << size.bit_length() - 7  # wastes under 2%, and lets similar sizes share a block
    return -(-size // step) * step


class Pool:
    """Device-local memory, or with `host` memory that both sides can see."""

    def __init__(self, device: LogicalDevice, queue: Queue, host: bool) -> None:
        self.device, self._queue = device, queue
        # The collector may free a storage in any thread, even in the middle of allocate(), so that only leaves a note.
        # No Python code runs to do so: it would swallow a Ctrl-C.
        self._returned: deque[weakref.ref[Storage]] = deque()
        self._leases: dict[weakref.ref[Storage], tuple[Allocation, int, int]] = {}
        self._host = host
        self.exportable = not host and device.vendor == "nvidia" and "VK_KHR_external_memory_fd" in device.features
        self._free: defaultdict[int, list[tuple[Allocation, int]]] = defaultdict(list)
        self._slab: Allocation | None = None
        self.trims = 0  # after one, an address may belong to another buffer
        self._slab_used = self._used = self._reserved = 0
        self._properties = vk.new("VkPhysicalDeviceMemoryProperties")
        lib.vkGetPhysicalDeviceMemoryProperties(device.physical, self._properties)
        heap = self._properties.memoryHeaps[self._properties.memoryTypes[self._memory_type(~0)].heapIndex].size
        self._heap_bytes: int = heap
        self._cache_limit = heap // (16 if device.software else 4)
        largest = min(device.limits["maxMemoryAllocationSize"], device.limits["maxBufferSize"])
        if device.vendor == "nvidia":
            largest = MAX_BYTES + ALIGNMENT  # the driver reports 2 MiB less than that, but allocates it
        self.max_bytes: int = min(MAX_BYTES, (largest & -ALIGNMENT) - ALIGNMENT)

    def require_fit(self, nbytes: int) -> None:
        if nbytes > self.max_bytes:
            raise OutOfMemoryError(
                f"An array of {nbytes:,} bytes is past the limit of {self.max_bytes:,} on {self.device.name}. "
                "Work on it in parts."
            )

    def allocate(self, nbytes: int, margin: int = 0) -> Storage:
        """`nbytes`, with `margin` more on either side."""
        size = _size_class(nbytes + 2 * margin)
        if size > self.max_bytes:
            self.require_fit(nbytes)
            size = self.max_bytes
        with self.device.lock:
            if self._returned:
                self._take_back()
            spares = self._free[size]
            block, start = spares.pop() if spares else self._carve(size)
            storage = Storage(self.device, block, block.lead + start + margin, nbytes)
            self._leases[weakref.ref(storage, self._returned.append)] = block, start, size
            self._used += size
            return storage

    def usage(self) -> tuple[int, int]:
        """Bytes in use, and bytes kept for reuse."""
        self._take_back()
        return self._used, self._reserved - self._used

    def trim(self) -> None:
        """Frees every block that nothing is using."""
        with self.device.lock:
            self._take_back()
            self._queue.drain()
            self._queue.collect()
            busy = {id(block) for block, _, _ in self._leases.values()}
            idle = {id(block): block for spares in self._free.values() for block, _ in spares if id(block) not in busy}
            for spares in self._free.values():
                spares[:] = [spare for spare in spares if id(spare[0]) in busy]
            if id(self._slab) in idle:
                self._slab = None
            self.trims += 1
            for block in idle.values():
                block.mappings.clear()
                self.device.destroy("Buffer", block.buffer)
                self.device.destroy("Memory", block.memory)
                self._reserved -= block.size

    def memory_for(self, needs: Handle, owner: object = None, chain: Handle = NULL) -> Handle:
        """A VkDeviceMemory of its own that meets a VkMemoryRequirements."""
        info = vk.new(
            "VkMemoryAllocateInfo",
            pNext=vk.new("VkMemoryAllocateFlagsInfo", pNext=chain, flags=lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT),
            allocationSize=needs.size,
            memoryTypeIndex=self._memory_type(needs.memoryTypeBits),
        )
        memory = ffi.new("VkDeviceMemory*")

        def attempt() -> int:
            # A software device never refuses: the system would kill the process later instead.
            if self._reserved + needs.size > self._heap_bytes:
                return int(lib.VK_ERROR_OUT_OF_DEVICE_MEMORY)
            return int(lib.vkAllocateMemory(self.device.handle, info, NULL, memory))

        if attempt() < 0:
            self.trim()
            vk.check(attempt(), f"Allocating {needs.size:,} bytes beside the {self._used:,} in use")
        return self.device.adopt("Memory", memory[0], owner)

    def _take_back(self) -> None:
        while self._returned:
            block, start, size = self._leases.pop(self._returned.popleft())
            self._free[size].append((block, start))
            self._used -= size

    def _carve(self, size: int) -> tuple[Allocation, int]:
        if size > _LARGEST_IN_SLAB:
            if self._reserved - self._used > self._cache_limit:
                self.trim()
            return self._new_block(size), 0
        if self._slab is None or self._slab_used + size > _SLAB_BYTES:
            self._slab, self._slab_used = self._new_block(_SLAB_BYTES), 0
        self._slab_used += size
        return self._slab, self._slab_used - size

    def _memory_type(self, allowed: int) -> int:
        local, cached = lib.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, lib.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
        visible = lib.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | lib.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        return next(
            index
            for wanted in ([visible | cached, visible] if self._host else [local, 0])
            for index in range(self._properties.memoryTypeCount)
            if allowed >> index & 1 and self._properties.memoryTypes[index].propertyFlags & wanted == wanted
        )

    def _new_block(self, size: int) -> Allocation:
        device = self.device
        kind = lib.VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
        external = vk.new("VkExternalMemoryBufferCreateInfo", handleTypes=kind) if self.exportable else NULL
        buffer = device.create("Buffer", pNext=external, size=size + ALIGNMENT, usage=_USAGE)
        needs = vk.new("VkMemoryRequirements")
        lib.vkGetBufferMemoryRequirements(device.handle, buffer, needs)
        # So that CUDA can map it. Unless such memory is dedicated, scattered writes to it take up to 60% longer.
        dedicated = vk.new("VkMemoryDedicatedAllocateInfo", buffer=buffer)
        export = vk.new("VkExportMemoryAllocateInfo", pNext=dedicated, handleTypes=kind) if self.exportable else NULL
        try:
            memory = self.memory_for(needs, chain=export)
        except BaseException:
            device.destroy("Buffer", buffer)
            raise
        vk.check(lib.vkBindBufferMemory(device.handle, buffer, memory, 0), "Binding memory")
        address = lib.vkGetBufferDeviceAddress(device.handle, vk.new("VkBufferDeviceAddressInfo", buffer=buffer))
        lead = -address % ALIGNMENT  # a driver need not align a buffer as far as shaders assume
        mapped = None
        if self._host:
            pointer = ffi.new("void**")
            vk.check(lib.vkMapMemory(device.handle, memory, 0, lead + size, 0, pointer), "Mapping memory")
            mapped = np.frombuffer(ffi.buffer(pointer[0], lead + size), np.uint8)
        self._reserved += size
        return Allocation(buffer, vk.number(buffer), memory, address, lead, size, mapped, needs.size, [])
