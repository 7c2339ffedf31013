"""Looking up an image at texture coordinates."""

import math
from typing import Any

import numpy as np

from vkkit.kit import (
    Array,
    Config,
    empty,
    float32_input,
    same_length,
    shader,
    stage,
)
from vkkit.stages.raster.inputs import channel_vectors
from vkkit.stages.raster.interpolate import check_blend


@np.errstate(invalid="ignore")
def texture_reference(image: Any, uv: Any, filter: str = "linear", wrap: str = "repeat") -> np.ndarray:
    """The position in texels is rounded to float32, as on the device, since it decides which texel is nearest."""
    image, uv = np.asarray(image, np.float32), np.asarray(uv, np.float32)
    images = image if image.ndim == 4 else np.atleast_3d(image)[None]
    sides = np.array(images.shape[2:0:-1])
    finite = np.isfinite(uv).all(axis=-1, keepdims=True)
    uv = np.where(finite, uv, 0)
    position = ((uv % 1 if wrap == "repeat" else uv.clip(0, 1)) * sides.astype(np.float32)).astype(np.float64)
    batch = np.arange(len(images)).reshape(-1, *[1] * (uv.ndim - 2)) if len(images) != 1 else 0

    def fetch(texel: np.ndarray, wrap: str) -> np.ndarray:
        at = (texel % sides if wrap == "repeat" else texel.clip(0, sides - 1)).astype(np.int64)
        return np.asarray(images[batch, at[..., 1], at[..., 0]])

    if filter == "nearest":
        result = fetch(np.floor(position), "clamp")
    else:
        texel, t = np.divmod(position - 0.5, 1)
        steps = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
        shares = [np.where(step, t, 1 - t).prod(axis=-1)[..., None] * fetch(texel + step, wrap) for step in steps]
        result = np.sum(shares, axis=0)
    result = np.where(finite, result, 0).astype(np.float32)
    return result[..., 0] if image.ndim == 2 else result


def _check(result: np.ndarray, expected: np.ndarray, image: np.ndarray) -> None:
    check_blend(result, expected, image, image.ndim > 2)


def _one_image(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The height, the width and any channels, without the axis of a batch."""
    return shape[1:] if len(shape) == 4 else shape


def _prepare(arguments: dict[str, Any]) -> None:
    for name, choices in ("filter", ("linear", "nearest")), ("wrap", ("repeat", "clamp")):
        if arguments[name] not in choices:
            raise ValueError(f"texture: {name} is '{choices[0]}' or '{choices[1]}'; got {arguments[name]!r}.")
    image = arguments["image"] = float32_input(arguments["image"], "texture: image")
    uv = arguments["uv"] = float32_input(arguments["uv"], "texture: uv")
    shape = image.full_shape
    if not 2 <= len(shape) <= 4 or 0 in _one_image(shape)[:2]:
        raise ValueError(f"texture: image must be [H, W], [H, W, C] or [B, H, W, C], with texels; got {list(shape)}.")
    if image.device_count is not None:
        raise ValueError("texture: the host must know the image's size. Use .with_count(None) for all of it.")
    if uv.full_shape[-1:] != (2,):
        raise ValueError(f"texture: uv must be [..., 2]; got {list(uv.full_shape)}.")
    images = math.prod(shape[:-3])
    if images != 1 and (uv.ndim < 2 or (uv.device_count is None and uv.capacity != images)):
        raise ValueError(f"texture: {shape[0]} images need uv of [{shape[0]}, ..., 2]; got {list(uv.full_shape)}.")


@stage(
    space={"local_size": [64, 128, 256, 512, 1024]},
    default={"local_size": 256},
    reference=texture_reference,
    check=_check,
    prepare=_prepare,
    planned=True,
)
def texture(image: Array, uv: Array, filter: str = "linear", wrap: str = "repeat", *, config: Config) -> Array:
    """An image, [H, W], [H, W, C] or [B, H, W, C], at coordinates [..., 2]. A batch takes them as [B, ..., 2].

    `filter` is "linear" or "nearest", and `wrap` is "repeat" or "clamp". Texel centres are at (i + 0.5) / size, and
    v = 0 is row 0. A coordinate that is not finite gives 0. Values keep their scale: bytes stay in 0..255.
    """
    if math.prod(image.full_shape[:-3]) != 1:
        uv, _ = same_length("texture", {"uv": uv, "the batch of images": image}, warn_if="unequal")
    height, width, *channels = _one_image(image.full_shape)
    result = empty((*uv.full_shape[:-1], *channels), np.float32)
    if result.nbytes:
        points, vectors = math.prod(uv.full_shape[:-1]), channel_vectors(math.prod(channels))
        shader("texture/texture")(
            image=image,
            uv=uv,
            result=result,
            width=width,
            height=height,
            points_per_batch=points // math.prod(image.full_shape[:-3]),
            n=points * vectors["parts"],
            threads=points * vectors["parts"],
            config={**config, **vectors, "linear": filter == "linear", "repeat": wrap == "repeat"},
        )
    return result.with_count(uv.device_count)
