"""The configs that `sweep.apply()` has made defaults: storing, listing and undoing them."""

from typing import NamedTuple

from vkkit.framework import tuned as file
from vkkit.framework.stage import Stage
from vkkit.runtime.vulkan import selection
from vkkit.tuning.results import Config
from vkkit.tuning.sweep import Sweep


class Tuned(NamedTuple):
    """`config` is the default where the largest input has from 2**size_bits elements up to twice that."""

    device: str
    stage: str
    dtypes: tuple[str, ...]
    size_bits: int
    config: Config


def _problem(sweep: Sweep) -> file.Problem:
    stage = sweep.problem.get("stage", sweep.stage)
    return file.Problem(sweep.device, stage, tuple(sweep.problem["dtypes"]), sweep.problem["size_bits"])


def apply(sweep: Sweep) -> Tuned:
    if all(device.name != sweep.device for device in selection.devices()):
        raise ValueError(
            f"This sweep was timed on {sweep.device}, which this machine does not have. "
            "Tune here, or try its winner with config=sweep.best."
        )
    config = sweep.best | sweep.ranking[0].resolved
    file.update({_problem(sweep): config})
    return Tuned(*_problem(sweep), config)


def tuned() -> list[Tuned]:
    """Every default that `sweep.apply()` has stored."""
    return [Tuned(*problem, dict(config)) for problem, config in file.applied().items()]


def reset_tuned(which: Stage | str | Sweep | Tuned | None = None) -> list[Tuned]:
    """Undoes `apply()` for a stage, a sweep, an entry of `tuned()`, or everything. Returns what it removed."""
    if isinstance(which, Sweep | Tuned):
        problem = _problem(which) if isinstance(which, Sweep) else which[:4]
        removed = [entry for entry in tuned() if entry[:4] == problem]
    elif isinstance(which, Stage | str | None):
        removed = [entry for entry in tuned() if which is None or entry.stage == getattr(which, "key", which)]
    else:
        raise TypeError(f"reset_tuned takes a stage, its name, a sweep or an entry of tuned(); got {which!r}.")
    if removed:
        file.update({file.Problem(*entry[:4]): None for entry in removed})
    return removed
