"""Weber's law: how different two lengths look depends on their ratio, not on their difference."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Published, pair
from actstore.analysis.estimates import co_moments, over_blocks, over_items, pearson
from actstore.analysis.groups import Replicated, blocks, item_groups, kept
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.stimuli.design import Design
from actstore.studies.jacob2021._table1 import TRAINED
from actstore.studies.jacob2021._view import View

# Each bar is a fifth longer than the last, and is compared with those that are two to four steps longer.
LADDER = 44 * 1.2 ** np.arange(8)
STEPS = (2, 3, 4)


def ladders_of_bars(rng: np.random.Generator, quick: bool) -> Design:
    """Each relative change recurs from short bars to long ones, so that it parts from absolute change."""
    design = Design()
    for replicate in range(1, 3 if quick else 33):
        view = View.random(rng, size=(1, 1), lean=90, shift=14)
        lengths = (rng.uniform(0.85, 1.15) * LADDER[: 6 if quick else None]).round(1)
        pixels = view.pixels()
        strip = view.band(pixels.imag, rng.uniform(10, 28))
        bars = [view.on_black(strip * view.band(pixels.real, length)) for length in lengths]
        names = [f"{replicate:02}_bar_{number}" for number in range(len(bars))]
        for name, bar in zip(names, bars, strict=True):
            design.attach(name, bar)
        for short, long in combinations(range(len(bars)), 2):
            if long - short in STEPS:
                about = {"replicate": replicate, "item": f"{replicate}_{short}_{long}"}
                for at in (short, long):
                    design.add(names[at], bars[at], **about, length=lengths[at])
    return design


def relative_against_absolute_change(table: Table) -> list[OnDistances]:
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
    files = [(a["file"], b["file"]) for a, b in bars]
    groups = item_groups(table, items)
    # Where all pairs are taken they share their bars, so it is a length that is left out.
    left_out = {} if items else blocks(table, "length")
    staying = kept(left_out, files)

    def advantage(sums: np.ndarray) -> np.ndarray:
        return pearson(sums[..., :6]) - pearson(sums[..., 6:])

    def measure(distances: np.ndarray) -> Measures:
        sums = np.hstack([co_moments(distances[:, None], change) for change in (relative, absolute)])
        sums[np.isnan(distances)] = 0
        if items:
            return {"index": over_items(list(items), sums, advantage, each=distances, groups=groups)}
        return {"index": over_blocks(left_out, advantage(staying @ sums))}

    return [OnDistances([pair(*two) for two in files], measure)]


WEBER = Experiment(
    name="weber",
    question="Does the distance between two bars follow their relative rather than absolute difference?",
    stimuli=ladders_of_bars,
    statistic=Replicated(relative_against_absolute_change),
    brain=Published(0.10, "Pramod & Arun 2014"),
    version="2",
)


PROPERTY = Property("Weber's law", [Criterion("weber")], place=6, found_in=TRAINED)
