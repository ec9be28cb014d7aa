"""Which stimuli are left out together when an interval is taken: a table's `group` and `replicate` columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, OnUnits, Statistic
from actstore.analysis.estimates import mean_over_items
from actstore.analysis.table import Row, Table
from actstore.errors import listing
from actstore.query.units import Units


def item_groups(table: Table, items: Mapping[str, Sequence[Row]]) -> list[str]:
    """The group of each item, given its rows. Without a `group` column each item is its own."""
    if not table.has("group"):
        return list(items)
    groups: list[str] = []
    for item, rows in items.items():
        own = dict.fromkeys(table.cell(row, "group") for row in rows)
        if len(own) > 1:
            raise table.fault(
                f"the rows of {item} are in the groups {listing(own)}. The column `group` names what is left out "
                "together for an interval, so they need one group. Rename the column if it means something else."
            )
        groups += own
    return groups


def blocks(table: Table, *columns: str) -> dict[str, set[str]]:
    """The files to leave out in turn: each group's, or else all that have one value in any of `columns`.

    There are none within a replicate, since the interval is then over replicates.
    """
    if table.has("replicate") and len(table.groups("replicate")) == 1:
        return {}
    found: dict[str, set[str]] = {}
    for column in ["group"] if table.has("group") else columns:
        for row in table.rows:
            if row[column]:
                found.setdefault(row[column], set()).add(row["file"])
    return dict(sorted(found.items()))


def kept(left_out: Mapping[str, set[str]], members: Sequence[Sequence[str]]) -> np.ndarray:
    """(1 + blocks, members): which members, such as pairs of files, stay in the whole set and without each block."""
    return np.array([[files.isdisjoint(member) for member in members] for files in [set(), *left_out.values()]], bool)


@dataclass(frozen=True)
class Replicated:
    """A statistic of a whole set of stimuli, such as a correlation, that a table may repeat with other stimuli.

    With a `replicate` column it is taken within each replicate, and the value is their mean. Pooling them would
    mix the effect with whatever differs between replicates, such as contrast.
    """

    statistic: Statistic

    def __call__(self, table: Table) -> Sequence[OnDistances | OnUnits]:
        if not table.has("replicate"):
            return self.statistic(table)
        replicates = table.groups("replicate")
        average = partial(_average, list(replicates), item_groups(table, replicates))
        each = [self.statistic(table.subset(rows)) for rows in replicates.values()]
        return [_joined(average, designs) for designs in zip(*each, strict=True)]


def _joined(average: partial[Measures], designs: Sequence[OnDistances | OnUnits]) -> OnDistances | OnUnits:
    on_pairs = [design for design in designs if isinstance(design, OnDistances)]

    def of_distances(distances: np.ndarray) -> Measures:
        own = np.split(distances, np.cumsum([len(design.pairs) for design in on_pairs])[:-1])
        return average([design.measure(d) for design, d in zip(on_pairs, own, strict=True)])

    def of_units(units: Units) -> dict[str, Measures]:
        found = [design.measure(units) for design in designs if isinstance(design, OnUnits)]
        return {layer: average([by_layer[layer] for by_layer in found]) for layer in found[0]}

    if on_pairs:
        return OnDistances([two for design in on_pairs for two in design.pairs], of_distances)
    return OnUnits(of_units)


def _average(names: Sequence[str], groups: Sequence[str], found: Sequence[Measures]) -> Measures:
    return {name: mean_over_items(names, np.array([own[name].value for own in found]), groups) for name in found[0]}
