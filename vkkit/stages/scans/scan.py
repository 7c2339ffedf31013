"""Prefix sums and reductions."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    LOOKBACK,
    RELATIVE_TOLERANCE,
    Array,
    Config,
    bits_of,
    ceil_div,
    compare,
    empty,
    flat,
    glsl_kind,
    glsl_type,
    length_of,
    lookback_state,
    pick,
    require_whole_subgroups,
    shader,
    stage,
    uploads,
)

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_GRID = {"local_size": [64, 128, 256, 512, 1024], "items": [8, 16, 28, 64, 128, 256]}


def _result_type(source: np.dtype, asked: DTypeLike | None) -> np.dtype:
    if asked is None:
        return np.dtype(f"{source.kind.replace('b', 'u')}{max(source.itemsize, 4)}")
    dtype = np.dtype(asked)
    if dtype.kind not in "iuf" or dtype.itemsize not in (4, 8):
        raise TypeError(f"dtype must be an integer or a float of 32 or 64 bits, not {dtype}.")
    if source.kind == "f" and dtype.kind != "f":
        raise TypeError(f"Floats cannot be accumulated as {dtype}. Round them first, or ask for a float.")
    return dtype.newbyteorder("=")


def _identity(op: str, dtype: np.dtype) -> Any:
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"sum": 0, "min": high, "max": low}[op]


def _accumulated(x: Any, op: str, dtype: DTypeLike | None) -> np.ndarray:
    """The identity, then every inclusive prefix. Floats are summed in float64."""
    x = np.ravel(x)
    dtype = _result_type(x.dtype, dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.concatenate([np.array([_identity(op, dtype)], dtype), x.astype(dtype)])
        return _UFUNCS[op].accumulate(values, dtype=np.float64 if dtype.kind == "f" else dtype).astype(dtype)


def scan_reference(x: Any, op: str = "sum", exclusive: bool = False, dtype: DTypeLike | None = None) -> np.ndarray:
    prefixes = _accumulated(x, op, dtype)
    return prefixes[:-1] if exclusive else prefixes[1:]


def reduce_reference(x: Any, op: str = "sum", dtype: DTypeLike | None = None) -> np.ndarray:
    return np.asarray(_accumulated(x, op, dtype)[-1])


def _check(result: np.ndarray, expected: np.ndarray, x: np.ndarray, op: str) -> None:
    """Exact, but for float sums: their error is relative to the sum of the magnitudes so far."""
    atol: Any = 0
    if op == "sum" and result.dtype.kind == "f":
        magnitudes = np.nan_to_num(np.abs(np.ravel(x), dtype=np.float64), posinf=0)
        atol = RELATIVE_TOLERANCE[result.itemsize] * (magnitudes.cumsum() if result.ndim else magnitudes.sum())
    compare(result, expected, rtol=0, atol=atol)


def _tile(config: Config) -> int:
    """The elements in a tile, for shaders whose threads load up to four at a time."""
    if config["items"] % 4 or config["items"] > 256:
        raise UnsupportedError(f"config 'items' must be a multiple of 4, up to 256; got {config['items']}.")
    require_whole_subgroups(config)
    return int(config["local_size"] * config["items"])


class _Operation:
    """One operator on one result type, and the dispatches that scan and reduce are made of."""

    def __init__(self, x: Array, op: str, asked: DTypeLike | None, config: Config) -> None:
        dtype = _result_type(x.dtype, asked)
        if op not in _UFUNCS:
            raise ValueError(f"op is 'sum', 'min' or 'max'; got {op!r}.")
        self.dtype, self.config, self.tile = dtype, config, _tile(config)
        self._as_bits = np.float64 in (x.dtype, dtype) and "shaderFloat64" not in x.device.features
        if self._as_bits and (op == "sum" or x.dtype != dtype):
            advice = "Convert it first, with np.asarray(x, np.float32)" if x.dtype == np.float64 else "Leave dtype out"
            raise UnsupportedError(
                f"The {op} of {x.dtype} as {dtype} needs shaderFloat64, which {x.device.name} lacks. {advice}."
            )
        self._stored = np.dtype(np.uint64) if self._as_bits else dtype
        self._width = 16 // dtype.itemsize  # as in shaders/scans/scan/element.glsl
        self._macros = {
            "OP": op.upper(),
            "OUTPUT": glsl_type(self._stored),
            "KIND": glsl_kind(dtype),
            "BITS": 8 * dtype.itemsize,
            "AS_BITS": self._as_bits,
        }

    def _input(self, x: Array) -> Array:
        """A minimum or a maximum needs no arithmetic, so a device without float64 finds it from the bits."""
        return bits_of(x) if self._as_bits else x

    def _settings(self, x: Array) -> Config:
        element = {"INPUT_RUN": glsl_type(x.dtype, self._width), "INPUT_BITS": 8 * x.dtype.itemsize}
        return self._macros | element | pick(self.config, "local_size", "items")

    def totals(self, x: Array) -> Array:
        """One total for each tile."""
        x, totals = self._input(x), empty(max(ceil_div(x.capacity, self.tile), 1), self._stored)
        shader("scan/totals")(x=x, totals=totals, **length_of(x), groups=totals.capacity, config=self._settings(x))
        return totals

    def scan(self, x: Array, exclusive: bool) -> Array:
        x, result = self._input(x), empty(x.capacity, self._stored)
        tiles = ceil_div(x.capacity, self.tile)
        looks_back = tiles > 1 and self.config["variant"] == "lookback"
        has_carries = tiles > 1 and not looks_back
        settings = {"exclusive": exclusive, "looks_back": looks_back, "has_carries": has_carries}
        settings |= pick(self.config, *LOOKBACK) | {"OUTPUT_RUN": glsl_type(self._stored, self._width)}
        settings |= {"WATCHED": bool(self.config["watched"])}
        notes = {}
        if self.config["watched"]:
            notes = {"tile_values": empty((tiles, 2), self._stored), "tile_looks": empty((tiles, 2), np.uint32)}
        shader("scan/scan")(
            notes,
            x=x,
            result=result,
            state=lookback_state(tiles) if looks_back else None,
            carries=self.scan(self.totals(x), exclusive=True) if has_carries else None,
            **length_of(x),
            groups=tiles,
            config=self._settings(x) | settings,
        )
        return result


@stage(
    variants={"lookback": _GRID, "blocks": _GRID},
    default={**LOOKBACK, "watched": False},
    reference=scan_reference,
    check=_check,
    prepare=uploads("x"),
    rules="scan",
    planned=True,
)
def scan(
    x: Array, op: str = "sum", exclusive: bool = False, dtype: DTypeLike | None = None, *, config: Config
) -> Array:
    """The running "sum", "min" or "max" of the flattened `x`; with `exclusive`, of what precedes each element.

    Types narrower than 32 bits widen to 32. Integers wrap. NaN spreads, as in NumPy.
    """
    x = flat(x, "x")
    operation = _Operation(x, op, dtype, config)
    return operation.scan(x, bool(exclusive)).view(operation.dtype).with_count(x.device_count)


@stage(space=_GRID, reference=reduce_reference, check=_check, prepare=uploads("x"), rules="reduce", planned=True)
def reduce(x: Array, op: str = "sum", dtype: DTypeLike | None = None, *, config: Config) -> Array:
    """The "sum", "min" or "max" of all of `x`, as a device scalar of the type that `scan` would give."""
    x = flat(x, "x")
    operation = _Operation(x, op, dtype, config)
    if op != "sum" and not x.capacity:
        raise ValueError(f"An empty array has no {op}.")
    x = operation.totals(x)
    while x.capacity > 1:
        x = operation.totals(x)
    return x.view(operation.dtype).reshape(())
