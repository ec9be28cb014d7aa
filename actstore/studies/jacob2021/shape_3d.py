"""3D processing: a Y junction matters more when it changes a solid than when it changes a flat figure."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from actstore.analysis.effect import Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.statistics import Contrast
from actstore.analysis.study import Experiment
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, closed, spline, turn
from actstore.stimuli.drawing.raster import picture, trace
from actstore.studies.jacob2021._view import View

# The edge lengths along the three axes, and the size of the top face relative to the bottom one.
SOLIDS: dict[str, tuple[Sequence[float], float]] = {
    "cuboid": ((1.7, 0.9, 0.9), 1.0),
    "cube": ((1, 1, 1), 1.0),
    "frustum": ((1.2, 1.2, 1), 0.7),
}


def solids_and_flat_figures(rng: np.random.Generator, quick: bool) -> Design:
    """An outline with the Y of its nearest or its furthest corner; the Ys alone; the Ys in an oval."""
    design = Design()
    for number, (name, (edges, taper)) in enumerate(islice(cycle(SOLIDS.items()), 2 if quick else 21), start=1):
        # A solid stays near upright, since people's advantage depends on seeing it from above or below.
        view, item = View.random(rng, size=(70, 98), lean=12, shift=8), f"{number:02}_{name}"
        rim, hubs = map(view.place, _isometric(rng.uniform(0.9, 1.1, 3) * edges, taper))
        width, black = rng.uniform(2.5, 5), round(255 * view.contrast)
        junctions = [
            trace(*(np.array([hub, end]) for end in rim[first::2]), width=width) for first, hub in enumerate(hubs)
        ]
        solid, oval = (trace(path, width=width) for path in (closed(rim), spline(rim, loop=True)))
        # Where a Y meets either frame, the ink goes to the frames, so every pair differs by the same pixels.
        framed = np.maximum(solid, oval)
        tips = np.minimum(np.maximum(*junctions), framed)
        frames = {
            "solid": np.maximum(solid, tips),
            "control_1": np.zeros_like(solid),
            "control_2": np.maximum(oval, tips),
        }
        for condition, frame in frames.items():
            for side, junction in zip(("above", "below"), junctions, strict=True):
                ink = np.floor(black * frame) + np.floor(black * np.maximum(junction - framed, 0))
                design.add(f"{item}_{condition}_{side}", picture(1 - ink / 255), item=item, condition=condition)
    return design


def _isometric(edges: np.ndarray, taper: float) -> tuple[Points, Points]:
    """The six corners of a solid's outline, in order, and the two corners inside it, all within 1 of its centre."""
    signs = np.array([(1, -1, 1), (1, -1, -1), (1, 1, -1), (-1, 1, -1), (-1, 1, 1), (-1, -1, 1)])
    signs = np.concatenate([signs, [(1, 1, 1), (-1, -1, -1)]])
    corners = signs * edges * np.where(signs[:, 2:] > 0, (taper, taper, 1), 1)
    seen = corners @ np.array([turn(30), turn(150), turn(270)])
    seen /= np.abs(seen).max()
    return seen[:6], seen[6:]


SHAPE_3D = Experiment(
    name="shape_3d",
    question="Does a junction matter more when it changes a solid than when it changes a flat figure?",
    stimuli=solids_and_flat_figures,
    statistic=Contrast(control_1=("solid", "control_1"), control_2=("solid", "control_2")),
    brain=Published({"control_1": 0.40, "control_2": 0.76}, "Enns & Rensink 1991"),
    version="2",
)


PROPERTY = Property("3D processing", [Criterion("shape_3d", "control_1"), Criterion("shape_3d", "control_2")], place=9)
