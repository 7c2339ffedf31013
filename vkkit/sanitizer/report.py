"""`sanitize`, and what it gives."""

import dataclasses
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from vkkit import pictures
from vkkit.framework import trees
from vkkit.runtime.array import Array
from vkkit.runtime.execute import context, poison, stream
from vkkit.runtime.execute.recording import Recording
from vkkit.sanitizer import traffic
from vkkit.sanitizer.findings import MAX_THREADS, Finding
from vkkit.sanitizer.inspectors import Run, Sanitizer

_SHOWN = 20  # findings in a report's text


def _merged(findings: list[Finding]) -> list[Finding]:
    """One for each kind of bug that a line has with an array."""
    merged: dict[tuple[Any, ...], Finding] = {}
    for one in findings:
        key = one.kind, one.kernel, one.name, one.file, one.line or one.message, one.other_line
        first = merged.setdefault(key, dataclasses.replace(one, count=0))
        first.count += one.count
        if one.kind != "race":
            first.threads = list(dict.fromkeys([*first.threads, *one.threads]))[:MAX_THREADS]
    return list(merged.values())


class Report:
    """True if nothing was found. `result` is what the function returned."""

    def __init__(self, runs: list[Run], result: Any) -> None:
        self.runs, self.result = runs, result
        self.findings = _merged([finding for run in runs for finding in run.findings])
        self.accesses = sum(
            int(count) for run in runs for site, count in zip(run.sample.sites, run.counts, strict=True) if site.runs
        )

    def __bool__(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        work = f"{self.accesses:,} accesses by {len(self.runs)} dispatch{'' if len(self.runs) == 1 else 'es'}"
        if not self.findings:
            return f"No findings in {work}."
        lines = [f"{len(self.findings)} finding{'' if len(self.findings) == 1 else 's'} in {work}:"]
        texts = {(run.sample.kernel, file): text.splitlines() for run in self.runs for file, text in run.texts.items()}
        for one in self.findings[:_SHOWN]:
            lines.append(repr(one))
            if one.line and (code := texts.get((one.kernel, one.file or ""), [])[one.line - 1 : one.line]):
                lines.append(f"    line {one.line} | {code[0].strip()}")
        return "\n".join(lines + (["The rest are in .findings."] if len(self.findings) > _SHOWN else []))

    def traffic(self, lanes: int = 32, line_bytes: int = 128, banks: int = 32) -> list[dict[str, Any]]:
        """A model's count of memory transactions, with a row for each line and array, for `pandas.DataFrame`."""
        return traffic.table(self.runs, traffic.Model(lanes, line_bytes, banks))

    def explore(self) -> Any:
        """A widget with the source, each line's count, and a picture of which thread touched which word."""
        return pictures.AccessExplorer(self)


def sanitize(function: Callable[..., Any] | Recording, /, *args: Any, **kwargs: Any) -> Report:
    """Runs a stage, a kernel, a recording or a function that calls them, and finds the bugs in its shaders.

    Those are accesses out of bounds, races, reads of what was never written, and barriers that only some threads reach.
    It works on copies of the Arrays among the arguments.

        report = vkkit.sanitize(transpose, x=x, y=y, n=64, threads=(64, 64))
        assert report, report
    """
    call = function.run if isinstance(function, Recording) else function
    if not callable(call):
        raise TypeError(f"sanitize needs a stage, a kernel, a recording or a function; got {function!r}.")
    stream.before_readback("sanitize()", "Do it outside the block.")
    sanitizer, copies = Sanitizer(), dict[Any, Any]()
    with context.Block(collector=None, traces=(), inspector=None), poison.Guards():
        args, kwargs = trees.map_leaves(lambda array: _private(array, copies), (args, kwargs))
        try:
            with context.Block(inspector=sanitizer):
                result = call(*args, **kwargs)
        finally:
            sanitizer.close()
    if not sanitizer.runs:
        raise ValueError(
            f"sanitize: {getattr(function, '__name__', function)} ran no compute shader, so there is nothing to judge."
        )
    return Report(sanitizer.runs, result)


def _private(array: Array, copies: dict[Any, Any]) -> Array:
    copy = deepcopy(array, copies)
    copy.storage.blank = array.storage.blank
    return copy
