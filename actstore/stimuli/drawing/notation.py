"""A notation for drawings, short enough to keep many in a TOML file.

A drawing is a list of strokes, painted in order. A stroke is one line, continued by indented lines:

    PAINT COLOUR FORM [+ FORM]... [| REPEAT]...
    gloss #c21 oval 0 0 40 30 + limb 30,0,8 60,-20,3 | mirror

`painting.PAINTS` has the paints. A colour is hexadecimal, and `#TOP:#BOTTOM` is a gradient. A point is `x,y`
with y downwards; the forms and repeats below say what they take.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from actstore.stimuli.drawing.geometry import SPAN, Points, box, ellipse, mirror, spline, tube, turn

Outlines = list[Points]


class Stroke(NamedTuple):
    paint: str
    colours: list[str]
    outlines: Outlines


def strokes(drawing: str, rng: np.random.Generator) -> list[Stroke]:
    lines = [line.split(maxsplit=2) for line in re.split(r"\n(?! )", drawing.strip())]
    return [Stroke(paint, colour.split(":"), figure(rest, rng)) for paint, colour, rest in lines]


def figure(text: str, rng: np.random.Generator) -> Outlines:
    """The outlines of `FORM [+ FORM]... [| REPEAT]...`."""
    forms, *repeats = text.split("|")
    outlines = [outline for name, *words in map(str.split, forms.split("+")) for outline in FORMS[name](words)]
    for name, *words in map(str.split, repeats):
        outlines = REPEATS[name](outlines, rng, *map(float, words))
    return outlines


def _points(words: list[str]) -> Points:
    return np.array([complex(*map(float, word.rstrip("!").split(",")[:2])) for word in words])


def _curve(words: list[str]) -> Outlines:
    """A smooth outline through points; `x,y!` is a corner."""
    return [spline(_points(words), loop=True, corners=[word.endswith("!") for word in words])]


def _limb(words: list[str]) -> Outlines:
    """A smooth band through points `x,y,radius`."""
    path = spline(_points(words))
    radii = [float(word.split(",")[2]) for word in words]
    return tube(path, np.interp(np.arange(len(path)) / SPAN, np.arange(len(radii)), radii))


def _line(words: list[str]) -> Outlines:
    """A width, then points joined by straight bands."""
    radius = float(words[0]) / 2
    return [piece for ends in pairwise(_points(words[1:])) for piece in tube(np.array(ends), radius)]


def _ring(words: list[str]) -> Outlines:
    """x, y, radius, width."""
    x, y, radius, width = map(float, words)
    return tube(np.resize(ellipse(x, y, radius), 74), width / 2)


FORMS: dict[str, Callable[[list[str]], Outlines]] = {
    "oval": lambda words: [ellipse(*map(float, words))],
    "box": lambda words: [box(*map(float, words))],
    "polygon": lambda words: [_points(words)],
    "curve": _curve,
    "limb": _limb,
    "line": _line,
    "ring": _ring,
}


def _mirror(outlines: Outlines, _: np.random.Generator) -> Outlines:
    return outlines + [mirror(outline) for outline in outlines]


def _row(outlines: Outlines, _: np.random.Generator, count: float, across: float, down: float) -> Outlines:
    return [outline + step * complex(across, down) for step in range(int(count)) for outline in outlines]


def _around(outlines: Outlines, _: np.random.Generator, count: float, x: float = 0, y: float = 0) -> Outlines:
    """Copies turned about the origin, which then moves to x, y."""
    turns = [turn(360 * step / count) for step in range(int(count))]
    return [complex(x, y) + outline * factor for factor in turns for outline in outlines]


def _scatter(outlines: Outlines, rng: np.random.Generator, count: float, *area: float) -> Outlines:
    """Copies of varied size and lean, with their origins anywhere in left, top, right, bottom."""
    scattered = []
    for _ in range(int(count)):
        place = complex(*rng.uniform(area[:2], area[2:]))
        pose = rng.uniform(0.6, 1.3) * turn(rng.normal(0, 8))
        scattered += [place + pose * outline for outline in outlines]
    return scattered


REPEATS: dict[str, Callable[..., Outlines]] = {
    "mirror": _mirror,
    "row": _row,
    "around": _around,
    "scatter": _scatter,
}
