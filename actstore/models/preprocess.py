"""From a picture to the numbers that a network takes, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor, ImageOps

from actstore.errors import ActstoreError
from actstore.stimuli.sets import MID_GREY, Colour, Stimulus

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Pillow widens this filter when it shrinks, so it does not alias; unlike bicubic it does not ring at edges.
FILTER = Image.Resampling.BILINEAR


def border_colour(picture: Image.Image) -> Colour:
    """The median of the outermost pixels."""
    width, height = picture.size
    edges = [
        (0, 0, width, 1),
        (0, height - 1, width, height),
        (0, 0, 1, height),
        (width - 1, 0, width, height),
    ]
    pixels = np.concatenate([np.asarray(picture.crop(edge)).reshape(-1, 3) for edge in edges])
    red, green, blue = np.median(pixels, axis=0).round().astype(int).tolist()
    return red, green, blue


def _pad(picture: Image.Image, size: int) -> Image.Image:
    width, height = (max(1, round(side * size / max(picture.size))) for side in picture.size)
    square = Image.new("RGB", (size, size), border_colour(picture))
    square.paste(picture.resize((width, height), FILTER), ((size - width) // 2, (size - height) // 2))
    return square


FITS = {
    "pad": _pad,
    "stretch": lambda picture, size: picture.resize((size, size), FILTER),
    "crop": lambda picture, size: ImageOps.fit(picture, (size, size), FILTER),
}


def colour(name: str | None) -> list[int]:
    try:
        return list(ImageColor.getrgb(name)[:3] if name else MID_GREY)
    except ValueError:
        raise ActstoreError(f"{name!r} is not a colour. Write --background like white or '#808080'.") from None


@dataclass(frozen=True)
class Preprocessing:
    """`mean` and `std` are in red, green, blue order and apply to values from 0 to 1."""

    size: int
    fit: str
    background: Sequence[int]
    mean: Sequence[float]
    std: Sequence[float]
    channels: str

    def picture(self, stimulus: Stimulus) -> Image.Image:
        """What the network is shown."""
        red, green, blue = self.background
        picture = stimulus.load((red, green, blue))
        return picture if picture.size == (self.size, self.size) else FITS[self.fit](picture, self.size)

    def batch(self, stimuli: Sequence[Stimulus]) -> np.ndarray:
        """float32, (images, 3, size, size)."""
        values = np.empty((len(stimuli), 3, self.size, self.size), np.float32)
        for stimulus, image in zip(stimuli, self._as_rgb(values), strict=True):
            np.divide(np.asarray(self.picture(stimulus)).transpose(2, 0, 1), np.float32(255), out=image)
            image -= _by_channel(self.mean)
            image /= _by_channel(self.std)
        return values

    def undo(self, values: np.ndarray) -> Image.Image:
        """The picture that one image's `input` layer was made from."""
        levels = (self._as_rgb(values) * _by_channel(self.std) + _by_channel(self.mean)) * 255
        return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8).transpose(1, 2, 0))

    def _as_rgb(self, values: np.ndarray) -> np.ndarray:
        return values[..., ::-1, :, :] if self.channels == "bgr" else values


def _by_channel(values: Sequence[float]) -> np.ndarray:
    return np.array(values, np.float32)[:, None, None]
