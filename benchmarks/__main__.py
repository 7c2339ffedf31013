import argparse
import datetime
import importlib
import json
import sys
import traceback
from pathlib import Path

import vkkit
from benchmarks.harness import Bench

GROUPS = ["plain", "primitives", "hard_inputs", "matmul", "class_stats", "raster", "splats", "overheads", "growth"]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Times vkkit's stages beside their peers.")
    parser.add_argument("groups", nargs="*", metavar="group", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--only", default="", help="only the rows whose name contains this")
    parser.add_argument("--small", action="store_true", help="small sizes, as on a software device")
    parser.add_argument("--output", type=Path, default=Path("benchmark.json"), help="the result file")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group {', '.join(unknown)}; there are {', '.join(GROUPS)}")

    bench = Bench(options.small, options.only)
    print(f"{bench.device.name}, {bench.device.driver}. A ratio is the peer's time over ours.")
    if not bench.cuda:
        print("No CUDA here (it takes an NVIDIA device and nvcc), so the peer is NumPy on the CPU.")
    if bench.device.software:
        print("This is a software device: these times say nothing about a GPU.")
    failed = []
    for group in options.groups or GROUPS:
        bench.group = group
        try:
            importlib.import_module(f"benchmarks.{group}").run(bench)
        except Exception:  # the other groups are still worth having
            traceback.print_exc()
            failed.append(group)
        bench.device.trim()
        header = {"device": bench.device.name, "driver": bench.device.driver, "software": bench.device.software}
        header |= {"vkkit": vkkit.__version__, "date": str(datetime.date.today()), "failed": failed}
        results = {**header, "rows": bench.rows, "costs": bench.costs, "growth": bench.growth}
        options.output.write_text(json.dumps(results, indent=1) + "\n")
    print(f"Wrote {options.output}." + (f" FAILED: {', '.join(failed)}" if failed else ""))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
