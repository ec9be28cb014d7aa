"""Effects by name: the battery's, and the user's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any
from uuid import uuid4

import numpy as np

from actstore.analysis.battery import BATTERY
from actstore.analysis.effect import Effect, Measures, OnDistances
from actstore.analysis.estimates import Estimate, mean_over_items
from actstore.analysis.on_distances import Contrast
from actstore.analysis.table import Table
from actstore.errors import ActstoreError, unknown

EFFECTS = {effect.name: effect for effect in BATTERY}


def find_effect(name: str) -> Effect:
    if name not in EFFECTS:
        raise unknown("effect", name, EFFECTS)
    return EFFECTS[name]


def effect_of_set(stimuli: str) -> Effect | None:
    """The effect after which a set is named, as `weber` and `builtin:weber:quick` are."""
    return EFFECTS.get(stimuli.removeprefix("builtin:").partition(":")[0].casefold())


def contrast(conditions: str) -> Effect:
    """The effect `first_vs_second`, from `first,second`."""
    first, _, second = (part.strip().casefold() for part in conditions.partition(","))
    if not first or not second or "," in second:
        raise ActstoreError(f"A contrast is two conditions, as in --contrast upright,inverted; not {conditions!r}.")
    question = f"Are the {first} pairs further apart than the {second} pairs?"
    return Effect(f"{first}_vs_{second}", question, Contrast(index=(first, second)))


def effect(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `function(table, distances)` to make it an effect, under the function's name.

    It is called for each layer and metric with two DataFrames: the set's table, and the distances by file and
    file. It returns a number, or a Series with a value for each item, or a dict of those by measure.
    """
    name = function.__name__
    if any(name == known.name for known in BATTERY):
        raise ActstoreError(f"{name} is a built-in effect. Give your function another name.")

    def statistic(table: Table) -> list[OnDistances]:
        import pandas as pd
        from scipy.spatial.distance import squareform

        files = list(dict.fromkeys(row["file"] for row in table.rows))

        def measure(distances: np.ndarray) -> Measures:
            result = function(pd.DataFrame(table.rows), pd.DataFrame(squareform(distances), files, files))
            measures = result if isinstance(result, Mapping) else {"index": result}
            return {key: _estimate(value, len(files)) for key, value in measures.items()}

        return [OnDistances([([a], [b]) for a, b in combinations(files, 2)], measure)]

    # The function may have been edited, so results from an earlier definition of it never count as done.
    EFFECTS[name] = Effect(name, (function.__doc__ or "").strip(), statistic, version=uuid4().hex)
    return function


def _estimate(value: Any, images: int) -> Estimate:
    import pandas as pd

    if np.ndim(value) == 0:
        return Estimate(np.nan if value is None else float(value), images)
    items = pd.Series(value, dtype=float)
    return mean_over_items([str(item) for item in items.index], items.to_numpy())
