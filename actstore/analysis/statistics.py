"""Statistics that any study may use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Statistic, pair
from actstore.analysis.estimates import Estimate, mean_over_items, ratio
from actstore.analysis.groups import item_groups
from actstore.analysis.table import Table
from actstore.errors import listing

# Distances are good to this, relatively, so a smaller index is rounding error however steady it is.
RESOLUTION = 1e-6


class Contrast:
    """For each measure, the mean over items of ratio(d(first condition), d(second condition)).

    The set has the columns `item` and `condition`, and two rows for each: the pair whose distance d is taken.
    Items that are not independent share a value in the optional column `group`.

    >>> Contrast(index=("upright", "inverted"))
    """

    column = "condition"

    def __init__(self, **measures: tuple[str, str]) -> None:
        self.measures = {name: (first.casefold(), second.casefold()) for name, (first, second) in measures.items()}

    def on(self, column: str) -> Contrast:
        """The same, with the conditions in another column."""
        other = copy(self)
        other.column = column
        return other

    def conditions(self, table: Table) -> list[str]:
        """Those that the measures name, which the table must have."""
        table.require("item", self.column)
        conditions = list(dict.fromkeys(name for both in self.measures.values() for name in both))
        present = dict.fromkeys(table.cell(row, self.column).casefold() for row in table.rows)
        if absent := [condition for condition in conditions if condition not in present]:
            raise table.fault(f"no row has the {self.column} {listing(absent)}; there are {listing(present)}.")
        return conditions

    def __call__(self, table: Table) -> list[OnDistances]:
        conditions = self.conditions(table)
        items, pairs = {}, []
        for item, rows in table.groups("item").items():
            chosen = {name: [row for row in rows if row[self.column].casefold() == name] for name in conditions}
            if any(chosen.values()):
                items[item] = [row for two in chosen.values() for row in two]
                pairs += [pair(*table.exactly(2, two, f"item {item}, {name},")) for name, two in chosen.items()]
        groups = item_groups(table, items)

        def measure(distances: np.ndarray) -> Measures:
            d = dict(zip(conditions, distances.reshape(len(items), -1).T, strict=True))
            indices = {name: ratio(d[a], d[b]) for name, (a, b) in self.measures.items()}
            return {name: resolved(mean_over_items(list(items), own, groups)) for name, own in indices.items()}

        return [OnDistances(pairs, measure)]


def resolved(index: Estimate) -> Estimate:
    """An index that is 0 but for rounding is no evidence of anything."""
    return replace(index, p=1.0) if index.leave_one_out and abs(index.value) < RESOLUTION else index


def from_distances(function: Callable[..., Any]) -> Statistic:
    """The statistic `function(table, distances)`, which is called for each layer and metric.

    It takes two DataFrames: the set's table, and the distances by file and file. It returns a number, or a Series
    with a value for each item, or a dict of those by measure. The table's `group` column applies to a Series whose
    index holds the table's items or files.
    """

    def statistic(table: Table) -> list[OnDistances]:
        files = list(dict.fromkeys(row["file"] for row in table.rows))

        def measure(distances: np.ndarray) -> Measures:
            import pandas as pd
            from scipy.spatial.distance import squareform

            result = function(pd.DataFrame(table.rows), pd.DataFrame(squareform(distances), files, files))
            measures = result if isinstance(result, Mapping) else {"index": result}
            return {key: _estimate(value, table, len(files)) for key, value in measures.items()}

        return [OnDistances([pair(*two) for two in combinations(files, 2)], measure)]

    return statistic


def _estimate(value: Any, table: Table, images: int) -> Estimate:
    import pandas as pd

    if np.ndim(value) == 0:
        return Estimate(np.nan if value is None else float(value), images)
    items = pd.Series(value)
    names = [str(item) for item in items.index]
    return mean_over_items(names, items.to_numpy(bool if items.dtype == bool else float), _groups(table, names))


def _groups(table: Table, names: Sequence[str]) -> list[str] | None:
    if table.has("group"):
        for column in filter(table.has, ("item", "file")):
            rows = table.groups(column)
            if all(name in rows for name in names):
                return [item_groups(table, {name: rows[name]})[0] for name in names]
    return None
