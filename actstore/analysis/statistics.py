"""Statistics that any study may use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Statistic, pair
from actstore.analysis.estimates import Estimate, mean_over_items, ratio
from actstore.analysis.table import Table
from actstore.errors import listing


class Contrast:
    """For each measure, the mean over items of ratio(d(first condition), d(second condition)).

    The set has the columns `item` and `condition`, and two rows for each: the pair whose distance d is taken.

    >>> Contrast(index=("upright", "inverted"))
    """

    def __init__(self, **measures: tuple[str, str]) -> None:
        self.measures = {name: (first.casefold(), second.casefold()) for name, (first, second) in measures.items()}

    def __call__(self, table: Table) -> list[OnDistances]:
        table.require("item", "condition")
        conditions = list(dict.fromkeys(name for both in self.measures.values() for name in both))
        present = dict.fromkeys(table.cell(row, "condition").casefold() for row in table.rows)
        if absent := [condition for condition in conditions if condition not in present]:
            raise table.fault(f"no row has the condition {listing(absent)}; there are {listing(present)}.")
        items, pairs = [], []
        for item, rows in table.groups("item").items():
            chosen = {name: [row for row in rows if row["condition"].casefold() == name] for name in conditions}
            if any(chosen.values()):
                items.append(item)
                pairs += [pair(*table.exactly(2, two, f"item {item}, {name},")) for name, two in chosen.items()]

        def measure(distances: np.ndarray) -> Measures:
            d = dict(zip(conditions, distances.reshape(len(items), -1).T, strict=True))
            return {name: mean_over_items(items, ratio(d[a], d[b])) for name, (a, b) in self.measures.items()}

        return [OnDistances(pairs, measure)]


def from_distances(function: Callable[..., Any]) -> Statistic:
    """The statistic `function(table, distances)`, which is called for each layer and metric.

    It takes two DataFrames: the set's table, and the distances by file and file. It returns a number, or a Series
    with a value for each item, or a dict of those by measure.
    """

    def statistic(table: Table) -> list[OnDistances]:
        files = list(dict.fromkeys(row["file"] for row in table.rows))

        def measure(distances: np.ndarray) -> Measures:
            import pandas as pd
            from scipy.spatial.distance import squareform

            result = function(pd.DataFrame(table.rows), pd.DataFrame(squareform(distances), files, files))
            measures = result if isinstance(result, Mapping) else {"index": result}
            return {key: _estimate(value, len(files)) for key, value in measures.items()}

        return [OnDistances([pair(*two) for two in combinations(files, 2)], measure)]

    return statistic


def _estimate(value: Any, images: int) -> Estimate:
    import pandas as pd

    if np.ndim(value) == 0:
        return Estimate(np.nan if value is None else float(value), images)
    items = pd.Series(value, dtype=float)
    return mean_over_items([str(item) for item in items.index], items.to_numpy())
