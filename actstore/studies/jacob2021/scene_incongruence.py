"""Scene incongruence: an object is harder to recognise in a scene where it does not belong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from PIL import Image

from actstore.analysis.effect import Measures, OnDistances, OnUnits, Pair, Published
from actstore.analysis.estimates import Estimate, difference_of_shares, mean_over_items, ratio
from actstore.analysis.groups import item_groups
from actstore.analysis.imagenet import CLASSES, imagenet_class
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.study import Experiment
from actstore.analysis.table import Row, Table
from actstore.query.units import Units
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import stretch
from actstore.stimuli.drawing.notation import strokes
from actstore.stimuli.drawing.painting import paint
from actstore.stimuli.photographs import objects_in_scenes
from actstore.studies.jacob2021._table1 import TRAINED
from actstore.studies.jacob2021.drawings import catalogue
from actstore.studies.jacob2021.drawings.objects import OBJECTS, draw_object

SWAPS = [("sky", "kitchen"), ("meadow", "underwater"), ("street", "sea"), ("savanna", "room")]
# How often each object is drawn, each time anew and with another partner.
DRAWINGS = 3
SCENES = ("congruent", "incongruent")


def objects_in_swapped_scenes(rng: np.random.Generator, quick: bool) -> Design:
    """Objects go in groups of two and swap scenes, so that every scene is congruent once and incongruent once."""
    objects, scenes = {}, {}
    rows: list[Row] = []
    for kinds in SWAPS[:2] if quick else SWAPS * DRAWINGS:
        residents = [[name for name in OBJECTS if OBJECTS[name].get("scene") == kind] for kind in kinds]
        couples = list(zip(*(rng.permutation(names).tolist() for names in residents), strict=True))
        for couple in couples[: 1 if quick else None]:
            group = len(rows) // 2 + 1
            for name, other in (couple, couple[::-1]):
                own, label = f"{name}_{group}", str(OBJECTS[name]["label"])
                objects[own] = draw_object(name, rng)
                scenes[own] = draw_scene(OBJECTS[name]["scene"], rng)
                shown = {"congruent": own, "incongruent": f"{other}_{group}"}
                rows.append({"file": own, "label": label, "group": str(group)} | shown)
    return objects_in_scenes(objects, scenes, rows)


def draw_scene(kind: str, rng: np.random.Generator) -> Image.Image:
    """One view of a kind of scene, which is drawn over -112..112 each way."""
    zoom = rng.uniform(1.02, 1.2)
    facing, shift = rng.choice([-1, 1]), complex(*rng.uniform(-110, 110, 2)) * (zoom - 1)
    drawing = strokes(catalogue("scenes")[kind]["drawing"], rng)
    return paint(drawing, lambda shape: zoom * stretch(shape, facing, 1) + shift, rng).convert("RGB")


def recognition_in_scenes(table: Table) -> list[OnDistances | OnUnits]:
    """Accuracy at the classifier in each kind of scene, and at each layer how far a scene moves its object."""
    table.require("item", "condition", "label")
    items = table.groups("item")
    groups = dict(zip(items, item_groups(table, items), strict=True))
    files, labels, compared = [], [], []
    pairs: list[Pair] = []
    for item, rows in items.items():
        shown = defaultdict(list)
        for row in rows:
            shown[table.level(row, "condition", (*SCENES, "reference"))].append(row)
        scenes = [table.exactly(1, shown[scene], f"item {item}, {scene},")[0] for scene in SCENES]
        files += scenes
        labels += [imagenet_class(table, shown[scene][0]) for scene in SCENES]
        if references := [row["file"] for row in shown["reference"]]:
            compared.append(item)
            pairs += [([scene], references) for scene in scenes]

    def recognition(units: Units) -> dict[str, Measures]:
        model = units.activations.model
        if not model.output or model.output not in units.layers or model.layer(model.output).shape != (CLASSES,):
            return {}
        logits = units.activations.read(model.output, files)
        rank = (~(logits < logits[np.arange(len(files)), labels, None])).sum(axis=1).reshape(-1, 2)
        return {model.output: _accuracies(groups, rank, 1) | _accuracies(groups, rank, 5)}

    def distance(distances: np.ndarray) -> Measures:
        congruent, incongruent = distances.reshape(-1, 2).T
        return {"distance": mean_over_items(compared, ratio(incongruent, congruent), [groups[i] for i in compared])}

    return [OnUnits(recognition), *([OnDistances(pairs, distance)] if pairs else [])]


def _accuracies(group_of: Mapping[str, str], rank: np.ndarray, top: int) -> Measures:
    """`p` is the chance of so few incongruent hits, were each as likely as a congruent one."""
    from scipy.special import bdtr  # the binomial distribution function

    items, groups = list(group_of), list(group_of.values())
    congruent, incongruent = (rank <= top).T
    count, rate = len(items), congruent.mean()
    p = bdtr(int(incongruent.sum()), count, rate)
    return {
        f"top{top}_drop": difference_of_shares(items, congruent, incongruent, groups),
        f"top{top}_congruent": mean_over_items(items, congruent, groups),
        f"top{top}_incongruent": mean_over_items(items, incongruent, groups),
        f"top{top}_p": Estimate(float(p), count),
    }


SCENE_INCONGRUENCE = Experiment(
    name="scene_incongruence",
    question="Is an object harder to recognise in a scene where it does not belong?",
    stimuli=objects_in_swapped_scenes,
    statistic=recognition_in_scenes,
    brain=Published({"top1_drop": 0.135}, "Davenport & Potter 2004 (0.14); Munneke et al. 2013 (0.13)"),
    caveat="Drawings stand in for photographs of objects and scenes.",
    version="2",
)


PROPERTY = Property(
    "Scene incongruence",
    [Criterion("scene_incongruence", "top1_drop")],
    place=3,
    found_in=TRAINED,
    given=Criterion("scene_incongruence", "top1_congruent"),
)
