"""Two-part silhouettes whose parts grow separately, for relative size."""

from __future__ import annotations

from itertools import product

import numpy as np

from actstore.stimuli.design import Design
from actstore.stimuli.drawing.notation import catalogue, figure
from actstore.stimuli.drawing.raster import fill, picture


def relative_size(rng: np.random.Generator, quick: bool) -> Design:
    """Tetrads: parts `a` and `b` are each small or large. Both grow by one factor from their joint."""
    design = Design()
    for item, entry in list(catalogue("two_parts").items())[: 4 if quick else None]:
        large = rng.uniform(0.85, 1)
        scales = {1: large / rng.uniform(1.7, 2), 2: large}
        first, second = (
            {size: fill(*(scale * outline for outline in figure(entry[part], rng))) for size, scale in scales.items()}
            for part in "ab"
        )
        for a, b in product(scales, repeat=2):
            design.add(f"{item}_{a}{b}", picture(np.maximum(first[a], second[b])), item=item, a=a, b=b)
    return design
