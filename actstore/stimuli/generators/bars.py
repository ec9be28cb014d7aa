"""Bars for Weber's law."""

from __future__ import annotations

import numpy as np

from actstore.stimuli.design import Design
from actstore.stimuli.drawing.raster import X, Y, picture

RELATIVE_CHANGES = np.geomspace(0.3, 0.72, 5)


def weber(rng: np.random.Generator, quick: bool) -> Design:
    """Each relative change at a short and at a long mean length, so that it parts from absolute change."""
    design = Design()
    half_height = rng.integers(9, 13)
    means = rng.uniform(58, 66), rng.uniform(100, 112)
    pairs = [(mean, change) for mean in means for change in RELATIVE_CHANGES[:: 2 if quick else 1]]
    for item, (mean, change) in enumerate(pairs, start=1):
        for sign in (-1, 1):
            # An even length puts both ends between pixels, so the `length` column is exact.
            length = 2 * round(mean * (1 + sign * change / 2) / 2)
            bar = (abs(X) < length / 2) & (abs(Y) < half_height)
            design.add(f"bar_{length:03}", picture(bar), item=item, length=length)
    return design
