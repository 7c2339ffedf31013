"""Scratch whose needed size is known only on the device."""

import functools
from collections.abc import Callable

from vkkit.runtime.execute import context, selection, stream
from vkkit.runtime.execute.commands import Body, Command, Copy, Memory, Scratch, Span
from vkkit.runtime.vulkan.memory import Storage
from vkkit.runtime.watch import Files


def with_scratch(issue: Callable[[int], Memory], capacity: int) -> None:
    """Issues work that may need more room than `capacity`, and issues it again with more whenever it did.

    `issue(capacity)` allocates its scratch, stays inside it, and returns a uint32 or uint64 device scalar: the capacity
    that it would have needed. It may run twice, so it must not read an older array that it also writes.
    """
    now, device = context.current(), selection.device()
    files = now.collector.files if now.collector else None
    caller = {"device": device, "stages": now.stages, "dotted": now.dotted}
    build = functools.partial(_body, issue, caller, files, device.host_pool.allocate(8))
    stream.emit(device, Scratch(build(capacity), build))


def _body(issue: Callable[[int], Memory], caller: dict, files: Files | None, report: Storage, capacity: int) -> Body:
    collector = context.Collector(files=files)
    with context.Block(**caller, collector=collector):
        needed = issue(capacity)
    if getattr(needed, "dtype", None) not in ("uint32", "uint64") or needed.nbytes != needed.dtype.itemsize:
        raise TypeError(f"with_scratch: the function must return an Array of one uint32 or uint64; got {needed!r}.")
    commands = collector.commands
    _require_repeatable(commands, set(collector.made))
    stream.keep_initial_contents(collector)

    # The host hears as early as it can, and carries on while the rest runs.
    copy = Copy(needed, Span(report, needed.nbytes))
    copy.stages = caller["stages"]
    writers = [i for i, one in enumerate(commands) if needed.storage in {to.storage for to in one.writes.values()}]
    commands.insert(max(writers, default=-1) + 1, copy)
    return Body(capacity, commands, collector.made, copy.target)


def _require_repeatable(commands: list[Command], own: set[Storage]) -> None:
    """Work that reads an older array, and also writes it, would change it twice after an overflow."""
    read: set[Storage] = set()
    written: dict[Storage, str] = {}
    for command in commands:
        if isinstance(command, Scratch):
            raise ValueError("with_scratch: its work cannot have growing scratch of its own. Issue that beforehand.")
        read |= {source.storage for source in command.reads.values()}
        written |= {target.storage: f"'{name}' of {command.name}" for name, target in command.writes.items()}
    for storage in read.intersection(written) - own:
        raise ValueError(
            f"with_scratch: its work may run twice, but it both reads and writes {written[storage]}. "
            "Change that array after with_scratch, or declare the buffer writeonly."
        )
