"""Lets shaders take views. They assume that an array starts on a multiple of 256 bytes, so any other is copied."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vkkit import methods
from vkkit.runtime.array import Array, overlap, require_writable
from vkkit.runtime.execute import context, stream
from vkkit.runtime.execute.commands import Copy, Dispatch, Draw, Memory, Span
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.memory import ALIGNMENT

SHADER_COPY_BYTES = 1 << 22  # an H100's own copy runs at under a third of a shader's speed


def emit(device: Device, command: Dispatch | Draw, emit_aligned: Callable[[Device, Any], None]) -> None:
    """Issues a command that takes views. It works on copies of those that are not aligned, which are copied back."""
    _require_safe_writes(command)
    stand_ins: dict[Span, Array] = {}

    def aligned(x: Any) -> Any:
        if x.start % ALIGNMENT == 0:
            return x
        if (span := _span(x)) not in stand_ins:
            stand_ins[span] = x.empty_like()
            copy_bytes(span, Span(stand_ins[span].storage, span.nbytes))
        return Array(stand_ins[span].storage, x.full_shape, x.dtype, x.device_count)

    written = dict.fromkeys(_span(x) for x in command.writes.values() if x.start % ALIGNMENT)
    command.reads = {name: aligned(x) for name, x in command.reads.items()}
    command.writes = {name: aligned(x) for name, x in command.writes.items()}
    command.pointers = [(offset, aligned(x)) for offset, x in command.pointers]
    if isinstance(command, Dispatch):
        command.descriptors = [aligned(x) for x in command.descriptors]
    emit_aligned(device, command)
    for span in written:
        copy_bytes(Span(stand_ins[span].storage, span.nbytes), span)


def copy_bytes(source: Memory, target: Memory) -> None:
    """Between any two places that do not overlap. The sanitizer follows unwritten bytes only through a plain copy."""
    width = math.gcd(source.start, target.start, source.nbytes, 8)
    if SHADER_COPY_BYTES <= source.nbytes <= width << 31 and not context.current().inspector:
        shape, word = (source.nbytes // width,), np.dtype(f"u{width}")
        methods.copy_words(*(Array(one.storage, shape, word, start=one.start) for one in (source, target)))
    else:
        stream.emit(source.storage.device, Copy(source, target))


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
