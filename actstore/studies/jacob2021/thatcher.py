"""The Thatcher effect: flipped eyes and mouth are grotesque in an upright face, and hardly seen in an inverted one."""

from __future__ import annotations

import numpy as np

from actstore.analysis.effect import Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.statistics import Contrast
from actstore.analysis.study import Experiment
from actstore.stimuli.design import Design
from actstore.stimuli.photographs import thatcherized
from actstore.studies.jacob2021.drawings.portraits import Portrait


def thatcherized_faces(rng: np.random.Generator, quick: bool) -> Design:
    faces, boxes = {}, []
    for name in (f"face_{number}" for number in range(1, 4 if quick else 25)):
        portrait = Portrait(rng)
        faces[name] = portrait.draw()
        boxes += [{"file": name} | box for box in portrait.boxes()]
    return thatcherized(faces, boxes)


THATCHER = Experiment(
    name="thatcher",
    question="Are flipped eyes and mouth more noticeable in an upright face than in an inverted one?",
    stimuli=thatcherized_faces,
    statistic=Contrast(index=("upright", "inverted")),
    brain=Published(0.252, "Bartlett & Searcy 1993"),
    caveat="Drawings stand in for photographs of faces.",
    version="2",
)


PROPERTY = Property("Thatcher effect", [Criterion("thatcher")], place=1, found_in=["googlenet"])
