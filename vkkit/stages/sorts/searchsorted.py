"""Finding values' places in a sorted array."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    Array,
    Config,
    bits_of,
    ceil_div,
    empty,
    glsl_kind,
    length_of,
    pick,
    require_numbers,
    shader,
    stage,
    uploads,
)

_LOCAL_SIZES = [64, 128, 256, 512, 1024]


def searchsorted_reference(a: Any, v: Any, side: Any = "left") -> np.ndarray:
    with np.errstate(invalid="ignore"):  # converting a signalling NaN
        return np.asarray(np.searchsorted(a, v, side), np.uint32)


def _key_type(a: Array, v: Array) -> np.dtype:
    """What they are compared as. Where NumPy promotes to a narrower float, that is exact, and so is float64."""
    common = np.result_type(a.dtype, v.dtype)
    return np.dtype(np.float64) if common.kind == "f" and a.dtype != v.dtype else common


def _macros(**types: np.dtype) -> Config:
    """The types, for shaders/sorts/searchsorted/keys.glsl."""
    widths = {f"{name}_BITS": 8 * dtype.itemsize for name, dtype in types.items()}
    return widths | {f"{name}_KIND": glsl_kind(dtype) for name, dtype in types.items()}


def _facts(arguments: Mapping[str, Any]) -> dict[str, int]:
    a, v = arguments["a"], arguments["v"]
    for name in "av":
        require_numbers(arguments[name], f"searchsorted: {name}")
    a_bits, v_bits = a.capacity.bit_length() - 1, math.prod(v.full_shape).bit_length() - 1
    return {"a_bits": a_bits, "v_bits": v_bits, "v_over_a_bits": v_bits - a_bits, "key_bytes": _key_type(a, v).itemsize}


def _nodes_in(levels: int) -> int:
    return int(5**levels - 1) // 4


def _through_tree(a: Array, v: Array, arguments: dict[str, Any], config: Config) -> None:
    key, levels = _key_type(a, v), 1
    if config["items"] > 16 or config["shared_levels"] > 6:
        raise UnsupportedError("searchsorted: config 'items' is at most 16, and 'shared_levels' at most 6.")
    while 5**levels <= a.capacity:
        levels += 1
    nodes = _nodes_in(levels - 1) + a.capacity // 5 + 1  # the last level stops where a does
    tree = empty((nodes, 4), f"u{max(key.itemsize, 4)}")
    shader("searchsorted/build")(
        a=bits_of(a),
        tree=tree,
        **length_of(a),
        nodes=nodes,
        root_step=5 ** (levels - 1),
        threads=nodes,
        config={"local_size": 256} | _macros(KEY=key, A=a.dtype),
    )
    settings = pick(config, "local_size", "items", "shared_levels") | _macros(KEY=key, V=v.dtype)
    shader("searchsorted/descend")(
        arguments,
        tree=tree,
        nodes=nodes,
        levels=levels,
        groups=min(config["groups"], ceil_div(math.prod(v.full_shape), config["local_size"] * config["items"])),
        config=settings | {"shared_nodes": _nodes_in(config["shared_levels"])},
    )


@stage(
    variants={
        "bisect": {"local_size": _LOCAL_SIZES},
        "tree": {"groups": [132, 264, 528, 2048], "local_size": _LOCAL_SIZES[2:], "items": [1, 2, 4, 8]},
    },
    default={"shared_levels": 4},
    reference=searchsorted_reference,
    prepare=uploads("a", "v"),
    rules="searchsorted",
    facts=_facts,
    planned=True,
)
def searchsorted(a: Array, v: Array, side: str = "left", *, config: Config) -> Array:
    """`np.searchsorted`: for each of `v`, the uint32 place in the sorted `a` where it would go.

    That is before any equal elements, or after them with `side="right"`. The order is that of `sort`.

        vkkit.searchsorted([10, 20, 20, 30], [20, 35])  # [1, 4]
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side is 'left' or 'right'; got {side!r}.")
    if a.ndim != 1:
        raise ValueError(f"searchsorted: a must be one-dimensional; got shape {a.full_shape}. Use .reshape(-1).")
    sought = length_of(v.with_count(None).reshape(-1))["capacity"]
    result = empty(v.full_shape, np.uint32)
    arguments = {"v": bits_of(v), "result": result, "right": side == "right", **length_of(a)}
    arguments |= {"v_count": v.device_count, "v_capacity": v.capacity, "v_per_row": math.prod(v.full_shape[1:])}
    if config["variant"] == "tree" and a.capacity and sought:
        _through_tree(a, v, arguments, config)
    else:
        settings = pick(config, "local_size") | _macros(KEY=_key_type(a, v), A=a.dtype, V=v.dtype)
        shader("searchsorted/bisect")(arguments, a=bits_of(a), threads=sought, config=settings)
    return result.with_count(v.device_count)
