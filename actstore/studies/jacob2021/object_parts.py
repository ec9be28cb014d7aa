"""Object parts: an object is seen as the parts that meet at its narrowings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, cycle, islice, product

import numpy as np
import scipy

from actstore.analysis.effect import Measures, OnDistances, Published
from actstore.analysis.estimates import co_moments, over_blocks, pearson
from actstore.analysis.groups import Replicated, blocks, kept
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.statistics import Contrast
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, points, spline, stretch, symmetric
from actstore.stimuli.drawing.raster import Mask, X, Y, fill, picture
from actstore.studies.jacob2021._view import View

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
    for number, (body, head) in enumerate(islice(cycle(product(BODIES, HEADS)), 3 if quick else 48), start=1):
        view, item = View.random(rng, size=(0.75, 1), lean=180, shift=8), f"{number:02}_{head}_{body}"
        half = stretch(np.append(HEADS[head], BODIES[body]), rng.uniform(0.9, 1.15), rng.uniform(0.95, 1.05))
        neck = -(half.imag.min() + half.imag.max()) / 2
        whole = fill(view.place(symmetric(half) + 1j * neck))
        for condition, gap in _equal_gaps(whole, view, neck, rng.uniform(7, 10)).items():
            for name, mask in {"whole": whole, condition: whole * (1 - gap)}.items():
                design.add(f"{item}_{name}", view.on_white(mask), item=item, condition=condition)
    return design


def _equal_gaps(whole: Mask, view: View, neck: float, width: float) -> dict[str, Mask]:
    along = view.pixels().imag - neck

    def removed(place: float) -> float:
        return float(np.sum((whole * view.band(along - place, width)) ** 2))

    at_neck = removed(0)
    # A body is wider than its neck at 30 from it, and has ended by 140.
    in_body = scipy.optimize.brentq(lambda place: removed(place) - at_neck, 30, 140, xtol=1e-3)
    return {"natural": view.band(along, width), "unnatural": view.band(along - in_body, width)}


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


def _lobe(left: tuple[Points, bool], right: tuple[Points, bool], rng: np.random.Generator) -> Mask:
    """The lower half of an hourglass. All have one neck and one flat end, so any two halves join smoothly."""
    sides = []
    for bulge, angular in (left, right):
        knots = np.concatenate([[NECK], bulge + rng.uniform(-3, 3, 6).view(np.complex128), [POLE]])
        sides.append(spline(knots, corners=angular))
    return fill(np.append(stretch(sides[0], -1, 1), sides[1][::-1])) * (Y > 0)


def sum_over_parts(table: Table) -> list[OnDistances]:
    """r(natural) - r(unnatural), where r is that of observed and fitted d among the objects common to both.

    For the interval each part is left out, with every object that has it, and the models are fitted again.
    """
    table.require("cut", "part_1", "part_2")
    left_out = blocks(table, "part_1", "part_2")
    cuts = [_Cut(table, cut, left_out) for cut in CUTS]

    def measure(distances: np.ndarray) -> Measures:
        observed = np.split(distances, [len(cuts[0].pairs)])
        fits = {name: [cut.fit(name, d) for cut, d in zip(cuts, observed, strict=True)] for name in MODELS}
        return {name: over_blocks(left_out, r[0] - r[1]) for name, r in fits.items()}

    return [OnDistances([([a], [b]) for cut in cuts for a, b in cut.pairs], measure)]


class _Cut:
    def __init__(self, table: Table, cut: str, left_out: Mapping[str, set[str]]) -> None:
        rows = [row for row in table.rows if table.level(row, "cut", CUTS) == cut]
        objects = sorted((table.cell(row, "part_1"), table.cell(row, "part_2"), row["file"]) for row in rows)
        self.pairs = [(first[2], second[2]) for first, second in combinations(objects, 2)]
        parts = [(*first[:2], *second[:2]) for first, second in combinations(objects, 2)]
        common = np.array([a == b and c == d for a, b, c, d in parts])
        if common.sum() < 3:
            raise table.fault(f"the {cut} cut needs at least three objects whose part_1 is their part_2.")
        self._subsets = [(staying, staying & common) for staying in kept(left_out, self.pairs)]
        # The rows of each model's hat matrix that give the fitted distances of the common pairs.
        designs = {name: _design([terms(*four) for four in parts]) for name, terms in MODELS.items()}
        self._hats = {
            name: [x[scored] @ np.linalg.pinv(x[fitted], rcond=1e-10) for fitted, scored in self._subsets]
            for name, x in designs.items()
        }

    def fit(self, model: str, distances: np.ndarray) -> np.ndarray:
        """r in the whole set, and without each block."""
        subsets = zip(self._subsets, self._hats[model], strict=True)
        moments = [co_moments(distances[scored], hat @ distances[fitted]) for (fitted, scored), hat in subsets]
        return pearson(np.array(moments))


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
    version="2",
)


PART_SUM = Experiment(
    name="part_sum",
    question="Are distances between objects better explained by their natural parts than by unnatural ones?",
    stimuli=recombined_objects,
    statistic=Replicated(sum_over_parts),
    brain=Published(0.16, "Pramod & Arun 2016"),
    version="2",
)


PROPERTY = Property("Object parts", [Criterion("part_cut"), Criterion("part_sum")], place=12)
