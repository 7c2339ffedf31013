"""Compares a stage's result with its reference's."""

from typing import Any

import numpy as np

from vkkit.runtime.array import Array

RELATIVE_TOLERANCE = {2: 2e-3, 4: 1e-4, 8: 1e-10}  # by the bytes in a float


class Mismatch(AssertionError):
    """A wrong result. Where elements differ, it holds both arrays, and `wrong` marks the places."""

    def __init__(
        self,
        message: str,
        output: str = "result",
        got: np.ndarray | None = None,
        expected: np.ndarray | None = None,
        wrong: np.ndarray | None = None,
    ) -> None:
        super().__init__(message)
        self.output, self.got, self.expected, self.wrong = output, got, expected, wrong

    @property
    def index(self) -> tuple[int, ...] | None:
        """Of the first wrong element."""
        return None if self.wrong is None else _first(self.wrong)


def _first(wrong: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))


def is_list_of_arrays(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Array)


def to_host(value: Any) -> Any:
    """The same structure, with NumPy arrays in place of Arrays."""
    if isinstance(value, Array):
        return value.numpy()
    if isinstance(value, tuple) or is_list_of_arrays(value):
        parts = map(to_host, value)
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    if isinstance(value, dict):
        return {key: to_host(part) for key, part in value.items()}
    return value


def require(good: np.ndarray, got: np.ndarray, expected: np.ndarray, output: str = "result") -> None:
    """Raises a Mismatch that names the first element that is not `good`."""
    if not np.all(good):
        wrong = ~np.asarray(good)
        at = _first(wrong)
        place = f"{output}{list(at) if at else ''}"
        message = f"{place} is {got[at]}, but should be {expected[at]}. {wrong.sum():,} of {wrong.size:,} are wrong."
        raise Mismatch(message, output, got, expected, wrong)


def compare(got: Any, expected: Any, rtol: Any = None, atol: Any = None, output: str = "result") -> None:
    """Integers must be equal, and floats within `atol + rtol * |expected|`. NaN matches NaN.

    `rtol` defaults by the width of the float; `atol` to `rtol` times the median magnitude of what is expected.
    """
    if isinstance(got, dict):
        if not isinstance(expected, dict) or got.keys() != expected.keys():
            raise Mismatch(f"The stage returned {', '.join(map(str, got))}, but its reference did not.")
        for name in got:
            compare(got[name], expected[name], rtol, atol, str(name))
        return
    if isinstance(got, tuple):
        if not isinstance(expected, tuple | list) or len(got) != len(expected):
            raise Mismatch(f"The stage returned {len(got)} arrays, but its reference did not.")
        names = getattr(got, "_fields", [f"{output}[{index}]" for index in range(len(got))])
        for name, part, wanted in zip(names, got, expected, strict=True):
            compare(part, wanted, rtol, atol, name)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        raise Mismatch(f"{output} has shape {got.shape}, but should have {expected.shape}.", output, got, expected)
    good = got == expected
    if got.dtype.kind in "fc" and not good.all():
        rtol = RELATIVE_TOLERANCE[got.real.dtype.itemsize] if rtol is None else rtol
        exact = expected.astype(np.result_type(expected, np.float64))
        finite = np.isfinite(exact)
        if atol is None:
            atol = rtol * np.median(np.abs(exact[finite])) if finite.any() else 0
        with np.errstate(invalid="ignore", over="ignore"):
            close = finite & (np.abs(got - exact) <= atol + rtol * np.abs(exact))
            good = good | close | (np.isnan(got) & np.isnan(exact)) | (got == exact.astype(got.dtype))
    require(good, got, expected, output)
