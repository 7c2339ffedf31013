"""A sweep in other people's formats."""

from collections.abc import Collection, Iterable
from typing import Any

from vkkit.tuning.results import Result, metric_value

_INVALIDITY = {"ok": "correct", "wrong": "correctness", "unsupported": "constraints", "failed": "runtime"}
_CAUSES = {"CompileError": "compile", "TimeoutError": "timeout"}
_RATES = {"items_per_s": "items/s", "gb_per_s": "GB/s", "copy_share": "copy"}


def table(
    results: Iterable[Result], ties: Collection[Result], axes: Collection[str], device: str, copy_speed: float
) -> list[dict[str, Any]]:
    rows = []
    for result in results:
        figures = {
            "status": result.status,
            "median": result.median,
            "spread": result.spread,
            "samples": len(result.times),
            "tied": result in ties,
            **{column: metric_value(metric, result, copy_speed) for column, metric in _RATES.items()},
            **{name: metric_value(name, result, copy_speed) for name in result.amounts},
            **{name.replace(" ", "_"): count for name, count in result.statistics.items()},
            "reason": result.reason,
            "device": device,
            **({"card": result.card} if result.card else {}),
        }
        rows.append({f"config.{key}" if key in figures else key: result.config.get(key) for key in axes} | figures)
    return rows


def t4(results: Iterable[Result], about: dict[str, Any]) -> dict[str, Any]:
    return {
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds", **about},
        "results": [_t4_result(result) for result in results],
    }


def _t4_result(result: Result) -> dict[str, Any]:
    return {
        "configuration": dict(result.config),
        "objectives": ["time"],
        "times": {"runtimes": [1e3 * seconds for seconds in result.times]},
        "invalidity": _CAUSES.get(result.reason.partition(":")[0], _INVALIDITY[result.status]),
        "correctness": int(result.status == "ok"),
        "measurements": [{"name": "time", "value": 1e3 * result.median, "unit": "ms"}] if result.times else [],
    }
