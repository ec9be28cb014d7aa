"""Surface invariance: a pattern looks much the same when it bends or turns with the surface that it is on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice, product

import numpy as np

from actstore.analysis.effect import Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, box, closed, resample, turn
from actstore.stimuli.drawing.notation import figure
from actstore.stimuli.drawing.raster import Mask, fill
from actstore.studies.jacob2021._tetrads import Tetrads
from actstore.studies.jacob2021._view import View

HALF_WIDTH, HALF_HEIGHT = 72, 64
ELEVATION = np.radians(28)
LIGHT = np.radians(-20)

PATTERNS = {
    "H": "box -28 -28 -16 28 + box 0 -6 20 6 | mirror",
    "L": "polygon -29,-28 -17,-28 -17,16 29,16 29,28 -29,28",
    "T": "box -31 -28 31 -16 + box -6 -20 6 28",
    "E": "box -28 -28 -17 28 + box -28 -28 28 -17 + box -28 -6 22 5 + box -28 17 28 28",
    "Z": "polygon -26,-28 26,-28 26,-17 -9,17 26,17 26,28 -26,28 -26,17 9,-17 -26,-17",
    "U": "box -28 -28 -16 28 + box 0 16 20 28 | mirror",
}

Pose = Callable[[Points], tuple[Points, np.ndarray]]
"""From points on a flat sheet to their place in the picture plane, and their depth towards the viewer."""


def patterns_on_surfaces(rng: np.random.Generator, quick: bool) -> Design:
    """Tetrads: the pattern (`a`) and the surface (`b`) each stay flat (1) or undergo the same change (2).

    The four tetrads of one pattern share its flat image, and so are one group.
    """
    design = Design()
    for number, pattern in enumerate(islice(cycle(PATTERNS), 4 if quick else 24), start=1):
        view, group = View.random(rng, size=(0.8, 1.05), lean=15, shift=8), f"{number:02}_{pattern}"
        changes = _changes(rng)
        if quick:  # one change for each pattern, since an interval needs several groups
            changes = dict([list(changes.items())[number - 1]])
        poses = changes | {"flat": partial(_slanted, angle=0)}
        surfaces = {name: _surface(pose, view) for name, pose in poses.items()}
        lean = turn(rng.uniform(-25, 25))
        outlines = [lean * outline for outline in figure(PATTERNS[pattern], rng)]
        inks = {name: fill(*(view.place(_seen(line, pose)) for line in outlines)) for name, pose in poses.items()}
        for change, a, b in product(changes, (1, 2), (1, 2)):
            ink, surface = ("flat", change)[a - 1], ("flat", change)[b - 1]
            image = view.on_black(surfaces[surface] * (1 - inks[ink]))
            design.add(f"{group}_{ink}_on_{surface}", image, group=group, item=f"{group}_{change}", a=a, b=b)
    return design


def _changes(rng: np.random.Generator) -> dict[str, Pose]:
    radius, tilt = rng.uniform(49, 54), turn(rng.choice([-1, 1]) * rng.uniform(20, 28))
    return {
        "convex": partial(_bent, radius=radius),
        "concave": partial(_bent, radius=-radius),
        "slanted": partial(_slanted, angle=np.radians(rng.choice([-1, 1]) * rng.uniform(42, 48))),
        "tilted": lambda sheet: _slanted(sheet * tilt, 0),
    }


def _bent(sheet: Points, radius: float) -> tuple[Points, np.ndarray]:
    """Wrapped round an upright cylinder that touches the sheet along its middle."""
    angle = sheet.real / radius
    return radius * np.sin(angle) + 1j * sheet.imag, radius * (np.cos(angle) - 1)


def _slanted(sheet: Points, angle: float) -> tuple[Points, np.ndarray]:
    return sheet.real * np.cos(angle) + 1j * sheet.imag, sheet.real * np.sin(angle)


def _seen(outline: Points, pose: Pose) -> Points:
    """An outline on the posed sheet, in parallel projection from a little above."""
    place, depth = pose(resample(closed(outline), 1200))
    return place.real + 1j * (place.imag * np.cos(ELEVATION) + depth * np.sin(ELEVATION))


def _surface(pose: Pose, view: View) -> Mask:
    """The matt sheet. It bends only about its upright, so each line along that has one shade."""
    place, depth = pose(np.linspace(-HALF_WIDTH, HALF_WIDTH, 200).astype(np.complex128))
    facing = -np.arctan(np.gradient(depth, place.real))
    shade = 0.25 + 0.6 * np.maximum(np.cos(facing - LIGHT), 0)
    outline = _seen(box(-HALF_WIDTH, -HALF_HEIGHT, HALF_WIDTH, HALF_HEIGHT), pose)
    return fill(view.place(outline)) * np.interp(view.pixels().real, place.real, shade).astype(np.float32)


SURFACE_INVARIANCE = Experiment(
    name="surface_invariance",
    question="Does a pattern that bends with its surface look more alike than one that bends against it?",
    stimuli=patterns_on_surfaces,
    statistic=Tetrads(percentile=91),
    brain=Published(0.55, "Ratan Murty & Arun 2017"),
    version="2",
)


PROPERTY = Property("Surface invariance", [Criterion("surface_invariance")], place=8)
