"""Lets shaders take views. They assume that an array starts on a multiple of 256 bytes, so any other is copied."""

import itertools
from collections.abc import Callable
from typing import Any

from vkkit.runtime.array import Array, overlap, require_writable
from vkkit.runtime.execute import stream
from vkkit.runtime.execute.commands import Copy, Dispatch, Draw, Span
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.memory import ALIGNMENT


def emit(device: Device, command: Dispatch | Draw, emit_aligned: Callable[[Device, Any], None]) -> None:
    """Issues a command that takes views. It works on copies of those that are not aligned, which are copied back."""
    _require_safe_writes(command)
    stand_ins: dict[Span, Array] = {}

    def aligned(x: Any) -> Any:
        if x.start % ALIGNMENT == 0:
            return x
        if (span := _span(x)) not in stand_ins:
            stand_ins[span] = x.empty_like()
            stream.emit(device, Copy(span, stand_ins[span]))
        return Array(stand_ins[span].storage, x.full_shape, x.dtype, x.device_count)

    written = dict.fromkeys(_span(x) for x in command.writes.values() if x.start % ALIGNMENT)
    command.reads = {name: aligned(x) for name, x in command.reads.items()}
    command.writes = {name: aligned(x) for name, x in command.writes.items()}
    command.pointers = [(offset, aligned(x)) for offset, x in command.pointers]
    if isinstance(command, Dispatch):
        command.descriptors = [aligned(x) for x in command.descriptors]
    emit_aligned(device, command)
    for span in written:
        stream.emit(device, Copy(Span(stand_ins[span].storage, span.nbytes), span))


def _span(x: Array) -> Span:
    return Span(x.storage, min(x.nbytes, x.storage.nbytes - x.start), x.start)  # as_words may reach past the end


def _require_safe_writes(command: Dispatch | Draw) -> None:
    for name, x in command.writes.items():
        require_writable(x, f"{command.name}: '{name}'", "If the shader only reads it, declare it readonly.")
    for (first, a), (second, b) in itertools.combinations(command.writes.items(), 2):
        if (a.start % ALIGNMENT or b.start % ALIGNMENT) and overlap(a, b) and _span(a) != _span(b):
            raise ValueError(
                f"{command.name}: '{first}' and '{second}' are slices that overlap, and the shader may write to both. "
                "Declare one readonly, or pass the whole array and the offsets."
            )
