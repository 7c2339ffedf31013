"""Class statistics and outliers in NumPy, and how closely the stages must agree with them."""

from fractions import Fraction
from typing import Any

import numpy as np

from vkkit.kit import compare
from vkkit.stages.class_stats import columns
from vkkit.stages.class_stats.results import ClassStats, Outliers


def _rows(classes: Any, source: Any, target: Any, first_class: int, num_classes: int | None) -> tuple[Any, ...]:
    """Each row's class index (-1 if left out), source, target, difference and change."""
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
    rise, fall = (np.append(mean, [np.nan])[index] for mean in (stats.mean_rise, stats.mean_fall))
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


def check_stats(result: ClassStats, expected: ClassStats) -> None:
    """Rises and falls may cancel in the mean change, so its error is relative to theirs."""
    for name in ClassStats._fields:
        atol = 1e-9 * (expected.mean_rise - expected.mean_fall) if name == "mean_change" else 0
        compare(getattr(result, name), getattr(expected, name), 1e-9, atol, name)


def check_outliers(result: Outliers, expected: Outliers, threshold: Any) -> None:
    """Rounding may take an excess across the threshold, so the marks must follow from the stage's own."""
    compare(result.difference, expected.difference, 1e-14, 0, "difference")
    compare(result.change, expected.change, 1e-14, 0, "change")
    compare(result.excess, expected.excess, 1e-14, 1e-14 * np.abs(expected.change), "excess")
    compare(result.mark, _marks(result.change, result.excess, threshold), output="mark")
