"""Records, on your GPU, the sweeps and the table that notebooks/09_matmul.ipynb draws: python record.py FOLDER"""

import csv
import functools
import sys
from pathlib import Path

import numpy as np

import vkkit

SIDES, TILES = [1, 2, 4, 8, 16, 32, 64], [32, 64, 128, 256]
SWEEPS = {
    "block4x4": (np.float32, {"local_x": SIDES, "local_y": SIDES}),
    "tiled": (np.float32, {"tile_m": TILES[:3], "tile_n": TILES, "thread_m": [4, 8], "thread_n": [4, 8]}),
    "coopmat": (np.float16, {"fragments_m": [1, 2, 4], "fragments_n": [1, 2, 4], "packed": [False, True]}),
}
BLOCKS = {"variant": "block4x4", "local_x": 8, "local_y": 8}
LADDER = [
    (BLOCKS, "float32"),
    (BLOCKS, "float16"),
    ({"variant": "tiled"}, "float32"),
    ({"variant": "coopmat"}, "float16"),
]


def main(folder, sizes):
    numbers = np.random.default_rng(0).standard_normal((2, sizes[-1], sizes[-1]), np.float32)
    with (folder / "sizes.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["device", "variant", "dtype", "size", "seconds"])
        for size in sizes:
            for config, dtype in LADDER:
                a, b = numbers[:, :size, :size].astype(dtype)
                operands = vkkit.array(a), vkkit.array(b)
                call = functools.partial(vkkit.matmul, *operands, config=config)
                # A few rows are checked, since all of them in float64 would take far longer than the timing.
                vkkit.matmul.verify(call().numpy()[-3:], vkkit.matmul.reference(a[-3:], b), {"a": a[-3:], "b": b})
                seconds = vkkit.measure(lambda call=call: call(), samples=7).median
                table.writerow([vkkit.device().name, config["variant"], dtype, size, f"{seconds:.4g}"])
    for variant, (dtype, space) in SWEEPS.items():
        a, b = numbers[:, : sizes[-2], : sizes[-2]].astype(dtype)
        space = {"variant": [variant], **space}
        print(vkkit.tune(vkkit.matmul, a, b, space=space, samples=5, store=folder / f"{variant}.jsonl"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [256, 512, 1024, 2048, 4096])
