"""`python -m benchmarks.report RESULTS.json` writes the tables and the chart of docs/performance.md."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from vkkit.views.style import BLUE, RED, figure

DOCS = Path(__file__).parents[1] / "docs"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _is_short(row: dict[str, Any]) -> bool:
    return bool(row["required"] and row["ratio"] < row["required"])


def tables(results: dict[str, Any]) -> dict[str, str]:
    """Markdown by name: a table for each group, one of the costs and one of growth."""
    made = {}
    for group in dict.fromkeys(row["group"] for row in results["rows"]):
        lines = [
            [
                row["name"],
                *(_figure(row[key]) for key in ("ms", "wall_ms")),
                row["peer"],
                _figure(row["peer_ms"]),
                f"**{row['ratio']:.3f}, short**" if _is_short(row) else f"{row['ratio']:.2f}",
                f"{row['required'] or ''}",
            ]
            for row in results["rows"]
            if row["group"] == group
        ]
        made[group] = _table(["Work", "Device, ms", "Wall, ms", "Peer", "Peer, ms", "Ratio", "Aim"], lines)
    costs = [
        [one["name"], f"{_figure(one['value'])} {one['unit']}", f"{one['most'] or ''}"] for one in results["costs"]
    ]
    return made | {"costs": _table(["Cost", "Measured", "Aim, at most"], costs), "growth": _growth(results["growth"])}


def _growth(points: list[dict[str, Any]]) -> str:
    lines = []
    for name in dict.fromkeys(point["name"] for point in points):
        sizes = [point for point in points if point["name"] == name]
        cells = [
            [f"{one['elements']:,}", _figure(one["wall_ms"] / one["elements"] * 1e9), f"{one['scratch']:.2f}"]
            for one in sizes
        ]
        lines.append([f"`{name}`", *map(" → ".join, zip(*cells, strict=True))])
    return _table(["Stage", "Elements", "Wall time for each, ps", "Scratch over input"], lines)


def page(text: str, results: dict[str, Any]) -> str:
    """The text, with the table after each `<!-- name -->` line replaced."""
    made = tables(results)
    return re.sub(r"<!-- (\w+) -->\n(?:\|.*\n)*", lambda match: f"<!-- {match[1]} -->\n{made[match[1]]}", text)


def chart(results: dict[str, Any]) -> Any:
    """The rows that have an aim of their own, rather than the floor for hard inputs."""
    rows = [row for row in results["rows"] if (row["required"] or 0) > 0.5 or row["name"].endswith("4096^3")][::-1]
    picture, axes = figure(size=(9, 1.2 + 0.27 * len(rows)))
    labels, ratios = [f"{row['name']} ({row['peer']})" for row in rows], [row["ratio"] for row in rows]
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=[BLUE if ratio >= 1 else RED for ratio in ratios])
    for place, ratio in enumerate(ratios):
        axes.annotate(f"{ratio:.2f}", (max(ratio, 1), place), (4, 0), textcoords="offset points", va="center", size=9)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="the peer's time over vkkit's: more is better", ylim=(-0.7, len(rows) - 0.3))
    axes.set_xticks([0.5, 1, 2, 4, 8, 16, 32], ["0.5", "1", "2", "4", "8", "16", "32"])
    axes.tick_params(labelsize=9)
    axes.minorticks_off()
    picture.suptitle(f"vkkit beside CUDA on an {results['device']}")
    return picture


if __name__ == "__main__":
    loaded = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    path = DOCS / "performance.md"
    path.write_text(page(path.read_text("utf-8"), loaded), "utf-8")
    chart(loaded).savefig(DOCS / "performance.png")
