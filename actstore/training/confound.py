"""Whether the classes can be told apart by the area of their background alone."""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from actstore.training.statistics import paired_t, welch_t
from actstore.training.task import Task

ALPHA = 0.05


class Confound(NamedTuple):
    """A row of `finetune_confound`."""

    label: str
    other_label: str
    area: float
    other_area: float
    paired: bool
    t: float
    df: float
    p: float


def find_confounds(task: Task) -> list[Confound]:
    """Each pair of classes, over items. An item's images of one class are averaged."""
    measured: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for example in task.examples:
        measured[example.label][example.item].append(example.regions["background"].sum())
    areas = {label: np.array([np.mean(items[item]) for item in sorted(items)]) for label, items in measured.items()}
    found = []
    for first, second in combinations(task.classes, 2):
        paired = measured[first].keys() == measured[second].keys()
        test = (paired_t if paired else welch_t)(areas[first], areas[second])
        found.append(Confound(first, second, areas[first].mean(), areas[second].mean(), paired, *test))
    return found


def warning(confounds: list[Confound], *, normalised: bool) -> str:
    """About the clearest difference, if it is significant after Bonferroni's correction for the pairs of classes."""
    if not (significant := [it for it in confounds if it.p < ALPHA / len(confounds)]):
        return ""
    it = min(significant, key=lambda confound: confound.p)
    advice = "It remains after --normalise." if normalised else "--normalise zooms each drawing to the same reach."
    return (
        f"Confound: the background covers {it.area:,.0f} pixels in {it.label} and {it.other_area:,.0f} in "
        f"{it.other_label} (t({it.df:.4g}) = {it.t:.2f}, p = {it.p:.2g}), which a network can learn.\n{advice}"
    )
