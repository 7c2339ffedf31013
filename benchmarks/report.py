"""`python -m benchmarks.report RESULTS.json` writes the README's table, and the tables and chart of the docs."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from benchmarks.__main__ import GROUPS
from benchmarks.hard_arrays import NO_CLIFF
from vkkit.views.style import BLUE, RED, figure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md"]
HEADLINE = {
    "Scan, 2^16 / 2^24": ["scan, int32, 2^16", "scan, int32, 2^24"],
    "Sort pairs, 2^16 / 2^20": ["sort_pairs, int32, 2^16", "sort_pairs, int32, 2^20"],
    "Scan, 2^24 / 2^28": ["scan, uint32, 2^24", "scan, uint32, 2^28"],
    "Sort keys / pairs, 2^24": ["sort, uint32 keys, 2^24", "sort, uint32 pairs, 2^24"],
    "Sort rows of 32 / 1,024, 2^26": [f"sort of rows with indices, {2**26 // n} x {n}" for n in (32, 1024)],
    "Cull and depth sort, 5.6M splats": ["depth sort, plant_field(7), 32-bit keys"],
    "Matrix multiply, 4096³, float32 / float16": ["matmul, float32, 4096^3", "matmul, float16, 4096^3"],
    "Rasterise and interpolate, 6k / 1.5M triangles": [f"rasterise + interpolate, spot({n}, 1), 2048²" for n in (0, 4)],
    "The same with a texture and antialiasing, forward and backward": [
        f"textured and back, spot({n}, 1), 2048²" for n in (0, 4)
    ],
    "Render 0.1M / 5.6M splats at 1080p": [f"render splats, plant_field({side})" for side in (1, 7)],
    "The same, forward and backward": [f"splat gradients, step, plant_field({side})" for side in (1, 7)],
}


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _ratio(ratio: float, aim: float | None) -> str:
    if not aim:
        return f"{ratio:.2f}"
    return f"**{ratio:.3f}, short of {aim:g}**" if ratio < aim else f"{ratio:.2f} ({aim:g})"


def _group(rows: list[dict[str, Any]]) -> str:
    if not rows:
        return _table(["Not measured yet"], [])
    header = ["Work", "Device, ms", "Replay, ms", "Plain, ms", "Peer", "Peer, ms", "Replayed (aim)", "Plain (aim)"]
    lines = []
    for row in rows:
        peer = " / ".join(dict.fromkeys(_figure(row[key]) for key in ("peer_ms", "peer_plain_ms")))
        ratios = _ratio(row["ratio"], row["required"]), _ratio(row["plain_ratio"], row["required_plain"])
        lines.append(
            [row["name"], *(_figure(row[key]) for key in ("ms", "wall_ms", "plain_ms")), row["peer"], peer, *ratios]
        )
    return _table(header, lines)


def _headline(rows: list[dict[str, Any]]) -> str:
    by_name, lines = {row["name"]: row for row in rows}, []
    for label, names in HEADLINE.items():
        if chosen := [by_name[name] for name in names if name in by_name]:
            ratios = [" / ".join(f"{row[key]:.2f}" for row in chosen) for key in ("plain_ratio", "ratio")]
            lines.append([label, chosen[0]["peer"], *ratios])
    return _table(["Work", "Peer", "Plain call", "Replayed"], lines)


def tables(results: dict[str, Any]) -> dict[str, str]:
    """Markdown by name: a table for each group, one of the costs, one of growth, and the README's."""
    rows = results["rows"]
    made = {group: _group([row for row in rows if row["group"] == group]) for group in GROUPS}
    costs = [
        [one["name"], f"{_figure(one['value'])} {one['unit']}", f"{one['most'] or ''}"] for one in results["costs"]
    ]
    made["costs"] = _table(["Cost", "Measured", "Aim, at most"], costs)
    return made | {"growth": _growth(results["growth"]), "headline": _headline(rows)}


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
    aimed = [
        row
        for row in results["rows"]
        if row["required_plain"] or (row["required"] or 0) > NO_CLIFF or row["name"].endswith("4096^3")
    ]
    rows = aimed[::-1]
    picture, axes = figure(size=(9, 1.2 + 0.27 * len(rows)))
    labels, ratios = [f"{row['name']} ({row['peer']})" for row in rows], [row["plain_ratio"] for row in rows]
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=[BLUE if ratio >= 1 else RED for ratio in ratios])
    replayed = [row["ratio"] for row in rows]
    axes.plot(replayed, labels, "|", color="black", markersize=11, markeredgewidth=2, label="replayed")
    axes.legend(title="Bars and numbers: plain calls", loc="upper right", frameon=False)
    for place, (ratio, mark) in enumerate(zip(ratios, replayed, strict=True)):
        axes.annotate(
            f"{ratio:.2f}", (max(ratio, mark, 1), place), (5, 0), textcoords="offset points", va="center", size=9
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="the peer's time over vkkit's: more is better", ylim=(-0.7, len(rows) - 0.3))
    axes.set_xticks([0.5, 1, 2, 4, 8, 16, 32], ["0.5", "1", "2", "4", "8", "16", "32"])
    axes.tick_params(labelsize=9)
    axes.minorticks_off()
    picture.suptitle(f"vkkit beside CUDA on an {results['device']}")
    return picture


if __name__ == "__main__":
    loaded = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    for path in PAGES:
        path.write_text(page(path.read_text("utf-8"), loaded), "utf-8")
    chart(loaded).savefig(ROOT / "docs/performance.png")
