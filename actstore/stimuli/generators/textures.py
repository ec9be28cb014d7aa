"""Silhouettes and grey textures, for selectivity along two dimensions."""

from __future__ import annotations

from collections.abc import Callable
from itertools import cycle, islice
from string import ascii_uppercase

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from skimage import data

from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import turn
from actstore.stimuli.drawing.raster import SIZE, X, Y, fill, noise, picture, trace
from actstore.stimuli.generators.objects import draw_objects
from actstore.stimuli.photographs import shapes_against_textures
from actstore.stimuli.photographs.framing import BLACK

Rng = np.random.Generator


def sparseness_texture(rng: Rng, quick: bool) -> Design:
    objects, letters, contours = (4, 2, 2) if quick else (50, 26, 52)
    masks = {name: image.getchannel("A") for name, image in draw_objects(objects, rng).items()}
    masks |= {f"letter_{letter}": _letter(letter) for letter in rng.permutation(list(ascii_uppercase))[:letters]}
    masks |= {f"contour_{number}": _contour(rng) for number in range(1, contours + 1)}
    white = Image.new("L", (SIZE, SIZE), 255)
    shapes = {name: Image.merge("RGBA", [white, white, white, mask]) for name, mask in masks.items()}
    kinds = enumerate(islice(cycle(TEXTURES), len(shapes)), start=1)
    textures = {f"{kind}_{number}": _standardised(TEXTURES[kind](rng)) for number, kind in kinds}
    return shapes_against_textures(shapes, textures, background=BLACK)


def _letter(letter: str) -> Image.Image:
    mask = Image.new("L", (SIZE, SIZE))
    font = ImageFont.load_default(200)
    ImageDraw.Draw(mask).text((SIZE / 2, SIZE / 2), letter, fill=255, font=font, anchor="mm", stroke_width=4)
    return mask


def _contour(rng: Rng) -> Image.Image:
    """A closed curve whose radius is a few random harmonics of the angle: smooth, or cut into a polygon."""
    angle = np.linspace(0, 2 * np.pi, rng.choice([7, 12, 360, 360, 360]), endpoint=False)
    harmonics = rng.choice(np.arange(2, 10), (3, 1), replace=False)
    waves = rng.uniform(0.05, 0.3, (3, 1)) * np.cos(harmonics * angle + rng.uniform(0, 2 * np.pi, (3, 1)))
    outline = np.exp(waves.sum(axis=0) + 1j * (angle + rng.uniform(0, 2 * np.pi)))
    return picture(fill(outline * 105 / np.abs(outline).max())).convert("L")


def _standardised(field: np.ndarray) -> Image.Image:
    """All textures have one mean luminance and one contrast."""
    return picture(0.5 + 0.2 * (field - field.mean()) / field.std())


def _warped(rng: Rng, wobble: float) -> np.ndarray:
    """The position of each pixel, turned at random and displaced smoothly by about `wobble` pixels."""
    return (X + 1j * Y) * turn(rng.uniform(0, 180)) + wobble * (noise(rng, 45) + 1j * noise(rng, 45))


def _clouds(rng: Rng) -> np.ndarray:
    roughness = rng.uniform(0.1, 0.9)
    return np.sum([size**roughness * noise(rng, size) for size in (2, 4, 8, 16, 32)], axis=0)


def _cell_distances(rng: Rng) -> np.ndarray:
    """Each pixel's distances to the two nearest of some scattered points, (2, SIZE, SIZE)."""
    seeds = rng.uniform(-SIZE / 2, SIZE / 2, (rng.integers(40, 400), 2))
    return np.moveaxis(KDTree(seeds).query(np.stack([X, Y], axis=-1), k=2)[0], -1, 0)


def _wood(rng: Rng) -> np.ndarray:
    rings = _warped(rng, rng.uniform(1, 5)).real / rng.uniform(7, 22)
    return gaussian_filter(rings % 1, 0.7) + 0.08 * noise(rng, 1.5)


def _cracks(rng: Rng) -> np.ndarray:
    nearest, second = _cell_distances(rng)
    return np.tanh((second - nearest) / rng.uniform(1.5, 4)) + 0.08 * noise(rng, 3)


def _pebbles(rng: Rng) -> np.ndarray:
    nearest, second = _cell_distances(rng)
    height = gaussian_filter(np.sqrt(1 - nearest / second), 1)
    return height + 4 * np.gradient(height, axis=0) + 0.03 * noise(rng, 2)


def _weave(rng: Rng) -> np.ndarray:
    threads = _warped(rng, 0.7) * np.pi / rng.uniform(5, 18)
    warp, weft = np.sin(threads.real), np.sin(threads.imag)
    return gaussian_filter(np.abs(np.where(warp * weft > 0, warp, weft)), 0.6) + 0.07 * noise(rng, 1.5)


def _hide(rng: Rng) -> np.ndarray:
    """Spots or a maze, as on an animal's coat: band-pass noise, thresholded."""
    white, size = rng.standard_normal((SIZE, SIZE)), rng.uniform(2, 6)
    band = gaussian_filter(white, size) - gaussian_filter(white, 1.5 * size)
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


def _photograph(load: Callable[[], np.ndarray]) -> Callable[[Rng], np.ndarray]:
    """Patches, at any scale and angle, of a photograph that scikit-image installs with itself."""

    def patch(rng: Rng) -> np.ndarray:
        whole = Image.fromarray(load()).rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC)
        # Turning leaves the square from 76 to 436 of these 512-pixel photographs whole.
        side = rng.uniform(130, 340)
        left, top = rng.uniform(76, 436 - side, 2)
        return np.asarray(whole.resize((SIZE, SIZE), box=(left, top, left + side, top + side)), np.float32)

    return patch


TEXTURES: dict[str, Callable[[Rng], np.ndarray]] = {
    "wood": _wood,
    "cracks": _cracks,
    "grass": _photograph(data.grass),
    "weave": _weave,
    "hide": _hide,
    "brick": _photograph(data.brick),
    "clouds": _clouds,
    "dots": _dots,
    "pebbles": _pebbles,
    "marble": _marble,
    "straw": _straw,
    "gravel": _photograph(data.gravel),
}
