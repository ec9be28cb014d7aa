"""Weber's law: how different two lengths look depends on their ratio, not on their difference."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Published, pair
from actstore.analysis.estimates import Estimate, co_moments, over_items, pearson
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.raster import X, Y, picture
from actstore.studies.jacob2021._table1 import TRAINED

RELATIVE_CHANGES = np.geomspace(0.3, 0.72, 5)


def pairs_of_bars(rng: np.random.Generator, quick: bool) -> Design:
    """Each relative change at a short and at a long mean length, so that it parts from absolute change."""
    design = Design()
    half_height = rng.integers(9, 13)
    means = rng.uniform(58, 66), rng.uniform(100, 112)
    pairs = [(mean, change) for mean in means for change in RELATIVE_CHANGES[:: 2 if quick else 1]]
    for item, (mean, change) in enumerate(pairs, start=1):
        for sign in (-1, 1):
            # An even length puts both ends between pixels, so the `length` column is exact.
            length = 2 * round(mean * (1 + sign * change / 2) / 2)
            bar = (abs(X) < length / 2) & (abs(Y) < half_height)
            design.add(f"bar_{length:03}", picture(bar), item=item, length=length)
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

    def advantage(sums: np.ndarray) -> np.ndarray:
        return pearson(sums[..., :6]) - pearson(sums[..., 6:])

    def measure(distances: np.ndarray) -> Measures:
        sums = np.hstack([co_moments(distances[:, None], change) for change in (relative, absolute)])
        sums[np.isnan(distances)] = 0
        if items:
            return {"index": over_items(list(items), sums, advantage, each=distances)}
        return {"index": Estimate(float(advantage(sums.sum(axis=0))), len(bars))}

    return [OnDistances([pair(a["file"], b["file"]) for a, b in bars], measure)]


WEBER = Experiment(
    name="weber",
    question="Does the distance between two bars follow their relative rather than absolute difference?",
    stimuli=pairs_of_bars,
    statistic=relative_against_absolute_change,
    brain=Published(0.10, "Pramod & Arun 2014"),
    version="1",
)


PROPERTY = Property("Weber's law", [Criterion("weber")], place=6, found_in=TRAINED)
