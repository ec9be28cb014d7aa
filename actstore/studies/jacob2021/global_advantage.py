"""The global advantage: a figure's overall shape counts for more than the shape of its elements."""

from __future__ import annotations

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Published, pair
from actstore.analysis.estimates import mean, over_items, ratio
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.analysis.table import Row, Table
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, box, closed, ellipse, points, resample
from actstore.stimuli.drawing.raster import picture, trace
from actstore.studies.jacob2021._table1 import RANDOM


class Figure(NamedTuple):
    """A shape within -1..1: as lines, and as the places of eight elements."""

    lines: list[Points]
    places: Points


def _ring(outline: Points) -> Figure:
    return Figure([closed(outline)], resample(closed(outline), 9)[:8])


CORNERS = box(-1, -1, 1, 1)
LETTER_Z = Figure(
    [points(-1, -1, 1, -1, -1, 1, 1, 1)],
    points(-1, -1, 0, -1, 1, -1, 1 / 3, -1 / 3, -1 / 3, 1 / 3, -1, 1, 0, 1, 1, 1),
)
FIGURES = {
    "circle": _ring(ellipse(0, 0, 1.15)),
    "square": _ring(CORNERS),
    "X": Figure([CORNERS[::2], CORNERS[1::2]], np.concatenate([CORNERS, CORNERS / 3])),
    "Z": LETTER_Z,
    "diamond": _ring(1.35 * points(0, -1, 1, 0, 0, 1, -1, 0)),
    "N": Figure([1j * LETTER_Z.lines[0]], 1j * LETTER_Z.places),
    "A": Figure(
        [points(-1, 1, -1, -1, 1, -1, 1, 1), points(-1, 0, 1, 0)],
        points(-1, 1, -1, 0, -1, -1, 0, -1, 1, -1, 1, 0, 1, 1, 0, 0),
    ),
}


def hierarchical_figures(rng: np.random.Generator, quick: bool) -> Design:
    """Every shape at the global scale, built of eight copies of every shape at the local scale."""
    design = Design()
    large, small = rng.uniform(54, 60), rng.uniform(8, 9.5)
    for outer, inner in product(list(FIGURES)[: 4 if quick else None], repeat=2):
        lines = [large * at + small * line for at in FIGURES[outer].places for line in FIGURES[inner].lines]
        design.add(f"{outer}_of_{inner}", picture(trace(*lines, width=3)), global_shape=outer, local_shape=inner)
    return design


def global_against_local_change(table: Table) -> list[OnDistances]:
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
    ends = np.array([[place[file] for file in two] for two in pairs])

    def measure(distances: np.ndarray) -> Measures:
        defined = ~np.isnan(distances)
        sums = np.zeros((len(files), 2, 2))
        for end in ends.T:
            np.add.at(sums, (end, is_local), np.column_stack([np.where(defined, distances, 0), defined]))
        return {"index": over_items(files, sums.reshape(-1, 4), lambda s: ratio(mean(s[..., :2]), mean(s[..., 2:])))}

    return [OnDistances([pair(*two) for two in pairs], measure)]


def _differing(table: Table, changed: str, same: str) -> list[tuple[Row, Row]]:
    pairs = [
        (a, b) for rows in table.groups(same).values() for a, b in combinations(rows, 2) if a[changed] != b[changed]
    ]
    if not pairs:
        raise table.fault(f"no two figures differ in {changed} alone.")
    return pairs


GLOBAL_ADVANTAGE = Experiment(
    name="global_advantage",
    question="Does a figure's overall shape matter more than the shape of its elements?",
    stimuli=hierarchical_figures,
    statistic=global_against_local_change,
    brain=Published(0.0975, "Jacob & Arun 2020"),
    version="1",
)


PROPERTY = Property("Global advantage", [Criterion("global_advantage")], place=13, found_in=RANDOM)
