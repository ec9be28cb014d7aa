"""From outlines to anti-aliased pixels. The origin is the centre of the image, and a unit is a pixel."""

from __future__ import annotations

import numpy as np
import scipy  # its modules load on first use, so that declaring a set does not import what draws it
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from actstore.stimuli.drawing.geometry import Points
from actstore.stimuli.photographs.framing import SIZE

SUPERSAMPLING = 4

AXIS = np.arange(SIZE, dtype=np.float32) - (SIZE - 1) / 2
X, Y = np.meshgrid(AXIS, AXIS)

Mask = NDArray[np.float32]
"""The share of each pixel that a figure covers, (SIZE, SIZE)."""


def fill(*outlines: Points) -> Mask:
    """The union of the outlines' insides."""
    sheet = _Sheet(outlines, margin=0)
    for outline in outlines:
        sheet.draw.polygon(sheet.place(outline), fill=255)
    return sheet.mask()


def trace(*paths: Points, width: float) -> Mask:
    """The union of lines along the paths, with round ends and joints."""
    sheet = _Sheet(paths, margin=width)
    thickness = max(round(width * SUPERSAMPLING), 1)
    for path in paths:
        corners = sheet.place(path)
        sheet.draw.line(corners, fill=255, width=thickness)
        for corner in corners:
            sheet.draw.circle(corner, (thickness - 1) / 2, fill=255)
    return sheet.mask()


def picture(levels: ArrayLike) -> Image.Image:
    """An RGB image from grey levels (height, width) or colours (height, width, 3) between 0 and 1."""
    return Image.fromarray(np.rint(np.clip(levels, 0, 1) * 255).astype(np.uint8)).convert("RGB")


def noise(rng: np.random.Generator, across: float, down: float | None = None) -> Mask:
    """Smooth noise of unit deviation over the image, with features of about the given size in pixels."""
    coarse = rng.standard_normal((round(SIZE / (down or across)) + 1, round(SIZE / across) + 1), np.float32)
    field = np.asarray(Image.fromarray(coarse).resize((SIZE, SIZE), Image.Resampling.BICUBIC))
    return (field - field.mean()) / field.std()


def blurred(field: ArrayLike, sigma: float) -> np.ndarray:
    """Smoothed by a Gaussian of `sigma` pixels."""
    return scipy.ndimage.gaussian_filter(field, sigma)


class _Sheet:
    """A supersampled drawing surface over only the part of the image that some figures reach."""

    def __init__(self, figures: tuple[Points, ...], margin: float) -> None:
        reached = np.concatenate(figures).view(np.float64).reshape(-1, 2) + SIZE / 2
        self.left, self.top = np.clip(reached.min(axis=0) - margin - 1, 0, SIZE - 1).astype(int).tolist()
        self.right, self.bottom = np.clip(reached.max(axis=0) + margin + 2, 1, SIZE).astype(int).tolist()
        size = (self.right - self.left) * SUPERSAMPLING, (self.bottom - self.top) * SUPERSAMPLING
        self.image = Image.new("L", size)
        self.draw = ImageDraw.Draw(self.image)

    def place(self, figure: Points) -> list[tuple[float, float]]:
        placed = (figure + complex(SIZE / 2 - self.left, SIZE / 2 - self.top)) * SUPERSAMPLING
        return [(point.real // 1, point.imag // 1) for point in placed.tolist()]

    def mask(self) -> Mask:
        mask = np.zeros((SIZE, SIZE), dtype=np.float32)
        mask[self.top : self.bottom, self.left : self.right] = np.asarray(self.image.reduce(SUPERSAMPLING))
        return mask / np.float32(255)
