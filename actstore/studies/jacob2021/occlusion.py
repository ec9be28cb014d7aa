"""Occlusion and depth ordering: a shape that is partly hidden is seen as whole."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from PIL import Image

from actstore.analysis.effect import Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.statistics import Contrast
from actstore.analysis.study import Experiment
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import ellipse
from actstore.stimuli.drawing.raster import Mask, X, Y, fill, picture

# The square's grey is midway between ground and disc, so hiding a corner changes as much as cutting it.
SQUARE, DISC = 127 / 255, 254 / 255


class Layout(NamedTuple):
    """A square and a disc, each centred in its mask. They move by `step` (down, across), in opposite ways."""

    square: Mask
    disc: Mask
    step: np.ndarray

    def corner(self, side: int) -> Mask:
        """The part of the square under the disc (1), or the opposite corner (-1)."""
        return self.square * _moved(self.disc, 2 * self.step)[::side, ::side]

    def draw(self, square: Mask, *, apart: bool = False, square_in_front: bool = False) -> Image.Image:
        step = self.step + 18 * np.sign(self.step) * apart
        near, disc = _moved(square, -step), _moved(self.disc, step)
        hidden = _moved(self.square, -step) * disc
        return picture(SQUARE * near + DISC * disc - (DISC if square_in_front else SQUARE) * hidden)


def hidden_and_notched(rng: np.random.Generator, quick: bool) -> Design:
    """Apart against overlapping; and apart against apart with the hidden corner really missing."""
    design = Design()
    for item, layout in _layouts(rng, quick):
        apart = layout.draw(layout.square, apart=True)
        notched = layout.draw(layout.square - layout.corner(1), apart=True)
        changes = {"occluded": ("overlapping", layout.draw(layout.square)), "control": ("notched", notched)}
        _add_pairs(design, item, ("apart", apart), changes)
    return design


def swapped_and_notched(rng: np.random.Generator, quick: bool) -> Design:
    """The square in front against the disc in front; and against the same bite out of the far corner."""
    design = Design()
    for item, layout in _layouts(rng, quick):
        in_front = layout.draw(layout.square, square_in_front=True)
        notched = layout.draw(layout.square - layout.corner(-1), square_in_front=True)
        changes = {"occluded": ("behind", layout.draw(layout.square)), "control": ("notched", notched)}
        _add_pairs(design, item, ("in_front", in_front), changes)
    return design


def _add_pairs(
    design: Design, item: int, standard: tuple[str, Image.Image], changes: dict[str, tuple[str, Image.Image]]
) -> None:
    for condition, changed in changes.items():
        for name, image in (standard, changed):
            design.add(f"{item}_{name}", image, item=item, condition=condition)


def _layouts(rng: np.random.Generator, quick: bool) -> Iterator[tuple[int, Layout]]:
    """The disc at each of the four corners, in a larger and a smaller display."""
    kinds = islice(product((34, 26), (1, -1), (1, -1)), 3 if quick else None)
    for item, (size, down, across) in enumerate(kinds, start=1):
        half = size + rng.integers(4)
        square = ((abs(X) < half) & (abs(Y) < half)).astype(np.float32)
        step = np.rint(half * rng.uniform(0.48, 0.56, 2)).astype(int) * (down, across)
        yield item, Layout(square, fill(ellipse(0, 0, half * rng.uniform(1, 1.08))), step)


def _moved(mask: Mask, step: np.ndarray) -> Mask:
    return np.roll(mask, tuple(step), axis=(0, 1))


OCCLUSION = Experiment(
    name="occlusion",
    question="Does a partly hidden shape look more like the whole shape than a notched one does?",
    stimuli=hidden_and_notched,
    statistic=Contrast(index=("control", "occluded")),
    brain=Published(0.67, "Rensink & Enns 1998"),
    version="1",
)


DEPTH_ORDER = Experiment(
    name="depth_order",
    question="Do the two depth orders of two shapes look more alike than an equal change in outline?",
    stimuli=swapped_and_notched,
    statistic=Contrast(index=("control", "occluded")),
    brain=Published(0.60, "Rensink & Enns 1998"),
    version="1",
)


OCCLUSION_PROPERTY = Property("Occlusion", [Criterion("occlusion")], place=10)
DEPTH_ORDER_PROPERTY = Property("Depth ordering", [Criterion("depth_order")], place=11)
