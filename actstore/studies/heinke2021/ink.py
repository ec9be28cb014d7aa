"""Anti-aliased white lines on black, from each pixel's distance to the nearest line.

A point is the complex number x + iy, in pixels from the centre of the image, with y downwards.
"""

from __future__ import annotations

import numpy as np
from PIL import Image

from actstore.stimuli.drawing.raster import SIZE

RADIUS = 108  # lines stay this near the centre, so that no rotation clips them
LINE_WIDTH = 1.8

_CENTRES = np.arange(SIZE) - (SIZE - 1) / 2
PIXELS = _CENTRES + 1j * _CENTRES[:, None]


def draw_segments(segments: np.ndarray) -> Image.Image:
    """Draw straight lines, given as (lines, 2) ends."""
    distance = np.full((SIZE, SIZE), np.inf)
    for ends in segments:
        near = _span(ends.imag), _span(ends.real)
        distance[near] = np.minimum(distance[near], distance_to_segment(PIXELS[near], *ends))
    return _inked(distance)


def draw_circles(centres: np.ndarray, radii: np.ndarray) -> Image.Image:
    return _inked(abs(abs(PIXELS - centres[:, None, None]) - radii[:, None, None]).min(axis=0))


def distance_to_segment(point: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """|p - a - s (b - a)| at the best s in [0, 1]. The arguments broadcast."""
    offset, span = point - start, end - start
    return abs(offset - span * (offset * (1 / span)).real.clip(0, 1))


def _span(coordinates: np.ndarray) -> slice:
    return slice(*_CENTRES.searchsorted([coordinates.min() - LINE_WIDTH, coordinates.max() + LINE_WIDTH]))


def _inked(distance: np.ndarray) -> Image.Image:
    coverage = (LINE_WIDTH / 2 + 0.5 - distance).clip(0, 1)
    return Image.fromarray(np.rint(255 * coverage).astype(np.uint8))
