"""Outlines and paths. A point is the complex number x + iy, with y downwards, so `*` scales and turns."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.complex128]

CIRCLE = np.exp(2j * np.pi * np.arange(72) / 72)
SPAN = 8


def points(*coordinates: float) -> Points:
    """Points from x0, y0, x1, y1, ..."""
    return np.array(coordinates, dtype=np.float64).view(np.complex128)


def turn(degrees: float) -> complex:
    """The factor that turns points clockwise on the screen."""
    return complex(np.exp(1j * np.radians(degrees)))


def stretch(shape: Points, across: float, down: float) -> Points:
    return np.asarray(shape.real * across + 1j * shape.imag * down, np.complex128)


def ellipse(x: float, y: float, across: float, down: float | None = None, degrees: float = 0) -> Points:
    """An ellipse from its centre and radii; a circle without `down`."""
    return complex(x, y) + stretch(CIRCLE, across, down or across) * turn(degrees)


def box(left: float, top: float, right: float, bottom: float) -> Points:
    return points(left, top, right, top, right, bottom, left, bottom)


def closed(outline: Points) -> Points:
    """The path that runs round an outline and back to its start."""
    return np.append(outline, outline[0])


def mirror(shape: Points) -> Points:
    return -shape.conj()


def symmetric(right_half: Points) -> Points:
    """An outline from its right half, given from top to bottom."""
    return np.concatenate([right_half, mirror(right_half[::-1])])


def spline(knots: Points, *, loop: bool = False, corners: ArrayLike = False) -> Points:
    """A smooth path through the knots, `SPAN` points to each span. `corners` marks knots that stay sharp."""
    before, after = np.roll(knots, 1), np.roll(knots, -1)
    if not loop:
        before[0], after[-1] = knots[0], knots[-1]
    heading = np.where(corners, 0, np.sign(np.sign(after - knots) + np.sign(knots - before)))
    spans = slice(None if loop else -1)
    start, end = knots[spans], after[spans]
    reach = np.abs(end - start) / 3
    leave, arrive = start + reach * heading[spans], end - reach * np.roll(heading, -1)[spans]
    t = np.arange(SPAN)[:, None] / SPAN
    bezier = (1 - t) ** 3 * start + 3 * (1 - t) ** 2 * t * leave + 3 * (1 - t) * t**2 * arrive + t**3 * end
    return np.append(bezier.T, end[-1])


def tube(path: Points, radii: ArrayLike) -> list[Points]:
    """Outlines whose union is a round-ended band along a path, with a radius at each point."""
    radii = np.broadcast_to(radii, path.shape)
    sideways = 1j * np.sign(np.gradient(path)) * radii
    left, right = path + sideways, path - sideways
    pieces = list(np.stack([left[:-1], left[1:], right[1:], right[:-1]], axis=1))
    return pieces + [path[end] + radii[end] * CIRCLE[::3] for end in (0, -1)]


def resample(path: ArrayLike, count: int) -> Points:
    """`count` points evenly spaced along a path, both ends included."""
    path = np.asarray(path, dtype=np.complex128)
    travelled = np.append(0, np.cumsum(np.abs(np.diff(path))))
    return np.interp(np.linspace(0, travelled[-1], count), travelled, path)
