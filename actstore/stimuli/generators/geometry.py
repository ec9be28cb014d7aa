"""Outlines and paths. A point is the complex number x + iy, with y downwards, so `*` scales and turns."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.complex128]


def points(*coordinates: float) -> Points:
    """Points from x0, y0, x1, y1, ..."""
    return np.array(coordinates, dtype=np.float64).view(np.complex128)


def turn(degrees: float) -> complex:
    """The factor that turns points clockwise on the screen."""
    return complex(np.exp(1j * np.radians(degrees)))


def stretch(shape: Points, across: float, down: float) -> Points:
    return shape.real * across + 1j * shape.imag * down


def ellipse(x: float, y: float, across: float, down: float | None = None, degrees: float = 0) -> Points:
    """An ellipse from its centre and radii; a circle without `down`."""
    circle = np.exp(2j * np.pi * np.arange(72) / 72)
    return complex(x, y) + stretch(circle, across, down or across) * turn(degrees)


def box(left: float, top: float, right: float, bottom: float) -> Points:
    return points(left, top, right, top, right, bottom, left, bottom)


def closed(outline: Points) -> Points:
    """The path that runs round an outline and back to its start."""
    return np.append(outline, outline[0])


def symmetric(right_half: Points) -> Points:
    """An outline from its right half, given from top to bottom."""
    return np.concatenate([right_half, -right_half[::-1].conj()])


def resample(path: ArrayLike, count: int) -> Points:
    """`count` points evenly spaced along a path, both ends included."""
    path = np.asarray(path, dtype=np.complex128)
    travelled = np.append(0, np.cumsum(np.abs(np.diff(path))))
    return np.interp(np.linspace(0, travelled[-1], count), travelled, path)
