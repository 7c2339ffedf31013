"""What class_stats and class_outliers return."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkkit import pictures
from vkkit.kit import to_host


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

    def figure(self, names: Sequence[Any] | None = None, ax: Any = None) -> Any:
        """A matplotlib Figure of the largest classes' rows, mean changes and ratios."""
        return pictures.overview(self, names, ax)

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
