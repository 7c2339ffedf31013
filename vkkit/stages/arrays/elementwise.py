"""A function of elements over whole arrays, in one dispatch."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from vkkit.kit import (
    Array,
    Config,
    asarray,
    empty,
    flatten,
    overlap,
    place_of,
    rebuild,
    same_length,
    stage,
    view_of,
)
from vkkit.stages.arrays.dispatch import dispatch
from vkkit.stages.arrays.formula import Formula
from vkkit.stages.arrays.strided import Positions, Shape, Strided

Operand = Array | Strided | Positions
_SPACE = {"local_size": [64, 128, 256, 512], "width": [1, 2, 4, 8], "items": [1, 2, 4]}


def _leaves(arguments: Any) -> tuple[list[Any], Any]:
    return flatten(arguments, is_leaf=lambda node: isinstance(node, Strided | Positions))


def _operands(arguments: Any) -> list[Any]:
    return [one for one in _leaves(arguments)[0] if isinstance(one, Operand)]


def _uploaded(leaf: Any) -> Any:
    """Numbers and other settings stay on the host, and reach the function as they are."""
    is_array = hasattr(leaf, "__array__") or hasattr(leaf, "__dlpack__") or isinstance(leaf, list | range)
    return asarray(leaf) if is_array and not isinstance(leaf, np.generic | type) else leaf


class _Traced(Formula):
    """Its inputs are the arrays among the function's arguments. It is called with all of those arguments."""

    def __init__(self, function: Callable[..., Any], arguments: Any) -> None:
        leaves, structure = _leaves(arguments)

        def of_arrays(*values: Any) -> Any:
            remaining = iter(values)
            return function(
                *rebuild(structure, [next(remaining) if isinstance(one, Operand) else one for one in leaves])
            )

        super().__init__(of_arrays, [one.dtype for one in _operands(arguments)])
        self.function, self.__name__ = function, getattr(function, "__name__", type(function).__name__)


def _prepare(given: dict[str, Any]) -> None:
    if not callable(function := given["function"]):
        raise TypeError(f"elementwise takes a function and then its arrays; got {function!r} first.")
    leaves, structure = _leaves(given["arguments"])
    given["arguments"] = rebuild(structure, [*map(_uploaded, leaves)])
    if not isinstance(function, _Traced):
        given["function"] = _Traced(function, given["arguments"])


def elementwise_reference(function: Callable[..., Any], *arguments: Any) -> Any:
    leaves, structure = _leaves(arguments)
    leaves = [one.numpy() if isinstance(one, Strided | Positions) else one for one in leaves]
    leaves = [one.copy() if isinstance(one, np.ndarray) else one for one in leaves]  # it may use +=
    shape = np.broadcast_shapes(*(one.shape for one in leaves if isinstance(one, np.ndarray)))
    with np.errstate(all="ignore"):
        returned = function(*rebuild(structure, leaves))
    results, structure = flatten(tuple(returned) if isinstance(returned, list) else returned)
    return rebuild(structure, [np.broadcast_to(one, shape) for one in results])


def _strided(operand: Operand) -> Strided | Positions:
    return Strided.of(operand) if isinstance(operand, Array) else operand


def _rowed(operands: Sequence[Strided | Positions], ndim: int) -> dict[int, Strided | Positions]:
    """By their places: those that have the result's first axis, and are not broadcast along it."""
    full = {i: one for i, one in enumerate(operands) if len(one.shape) == ndim}
    return {i: one for i, one in full.items() if one.shape[0] != 1 or one.device_count is not None}


def _broadcast(operands: Sequence[Operand]) -> tuple[list[Any], Shape, Array | None]:
    """The operands, with one capacity; the shape of the result; and its count, if that lives on the device."""
    found = [*map(_strided, operands)]
    ndim, count = max((len(one.shape) for one in found), default=0), None
    if counted := [one for one in found if one.device_count is not None]:
        if any(len(one.shape) < ndim for one in counted):
            raise ValueError(
                "A length on the device can only be that of the first axis, but broadcasting would move it. "
                "Give that array more axes, as in x[:, None]."
            )
        rowed = _rowed(found, ndim)
        capacity, count = _common_length([*rowed.values()])
        for i, one in rowed.items():
            found[i] = one._replace(shape=(capacity, *one.shape[1:]))
    try:
        return found, np.broadcast_shapes(*(one.shape for one in found)), count
    except ValueError:
        shapes = " and ".join(str(one.shape) for one in found)
        raise ValueError(f"Arrays of the shapes {shapes} cannot be broadcast together.") from None


def _common_length(operands: Sequence[Strided | Positions]) -> tuple[int, Array | None]:
    first = operands[0]
    if all(
        (one.shape[0], place_of(one.device_count)) == (first.shape[0], place_of(first.device_count)) for one in operands
    ):
        return first.shape[0], first.device_count
    rows = [empty((one.shape[0], 0)).with_count(one.device_count) for one in operands]
    common, *_ = same_length("An expression or assignment", {f"array {i + 1}": one for i, one in enumerate(rows)})
    return common.capacity, common.device_count


@stage(
    space=_SPACE,
    reference=elementwise_reference,
    prepare=_prepare,
    rules="elementwise",
    planned=True,
    backward="vkkit.gradients.expressions:elementwise_backward",
)
def elementwise(function: Any, *arguments: Any, config: Config) -> Any:
    """`function(*arguments)` as NumPy would give it, in one dispatch. The function may return a tuple.

    It is traced once a call, and may use operators, ufuncs, np.where, np.clip, .astype and .view. Arrays are broadcast.

        y = vkkit.elementwise(lambda a, b: np.where(a > 0.5, a * b, np.exp(-a)), x, 2)
    """
    sources, shape, count = _broadcast(_operands(arguments))
    results = [empty(shape, dtype) for dtype in function.results]
    dispatch(function, sources, [*map(Strided.of, results)], count, config)
    return rebuild(function.structure, [one.with_count(count) for one in results])


@stage(
    space=_SPACE,
    prepare=_prepare,
    rules="elementwise",
    aliases=["elementwise"],
    planned=True,
    in_place=True,
    backward="vkkit.gradients.expressions:assign_backward",
)
def assign(target: Strided, function: Any, *arguments: Any, config: Config) -> Array | None:
    """`target[...] = function(*arguments)`, where the function gives the target's type.

    Returns how many rows it wrote, if only the device knows that. Where lengths differ, it writes none.
    """
    operands = [target, *_operands(arguments)]
    (whole, *sources), shape, count = _broadcast(operands)
    if shape != whole.shape:
        raise ValueError(f"Cannot assign values of the shape {shape} to elements of the shape {target.shape}.")
    if place_of(count) != place_of(target.device_count):
        count = agreed_count(_rowed([*map(_strided, operands)], len(shape)).values())
    if 0 not in shape:
        sources = [_apart_from(whole, one) for one in sources]
    dispatch(function, sources, [whole], count, config)
    return count


def live_length(count: Any, capacity: int) -> Any:
    """For traced functions: an array's number of rows, as uint32."""
    return np.uint32(capacity) if count is None else np.minimum(count, capacity)


def agreed_count(operands: Iterable[Operand]) -> Array:
    """Their length if they all have the same, and otherwise 0."""
    return elementwise(_agreed, *((one.device_count, one.shape[0]) for one in map(_strided, operands)))


def _agreed(*lengths: tuple[Any, int]) -> Any:
    first, *others = (live_length(*one) for one in lengths)
    for other in others:
        first = np.where(first == other, first, 0)
    return first


def _apart_from(target: Strided, source: Any) -> Any:
    """A source that another thread might overwrite is copied first."""
    if isinstance(source, Positions) or not overlap(source.reach(), target.reach()):
        return source
    places = [(one.reach().start, one.dtype.itemsize, one.broadcast(target.shape).strides) for one in (source, target)]
    return source if places[0] == places[1] else Strided.of(copied(source))


def same(x: Any) -> Any:
    return x


def copied(source: Strided) -> Array:
    """Its elements side by side, in memory of their own."""
    if source.dtype.itemsize in (1, 2, 4, 8):
        return elementwise(same, source.in_words()).view(source.dtype)
    result = empty(source.shape, source.dtype).with_count(source.device_count)
    assign(Strided.of(result).in_words(), same, source.in_words())
    return result


def cast(x: Any, dtype: np.dtype) -> Any:
    return x.astype(dtype)


def store(target: Strided, value: Array | np.generic) -> Array | None:
    """`target[...] = value`, as `assign` does it. A number must have the target's type."""
    if value.dtype != target.dtype:
        return assign(target, cast, value, target.dtype)
    words = target.in_words()
    return assign(words, same, Strided.of(value).in_words() if isinstance(value, Array) else value.view(words.dtype))


def copy_words(source: Array, target: Array) -> None:
    store(Strided.of(target), source)


def _times(count: Any, capacity: int, factor: int) -> Any:
    return live_length(count, capacity) * factor


def merged_leading_axes(x: Array, axes: int) -> Array:
    """A view in which its first `axes` are one, even if its length lives on the device."""
    merged, factor = math.prod(x.full_shape[:axes]), math.prod(x.full_shape[1:axes])
    count = x.device_count
    if count is not None and factor != 1:
        count = elementwise(_times, count, x.capacity, factor)
    return view_of(x, (merged, *x.full_shape[axes:]), count=count)
