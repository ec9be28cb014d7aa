"""Relative size: an object looks much the same when its two parts grow together."""

from __future__ import annotations

from itertools import product

import numpy as np

from actstore.analysis.effect import Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.notation import figure
from actstore.stimuli.drawing.raster import fill, picture
from actstore.studies.jacob2021._table1 import RANDOM, TRAINED
from actstore.studies.jacob2021._tetrads import Tetrads
from actstore.studies.jacob2021.drawings import catalogue


def growing_parts(rng: np.random.Generator, quick: bool) -> Design:
    """Tetrads: parts `a` and `b` are each small or large. Both grow by one factor from their joint."""
    design = Design()
    for item, entry in list(catalogue("two_parts").items())[: 4 if quick else None]:
        large = rng.uniform(0.85, 1)
        scales = {1: large / rng.uniform(1.7, 2), 2: large}
        first, second = (
            {size: fill(*(scale * outline for outline in figure(entry[part], rng))) for size, scale in scales.items()}
            for part in "ab"
        )
        for a, b in product(scales, repeat=2):
            design.add(f"{item}_{a}{b}", picture(np.maximum(first[a], second[b])), item=item, a=a, b=b)
    return design


RELATIVE_SIZE = Experiment(
    name="relative_size",
    question="Do two parts that grow together look more alike than one that grows while the other shrinks?",
    stimuli=growing_parts,
    statistic=Tetrads(percentile=93),
    brain=Published(0.39, "Vighneshvel & Arun 2015"),
    version="1",
)


PROPERTY = Property("Relative size", [Criterion("relative_size")], place=7, found_in=RANDOM + TRAINED)
