"""Lays out an operand for `block4x4` (an image of 4 × 4 blocks) or for `coopmat` (fragments, lane by lane)."""

import math
from typing import Any, NamedTuple

import numpy as np

from vkkit import pictures
from vkkit.errors import UnsupportedError
from vkkit.kit import (
    Array,
    Device,
    ceil_div,
    empty,
    fault_flag,
    shader,
    using,
)
from vkkit.runtime.vulkan import cooperative
from vkkit.runtime.vulkan.image import Image

STRIP = 4  # as in shaders/matmul/fragments.glsl


class Weights(NamedTuple):
    """A right operand that `matmul.pack` has laid out for one variant. The others use `matrix`."""

    matrix: Any
    variant: str
    packed: Any

    def texels(self, height: int, width: int) -> Array:
        """The top left of a `block4x4` image, as float32 [height, width, 4]."""
        if not isinstance(self.packed, Image):
            raise ValueError("Only a matrix that has elements and is packed for 'block4x4' has an image.")
        height, width = min(height, self.packed.height), min(width, self.packed.width)
        with using(self.packed.device):
            result = empty((height, width, 4), np.float32)
        shader("matmul/texels")(image=self.packed, texels=result, width=width, height=height, threads=(width, height))
        return result

    def figure(self, ax: Any = None) -> Any:
        """A matplotlib Figure of the matrix's top left beside its `block4x4` image."""
        return pictures.packing(self, ax)


def to_blocks(x: Array, batch: tuple[int, ...], rows: int, columns: int) -> Image:
    bits = 8 * x.dtype.itemsize
    width, height = 4 * ceil_div(columns, 4), math.prod(batch) * ceil_div(rows, 4)
    if max(width, height) > (limit := x.device.limits["maxImageDimension2D"]):
        raise UnsupportedError(
            f"block4x4 would pack the shape {x.full_shape} into {width:,} by {height:,} texels, past "
            f"{x.device.name}'s limit of {limit:,} a side. Use the variant 'tiled'."
        )
    image = Image(x.device, width, height, "".join(f"{channel}{bits}" for channel in "RGBA") + "_SFLOAT")
    macros = {"INPUT_BITS": bits, "FORMAT": f"rgba{bits}f"}
    pack = shader("matmul/pack_blocks")
    pack(source=x, image=image, rows=rows, columns=columns, threads=(width, height), config=macros)
    return image


def fragment_of(device: Device, dtype: np.dtype) -> cooperative.Fragment:
    if dtype != np.float16:
        raise UnsupportedError(f"The variant 'coopmat' multiplies float16, not {dtype}. Use 'tiled', or cast first.")
    if not cooperative.fragments(device):
        raise UnsupportedError(f"{device.name} has no cooperative matrices for float16. Use the variant 'tiled'.")
    return cooperative.fragments(device)[0]


def fragment_macros(shape: cooperative.Fragment) -> dict[str, int]:
    return {"FRAGMENT_M": shape.m, "FRAGMENT_N": shape.n, "FRAGMENT_K": shape.k, "INPUT_BITS": 16}


def to_fragments(x: Array, batch: tuple[int, ...], rows: int, columns: int, is_b: bool) -> Array:
    shape, lanes, matrices = fragment_of(x.device, x.dtype), x.device.subgroup_size, math.prod(batch)
    # Each operand's refusal has a flag of its own, so that the two are packed side by side.
    name = "b" if is_b else "a"
    refusal = f"Packing {name} needs lanes that hold eight elements of a fragment. Set config 'packed' to False."
    if not shape.m * shape.k == shape.n * shape.k == 8 * lanes:
        raise UnsupportedError(refusal)
    height, width = (shape.k, shape.n) if is_b else (shape.m, shape.k)
    patches = matrices * ceil_div(rows, STRIP * height) * ceil_div(columns, STRIP * width)
    packed = empty((patches + 1, STRIP, STRIP, lanes, 4), np.uint32)  # the multiplication fetches up to a patch ahead
    shader("matmul/pack_fragments")(
        source=x,
        packed=packed,
        fault=fault_flag(UnsupportedError, refusal),  # some devices repeat elements, and only a shader can tell
        matrices=matrices,
        rows=rows,
        columns=columns,
        groups=patches + 1,
        config=fragment_macros(shape) | {"local_size": STRIP * lanes, "aligned": columns % 8 == 0, "IS_B": is_b},
    )
    return packed
