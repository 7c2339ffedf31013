"""How a quantity changed from `source` to `target`, class by class, and which rows stand out from their class."""

import math
import numbers
import operator
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from vkkit import pictures
from vkkit.errors import UnsupportedError
from vkkit.kit import (
    Array,
    Config,
    before_readback,
    ceil_div,
    compare,
    device,
    empty,
    glsl_type,
    require_whole_subgroups,
    shader,
    stage,
    to_host,
    zeros,
)
from vkkit.stages.class_stats import columns
from vkkit.stages.scans.scan import reduce

MAX_CLASSES = 1 << 26
_GROUP_ROWS = 65535  # a workgroup counts in 16 bits


class ClassStats(NamedTuple):
    """One entry for each class. `label` is the class's number."""

    count: Any
    kept: Any
    rises: Any
    falls: Any
    mean_change: Any
    mean_rise: Any
    mean_fall: Any
    ratio: Any
    label: Any

    def to_pandas(self, names: Sequence[Any] | None = None) -> Any:
        """A DataFrame with a row for each class, indexed by its number or by `names`."""
        import pandas

        table = {name: np.asarray(column) for name, column in self._asdict().items() if name != "label"}
        return pandas.DataFrame(table, pandas.Index(class_names(self, names), name="class"))

    def figure(self, names: Sequence[Any] | None = None) -> Any:
        """A matplotlib Figure of the largest classes' rows, mean changes and ratios."""
        return pictures.overview(self, names)

    def explore(
        self, classes: Any, source: Any, target: Any, names: Sequence[Any] | None = None, threshold: float = 1.0
    ) -> Any:
        """A widget that marks the outliers among these rows, with a slider for the threshold."""
        return pictures.OutlierExplorer(self, (classes, source, target), names, threshold)


def class_names(stats: ClassStats, names: Sequence[Any] | None) -> Any:
    """`names` in order, whatever index they came with, or by class number if a dict; or else the classes' numbers."""
    if names is None:
        return np.asarray(stats.label)
    if isinstance(names, Mapping):
        return [names.get(label, label) for label in np.asarray(stats.label).tolist()]
    if len(names) != len(stats.label):
        raise ValueError(f"There are {len(stats.label):,} classes, but {len(names):,} names.")
    return list(names)


class Outliers(NamedTuple):
    """One entry for each row. `mark` is 1 for an unusual rise, 2 for an unusual fall, -1 if not judged, else 0."""

    difference: Any
    change: Any
    excess: Any
    mark: Any

    def to_pandas(self, index: Any = None) -> Any:
        """A DataFrame with a row for each of the table's, under the table's `index` if that is given."""
        import pandas

        return pandas.DataFrame(to_host(self._asdict()), index)


def _rows(classes: Any, source: Any, target: Any, first_class: int, num_classes: int | None) -> tuple[Any, ...]:
    """For the references: each row's class index (-1 if left out), source, target, difference and change."""
    values, missing = columns.from_host({"classes": classes, "source": source, "target": target})
    classes, source, target = (np.asarray(one) for one in values.values())
    missing = np.zeros(len(classes), np.uint8) if missing is None else missing
    if num_classes is None:
        num_classes = max(int(classes.max()) - first_class + 1, 0) if len(classes) else 0
    with np.errstate(all="ignore"):
        s, t = source.astype(np.float64), target.astype(np.float64)
        difference = t - s
        if {source.dtype.kind, target.dtype.kind} != {"f"}:  # then those conversions may have rounded
            for row in np.flatnonzero(np.isfinite(difference) & (np.maximum(np.abs(s), np.abs(t)) >= 2**53)):
                difference[row] = Fraction(target[row].item()) - Fraction(source[row].item())
        difference[missing & columns.NO_VALUE != 0] = np.nan
        change = difference / s
    classes = classes.view(np.uint8) if classes.dtype == bool else classes
    inside = (classes >= first_class) & (classes < first_class + num_classes) & (missing == 0)
    index = np.where(inside & ~np.isnan(s) & ~np.isnan(t), classes.astype(np.int64) - first_class, -1)
    return index, s, t, difference, change, num_classes


def class_stats_reference(
    classes: Any, source: Any, target: Any, first_class: int = 0, num_classes: int | None = None, cutoff: Any = 20.0
) -> ClassStats:
    index, source, target, _, change, size = _rows(classes, source, target, int(first_class), num_classes)
    present = index >= 0
    kept = present & (np.abs(change) < np.float64(cutoff))
    subsets = [present, kept, kept & (change > 0), kept & (change < 0)]

    def total(rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(index[rows], None if weights is None else weights[rows], size)

    counts = [total(rows).astype(np.uint32) for rows in subsets]
    means = [total(rows, change) / np.maximum(count, 1) for rows, count in zip(subsets[1:], counts[1:], strict=True)]
    with np.errstate(all="ignore"):
        ratio = np.where(counts[0] > 0, total(present, target) / total(present, source), 1.0)
    return ClassStats(*counts, *means, ratio, first_class + np.arange(size, dtype=np.int64))  # type: ignore[call-arg]


def class_outliers_reference(classes: Any, source: Any, target: Any, stats: Any, threshold: Any = 1.0) -> Outliers:
    labels = np.asarray(stats.label)
    index, _, _, difference, change, _ = _rows(classes, source, target, int(labels[:1].sum()), len(labels))
    rise, fall = (np.append(mean, np.nan)[index] for mean in (stats.mean_rise, stats.mean_fall))
    excess = change - np.where(change > 0, rise, fall)
    return Outliers(difference, change, excess, _marks(change, excess, threshold))


def _marks(change: np.ndarray, excess: np.ndarray, threshold: Any) -> np.ndarray:
    limit = np.float64(threshold)
    cases = [
        ~np.isfinite(change) | np.isnan(excess),
        (change > 0) & (excess > limit),
        (change <= 0) & (excess < -limit),
    ]
    return np.select(cases, [-1, 1, 2], 0).astype(np.int32)


def _check_stats(result: ClassStats, expected: ClassStats) -> None:
    """Rises and falls may cancel in the mean change, so its error is relative to theirs."""
    for name in ClassStats._fields:
        atol = 1e-9 * (expected.mean_rise - expected.mean_fall) if name == "mean_change" else 0
        compare(getattr(result, name), getattr(expected, name), 1e-9, atol, name)


def _check_outliers(result: Outliers, expected: Outliers, threshold: Any) -> None:
    """Rounding may take an excess across the threshold, so the marks must follow from the stage's own."""
    compare(result.difference, expected.difference, 1e-14, 0, "difference")
    compare(result.change, expected.change, 1e-14, 0, "change")
    compare(result.excess, expected.excess, 1e-14, 1e-14 * np.abs(expected.change), "excess")
    compare(result.mark, _marks(result.change, result.excess, threshold), output="mark")


def _limit(name: str, value: Any) -> dict[str, Any]:
    """A cutoff or threshold as push constants. An Array is read when the shader runs."""
    if isinstance(value, Array) and math.prod(value.full_shape) == 1 and value.dtype.kind in "iuf":
        return {name: 0.0, "device_" + name: value}
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is a number, or an Array of one number; got {value!r}.")
    if math.isnan(value):
        raise ValueError(f"{name} cannot be NaN.")
    return {name: float(value), "device_" + name: None}


def _types(table: dict[str, Any], limit: Any, vectors: bool = False) -> Config:
    """The macros of shaders/class_stats/rows.glsl."""
    macros: Config = {"LIMIT": glsl_type(limit.dtype) if isinstance(limit, Array) else "double"}
    for macro, name in zip(("CLASS", "SOURCE", "TARGET"), columns.NAMES, strict=True):
        dtype = table[name].dtype
        macros |= {macro: glsl_type(dtype), macro + "_BYTES": dtype.itemsize}
        if vectors:
            macros[macro + "4"] = glsl_type(dtype, 4)
        if name != "classes":
            macros[macro + "_IS_LONG"] = dtype.kind != "f" and dtype.itemsize == 8
    return macros


def _integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is a whole number; got {value!r}.") from None


def _class_range(table: dict[str, Any], first_class: Any, num_classes: Any) -> tuple[int, int]:
    first = _integer("first_class", first_class)
    if num_classes is None:
        before_readback("class_stats with num_classes=None", "Pass num_classes.")
        classes = table["classes"]
        num_classes = max(int(reduce(classes, "max")) - first + 1, 0) if len(classes) else 0
    size = _integer("num_classes", num_classes)
    if size < 0:
        raise ValueError(f"num_classes cannot be negative; got {size}.")
    if size > MAX_CLASSES or not -(2**63) <= first <= 2**63 - max(size, 1):
        raise ValueError(
            f"Classes {first:,} to {first + size - 1:,} are past the limit of {MAX_CLASSES:,}, all within int64. "
            "Set first_class, or number them densely with pandas.factorize."
        )
    return first, size


@stage(
    space={"local_size": [64, 128, 256, 512, 1024], "items": [8, 16, 32, 60]},
    default={"slots": 256},
    reference=class_stats_reference,
    check=_check_stats,
    prepare=columns.upload,
    rules="class_stats",
    planned=True,
)
def class_stats(
    classes: Any,
    source: Array,
    target: Array,
    first_class: int = 0,
    num_classes: int | None = None,
    cutoff: float | Array = 20.0,
    *,
    config: Config,
) -> ClassStats:
    """Counts and means, for each class, of the change r = (target - source) / source, in float64.

    The classes are `num_classes` integers from `first_class` up; by default, up to the largest in the column.
    Rows with a missing value or another class are left out. A row is kept if |r| < cutoff. `mean_change`,
    `mean_rise` and `mean_fall` are over kept rows, and `ratio` is the sum of target over that of source.
    """
    for feature in "shaderFloat64", "shaderBufferInt64Atomics", "shaderSharedInt64Atomics":
        device().require(feature, "class_stats")
    require_whole_subgroups(config)
    group_rows = config["local_size"] * config["items"]
    if config["items"] % 4 or group_rows > _GROUP_ROWS:
        raise UnsupportedError(f"config 'items' must be a multiple of 4, and at most {_GROUP_ROWS:,} / local_size.")
    limit, table = _limit("cutoff", cutoff), columns.for_shader(classes, source, target)
    first, size = _class_range(table, first_class, num_classes)

    native = "shaderBufferFloat64AtomicAdd" in device().features
    counts, sums = zeros((size, 4), np.uint32), zeros((size, 4), np.float64)
    copies = min(max(config["slots"] // max(size, 1), 1), 64)
    shader("class_stats/accumulate")(
        table | limit,
        counts=counts,
        sums=sums if native else sums.view(np.uint64),
        first_class=first,
        num_classes=size,
        copies=1 << copies.bit_length() - 1,
        groups=ceil_div(table["capacity"], group_rows),
        config=config | _types(table, cutoff, True) | {"cached": size > config["slots"], "FLOAT_ATOMICS": native},
    )
    stats = ClassStats._make(empty(size, dtype) for dtype in [np.uint32] * 4 + [np.float64] * 4 + [np.int64])
    finish = shader("class_stats/finish")
    finish(stats._asdict(), counts=counts, sums=sums, first_class=first, num_classes=size, threads=size)
    return stats


@stage(
    space={"local_size": [64, 128, 256, 512, 1024], "items": [1, 2, 4, 8]},
    reference=class_outliers_reference,
    check=_check_outliers,
    aliases=["class_stats"],
    prepare=columns.upload,
    rules="class_stats",
    planned=True,
)
def class_outliers(
    classes: Any, source: Array, target: Array, stats: ClassStats, threshold: float | Array = 1.0, *, config: Config
) -> Outliers:
    """Each row's difference, change r and excess: r less its class's mean rise (if r > 0) or mean fall.

    `mark` is 1 where a rise's excess is over the threshold, 2 where a fall's is under minus the threshold,
    -1 where the row is left out or r is not finite, and else 0. `stats` is the result of `class_stats`.
    """
    device().require("shaderFloat64", "class_outliers")
    if not isinstance(stats, ClassStats) or not all(isinstance(part, Array) for part in stats):
        raise TypeError(f"stats is the result of class_stats, as it is on the device; got {type(stats).__name__}.")
    if len({part.shape for part in stats}) > 1:
        raise ValueError("The arrays in stats differ in length.")
    if config["items"] > 32:
        raise UnsupportedError(f"config 'items' is at most 32; got {config['items']}.")
    limit, table = _limit("threshold", threshold), columns.for_shader(classes, source, target)
    result = Outliers._make(empty(table["capacity"], dtype) for dtype in [np.float64] * 3 + [np.int32])
    shader("class_stats/mark")(
        table | limit | result._asdict(),
        label=stats.label,
        mean_rise=stats.mean_rise,
        mean_fall=stats.mean_fall,
        num_classes=len(stats.label),
        groups=ceil_div(table["capacity"], config["local_size"] * config["items"]),
        config=config | _types(table, threshold),
    )
    return Outliers._make(part.with_count(table["count"]) for part in result)
