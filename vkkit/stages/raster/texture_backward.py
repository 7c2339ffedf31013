"""The gradients of an image, its coordinates and their derivatives, from that of what `texture` returned."""

import math
from typing import Any

import numpy as np

from vkkit.kit import Array, Config, length_of, same_length, shader, stage, zeros
from vkkit.stages.raster.gradients import SPACE, as_images, in_tiles, require_known, zeros_for
from vkkit.stages.raster.inputs import pixel_vectors, shaped_input
from vkkit.stages.raster.mipmaps import batch_shape, build_mipmaps, collapse, level_starts
from vkkit.stages.raster.texture import take_lookups
from vkkit.stages.raster.texture_reference import GRADIENTS, check_texture_backward, texture_backward_reference


def _prepare(arguments: dict[str, Any]) -> None:
    take_lookups(arguments)
    image, given = arguments["image"].full_shape, arguments["mipmaps"]
    shape = *arguments["uv"].full_shape[:-1], *image[2:][-1:]
    arguments["cotangent"] = shaped_input(arguments["cotangent"], shape, "texture_backward: cotangent", arguments["uv"])
    require_known(arguments["wanted"], GRADIENTS, "texture_backward")
    floats = level_starts(image)[-1] - math.prod(image)
    if given is not None and not (
        isinstance(given, Array) and (given.dtype, given.full_shape) == (np.float32, (floats,))
    ):
        raise ValueError(f"texture_backward: mipmaps are what texture saved, or None; got {given!r}.")
    if given is None and arguments["filter"] == "mipmap":  # here, so that a sweep times and stores a pullback's call
        arguments["mipmaps"] = build_mipmaps(arguments["image"])


@stage(
    space=SPACE | {"items": [8, 1, 4, 16, 32]},
    reference=texture_backward_reference,
    check=check_texture_backward,
    prepare=_prepare,
    planned=True,
)
def texture_backward(
    cotangent: Array,
    image: Array,
    uv: Array,
    filter: str = "linear",
    wrap: str = "repeat",
    derivatives: Array | None = None,
    mipmaps: Array | None = None,
    wanted: tuple[str, ...] = GRADIENTS,
    *,
    config: Config,
) -> dict[str, Array]:
    """The `wanted` gradients of the "image", the "uv" and any "derivatives". It builds mipmaps if it is given none."""
    per_point = {"uv": uv} if derivatives is None else {"uv": uv, "derivatives": derivatives}
    if uv.ndim > 1:
        batch = {"the batch of images": image} if math.prod(image.full_shape[:-3]) != 1 else {}
        cotangent, *_ = same_length("texture_backward", {"cotangent": cotangent} | per_point | batch, "unequal")
    if not cotangent.nbytes:
        return zeros_for(wanted, image=image, **per_point)
    shape, mipmapped, count = image.full_shape, filter == "mipmap", cotangent.device_count
    gradients = {name: one.empty_like().with_count(count) for name, one in per_point.items() if name in wanted}
    d_levels = zeros(level_starts(shape)[-1 if mipmapped else 1], np.float32) if "image" in wanted else None
    images, rows, columns, channels = batch_shape(shape)
    _, height, width = as_images(cotangent.full_shape[: uv.ndim - 1], images)
    constants = {f"wants_{name}": name in gradients for name in GRADIENTS} | {"wants_image": "image" in wanted}
    constants |= {"nearest": filter == "nearest", "mipmapped": mipmapped, "repeat": wrap == "repeat"}
    lengths = length_of(cotangent) if uv.ndim > 1 else {"count": None, "capacity": 1}
    shader("texture/backward")(
        lengths | {"image": image, "mipmaps": mipmaps, "uv": uv, "derivatives": derivatives, "cotangent": cotangent},
        d_levels=d_levels,
        d_uv=gradients.get("uv"),
        d_derivatives=gradients.get("derivatives"),
        points_per_row=math.prod(uv.full_shape[1:-1]),
        width=width,
        height=height,
        size=(columns, rows),
        images=images,
        **in_tiles(config, images, height, width, items=config["items"], **constants, **pixel_vectors(channels)),
    )
    return gradients if d_levels is None else {"image": collapse(d_levels, shape)} | gradients


def backward(
    cotangent: Array, image: Array, uv: Array, filter: str, wrap: str, derivatives: Any, saved: Any, wanted: Any
) -> dict[str, Array]:
    names = tuple(name for name in GRADIENTS if name in wanted)
    return texture_backward(cotangent, image, uv, filter, wrap, derivatives, saved.get("mipmaps"), names)
