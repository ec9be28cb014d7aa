"""A few of a set's images, to show what an effect's numbers are about."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from PIL.Image import Image

from actstore.errors import ActstoreError

# From a model, a set and files to each file's name and picture.
Pictures = Callable[[str, str, Sequence[str]], Iterable[tuple[str, Image]]]
# Captions, each with its pictures.
Groups = list[tuple[str, list[Image]]]
MOST_EXAMPLES = 8
MOST_CLASSES = 8
MOST_OF_A_CLASS = 6
THUMBNAIL = (160, 160)


def spread(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced places, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def examples(table: pd.DataFrame, stimuli: str, models: Iterable[str], pictures: Pictures) -> Groups:
    """Pictures as the first model that still has them saw them. Empty if none has."""
    rows = _chosen(table)
    for model in models:
        with suppress(ActstoreError, OSError):
            seen = dict(pictures(model, stimuli, list(rows["file"])))
            for picture in seen.values():
                picture.thumbnail(THUMBNAIL)
            groups: dict[tuple[str, str], list[Image]] = {}
            for row in rows.to_dict("records"):
                groups.setdefault((str(row.get("item")), _caption(row)), []).append(seen[row["file"]])
            return [(caption, group) for (_, caption), group in groups.items()]
    return []


def by_class(overlays: Iterable[tuple[str, str, Image]]) -> Groups:
    """The first few pictures of each class, from (file, label, picture)."""
    classes: dict[str, list[Image]] = {}
    for _, label, picture in overlays:
        if len(classes.setdefault(label, [])) < MOST_OF_A_CLASS:
            classes[label].append(picture)
    return sorted(classes.items())[:MOST_CLASSES]


def _chosen(table: pd.DataFrame) -> pd.DataFrame:
    """Whole items where the set has them, since an effect lies in the comparison within an item."""
    if "item" not in table:
        return table.iloc[spread(len(table), MOST_EXAMPLES)]
    items = [rows for _, rows in table.groupby("item", sort=False, dropna=False)]
    chosen = [items[place] for place in spread(len(items), max(1, MOST_EXAMPLES // len(items[0])))]
    return pd.concat(chosen).head(MOST_EXAMPLES)


def _caption(row: dict[str, str]) -> str:
    factors = {name: cell for name, cell in row.items() if name not in ("file", "item") and pd.notna(cell)}
    described = "\n".join(f"{name}: {cell}".replace("_", " ") for name, cell in factors.items())
    return factors.get("condition") or described or row["file"]
