"""A matrix beside the image that `block4x4` packs it into."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap

from vkkit.kit import ceil_div
from vkkit.stages.matmul.packing import Weights
from vkkit.views import style

_ROWS, _COLUMNS = 8, 12  # more numbers would not be legible
_BLOCK_COLORS = ListedColormap([style.SKY, style.ORANGE, style.GREEN, style.YELLOW, style.PURPLE, style.RED])


def _cells(axes: Any, values: np.ndarray, blocks: np.ndarray, padding: np.ndarray) -> None:
    colors = {"cmap": _BLOCK_COLORS, "vmin": 0, "vmax": _BLOCK_COLORS.N - 1}
    axes.imshow(blocks, alpha=np.where(padding, 0.15, 0.6), aspect="auto", **colors)
    for (y, x), value in np.ndenumerate(values):
        axes.text(x, y, f"{value:.3g}", ha="center", va="center", size=8, color="0.5" if padding[y, x] else "black")


def packing(weights: Weights, ax: Any = None) -> style.Figure:
    """The top left of the first matrix, and those blocks' texels as the device holds them."""
    texels = weights.texels(_ROWS // 4, _COLUMNS).numpy()
    shape = weights.matrix.shape if weights.matrix.ndim > 1 else (*weights.matrix.shape, 1)
    matrix = weights.matrix.numpy().reshape(-1, *shape[-2:])[0, :_ROWS, :_COLUMNS]
    lines, across = (ceil_div(size, 4) for size in matrix.shape)

    result, (left, right) = style.figure(1, 2, (10, 3.4), ax)
    row, column = np.indices(matrix.shape)
    _cells(left, matrix, row // 4 * across + column // 4, np.zeros(matrix.shape, bool))
    left.set(title=f"The matrix, {shape[-2]} × {shape[-1]}: a colour for each block", xlabel="column", ylabel="row")
    left.set(xticks=range(matrix.shape[1]), yticks=range(matrix.shape[0]))

    # A texel is drawn as a column of its four channels.
    channels = texels[:lines].transpose(0, 2, 1).reshape(4 * lines, 4 * across)
    y, x = np.indices(channels.shape)
    padding = (y // 4 * 4 + x % 4 >= matrix.shape[0]) | (x // 4 * 4 + y % 4 >= matrix.shape[1])
    _cells(right, channels, y // 4 * across + x // 4, padding)
    right.vlines(np.arange(1, 4 * across) - 0.5, -0.5, 4 * lines - 0.5, color="white", linewidth=3)
    right.hlines(np.arange(1, lines) * 4 - 0.5, -0.5, 4 * across - 0.5, color="white", linewidth=3)
    right.set_yticks(range(4 * lines), [f"y = {line}, {channel}" for line in range(lines) for channel in "RGBA"])
    right.set(title="Its image: a texel holds one row of a block", xlabel="texel x", xticks=range(4 * across))
    return result
