"""Silhouettes that turn into one another in equal steps."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from skimage.graph import MCP
from skimage.measure import find_contours

from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, resample
from actstore.stimuli.drawing.raster import fill, picture
from actstore.stimuli.generators.objects import draw_object

LINES = [("pig", "rabbit"), ("goldfish", "pigeon"), ("teapot", "snail"), ("boot", "swan")]
CONTOUR_POINTS = 360
EXTENT = 140


def sparseness_morph(rng: np.random.Generator, quick: bool) -> Design:
    """Each point of one outline moves at a constant speed to its partner on the other."""
    design = Design()
    for line, names in enumerate(LINES[: 3 if quick else None], start=1):
        # One seed for both ends makes them face the same way.
        seed = rng.integers(2**32)
        start, end = _correspond(*(_contour(name, np.random.default_rng(seed)) for name in names))
        for step, share in enumerate(np.linspace(0, 1, 5 if quick else 11)):
            silhouette = fill(start + share * (end - start))
            design.add(f"{'_to_'.join(names)}_{step:02}", picture(silhouette), line=line, step=step)
    return design


def _correspond(first: Points, second: Points) -> tuple[Points, Points]:
    """Two outlines with their points paired in order, so that partners lie close (dynamic time warping)."""
    shift = min(range(len(second)), key=lambda by: np.sum(np.abs(first - np.roll(second, by)) ** 2))
    second = np.roll(second, shift)
    cost = np.abs(first[:, None] - second) ** 2
    warp = MCP(cost + cost.mean() / 20, offsets=[(0, 1), (1, 0), (1, 1)])
    warp.find_costs([(0, 0)])
    on_first, on_second = np.transpose(warp.traceback((len(first) - 1, len(second) - 1)))
    return first[on_first], second[on_second]


def _contour(name: str, rng: np.random.Generator) -> Points:
    """The outer edge of an object, centred, `EXTENT` pixels long."""
    alpha = ndimage.gaussian_filter(np.asarray(draw_object(name, rng))[..., 3] / 255, 1)
    down, across = max(find_contours(np.pad(alpha, 1), 0.4), key=len).T
    centred = (across - len(alpha) / 2) + 1j * (down - len(alpha) / 2)
    return resample(centred * EXTENT / len(alpha), CONTOUR_POINTS + 1)[:-1]
