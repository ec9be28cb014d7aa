"""A picture rotated, flipped and zoomed, as a stimulus that the extractor takes like any other."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage

from actstore.models.preprocess import border_colour
from actstore.stimuli.sets import MID_GREY, Colour
from actstore.training.settings import SMALLEST_ZOOM

# Levels by which the background may vary, as it does around the lines of a JPEG.
TOLERANCE = 32


def transformed(
    image: Image.Image, fill: Colour, angle: float = 0.0, flip: bool = False, zoom: float = 1.0
) -> Image.Image:
    """A square image turned anticlockwise by `angle` degrees and zoomed about its centre, then mirrored."""
    cos, sin = (part(math.radians(angle)) / zoom for part in (math.cos, math.sin))
    mirror, centre = -1 if flip else 1, image.width / 2
    # Pillow wants the map from the result's pixels back to the source's.
    a, b, d, e = mirror * cos, -sin, mirror * sin, cos
    inverse = (a, b, centre * (1 - a - b), d, e, centre * (1 - d - e))
    colour = fill if image.mode == "RGB" else fill[0]
    return image.transform(image.size, Image.Transform.AFFINE, inverse, Image.Resampling.BICUBIC, fillcolor=colour)


@dataclass(frozen=True)
class Picture:
    """A square image, grey or RGB, as the network is shown it when it is not augmented."""

    image: Image.Image

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.image.mode.encode() + self.image.tobytes()).hexdigest()

    @cached_property
    def paper(self) -> Colour:
        """The colour on which it is drawn."""
        return border_colour(self.image.convert("RGB"))

    @property
    def pixels(self) -> np.ndarray:
        """uint8, (3, size, size)."""
        return np.asarray(self.image.convert("RGB")).transpose(2, 0, 1)

    def ink(self, tolerance: int = TOLERANCE) -> np.ndarray:
        return (np.abs(self.pixels - np.array(self.paper, np.int16)[:, None, None]) > tolerance).any(axis=0)

    def background(self, tolerance: int = TOLERANCE) -> np.ndarray:
        """What a flood from the four corners reaches without crossing ink."""
        regions, _ = ndimage.label(~self.ink(tolerance))
        return np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]]) & (regions > 0)

    def zoom_to_circle(self) -> float:
        """The zoom at which the furthest ink touches the inscribed circle."""
        radius = self.image.width / 2
        rows, columns = np.nonzero(self.ink())
        return radius / np.hypot(rows + 0.5 - radius, columns + 0.5 - radius).max() if len(rows) else 1.0


@dataclass(frozen=True)
class View:
    picture: Picture
    angle: float = 0.0
    flip: bool = False
    zoom: float = 1.0
    name: str = ""

    @classmethod
    def by_chance(cls, picture: Picture, chances: Sequence[float] | np.ndarray, name: str = "") -> View:
        """From three numbers that are uniform on 0..1."""
        turn, flip, zoom = map(float, chances)
        return cls(picture, 360 * turn, flip < 0.5, SMALLEST_ZOOM + (1 - SMALLEST_ZOOM) * zoom, name)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.picture.digest} {self.angle!r} {self.flip} {self.zoom!r}".encode()).hexdigest()

    def check(self) -> None:
        """Its picture has been read already."""

    def load(self, background: Colour = MID_GREY) -> Image.Image:
        return transformed(self.picture.image, self.picture.paper, self.angle, self.flip, self.zoom).convert("RGB")
