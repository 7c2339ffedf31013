"""A stage and its input: runs one config on private copies, from poisoned outputs, and checks the result."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import BoundArguments
from typing import Any

import numpy as np

from vkkit.errors import OutOfMemoryError, UnsupportedError
from vkkit.framework import checking
from vkkit.framework.stage import Stage, arrays_in
from vkkit.runtime.array import Array
from vkkit.runtime.execute import context as stream
from vkkit.runtime.execute import poison
from vkkit.runtime.execute.commands import Command, Copy, Fill
from vkkit.runtime.execute.program import Program, flatten, written_by
from vkkit.runtime.vulkan import selection
from vkkit.runtime.vulkan.memory import Storage
from vkkit.tuning import identity
from vkkit.tuning.results import Result
from vkkit.tuning.timing import Batch

_ARRAYS = (Array, np.ndarray)
_WORTH_REMEMBERING = 1 << 20  # bytes of output past which matching a checked one beats checking afresh


def _mapped(function: Callable[[Array], Array], value: Any) -> Any:
    if isinstance(value, Array):
        return function(value)
    if isinstance(value, tuple):
        parts = [_mapped(function, part) for part in value]
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    return {key: _mapped(function, part) for key, part in value.items()} if isinstance(value, dict) else value


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and (a.shape, a.dtype) == (b.shape, b.dtype)):
        return False
    return np.array_equal(a.reshape(-1).view(np.uint8), b.reshape(-1).view(np.uint8))


def _describe(value: Any) -> str:
    if isinstance(value, _ARRAYS):
        return f"{value.dtype}{list(value.shape)}"
    if hasattr(value, "_fields"):  # a scene or the like, whose first array tells its size
        return f"({_describe(value[0])}, ...)"
    if isinstance(value, tuple | dict):
        return f"({', '.join(map(_describe, _parts(value)))})"
    return repr(value) if isinstance(value, int | float | str | np.generic | None) else type(value).__name__


def _parts(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()


def _bytes(value: Any) -> int:
    """NumPy arrays count too: a kernel uploads them itself."""
    return int(value.size * value.dtype.itemsize if isinstance(value, _ARRAYS) else sum(map(_bytes, _parts(value))))


def _items(value: Any) -> int:
    """Of the largest array. A row of up to four numbers is one point, and a scene goes by its first array."""
    if isinstance(value, _ARRAYS):
        return math.prod(value.shape[:-1] if value.ndim > 1 and value.shape[-1] <= 4 else value.shape)
    return max(map(_items, value[:1] if hasattr(value, "_fields") else _parts(value)), default=0)


class Workload:
    """The reference is computed once, here. The caller's Arrays are only ever copied from."""

    def __init__(self, stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any], hashing: bool = False) -> None:
        stream.before_readback("Timing or checking a stage", "Do it outside the block.")
        self.stage, self.bound = stage, stage.bind(*args, **kwargs)
        self.device = stage.device(self.bound)
        self._arrays = list(arrays_in(self.bound.arguments))
        counts = [array.device_count for array in self._arrays if array.device_count is not None]
        by_size = sorted([*self._arrays, *counts], key=lambda array: array.nbytes)
        self.inputs = {array.storage: array.with_count(None) for array in by_size}  # the largest view of each
        self._contents = [array.numpy() for array in self.inputs.values()]
        self._accepted: Any = None
        self.work_hash = identity.WorkHash() if hashing else lambda batch, inputs, output: ""
        self.input_bytes = _bytes(self.bound.arguments)
        self.items = _items(self.bound.arguments)
        try:
            self.expected, self._host_arguments = stage.expected(self.bound)
        except Exception as error:
            refusal = Candidate(self, None, run=False).error
            if isinstance(refusal, TypeError | ValueError):  # a stage explains a bad argument better than NumPy does
                raise refusal from None
            error.add_note(f"This was raised by the reference of {stage.name}, which is given NumPy arrays.")
            raise
        if stage.reference and self.expected is None:
            raise TypeError(f"The reference of {stage.name} returned None. It must return the right result.")

    @functools.cached_property
    def description(self) -> str:
        """The arguments that are not at their defaults."""
        parts: list[str] = []
        for name, value in self.bound.arguments.items():
            parameter = self.bound.signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                parts += map(_describe, value)
            elif parameter.kind is parameter.VAR_KEYWORD:
                parts += [f"{key}={_describe(part)}" for key, part in value.items()]
            elif value is not parameter.default:
                parts.append(_describe(value) if isinstance(value, Array) else f"{name}={_describe(value)}")
        return ", ".join(parts)

    def input_hash(self) -> str:
        return identity.digest(dict(self.bound.arguments), [array.full_shape for array in self._arrays])

    def verify(self, output: Any, size: int) -> None:
        if self.stage.checkable and not _same(output, self._accepted):
            self.stage.verify(output, self.expected, self._host_arguments)
            self._accepted = output if size > _WORTH_REMEMBERING else None

    def repair(self) -> None:
        """A shader that wrote out of bounds may have hit the inputs."""
        for array, contents in zip(self.inputs.values(), self._contents, strict=True):
            array.write(contents)


class Candidate:
    """One config of a workload. Whatever goes wrong ends up in `result`, and the exception in `error`.

    Without `run`, its commands are only issued, to learn their hash. One that is to be `timed` must issue some.
    """

    def __init__(
        self, workload: Workload, config: Mapping[str, Any] | None, run: bool = True, timed: bool = True
    ) -> None:
        self._workload = workload
        self.result = Result(dict(config) if isinstance(config, Mapping) else {}, "ok", items=workload.items)
        self.error: Exception | None = None
        self.commands: list[Command] = []
        self._copies: dict[Storage, Copy] = {}  # each fills an array with what it must hold at the start
        issued = False
        try:
            with selection.using(workload.device), poison.poisoned():
                batch, output = self._issue(config)
                issued = True
                if not run:
                    return
                self._run(batch, output)
            size = _bytes(output)
            self.result.bytes = workload.input_bytes + size
            workload.verify(checking.to_host(output), size)
            if timed and not self.commands and not self._trivial(output):
                raise ValueError(f"{workload.stage.name} gave the device no work, and only the device's is timed.")
        except Exception as error:
            self.error, self.commands = error, []
            if isinstance(error, AssertionError) and issued:
                self.result.status, self.result.reason = "wrong", str(error) or "An assertion in the check failed."
                error.__traceback__ = None  # a cycle through this frame would hold its arrays
                if not isinstance(error, checking.Mismatch):
                    workload.repair()
            elif isinstance(error, UnsupportedError | OutOfMemoryError):
                self.result.status, self.result.reason = "unsupported", str(error)
            else:
                self.result.status, self.result.reason = "failed", f"{type(error).__name__}: {error}"
            self._copies = {}

    def _issue(self, config: Mapping[str, Any] | None) -> tuple[stream.Batch, Any]:
        stage, given = self._workload.stage, self._workload.bound
        self.result.resolved = stage.resolve(given, config)
        self._copies = {storage: Copy(array, array.copy()) for storage, array in self._workload.inputs.items()}
        bound = BoundArguments(given.signature, _mapped(self._private, given.arguments))
        with stream.collecting(stream.Batch(recorded=True)) as batch:
            output = stage.run(bound, config)
        self.result.shaders = self._workload.work_hash(batch, self._targets(), output)
        return batch, output

    def _trivial(self, output: Any) -> bool:
        """Whether no work was needed: an array is empty, or the inputs are the answer."""
        outputs = list(arrays_in(output))
        if not all(array.nbytes for array in (*outputs, *self._workload.inputs.values())):
            return True
        return bool(outputs) and all(array.storage in self._targets() for array in outputs)

    def _private(self, array: Array) -> Array:
        copy = Array(self._copies[array.storage].writes["target"].storage, array.full_shape, array.dtype)
        copy.bound = array.bound
        return copy if array.device_count is None else copy.with_count(self._private(array.device_count))

    def _targets(self) -> dict[Storage, Copy]:
        return {copy.writes["target"].storage: copy for copy in self._copies.values()}

    def _run(self, batch: stream.Batch, output: Any) -> None:
        written = written_by(batch.commands)
        for upload in batch.uploads:
            if upload.storage in written:
                self._copies[upload.storage] = Copy(upload.copy(), upload)
        # An output that the stage keeps between calls would still hold the last candidate's answer.
        outputs = written - written_by(batch.commands[: batch.started]) - self._targets().keys()
        stale = [Fill(array, poison.POISON) for array in arrays_in(output) if array.storage in outputs]
        Program(self._workload.device, [*stale, *batch.commands[batch.started :]]).run()
        self.commands = flatten(batch.commands)  # by now, scratch has grown to the size that it needs

    @property
    def footprint(self) -> int:
        """The bytes of the arrays that it keeps alive."""
        used = [one for command in self.commands for one in (*command.reads.values(), *command.writes.values())]
        return sum({one.storage: getattr(one, "nbytes", 0) for one in used}.values())

    def batch(self) -> Batch:
        device, written = self._workload.device, written_by(self.commands)
        device.queue.submit(list(self._copies.values()))
        return Batch(device, self.commands, [copy for storage, copy in self._targets().items() if storage in written])
