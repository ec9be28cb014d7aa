"""Sets made by arranging pictures of objects: mirrored, side by side, against textures, in scenes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from actstore.errors import ActstoreError, unknown
from actstore.stimuli.design import Design
from actstore.stimuli.photographs import framing
from actstore.stimuli.photographs.framing import SIZE, Pictures, blank, cut_out, numbered, pasted
from actstore.stimuli.sets import MID_GREY, Colour, Row

# The longer side of an object in each kind of display, in pixels.
ALONE = 160
IN_SLOT = 64
IN_SCENE = 136

SLOTS = {"slot_1": -72, "slot_2": 0, "slot_3": 72}
"""How far below the centre each slot lies."""


def mirrored(objects: Pictures, *, background: Colour | None = None) -> Design:
    """Each object with its left-right and up-down flips, and the same again after a quarter turn: one group."""
    design = Design()
    for _, name, picture in numbered(objects, "objects"):
        framed = pasted(framing.fitted(picture, ALONE), blank(background or framing.backdrop(picture)))
        for item, image in {name: framed, f"{name}_turned": framed.rotate(90)}.items():
            # A condition is named after the mirror's axis.
            flips = {"vertical": ImageOps.mirror(image), "horizontal": ImageOps.flip(image)}
            for condition, flipped in flips.items():
                design.add(item, image, group=name, item=item, condition=condition)
                design.add(f"{item}_{condition}", flipped, group=name, item=item, condition=condition)
    return design


def multiple_objects(
    objects: Pictures,
    rng: np.random.Generator,
    *,
    pairs: int = 200,
    triplets: int = 200,
    background: Colour | None = None,
) -> Design:
    """Every object alone in each of three slots, then random pairs and triplets of different objects.

    No display is repeated, so few objects give fewer pairs and triplets than were asked for.
    """
    if len(objects) < len(SLOTS):
        raise ActstoreError(f"Triplets need at least {len(SLOTS)} objects, not {len(objects)}.")
    if min(pairs, triplets) < 1:
        raise ActstoreError("Ask for at least one pair and one triplet.")
    figures, frame = _cut_outs(objects, "objects", IN_SLOT, background)
    displays = [{slot: name} for slot in SLOTS for name in figures]
    displays += _random_displays(list(figures), 2, pairs, rng)
    displays += _random_displays(list(figures), 3, triplets, rng)
    design = Design()
    for number, display in enumerate(displays, start=1):
        image = frame
        for slot, name in display.items():
            image = pasted(figures[name], image, SLOTS[slot])
        design.add(f"display_{number:03}", image, **{slot: display.get(slot, "") for slot in SLOTS})
    return design


def shapes_against_textures(shapes: Pictures, textures: Pictures, *, background: Colour | None = None) -> Design:
    """Shapes, and square patches of texture of the same extent, on one background."""
    if min(len(shapes), len(textures)) < 2:
        raise ActstoreError(
            f"Sparseness needs at least 2 shapes and 2 textures, not {len(shapes)} and {len(textures)}."
        )
    figures, frame = _cut_outs(shapes, "shapes", ALONE, background)
    design = Design()
    for name, figure in figures.items():
        design.add(f"shape_{name}", pasted(figure, frame), kind="shape")
    for _, name, texture in numbered(textures, "textures"):
        design.add(f"texture_{name}", pasted(framing.filled(texture, ALONE), frame), kind="texture")
    return design


def objects_in_scenes(objects: Pictures, scenes: Pictures, rows: Sequence[Row]) -> Design:
    """Each object at the centre of a congruent scene, of an incongruent one, and of plain grey.

    `rows` have the columns `file` (an object), `label` (its class), `congruent` and `incongruent` (scenes).
    A `group` column is passed on, for objects that are not independent because they share their scenes.
    """
    _check_pairings(objects, scenes, rows)
    design, grey = Design(), blank(MID_GREY)
    for number, row in enumerate(rows, start=1):
        item = framing.identifier(number, row["file"])
        figure = cut_out(row["file"], objects[row["file"]], IN_SCENE)
        frames = {
            condition: pasted(framing.filled(scenes[row[condition]], SIZE), grey)
            for condition in ("congruent", "incongruent")
        }
        for condition, frame in (frames | {"reference": grey}).items():
            design.add(
                f"{item}_{condition}",
                pasted(figure, frame),
                item=item,
                condition=condition,
                label=row["label"],
                **({"group": row["group"]} if "group" in row else {}),
            )
    return design


def _cut_outs(
    pictures: Pictures, kind: str, extent: int, background: Colour | None
) -> tuple[dict[str, Image.Image], Image.Image]:
    """The objects by id, and an empty frame for them: of their own background unless one is given."""
    figures, backdrops = {}, []
    for name, identifier, picture in numbered(pictures, kind):
        figures[identifier] = cut_out(name, picture, extent)
        backdrops.append(framing.backdrop(picture))
    return figures, blank(background or framing.common_backdrop(backdrops))


def _random_displays(names: list[str], size: int, wanted: int, rng: np.random.Generator) -> list[dict[str, str]]:
    possible = math.comb(len(SLOTS), size) * math.perm(len(names), size)
    displays: dict[frozenset[tuple[str, str]], dict[str, str]] = {}
    while len(displays) < min(wanted, possible):
        slots = rng.choice(list(SLOTS), size, replace=False).tolist()
        chosen = [names[index] for index in rng.choice(len(names), size, replace=False)]
        display = dict(zip(slots, chosen, strict=True))
        displays[frozenset(display.items())] = display
    return list(displays.values())


def _check_pairings(objects: Pictures, scenes: Pictures, rows: Sequence[Row]) -> None:
    framing.require_columns(rows, ["file", "label", "congruent", "incongruent"])
    object_names, scene_names = set(objects), set(scenes)
    for row in rows:
        if row["file"] not in object_names:
            raise unknown("object", row["file"], objects)
        for scene in (row["congruent"], row["incongruent"]):
            if scene not in scene_names:
                raise unknown("scene", scene, scenes)
        if row["congruent"] == row["incongruent"]:
            raise ActstoreError(f"{row['file']} has {row['congruent']} as both of its scenes. Name two.")
        if not row["label"][0].isalnum():
            raise ActstoreError(
                f"The label {row['label']!r} is not an ImageNet class. Give an index, a WordNet id or a name."
            )
