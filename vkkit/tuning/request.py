"""What the user asks of the tuner, and the checks of it that `tune`, `check` and `measure` share."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from vkkit.framework.stage import Stage
from vkkit.tuning import grid
from vkkit.tuning.results import Result, config_key


@dataclass
class Request:
    """What stays the same when the explorer sweeps another grid."""

    stage: Stage
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    where: grid.Where | None = None
    path: Path | None = None
    budget: float | None = None
    trials: int | None = None
    samples: int | None = None
    seed: int = 0
    fixed: Mapping[str, Any] | None = None
    timeout: float | None = None
    size: int | None = None  # of the problem, in a sweep over sizes
    sweeps: int = 1  # how many the user's call makes
    cluster: Callable[["Request"], list[Any]] | None = None  # gives the links to its devices, if they are elsewhere
    known: dict[tuple[str, str], list[Result]] = field(default_factory=dict)  # by identity and config, oldest first

    def learn(self, identity: str, results: Iterable[Result]) -> None:
        for result in results:
            self.known.setdefault((identity, config_key(result.config)), []).append(result)


def require_positive(name: str, value: Any, kind: type = numbers.Integral) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} is a {'whole number' if kind is numbers.Integral else 'number'}; got {value!r}.")
    if value is not None and not value > 0:  # type: ignore[operator]
        raise ValueError(f"{name} must be more than 0; got {value}.")


def sizes_of(sizes: Iterable[int]) -> list[int]:
    if not isinstance(sizes, Iterable) or not (wanted := list(sizes)):
        raise ValueError("sizes needs at least one size, as in sizes=[2**16, 2**20].")
    for size in wanted:
        require_positive("A size", size)
    return [*map(int, wanted)]


def makes_arguments(args: Sequence[Any]) -> bool:
    return len(args) == 1 and callable(args[0])


def of_size(args: Sequence[Any], size: int) -> tuple[Any, ...]:
    """The arguments that a lone function makes for a size; or these, with the longest arrays cut to it."""
    if makes_arguments(args):
        made = args[0](size)
        return made if type(made) is tuple else (made,)
    rows = [len(one) if isinstance(one, list | range) or getattr(one, "ndim", None) else 0 for one in args]
    if size > max(rows, default=0):
        raise ValueError(f"No argument is an array of {size:,} rows or more. Give one, or a function of the size.")
    return tuple(np.asarray(one)[:size] if n == max(rows) else one for one, n in zip(args, rows, strict=True))


def stage_keywords(
    stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any], arguments: Mapping[str, Any] | None, **own: Any
) -> dict[str, Any]:
    """The keywords that go to the stage. One of the caller's `own` that may have been meant for it is refused."""
    keywords = {**kwargs, **(arguments or {})}
    for name in list(stage.__signature__.parameters)[len(args) :]:
        if own.get(name) is not None and name not in keywords:
            raise TypeError(
                f"'{name}' is both an argument of {stage.name} and a keyword of the tuner. "
                f"Give the stage's by position, or as arguments={{'{name}': ...}}."
            )
    return keywords
