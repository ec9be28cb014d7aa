"""The global advantage: a figure's overall shape counts for more than the shape of its elements."""

from __future__ import annotations

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Published, pair
from actstore.analysis.estimates import over_blocks, quotient, ratio
from actstore.analysis.groups import Replicated, blocks, kept
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.analysis.table import Row, Table
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, box, closed, ellipse, points, resample
from actstore.stimuli.drawing.raster import trace
from actstore.studies.jacob2021._table1 import RANDOM
from actstore.studies.jacob2021._view import View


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
    """In each replicate, every one of three shapes is built of eight copies of every one of the same three."""
    design = Design()
    for replicate in range(1, 5 if quick else 21):
        # A lean of much more would turn a square into a diamond, and an N into a Z.
        view = View.random(rng, size=(0.85, 1.08), lean=10, shift=8)
        large, small, width = 57, rng.uniform(8, 9.5), rng.uniform(2, 3.5)
        for outer, inner in product(rng.permutation(list(FIGURES))[: 2 if quick else 3].tolist(), repeat=2):
            lines = [large * at + small * line for at in FIGURES[outer].places for line in FIGURES[inner].lines]
            image = view.on_black(trace(*map(view.place, lines), width=width))
            name = f"{replicate:02}_{outer}_of_{inner}"
            design.add(name, image, replicate=replicate, global_shape=outer, local_shape=inner)
    return design


def global_against_local_change(table: Table) -> list[OnDistances]:
    """ratio(mean d of pairs that differ only globally, only locally). A shape is left out at both scales at once."""
    table.require("global_shape", "local_shape")
    changes = [
        _differing(table, "global_shape", "local_shape"),
        _differing(table, "local_shape", "global_shape"),
    ]
    pairs = [(a["file"], b["file"]) for change in changes for a, b in change]
    is_local = np.arange(len(pairs)) >= len(changes[0])
    left_out = blocks(table, "global_shape", "local_shape")
    staying = kept(left_out, pairs)

    def measure(distances: np.ndarray) -> Measures:
        counted = (staying & kind & ~np.isnan(distances) for kind in (~is_local, is_local))
        means = (quotient(chosen @ np.nan_to_num(distances), chosen.sum(axis=1)) for chosen in counted)
        return {"index": over_blocks(left_out, ratio(*means))}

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
    statistic=Replicated(global_against_local_change),
    brain=Published(0.0975, "Jacob & Arun 2020"),
    version="2",
)


PROPERTY = Property("Global advantage", [Criterion("global_advantage")], place=13, found_in=RANDOM)
