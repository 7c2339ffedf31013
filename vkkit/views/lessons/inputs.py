"""The checks that the lessons make of a reader's own data."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np


def whole_number(value: Any, name: str, low: int, high: int) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} is a whole number; got {value!r}.")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}; got {value}.")
    return int(value)


def one_of(value: Any, name: str, options: Sequence[Any]) -> Any:
    if value not in options:
        raise ValueError(f"{name} is one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def some_numbers(values: Any, name: str) -> np.ndarray:
    """A flat copy on the host, so that a later change to the original cannot reach the picture."""
    values = np.asarray(values).flatten()
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be bools, integers or floats, not {values.dtype}.")
    if not len(values):
        raise ValueError(f"{name} is empty, so there is nothing to draw.")
    return values
