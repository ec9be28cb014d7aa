"""Painting a drawing's strokes with light, shade and grain."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageColor

from actstore.stimuli.drawing.geometry import Points
from actstore.stimuli.drawing.notation import Stroke
from actstore.stimuli.drawing.raster import SIZE, Mask, Y, blurred, fill, noise, picture
from actstore.stimuli.drawing.shading import illuminate, inflate, lamp

Pigment = np.ndarray
"""Red, green and blue for each row of the image, (3, SIZE, 1)."""


def paint(strokes: Sequence[Stroke], pose: Callable[[Points], Points], rng: np.random.Generator) -> Image.Image:
    """The RGBA picture of some strokes, whose coordinates `pose` turns into pixels."""
    canvas = Canvas(rng)
    for stroke in strokes:
        outlines = [pose(outline) for outline in stroke.outlines]
        PAINTS[stroke.paint](canvas, fill(*outlines), _pigment(stroke.colours, outlines))
    return canvas.image()


class Canvas:
    """Colour and lighting are kept apart, so that a mark on a body takes the body's shading."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.light = lamp(rng, spread=0.6)
        self.grain = 0.6 * noise(rng, 1.3, 2) + 0.4 * noise(rng, 4) + 0.4 * noise(rng, 14)
        self.colour = np.zeros((3, SIZE, SIZE), np.float32)
        self.shade, self.shine, self.alpha, self.last_body = np.zeros((4, SIZE, SIZE), np.float32)

    def body(self, mask: Mask, pigment: Pigment, *, grain: float, gloss: float) -> None:
        """A rounded solid, which shades what lies just beneath it."""
        diffuse, specular = illuminate(inflate(mask), self.light)
        self.shade *= 1 - 0.35 * blurred(np.roll(mask, 2, axis=0), 2)
        self._cover(mask, pigment, (0.42 + 0.66 * diffuse) * (1 + grain * self.grain), gloss * specular)

    def sheet(self, mask: Mask, pigment: Pigment, *, grain: float, blur: float = 0) -> None:
        """A flat surface."""
        self._cover(blurred(mask, blur), pigment, 1 + grain * self.grain, 0)

    def mark(self, mask: Mask, pigment: Pigment, *, blur: float) -> None:
        """A change of colour within the last body or sheet."""
        self.colour += blurred(mask, blur) * self.last_body * (pigment - self.colour)

    def image(self) -> Image.Image:
        image = picture(np.moveaxis(self.colour * self.shade + self.shine, 0, -1))
        image.putalpha(picture(self.alpha).convert("L"))
        return image

    def _cover(self, mask: Mask, pigment: Pigment, shade: Mask, shine: Mask | float) -> None:
        self.alpha += mask * (1 - self.alpha)
        share = mask / np.maximum(self.alpha, 1e-6)
        self.colour += share * (pigment - self.colour)
        self.shade += share * (shade - self.shade)
        self.shine += share * (shine - self.shine)
        self.last_body = mask


PAINTS: dict[str, Callable[[Canvas, Mask, Pigment], None]] = {
    "matt": partial(Canvas.body, grain=0.025, gloss=0.06),
    "gloss": partial(Canvas.body, grain=0.01, gloss=0.45),
    "fur": partial(Canvas.body, grain=0.08, gloss=0.03),
    "flat": partial(Canvas.sheet, grain=0.012),
    "rough": partial(Canvas.sheet, grain=0.1),
    "haze": partial(Canvas.sheet, grain=0.02, blur=4),
    "mark": partial(Canvas.mark, blur=0),
    "blush": partial(Canvas.mark, blur=4),
}


def _pigment(colours: list[str], outlines: list[Points]) -> Pigment:
    heights = np.concatenate(outlines).imag
    stops = np.linspace(heights.min(), heights.max(), len(colours))
    channels = np.array([ImageColor.getrgb(colour) for colour in colours]).T / 255
    return np.array([np.interp(Y[:, :1], stops, channel) for channel in channels], np.float32)
