"""Kernels: GLSL that is called with arrays and numbers by name."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vkkit.errors import CompileError, UnsupportedError, suggestion
from vkkit.runtime import printing
from vkkit.runtime.arguments import Signature
from vkkit.runtime.array import Array, allocate, fault_flag
from vkkit.runtime.caches import remember
from vkkit.runtime.compile.compiler import compile_glsl
from vkkit.runtime.compile.source import Source, shipped
from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.execute import context, selection, stream
from vkkit.runtime.execute.commands import Dispatch
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.pipeline import Pipeline

Config = Mapping[str, Any]
Size = int | Sequence[int] | Array
_LOCAL_SIZES = ("local_size", "local_size_y", "local_size_z")
_MAX_PIPELINES = 512  # that a kernel keeps


class Kernel:
    """A compute shader. One made from a file reloads when the file or one of its includes changes."""

    def __init__(self, origin: str | Path, name: str, config: Config | None = None, checked: bool = False) -> None:
        self.name, self._origin, self._defaults, self._checked = name, origin, dict(config or {}), checked
        self._folder = origin.parent if isinstance(origin, Path) else Path.cwd()
        self._source: Source | None = None
        self._modules: dict[Any, Module] = {}
        self._pipelines: dict[Any, tuple[Pipeline, Signature]] = {}

    def __call__(
        self,
        named: Mapping[str, Any] | None = None,
        /,
        *,
        threads: Size | None = None,
        groups: Size | None = None,
        config: Config | None = None,
        **arguments: Any,
    ) -> None:
        """Starts the shader on at least `threads` invocations, or on `groups` workgroups, without waiting.

        Either is a number, up to three, or a uint32 device scalar. Buffers and push constants go by name;
        one that is called threads, groups or config goes in the dict `named`.
        """
        if named is not None:
            if not isinstance(named, Mapping):
                raise TypeError(f"{self.name} takes its arguments by name, as in kernel(src=x, threads=n).")
            arguments = {**named, **arguments}
        size = groups if threads is None else threads
        if size is None or (threads is not None and groups is not None):
            raise TypeError(f"{self.name} needs either threads= or groups=, to know how much to run.")
        device = _device_of(size, *arguments.values())
        pipeline, signature = self._specialized(config, device)
        constants, pointers, descriptors, reads, writes = signature.bind(arguments)
        per_group = (1, 1, 1) if threads is None else pipeline.local_size
        grid: tuple[int, ...] | Array
        if isinstance(size, Array):
            reads["groups"] = grid = _grid_on_device(pipeline, size, per_group[0])
        elif 0 in (grid := _grid(pipeline, size, per_group)):
            return
        emit = printing.emit if pipeline.prints else stream.emit
        emit(device, Dispatch(pipeline, grid, constants, pointers, descriptors, reads, writes))

    def __repr__(self) -> str:
        try:
            pipeline, signature = self._specialized(None, selection.device())
        except CompileError:
            return f"<Kernel {self.name}, which does not compile as it stands>"
        size = " x ".join(map(str, pipeline.local_size))
        return f"<Kernel {self.name}({', '.join(signature.names)}), workgroups of {size}>"

    def statistics(self, config: Config | None = None) -> dict[str, float]:
        """Bytes of shared memory and, where the driver tells, registers and the like."""
        pipeline = self.pipeline(config)
        return {"Shared memory": pipeline.shared_bytes, **pipeline.statistics()}

    def pipeline(self, config: Config | None = None) -> Pipeline:
        return self._specialized(config, selection.device())[0]

    def _specialized(self, config: Config | None, device: Device) -> tuple[Pipeline, Signature]:
        source = self._source
        if source is None or source.files.changed():
            label = self._origin.name if isinstance(self._origin, Path) else self.name
            source = Source(self._origin, label, self._folder)
            self._source, self._modules, self._pipelines = source, {}, {}
        if (collector := context.current().collector) and collector.files:
            collector.files.include(source.files)
        if config is not None and type(config) is not dict and not isinstance(config, Mapping):
            raise TypeError(f"{self.name}: config is a dict such as {{'local_size': 128}}; got {config!r}.")
        pipelines, key = self._pipelines, (device, repr({**config}) if config else "")
        if found := pipelines.get(key):
            return found
        built = self._build(source, device, {**self._defaults, **(config or {})})
        return remember(pipelines, key, built, _MAX_PIPELINES)

    def _build(self, source: Source, device: Device, settings: Config) -> tuple[Pipeline, Signature]:
        constants = dict(settings)
        if isinstance(constants.get("local_size"), tuple | list):
            constants |= zip(_LOCAL_SIZES, constants["local_size"], strict=False)
        defines: dict[str, str | None] = {}
        if source.mentions("SUBGROUP_SIZE"):
            defines["SUBGROUP_SIZE"] = str(device.subgroup_size)
        if device.metal and source.mentions("METAL"):
            defines["METAL"] = "1"
        for name in list(constants):
            default = name in self._defaults and name not in _LOCAL_SIZES and source.mentions(name)
            if not source.has_constant(name) and (default or source.has_macro(name)):
                defines[name] = source.macro_text(name, constants.pop(name))
        modules, key = self._modules, repr(sorted(defines.items()))
        if (module := modules.get(key)) is None:
            module = remember(modules, key, Module(compile_glsl(source, defines), source, defines), _MAX_PIPELINES)
        declared = module.constants()
        for name in constants.keys() - declared:
            hint = suggestion(name, declared)
            if name in _LOCAL_SIZES:
                hint = f" Declare layout(local_size_{'xyz'[_LOCAL_SIZES.index(name)]}_id = ...) in; to make it one."
            raise ValueError(f"{self.name} has no specialisation constant or macro '{name}'.{hint}")
        pipeline = Pipeline(device, self.name, module, constants, self._checked)
        return pipeline, Signature(self.name, pipeline.bindings, pipeline.push_constants, device)


def _device_of(*values: Any) -> Device:
    device = None
    for value in values:
        if type(value) in (Array, Image) and (own := value.storage.device) is not device:
            device = selection.device_of([device, own]) if device else own
    return device or selection.device()


def _grid(pipeline: Pipeline, size: int | Sequence[int], per_group: Sequence[int]) -> tuple[int, ...]:
    limits = pipeline.device.limits["maxComputeWorkGroupCount"]
    if type(size) is int and 0 <= size <= limits[0] * per_group[0]:  # the usual case
        return -(-size // per_group[0]), 1, 1
    try:
        sizes = [*map(operator.index, size)] if isinstance(size, Sequence) else [operator.index(size)]
    except TypeError:
        raise TypeError(f"{pipeline.name}: threads and groups are whole numbers; got {size!r}.") from None
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise ValueError(f"{pipeline.name}: threads and groups are one to three sizes, none negative; got {size}.")
    x, y, z = (-(-total // each) for total, each in zip([*sizes, 1, 1], per_group, strict=False))
    if x > limits[0] and pipeline.folds and y == 1:
        y = -(-x // limits[0])
        x = -(-x // y)
    if x > limits[0] or y > limits[1] or z > limits[2]:
        raise UnsupportedError(
            f"{pipeline.name}: {(x, y, z)} workgroups are past this device's limit of {limits}. Use larger groups, "
            'a loop in the shader, or group_index() from "lib/grid.glsl".'
        )
    return x, y, z


def _grid_on_device(pipeline: Pipeline, count: Array, per_group: int) -> Array:
    """Workgroup counts for an indirect dispatch, worked out from a count that the host has not seen."""
    if count.dtype != np.uint32 or count.nbytes != 4:
        raise TypeError(f"{pipeline.name}: a size on the device is one uint32, such as x.count; got {count!r}.")
    with selection.using(pipeline.device):
        grid = allocate(pipeline.device, (3,), np.dtype(np.uint32))
        fault = fault_flag(UnsupportedError, "A count on the device asked for more workgroups than the device allows.")
    shader("runtime/indirect")(
        count=count,
        grid=grid,
        fault=fault,
        most=2**32 - 1 if count.max_value is None else count.max_value,
        per_group=per_group,
        limit=pipeline.device.limits["maxComputeWorkGroupCount"][0],
        folds=pipeline.folds,
        groups=1,
    )
    return grid


def kernel(
    source: str | os.PathLike[str], *, name: str | None = None, config: Config | None = None, checked: bool = False
) -> Kernel:
    """Compiles GLSL text, or the file at a path. `config` holds defaults for its constants and macros.

    With `checked`, reads outside a bound buffer give zero and writes there are dropped, at some cost in speed.
    """
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"A kernel is made from GLSL text or a path, not from {type(source).__name__}.")
    if isinstance(source, str) and ("\n" in source or "{" in source):
        result = Kernel(source, name or "kernel", config, checked)
    else:
        path = Path(source).expanduser().resolve()
        result = Kernel(path, name or path.stem, config, checked)
    result.pipeline()
    return result


@functools.cache
def shader(name: str) -> Kernel:
    """One of vkkit's own, such as "scan/scan". It is compiled when called, since its macros depend on the input."""
    return Kernel(shipped(f"{name}.comp"), name)
