"""A sanitizer's report, line by line."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vkkit.sanitizer.findings import Finding
from vkkit.sanitizer.inspectors import Run
from vkkit.sanitizer.report import Report
from vkkit.sanitizer.sites import Line, Site
from vkkit.sanitizer.traffic import Model, Use, uses
from vkkit.views.accesses import plots
from vkkit.views.accesses.listing import Listing, Row
from vkkit.views.panel import Panel, choice, drawing
from vkkit.views.style import Figure, figure, literal

NO_SOURCE = "(no source)"  # stands for the file of the sites that have no line. They are numbered from 1.
_GROUPS = 64  # in the menu, besides those with a fault


def _deed(site: Site) -> str:
    return f"{site.action} {site.name}".strip()


def _label(index: int, run: Run) -> str:
    kernel, count = run.sample.kernel, len(run.findings)
    return f"{index}: {kernel}" + (f", {count} finding{'s' * (count > 1)}" if count else "")


class AccessExplorer(Panel):
    """It opens at the line with most faults, or else at the line that wastes most. `line.value = 12` picks another."""

    def __init__(self, report: Report) -> None:
        self._runs = runs = report.runs
        first = next((index for index, run in enumerate(runs) if run.findings), 0)
        self.dispatch = choice("dispatch", [(_label(index, run), index) for index, run in enumerate(runs)], first)
        self.file, self.line, self.workgroup = choice("file", []), Listing(), choice("workgroup", [])
        self.lanes = choice("lanes", [4, 8, 16, 32, 64, 128], Model.lanes)
        self.line_bytes = choice("bytes in a line", [32, 64, 128, 256], Model.line_bytes)
        self.banks = choice("banks", [16, 32, 64], Model.banks)
        self.dispatch.layout.display = None if len(runs) > 1 else "none"
        self._following = False
        self._follow(self.dispatch)
        super().__init__([self.dispatch, self.file, self.line, self.workgroup, self.lanes, self.line_bytes, self.banks])

    def refresh(self, change: Any = None) -> None:
        with drawing:
            if self._following:  # one control is setting the next, and will draw when all agree
                return
            self._following = True
            try:
                self._follow(change and change.owner)
            finally:
                self._following = False
            super().refresh()

    def still(self) -> bytes:
        return self.line.above(super().still())

    def _follow(self, moved: Any) -> None:
        """A dispatch has files, a file has lines, and a line has the workgroups that reach it."""
        if moved in (self.dispatch, self.lanes, self.line_bytes, self.banks):
            self._analyse()
        if moved is self.dispatch:
            self.file.options = files = list(dict.fromkeys(line.file for line in self._uses)) or [NO_SOURCE]
            self.file.value = max(self._uses, key=self._interest, default=Line(NO_SOURCE, 0)).file
            self.file.layout.display = None if len(files) > 1 else "none"
        if moved not in (self.line, self.workgroup):
            self.line.rows = self._rows()
        if moved in (self.dispatch, self.file):
            lines = [line for line in self._uses if line.file == self.file.value]
            self.line.value = max(lines, key=self._interest).number if lines else None
        if moved in (self.dispatch, self.file, self.line):
            self._list_groups()

    def _analyse(self) -> None:
        self._run = run = self._runs[self.dispatch.value]
        self._model = Model(self.lanes.value, self.line_bytes.value, self.banks.value)
        self._uses: dict[Line, list[Use]] = {}
        unplaced = 0
        for use in uses(run, self._model):
            unplaced += use.site.line is None
            self._uses.setdefault(use.site.line or Line(NO_SOURCE, unplaced), []).append(use)
        self._findings: dict[Line, list[Finding]] = {line: [] for line in self._uses}
        for finding in run.findings:
            self._findings[self._line_of(finding.accesses[0])].append(finding)

    def _line_of(self, access: int) -> Line:
        site = self._run.sample.site[access]
        return next(line for line, own in self._uses.items() if any(site in use.numbers for use in own))

    def _ratio(self, line: Line) -> float:
        return max((use.ratio for use in self._uses[line] if use.requests), default=0)

    def _interest(self, line: Line) -> tuple[int, float]:
        return sum(finding.count for finding in self._findings[line]), self._ratio(line)

    def _rows(self) -> list[Row]:
        file = self.file.value
        text = self._run.texts.get(file, "").rstrip().expandtabs(4)
        rows = {
            number: Row(number=number, text=code, count="", cost="", findings=[])
            for number, code in enumerate(re.split(r"\r\n?|\n", text) if text else [], 1)
        }
        for line, own in self._uses.items():
            if line.file == file:
                code = rows[line.number]["text"] if line.number in rows else ", ".join(_deed(use.site) for use in own)
                ratio = self._ratio(line)
                rows[line.number] = Row(
                    number=line.number,
                    text=code,
                    count=f"{sum(use.count for use in own):,}",
                    cost=f"{round(ratio, 1):.3g}×" if ratio else "",
                    findings=[f"{one.kind}: {one.message}" for one in self._findings[line]] + self._other_ends(line),
                )
        return [rows[number] for number in sorted(rows)]

    def _other_ends(self, line: Line) -> list[str]:
        """A race is reported at one of its two lines. This is the note for the other."""
        races = [(one, [*map(self._line_of, one.accesses)]) for one in self._run.findings if one.other_line]
        return [
            f"race: the other access to {one.name} is on line {own.number}"
            + ("." if own.file == line.file else f" of {own.file}.")
            for one, (own, other) in races
            if other == line != own
        ]

    @property
    def _picked(self) -> Line:
        return Line(self.file.value, self.line.value or 0)

    def _races(self, use: Use) -> list[np.ndarray]:
        """The pairs of racing accesses that it has one of, with its own first."""
        log = self._run.sample
        pairs = (np.array(one.accesses) for one in self._run.findings if one.kind == "race")
        ordered = (pair[::step] for pair in pairs for step in (1, -1))
        return [pair for pair in ordered if log.site[pair[0]] in use.numbers]

    def _list_groups(self) -> None:
        """Those that were kept and reach the line. It goes to the first that shows a fault."""
        log, own, size = self._run.sample, self._uses.get(self._picked, []), math.prod(self._run.sample.local_size)
        here = np.isin(log.site, [number for use in own for number in use.numbers])
        reached = np.flatnonzero(np.bincount(log.group[here])).tolist()
        culprits = [log.thread[one.accesses[0]] for one in self._findings.get(self._picked, [])]
        culprits += [log.thread[pair[0]] for use in own for pair in self._races(use)]
        faulty = [int(one // size) for one in (*culprits, *log.thread[here & log.bad][:1]) if one // size in reached]
        groups, before = sorted({*reached[:_GROUPS], *faulty}), self.workgroup.value
        self.workgroup.options = [(self._group_name(group), group) for group in groups]
        self.workgroup.value = next((group for group in (*faulty, before, *groups) if group in groups), None)

    def _group_name(self, group: int) -> str:
        """Its gl_WorkGroupID."""
        groups = self._run.sample.groups
        place = [int(one) for one in np.unravel_index(group, groups[::-1])[::-1]]
        axes = max((axis + 1 for axis in range(3) if groups[axis] > 1), default=1)
        return str(place[0] if axes == 1 else tuple(place[:axes]))

    def draw(self) -> Figure:
        log, group = self._run.sample, self.workgroup.value
        if group is None:
            picture, axes = figure(size=(self.inches(9), 1))
            why = "Only later workgroups reach this line,\nand the accesses of just the first few were kept."
            text = why if self._uses else "This dispatch touched no buffer and no shared memory."
            axes.text(0.5, 0.5, text, ha="center", va="center")
            axes.set_axis_off()
            return picture
        in_group = log.group == group
        shown = [(use, np.flatnonzero(in_group & np.isin(log.site, use.numbers))) for use in self._uses[self._picked]]
        shown = [(use, own) for use, own in shown if len(own)]
        height = 4.3 if self.narrow else 2.6
        picture = Figure(figsize=(self.inches(9), 0.9 + height * len(shown)), dpi=100, layout="constrained")
        for part, (use, own) in zip(picture.subfigures(len(shown), squeeze=False).flat, shown, strict=True):
            self._draw_use(part, use, own)
        for axes in picture.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8)
            axes.xaxis.label.set_fontsize(9)
            axes.yaxis.label.set_fontsize(9)
        marks = {
            label: mark for axes in picture.axes for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if marks:
            look = {"frameon": False, "fontsize": 8, "ncols": 3 if self.narrow else 6, "markerscale": 1.3}
            picture.legend(marks.values(), marks, loc="outside lower center", **look)
        picture.suptitle(self._caption(), size=9)
        return picture

    def _caption(self) -> str:
        model = self._model
        text = f"Workgroup {self._group_name(self.workgroup.value)}. The costs are a model's, not measured:"
        text += "\n" if self.narrow else " "
        text += f"{model.lanes} lanes, lines of {model.line_bytes} bytes, {model.banks} banks."
        return text

    def _draw_use(self, part: Any, use: Use, own: np.ndarray) -> None:
        log, group, site = self._run.sample, self.workgroup.value, use.site
        request = plots.costliest(use, group)
        title = f"{_deed(site)} ({site.space} memory)" if site.space else _deed(site)
        axes: dict[str, Axes]
        if request:
            if self.narrow:
                axes = part.subplot_mosaic("ab;cc", width_ratios=[2, 1], height_ratios=[3, 2])
            else:
                axes = part.subplot_mosaic("abc", width_ratios=[4, 1.5, 2.2])
            plots.threads_down(axes["b"], log, self._model)
            spent, least = plots.costs(axes["b"], log, use, group, self._model)
            plots.transactions(axes["c"], request, site.space == "shared")
            title += (":\n" if self.narrow else ": ") + plots.verdict(spent, least, site.space == "shared")
        else:
            axes = part.subplot_mosaic("a")
        plots.threads_down(axes["a"], log, self._model)
        axes["a"].set_ylabel("thread in the workgroup")
        if site.runs:
            races = {frozenset(pair): pair for pair in self._races(use)[::-1] if pair[0] in own}
            plots.addresses(axes["a"], log, own, request, list(races.values()))
        else:
            plots.passes(axes["a"], log, own)
        part.suptitle(literal(title), size=10, weight="bold", x=0.01, ha="left")
