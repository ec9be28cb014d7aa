"""Drawn objects in scenes where they belong and where they do not."""

from __future__ import annotations

import numpy as np
from PIL import Image

from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import stretch
from actstore.stimuli.drawing.notation import catalogue, strokes
from actstore.stimuli.drawing.painting import paint
from actstore.stimuli.generators.objects import OBJECTS, draw_object
from actstore.stimuli.photographs import objects_in_scenes

SWAPS = [("sky", "kitchen"), ("meadow", "underwater"), ("street", "sea"), ("savanna", "room")]


def scene_incongruence(rng: np.random.Generator, quick: bool) -> Design:
    """Objects go in twos and swap scenes, so that every scene is congruent once and incongruent once."""
    objects, scenes, rows = {}, {}, []
    for kinds in SWAPS[: 2 if quick else None]:
        residents = [[name for name in OBJECTS if OBJECTS[name].get("scene") == kind] for kind in kinds]
        for couple in list(zip(*residents, strict=True))[: 1 if quick else None]:
            for name, other in (couple, couple[::-1]):
                objects[name] = draw_object(name, rng)
                scenes[name] = draw_scene(OBJECTS[name]["scene"], rng)
                label = str(OBJECTS[name]["label"])
                rows.append({"file": name, "label": label, "congruent": name, "incongruent": other})
    return objects_in_scenes(objects, scenes, rows)


def draw_scene(kind: str, rng: np.random.Generator) -> Image.Image:
    """One view of a kind of scene, which is drawn over -112..112 each way."""
    zoom = rng.uniform(1.02, 1.2)
    facing, shift = rng.choice([-1, 1]), complex(*rng.uniform(-110, 110, 2)) * (zoom - 1)
    drawing = strokes(catalogue("scenes")[kind]["drawing"], rng)
    return paint(drawing, lambda shape: zoom * stretch(shape, facing, 1) + shift, rng).convert("RGB")
