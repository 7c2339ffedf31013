"""Takes a table's class, source and target columns as NumPy and pandas have them, missing values included."""

from typing import Any, NamedTuple

import numpy as np

from vkkit.kit import (
    Array,
    array,
    length_of,
    received,
    require_numbers,
    same_length,
)

NAMES = ("classes", "source", "target")
NO_CLASS, NO_VALUE = 1, 2  # as in shaders/class_stats/rows.glsl
_MAKE_CODES = "Pass the codes of `codes, names = pandas.factorize(column)`, or a categorical's `column.cat.codes`."
_NOT_NUMBERS = {  # by NumPy's kind of type
    **dict.fromkeys("UST", ("strings", "Convert it with pandas.to_numeric, which names any value that is no number.")),
    "m": ("durations", "Pass column.dt.total_seconds()."),
    "M": ("dates", "Pass a duration, as in (column - start).dt.total_seconds()."),
}


class Gapped(NamedTuple):
    """The classes of a table with gaps that no NaN can show. `missing` has NO_CLASS and NO_VALUE bits for each row."""

    classes: Any
    missing: Any


def _from_host(data: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """A column's values, and where it has none. Gaps are taken out first, or integers would turn into floats."""
    if hasattr(data, "isna") and data.ndim == 1:
        gaps = np.asarray(data.isna())
        present = np.asarray(data[~gaps] if gaps.any() else data)
    else:
        present = np.ma.asarray(data)
        if present.ndim != 1:
            raise ValueError(f"{name} must be one column; got the shape {present.shape}.")
        gaps = np.ma.getmaskarray(present) | (present.dtype == object and np.array(list(map(_is_gap, data)), bool))
        present = np.asarray(present.data[~gaps] if gaps.any() else present.data)
    if present.dtype == object:
        present = _unboxed(present.tolist())
    if present.dtype.kind not in "biuf":
        held, advice = _NOT_NUMBERS.get(present.dtype.kind, (present.dtype, "Convert it, as with .astype(float)."))
        if name == "classes":
            raise TypeError(f"classes holds {held}, but must hold integers. {_MAKE_CODES}")
        raise TypeError(f"{name} holds {held}, but must hold numbers of up to 64 bits. {advice}")
    if present.dtype.kind == "f" and name == "classes":
        known = ~np.isnan(present)
        gaps = gaps.copy()
        gaps[~gaps] = ~known
        present = _whole(present[known])
    if not gaps.any():
        return present, None
    floating = present.dtype.kind == "f"
    lowest = np.iinfo(present.dtype).min if present.dtype.kind == "i" else 0  # which cannot raise the largest class
    values = np.full(len(gaps), np.nan if floating else lowest, present.dtype)
    values[~gaps] = present
    return values, None if floating else gaps


def _is_gap(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType"  # pandas.NA, without importing pandas


def _unboxed(values: list[Any]) -> np.ndarray:
    """NumPy would make floats of integers that lie on both sides of 2**63."""
    unsigned = bool(values) and all(isinstance(one, int) for one in values) and min(values) >= 0
    return np.array(values, np.uint64 if unsigned and max(values).bit_length() == 64 else None)


def _whole(floats: np.ndarray) -> np.ndarray:
    """pandas makes floats of an integer column that has gaps."""
    with np.errstate(invalid="ignore"):
        integers = floats.astype(np.int64)
    if (wrong := integers != floats).any():
        raise ValueError(f"classes must be whole numbers; got {floats[wrong][0]}. Round them, or use pandas.factorize.")
    return integers


def from_host(columns: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray | None]:
    """The three columns as NumPy arrays (Arrays stay as they are), and the `missing` bytes if there are any gaps."""
    classes, missing = columns["classes"] if isinstance(columns["classes"], Gapped) else (columns["classes"], None)
    values: dict[str, Any] = {}
    gaps: dict[str, np.ndarray | None] = {}
    for name, data in zip(NAMES, map(received, (classes, columns["source"], columns["target"])), strict=True):
        values[name], gaps[name] = (data, None) if isinstance(data, Array) else _from_host(data, name)
        if values[name].ndim != 1:
            raise ValueError(f"{name} must be one column; got {data!r}.")
    known = {name: len(one) for name, one in values.items() if getattr(one, "device_count", None) is None}
    if len(set(known.values())) > 1:
        raise ValueError("The columns differ in length: " + ", ".join(f"{k} has {n:,}" for k, n in known.items()) + ".")
    for name, bit in zip(NAMES, (NO_CLASS, NO_VALUE, NO_VALUE), strict=True):
        if (where := gaps[name]) is not None:
            missing = where * np.uint8(bit) | (0 if missing is None else np.asarray(missing))
    return values, missing


def upload(arguments: dict[str, Any]) -> None:
    """A stage's `prepare`."""
    values, missing = from_host(arguments)
    arguments |= {name: one if isinstance(one, Array) else array(one) for name, one in values.items()}
    for name in NAMES:
        require_numbers(arguments[name], name)
    if arguments["classes"].dtype.kind == "f":
        raise TypeError(f"classes is {arguments['classes'].dtype} on the device, but must be integers.")
    if missing is not None:
        arguments["classes"] = Gapped(arguments["classes"], missing if isinstance(missing, Array) else array(missing))


def for_shader(classes: Array | Gapped, source: Array, target: Array) -> dict[str, Any]:
    """The columns and their length, as push constants."""
    classes, missing = classes if isinstance(classes, Gapped) else (classes, None)
    named = dict(zip(NAMES, (classes, source, target), strict=True))
    columns = same_length("The table's columns", named)
    numbers = [one.view(np.uint8) if one.dtype == bool else one for one in columns]
    return dict(zip(NAMES, numbers, strict=True)) | {"missing": missing} | length_of(columns[0])
