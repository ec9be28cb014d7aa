"""The built-in stimulus sets, one for each effect, drawn from a seed."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from actstore.stimuli.design import Design

FAMILIES = {
    "thatcher": "faces",
    "mirror_confusion": "objects",
    "scene_incongruence": "scenes",
    "multiple_objects": "objects",
    "sparseness_morph": "morphs",
    "sparseness_texture": "textures",
    "weber": "bars",
    "relative_size": "part_sizes",
    "surface_invariance": "surfaces",
    "shape_3d": "solids",
    "occlusion": "overlaps",
    "depth_order": "overlaps",
    "part_cut": "parts",
    "part_sum": "parts",
    "global_advantage": "hierarchical",
}


def _generator(effect: str, family: str) -> Callable[[np.random.Generator, bool], Design]:
    """The function `effect` of the module `family`, imported when called: listing the sets costs nothing."""
    return lambda rng, quick: getattr(import_module(f"{__name__}.{family}"), effect)(rng, quick)


GENERATORS = {effect: _generator(effect, family) for effect, family in FAMILIES.items()}
"""`GENERATORS[effect](rng, quick)` draws a set. A quick one has few items, but defines its effect."""
