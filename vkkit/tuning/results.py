"""What was found out about one config, and the figures that follow from its samples."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Config = dict[str, Any]
STATUSES = ("ok", "wrong", "unsupported", "failed")
_NOISE_FLOOR = 0.01  # where a buffer lies in memory moves a time by about this much, however many samples there are


@dataclass(eq=False, repr=False)
class Result:
    """One config's outcome. Times are the device's seconds for one call, and NaN where there are no samples."""

    config: Config
    status: str
    reason: str = ""
    times: list[float] = field(default_factory=list)
    controls: list[float] = field(default_factory=list)  # the control's time in the round of each sample
    resolved: Config = field(default_factory=dict)  # the config with the stage's defaults filled in
    shaders: str = ""  # a hash of the shaders that it ran, and of how it ran them
    items: int = 0
    bytes: int = 0  # of its inputs and outputs: the least that it must move

    @property
    def median(self) -> float:
        return float(np.median(self.times)) if self.times else math.nan

    @property
    def quartiles(self) -> tuple[float, float]:
        low, high = np.percentile(self.times or [math.nan], [25, 75])
        return float(low), float(high)

    @property
    def spread(self) -> float:
        """The distance between the quartiles."""
        low, high = self.quartiles
        return high - low

    @property
    def interval(self) -> tuple[float, float]:
        """About 95% confidence for the median. It goes by the samples' ranks, so it holds for skewed times too."""
        reach = min(0.98 / math.sqrt(len(self.times) or 1), 0.5)
        low, high = np.quantile(self.times or [math.nan], [0.5 - reach, 0.5 + reach])
        return float(low), float(high)

    def ties_with(self, other: "Result") -> bool:
        """Whether the medians are within 1%, or their intervals overlap."""
        (low, high), (other_low, other_high) = self.interval, other.interval
        close = abs(self.median - other.median) <= _NOISE_FLOOR * min(self.median, other.median)
        return close or (low <= other_high and other_low <= high)

    def summary(self) -> str:
        if not self.times:
            return f"{self.status}: {self.reason}"
        low, high = map(duration, self.quartiles)
        spread = f"quartiles {low} to {high}, {len(self.times)} samples" if self.times[1:] else "1 sample"
        return f"{duration(self.median)} ({spread})"

    def __repr__(self) -> str:
        return f"<Result {self.config}: {self.summary()}>"


class Metric(NamedTuple):
    label: str
    value: Callable[[Result, float, float], float]  # of a result, a time in seconds and the copy speed


METRICS = {
    "time": Metric("time", lambda result, seconds, copy: seconds),
    "items/s": Metric("items a second", lambda result, seconds, copy: result.items / seconds),
    "GB/s": Metric("GB/s, input + output", lambda result, seconds, copy: result.bytes / seconds / 1e9),
    "copy": Metric("share of copy speed", lambda result, seconds, copy: result.bytes / seconds / copy),
}


def metric_value(metric: str, result: Result, copy_speed: float, seconds: float | None = None) -> float:
    """At the result's median time, unless another is given."""
    if metric not in METRICS:
        raise ValueError(f"metric is one of {', '.join(map(repr, METRICS))}; got {metric!r}.")
    seconds = result.median if seconds is None else seconds
    return METRICS[metric].value(result, seconds, copy_speed) if seconds > 0 or metric == "time" else math.nan


def time_unit(seconds: float) -> tuple[float, str]:
    return (1.0, "s") if seconds >= 0.9995 else (1e-3, "ms") if seconds >= 0.9995e-3 else (1e-6, "µs")


def duration(seconds: float) -> str:
    scale, unit = time_unit(seconds)
    return f"{seconds / scale:.3g} {unit}"


def number(value: float, _: Any = None) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def config_key(config: Mapping[str, Any]) -> str:
    return repr(sorted(config.items()))


def config_text(config: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in config.items()) or "the default config"


def axes_of(configs: Iterable[Config]) -> dict[str, list[Any]]:
    axes: dict[str, dict[Any, None]] = {}
    for config in configs:
        for key, value in config.items():
            axes.setdefault(key, {})[value] = None
    return {key: list(values) for key, values in axes.items()}


def device_label(name: str, software: bool, host_timed: bool = False) -> str:
    label = f"{name}, a software device" if software else name
    return f"{label}, timed by the host's clock" if host_timed else label
