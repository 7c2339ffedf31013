"""Compares a stage's result with its reference's."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from vkkit.framework import trees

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


def require(good: np.ndarray, got: np.ndarray, expected: np.ndarray, output: str = "result") -> None:
    """Raises a Mismatch that names the first element that is not `good`."""
    if not np.all(good):
        wrong = ~np.asarray(good)
        at = _first(wrong)
        place = f"{output}{list(at) if at else ''}"
        message = f"{place} is {got[at]}, but should be {expected[at]}. {wrong.sum():,} of {wrong.size:,} are wrong."
        raise Mismatch(message, output, got, expected, wrong)


def _paired(got: Any, names: Any, children: Collection[Any], expected: Any, output: str) -> Iterable[tuple[Any, ...]]:
    """Each part of a result, with its name and what it should be. A named tuple may be given as a plain one."""
    wanted_names, wanted = trees.parts(expected) or (None, expected if isinstance(expected, list | np.ndarray) else ())
    if names is None or (isinstance(expected, tuple | list) and not isinstance(got, dict)):
        if isinstance(expected, dict) or not np.iterable(wanted) or len(wanted) != len(children):
            raise Mismatch(f"The stage returned {len(children)} arrays, but its reference did not.")
        labels = names or [f"{output}[{index}]" for index in range(len(children))]
        return zip(labels, children, wanted, strict=True)
    if wanted_names is None or set(names) != set(wanted_names):
        raise Mismatch(f"The stage returned {', '.join(map(str, names))}, but its reference did not.")
    by_name = dict(zip(wanted_names, wanted, strict=True))
    return [(str(name), child, by_name[name]) for name, child in zip(names, children, strict=True)]


def compare(got: Any, expected: Any, rtol: Any = None, atol: Any = None, output: str = "result") -> None:
    """Integers must be equal, and floats within `atol + rtol * |expected|`. NaN matches NaN.

    `rtol` defaults by the width of the float; `atol` to `rtol` times the median magnitude of what is expected.
    """
    if opened := trees.parts(got):
        for name, part, wanted in _paired(got, *opened, expected, output):
            compare(part, wanted, rtol, atol, name)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        raise Mismatch(f"{output} has shape {got.shape}, but should have {expected.shape}.", output, got, expected)
    good = got == expected
    if got.dtype.kind in "fc" and not good.all():
        rtol = RELATIVE_TOLERANCE[got.real.dtype.itemsize] if rtol is None else rtol
        with np.errstate(invalid="ignore"):  # of signalling NaNs
            exact = expected.astype(np.result_type(expected, np.float64))
        finite = np.isfinite(exact)
        if atol is None:
            atol = rtol * np.median(np.abs(exact[finite])) if finite.any() else 0
        with np.errstate(invalid="ignore", over="ignore"):
            close = finite & (np.abs(got - exact) <= atol + rtol * np.abs(exact))
            good = good | close | (np.isnan(got) & np.isnan(exact)) | (got == exact.astype(got.dtype))
    require(good, got, expected, output)
