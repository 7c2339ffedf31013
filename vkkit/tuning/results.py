"""What was found out about one config, and the figures that follow from its samples."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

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
    amounts: dict[str, float] = field(default_factory=dict)  # of work in a call, for each of the stage's own metrics
    statistics: dict[str, float] = field(default_factory=dict)  # the most that any of its shaders takes
    card: str = ""  # which of a cluster's devices timed it
    fatal: bool = False  # whether it hung, crashed or lost the device, and so is not run again
    timeout: float | None = None  # the seconds that it ran past, if it hung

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


Metric = str | Callable[[Result], float]
STATISTICS = ("registers", "shared memory")
_RATES: dict[str, Callable[[Result, float], float]] = {  # the amount in a call, given a result and the copy speed
    "items/s": lambda result, copy: result.items,
    "GB/s": lambda result, copy: result.bytes / 1e9,
    "copy": lambda result, copy: result.bytes / copy,
}


def metrics_of(results: Iterable[Result]) -> list[str]:
    """The names of the metrics that some of these results have."""
    return list(
        dict.fromkeys(["time", *_RATES, *(name for one in results for name in (*one.amounts, *one.statistics))])
    )


def require_metric(metric: Metric, results: Iterable[Result]) -> None:
    if not (callable(metric) or metric in (known := metrics_of(results))):
        hints = {"FLOP/s": " Count them with @vkkit.stage(flops=...).", "registers": " This driver does not tell them."}
        names = ", ".join(map(repr, known))
        raise ValueError(f"metric is a function of a result, or one of {names}; got {metric!r}.{hints.get(metric, '')}")


def metric_value(metric: Metric, result: Result, copy_speed: float, seconds: float | None = None) -> float:
    """At the result's median time, unless another is given. NaN for a result that has no times, or lacks the metric."""
    if callable(metric):
        return (
            float(metric(result if seconds is None else replace(result, times=[seconds]))) if result.times else math.nan
        )
    seconds = result.median if seconds is None else seconds
    if metric == "time":
        return seconds
    if metric in result.amounts or metric in _RATES:
        amount = result.amounts[metric] if metric in result.amounts else _RATES[metric](result, copy_speed)
        return amount / seconds if seconds > 0 else math.nan
    return result.statistics.get(metric, math.nan) if result.times else math.nan


def default_samples(device: Any) -> int:
    return 5 if device.software else 7


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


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
