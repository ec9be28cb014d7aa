"""Object parts: an object is seen as the parts that meet at its narrowings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations, product

import numpy as np

from actstore.analysis.effect import Measures, OnDistances, Published
from actstore.analysis.estimates import Estimate, co_moments, pearson
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.statistics import Contrast
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, points, spline, stretch, symmetric
from actstore.stimuli.drawing.raster import SIZE, Mask, X, Y, fill, picture

GAP = 8
NECK = 20

# Right-hand outlines from the tip to the neck (heads) and on from the neck (bodies). The neck is at y = 0.
HEADS = {
    "ball": spline(points(0, -62, 8, -61.3, 26, -53, 37, -30, NECK, 0)),
    "cap": spline(points(0, -56, 10, -55.3, 34, -46, 50, -24, NECK, 0), corners=np.arange(5) == 3),
    "diamond": points(0, -66, 42, -24, NECK, 0),
}
BODIES = {
    "cone": spline(points(NECK, 0, 46, 26, 0, 126), corners=[False, True, False]),
    "bulb": spline(points(NECK, 0, 44, 30, 24, 70, 17, 102, 9, 118, 0, 121)),
}

# One side of a lobe, from the neck outwards: three points, and whether straight lines join them.
FLANKS = [
    (points(58, 14, 76, 44, 58, 76), False),
    (points(46, 20, 86, 46, 46, 68), True),
    (points(70, 6, 72, 40, 72, 72), True),
    (points(30, 34, 66, 62, 68, 84), False),
    (points(66, 6, 74, 26, 40, 56), False),
    (points(38, 32, 84, 84, 50, 80), True),
    (points(84, 14, 56, 40, 40, 66), True),
    (points(60, 14, 48, 44, 66, 72), False),
    (points(34, 24, 44, 50, 38, 74), False),
    (points(32, 44, 78, 50, 74, 76), True),
    (points(74, 22, 44, 44, 78, 68), True),
    (points(42, 28, 86, 44, 46, 62), False),
    (points(62, 8, 84, 50, 74, 82), False),
    (points(40, 14, 62, 30, 44, 58), True),
]
POLE = complex(24, 90)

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


def cut_objects(rng: np.random.Generator, quick: bool) -> Design:
    """A gap at the neck, or through the body where a gap removes as much."""
    design = Design()
    for number, (body, head) in enumerate(list(product(BODIES, HEADS))[: 3 if quick else None]):
        neck = int(rng.integers(-36, -28))
        half = stretch(np.append(HEADS[head], BODIES[body]), rng.uniform(0.9, 1.15), rng.uniform(0.95, 1.05))
        whole = fill(symmetric(half) + 1j * neck)
        removed = {row: np.sum((whole * _gap(row)) ** 2) for row in [neck, *range(neck + 40, SIZE // 2)]}
        at_neck = removed.pop(neck)
        cuts = {"natural": neck, "unnatural": min(removed, key=lambda row: abs(removed[row] - at_neck))}
        # Every other object stands on its head, so that neither kind of cut is always the upper one.
        item, way_up = f"{head}_{body}", (-1) ** number
        for condition, row in cuts.items():
            for name, mask in {"whole": whole, condition: whole * ~_gap(row)}.items():
                design.add(f"{item}_{name}", picture(1 - mask[::way_up]), item=item, condition=condition)
    return design


def recombined_objects(rng: np.random.Generator, quick: bool) -> Design:
    """Seven hourglasses, recombined as upper and lower lobes (natural) or left and right halves.

    Each is unchanged by half a turn, so under either cut a part has the same shape in both positions.
    """
    design, count = Design(), 4 if quick else 7
    lobes = [_lobe(FLANKS[left], FLANKS[right], rng) for left, right in rng.permutation(14).reshape(7, 2)[:count]]
    objects = [lobe + lobe[::-1, ::-1] for lobe in lobes]
    for cut, first_side in {"natural": Y < 0, "unnatural": X < 0}.items():
        for first, second in product(range(1, count + 1), repeat=2):
            image = picture(np.where(first_side, objects[first - 1], objects[second - 1]))
            name = f"common_{first}" if first == second else f"{cut}_{first}_{second}"
            design.add(name, image, cut=cut, part_1=first, part_2=second)
    return design


def _gap(row: int) -> np.ndarray:
    return abs(Y - row) < GAP / 2


def _lobe(left: tuple[Points, bool], right: tuple[Points, bool], rng: np.random.Generator) -> Mask:
    """The lower half of an hourglass. All have one neck and one flat end, so any two halves join smoothly."""
    sides = []
    for bulge, angular in (left, right):
        knots = np.concatenate([[NECK], bulge + rng.uniform(-3, 3, 6).view(np.complex128), [POLE]])
        sides.append(spline(knots, corners=angular))
    return fill(np.append(stretch(sides[0], -1, 1), sides[1][::-1])) * (Y > 0)


def sum_over_parts(table: Table) -> list[OnDistances]:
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


PART_CUT = Experiment(
    name="part_cut",
    question="Does a cut between parts change an object less than a cut through a part?",
    stimuli=cut_objects,
    statistic=Contrast(index=("unnatural", "natural")),
    brain=Published(0.071, "Xu & Singh 2002"),
    version="1",
)


PART_SUM = Experiment(
    name="part_sum",
    question="Are distances between objects better explained by their natural parts than by unnatural ones?",
    stimuli=recombined_objects,
    statistic=sum_over_parts,
    brain=Published(0.16, "Pramod & Arun 2016"),
    version="1",
)


PROPERTY = Property("Object parts", [Criterion("part_cut"), Criterion("part_sum")], place=12)
