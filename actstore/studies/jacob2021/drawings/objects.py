"""Drawn animals and things."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from actstore.stimuli.drawing.geometry import Points, stretch, turn
from actstore.stimuli.drawing.notation import strokes
from actstore.stimuli.drawing.painting import paint
from actstore.stimuli.drawing.raster import SIZE
from actstore.studies.jacob2021.drawings import catalogue

OBJECTS: dict[str, dict[str, Any]] = catalogue("animals") | catalogue("things")
ASYMMETRIC = [name for name, entry in OBJECTS.items() if not entry.get("symmetric")]


def draw_object(name: str, rng: np.random.Generator) -> Image.Image:
    """One exemplar, as RGBA that fills the image. Its proportions, lean, facing and lighting are random."""
    entry = OBJECTS[name]
    drawing = strokes(entry["drawing"], rng)
    facing = rng.choice([-1, 1]) if name in ASYMMETRIC else 1
    width, lean = facing * rng.uniform(0.94, 1.06), turn(facing * entry.get("lean", 0) + rng.uniform(-4, 4))

    def posed(shape: Points) -> Points:
        return stretch(shape, width, 1) * lean

    whole = posed(np.concatenate([outline for stroke in drawing for outline in stroke.outlines]))
    low, high = complex(whole.real.min(), whole.imag.min()), complex(whole.real.max(), whole.imag.max())
    scale = (SIZE - 8) / max((high - low).real, (high - low).imag)
    return paint(drawing, lambda shape: (posed(shape) - (low + high) / 2) * scale, rng)


def draw_objects(count: int, rng: np.random.Generator) -> dict[str, Image.Image]:
    """Exemplars of `count` different objects, none of them its own mirror image."""
    return {name: draw_object(name, rng) for name in rng.permutation(ASYMMETRIC)[:count].tolist()}


def grey_objects(count: int, rng: np.random.Generator) -> dict[str, Image.Image]:
    """Greyscale, as in the paper, with the darkest parts lifted so that they show against black."""
    objects = {}
    for name, image in draw_objects(count, rng).items():
        grey = image.convert("L").point(lambda level: 45 + level * 210 / 255)
        objects[name] = Image.merge("RGBA", [grey, grey, grey, image.getchannel("A")])
    return objects
