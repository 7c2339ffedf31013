"""One call of a stage, judged against its reference."""

from collections.abc import Mapping
from typing import Any

from vkkit import pictures
from vkkit.framework.checking import Mismatch
from vkkit.framework.stage import Stage
from vkkit.runtime.execute.poison import holds_poison
from vkkit.tuning.request import stage_keywords
from vkkit.tuning.workload import Candidate, Workload


class Report:
    """True if the result was right. Otherwise `index` is the first wrong element of `got`, where there is one."""

    def __init__(self, call: str, reason: str, mismatch: Mismatch) -> None:
        self.call, self.reason, self.ok = call, reason, not reason
        self.output, self.index = mismatch.output, mismatch.index
        self.got, self.expected, self.wrong = mismatch.got, mismatch.expected, mismatch.wrong

    def __bool__(self) -> bool:
        return self.ok

    @property
    def unwritten(self) -> int:
        """How many of the wrong elements still hold the poison that they started with."""
        return 0 if self.got is None or self.wrong is None else int(holds_poison(self.got[self.wrong]).sum())

    def __repr__(self) -> str:
        if self.ok:
            return f"{self.call} is right."
        hint = f" {self.unwritten:,} were never written, or were copied from memory that was not."
        return f"{self.call} is wrong: {self.reason}{hint if self.unwritten else ''}"

    def figure(self, ax: Any = None) -> Any:
        """A matplotlib Figure of where the result differs, and how. `ax` is a pair of axes to draw those on."""
        return pictures.difference(self, ax)

    def _repr_html_(self) -> str:
        return pictures.report_html(repr(self), None if self.wrong is None else self.figure())


def check(
    stage: Stage,
    /,
    *args: Any,
    config: Mapping[str, Any] | None = None,
    arguments: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Report:
    """Runs a stage from poisoned, guarded outputs and compares it with its reference: `assert vkkit.check(...)`."""
    if not isinstance(stage, Stage) or not stage.checkable:
        raise TypeError(f"check needs a function under @vkkit.stage(reference=...), or with check=; got {stage!r}.")
    workload = Workload(stage, args, stage_keywords(stage, args, kwargs, arguments))
    candidate = Candidate(workload, config, timed=False)
    if candidate.error and candidate.result.status != "wrong":
        raise candidate.error
    mismatch = candidate.error if isinstance(candidate.error, Mismatch) else Mismatch("")
    return Report(f"{stage.name}({workload.description})", candidate.result.reason, mismatch)
