"""The time of one call, and of several stages side by side over a range of sizes."""

import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkkit import pictures
from vkkit.framework.stage import Stage, stage
from vkkit.runtime.execute import selection
from vkkit.runtime.execute.recording import Recording
from vkkit.runtime.operators import array
from vkkit.tuning import timing
from vkkit.tuning.request import require_positive, stage_keywords
from vkkit.tuning.results import Result, device_label, duration, metric_value, number
from vkkit.tuning.workload import Candidate, Workload

_ROUNDS = 3  # times the samples that a sweep takes of a config


@dataclass(eq=False, repr=False)
class Measurement(Result):
    call: str = ""
    device: str = ""
    software: bool = False
    checked: bool = False
    copy_speed: float = 0.0  # the device's, in bytes read and written a second
    host_timed: bool = False

    def metric(self, name: str, seconds: float | None = None) -> float:
        """The "time", "items/s", "GB/s" or share of "copy" speed, at the median or at another time."""
        return metric_value(name, self, self.copy_speed, seconds)

    def __repr__(self) -> str:
        speed, share = self.metric("GB/s"), self.metric("copy")
        rates = f", {number(speed)} GB/s, {number(100 * share)}% of copy speed" if speed > 0 else ""
        where = device_label(self.device, self.software, self.host_timed)
        return f"{self.call} on {where}\n{self.summary()}{rates}{'' if self.checked else ', unchecked'}"


def _as_stage(work: Any, config: Any) -> Stage:
    """Anything that issues work, as a stage with no reference, which always passes on this config."""
    function, fixed = work.run if isinstance(work, Recording) else work, {} if config is None else {"config": config}
    if not callable(function):
        raise TypeError(f"Only a stage, a kernel, a recording or a function can be timed; got {work!r}.")

    def call(*args: Any, config: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs, **fixed)

    def prepare(given: dict[str, Any]) -> None:
        given["args"] = tuple(array(one) if isinstance(one, np.ndarray) else one for one in given["args"])

    call.__name__ = getattr(work, "name", None) or getattr(work, "__name__", type(work).__name__.lower())
    return stage(prepare=prepare)(call)


def _candidate(entry: Any, args: Sequence[Any], kwargs: Mapping[str, Any], **own: Any) -> tuple[Workload, Candidate]:
    work, config = entry if isinstance(entry, tuple) else (entry, None)
    if isinstance(work, functools.partial):
        args, kwargs = (*work.args, *args), work.keywords | dict(kwargs)
        work, config = work.func, kwargs.pop("config", config)
    if not isinstance(work, Stage):
        work, config = _as_stage(work, config), None
    workload = Workload(work, args, stage_keywords(work, args, kwargs, **own))
    return workload, Candidate(workload, config)


def _measured(entries: Sequence[tuple[Workload, Candidate]], samples: int | None) -> list[Measurement]:
    """Times those that passed, in turn."""
    device = selection.device_of(workload.device for workload, _ in entries)
    speed = timing.copy_speed(device)
    passed = [candidate for _, candidate in entries if not candidate.error]
    timers = [candidate.timer() for candidate in passed]
    for times, control in timing.clock(device).rounds(timers, samples or _ROUNDS * timing.default_samples(device)):
        for candidate, seconds in zip(passed, times, strict=True):
            candidate.result.times.append(seconds)
            candidate.result.controls.append(control)
    return [
        Measurement(
            **vars(candidate.result),
            call=f"{workload.stage.name}({workload.description})",
            device=device.name,
            software=device.software,
            checked=workload.stage.checkable,
            copy_speed=speed,
            host_timed=device.host_timed,
        )
        for workload, candidate in entries
    ]


def measure(
    work: Any,
    /,
    *args: Any,
    config: Mapping[str, Any] | None = None,
    samples: int | None = None,
    arguments: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Measurement:
    """The device's time for `work(*args, **kwargs)`: a stage, a kernel, a recording, or a function that calls them.

    A stage is checked first, and a wrong result raises AssertionError.
    """
    require_positive("samples", samples)
    workload, candidate = _candidate((work, config), args, kwargs, arguments=arguments, samples=samples)
    if candidate.error:
        raise candidate.error
    return _measured([(workload, candidate)], samples)[0]


class Comparison:
    """`results[name]` has a Measurement for each of `sizes`. One that is not ok has a reason and no times."""

    def __init__(self, sizes: list[int], results: dict[str, list[Measurement]]) -> None:
        self.sizes, self.results = sizes, results
        first = next(iter(results.values()))[0]
        self.device, self.software, self.copy_speed = first.device, first.software, first.copy_speed
        self.host_timed = first.host_timed

    def table(self) -> list[dict[str, Any]]:
        """A row for each name and size, for `pandas.DataFrame`. Times are in seconds."""
        return [
            {"name": name, "size": size, "status": one.status, "median": one.median, "spread": one.spread}
            | {"gb_per_s": one.metric("GB/s"), "copy_share": one.metric("copy"), "reason": one.reason}
            for name, series in self.results.items()
            for size, one in zip(self.sizes, series, strict=True)
        ]

    def figure(self, metric: str = "GB/s") -> Any:
        """A matplotlib Figure with bands between the quartiles, and the speed of a copy as the ceiling."""
        return pictures.scaling(self, metric)

    def __repr__(self) -> str:
        lines = [f"Comparison on {device_label(self.device, self.software, self.host_timed)}"]
        for name, series in self.results.items():
            times = [duration(one.median) if one.times else one.status for one in series]
            unchecked = "" if series[0].checked else " (unchecked)"
            lines.append(f"{name}{unchecked}: {', '.join(map('{} for {:,}'.format, times, self.sizes))}")
            lines += [f"  {one.summary()}" for one in series if not one.times][:1]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return pictures.report_html(repr(self), self.figure())


def _of_size(args: Sequence[Any], size: int) -> tuple[Any, ...]:
    if len(args) == 1 and callable(args[0]):
        made = args[0](size)
        return made if type(made) is tuple else (made,)
    rows = [len(one) if isinstance(one, list | range) or getattr(one, "ndim", None) else 0 for one in args]
    if size > max(rows, default=0):
        raise ValueError(f"No argument is an array of {size:,} rows or more. Give one, or a function of the size.")
    return tuple(np.asarray(one)[:size] if n == max(rows) else one for one, n in zip(args, rows, strict=True))


def compare(
    entries: Mapping[str, Any],
    /,
    *args: Any,
    sizes: Iterable[int] | None = None,
    samples: int | None = None,
    arguments: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Comparison:
    """Checks and times several stages in turn, on the same input. An entry may also be `(stage, config)`.

    With `sizes`, the input is a function that makes the arguments for a size, or arrays whose first rows are used.
    """
    if not isinstance(entries, Mapping) or not entries:
        raise TypeError(f"compare takes a dict of names and stages, such as {{'stock': vkkit.scan}}; got {entries!r}.")
    require_positive("samples", samples)
    wanted = [None] if sizes is None else list(sizes)
    if not wanted or (sizes is None and len(args) == 1 and inspect.isfunction(args[0])):
        raise ValueError("compare needs at least one size, as in sizes=[2**16, 2**20].")
    for size in wanted:
        require_positive("A size", size)
    own = {"arguments": arguments, "sizes": sizes, "samples": samples}
    used, rows = [], []
    for size in wanted:
        given = args if size is None else _of_size(args, size)
        prepared = [_candidate(entry, given, kwargs, **own) for entry in entries.values()]
        used.append(prepared[0][0].items if size is None else int(size))
        rows.append(_measured(prepared, samples))
        del prepared  # before the next size takes its memory
    return Comparison(used, {name: [row[index] for row in rows] for index, name in enumerate(entries)})
