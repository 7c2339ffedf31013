"""The time of one call, and of several stages side by side over a range of sizes."""

import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vkkit import pictures
from vkkit.errors import Error
from vkkit.framework.stage import Stage, stage
from vkkit.runtime.execute import selection
from vkkit.runtime.execute.recording import Recording
from vkkit.runtime.kernel import Kernel
from vkkit.runtime.operators import array
from vkkit.tuning import baseline, timing
from vkkit.tuning.request import of_size, require_positive, sizes_of, stage_keywords
from vkkit.tuning.results import (
    Metric,
    Result,
    default_samples,
    device_label,
    duration,
    metric_value,
    number,
    require_metric,
)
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
    wall_clock: bool = False  # whether it is a baseline's, which does not run on the device

    def metric(self, name: Metric, seconds: float | None = None) -> float:
        """One of a sweep's metrics, such as "GB/s", at the median or at another time."""
        if self.times:
            require_metric(name, [self])
        return metric_value(name, self, self.copy_speed, seconds)

    @property
    def notes(self) -> list[str]:
        """What must be said wherever it is shown."""
        return ["wall clock"] * self.wall_clock + ["unchecked"] * (not self.checked)

    def __repr__(self) -> str:
        speed, share = self.metric("GB/s"), self.metric("copy")
        rates = f", {number(speed)} GB/s, {number(100 * share)}% of copy speed" if speed > 0 else ""
        rates = rates.rpartition(",")[0] if self.wall_clock else rates  # the copy was the device's
        if "FLOP/s" in self.amounts and (flops := self.metric("FLOP/s")) > 0:
            rates += f", {number(flops / 1e9)} GFLOP/s"
        where = (
            "the host's wall clock" if self.wall_clock else device_label(self.device, self.software, self.host_timed)
        )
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
    for times, control in timing.clock(device).rounds(timers, samples or _ROUNDS * default_samples(device)):
        for candidate, seconds in zip(passed, times, strict=True):
            candidate.result.times.append(seconds)
            candidate.result.controls.append(control)
    return [
        Measurement(
            **vars(replace(candidate.result, amounts=workload.amounts)),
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
            | {"clock": "wall" if one.wall_clock else "device", **{rate: one.metric(rate) for rate in one.amounts}}
            for name, series in self.results.items()
            for size, one in zip(self.sizes, series, strict=True)
        ]

    def figure(self, metric: Metric = "GB/s", ax: Any = None) -> Any:
        """A matplotlib Figure with bands between the quartiles, and the speed of a copy as the ceiling."""
        return pictures.scaling(self, metric, ax)

    def __repr__(self) -> str:
        lines = [f"Comparison on {device_label(self.device, self.software, self.host_timed)}"]
        for name, series in self.results.items():
            times = [duration(one.median) if one.times else one.status for one in series]
            notes = f" ({', '.join(series[0].notes)})" if series[0].notes else ""
            lines.append(f"{name}{notes}: {', '.join(map('{} for {:,}'.format, times, self.sizes))}")
            lines += [f"  {one.summary()}" for one in series if not one.times][:1]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return pictures.report_html(repr(self), self.figure())


def _foreign(entry: Any, candidate: Candidate) -> bool:
    """Whether it may be another library's: a plain function that cannot work on Arrays, or makes NumPy's of them."""
    error = candidate.take_error()
    plain = not isinstance(getattr(entry, "func", entry), tuple | Stage | Kernel | Recording)
    return plain and (candidate.gave_numpy or (candidate.result.status == "failed" and not issubclass(error, Error)))


def _with_baselines(
    row: list[Measurement], foreign: list[Any], args: Sequence[Any], kwargs: Mapping[str, Any], samples: int | None
) -> list[Measurement]:
    """Times the `foreign` entries by the wall clock. They count as doing as much work as the stages."""
    stages = next((one for one in row if one.amounts), None) or next((one for one in row if one.times), None)
    for one, entry in zip(row, foreign, strict=True):
        if entry and (times := baseline.wall_times(entry, args, kwargs, samples or _ROUNDS * default_samples(one))):
            one.status, one.reason, one.times, one.wall_clock = "ok", "", times, True
            one.controls, one.statistics = [], {}
            one.bytes, one.amounts = (stages.bytes, stages.amounts) if stages else (one.bytes, {})
    return row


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

    A NumPy or PyTorch function is a baseline: it gets arrays of its own kind, and is timed by the wall clock.
    With `sizes`, the input is a function that makes the arguments for a size, or arrays whose first rows are used.
    """
    if not isinstance(entries, Mapping) or not entries:
        raise TypeError(f"compare takes a dict of names and stages, such as {{'stock': vkkit.scan}}; got {entries!r}.")
    require_positive("samples", samples)
    made = len(args) == 1 and inspect.isfunction(args[0])
    wanted = [None] if sizes is None and not made else sizes_of([] if sizes is None else sizes)
    own = {"arguments": arguments, "sizes": sizes, "samples": samples}
    used, rows = [], []
    for size in wanted:
        given = args if size is None else of_size(args, size)
        prepared = [_candidate(entry, given, kwargs, **own) for entry in entries.values()]
        used.append(prepared[0][0].items if size is None else int(size))
        row = _measured(prepared, samples)
        foreign = [_foreign(entry, one) and entry for entry, (_, one) in zip(entries.values(), prepared, strict=True)]
        del prepared  # before the next size takes its memory
        rows.append(_with_baselines(row, foreign, given, kwargs | dict(arguments or {}), samples))
    return Comparison(used, {name: [row[index] for row in rows] for index, name in enumerate(entries)})
