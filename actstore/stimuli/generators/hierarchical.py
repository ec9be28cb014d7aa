"""Large figures made of small ones, for the global advantage."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, box, closed, ellipse, points, resample
from actstore.stimuli.drawing.raster import picture, trace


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


def global_advantage(rng: np.random.Generator, quick: bool) -> Design:
    """Every shape at the global scale, built of eight copies of every shape at the local scale."""
    design = Design()
    large, small = rng.uniform(54, 60), rng.uniform(8, 9.5)
    for outer, inner in product(list(FIGURES)[: 4 if quick else None], repeat=2):
        lines = [large * at + small * line for at in FIGURES[outer].places for line in FIGURES[inner].lines]
        design.add(f"{outer}_of_{inner}", picture(trace(*lines, width=3)), global_shape=outer, local_shape=inner)
    return design
