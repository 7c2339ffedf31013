"""Describes an export's work: the contents of manifest.json, and the files that it names."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.framework.export import requirements
from vkkit.framework.export.files import FORMAT, Files, stem_for
from vkkit.framework.export.memory import Memory, memories, unique
from vkkit.framework.export.work import Work
from vkkit.runtime.compile.interface import Binding, Type
from vkkit.runtime.execute import encoder, transfer
from vkkit.runtime.execute.commands import Barrier, Command, Copy, Dispatch, Fill, Update
from vkkit.runtime.vulkan.command_buffer import DESCRIPTOR_TYPES
from vkkit.runtime.vulkan.image import FILTERS, WRAPS, Image
from vkkit.runtime.vulkan.memory import ALIGNMENT
from vkkit.runtime.vulkan.pipeline import Pipeline
from vkkit.runtime.vulkan.vk import lib
from vkkit.version import __version__

Json = dict[str, Any]
_NONE_START = 128  # see IS_NONE in shaders/lib/core.glsl
_MASKS = "srcStageMask", "srcAccessMask", "dstStageMask", "dstAccessMask"
# What each kind of binding takes of an image.
_IMAGE_USAGES = {
    "image": lib.VK_IMAGE_USAGE_STORAGE_BIT,
    "sampler": lib.VK_IMAGE_USAGE_SAMPLED_BIT,
    "texture": lib.VK_IMAGE_USAGE_SAMPLED_BIT,
}
_WITH_SAMPLER = "sampler", "sampler state"


def describe(work: Work) -> tuple[Json, Files]:
    writer = _Writer(work)
    return writer.manifest(), writer.files


class _Writer:
    def __init__(self, work: Work) -> None:
        self._work, self._memories = work, memories(work)
        self._none = unique("none", {name for one in self._memories.values() for name in (one.name, *one.named)})
        self._passes_none = False
        self._usages = defaultdict[Image, int](int)
        self._kernels: dict[Any, Json] = {}
        self.files: dict[str, Callable[[], Any]] = {}

    def manifest(self) -> Json:
        work, device, every = self._work, self._work.device, self._memories.values()
        steps = [*self._steps()]  # first, since it finds the kernels and how the images are used
        buffers = [self._buffer(one) for one in every if not isinstance(one.storage, Image)]
        if self._passes_none:
            buffers.append({"name": self._none, "role": "none", "bytes": ALIGNMENT})
        pictures = [self._image(one) for one in every if isinstance(one.storage, Image)]
        sizes = [("maxBufferSize", one["bytes"]) for one in buffers]
        sizes += [(f"maxImageDimension{one['dimensions']}D", max(one["extent"])) for one in pictures]
        dispatches = [one for one in work.commands if isinstance(one, Dispatch)]
        return {
            "format": FORMAT,
            "generator": f"vkkit {__version__}",
            "device": {"name": device.name, "driver": device.driver},
            "requires": requirements.describe(device, dispatches, sizes),
            "alignment": ALIGNMENT,
            "buffers": buffers,
            "images": pictures,
            "kernels": [*self._kernels.values()],
            "steps": steps,
        }

    def _file(self, name: str, suffix: str, contents: Callable[[], Any]) -> str:
        file = unique(stem_for(name), [one.removesuffix(suffix) for one in self.files]) + suffix
        self.files[file] = contents
        return file

    def _buffer(self, memory: Memory) -> Json:
        storage, work = memory.storage, self._work
        entry: Json = {"name": memory.name, "role": memory.role, "bytes": storage.nbytes}
        if memory.role == "fault":
            error, message = work.faults[storage]
            entry |= {"type": "uint32", "shape": [], "error": error.__name__, "warning": issubclass(error, Warning)}
            entry["message"] = message
        elif memory.role == "overflow":
            scratch = work.reports[storage]
            entry |= {"type": f"uint{8 * storage.nbytes}", "shape": [], "capacity": scratch.body.capacity}
            entry["stage"] = "/".join(work.stages_of(scratch))
        elif memory.view is not None:
            entry |= self._view(memory.view, memory.length)
        if others := [*memory.named.items()][1:]:
            entry["aliases"] = [
                {"name": name, **self._view(view, self._memories.get(getattr(view.device_count, "storage", None)))}
                for name, view in others
            ]
        if memory.contents is not None and storage.nbytes:
            entry["file"] = self._file(memory.name, ".bin", functools.partial(transfer.contents, memory.contents))
        return entry

    @staticmethod
    def _view(array: Any, length: Memory | None) -> Json:
        shape = array.shape if isinstance(array, Image) else array.full_shape  # an image's first texels are a buffer
        described = {**_type(array.dtype), "shape": [*shape]}
        if length:
            described |= {"length": length.name, "row_bytes": math.prod(shape[1:]) * array.dtype.itemsize}
        return described

    def _image(self, memory: Memory) -> Json:
        image, transfers = memory.storage, lib.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | lib.VK_IMAGE_USAGE_TRANSFER_DST_BIT
        entry = {"name": memory.name, "role": memory.role, "bytes": image.nbytes, **self._view(image, None)}
        entry |= {"dimensions": image.dimensions, "extent": [*image.extent], "usage": transfers | self._usages[image]}
        entry |= {"format": image.vk_format, "format_name": image.texel.vulkan}
        if others := [*memory.named][1:]:
            entry["aliases"] = [{"name": name} for name in others]
        if memory.contents is not None:
            entry["file"] = self._file(memory.name, ".bin", functools.partial(transfer.contents, memory.contents))
        return entry

    def _kernel(self, pipeline: Pipeline) -> str:
        """Its name. Pipelines that differ in no way that a driver could see share an entry."""
        key = pipeline.name, pipeline.fingerprint, pipeline.module.entry, pipeline.checked
        if key not in self._kernels:
            module, lanes = pipeline.module, requirements.subgroup_size(pipeline)
            name = unique(pipeline.name, [one["name"] for one in self._kernels.values()])
            constants = {number: label for label, (number, _) in reversed(module.constants().items())}
            config = {**module.macros, **{constants[number]: value for number, value in pipeline.values.items()}}
            self._kernels[key] = {
                "name": name,
                "file": self._file(name, ".spv", lambda: pipeline.for_driver(pipeline.spirv())),
                "entry": module.entry,
                "local_size": [*pipeline.local_size],
                "subgroup_size": lanes,
                "full_subgroups": lanes is not None and pipeline.local_size[0] % lanes == 0,
                "robust_buffers": pipeline.checked,
                "robust_images": pipeline.checked and "robustImageAccess2" in pipeline.device.features,
                "push_constant_bytes": pipeline.push_bytes,
                "bindings": [
                    {"name": one.name, "set": one.set, "binding": one.binding, "type": DESCRIPTOR_TYPES[one.kind]}
                    for one in pipeline.bindings
                ],
                "config": {label: str(value) for label, value in sorted(config.items()) if value is not None},
            }
        return str(self._kernels[key]["name"])

    def _steps(self) -> Iterator[Json]:
        for before, command in encoder.schedule(self._work.commands):
            if before is not None:
                yield {"op": "barrier", **{mask: getattr(before.pMemoryBarriers, mask) for mask in _MASKS}}
            if (step := self._step(command)) and step.get("bytes") != 0:  # Vulkan has no empty transfers
                yield step

    def _place(self, memory: Any) -> Json:
        if isinstance(memory, Image):
            return {"image": self._memories[memory].name}
        return {"buffer": self._memories[memory.storage].name, "offset": memory.start}

    def _step(self, command: Command) -> Json | None:
        if isinstance(command, Dispatch):
            return self._dispatch(command)
        if isinstance(command, Fill):
            size = (command.target.nbytes + 3) & ~3
            return {"op": "fill", "target": self._place(command.target), "bytes": size, "word": command.word}
        if isinstance(command, Update):
            data = command.data
            return {"op": "update", "target": self._place(command.target), "bytes": len(data), "data": data.hex()}
        if isinstance(command, Copy):
            source, target = self._place(command.source), self._place(command.target)
            return {"op": "copy", "source": source, "target": target, "bytes": command.source.nbytes}
        if not isinstance(command, Barrier):
            raise UnsupportedError(f"The step '{command.name}' cannot be exported. Leave it out of the block.")
        return None

    def _dispatch(self, command: Dispatch) -> Json:
        step: Json = {"op": "dispatch", "kernel": self._kernel(command.pipeline)}
        step["stage"] = "/".join(self._work.stages_of(command))
        if isinstance(command.groups, tuple):
            step["groups"] = [*command.groups]
        else:
            step["indirect"] = self._place(command.groups)
        step["bindings"] = [*map(self._descriptor, command.pipeline.bindings, command.descriptors)]
        return step | self._push_constants(command)

    def _descriptor(self, binding: Binding, resource: Any) -> Json:
        if not isinstance(resource, Image):  # a range may not be empty; one byte holds no element
            return {**self._place(resource), "bytes": resource.nbytes or 1}
        descriptor: Json = {}
        if binding.kind in _IMAGE_USAGES:
            self._usages[resource] |= _IMAGE_USAGES[binding.kind]
            descriptor |= self._place(resource)
        if binding.kind in _WITH_SAMPLER:
            (filter_, wrap), numbers = resource.sampling, "FLOAT" if resource.texel.numbers == "f" else "INT"
            border = getattr(lib, f"VK_BORDER_COLOR_{numbers}_TRANSPARENT_BLACK")
            descriptor["sampler"] = {"filter": FILTERS[filter_], "address_mode": WRAPS[wrap], "border": border}
        return descriptor

    def _push_constants(self, command: Dispatch) -> Json:
        """No address of this process is left in them."""
        data, pointers, addresses, values = bytearray(command.constants), dict(command.pointers), [], []
        none = self._work.device.none_address.to_bytes(8, "little")
        for name, at, member in _members(command.pipeline.push_constants):
            if at in pointers:
                addresses.append({"name": name, "at": at, **self._place(pointers[at])})
            elif member.pointee and data[at : at + 8] == none:
                data[at : at + 8], self._passes_none = bytes(8), True
                addresses.append({"name": name, "at": at, "buffer": self._none, "offset": _NONE_START})
            else:
                value = np.ndarray(member.shape, member.scalar, data, at, member.strides)
                values.append({"name": name, "at": at, "type": value.dtype.name, "value": str(value.tolist())})
        return {"push_constants": data.hex(), "addresses": addresses, "values": values}


def _members(struct: Type, prefix: str = "", start: int = 0) -> Iterator[tuple[str, int, Type]]:
    """The numbers, vectors, matrices and arrays of them in a struct and in its structs, with their offsets."""
    for name, (offset, member) in struct.members.items():
        if member.scalar is not None:
            yield f"{prefix}{name}", start + offset, member
        elif not member.shape:
            yield from _members(member, f"{prefix}{name}.", start + offset)


def _type(dtype: np.dtype) -> Json:
    if dtype.fields is None:
        return {"type": dtype.name}
    fields = [
        {"name": name, "at": at, **_type(part.base), "shape": [*part.shape]}
        for name, (part, at, *_) in dtype.fields.items()
    ]
    return {"type": "record", "stride": dtype.itemsize, "fields": fields}
