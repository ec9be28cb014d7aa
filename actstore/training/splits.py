"""Which images train and which validate. The images of an item, and copies of an image, stay together."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from actstore.errors import ActstoreError, listing
from actstore.training.settings import FOLDS
from actstore.training.task import Task


class Split(NamedTuple):
    """Positions among a task's examples."""

    training: np.ndarray
    validation: np.ndarray


def find_splits(task: Task, count: int) -> list[Split]:
    """The set's own split, or else `count` drawn ones. Seed s takes the one at s modulo their number."""
    groups = _groups(task)
    given = bool(task.examples[0].split)
    splits = [_given(task, groups)] if given else [_drawn(task, groups, number) for number in range(count)]
    advice = "Correct the split column." if given else f"An 80/20 split needs at least {FOLDS} items of each class."
    for split in splits:
        for side, members in split._asdict().items():
            if absent := sorted(set(task.classes) - {task.examples[member].label for member in members}):
                raise ActstoreError(f"{task.stimuli.name} leaves no {side} image of {listing(absent)}. {advice}")
    return splits


def _groups(task: Task) -> list[list[int]]:
    joined = DisjointSet(range(len(task.examples)))
    first: dict[tuple[str, str], int] = {}
    for position, example in enumerate(task.examples):
        for bond in (("item", example.item), ("picture", example.picture.digest)):
            joined.merge(first.setdefault(bond, position), position)
    return sorted(map(sorted, joined.subsets()))


def _given(task: Task, groups: list[list[int]]) -> Split:
    sides = np.array([example.split for example in task.examples])
    if strange := sorted(set(sides) - set(Split._fields)):
        raise ActstoreError(f"{task.stimuli.name} has {listing(strange)} as a split. Write training or validation.")
    for group in groups:
        if len(set(sides[group])) > 1:
            members = [task.examples[position] for position in group]
            what = f"Item {members[0].item}" if len({it.item for it in members}) == 1 else "One picture"
            raise ActstoreError(
                f"{what} is on both sides of the split: {listing(f'{it.file} ({it.split})' for it in members)}. "
                "Put these on one side."
            )
    return Split(*(np.flatnonzero(sides == side) for side in Split._fields))


def _drawn(task: Task, groups: list[list[int]], number: int) -> Split:
    """Each five splits in turn are the folds of one shuffle, so they validate on every image once."""
    shuffle, fold = divmod(number, FOLDS)
    rng = np.random.default_rng(shuffle)
    strata = defaultdict(list)
    for group in groups:
        strata[tuple(np.unique(task.targets[group]))].append(group)
    dealt = [alike[place] for _, alike in sorted(strata.items()) for place in rng.permutation(len(alike))]
    held_out = np.zeros(len(task.examples), bool)
    held_out[[position for group in dealt[fold::FOLDS] for position in group]] = True
    return Split(np.flatnonzero(~held_out), np.flatnonzero(held_out))
