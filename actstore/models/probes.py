"""Seeded test images, and the comparisons by which a runner's values are checked."""

from collections.abc import Sequence

import numpy as np

# Between PyTorch and its export, as a share of the layer's largest value.
TOLERANCE = 1e-3
# Between devices, as a relative root mean square. TF32 is three times as far off after one convolution.
DEVICE_TOLERANCE = 1e-4
SAMPLE = 1009


def probe_images(shape: Sequence[int]) -> np.ndarray:
    """Three images of noise, in coarse blocks as well as fine so that deep layers respond.

    The last lies between 0 and 1, for a network that takes the logarithm or the root of its input.
    """
    channels, height, width = shape
    rng = np.random.default_rng(0)
    coarse = rng.normal(size=(3, channels, height // 16 + 1, width // 16 + 1)).repeat(16, 2).repeat(16, 3)
    images = coarse[..., :height, :width] + rng.normal(0, 0.3, (3, *shape))
    images[-1] = 1 / (1 + np.exp(-images[-1]))
    return images.astype(np.float32)


def agrees(found: np.ndarray, expected: np.ndarray, share: float = TOLERANCE) -> bool:
    """Whether the same values are finite, and those are within a share of the largest of them."""
    finite = np.isfinite(expected)
    if found.shape != expected.shape or not np.array_equal(np.isfinite(found), finite):
        return False
    if not finite.all():
        found, expected = found[finite], expected[finite]
    return bool(np.abs(found - expected).max(initial=0) <= share * np.abs(expected).max(initial=0))


def sample(values: np.ndarray) -> np.ndarray:
    """A thousand values spread over one image's layer, with 0 for any that is not finite."""
    flat = values.ravel()
    chosen = np.append(flat[np.linspace(0, flat.size - 1, SAMPLE).astype(int)], np.abs(flat).max())
    return np.nan_to_num(chosen.astype(np.float64), nan=0, posinf=0, neginf=0)


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1))
