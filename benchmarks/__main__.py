import argparse
import datetime
import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import vkkit
from benchmarks.harness import Bench

GROUPS = [
    *("plain", "primitives", "hard_inputs", "expressions", "axes", "grouping", "segments", "hard_arrays"),
    *("matmul", "class_stats", "raster", "raster_gradients", "splats", "splat_gradients"),
    *("overheads", "tuner", "growth"),
]


def updated(stored: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
    """The stored results, with the fresh figures in place of their namesakes. A figure that stays keeps its date."""
    results = dict(fresh)
    for part in "rows", "costs", "growth":
        kept = [{"date": stored["date"]} | one for one in stored[part] if one["name"] not in fresh["failed"]]
        results[part] = list({(one["name"], one.get("elements")): one for one in [*kept, *fresh[part]]}.values())
    return results


def _save(bench: Bench, path: Path, stored: dict[str, Any] | None) -> None:
    results = {"device": bench.device.name, "driver": bench.device.driver, "software": bench.device.software}
    results |= {"vkkit": vkkit.__version__, "date": str(datetime.date.today()), "failed": bench.failed}
    results |= {"rows": bench.rows, "costs": bench.costs, "growth": bench.growth}
    draft = path.with_name(f"{path.name}.draft")
    draft.write_text(json.dumps(updated(stored, results) if stored else results, indent=1) + "\n")
    draft.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Times vkkit's stages beside their peers.")
    parser.add_argument("groups", nargs="*", metavar="group", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--only", default="", help="only the rows whose name contains this")
    parser.add_argument("--small", action="store_true", help="small sizes, as on a software device")
    parser.add_argument("--output", type=Path, default=Path("benchmark.json"), help="the result file")
    parser.add_argument("--update", action="store_true", help="keep the result file's figures that are not run again")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group {', '.join(unknown)}; there are {', '.join(GROUPS)}")

    bench = Bench(options.small, options.only)
    stored = None
    if options.update:
        if not options.output.is_file():
            parser.error(f"--update adds to a result file, and there is no {options.output}")
        stored = json.loads(options.output.read_text("utf-8"))
        if (stored["device"], stored["driver"]) != (bench.device.name, bench.device.driver):
            parser.error(f"{options.output} is of {stored['device']}, {stored['driver']}; write to another file")
    print(f"{bench.device.name}, {bench.device.driver}. A ratio is the peer's time over ours.")
    if not bench.cuda:
        print("No CUDA here (it takes an NVIDIA device and nvcc), so the peers run on the CPU.")
    if bench.device.software:
        print("This is a software device: these times say nothing about a GPU.")
    bench.save = lambda: _save(bench, options.output, stored)
    for group in options.groups or GROUPS:
        bench.group, start = group, time.perf_counter()
        with bench.attempt(group):
            importlib.import_module(f"benchmarks.{group}").run(bench)
        bench.device.trim()
        if bench.cuda and "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()
        print(f"The group {group} took {time.perf_counter() - start:.0f} s.", flush=True)
    bench.save()
    print(f"Wrote {options.output}." + (f" FAILED: {'; '.join(bench.failed)}" if bench.failed else ""))
    return bool(bench.failed)


if __name__ == "__main__":
    sys.exit(main())
