"""`tune`: the user's call, its checks, and its progress bar."""

import contextlib
import dataclasses
import itertools
import numbers
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from vkkit import pictures
from vkkit.framework import trees
from vkkit.framework.space import Grid
from vkkit.framework.stage import Stage
from vkkit.runtime.execute import selection, stream
from vkkit.tuning import grid
from vkkit.tuning.request import Request, makes_arguments, of_size, require_positive, sizes_of, stage_keywords
from vkkit.tuning.results import Config
from vkkit.tuning.sweep import SizeSweep, Sweep
from vkkit.tuning.tuner import Tuner
from vkkit.tuning.workers import Here, Link, Worker, address_of


def job_of(request: Request) -> bytes:
    """What a worker process needs."""
    from vkkit.framework import pickling  # slow to import, and seldom needed

    try:
        return pickling.dumps((request.stage, request.args, request.kwargs))
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
        raise TypeError(
            f"{request.stage.name} cannot be sent to a worker process: {error}. Its arguments travel with it, and so "
            "does every variable that its function, reference or check uses."
        ) from error


@contextlib.contextmanager
def links_for(request: Request) -> Iterator[Sequence[Link]]:
    """No worker process outlives the block."""
    stream.before_readback("Timing or checking a stage", "Do it outside the block.")
    links: Sequence[Link]
    if request.cluster:
        links = request.cluster(request)
    elif request.timeout:
        arrays = trees.leaves((request.args, request.kwargs), trees.ON_DEVICE)
        device = selection.device_of(array.device for array in arrays)
        links = [Worker(job_of(request), address_of(device), request.timeout)]
        device.pool.trim()  # the worker cannot use memory that this process keeps in reserve
    else:
        links = [Here(request.stage, request.args, request.kwargs)]
    try:
        yield links
    finally:
        for link in links:
            link.close()


def requests_of(
    stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any], arguments: Mapping[str, Any] | None, **own: Any
) -> tuple[Iterator[Request], list[Config]]:
    """A request for each size, made when it is wanted; and the grid. `own` has the other keywords of `tune`."""
    if not isinstance(stage, Stage):
        raise TypeError(f"tune takes a stage, such as vkkit.sort or a function under @vkkit.stage; got {stage!r}.")
    fixed, kwargs = own.pop("config"), dict(kwargs)
    for name in {"timeout", "sizes"} & {*list(stage.__signature__.parameters)[len(args) :]} - {*(arguments or ())}:
        if own[name] is not None:  # before the tuner had these keywords, they went to the stage
            kwargs[name], own[name] = own[name], None
    keywords = stage_keywords(stage, args, kwargs, arguments, **own)
    require_positive("budget, in seconds,", own["budget"], numbers.Real)
    require_positive("timeout, in seconds,", own["timeout"], numbers.Real)
    require_positive("trials", own["trials"])
    require_positive("samples", own["samples"])
    sizes = [None] if own["sizes"] is None else sorted(set(sizes_of(own["sizes"])))
    if sizes[-1] and not makes_arguments(args):
        of_size(args, sizes[-1])  # refuses one that is too large, before the smaller ones are swept
    if not stage.checkable:
        warnings.warn(f"{stage.name} has no reference= or check=, so a wrong config could win.", stacklevel=3)
    path = None if own["store"] is None else Path(own["store"]).expanduser().resolve()
    request = Request(stage, args, keywords, own["where"], path, own["budget"], own["trials"], own["samples"])
    request.seed, request.fixed, request.sweeps = own["seed"] or 0, fixed, len(sizes)
    request.timeout = own["timeout"] and float(min(own["timeout"], 1e6))  # no system waits for ever
    each = (request if n is None else dataclasses.replace(request, args=of_size(args, n), size=n) for n in sizes)
    first, space = next(each), own["space"]
    if space is None and (axes := stage.grid_for(first.args, first.kwargs)) and isinstance(fixed, Mapping | None):
        space = {key: values for key, values in axes.items() if key not in (fixed or {})}
    return itertools.chain([first], each), grid.configs_of(stage, space, fixed, own["where"])


@contextlib.contextmanager
def progress_bar(name: str, total: int, progress: bool | None) -> Iterator[Callable[[Iterable[Tuner], str], None]]:
    """Gives a function that shows how far some tuners are, and what they are doing."""
    in_notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    hidden = None if progress is None else not progress
    bar_type = pictures.NotebookBar if in_notebook else tqdm
    with bar_type(desc=name, total=total, unit="config", miniters=0, leave=False, disable=hidden) as bar:

        def show(tuners: Iterable[Tuner], doing: str) -> None:
            bar.set_postfix_str(doing, refresh=False)
            bar.update(sum(min(len(tuner.sweep.results), tuner.total) for tuner in tuners) - bar.n)

        yield show


def keep_results(error: BaseException, name: str, results: Any, path: Path | None) -> None:
    setattr(error, name, results)
    error.add_note(f"The results so far are in sys.last_value.{name}{f', and in {path}' if path else ''}.")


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
    timeout: float | None = None,
    sizes: Iterable[int] | None = None,
    progress: bool | None = None,
    arguments: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Checks and times `stage(*args, **kwargs)` with each config of a grid. Returns the sweep.

    space: the values to try for each key. By default, each variant's own grid.
    where: a function of a config that says whether to try it. `config` holds other keys fixed.
    store: a file that takes samples as they arrive. Running again resumes from it.
    budget, trials: stop after so many seconds, or configs. A search, started from `seed`, then picks the configs.
    samples: for each config; 7 on a GPU. The leaders get four times as many.
    timeout: runs the configs in a worker process. One that crashes that, or takes more seconds than this to compile,
        run or check, is `failed`, and the sweep goes on.
    sizes: makes a sweep for each, and returns them together. The input is then a function that makes the arguments
        for a size, or arrays whose first rows are used.
    progress: whether to show a bar. By default, in a notebook or a terminal.
    arguments: the stage's keywords that are named like these.
    """
    own: dict[str, Any] = {"space": space, "where": where, "config": config, "store": store, "budget": budget}
    own |= {"trials": trials, "samples": samples, "seed": seed, "timeout": timeout, "sizes": sizes}
    requests, configs = requests_of(stage, args, kwargs, arguments, **own, progress=progress)
    sweeps: list[Sweep] = []
    try:
        for request in requests:
            name = stage.name if request.size is None else f"{stage.name}, size {request.size:,}"
            total = min(len(configs), trials or len(configs))
            with links_for(request) as links, progress_bar(name, total, progress) as show:
                tuner = Tuner(request, configs, links)
                sweeps.append(tuner.sweep)
                tuner.run(lambda doing: show([tuner], doing))  # noqa: B023 (it is not kept)
    except BaseException as error:  # also between sizes, as when the largest input does not fit
        if sweeps:
            keep_results(error, "sweep", gathered(sweeps), request.path)
        raise
    return gathered(sweeps)


def gathered(sweeps: Sequence[Sweep]) -> Sweep | SizeSweep:
    return sweeps[0] if sweeps[0].problem_size is None else SizeSweep(sweeps)
