"""The autotuner. It compiles and checks a few candidates at a time, and then times those in turn on a warm device."""

import datetime
import math
import numbers
import os
import sys
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from vkkit import pictures
from vkkit.errors import DeviceLostError, OutOfMemoryError
from vkkit.framework.space import Grid
from vkkit.framework.stage import Stage
from vkkit.tuning import grid, identity, store, timing
from vkkit.tuning.request import Request, require_positive, stage_keywords
from vkkit.tuning.results import Config, Result, axes_of, config_key, config_text
from vkkit.tuning.search import Search
from vkkit.tuning.sweep import Sweep, sweeps_in
from vkkit.tuning.workload import Candidate, Workload
from vkkit.version import __version__

# Candidates that are timed together all hold their memory. There are at most so many, of so many bytes, and they
# are gathered for at most so long.
MAX_CANDIDATES, MAX_SECONDS = 16, 3.0
MAX_BYTES = {"discrete": 2 << 30, "other": 512 << 20}
_LEADERS, _LEADING = 8, 1.1  # at most so many, within this factor of the best, are timed again
_FINAL_ROUNDS = 3  # times `samples`
_SEARCH_SHARE = 0.85  # of a time budget; the rest is for the leaders
_LISTED = 5000  # the largest grid that a sweep's header spells out


def _ignore(doing: str) -> None:
    pass


class Tuner:
    """Fills in `sweep` when run. Setting `stopped`, from any thread, ends that after the round in flight."""

    def __init__(self, request: Request, configs: list[Config], fixed: Mapping[str, Any] | None = None) -> None:
        self._request, self._configs, self.stopped = request, configs, False
        self.resumed = False  # whether `sweep` has taken over all that was measured before
        self._stored = sweeps_in(request.path) if request.path and request.path.exists() else []
        for sweep in self._stored:
            request.learn(sweep.identity, sweep.results)
        self._workload = Workload(request.stage, request.args, request.kwargs, hashing=True)
        request.stage.resolve(self._workload.call, fixed)  # a mistyped key is the call's fault, not a candidate's
        self._samples = request.samples or timing.default_samples(self._workload.device)
        self.sweep = Sweep(self._header())
        self.sweep.request, self.sweep.configs = request, configs
        self.total = min(len(self._configs), request.trials or len(self._configs))
        self._writer = store.Writer(request.path, self.sweep.records)
        self._numbers = {config_key(config): number for number, config in enumerate(self._configs)}
        self._report: Callable[[str], None] = _ignore

    def _header(self) -> store.Record:
        workload, stage, device = self._workload, self._request.stage, self._workload.device
        problem, code, inputs = stage.problem(workload.call), identity.code_hash(stage), workload.input_hash()
        machine = {
            "name": device.name,
            "driver": device.driver,
            "driver_version": device.limits["driverVersion"],
            "subgroup_size": device.subgroup_size,
            "software": device.software,
            "host_timed": device.host_timed,
        }
        return {
            "type": "sweep",
            "format": store.FORMAT,
            "run": uuid.uuid4().hex[:8],
            "identity": identity.digest(stage.name, machine, code, inputs, workload.expected),
            "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "vkkit": __version__,
            "stage": stage.name,
            "code": code,
            "checked": stage.checkable,
            "device": machine | {"copy_speed": _rounded(timing.copy_speed(device))},
            "problem": {
                "inputs": workload.description,
                "hash": inputs,
                "stage": problem.stage,
                "dtypes": problem.dtypes,
                "size_bits": problem.size_bits,
            },
            "axes": axes_of(self._configs),
            "size": len(self._configs),
            "grid": self._configs if len(self._configs) <= _LISTED else [],
        }

    def refuse_bad_values(self, besides: Mapping[str, Sequence[Any]]) -> None:
        """Raises for a value that is no setting of its key at all, which a sweep would only mark as failed."""
        stage, seen = self._request.stage, {(key, repr(value)) for key in besides for value in besides[key]}
        for config in self._configs:
            new = {key: value for key, value in config.items() if (key, repr(value)) not in seen}
            if not new:
                continue
            seen |= {(key, repr(value)) for key, value in new.items()}
            stage.resolve(self._workload.call, config)
            for key, value in new.items():
                grid.require_same_kind(stage, key, value)
            if any("." in key for key in new):  # only the nested stage can judge these, once it is called
                candidate = Candidate(self._workload, config, run=False)
                error, candidate.error = type(candidate.error), None
                if error in (TypeError, ValueError):
                    raise error(candidate.result.reason.removeprefix(f"{error.__name__}: "))

    def run(self, report: Callable[[str], None] = _ignore, further: bool = False) -> Sweep:
        """`report` hears what is being done, between candidates. With `further`, stored results cost no trials."""
        self._report, self._started = report, time.perf_counter()
        try:
            self._resume()
            if further:
                self.total = min(self.total + len(self.sweep.results), len(self._configs))
            self._explore()
            self._settle()
            if not self.stopped and _outcome(self.sweep) not in map(_outcome, self._stored[-1:]):
                self._writer.flush()  # nothing new was measured, but load_sweep should give this sweep
        finally:
            self._request.learn(self.sweep.identity, self.sweep.results)
            self._report = _ignore  # it refers back to this, and a cycle would hold the input on the device
        return self.sweep

    def _over(self, share: float = 1.0) -> bool:
        budget = self._request.budget or math.inf
        return self.stopped or (time.perf_counter() - self._started > share * budget and bool(self.sweep.results))

    def _resume(self) -> None:
        """Takes over the stored results whose configs still issue the very same work."""
        for config in self._configs:
            earlier = self._request.known.get((self.sweep.identity, config_key(config)), [])
            if not earlier:
                continue
            self._report(f"looking up {config_text(config)}")
            if self.stopped:
                return
            candidate = Candidate(self._workload, config, run=False)
            candidate.error = None  # its traceback is a cycle, which would hold the input on the device
            if found := _match(earlier, candidate.result):
                self._note(found)
        self.resumed = True

    def _explore(self) -> None:
        results = self.sweep.results
        unfinished = [one.config for one in results if one.status == "ok" and len(one.times) < self._samples]
        queue, search = deque(unfinished), None
        if self._request.budget or self.total < len(self._configs):
            search = Search(self._configs, self.sweep.axes, self._request.seed)
        else:
            done = {config_key(result.config) for result in results}
            queue += [config for config in self._configs if config_key(config) not in done]
        while not self._over(_SEARCH_SHARE):
            if search and not queue:
                seen = {self._numbers[config_key(result.config)]: result.median for result in self.sweep.results}
                queue += [self._configs[index] for index in search.suggest(seen)[: max(self.total - len(seen), 0)]]
            if not queue:
                break
            self._time(self._check_some(queue, _SEARCH_SHARE), self._samples)

    def _settle(self) -> None:
        """The fastest of many noisy times is partly luck, so the leaders are timed again, until one stays ahead."""
        while (ranking := self.sweep.ranking[:_LEADERS]) and not self._over():
            if len(ranking[0].times) >= _FINAL_ROUNDS * self._samples:
                break
            close = [one for one in ranking if one.median <= _LEADING * ranking[0].median or one in ranking[:3]]
            self._time(self._check_some(deque(one.config for one in close), 1.0), _FINAL_ROUNDS * self._samples)

    def _check_some(self, queue: deque[Config], share: float) -> dict[int, timing.Timer]:
        """Compiles and checks the next candidates. Those that pass are ready to be timed."""
        room = MAX_BYTES.get(self._workload.device.kind, MAX_BYTES["other"])
        passed: dict[int, Candidate] = {}
        noted = {config_key(result.config): result for result in self.sweep.results}
        closes = time.perf_counter() + MAX_SECONDS
        while queue and len(passed) < MAX_CANDIDATES and not self.stopped:
            self._report(f"checking {config_text(queue[0])}")
            candidate = Candidate(self._workload, queue[0])
            result, error, candidate.error = candidate.result, type(candidate.error), None
            if error is OutOfMemoryError and passed:
                break  # it may fit once the others have gone
            key = config_key(queue.popleft())
            if result.status != "ok" or key not in noted or noted[key].shaders != result.shaders:
                self._note(result)
                self._writer.flush()
            if error is DeviceLostError:
                raise DeviceLostError(f"The device was lost in {config_text(result.config)}. {result.reason}")
            if result.status == "ok":
                passed[self._numbers[key]] = candidate
                room -= candidate.footprint
            late = time.perf_counter() > closes and key not in noted  # the leaders should be timed together
            spent = time.perf_counter() - self._started > share * (self._request.budget or math.inf)
            if spent or ((late or room < 0) and len(passed) > 1):
                break
        return {number: candidate.timer() for number, candidate in passed.items()}

    def _time(self, timers: dict[int, timing.Timer], rounds: int) -> None:
        if not timers:
            return
        self._report(f"timing {len(timers)} configs")
        for samples, control in timing.clock(self._workload.device).rounds(list(timers.values()), rounds):
            times = [[number, _rounded(seconds)] for number, seconds in zip(timers, samples, strict=True)]
            self._add("round", control=_rounded(control), times=times)
            self._writer.flush()
            if self._over():
                break

    def _note(self, result: Result) -> None:
        self._add(
            "result",
            number=self._numbers[config_key(result.config)],
            config=result.config,
            defaults=_defaults(result),
            **{name: getattr(result, name) for name in ("shaders", "status", "reason", "items", "bytes")},
            times=list(result.times),
            controls=list(result.controls),
        )

    def _add(self, kind: str, **fields: Any) -> None:
        self.sweep.add({"type": kind, "run": self.sweep.records[0]["run"], **fields})


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _defaults(result: Result) -> Config:
    return {key: value for key, value in result.resolved.items() if key not in result.config and grid.storable(value)}


def _match(earlier: list[Result], new: Result) -> Result | None:
    """The latest result for the same work. A failure that may have been chance, such as no memory, is not one."""
    for old in reversed(earlier):
        if (old.shaders, _defaults(old)) == (new.shaders, _defaults(new)):
            lasting = old.status in ("ok", "wrong") or old.reason.startswith(DeviceLostError.__name__)
            if lasting or (not new.shaders and old.reason == new.reason):
                return old
    return None


def _outcome(sweep: Sweep) -> tuple[Any, ...]:
    results = {config_key(one.config): (one.status, one.shaders, one.times) for one in sweep.results}
    return sweep.identity, sweep.size, results


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def tune(
    stage: Stage,
    /,
    *args: Any,
    space: Grid | None = None,
    where: grid.Where | None = None,
    config: Mapping[str, Any] | None = None,
    store: str | os.PathLike[str] | None = None,
    budget: float | None = None,
    trials: int | None = None,
    samples: int | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    arguments: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Sweep:
    """Checks and times `stage(*args, **kwargs)` with each config of a grid.

    space: the values to try for each key. By default, each variant's own grid.
    where: a function of a config that says whether to try it. `config` holds other keys fixed.
    store: a file that takes samples as they arrive. Running again resumes from it.
    budget, trials: stop after so many seconds, or configs. A search, started from `seed`, then picks the configs.
    samples: for each config; 7 on a GPU. The leaders get four times as many.
    progress: whether to show a bar. By default, in a notebook or a terminal.
    arguments: the stage's keywords that are named like these.
    """
    if not isinstance(stage, Stage):
        raise TypeError(f"tune takes a stage, such as vkkit.sort or a function under @vkkit.stage; got {stage!r}.")
    own = {"space": space, "where": where, "store": store, "budget": budget, "trials": trials, "samples": samples}
    keywords = stage_keywords(stage, args, kwargs, arguments, **own, seed=seed, progress=progress)
    require_positive("budget, in seconds,", budget, numbers.Real)
    require_positive("trials", trials)
    require_positive("samples", samples)
    if not stage.checkable:
        warnings.warn(f"{stage.name} has no reference= or check=, so a wrong config could win.", stacklevel=2)
    path = None if store is None else Path(store).expanduser().resolve()
    request = Request(stage, args, keywords, where, path, budget, trials, samples, seed or 0)
    tuner = Tuner(request, grid.configs_of(stage, space, config, where), config)
    hidden = None if progress is None else not progress
    bar_type = pictures.NotebookBar if _in_notebook() else tqdm
    with bar_type(desc=stage.name, total=tuner.total, unit="config", leave=False, disable=hidden) as bar:

        def report(doing: str) -> None:
            bar.set_postfix_str(doing, refresh=False)
            bar.update(min(len(tuner.sweep.results), tuner.total) - bar.n)

        try:
            tuner.run(report)
        except (KeyboardInterrupt, DeviceLostError) as error:
            error.sweep = tuner.sweep  # type: ignore[union-attr]
            stored = f", and in {store}" if store else ""
            error.add_note(f"The results so far are in sys.last_value.sweep{stored}.")
            raise
    return tuner.sweep
