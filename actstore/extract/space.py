"""How much disk an extraction needs."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from actstore.console import size
from actstore.errors import ActstoreError
from actstore.extract.pipeline import Pipeline
from actstore.extract.plan import Plan

SAMPLE = 3
MARGIN = 1.1


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free


def most_bytes(plans: Sequence[Plan]) -> int:
    """What is needed if nothing compresses, as with photographs."""
    return sum(array.row_bytes * rows for plan in plans for array, rows in plan.new_rows.items())


def likely_bytes(plan: Plan, pipeline: Pipeline) -> float:
    """What is needed if the images compress as a few of them do. Drawings shrink to a fifth."""
    if not (images := plan.images):
        return most_bytes([plan])
    spread = sorted({(2 * part + 1) * len(images) // (2 * SAMPLE) for part in range(SAMPLE)})
    chosen = [images[position] for position in spread]
    values = pipeline.activations(chosen)
    total = 0.0
    for array, rows in plan.new_rows.items():
        stored = [pipeline.stored_form(values, array.name, *it) for it in enumerate(chosen) if array.name in values]
        sizes = [sum(map(len, array.encode(image))) for image in stored] or [array.row_bytes]
        total += rows * sum(sizes) / len(sizes)
    return total


def check_fits(needed: float, store: Path) -> None:
    if needed * MARGIN > (free := free_bytes(store)):
        raise ActstoreError(
            f"This needs about {size(needed)}, and the disk of {store} has {size(free)} free.\n"
            "Choose fewer --layers, --pool mean, or a --store on a larger disk."
        )
