"""Matrix multiplication: images of 4 × 4 blocks, shared-memory tiles, and cooperative matrices."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    Array,
    Config,
    Device,
    array,
    ceil_div,
    compare,
    empty,
    host_array,
    pick,
    received,
    shader,
    stage,
    using,
    zeros,
)
from vkkit.runtime.vulkan import cooperative
from vkkit.stages.matmul import packing
from vkkit.stages.matmul.packing import Weights
from vkkit.stages.matmul.shapes import Product, product_of

_LEAST_SPLIT, _LEAST_CHUNK = 768, 128  # a shorter k is not worth a second pass, nor a shorter part of it a workgroup


def _operand(data: Any, name: str, other: Any) -> Array:
    if isinstance(data, Weights):
        raise TypeError("Packed weights can only be the right operand of matmul. Their .matrix is the plain one.")
    if not isinstance(data := received(data), Array):
        literal = isinstance(data, list | tuple)  # Python's numbers have no width to lose
        data = host_array(data)
        if literal and data.dtype.kind in "biuf":
            data = data.astype(np.float16 if getattr(other, "dtype", None) == np.float16 else np.float32)
    if data.dtype not in (np.float32, np.float16):
        raise TypeError(f"matmul: {name} is {data.dtype}, but must be float32 or float16. Use .astype('float32').")
    return data if isinstance(data, Array) else array(data)


def _matrix(b: Any) -> Any:
    return b.matrix if isinstance(b, Weights) else b


def _prepare(arguments: dict[str, Any]) -> None:
    a = arguments["a"] = _operand(arguments["a"], "a", _matrix(arguments["b"]))
    if not isinstance(arguments["b"], Weights):
        arguments["b"] = _operand(arguments["b"], "b", a)
    if a.dtype != (dtype := _matrix(arguments["b"]).dtype):
        raise TypeError(f"matmul: a is {a.dtype}, but b is {dtype}. Give both one type, as with .astype('float32').")


def matmul_reference(a: Any, b: Any) -> np.ndarray:
    """In float64, whatever the operands' type."""
    with np.errstate(all="ignore"):
        return np.asarray(np.asarray(a, np.float64) @ np.asarray(_matrix(b), np.float64))


def _check(result: np.ndarray, expected: np.ndarray, a: np.ndarray, b: Any) -> None:
    """One rounding to the result's type, and float32's error in a sum.

    That grows with the root of k times the terms' sizes; and with k itself where equal terms all round one way.
    """
    k, own, step = a.shape[-1], np.finfo(result.dtype), float(np.finfo(np.float32).eps)
    magnitudes = np.nan_to_num(matmul_reference(np.abs(a), np.abs(_matrix(b))), posinf=0)
    atol = (2 + math.sqrt(k)) * step * magnitudes + float(own.smallest_subnormal)
    compare(result, expected, rtol=float(own.eps) + min(k * step / 2, 0.002), atol=atol)


def _prefer(device: Device, arguments: Mapping[str, Any]) -> Config:
    return {"variant": b.variant, "packed": True} if isinstance(b := arguments["b"], Weights) else {}


def _facts(arguments: Mapping[str, Any]) -> dict[str, int]:
    """What the rules of matmul.toml test."""
    a = arguments["a"]
    product, shapes = product_of(a, _matrix(arguments["b"])), cooperative.fragments(a.device)
    m, n, k, outputs = product.m, product.n, product.k, math.prod(product.shape)
    sizes = {"m": m, "n": n, "k": k, "side": min(m, n), "outputs": outputs, "work": outputs * k}
    return sizes | {"ragged": k % 8 != 0 or n % 8 != 0, "fragment": max(shapes[0]) if shapes else 0}


def _grid_for(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Config | None:
    """A default sweep of two matrices leaves out `vector`."""
    operands = dict(zip("ab", args, strict=False), **kwargs)
    a, b = (np.shape(_matrix(operands.get(name))) for name in "ab")
    if min(len(a), len(b)) < 2 or 1 in (a[-2], b[-1]):
        return None
    return {"variant": [name for name in matmul.variants if name != "vector"]}


def _flops(a: Any, b: Any) -> int:
    """A multiplication and an addition for each term of each sum."""
    b = _matrix(b)
    columns = b.shape[-1] if b.ndim > 1 else 1
    return 2 * math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) * math.prod(a.shape[-2:]) * columns


class _Launch(NamedTuple):
    """How a variant runs: its shader and that one's config, its operands, and a workgroup's m, n and step along k."""

    shader: str
    settings: Config
    a: Any
    b: Any
    tile: tuple[int, int, int]


def _block4x4(a: Array, b: Array, packed: Any, product: Product, config: Config) -> _Launch:
    left = packing.to_blocks(a, product.a_batch, product.m, product.k)
    right = packing.to_blocks(b, product.b_batch, product.k, product.n) if packed is None else packed
    x, y = config["local_x"], config["local_y"]
    return _Launch("matmul/block4x4", {"local_size": (x, y)}, left, right, (4 * y, 4 * x, 4))


def _tiled(a: Array, b: Array, packed: None, product: Product, config: Config) -> _Launch:
    settings = pick(config, "tile_m", "tile_n", "tile_k", "thread_m", "thread_n")
    tile_m, tile_n, tile_k, thread_m, thread_n = settings.values()
    if any(size % 4 for size in settings.values()) or tile_m % (2 * thread_m) or tile_n % thread_n:
        raise UnsupportedError(
            f"tiled needs multiples of 4, with 2 * thread_m dividing tile_m and thread_n tile_n; got {settings}."
        )
    threads = tile_m // thread_m * (tile_n // thread_n)
    if thread_m * thread_n * tile_k > 4096 or (tile_m + tile_n) * tile_k > 256 * threads:
        raise UnsupportedError(f"A thread's share of a tile would not fit its registers with {settings}.")
    settings |= pick(config, "early_fetch")
    settings |= {"local_size": threads, "aligned_k": product.k % 4 == 0, "INPUT_BITS": 8 * a.dtype.itemsize}
    return _Launch("matmul/tiled", settings, a, b, (tile_m, tile_n, tile_k))


def _vector(a: Array, b: Array, packed: None, product: Product, config: Config) -> _Launch:
    if min(product.m, product.n) > 1:
        raise UnsupportedError("The variant vector needs an a of one row, or a b of one column.")
    settings = pick(config, "local_size", "sharers", "loads")
    teams, rest = divmod(config["local_size"], config["sharers"])
    if rest or config["sharers"].bit_count() > 1 or config["loads"] > 16:
        raise UnsupportedError(
            f"vector needs sharers a power of 2 that divides local_size, and loads up to 16: {settings}."
        )
    settings |= {"by_rows": product.n == 1, "aligned_k": product.k % 4 == 0, "INPUT_BITS": 8 * a.dtype.itemsize}
    return _Launch("matmul/vector", settings, a, b, (teams, 1, 4) if product.n == 1 else (1, 4 * teams, 4))


def _coopmat(a: Array, b: Array, packed: Any, product: Product, config: Config) -> _Launch:
    shape = packing.fragment_of(a.device, a.dtype)
    settings = pick(config, "fragments_m", "fragments_n", "depth")
    if any(packing.STRIP % size for size in settings.values()):
        raise UnsupportedError(f"coopmat needs each of these to be 1, 2 or 4: {settings}.")
    settings |= pick(config, "subgroups_n") | packing.fragment_macros(shape)
    settings["local_size"] = config["subgroups_m"] * config["subgroups_n"] * a.device.subgroup_size
    rows, columns = (config[f"subgroups_{axis}"] * config[f"fragments_{axis}"] for axis in "mn")
    tile = rows * shape.m, columns * shape.n, config["depth"] * shape.k
    if not config["packed"]:
        settings |= {"aligned_k": product.k % 8 == 0, "aligned_n": product.n % 8 == 0}
        return _Launch("matmul/coopmat", settings, a, b, tile)
    left = packing.to_fragments(a, product.a_batch, product.m, product.k, is_b=False)
    right = packing.to_fragments(b, product.b_batch, product.k, product.n, is_b=True) if packed is None else packed
    return _Launch("matmul/coopmat_packed", settings, left, right, tile)


def _multiply(launch: _Launch, product: Product, c: Array, min_groups: int) -> None:
    """If c has too few tiles to make `min_groups` workgroups, several share each sum, and a second pass adds up."""
    tile_m, tile_n, tile_k = launch.tile
    tiles = product.batches * ceil_div(product.m, tile_m) * ceil_div(product.n, tile_n)
    wanted = min(min_groups // tiles, product.k // _LEAST_CHUNK) if product.k >= _LEAST_SPLIT else 1
    chunk = tile_k * ceil_div(product.k, tile_k * max(wanted, 1))
    splits, size = ceil_div(product.k, chunk), math.prod(product.shape)
    sums = c if splits == 1 else empty((splits, size), np.float32)
    arguments = product.arguments()
    settings = {"aligned_n": product.n % 4 == 0, "has_pairs": arguments["pairs"] is not None} | launch.settings
    shader(launch.shader)(
        arguments,
        a=launch.a,
        b=launch.b,
        c=sums,
        splits=splits,
        chunk=chunk,
        groups=tiles * splits,
        config={"OUTPUT_BITS": 8 * sums.dtype.itemsize} | settings,
    )
    if splits > 1:
        ways = min(1 << ceil_div(splits, 8).bit_length() - 1, 32)
        settings = {"local_size": (256 // ways, ways), "OUTPUT_BITS": 8 * c.dtype.itemsize}
        shader("matmul/add_splits")(partials=sums, c=c, size=size, splits=splits, threads=size, config=settings)


_LAUNCHES = {"tiled": _tiled, "block4x4": _block4x4, "coopmat": _coopmat, "vector": _vector}
_TILES, _SIDES = [32, 64, 128], [1, 2, 4, 8, 16, 32, 64]


@stage(
    variants={
        "tiled": {"tile_m": _TILES, "tile_n": _TILES, "tile_k": [8, 16], "thread_m": [4, 8], "thread_n": [4, 8, 16]},
        "block4x4": {"local_x": _SIDES, "local_y": _SIDES},
        "coopmat": {
            "subgroups_m": [1, 2, 4],
            "subgroups_n": [1, 2, 4],
            "fragments_m": [2, 4],
            "fragments_n": [2, 4],
            "depth": [2],
            "packed": [False, True],
        },
        "vector": {"local_size": [128, 256, 1024], "sharers": [8, 32, 128], "loads": [4, 8]},
    },
    default={"min_groups": 1, "early_fetch": False},
    reference=matmul_reference,
    check=_check,
    prepare=_prepare,
    prefer=_prefer,
    facts=_facts,
    flops=_flops,
    rules="matmul",
    planned=True,
    backward="vkkit.gradients.sums:matmul_backward",
)
def matmul(a: Array, b: Array | Weights, *, config: Config) -> Array:
    """`a @ b` for float32 or float16, in that type, summed in float32. Vectors and batch axes are as in NumPy.

    `b` may be the result of `matmul.pack`.
    """
    packed = b.packed if isinstance(b, Weights) and b.variant == config["variant"] else None
    product = product_of(a, _matrix(b))
    c = (empty if product.k else zeros)(product.shape, a.dtype)
    if c.nbytes and product.k:
        _multiply(
            _LAUNCHES[config["variant"]](a, _matrix(b), packed, product, config), product, c, config["min_groups"]
        )
    return c.with_count(a.device_count)


def pack(b: Any, variant: str = "block4x4") -> Weights:
    """A copy of a right operand, laid out once for "block4x4" or "coopmat". `matmul` then defaults to that variant."""
    if variant not in ("block4x4", "coopmat"):
        raise ValueError(f"matmul.pack: the variant is 'block4x4' or 'coopmat'; got {variant!r}.")
    b = b.copy() if isinstance(b, Array) else b
    b = _operand(b, "b", None)
    if not b.ndim or b.device_count is not None:
        raise ValueError(f"matmul.pack needs a vector or matrices whose shape the host knows; got {b!r}.")
    *batch, rows, columns = b.full_shape if b.ndim > 1 else (b.capacity, 1)
    if not b.nbytes:
        return Weights(b, variant, None)
    with using(b.device):
        if variant == "block4x4":
            return Weights(b, variant, packing.to_blocks(b, tuple(batch), rows, columns))
        return Weights(b, variant, packing.to_fragments(b, tuple(batch), rows, columns, is_b=True))


matmul.pack = pack  # type: ignore[attr-defined]
matmul.grid_for = _grid_for  # type: ignore[method-assign]  # mode= would also change the keys in tuned.json
