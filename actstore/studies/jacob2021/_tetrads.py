"""Two features at two levels each: do the units in which they interact most prefer congruent changes?

The strongest interactions are picked from up to 80 million a layer, exactly and in bounded memory. Histograms
narrow down the band that holds the percentile, and a last pass sorts only the strengths within that band.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from actstore.analysis.effect import Measures, OnUnits
from actstore.analysis.estimates import Estimate, mean, over_items, ratio
from actstore.analysis.groups import item_groups
from actstore.analysis.responses import responsive
from actstore.analysis.table import Table
from actstore.query.scan import Block
from actstore.query.units import Units

LEVELS = ("1", "2")
WEAKEST = 1e-4
BINS = 4096
MOST_SORTED = 1_000_000
# A band this narrow holds few distinct strengths, however often each occurs.
NARROWEST = 2.0**-34


@dataclass(frozen=True)
class Band:
    """The percentile is in [low, low + width), where `count` strengths are. `wanted` of those are kept."""

    floor: float
    low: float = 0.0
    width: float = 4.0
    count: int = 0
    wanted: int | None = None


@dataclass(frozen=True)
class Tetrads:
    """The mean of ratio(|r12 - r21|, |r11 - r22|) where |r11 + r22 - r12 - r21| is at or above `percentile`.

    The percentile is that of the whole set: it is not found again when a group is left out for the interval.
    """

    percentile: int

    def __call__(self, table: Table) -> list[OnUnits]:
        table.require("item", "a", "b")
        items = table.groups("item")
        files = sorted({row["file"] for row in table.rows})
        place = {file: position for position, file in enumerate(files)}
        corners = np.empty((4, len(items)), int)
        for column, (item, rows) in enumerate(items.items()):
            for corner, (a, b) in enumerate(product(LEVELS, LEVELS)):
                found = [
                    row for row in rows if (table.level(row, "a", LEVELS), table.level(row, "b", LEVELS)) == (a, b)
                ]
                corners[corner, column] = place[table.exactly(1, found, f"item {item}, a={a}, b={b},")[0]]
        return [OnUnits(partial(self._measure, list(items), item_groups(table, items), files, corners))]

    def _measure(
        self, items: Sequence[str], groups: Sequence[str], files: Sequence[str], corners: np.ndarray, units: Units
    ) -> dict[str, Measures]:
        bands = crowded = {layer: Band(floor) for layer, floor in units.floors.items()}
        while crowded:
            histograms = units.total(partial(_histogram, corners), files, crowded)
            bands = bands | {layer: self._narrow(bands[layer], counts) for layer, counts in histograms.items()}
            crowded = {
                layer: band for layer, band in bands.items() if band.count > MOST_SORTED and band.width > NARROWEST
            }
        totals = units.total(partial(_strongest, corners), files, bands, _merge)
        return {layer: {"index": _index(items, groups, bands[layer], *total)} for layer, total in totals.items()}

    def _narrow(self, band: Band, histogram: np.ndarray) -> Band:
        counts, everything = histogram[:BINS], int(histogram[BINS])
        # Those at or above an interpolated percentile are those from the next order statistic up.
        wanted = everything + (-self.percentile * (everything - 1) // 100) if band.wanted is None else band.wanted
        at_or_above = counts[::-1].cumsum()[::-1]
        chosen = max(0, int(np.count_nonzero(at_or_above >= max(wanted, 1))) - 1)
        width, count = band.width / BINS, int(counts[chosen])
        return Band(band.floor, band.low + chosen * width, width, count, wanted - int(at_or_above[chosen]) + count)


def _interactions(corners: np.ndarray, block: Block, floor: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Responses (images, units), and the strengths (items, units) that they would give if normalised."""
    for responses in responsive(block, floor, [slice(None)]):
        r11, r12, r21, r22 = responses[corners]
        yield responses, np.abs(r11 + r22 - r12 - r21) / np.ptp(responses, axis=0)


def _histogram(corners: np.ndarray, block: Block, band: Band) -> np.ndarray:
    """The counts in the band's bins, followed by the count of all strengths."""
    counts = np.zeros(BINS + 1, np.int64)
    for _, strengths in _interactions(corners, block, band.floor):
        inside = strengths[(strengths > WEAKEST) & (strengths >= band.low) & (strengths < band.low + band.width)]
        counts += np.bincount(((inside - band.low) * (BINS / band.width)).astype(int), minlength=BINS + 1)
        counts[BINS] += strengths.size
    return counts


# Above the band, each item's (Σ ratio, defined ratios).
# Within it, rows of (strength, item, Σ ratio, defined, count).
Strongest = tuple[np.ndarray, np.ndarray]


def _strongest(corners: np.ndarray, block: Block, band: Band) -> Strongest:
    above, within = np.zeros((corners.shape[1], 2)), [np.empty((0, 5))]
    for responses, strengths in _interactions(corners, block, band.floor):
        item, unit = np.nonzero((strengths >= band.low) & (strengths > WEAKEST))
        r11, r12, r21, r22 = responses[corners[:, item], unit]
        ratios = ratio(np.abs(r12 - r21), np.abs(r11 - r22))
        rows = np.column_stack(
            [strengths[item, unit], item, np.nan_to_num(ratios), ~np.isnan(ratios), np.ones(len(item))]
        )
        certain = rows[:, 0] >= band.low + band.width
        above += _by_item(rows[certain], len(above))
        within.append(rows[~certain])
    return above, np.concatenate(within)


def _by_item(rows: np.ndarray, items: int) -> np.ndarray:
    return np.column_stack([np.bincount(rows[:, 1].astype(int), rows[:, column], items) for column in (2, 3)])


def _merge(first: Strongest, second: Strongest) -> Strongest:
    within = np.concatenate([first[1], second[1]])
    if len(within) > MOST_SORTED:  # only ties make so many, and those can share a row
        keys, places = np.unique(within[:, :2], axis=0, return_inverse=True)
        within = np.column_stack([keys, *(np.bincount(places, column) for column in within[:, 2:].T)])
    return first[0] + second[0], within


def _index(items: Sequence[str], groups: Sequence[str], band: Band, above: np.ndarray, within: np.ndarray) -> Estimate:
    within = within[np.argsort(-within[:, 0])]
    reached = within[within[:, 4].cumsum() >= band.wanted, 0]
    kept = within[within[:, 0] >= reached[0]] if reached.size else within
    return over_items(items, above + _by_item(kept, len(items)), mean, groups=groups)
