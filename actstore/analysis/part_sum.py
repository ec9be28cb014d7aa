"""Whether distances between objects are a sum over their natural parts more than over unnatural ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from actstore.analysis.effect import Measures, OnDistances
from actstore.analysis.estimates import Estimate, co_moments, pearson
from actstore.analysis.table import Table

CUTS = ("natural", "unnatural")
Term = tuple[str, str, str]

# The terms of the distance between objects AB and CD.
MODELS: dict[str, Callable[[str, str, str, str], list[Term]]] = {
    "index": lambda a, b, c, d: [
        ("corresponding", a, c),
        ("corresponding", b, d),
        ("opposite", a, d),
        ("opposite", b, c),
        ("within", a, b),
        ("within", c, d),
    ],
    "by_position": lambda a, b, c, d: [("first", a, c), ("second", b, d)],
}


def part_sum(table: Table) -> list[OnDistances]:
    """r(natural) - r(unnatural), where r is that of observed and fitted d among the objects common to both."""
    table.require("cut", "part_1", "part_2")
    cuts = [_Cut(table, cut) for cut in CUTS]

    def measure(distances: np.ndarray) -> Measures:
        observed = np.split(distances, [len(cuts[0].pairs)])
        fits = {name: [cut.fit(name, d) for cut, d in zip(cuts, observed, strict=True)] for name in MODELS}
        return {name: Estimate(r[0] - r[1], int(cuts[0].common.sum())) for name, r in fits.items()}

    return [OnDistances([([a], [b]) for cut in cuts for a, b in cut.pairs], measure)]


class _Cut:
    def __init__(self, table: Table, cut: str) -> None:
        rows = [row for row in table.rows if table.level(row, "cut", CUTS) == cut]
        objects = sorted((table.cell(row, "part_1"), table.cell(row, "part_2"), row["file"]) for row in rows)
        self.pairs = [(first[2], second[2]) for first, second in combinations(objects, 2)]
        parts = [(*first[:2], *second[:2]) for first, second in combinations(objects, 2)]
        self.common = np.array([a == b and c == d for a, b, c, d in parts])
        if self.common.sum() < 3:
            raise table.fault(f"the {cut} cut needs at least three objects whose part_1 is their part_2.")
        # The rows of each model's hat matrix that give the fitted distances of the common pairs.
        designs = {name: _design([terms(*four) for four in parts]) for name, terms in MODELS.items()}
        self._hats = {name: x[self.common] @ np.linalg.pinv(x, rcond=1e-10) for name, x in designs.items()}

    def fit(self, model: str, distances: np.ndarray) -> float:
        return float(pearson(co_moments(distances[self.common], self._hats[model] @ distances)))


def _design(equations: Sequence[Sequence[Term]]) -> np.ndarray:
    """A column for each kind of term and unordered pair of different parts, and one for the constant."""
    keyed = [[(kind, frozenset(parts)) for kind, *parts in terms if parts[0] != parts[1]] for terms in equations]
    column = {key: position for position, key in enumerate(dict.fromkeys(key for keys in keyed for key in keys))}
    design = np.zeros((len(equations), len(column) + 1))
    design[:, -1] = 1
    for row, keys in zip(design, keyed, strict=True):
        np.add.at(row, [column[key] for key in keys], 1)
    return design
