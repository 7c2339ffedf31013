"""The configs that `sweep.apply()` has made defaults: listing and undoing them."""

from vkkit.framework import tuned as file
from vkkit.framework.stage import Stage
from vkkit.framework.tuned import Tuned
from vkkit.tuning.sweep import SizeSweep, Sweep


def tuned() -> list[Tuned]:
    """Every default that `sweep.apply()` has stored."""
    return [Tuned(*problem, dict(config)) for problem, config in file.applied().items()]


def reset_tuned(which: Stage | str | Sweep | SizeSweep | Tuned | None = None) -> list[Tuned]:
    """Undoes `apply()` for a stage, a sweep, an entry of `tuned()`, or everything. Returns what it removed."""
    if isinstance(which, SizeSweep):
        return [entry for sweep in which for entry in reset_tuned(sweep)]
    if isinstance(which, Sweep | Tuned):
        problem = which.tuned_for if isinstance(which, Sweep) else which[:4]
        removed = [entry for entry in tuned() if entry[:4] == problem]
    elif isinstance(which, Stage | str | None):
        names = (which.key,) if isinstance(which, Stage) else (which, f"vkkit.{which}")
        removed = [entry for entry in tuned() if which is None or entry.stage.partition(",")[0] in names]
    else:
        raise TypeError(f"reset_tuned takes a stage, its name, a sweep or an entry of tuned(); got {which!r}.")
    if removed:
        file.update({file.Problem(*entry[:4]): None for entry in removed})
    return removed
