"""Greyscale portraits: a lit relief of the head, with features painted on it."""

from __future__ import annotations

import numpy as np
from PIL import Image

from actstore.stimuli.drawing.geometry import Points, ellipse, mirror, points, spline, stretch, symmetric
from actstore.stimuli.drawing.raster import SIZE, Mask, X, Y, blurred, fill, noise, picture, trace
from actstore.stimuli.drawing.shading import illuminate, inflate, lamp
from actstore.stimuli.sets import Row

BACKGROUND = 0.9


class Portrait:
    """One random identity, facing front. Lengths are pixels from the centre of the image."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        vary = rng.uniform
        self.width, self.jaw, self.chin = vary(56, 63), vary(0.72, 0.88), vary(80, 88)
        self.eye = complex(vary(24, 27.5), vary(-11, -7))
        self.eye_width, self.eye_height = vary(11.5, 13.5), vary(4.6, 6.2)
        self.nose, self.nose_width = vary(21, 27), vary(9.5, 13)
        self.mouth, self.mouth_width = self.nose + vary(21, 24), vary(19, 25)
        self.lip, self.smile = vary(4, 6.5), vary(1, 4.5)
        self.skin, self.hair = vary(0.6, 0.85), vary(0.06, 0.22)
        self.hairline, self.hair_length = vary(-66, -54), rng.choice([-14, -14, -8, 50, 90])
        self.levels = np.full((SIZE, SIZE), BACKGROUND, np.float32)

    def boxes(self) -> list[Row]:
        """The regions that Thatcherization flips: each eye with its lids but not its brow, and the mouth."""
        eye = complex(self.eye_width + 5, 10)
        regions = {
            "left eye": (-self.eye.conjugate() - 1j, eye),
            "right eye": (self.eye - 1j, eye),
            "mouth": (1j * self.mouth, complex(self.mouth_width + 7, 14)),
        }
        boxes = []
        for part, (centre, reach) in regions.items():
            start, end = (centre + sign * reach + SIZE / 2 * (1 + 1j) for sign in (-1, 1))
            sides = {"left": start.real, "top": start.imag, "right": end.real, "bottom": end.imag}
            boxes.append({"part": part} | {side: str(round(at)) for side, at in sides.items()})
        return boxes

    def draw(self) -> Image.Image:
        light = lamp(self.rng, spread=0.3) + np.array([0, 0.15, 0.3])
        mane, strands = self._mane(), self._strands()
        self._paint(mane, strands)
        head = self._head()
        self._paint_neck_and_ears(head)
        self._paint_skin(head, light)
        self._paint_nostrils()
        self._paint_mouth()
        iris, brow = self.rng.uniform(0.12, 0.42), self.rng.uniform((1.6, 1, 14), (3, 4, 17))
        for side in (-1, 1):
            self._paint_eye(side, iris)
            self._paint_brow(side, *brow)
        fringe = mane * np.clip(-Y / 6 - 1, 0, 1) * (1 - blurred(self._forehead(), 1.2))
        self._darken(fringe * head, 0.3, blur=2.5)
        self._paint(fringe, strands)
        return picture(self.levels)

    def _paint(self, mask: Mask, level: Mask | float) -> None:
        self.levels += mask * (level - self.levels)

    def _darken(self, mask: Mask, amount: float, blur: float) -> None:
        self.levels *= 1 - amount * blurred(mask, blur)

    def _head(self) -> Mask:
        w, chin = self.width, self.chin
        half = points(0.6 * w, -80, 0.96 * w, -44, w, 0, self.jaw * w, chin - 33, 0.3 * w, chin - 4)
        return fill(spline(symmetric(half), loop=True))

    def _mane(self) -> Mask:
        w, volume, end = self.width, self.rng.uniform(3, 11), self.hair_length
        half = points(0.5 * w, -89 - volume, w + volume - 4, -58, w + volume * (end > 0) + 2, end - 14, w - 6, end)
        return blurred(fill(spline(symmetric(half) + self.rng.normal(0, 1.2, 8), loop=True)), 0.7)

    def _forehead(self) -> Mask:
        w, top = self.width, self.hairline
        parting, sweep = self.rng.uniform(-0.5, 0.5) * w, self.rng.uniform(0, 13, 2)
        left = points(-w - 1, 0, -w + 5, -28, -0.72 * w, top + 8 + sweep[0])
        right = points(0.72 * w, top + 8 + sweep[1], w - 5, -28, w + 1, 0)
        return fill(spline(np.concatenate([left, [complex(parting, top)], right])))

    def _strands(self) -> Mask:
        """The grey levels of hair that fans out from the crown and bends downwards."""
        heading = np.arctan2(X + self.rng.uniform(-25, 25), np.sqrt(30 * (Y + 113))) + 0.012 * noise(self.rng, 24)
        strands = np.interp(heading, np.linspace(-1.7, 1.7, 130), self.rng.normal(0, 1, 130))
        sheen = np.exp(-(((np.hypot(X, Y + 20) - 60) / 12) ** 2))
        return (self.hair + 0.07 * sheen * (Y < 0) * abs(Y) / 80) * (1 + 0.22 * blurred(strands, 0.5))

    def _paint_neck_and_ears(self, head: Mask) -> None:
        w = self.width
        neck = fill(symmetric(spline(points(0.62 * w, 40, 0.58 * w, 84, 0.8 * w, 103, 1.5 * w, 116))))
        shadow = blurred(np.roll(head, 9, axis=0), 5)
        self._paint(neck, self.skin * (0.82 - 0.25 * np.minimum(abs(X) / 45, 1) ** 2) * (1 - 0.42 * shadow))
        shirt = neck * (1 - fill(ellipse(0, 78, 0.66 * w, 32))) * (Y > 85)
        self._paint(shirt, self.rng.uniform(0.12, 0.35))
        if self.hair_length < 0:
            ear, hollow = ellipse(w + 1, 4, 7.5, 17, 12), ellipse(w + 2, 3, 3, 10, 12)
            self._paint(fill(ear, mirror(ear)), 0.74 * self.skin)
            self._darken(fill(hollow, mirror(hollow)), 0.45, blur=1.2)

    def _paint_skin(self, head: Mask, light: np.ndarray) -> None:
        eye, nose, vary = self.eye, self.nose, self.rng.uniform
        sockets = _bumps(eye.real - 3, eye.imag - 1, 15, 9)
        bridge = np.interp(Y, [eye.imag - 10, nose - 5, nose + 3], [0, vary(10, 13), 0])
        relief = (
            0.72 * inflate(head)
            + blurred(bridge, 1.5) * np.exp(-((X / vary(6, 8)) ** 2))
            + 2.6 * _bumps(0, nose - 4, 6, 5)
            + 4.5 * _bumps(self.nose_width - 2, nose - 1.5, 4.2, 4.2)
            - 4.5 * sockets
            + 2.5 * _bumps(eye.real, eye.imag, 10, 6)
            + vary(2, 4.5) * _bumps(33, 18, 17, 15)
            + 3 * _bumps(0, self.mouth - 2, 22, 12)
            + vary(2, 4) * _bumps(0, self.chin - 14, 15, 8)
            - 0.8 * _bumps(0, self.mouth - 12, 2.5, 5)
        )
        diffuse, specular = illuminate(blurred(relief, 0.8), light)
        stubble = max(vary(-0.2, 0.22), 0) * (self.hair_length < 0) * np.clip((Y - 24 - 0.1 * abs(X)) / 16, 0, 1)
        pores = noise(self.rng, 1.2) * (0.008 + 0.12 * stubble) + 0.008 * noise(self.rng, 9)
        tone = self.skin * (1 - 0.13 * sockets - stubble + pores)
        self._paint(head, tone * (0.3 + 0.74 * diffuse) + 0.05 * specular)

    def _paint_nostrils(self) -> None:
        w, y = self.nose_width, self.nose
        nostril, wing = (
            ellipse(0.55 * w, y + 1.5, 0.27 * w, 1.5, -15),
            points(w, y - 7, w + 2.5, y - 1, w, y + 2.5),
        )
        fold = spline(points(w + 4, y - 2, w + 11, y + 7, self.mouth_width + 5, self.mouth - 6))
        self._darken(fill(nostril, mirror(nostril)), 0.72, blur=0.8)
        self._darken(trace(spline(wing), mirror(spline(wing)), width=1.2), 0.3, blur=0.9)
        self._darken(trace(fold, mirror(fold), width=2), 0.04 * self.smile, blur=2.2)

    def _paint_mouth(self) -> None:
        lip, across = self.lip, np.linspace(-1, 1, 41)
        parting = self.mouth_width * across + 1j * (self.mouth - self.smile * across**2)
        bow = (1 - across**2) ** 1.3 - 0.25 * np.exp(-((across / 0.13) ** 2))
        upper, lower = parting - 1j * lip * bow, parting + 1.4j * lip * (1 - across**2) ** 0.9
        self._darken(trace(lower[10:-10] + 2j, width=2.5), 0.26, blur=1.6)
        self._darken(fill(np.append(upper, parting[::-1])), 0.42, blur=0.6)
        self._darken(fill(np.append(lower, parting[::-1])), 0.25, blur=0.7)
        self.levels += 0.1 * _bumps(0, self.mouth + 0.65 * lip, 9, 1.7)
        self._darken(trace(parting, width=1.3), 0.72, blur=0.6)

    def _paint_eye(self, side: int, iris: float) -> None:
        centre = complex(side * self.eye.real, self.eye.imag)

        def lid(*coordinates: float) -> Points:
            return centre + spline(stretch(points(*coordinates), side * self.eye_width, self.eye_height))

        upper, lower = (
            lid(-1, 0.4, -0.45, -0.72, 0.3, -0.9, 1, 0.05),
            lid(1, 0.05, 0.3, 0.72, -0.5, 0.56, -1, 0.4),
        )
        opening = fill(np.append(upper, lower))
        self._darken(trace(lid(-0.95, -0.3, -0.4, -1.25, 0.4, -1.36, 1.1, -0.45), width=1), 0.42, blur=0.7)
        self._darken(trace(lower + 3j, width=1.2), 0.14, blur=1.1)
        from_pupil = X + 1j * Y - (centre - 0.7j)
        radius = np.abs(from_pupil)
        fibres = 1 + 0.2 * np.sin(17 * np.angle(from_pupil))
        eyeball = np.interp(radius, [1.7, 2.6, 4.2, 5, 6, 14], [0.02, iris, iris, iris / 2, 0.88, 0.55])
        self._paint(opening, eyeball * np.where(radius < 4.5, fibres, 1))
        self._darken(trace(upper + 1j, width=2), 0.35, blur=0.9)
        self._paint(fill(ellipse(centre.real - 1.6, centre.imag - 1.8, 0.9)), 0.95)
        lashes = [np.array([root, root + complex(1.8 * side, -1.5)]) for root in upper[9::2]]
        self._paint(np.maximum(trace(upper, width=1.4), 0.7 * trace(*lashes, width=0.5)), 0.06)
        self._darken(trace(lower, width=0.7), 0.38, blur=0.4)

    def _paint_brow(self, side: int, thickness: float, arch: float, height: float) -> None:
        ridge = spline(points(-15, 1.5, -4, -arch / 2, 8, -arch, 18, 2.5)) + self.eye - 1j * height
        along = self.rng.integers(len(ridge), size=150)
        roots = ridge[along] + self.rng.uniform(-1, 1, 150) * (1 + 1j * thickness * (1 - along / 36))
        hairs = stretch(np.stack([roots, roots + 3 * np.exp(1j * (along / 16 - 1))], axis=1), side, 1)
        self._paint(0.88 * blurred(trace(*hairs, width=0.5), 0.5), 0.8 * self.hair)


def _bumps(x: float, y: float, across: float, down: float) -> Mask:
    """Gaussian bumps of height 1 at (x, y) and at its mirror image."""
    return np.exp(-(((abs(X) - x) / across) ** 2) - ((Y - y) / down) ** 2)
