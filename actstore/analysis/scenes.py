"""Objects on congruent and incongruent scenes: how well they are recognised, and how far they move."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, OnUnits, Pair
from actstore.analysis.estimates import Estimate, mean_over_items, ratio
from actstore.analysis.table import Row, Table
from actstore.errors import listing
from actstore.query.units import Units

SCENES = ("congruent", "incongruent")
CLASSES = 1000


def scene_incongruence(table: Table) -> list[OnDistances | OnUnits]:
    table.require("item", "condition", "label")
    items = table.groups("item")
    files, labels, compared = [], [], []
    pairs: list[Pair] = []
    for item, rows in items.items():
        shown = defaultdict(list)
        for row in rows:
            shown[table.level(row, "condition", (*SCENES, "reference"))].append(row)
        scenes = [table.exactly(1, shown[scene], f"item {item}, {scene},")[0] for scene in SCENES]
        files += scenes
        labels += [_imagenet_class(table, shown[scene][0]) for scene in SCENES]
        if references := [row["file"] for row in shown["reference"]]:
            compared.append(item)
            pairs += [([scene], references) for scene in scenes]

    def recognition(units: Units) -> dict[str, Measures]:
        model = units.activations.model
        if model.output not in units.layers or model.layer(model.output).shape != (CLASSES,):
            return {}
        logits = units.activations.read(model.output, files)
        rank = (~(logits < logits[np.arange(len(files)), labels, None])).sum(axis=1).reshape(-1, 2)
        return {model.output: _accuracies(list(items), rank, 1) | _accuracies(list(items), rank, 5)}

    def distance(distances: np.ndarray) -> Measures:
        congruent, incongruent = distances.reshape(-1, 2).T
        return {"distance": mean_over_items(compared, ratio(incongruent, congruent))}

    return [OnUnits(recognition), *([OnDistances(pairs, distance)] if pairs else [])]


def _accuracies(items: Sequence[str], rank: np.ndarray, top: int) -> Measures:
    """`p` is the chance of so few incongruent hits, were each as likely as a congruent one."""
    from scipy.special import bdtr  # the binomial distribution function

    congruent, incongruent = (rank <= top).astype(float).T
    count, rate = len(items), congruent.mean()
    p = bdtr(int(incongruent.sum()), count, rate)
    return {
        f"top{top}_drop": mean_over_items(items, congruent - incongruent),
        f"top{top}_congruent": mean_over_items(items, congruent),
        f"top{top}_incongruent": mean_over_items(items, incongruent),
        f"top{top}_p": Estimate(float(p), count),
    }


def _imagenet_class(table: Table, row: Row) -> int:
    label = table.cell(row, "label")
    matches = _imagenet_names().get(label.casefold().replace("_", " "), [])
    if len(matches) != 1:
        why = f"names the ImageNet classes {listing(matches)}" if matches else "is no ImageNet class"
        raise table.fault(f"the label {label!r} {why}. Give an index from 0 to 999, a WordNet id or a class name.")
    return matches[0]


@cache
def _imagenet_names() -> dict[str, list[int]]:
    """Classes by index, WordNet id and name. The lists are timm's, read without importing it, and so PyTorch."""

    def lines(name: str) -> list[str]:
        return distribution("timm").locate_file(f"timm/data/_info/{name}").read_text().splitlines()

    lemmas = dict(line.casefold().split("\t") for line in lines("imagenet_synset_to_lemma.txt"))
    first, other = defaultdict(list), defaultdict(list)
    for index, synset in enumerate(lines("imagenet_synsets.txt")):
        name, *synonyms = lemmas[synset].split(", ")
        for key in {str(index), synset, lemmas[synset], name}:
            first[key].append(index)
        for key in synonyms:
            other[key].append(index)
    return other | first
