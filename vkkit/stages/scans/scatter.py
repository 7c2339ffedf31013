"""Combining values into the rows that their indices name."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import (
    MAX_LENGTH,
    RELATIVE_TOLERANCE,
    Array,
    Config,
    OutOfRangeError,
    asarray,
    bits_of,
    ceil_div,
    compare,
    empty,
    fault_flag,
    glsl_kind,
    length_of,
    pick,
    require_numbers,
    require_whole_subgroups,
    same_length,
    shader,
    stage,
    view_of,
    zeros,
)
from vkkit.stages.arrays.take import take, uploaded_indices
from vkkit.stages.scans.monoids import result_type
from vkkit.stages.scans.scan import reduce, scan
from vkkit.stages.sorts.sort import argsort

Shape = tuple[int, ...]

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_MOST_COPIES = 64  # of a cell in a workgroup's table; one thread has to add them up
_FILLS = 256  # values for each slot, from which a larger table pays for being cleared and emptied


def scatter_reference(values: Any, indices: Any, length: Any, op: str = "sum") -> np.ndarray:
    """Floats are summed in float64."""
    values, indices = np.asarray(values), np.asarray(indices).astype(np.int64)
    dtype = result_type(values.dtype, None)
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    shape = (int(length), *values.shape[indices.ndim :])
    result = np.full(shape, {"sum": 0, "min": high, "max": low}[op], np.float64 if dtype.kind == "f" else dtype)
    with np.errstate(all="ignore"):
        _UFUNCS[op].at(result, indices, values.astype(result.dtype))
        return result.astype(dtype)


def tolerance(values: np.ndarray, indices: Any, length: Any) -> Any:
    """How far off each sum may be. Floats round once for each term, up to a limit, and subnormal terms may be lost."""
    if values.dtype.kind != "f":
        return 0
    limits = np.finfo(result_type(values.dtype, None))
    with np.errstate(invalid="ignore"):
        sizes = np.nan_to_num(np.abs(values, dtype=np.float64), posinf=0)
    terms, magnitudes = (scatter_reference(one, indices, length) for one in (np.ones_like(sizes), sizes))
    share = np.minimum(terms * limits.eps, 10 * RELATIVE_TOLERANCE[limits.dtype.itemsize])
    return share * magnitudes + terms * limits.tiny


def _check(result: Any, expected: Any, values: Any, indices: Any, length: Any, op: str = "sum") -> None:
    compare(result, expected, rtol=0, atol=tolerance(values, indices, length) if op == "sum" else 0)


def _most_rows(length: Any) -> int:
    if isinstance(length, Array):
        if length.max_value is None or length.dtype != np.uint32 or length.ndim:
            raise TypeError(f"scatter: a length on the device is an Array's .count; got {length!r}. Use int(length).")
        return length.max_value
    try:
        rows = operator.index(length)
    except TypeError:
        raise TypeError(f"scatter: length is the number of rows in the result; got {length!r}.") from None
    if not 0 <= rows <= MAX_LENGTH:
        raise ValueError(f"scatter: length is from 0 to {MAX_LENGTH:,}; got {rows:,}.")
    return rows


def _prepare(arguments: dict[str, Any]) -> None:
    values, rows = arguments["values"], _most_rows(arguments["length"])
    # Python's numbers have no width of their own, and every device is quick with 32 bits.
    if type(values) is int and -(2**31) <= values < 2**31:
        values = np.int32(values)
    elif type(values) is float and (abs(values) < 2.0**127 or not math.isfinite(values)):
        values = np.float32(values)
    arguments["values"] = asarray(values)
    arguments["indices"] = uploaded_indices(arguments["indices"], rows, "scatter")


def _facts(arguments: Mapping[str, Any]) -> dict[str, int]:
    values = arguments["values"]
    has_wide_atomics = values.device.features >= {"shaderBufferInt64Atomics", "shaderSharedInt64Atomics"}
    return {"value_bytes": values.dtype.itemsize, "has_wide_atomics": has_wide_atomics}


def _paired(values: Array, indices: Array) -> tuple[Array, Array]:
    """Checks that there is a value, or a row of them, for each index."""
    require_numbers(values, "scatter: values")
    if indices.dtype.kind not in "iu":
        raise TypeError(f"scatter: indices must be integers, not {indices.dtype}.")
    if values.ndim and indices.ndim:
        if values.ndim < indices.ndim or values.full_shape[1 : indices.ndim] != indices.full_shape[1:]:
            shapes = f"{values.full_shape} and {indices.full_shape}"
            raise ValueError(f"scatter: values is a scalar, or its shape starts with that of indices; got {shapes}.")
        values, indices = same_length("scatter", {"values": values, "indices": indices})
    elif values.device_count is not None:
        raise ValueError("scatter: values has its length on the device, so it needs an index for each of its rows.")
    if (size := max(math.prod(one.full_shape) for one in (values, indices))) > MAX_LENGTH:
        raise UnsupportedError(f"scatter takes at most {MAX_LENGTH:,} values; got {size:,}.")
    return values, indices


def _index_arguments(indices: Array, shape: Shape, row_count: Array | None) -> tuple[dict[str, Any], Config]:
    """The push constants and the macros with which a shader turns indices into rows."""
    arguments = {
        "indices": bits_of(indices),
        "fault": fault_flag(OutOfRangeError, "scatter: an index on the device was out of range. It was left out."),
        **length_of(indices),
        "indices_per_row": math.prod(indices.full_shape[1:]),
        "row_count": row_count,
        "row_capacity": shape[0],
    }
    return arguments, {"INDEX_KIND": glsl_kind(indices.dtype), "INDEX_BITS": 8 * indices.dtype.itemsize}


def _by_atomics(values: Array, indices: Array, shape: Shape, row_count: Array | None, op: str, config: Config) -> Array:
    require_whole_subgroups(config)
    slots, cells, width = config["slots"], math.prod(shape), math.prod(shape[1:])
    if config["items"] % 4 or config["items"] > 32 or config["rounds"] > 1024 or slots < 2 or slots & slots - 1:
        raise UnsupportedError(
            "scatter: config 'items' is a multiple of 4 up to 32, 'rounds' at most 1,024, and 'slots' a power of 2."
        )
    result = zeros(shape, dtype := result_type(values.dtype, None))
    device, bits = result.device, 8 * dtype.itemsize
    # Lanes merge with those a power of 2 away, so that is how far apart a column's are.
    columns = width if width >= device.subgroup_size else 1 << (width - 1).bit_length()
    tasks = ceil_div(math.prod(indices.full_shape), config["items"]) * columns if width else 0
    rounds, room = config["rounds"], device.limits["maxComputeSharedMemorySize"] // dtype.itemsize - 2
    # A result that is a little too large for the table would have all its atomics on a few lines of memory.
    if slots < cells <= (larger := min(ceil_div(cells, slots) * slots, room)) <= tasks * config["items"] // _FILLS:
        slots, rounds = larger, rounds * ceil_div(larger, slots)
    copies = min(max(slots >> (cells - 1).bit_length(), 1), _MOST_COPIES)
    arguments, macros = _index_arguments(indices, shape, row_count)
    number = {"OP": op.upper(), "KEY_KIND": glsl_kind(dtype), "KEY_BITS": bits}
    adds_floats = op == "sum" and dtype.kind == "f" and f"shaderBufferFloat{bits}AtomicAdd" in device.features
    macros |= number | {"VALUE_BITS": 8 * values.dtype.itemsize, "FLOAT_ATOMICS": adds_floats}
    shader("scatter/accumulate")(
        arguments,
        values=bits_of(values),
        result=bits_of(result),
        width=width,
        columns=columns,
        rounds=rounds,
        copies=copies,
        one_value=not values.ndim,
        threads=ceil_div(tasks, rounds),
        config=pick(config, "local_size", "items") | {"slots": slots, "direct": cells <= slots} | macros,
    )
    if op == "min" or (op == "max" and dtype.kind != "u"):  # the rank of an unsigned maximum is the number itself
        shader("scatter/finish")(result=bits_of(result), cells=cells, threads=cells, config=number)
    return result


def _by_sorting(values: Array, indices: Array, shape: Shape, row_count: Array | None, op: str) -> Array:
    """Sorted by row, the values are segments to reduce. A spare row at the end takes those with a bad index."""
    n, spare = math.prod(indices.full_shape), shape[0]
    rows, live = empty(n, np.uint32), empty((), np.uint32)
    arguments, macros = _index_arguments(indices, shape, row_count)
    shader("scatter/rows")(arguments, rows=rows, live=live, threads=max(n, 1), config=macros)
    rows = rows.with_count(live)
    if values.ndim:
        order = argsort(rows, bits=(0, max(spare.bit_length(), 1)))
        ordered = take(values.with_count(None).reshape(n, *shape[1:]), order)
    else:
        ordered = take(values.reshape(1), zeros(n, np.uint32).with_count(live))
    offsets = scan(scatter(1, rows, spare + 2, config={"variant": "atomics"}), exclusive=True)
    return view_of(reduce(ordered, op, segments=offsets), shape)


@stage(
    variants={
        "atomics": {"local_size": [128, 256, 512, 1024], "items": [4, 8, 16], "rounds": [1, 4, 16]},
        "sorted": {"reduce.local_size": [64, 128, 256]},
    },
    default={"slots": 1024},
    reference=scatter_reference,
    check=_check,
    prepare=_prepare,
    rules="scatter",
    facts=_facts,
    planned=True,
    backward="vkkit.gradients.sums:scatter_backward",
)
def scatter(values: Array, indices: Array, length: int | Array, op: str = "sum", *, config: Config) -> Array:
    """`length` rows, of which row i is the "sum", "min" or "max" of the `values` whose index is i.

    `values` has a number or a row for each index, or is one scalar for all. Rows that no index names hold the identity.
    Types are as for `reduce`. An index out of range raises IndexError: at once if it is on the host, else at the next
    read-back.

        vkkit.scatter([1.0, 2.0, 4.0], [2, 0, 2], 4)  # [2, 0, 5, 0]
        vkkit.scatter(1, [2, 0, 2], 4)  # counts: [1, 0, 2, 0]
    """
    if not isinstance(op, str) or op not in _UFUNCS:
        raise ValueError(f"scatter: op is 'sum', 'min' or 'max'; got {op!r}.")
    values, indices = _paired(values, indices)
    shape = _most_rows(length), *values.full_shape[indices.ndim :]
    row_count = length if isinstance(length, Array) else None
    if op == "sum" and values.dtype == np.float64 and "shaderFloat64" not in values.device.features:
        advice = "Convert it first, with np.asarray(x, np.float32)"
        raise UnsupportedError(f"A sum of float64 needs shaderFloat64, which {values.device.name} lacks. {advice}.")
    if config["variant"] == "sorted":
        return _by_sorting(values, indices, shape, row_count, op).with_count(row_count)
    return _by_atomics(values, indices, shape, row_count, op, config).with_count(row_count)
