"""The two stimulus sets."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np
import scipy
from PIL import Image

from actstore.errors import ActstoreError
from actstore.stimuli.design import Design
from actstore.studies.heinke2021.frames import random_frames
from actstore.studies.heinke2021.ink import PIXELS, RADIUS, draw_circles, draw_segments
from actstore.studies.heinke2021.layout import lay_out
from actstore.studies.heinke2021.solid import Solid

MOST_PAIRS = 3000
FRAME_SPACING = 200  # pairs before a frame may return, with new proportions: uncluttered frames are finite
MASK_MARGIN = 4  # pixels around the crossing, enough to take in its junctions


def impossible_figures(rng: np.random.Generator, pairs: int = 40) -> Design:
    """Frames of beams, each drawn as it is and with the occlusion at one crossing swapped."""
    design = Design()
    for item, (solid, beams) in zip(_items(pairs), distinct_solids(rng), strict=False):
        crossing = np.logical_and(*(solid.covers(beam, PIXELS, MASK_MARGIN) for beam in beams))
        roi = design.attach(f"{item}_roi", Image.fromarray(crossing).convert("L"))
        for label, swapped, mask in [("possible", None, ""), ("impossible", beams, roi)]:
            design.add(f"{item}_{label}", draw_segments(solid.lines(swapped)), item=item, label=label, roi=mask)
    return design


def distinct_solids(rng: np.random.Generator) -> Iterator[tuple[Solid, tuple[int, int]]]:
    """Solids without end, each with the two beams whose swap makes it impossible."""
    recent: deque[bytes] = deque(maxlen=FRAME_SPACING)
    for frame in random_frames(rng):
        signature = frame.signature()
        if signature not in recent and (figure := lay_out(rng, frame)):
            recent.append(signature)
            yield figure


def circles_and_squares(rng: np.random.Generator, pairs: int = 40) -> Design:
    """Three to five overlapping circles, and squares of the same centres and areas."""
    design = Design()
    for item in _items(pairs):
        radii = rng.uniform(0.75, 1, rng.integers(3, 6))
        centres = _overlapping_centres(rng, radii)
        half_diagonals = radii * np.sqrt(np.pi / 2)
        scale = RADIUS / (abs(centres) + half_diagonals).max()
        turns = np.exp(2j * np.pi * rng.random(len(radii)))
        corners = scale * (centres + np.outer([1, 1j, -1, -1j], half_diagonals * turns))
        sides = np.stack([corners, np.roll(corners, 1, axis=0)], axis=2).reshape(-1, 2)
        circles = draw_circles(scale * centres, scale * radii)
        # Squares overlap a little less than circles do; a zoom of about 1% at most evens the backgrounds.
        squares = draw_segments(sides * np.sqrt(_enclosed(circles) / _enclosed(draw_segments(sides))))
        for label, image in [("circles", circles), ("squares", squares)]:
            design.add(f"{item}_{label}", image, item=item, label=label, roi="")
    return design


def _overlapping_centres(rng: np.random.Generator, radii: np.ndarray) -> np.ndarray:
    """Centres about the origin. Each outline crosses an earlier one, as a circle or as a square."""
    centres = np.zeros(1, complex)
    while (placed := len(centres)) < len(radii):
        neighbour = rng.integers(placed)
        distance = rng.uniform(0.55, 0.75) * (radii[neighbour] + radii[placed])
        centre = centres[neighbour] + distance * np.exp(2j * np.pi * rng.random())
        if abs(centres - centre).min() > radii[placed]:
            centres = np.append(centres, centre)
    return centres - centres.mean()


def _enclosed(image: Image.Image) -> int:
    return scipy.ndimage.binary_fill_holes(np.asarray(image) > 127).sum()


def _items(pairs: int) -> list[str]:
    if not isinstance(pairs, int | np.integer) or not 1 <= pairs <= MOST_PAIRS:
        raise ActstoreError(f"Cannot draw {pairs!r} pairs. Ask for a whole number from 1 to {MOST_PAIRS}.")
    return [f"pair{number:04}" for number in range(1, pairs + 1)]
