"""A sweep in other people's formats."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from vkkit.tuning.results import Result, metric_value

if TYPE_CHECKING:
    from vkkit.tuning.sweep import Sweep

_INVALIDITY = {"ok": "correct", "wrong": "correctness", "unsupported": "constraints", "failed": "runtime"}
_RATES = {"items_per_s": "items/s", "gb_per_s": "GB/s", "copy_share": "copy"}


def table(sweep: Sweep) -> list[dict[str, Any]]:
    ties, rows = sweep.ties, []
    for result in sweep.results:
        figures = {
            "status": result.status,
            "median": result.median,
            "spread": result.spread,
            "samples": len(result.times),
            "tied": result in ties,
            **{column: metric_value(metric, result, sweep.copy_speed) for column, metric in _RATES.items()},
            "reason": result.reason,
            "device": sweep.device,
        }
        rows.append(
            {f"config.{key}" if key in figures else key: result.config.get(key) for key in sweep.axes} | figures
        )
    return rows


def t4(sweep: Sweep) -> dict[str, Any]:
    about = {"timeunit": "milliseconds", "stage": sweep.stage, "inputs": sweep.inputs, "checked": sweep.checked}
    return {
        "schema_version": "1.0.0",
        "metadata": about | {"device": sweep.device, "driver": sweep.driver, "software": sweep.software},
        "results": [_t4_result(result) for result in sweep.results],
    }


def _t4_result(result: Result) -> dict[str, Any]:
    return {
        "configuration": dict(result.config),
        "objectives": ["time"],
        "times": {"runtimes": [1e3 * seconds for seconds in result.times]},
        "invalidity": "compile" if result.reason.startswith("CompileError") else _INVALIDITY[result.status],
        "correctness": int(result.status == "ok"),
        "measurements": [{"name": "time", "value": 1e3 * result.median, "unit": "ms"}] if result.times else [],
    }
