"""Device timings that hold: warm clocks, repeats, interleaved rounds, and a control to show drift."""

import functools
import math
import random
import statistics
import time
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from vkkit.runtime import printing
from vkkit.runtime.array import Array
from vkkit.runtime.execute import context
from vkkit.runtime.execute.commands import Command, Copy, Timestamp
from vkkit.runtime.execute.program import Program
from vkkit.runtime.kernel import shader
from vkkit.runtime.operators import array, copy_in_shader, empty
from vkkit.runtime.vulkan import cooperative
from vkkit.runtime.vulkan.device import Device
from vkkit.tuning.results import default_samples

SAMPLE_SECONDS = 2e-3  # shorter work is repeated to fill this
_MAX_COMMANDS = 600  # in a sample; each takes the host some microseconds to encode
_WARMING_SECONDS = 25e-3  # a GPU raises its clock for long submissions, not for many short ones
_WARM_AT_LEAST, _WARM_AT_MOST = 0.6, 3.0  # seconds; a cold clock is steady too, at first
_STEADY = 0.01
_DRIFT = 0.03
_RETRIES = 2


class Timer:
    """Commands repeated between timestamps. `restores` run before each repeat, outside the timing."""

    def __init__(
        self,
        device: Device,
        commands: Sequence[Command],
        restores: Sequence[Command] = (),
        fill: float = SAMPLE_SECONDS,
    ) -> None:
        timed = [*restores, Timestamp(), *commands, Timestamp()]
        self._program, self.repeats = Program(device, timed), 1
        once = self.sample()
        if once < fill:
            self.repeats = max(min(math.ceil(fill / max(once, 1e-7)), _MAX_COMMANDS // max(len(commands), 1)), 1)
            repeated = timed * self.repeats if restores else [Timestamp(), *list(commands) * self.repeats, Timestamp()]
            # One run beforehand, so that the caches hold this work's data and not the last candidate's.
            self._program = Program(device, [*restores, *commands, *repeated])
            self.sample()  # the first run encodes

    def sample(self) -> float:
        """The seconds that one run takes."""
        with printing.muted(self._program.device):
            return float(np.diff(self._program.run())[::2].sum() / self.repeats)


class Clock:
    """Knows how long the control takes on a warm device."""

    def __init__(self, control: Timer, warm_up: Timer | None) -> None:
        self._control, self._warm_up = control, warm_up
        self._level = math.nan

    def warm(self) -> None:
        """Keeps the device busy until the control is back at its level, or has settled at another."""
        if self._warm_up is None or _within([self._control.sample(), self._level], _STEADY):
            return
        start, recent = time.perf_counter(), []
        while True:
            self._warm_up.sample()
            recent.append(self._control.sample())
            elapsed = time.perf_counter() - start
            if _within([*recent[-2:], self._level], _STEADY):
                return
            if elapsed > _WARM_AT_MOST or (elapsed > _WARM_AT_LEAST and _within(recent[-8:], _STEADY)):
                self._level = statistics.median(recent[-8:])
                return

    def rounds(
        self, timers: Sequence[Timer], count: int, starting: Callable[[int | None], None] = lambda index: None
    ) -> Iterator[tuple[list[float], float]]:
        """A sample of each timer, in a new order each time, and the control's time around them.

        A round in which the control drifted is made again. If that keeps happening, it stands, and the drift shows.
        `starting` hears the index of each timer before its sample, and None after the last.
        """
        self.warm()
        order, shuffle = list(range(len(timers))), random.Random(0).shuffle
        retries = _RETRIES if self._warm_up else 0
        while count:
            shuffle(order)
            before, samples = self._control.sample(), {}
            for index in order:
                starting(index)
                samples[index] = timers[index].sample()
            starting(None)
            after = self._control.sample()
            if retries and not _within([before, after, self._level], _DRIFT):
                retries -= 1
                self.warm()
                continue
            count -= 1
            yield [samples[index] for index in range(len(timers))], (before + after) / 2


def _within(times: Sequence[float], tolerance: float) -> bool:
    return bool(np.max(times) <= np.min(times) * (1 + tolerance))


@functools.cache
def clock(device: Device) -> Clock:
    groups, steps = (4, 512) if device.software else (1024, 8192)
    issued = context.Collector()
    with context.Block(device=device, guards=None, collector=issued):
        shader("tuning/control")(sink=empty(256 * groups), steps=steps, groups=groups)
    warm_up = None if device.software else Timer(device, issued.commands, fill=_WARMING_SECONDS)
    return Clock(Timer(device, issued.commands, fill=SAMPLE_SECONDS / 4), warm_up)


@functools.cache
def copy_speed(device: Device) -> float:
    """Bytes read and written in a second by a large copy: the driver's or a shader's, whichever is faster."""
    words = 1 << (26 if device.kind == "discrete" else 22 if device.software else 24)
    noise = np.random.default_rng(0).bit_generator.random_raw(words // 2)  # a GPU may compress anything simpler
    with context.Block(device=device, guards=None):
        source, target = array(np.asarray(noise).view(np.uint32)), empty(words, np.uint32)
        with context.Block(collector=(issued := context.Collector())):
            copy_in_shader(source, target)
    timers = [Timer(device, issued.commands), Timer(device, [Copy(source, target)])]
    samples = [times for times, _ in clock(device).rounds(timers, default_samples(device))]
    return float(2 * source.nbytes / np.median(samples, axis=0).min())


def peak_flops(device: Device, dtypes: Collection[str]) -> dict[str, float]:
    """Operations a second with no memory to wait for: in float32, and in each other way that such inputs allow."""
    kinds = ["float32"]
    if "float64" in dtypes and "shaderFloat64" in device.features:
        kinds.append("float64")
    if "float16" in dtypes and cooperative.fragments(device):
        kinds.append("float16 matrices")
    return {kind: _peak(device, kind) for kind in kinds}


def issue_arithmetic(kind: str, sink: Array, steps: int) -> int:
    """Keeps a thread busy for each float of `sink`, in whole workgroups. Returns the number of operations."""
    name, config, per_thread = "tuning/arithmetic", {"REAL": f"{kind}_t", "CHAINS": 32}, 2 * 32
    if kind == "float16 matrices":
        m, n, k = cooperative.fragments(sink.device)[0]
        name, config = "tuning/matrices", {"FRAGMENT_M": m, "FRAGMENT_N": n, "FRAGMENT_K": k, "CHAINS": 8}
        per_thread = 2 * 8 * m * n * k // sink.device.subgroup_size
    shader(name)(sink=sink, steps=steps, factor=1, term=1, threads=sink.size, config=config)
    return sink.size * steps * per_thread


@functools.cache
def _peak(device: Device, kind: str) -> float:
    groups, steps = (16, 64) if device.software else (8192, 256) if device.kind == "discrete" else (512, 256)
    with context.Block(device=device, guards=None, collector=(issued := context.Collector())):
        operations = issue_arithmetic(kind, empty(256 * groups), steps)
    rounds = clock(device).rounds([Timer(device, issued.commands)], default_samples(device))
    return operations / statistics.median(times[0] for times, _ in rounds)
