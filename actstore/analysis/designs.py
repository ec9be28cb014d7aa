"""The user's own designs: a contrast on any column, split by another factor, with its interaction and its slope."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from actstore.analysis import estimates
from actstore.analysis.effect import Effect, Measures, OnDistances, pair
from actstore.analysis.groups import item_groups
from actstore.analysis.registry import effects
from actstore.analysis.statistics import Contrast, resolved
from actstore.analysis.table import Table
from actstore.errors import ActstoreError, listing
from actstore.stimuli.tables import column_name

# Every two levels have an interaction, which is 28 measures for this many.
MOST_LEVELS = 8


def own_effect(contrast: str | None, by: str | None = None) -> Effect:
    """The effect that `--contrast [COLUMN=]A,B` and `--by COLUMN` ask for. Either may be absent."""
    by = by and column_name(by)
    if contrast is None:
        question = f"How does the distance within a pair change with {by}?"
        return Effect(f"distance_by_{by}", question, Split(str(by), None), version="1")
    named, _, conditions = contrast.partition("=") if "=" in contrast.partition(",")[0] else ("", "", contrast)
    first, _, second = (part.strip().casefold() for part in conditions.partition(","))
    if not first or not second or "," in second or first == second:
        raise ActstoreError(
            f"A contrast is two conditions, as in --contrast upright,inverted or size=large,small; not {contrast!r}."
        )
    column = column_name(named) if named else Contrast.column
    if by == column:
        raise ActstoreError(f"The contrast is on {column} already. Give --by another column.")
    name = f"{'' if column == Contrast.column else f'{column}='}{first}_vs_{second}"
    question = f"Are the {first} pairs further apart than the {second} pairs"
    statistic = Contrast(index=(first, second)).on(column)
    if not by:
        return Effect(name, f"{question}?", statistic, version="2")
    return Effect(f"{name}_by_{by}", f"{question}, and does that depend on {by}?", Split(by, statistic), version="1")


def question_of(effect: str) -> str:
    """That of a registered effect, or else what the name of a contrast or a split implies, or else ""."""
    if known := effects().get(effect):
        return known.question
    stem, _, by = effect.rpartition("_by_") if "_by_" in effect else (effect, "", "")
    try:
        return own_effect(None if stem == "distance" and by else stem.replace("_vs_", ","), by).question
    except ActstoreError:
        return ""


@dataclass(frozen=True)
class Split:
    """A contrast's index, or with no contrast a pair's distance, for each item at each level of the column `by`.

    An item may have one level, as a face has one sex, or several, as an object is shown at several sizes.
    """

    by: str
    contrast: Contrast | None

    def __call__(self, table: Table) -> list[OnDistances]:
        table.require("item", self.by)
        cells = self._cells(table)
        measured = {item for item, _ in cells}
        rows = {item: own for item, own in table.groups("item").items() if item in measured}
        items, groups = {item: place for place, item in enumerate(rows)}, item_groups(table, rows)
        numbers = _numbers([level for _, level in cells])
        levels = sorted({level for _, level in cells}, key=lambda level: numbers[level] if numbers else level)
        if len(levels) < 2:
            raise table.fault(f"{self.by} has only the level {levels[0]}.")
        if len(levels) > MOST_LEVELS and not numbers:
            raise table.fault(f"{self.by} has {len(levels)} levels, and a factor of text may have {MOST_LEVELS}.")
        columns = {level: place for place, level in enumerate(levels)}
        places = tuple(np.array([[items[item], columns[level]] for item, level in cells]).T)

        def measure(distances: np.ndarray) -> Measures:
            values = np.full((len(items), len(levels)), np.nan)
            values[places] = estimates.ratio(*distances.reshape(-1, 2).T) if self.contrast else distances
            found = self._measures(list(items), groups, levels, values)
            if numbers:
                found["slope"] = _slope(list(items), groups, np.array([numbers[level] for level in levels]), values)
            return {name: resolved(estimate) for name, estimate in found.items()} if self.contrast else found

        return [OnDistances([pair(*files) for pairs in cells.values() for files in pairs], measure)]

    def _cells(self, table: Table) -> dict[tuple[str, str], list[list[str]]]:
        """For each item and level, the files of each pair."""
        conditions = self.contrast.conditions(table) if self.contrast else [""]
        column = self.contrast.column if self.contrast else None
        cells: dict[tuple[str, str], dict[str, list]] = {}
        for item, rows in table.groups("item").items():
            for row in rows:
                if (condition := table.cell(row, column).casefold() if column else "") in conditions:
                    level = table.cell(row, self.by).casefold()
                    cells.setdefault((item, level), {name: [] for name in conditions})[condition].append(row)
        return {
            (item, level): [
                table.exactly(2, rows, f"item {item}, {listing(filter(None, [name, f'{self.by} {level}']))},")
                for name, rows in by_condition.items()
            ]
            for (item, level), by_condition in cells.items()
        }

    def _measures(
        self, items: Sequence[str], groups: Sequence[str], levels: Sequence[str], values: np.ndarray
    ) -> Measures:
        """`values` is (items, levels), with NaN where an item lacks a level."""
        defined = ~np.isnan(values)
        # For each item and level, a total and a count.
        sums = np.stack([np.where(defined, values, 0), defined], axis=-1)
        over_items = partial(estimates.over_items, items, groups=groups)
        found = {"index" if self.contrast else "distance": over_items(sums.sum(axis=1), estimates.mean)}
        if len(levels) <= MOST_LEVELS:
            found |= {f"{self.by}={name}": over_items(sums[:, at], estimates.mean) for at, name in enumerate(levels)}
            kind = "interaction" if self.contrast else "difference"
            for earlier, later in combinations(range(len(levels)), 2):
                both = sums[:, [later, earlier]].reshape(len(items), 4)
                found[f"{kind}: {levels[later]} - {levels[earlier]}"] = over_items(both, _difference_of_means)
        return found


def _difference_of_means(sums: np.ndarray) -> np.ndarray:
    return estimates.mean(sums[..., :2]) - estimates.mean(sums[..., 2:])


def _slope(items: Sequence[str], groups: Sequence[str], levels: np.ndarray, values: np.ndarray) -> estimates.Estimate:
    """By least squares over all items and levels. Centring keeps the digits of levels such as years."""
    centred = levels - levels.mean()
    moments = [estimates.co_moments(centred[~np.isnan(own)], own[~np.isnan(own)]) for own in values]
    return estimates.over_items(items, np.stack(moments), estimates.slope, groups=groups)


def _numbers(levels: Sequence[str]) -> dict[str, float]:
    """Each level as a number, or nothing if any is not one."""
    try:
        numbers = {level: float(level) for level in levels}
    except ValueError:
        return {}
    return numbers if all(map(math.isfinite, numbers.values())) else {}
