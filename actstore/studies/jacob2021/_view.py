"""What should not matter to an effect, and so is drawn afresh for each item: place, size, orientation, contrast."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from actstore.stimuli.drawing.geometry import Points, turn
from actstore.stimuli.drawing.raster import Mask, X, Y, picture


class View(NamedTuple):
    """How one item's figures are shown. `pose` scales and turns them, and `contrast` is a share of white."""

    centre: complex
    pose: complex
    contrast: float

    @classmethod
    def random(cls, rng: np.random.Generator, *, size: tuple[float, float], lean: float, shift: float) -> View:
        """A view turned by up to `lean` degrees, and moved by up to `shift` pixels, each way."""
        centre = complex(*rng.uniform(-shift, shift, 2))
        return cls(centre, rng.uniform(*size) * turn(rng.uniform(-lean, lean)), rng.uniform(0.6, 1))

    def place(self, shape: Points) -> Points:
        return self.centre + self.pose * shape

    def pixels(self) -> Points:
        """Where each pixel of the image lies in the figure's own coordinates."""
        return (X + 1j * Y - self.centre) / self.pose

    def band(self, offset: np.ndarray, width: float) -> Mask:
        """The anti-aliased band in which `offset`, a coordinate of `pixels`, is within half of `width` of 0."""
        return np.clip((width / 2 - np.abs(offset)) * abs(self.pose) + 0.5, 0, 1)

    def on_black(self, mask: Mask) -> Image.Image:
        return picture(self.contrast * mask)

    def on_white(self, mask: Mask) -> Image.Image:
        return picture(1 - self.contrast * mask)
