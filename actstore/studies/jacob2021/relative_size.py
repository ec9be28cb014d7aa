"""Relative size: an object looks much the same when its two parts grow together."""

from __future__ import annotations

from itertools import cycle, islice, product

import numpy as np

from actstore.analysis.effect import Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.notation import figure
from actstore.stimuli.drawing.raster import fill, picture
from actstore.studies.jacob2021._table1 import RANDOM, TRAINED
from actstore.studies.jacob2021._tetrads import Tetrads
from actstore.studies.jacob2021._view import View
from actstore.studies.jacob2021.drawings import catalogue


def growing_parts(rng: np.random.Generator, quick: bool) -> Design:
    """Tetrads: parts `a` and `b` are each small or large. Both grow by one factor from their joint."""
    design = Design()
    for number, (name, entry) in enumerate(islice(cycle(catalogue("two_parts").items()), 4 if quick else 96), start=1):
        view, item = View.random(rng, size=(0.8, 1), lean=180, shift=8), f"{number:02}_{name}"
        scales = {1: 1 / rng.uniform(1.7, 2), 2: 1}
        first, second = (
            {
                size: fill(*(view.place(scale * outline) for outline in figure(entry[part], rng)))
                for size, scale in scales.items()
            }
            for part in "ab"
        )
        # Whole grey levels and no overlap at the joint make the parts add exactly, so pixels have no interaction.
        free, white = 1 - np.maximum(*first.values()), np.floor(255 * view.contrast)
        for a, b in product(scales, repeat=2):
            levels = np.floor(white * first[a]) + np.floor(white * np.minimum(second[b], free))
            design.add(f"{item}_{a}{b}", picture(levels / 255), item=item, a=a, b=b)
    return design


RELATIVE_SIZE = Experiment(
    name="relative_size",
    question="Do two parts that grow together look more alike than one that grows while the other shrinks?",
    stimuli=growing_parts,
    statistic=Tetrads(percentile=93),
    brain=Published(0.39, "Vighneshvel & Arun 2015"),
    version="2",
)


PROPERTY = Property("Relative size", [Criterion("relative_size")], place=7, found_in=RANDOM + TRAINED)
