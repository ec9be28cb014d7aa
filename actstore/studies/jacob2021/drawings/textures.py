"""Twelve kinds of grey texture. Each function draws one example, at any mean and contrast."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy
import skimage
from PIL import Image

from actstore.stimuli.drawing.geometry import turn
from actstore.stimuli.drawing.raster import SIZE, X, Y, blurred, noise, trace

Rng = np.random.Generator


def _warped(rng: Rng, wobble: float) -> np.ndarray:
    """The position of each pixel, turned at random and displaced smoothly by about `wobble` pixels."""
    return (X + 1j * Y) * turn(rng.uniform(0, 180)) + wobble * (noise(rng, 45) + 1j * noise(rng, 45))


def _clouds(rng: Rng) -> np.ndarray:
    roughness = rng.uniform(0.1, 0.9)
    return np.sum([size**roughness * noise(rng, size) for size in (2, 4, 8, 16, 32)], axis=0)


def _cell_distances(rng: Rng) -> np.ndarray:
    """Each pixel's distances to the two nearest of some scattered points, (2, SIZE, SIZE)."""
    seeds = rng.uniform(-SIZE / 2, SIZE / 2, (rng.integers(40, 400), 2))
    return np.moveaxis(scipy.spatial.KDTree(seeds).query(np.stack([X, Y], axis=-1), k=2)[0], -1, 0)


def _wood(rng: Rng) -> np.ndarray:
    rings = _warped(rng, rng.uniform(1, 5)).real / rng.uniform(7, 22)
    return blurred(rings % 1, 0.7) + 0.08 * noise(rng, 1.5)


def _cracks(rng: Rng) -> np.ndarray:
    nearest, second = _cell_distances(rng)
    return np.tanh((second - nearest) / rng.uniform(1.5, 4)) + 0.08 * noise(rng, 3)


def _pebbles(rng: Rng) -> np.ndarray:
    nearest, second = _cell_distances(rng)
    height = blurred(np.sqrt(1 - nearest / second), 1)
    return height + 4 * np.gradient(height, axis=0) + 0.03 * noise(rng, 2)


def _weave(rng: Rng) -> np.ndarray:
    threads = _warped(rng, 0.7) * np.pi / rng.uniform(5, 18)
    warp, weft = np.sin(threads.real), np.sin(threads.imag)
    return blurred(np.abs(np.where(warp * weft > 0, warp, weft)), 0.6) + 0.07 * noise(rng, 1.5)


def _hide(rng: Rng) -> np.ndarray:
    """Spots or a maze, as on an animal's coat: band-pass noise, thresholded."""
    white, size = rng.standard_normal((SIZE, SIZE)), rng.uniform(2, 6)
    band = blurred(white, size) - blurred(white, 1.5 * size)
    return np.tanh(3 * (band / band.std() - rng.uniform(-1, 1))) + 0.15 * noise(rng, 1.5)


def _marble(rng: Rng) -> np.ndarray:
    veins = _warped(rng, 8).real / rng.uniform(6, 14) + 0.3 * noise(rng, 12) + 0.15 * noise(rng, 4)
    return np.abs(np.sin(veins)) ** 0.5


def _straw(rng: Rng) -> np.ndarray:
    field, heading, spread = np.zeros((SIZE, SIZE)), rng.uniform(0, np.pi), rng.uniform(0.1, 1.2)
    length, width = rng.uniform(10, 30), rng.uniform(1.2, 3)
    for level in np.linspace(0.3, 1, 4):
        centres = rng.uniform(-120, 120, (150, 2)).view(np.complex128)
        stalks = centres + np.exp(1j * rng.normal(heading, spread, (150, 1))) * [-length, length]
        field += trace(*stalks, width=width) * (level - field)
    return field


def _dots(rng: Rng) -> np.ndarray:
    lattice = _warped(rng, rng.uniform(0, 2)) * 2 * np.pi / rng.uniform(9, 30)
    waves = np.sum([np.cos((lattice * turn(angle)).real) for angle in (0, 60, 120)], axis=0)
    return rng.choice([-1, 1]) * np.tanh(2 * (waves - rng.uniform(0, 1.5))) + 0.1 * noise(rng, 2)


def _photograph(name: str) -> Callable[[Rng], np.ndarray]:
    """Patches, at any scale and angle, of a photograph that scikit-image installs with itself."""

    def patch(rng: Rng) -> np.ndarray:
        whole = Image.fromarray(getattr(skimage.data, name)()).rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC)
        # Turning leaves the square from 76 to 436 of these 512-pixel photographs whole.
        side = rng.uniform(130, 340)
        left, top = rng.uniform(76, 436 - side, 2)
        return np.asarray(whole.resize((SIZE, SIZE), box=(left, top, left + side, top + side)), np.float32)

    return patch


TEXTURES: dict[str, Callable[[Rng], np.ndarray]] = {
    "wood": _wood,
    "cracks": _cracks,
    "grass": _photograph("grass"),
    "weave": _weave,
    "hide": _hide,
    "brick": _photograph("brick"),
    "clouds": _clouds,
    "dots": _dots,
    "pebbles": _pebbles,
    "marble": _marble,
    "straw": _straw,
    "gravel": _photograph("gravel"),
}
