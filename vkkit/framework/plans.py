"""Plans: a stage's commands, worked out once for a kind of call and then issued again with other addresses.

The stage's function runs on placeholders. A later call whose arguments differ only in where they lie, and in what
they hold, allocates memory for the placeholders and encodes the same commands. A plan keeps no array alive.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from vkkit.errors import RecordingError
from vkkit.framework import trees, tuned
from vkkit.runtime.array import Array
from vkkit.runtime.caches import remember
from vkkit.runtime.execute import context, encoder, program, selection
from vkkit.runtime.execute.commands import Scratch
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.image import Image
from vkkit.runtime.vulkan.memory import Placeholder, Storage
from vkkit.runtime.watch import Files

MAX_PLANS = 128  # for each stage
UNPLANNED: Any = object()
_MAX_LEAVES = 64  # more are data, which is better uploaded than compared
_ROOMY, _ROOMY_CALLS = 4, 8  # scratch that is this many times too large, this often in a row, starts from its guess
_EXACT = {int, bool, str, type(None), type}  # equal values of one of these types behave alike


def _constant(leaf: Any) -> Any:
    """What tells a host value from others of its type; UNPLANNED if it may change, or is not known."""
    if type(leaf) in _EXACT or isinstance(leaf, np.dtype):
        return leaf
    if type(leaf) is float:
        return leaf.hex()  # 0.0 equals -0.0, and NaN does not equal itself
    return leaf.tobytes() if isinstance(leaf, np.number | np.bool_) else UNPLANNED


def _moved(leaf: Any, storages: Mapping[Storage, Storage]) -> Any:
    """An Array like this one, in other memory."""
    if type(leaf) is not Array:
        return leaf
    moved = Array(storages.get(leaf.storage, leaf.storage), leaf.full_shape, leaf.dtype)
    moved.max_value = leaf.max_value
    if leaf.device_count is not None:
        moved.device_count = _moved(leaf.device_count, storages)
    return moved


class Plan:
    """It is not `usable` if the function needs real arrays: for a read-back, an image or a large upload."""

    def __init__(self, function: Callable[..., Any], arguments: Any, inputs: Iterable[Storage], device: Device) -> None:
        self.device, self.files, self.usable = device, Files(), False
        self.files.add(tuned.location())
        stand_ins = {storage: Placeholder(device, storage.nbytes) for storage in inputs}
        collector = context.Collector(files=self.files)
        try:
            with context.Block(collector=collector, device=device):
                result = function(*trees.map_leaves(lambda array: _moved(array, stand_ins), arguments))
        except RecordingError:
            return
        self._results, self._structure = trees.flatten(result)
        written = program.written_by(collector.commands)
        if any(isinstance(one, Image) for one in written) or not written.isdisjoint(stand_ins.values()):
            return
        if any(type(leaf) is not Array and _constant(leaf) is UNPLANNED for leaf in self._results):
            return
        self._inputs, self._made = list(stand_ins.values()), collector.made
        self._parts = program.parts_of(collector.commands)
        self._guesses = [(one, one.body.capacity) for one in collector.commands if isinstance(one, Scratch)]
        self._roomy_calls, self.usable = 0, True

    def run(self, inputs: Iterable[Storage], guards: Any) -> Any:
        def submit(part: program.Part) -> int:
            _held = self._allocate(part.scratch.body.made, guards) if part.scratch else None
            return encoder.issue(self.device, part.prepared(encoder.schedule))

        with self.device.lock:  # the placeholders are shared between threads
            storages = self._allocate(self._made, guards)
            for placeholder, storage in zip(self._inputs, inputs, strict=True):
                placeholder.point_at(storage)
                storages[placeholder] = storage
            program.run_parts(self.device, self._parts, submit)
            if self._guesses:
                self._count_roomy_calls()
        if self._structure is None:
            return _moved(self._results[0], storages)
        return trees.rebuild(self._structure, [_moved(leaf, storages) for leaf in self._results])

    def _allocate(self, placeholders: Iterable[Any], guards: Any) -> dict[Storage, Storage]:
        storages, device = {}, self.device
        for one in placeholders:
            storages[one] = storage = (
                guards.allocate(device, one.nbytes, one.label) if guards else device.pool.allocate(one.nbytes)
            )
            one.point_at(storage)
        return storages

    def _count_roomy_calls(self) -> None:
        roomy = any(one.body.capacity > _ROOMY * max(one.needed or 0, guess) for one, guess in self._guesses)
        self._roomy_calls = self._roomy_calls + 1 if roomy else 0

    def outdated(self) -> bool:
        return self.files.changed() or (self.usable and self._roomy_calls >= _ROOMY_CALLS)


class Plans:
    """One function's plans, by all that they depend on: see `call`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def __len__(self) -> int:
        return len(self._plans)

    def call(self, arguments: tuple[Any, ...], guards: Any) -> Any:
        """What `function(*arguments)` gives; or UNPLANNED, with nothing done, if no plan can serve this call."""
        leaves, structure = trees.flatten(arguments)
        if len(leaves) > _MAX_LEAVES:
            return UNPLANNED
        key: list[Any] = [structure, tuned.version()]
        inputs: dict[Storage, int] = {}  # numbered, so that the key shows which arguments share memory
        for leaf in leaves:
            if type(leaf) is Array:
                number = inputs.setdefault(leaf.storage, len(inputs))
                key.append((leaf.full_shape, leaf.dtype, leaf.max_value, number, leaf.storage.device))
                if (count := leaf.device_count) is not None:
                    key += "count", inputs.setdefault(count.storage, len(inputs)), count.max_value
            elif (constant := _constant(leaf)) is UNPLANNED:
                return UNPLANNED
            else:
                key += type(leaf), constant
        if not inputs:
            key.append(selection.device())

        whole_key = tuple(key)
        plan = self._plans.get(whole_key)
        if plan is None or plan.outdated():
            plan = Plan(self._function, arguments, inputs, selection.device_of(one.device for one in inputs))
            remember(self._plans, whole_key, plan, MAX_PLANS)
        if not plan.usable:
            return UNPLANNED
        try:
            return plan.run(inputs, guards)
        except Exception:
            self._plans.pop(whole_key, None)  # its scratch may have grown past what there is memory for
            raise
