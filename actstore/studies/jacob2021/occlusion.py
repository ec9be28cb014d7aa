"""Occlusion and depth ordering: a shape that is partly hidden is seen as whole."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from actstore.analysis.effect import OnDistances, Published
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.statistics import Contrast
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.raster import picture
from actstore.studies.jacob2021._view import View


class Layout(NamedTuple):
    """A square, and a disc over one of its corners.

    Each is centred in an image of whole grey levels, so that changes which should be equal are so exactly. They move
    from `centre` in opposite ways: by `step` to overlap, and by `stride` more to come apart.
    """

    square: np.ndarray
    disc: np.ndarray
    centre: complex
    step: complex
    stride: complex

    @classmethod
    def random(cls, rng: np.random.Generator) -> Layout:
        view = View.random(rng, size=(22, 28), lean=180, shift=4)
        centred = view._replace(centre=0)
        pixels, level = centred.pixels(), round(127 * view.contrast)
        square = centred.band(pixels.real, 2) * centred.band(pixels.imag, 2)
        disc = centred.band(np.abs(pixels), 2 * rng.uniform(1, 1.08))
        step = complex(*rng.uniform(0.48, 0.56, 2))
        places = np.round([view.centre, step * view.pose, (0.5 + 0.5j) * view.pose])
        return cls(np.rint(level * square), np.rint(level * disc), *places.tolist())

    def notched(self, side: int) -> np.ndarray:
        """The square without the corner that is under the disc (1), or without the opposite one (-1)."""
        return self.square - np.minimum(self.square, _moved(self.disc, 2 * self.step))[::side, ::side]

    def draw(self, square: np.ndarray, *, strides: int = 0, square_in_front: bool = False) -> Image.Image:
        """The square's grey is midway between ground and disc, so hiding a corner changes as much as cutting it."""
        step = self.step + strides * self.stride
        square, disc = _moved(square, self.centre - step), _moved(self.disc, self.centre + step)
        return picture((square + 2 * disc - (2 if square_in_front else 1) * np.minimum(square, disc)) / 255)


def hidden_and_notched(rng: np.random.Generator, quick: bool) -> Design:
    """Two shapes apart, against the same overlapping, and against the hidden corner really missing.

    To overlap, the shapes must move. In the paper's `control` they stay put, and in `moved` they move as far, outwards.
    """
    design = Design()
    for item in range(1, 4 if quick else 45):
        layout = Layout.random(rng)
        changes = {
            "occluded": ("overlapping", layout.draw(layout.square)),
            "control": ("notched", layout.draw(layout.notched(1), strides=1)),
            "moved": ("notched_and_moved", layout.draw(layout.notched(1), strides=2)),
        }
        _add_pairs(design, item, ("apart", layout.draw(layout.square, strides=1)), changes)
    return design


def swapped_and_notched(rng: np.random.Generator, quick: bool) -> Design:
    """The square in front against the disc in front; and against the same bite out of the far corner."""
    design = Design()
    for item in range(1, 4 if quick else 25):
        layout = Layout.random(rng)
        notched = layout.draw(layout.notched(-1), square_in_front=True)
        changes = {"occluded": ("behind", layout.draw(layout.square)), "control": ("notched", notched)}
        _add_pairs(design, item, ("in_front", layout.draw(layout.square, square_in_front=True)), changes)
    return design


def _add_pairs(
    design: Design, item: int, standard: tuple[str, Image.Image], changes: dict[str, tuple[str, Image.Image]]
) -> None:
    for condition, changed in changes.items():
        for name, image in (standard, changed):
            design.add(f"{item:02}_{name}", image, item=item, condition=condition)


def _moved(levels: np.ndarray, step: complex) -> np.ndarray:
    return np.roll(levels, (int(step.imag), int(step.real)), axis=(0, 1))


def hidden_against_notched(table: Table) -> list[OnDistances]:
    """The paper's `index`, which rises with mere tolerance to position; and `equal_motion`, if the set allows it."""
    table.require("item", "condition")
    measures = {"index": ("control", "occluded")}
    if any(table.cell(row, "condition").casefold() == "moved" for row in table.rows):
        measures["equal_motion"] = ("moved", "occluded")
    return Contrast(**measures)(table)


OCCLUSION = Experiment(
    name="occlusion",
    question="Does a partly hidden shape look more like the whole shape than a notched one does?",
    stimuli=hidden_and_notched,
    statistic=hidden_against_notched,
    brain=Published({"index": 0.67, "equal_motion": 0.67}, "Rensink & Enns 1998"),
    version="2",
)


DEPTH_ORDER = Experiment(
    name="depth_order",
    question="Do the two depth orders of two shapes look more alike than an equal change in outline?",
    stimuli=swapped_and_notched,
    statistic=Contrast(index=("control", "occluded")),
    brain=Published(0.60, "Rensink & Enns 1998"),
    version="2",
)


OCCLUSION_PROPERTY = Property(
    "Occlusion", [Criterion("occlusion"), Criterion("occlusion", "equal_motion", in_paper=False)], place=10
)
DEPTH_ORDER_PROPERTY = Property("Depth ordering", [Criterion("depth_order")], place=11)
