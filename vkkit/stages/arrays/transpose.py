"""Transposing matrices."""

from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import MAX_LENGTH, Array, Config, bits_of, ceil_div, empty, shader, stage, uploads
from vkkit.stages.arrays.elementwise import copied
from vkkit.stages.arrays.strided import Strided


def transpose_reference(x: Any) -> np.ndarray:
    return np.swapaxes(x, 1, 2)


@stage(
    space={"local_size": [64, 128, 256, 512], "tile": [16, 32, 64]},
    default={"local_size": 256, "tile": 32},
    reference=transpose_reference,
    rtol=0,
    atol=0,
    prepare=uploads("x"),
    planned=True,
    backward="vkkit.gradients.moves:transpose_backward",
)
def transpose(x: Array, *, config: Config) -> Array:
    """[B, R, C] as [B, C, R]."""
    if x.ndim != 3 or x.device_count is not None:
        raise ValueError(f"transpose takes [B, R, C], with a length that the host knows; got {x!r}.")
    (matrices, rows, columns), tile = x.full_shape, config["tile"]
    if tile * tile % config["local_size"]:
        raise UnsupportedError(f"transpose: local_size must divide the {tile * tile} elements of a tile.")
    # Few columns get a tall tile. Few rows would leave any tile mostly empty, and a plain copy reads those well.
    tile_rows = tile_columns = tile
    while tile_columns >= 2 * max(columns, 2) and tile_columns % 2 == 0:
        tile_rows, tile_columns = 2 * tile_rows, tile_columns // 2
    if 2 * rows < tile_rows or x.dtype.itemsize not in (1, 2, 4, 8):
        return copied(Strided.of(x).transposed((0, 2, 1)))
    if x.size > MAX_LENGTH:
        raise UnsupportedError(f"A stage takes at most {MAX_LENGTH:,} elements; got {x.size:,}.")
    result = empty((matrices, columns, rows), x.dtype)
    shader("transpose/transpose")(
        x=bits_of(x),
        result=bits_of(result),
        matrices=matrices,
        rows=rows,
        columns=columns,
        groups=matrices * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns),
        config={"local_size": config["local_size"], "tile_rows": tile_rows, "tile_columns": tile_columns}
        | {"BITS": 8 * x.dtype.itemsize},
    )
    return result
