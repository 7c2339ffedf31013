"""Arrays that must be equally long, when some of their lengths live on the device."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from vkkit.runtime.array import Array, fault_flag, place_of, view_of
from vkkit.runtime.kernel import shader
from vkkit.runtime.operators import empty


def same_length(
    what: str, arrays: Mapping[str, Array], warn_if: Literal["longer", "unequal"] | None = None
) -> list[Array]:
    """The arrays, with one capacity and one count. It is a ValueError if their numbers of rows differ.

    What the host cannot tell is raised by the next read-back, and the shortest length counts until then. For arrays of
    one capacity, `warn_if` makes that a warning: where one is "longer" than the first, or for any "unequal" length.
    """
    (first_name, first), *others = arrays.items()
    capacity, count = first.capacity, first.device_count
    # One message for all the pairs, so that one mistake is reported once.
    problem = f"{what}: {', '.join(list(arrays)[:-1])} and {list(arrays)[-1]} differ in length on the device"
    for name, other in others:
        for known, rest in (first, other), (other, first):
            if known.device_count is None and known.capacity > rest.capacity:
                shapes = f"{_shape(first)} and {_shape(other)}"
                raise ValueError(f"{what}: {first_name} and {name} differ in length, with the shapes {shapes}.")
        if other.capacity == first.capacity and place_of(other.device_count) == place_of(first.device_count):
            continue
        error = fault_flag(ValueError, f"{problem}. Compact them with the same mask.")
        longer = shorter = error
        if warn_if and other.capacity == first.capacity:
            advice = "Compact them with the same mask, or give them one count through with_count()."
            longer = fault_flag(UserWarning, f"{problem}, and the shortest counted. {advice}")
            shorter = longer if warn_if == "unequal" else error
        least = empty((), np.uint32)
        shader("runtime/lengths")(
            first=first.device_count,
            second=other.device_count,
            so_far=count,
            capacities=[first.capacity, other.capacity, capacity],
            least=least,
            longer=longer,
            shorter=shorter,
            groups=1,
        )
        capacity, count = min(capacity, other.capacity), least
    return [_first_rows(array, capacity, count) for array in arrays.values()]


def _shape(x: Array) -> str:
    return str(x.full_shape) if x.device_count is None else f"at most {x.full_shape}"


def _first_rows(x: Array, capacity: int, count: Array | None) -> Array:
    if count is None:
        return x
    rows = view_of(x, (capacity, *x.full_shape[1:])).with_count(count)
    rows.max_value = x.max_value
    return rows
