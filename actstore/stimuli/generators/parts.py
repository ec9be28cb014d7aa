"""Two-lobed silhouettes, divided between their parts or through them."""

from __future__ import annotations

from itertools import product

import numpy as np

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


def part_cut(rng: np.random.Generator, quick: bool) -> Design:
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


def part_sum(rng: np.random.Generator, quick: bool) -> Design:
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
