"""Mirror confusion: an object looks more like its left-right mirror image than like its up-down one."""

from __future__ import annotations

import numpy as np

from actstore.analysis.effect import Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.statistics import Contrast
from actstore.analysis.study import Experiment
from actstore.stimuli import photographs
from actstore.stimuli.design import Design
from actstore.stimuli.photographs.framing import BLACK
from actstore.studies.jacob2021._table1 import TRAINED
from actstore.studies.jacob2021.drawings.objects import grey_objects


def mirrored_objects(rng: np.random.Generator, quick: bool) -> Design:
    return photographs.mirrored(grey_objects(3 if quick else 20, rng), background=BLACK)


MIRROR_CONFUSION = Experiment(
    name="mirror_confusion",
    question="Do left-right mirror images look more alike than up-down ones?",
    stimuli=mirrored_objects,
    statistic=Contrast(index=("horizontal", "vertical")),
    brain=Published(0.057, "Rollenhagen & Olson 2000"),
    caveat="Drawings stand in for photographs of objects.",
    version="2",
)


PROPERTY = Property("Mirror confusion", [Criterion("mirror_confusion")], place=2, found_in=TRAINED)
