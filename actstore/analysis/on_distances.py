"""Statistics of the distances between images."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Pair
from actstore.analysis.estimates import Estimate, co_moments, mean, mean_over_items, over_items, pearson, ratio
from actstore.analysis.table import Row, Table
from actstore.errors import listing


class Contrast:
    """For each measure, the mean over items of ratio(d(first condition), d(second condition))."""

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
                pairs += [_pair(*table.exactly(2, two, f"item {item}, {name},")) for name, two in chosen.items()]

        def measure(distances: np.ndarray) -> Measures:
            d = dict(zip(conditions, distances.reshape(len(items), -1).T, strict=True))
            return {name: mean_over_items(items, ratio(d[a], d[b])) for name, (a, b) in self.measures.items()}

        return [OnDistances(pairs, measure)]


def _pair(first: str, second: str) -> Pair:
    return [first], [second]


def weber(table: Table) -> list[OnDistances]:
    """r(d, relative change in length) - r(d, absolute change), over each item's two bars or else all pairs."""
    table.require("length")
    items = table.groups("item") if table.has("item") else {}
    for item, rows in items.items():
        table.exactly(2, rows, f"item {item}")
    bars = [tuple(rows) for rows in items.values()] or list(combinations(table.rows, 2))
    lengths = np.array([[table.number(row, "length") for row in two] for two in bars])
    if len(bars) < 3 or lengths.min() <= 0:
        raise table.fault("it needs at least three pairs of bars, with lengths above 0.")
    absolute = np.abs(lengths[:, :1] - lengths[:, 1:])
    relative = absolute / lengths.mean(axis=1, keepdims=True)

    def advantage(sums: np.ndarray) -> np.ndarray:
        return pearson(sums[..., :6]) - pearson(sums[..., 6:])

    def measure(distances: np.ndarray) -> Measures:
        sums = np.hstack([co_moments(distances[:, None], change) for change in (relative, absolute)])
        sums[np.isnan(distances)] = 0
        if items:
            return {"index": over_items(list(items), sums, advantage, each=distances)}
        return {"index": Estimate(float(advantage(sums.sum(axis=0))), len(bars))}

    return [OnDistances([_pair(a["file"], b["file"]) for a, b in bars], measure)]


def global_advantage(table: Table) -> list[OnDistances]:
    """ratio(mean d of pairs that differ only globally, only locally). Each figure is an item, with its own pairs."""
    table.require("global_shape", "local_shape")
    files = sorted({row["file"] for row in table.rows})
    place = {file: position for position, file in enumerate(files)}
    changes = [
        _differing(table, "global_shape", "local_shape"),
        _differing(table, "local_shape", "global_shape"),
    ]
    pairs = [(a["file"], b["file"]) for change in changes for a, b in change]
    is_local = np.repeat([0, 1], [len(change) for change in changes])
    ends = np.array([[place[file] for file in pair] for pair in pairs])

    def measure(distances: np.ndarray) -> Measures:
        defined = ~np.isnan(distances)
        sums = np.zeros((len(files), 2, 2))
        for end in ends.T:
            np.add.at(sums, (end, is_local), np.column_stack([np.where(defined, distances, 0), defined]))
        return {"index": over_items(files, sums.reshape(-1, 4), lambda s: ratio(mean(s[..., :2]), mean(s[..., 2:])))}

    return [OnDistances([_pair(*pair) for pair in pairs], measure)]


def _differing(table: Table, changed: str, same: str) -> list[tuple[Row, Row]]:
    pairs = [
        (a, b) for rows in table.groups(same).values() for a, b in combinations(rows, 2) if a[changed] != b[changed]
    ]
    if not pairs:
        raise table.fault(f"no two figures differ in {changed} alone.")
    return pairs
