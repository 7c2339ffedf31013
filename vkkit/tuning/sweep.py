"""A sweep's results, whether they are still arriving or come from a file. Nothing here needs Vulkan."""

from __future__ import annotations

import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vkkit import pictures
from vkkit.errors import Error
from vkkit.framework.space import with_tuples
from vkkit.tuning import export, store
from vkkit.tuning.results import STATUSES, Config, Metric, Result, config_key, config_text, device_label, metrics_of

if TYPE_CHECKING:
    from vkkit.framework.tuned import Tuned
    from vkkit.tuning.request import Request

DRIFT_WARNING = 0.05


class Sweep:
    """What `tune` found. It is built from the same records that its file holds."""

    def __init__(self, header: store.Record) -> None:
        self.records = [header]
        self.stage, self.identity = str(header["stage"]), str(header["identity"])
        device, self.problem = header["device"], dict(header["problem"])
        self.device, self.driver, self.software = str(device["name"]), str(device["driver"]), bool(device["software"])
        self.host_timed = bool(device.get("host_timed"))
        self.copy_speed = float(device["copy_speed"])  # bytes read and written in a second
        self.peak_flops = {str(kind): float(peak) for kind, peak in dict(device.get("peak_flops", {})).items()}
        self.environment = dict(header.get("environment", {}))
        self.amounts = {str(name): float(amount) for name, amount in dict(self.problem.get("amounts", {})).items()}
        self.problem_size = int(header["problem_size"]) if "problem_size" in header else None  # in a sweep over sizes
        self.inputs, self.checked = str(self.problem["inputs"]), bool(header["checked"])
        self.axes = {str(name): [*map(with_tuples, values)] for name, values in dict(header["axes"]).items()}
        self.size = int(header["size"])  # how many configs the grid has
        self.grid: list[Config] = [with_tuples(dict(config)) for config in header["grid"]]  # empty if it is very large
        self.request: Request | None = None  # the stage and its input, unless this was loaded from a file
        self.configs = self.grid  # with a request, all of them, however many
        self.numbered: dict[int, Result] = {}  # by their places in the grid, with those that await their samples
        self._common: dict[int, dict[str, list[float]]] = {}  # the samples of a config that all cards time, by card

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what a file would: not the stage or its input."""
        return _from_records, (list(self.records),)

    def add(self, record: store.Record) -> bool:
        """False if some of its samples belong to no result, as in a file that has lost a line."""
        self.records.append(record)
        if record["type"] == "result":
            if record["status"] not in STATUSES:
                raise ValueError(f"no status is called {record['status']!r}")
            self.numbered[int(record["number"])] = Result(
                with_tuples(dict(record["config"])),
                record["status"],
                str(record["reason"]),
                [*map(_seconds, record["times"])],
                [*map(_seconds, record["controls"])],
                with_tuples(record["config"] | record["defaults"]),
                str(record["shaders"]),
                int(record["items"]),
                int(record["bytes"]),
                self.amounts,
                {str(name): float(count) for name, count in dict(record.get("statistics", {})).items()},
                str(record.get("card", "")),
                bool(record.get("fatal")),
                _seconds(record["timeout"]) if "timeout" in record else None,
            )
        elif record["type"] == "round":
            if "common" in record:
                number, seconds = record["common"]
                self._common.setdefault(number, {}).setdefault(str(record["card"]), []).append(_seconds(seconds))
            for number, seconds in record["times"]:
                if result := self.numbered.get(number):
                    result.controls.append(_seconds(record["control"]))
                    result.times.append(_seconds(seconds))
            return all(number in self.numbered for number, _ in record["times"])
        return True

    @property
    def results(self) -> list[Result]:
        """In the order in which they were tried."""
        return [result for result in list(self.numbered.values()) if result.times or result.status != "ok"]

    @property
    def pending(self) -> list[Config]:
        """The configs of the grid that have no result."""
        done = {config_key(result.config) for result in self.results}
        return [config for config in self.grid if config_key(config) not in done]

    @property
    def ranking(self) -> list[Result]:
        """The results that are ok, fastest first."""
        return sorted((result for result in self.results if result.status == "ok"), key=lambda result: result.median)

    @property
    def best(self) -> Config:
        """The fastest config that gave the right answer."""
        if ranking := self.ranking:
            return dict(ranking[0].config)
        first = "".join(f" With {config_text(one.config)} it is {one.summary()}" for one in self.results[:1])
        raise Error(f"No config of {self.stage} is ok, so there is no best.{first}")

    @property
    def ties(self) -> list[Result]:
        """The winner, then the results that noise cannot tell from it."""
        ranking = self.ranking
        return [result for result in ranking if result.ties_with(ranking[0])]

    @property
    def drift(self) -> float:
        """How far the control's time moved between rounds (5th to 95th percentile), as a share of its median."""
        controls = [control for result in self.results for control in result.controls]
        low, middle, high = np.percentile(controls or [0], [5, 50, 95])
        return float((high - low) / middle) if middle else 0.0

    @property
    def metrics(self) -> list[str]:
        """The names that `heatmap` takes."""
        return metrics_of(self.results)

    @property
    def cards(self) -> dict[str, float]:
        """If several devices shared the grid: the time that each took for one config, over the fastest one's."""
        samples = max(list(self._common.values()), key=len, default={})
        medians = {card: float(np.median(times)) for card, times in list(samples.items()) if any(times)}
        return {card: median / (min(medians.values()) or 1) for card, median in medians.items()}

    @property
    def title(self) -> str:
        return f"{self.stage}({self.inputs}) on {device_label(self.device, self.software, self.host_timed)}"

    def summary(self) -> list[str]:
        statuses = [result.status for result in self.results]
        counts = [f"{statuses.count(status):,} {status}" for status in STATUSES if status in statuses]
        if self.size > len(statuses):
            counts.append(f"{self.size - len(statuses):,} pending")
        lines = [self.title, f"{self.size:,} configs: {', '.join(counts)}. Control drift {self.drift:.1%}."]
        if ties := self.ties:
            tied = f"; {len(ties) - 1} more within noise" if len(ties) > 1 else ""
            lines.append(f"Best: {config_text(ties[0].config)} at {ties[0].summary()}{tied}.")
        if self.drift > DRIFT_WARNING:
            lines.append("The device's speed varied during the sweep. Do not trust differences under the drift.")
        if len(cards := self.cards) > 1:
            lines.append(
                f"{len(cards)} devices shared the grid, and differ by {max(cards.values()) - 1:.1%} on a common "
                "config. The leaders were timed again on one."
            )
        if not self.checked:
            lines.append("Results were not checked: the stage has no reference.")
        return lines

    def __repr__(self) -> str:
        return "Sweep of " + "\n".join(self.summary())

    def _repr_html_(self) -> str:
        return pictures.sweep_html(self)

    def heatmap(
        self,
        x: str | None = None,
        y: str | None = None,
        metric: Metric = "time",
        fixed: Mapping[str, Any] | None = None,
        ax: Any = None,
        **more: Any,
    ) -> Any:
        """A matplotlib Figure over two axes. Each cell shows its fastest result over the axes that are not fixed.

        `metric` is one of `metrics`, or a function of a result. Fix an axis by keyword, or in the dict `fixed`.
        With `ax`, it is drawn on those axes.
        """
        if ax in self.axes.get("ax", ()):  # an axis of that name is being fixed
            more, ax = more | {"ax": ax}, None
        return pictures.heatmap(pictures.Cells(self, x, y, {**(fixed or {}), **more}), metric, ax)

    def roofline(self, *others: Sweep, ax: Any = None) -> Any:
        """A matplotlib Figure of FLOP/s against FLOP for each byte, under the ceilings measured on this device."""
        return pictures.roofline([self, *others], ax)

    def explore(self, *others: Sweep) -> Any:
        """A widget to look through this sweep and others, and to run more of it."""
        return pictures.Explorer(self, *others)

    def compare(self, *others: Sweep, ax: Any = None) -> Any:
        """A matplotlib Figure of the configs that sweeps have in common, each as a multiple of its sweep's best."""
        return pictures.portability([self, *others], ax)

    def apply(self) -> Tuned:
        """Makes the winner the default for this device, these types and this power of two of the size."""
        from vkkit.framework import tuned  # only now is Vulkan needed
        from vkkit.runtime.execute import selection

        if all(device.name != self.device for device in selection.devices()):
            raise ValueError(
                f"This sweep was timed on {self.device}, which is not among the devices here. "
                "Tune here, or try its winner with config=sweep.best."
            )
        config = self.best | self.ranking[0].resolved
        tuned.update({tuned.Problem(*self.tuned_for): config})
        return tuned.Tuned(*self.tuned_for, config)

    @property
    def tuned_for(self) -> tuple[str, str, tuple[str, ...], int]:
        """The device, stage, types and size that `apply` stores its winner under."""
        problem = self.problem
        return self.device, problem.get("stage", self.stage), tuple(problem["dtypes"]), problem["size_bits"]

    def table(self) -> list[dict[str, Any]]:
        """A row for each result, for `pandas.DataFrame`. Times are in seconds."""
        return export.table(self.results, self.ties, self.axes, self.device, self.copy_speed)

    def to_t4(self, path: str | os.PathLike[str] | None = None) -> dict[str, Any]:
        """The results in the T4 format that autotuners share. With a path, it is written there too."""
        about = ("stage", "inputs", "checked", "device", "driver", "software", "environment")
        results = export.t4(self.results, {name: getattr(self, name) for name in about})
        if path is not None:
            Path(path).expanduser().write_text(json.dumps(results, indent=1, allow_nan=False), "utf-8")
        return results

    def save(self, path: str | os.PathLike[str]) -> None:
        """Adds it to a sweep file."""
        file = Path(path).expanduser()
        if file.exists():
            store.read(file)  # refuses a file of any other kind
        store.append(file, self.records)


class SizeSweep:
    """What `tune(..., sizes=...)` found: `sweeps`, smallest first. `[size]` gives one of them."""

    def __init__(self, sweeps: Iterable[Sweep]) -> None:
        self._by_size = dict(sorted({sweep.problem_size or 0: sweep for sweep in sweeps}.items()))
        self.sizes, self.sweeps = list(self._by_size), list(self._by_size.values())

    def __getitem__(self, size: int) -> Sweep:
        if size not in self._by_size:
            raise KeyError(f"There is no sweep of size {size!r}. The sizes are {self.sizes}.")
        return self._by_size[size]

    def __iter__(self) -> Iterator[Sweep]:
        return iter(self.sweeps)

    def __len__(self) -> int:
        return len(self.sweeps)

    @property
    def best(self) -> dict[int, Config]:
        """The winner at each size that has one."""
        return {size: sweep.best for size, sweep in self._by_size.items() if sweep.ranking}

    def apply(self) -> list[Tuned]:
        """Makes each size's winner the default for its power of two. Of two sizes in one, the larger's stands."""
        won = [sweep for sweep in self.sweeps if sweep.ranking] or self.sweeps[:1]  # which then says why it has none
        kept = {sweep.tuned_for: sweep for sweep in won}
        for sweep in won:
            if sweep.best != (larger := kept[sweep.tuned_for]).best:
                sizes = f"{sweep.problem_size:,} and {larger.problem_size:,}"
                warnings.warn(f"The sizes {sizes} share a power of two, so both get the latter's winner.", stacklevel=2)
        return [sweep.apply() for sweep in kept.values()]

    def figure(self, ax: Any = None) -> Any:
        """A matplotlib Figure of which config wins where, and how far behind it is elsewhere."""
        return pictures.winners(self, ax)

    def roofline(self, ax: Any = None) -> Any:
        """All the sizes on one roofline."""
        return pictures.roofline(self.sweeps, ax)

    def explore(self) -> Any:
        return pictures.Explorer(*self.sweeps)

    def table(self) -> list[dict[str, Any]]:
        """A row for each size and config, for `pandas.DataFrame`."""
        return [{"problem_size": size} | row for size, sweep in self._by_size.items() for row in sweep.table()]

    def save(self, path: str | os.PathLike[str]) -> None:
        for sweep in self.sweeps:
            sweep.save(path)

    def __repr__(self) -> str:
        first = self.sweeps[0]
        lines = [f"Sweeps of {first.stage} on {device_label(first.device, first.software, first.host_timed)}"]
        for size, sweep in self._by_size.items():
            best = [f"{config_text(one.config)} at {one.summary()}" for one in sweep.ranking[:1]]
            lines.append(f"{size:,}: {''.join(best) or 'no config is ok'}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return pictures.report_html(repr(self), self.figure() if self.best else None)


def _from_records(records: list[store.Record]) -> Sweep:
    sweep = Sweep(records[0])
    for record in records[1:]:
        sweep.add(record)
    return sweep


def _seconds(value: Any) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{value} is not a time")
    return float(value)


def sweeps_in(path: Path) -> list[Sweep]:
    """Oldest first."""
    sweeps: dict[str, Sweep] = {}
    orphans: list[int] = []
    for number, record in store.read(path):
        try:
            if record["type"] == "sweep":
                sweeps.pop(record["run"], None)  # a sweep that was saved twice counts as of the second time
                sweeps[record["run"]] = Sweep(record)
            elif record["type"] in ("result", "round"):
                sweep = sweeps.get(record["run"])
                if not (sweep and sweep.add(record)):
                    orphans.append(number)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{path}, line {number}, is damaged ({error!r}). Mend or delete that line.") from error
    if orphans:
        warnings.warn(f"{path}, line {orphans[0]}, builds on a line that is missing, and was left out.", stacklevel=1)
    return list(sweeps.values())


def load_sweep(path: str | os.PathLike[str], index: int = -1, sizes: bool = False) -> Any:
    """The latest sweep in a file, or with `index` an earlier one. It needs no Vulkan.

    With `sizes`, the sweep over sizes that it is part of: the latest at each, for its stage, types and device.
    """
    sweeps = sweeps_in(Path(path).expanduser())
    if not -len(sweeps) <= index < len(sweeps):
        raise ValueError(f"{path} holds {len(sweeps)} sweeps, so there is none at index {index}.")
    if not sizes:
        return sweeps[index]
    if sweeps[index].problem_size is None:
        raise ValueError(f"The sweep at index {index} of {path} was not made with sizes=.")
    alike = [one for one in sweeps[: index % len(sweeps) + 1] if one.tuned_for[:3] == sweeps[index].tuned_for[:3]]
    return SizeSweep(one for one in alike if one.problem_size is not None)
