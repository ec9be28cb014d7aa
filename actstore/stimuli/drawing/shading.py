"""Light and shade for flat figures."""

from __future__ import annotations

import numpy as np
import scipy
from PIL import Image

from actstore.stimuli.drawing.raster import Mask, blurred

VIEWER = np.array([0, 0, 1])


def lamp(rng: np.random.Generator, spread: float) -> np.ndarray:
    """A unit vector towards a light above and in front, up to `spread` to either side."""
    towards = np.array([rng.uniform(-spread, spread), -0.6, 0.8])
    return towards / np.linalg.norm(towards)


def inflate(mask: Mask) -> Mask:
    """The height of a figure blown up like a cushion.

    It is sqrt(u), where -laplacian(u) = 4 inside and u = 0 outside, so a disc becomes a hemisphere.
    """
    height = np.zeros_like(mask)
    for region in scipy.ndimage.find_objects((mask > 0).astype(np.int8)):
        height[region] = np.sqrt(_membrane(mask[region]))
    return blurred(height, 1)


def illuminate(height: Mask, light: np.ndarray) -> tuple[Mask, Mask]:
    """The diffuse (Lambert) and the specular (Blinn) reflection of a height field, each within 0..1."""
    down, across = np.gradient(height)
    length = np.sqrt(1 + across**2 + down**2)

    def facing(direction: np.ndarray) -> Mask:
        x, y, z = (direction / np.linalg.norm(direction)).tolist()
        return np.maximum((z - x * across - y * down) / length, 0.1)

    return facing(light), facing(light + VIEWER) ** 36


def _membrane(mask: Mask) -> Mask:
    """Jacobi relaxation, started from the solution at half the resolution."""
    u = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), np.float32)
    if min(mask.shape) > 8:
        coarse = _membrane(np.asarray(Image.fromarray(mask).reduce(2)))
        u[1:-1, 1:-1] = Image.fromarray(4 * coarse).resize(mask.shape[::-1], Image.Resampling.BILINEAR)
    for _ in range(120):
        u[1:-1, 1:-1] = mask * ((u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4 + 1)
    return u[1:-1, 1:-1]
