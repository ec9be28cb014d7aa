"""A labelled set, read and checked before any training: its pictures, classes, items and masks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from actstore.errors import ActstoreError, listing
from actstore.identity import file_digest, fingerprint
from actstore.stimuli.builtin import PREFIX, builtin_folder
from actstore.stimuli.folders import find_file, table_of
from actstore.stimuli.images import composite, read_picture
from actstore.stimuli.sets import Row, Stimulus, StimulusSet
from actstore.training.settings import Settings
from actstore.training.views import Picture, transformed

BLACK = (0, 0, 0)
# The columns that are read or looked for.
FACTORS = ("file", "label", "item", "split", "roi")


@dataclass(frozen=True)
class Example:
    """`split` is empty if the set leaves it open. `sources` are the digests of the image's and the mask's files."""

    file: str
    label: str
    item: str
    split: str
    picture: Picture
    roi: np.ndarray | None
    sources: tuple[str, ...]

    @cached_property
    def regions(self) -> dict[str, np.ndarray]:
        return {"background": self.picture.background()} | ({} if self.roi is None else {"roi": self.roi})


@dataclass(frozen=True)
class Task:
    stimuli: StimulusSet
    examples: Sequence[Example]

    @cached_property
    def classes(self) -> list[str]:
        """In the order of the network's outputs."""
        return sorted({example.label for example in self.examples})

    @cached_property
    def targets(self) -> np.ndarray:
        return np.searchsorted(self.classes, [example.label for example in self.examples])

    @property
    def fingerprint(self) -> str:
        return fingerprint([(it.file, it.label, it.item, it.split, it.sources) for it in self.examples])


def read_task(stimuli: StimulusSet, settings: Settings) -> Task:
    rows = _labelled_rows(stimuli)
    if len(labels := {row["label"] for row in rows}) < 2:
        raise ActstoreError(f"{stimuli.name} has only the class {labels.pop()!r}. Fine-tuning needs two or more.")
    by_name = {stimulus.name: stimulus for stimulus in stimuli.stimuli}
    examples = [_example(row, by_name[row["file"]], stimuli.source, settings) for row in rows]
    first: dict[str, Example] = {}
    for example in examples:
        if (twin := first.setdefault(example.picture.digest, example)).label != example.label:
            raise ActstoreError(
                f"{twin.file} and {example.file} have different labels but give the same picture. "
                "Correct the labels; or, for black lines on a transparent ground, add --invert."
            )
    return Task(stimuli, examples)


def _labelled_rows(stimuli: StimulusSet) -> list[Row]:
    rows = list(stimuli.rows)
    if "label" not in rows[0]:
        rows = [row | _from_folder(stimuli.name, row["file"]) | _given_item(row) for row in rows]
    for column in ("label", "item", "split"):
        if blank := [row["file"] for row in rows if row.get(column) == ""]:
            raise ActstoreError(f"{stimuli.name} gives no {column} for {listing(blank)}. Fill in the column.")
    if repeated := [file for file, count in Counter(row["file"] for row in rows).items() if count > 1]:
        raise ActstoreError(f"{stimuli.name} lists {listing(repeated)} more than once. Give each image one row.")
    return rows


def _given_item(row: Row) -> Row:
    return {"item": row["item"]} if "item" in row else {}


def _from_folder(stimuli: str, file: str) -> Row:
    """Files of one name in different classes' folders are one item."""
    path = PurePosixPath(file)
    if len(path.parts) != 2:
        raise ActstoreError(
            f"{stimuli} has no label column, and {file} is not directly inside a class's sub-folder. "
            "Give each class one sub-folder, or add a stimuli.csv with the columns file and label."
        )
    return {"label": path.parts[0], "item": path.stem}


def _example(row: Row, stimulus: Stimulus, source: str, settings: Settings) -> Example:
    image = settings.preprocessing.picture(stimulus)
    image = ImageOps.invert(image) if settings.invert else image
    red, green, blue = image.split()
    picture = Picture(red if red == green == blue else image)  # one channel is turned three times as fast
    zoom = picture.zoom_to_circle() if settings.normalise else 1.0
    if settings.normalise:
        picture = Picture(transformed(picture.image, picture.paper, zoom=zoom))
    roi, sources = None, [stimulus.digest]
    if row.get("roi"):
        path = find_file(_folder_of(source), row["roi"])
        mask = ImageOps.pad(_mask(path, stimulus), image.size, Image.Resampling.BILINEAR, color=0)
        roi = np.asarray(transformed(mask, BLACK, zoom=zoom)) > 127
        sources.append(file_digest(path))
        if not roi.any():
            raise ActstoreError(f"The mask {path} marks nothing. Paint the region white, on black.")
    item, split = row.get("item", row["file"]), row.get("split", "").lower()
    return Example(row["file"], row["label"], item, split, picture, roi, tuple(sources))


def _folder_of(source: str) -> Path:
    table = table_of(source)
    return builtin_folder(source) if source.startswith(PREFIX) else table.parent if table else Path(source)


def _mask(path: Path, stimulus: Stimulus) -> Image.Image:
    mask, size = composite(read_picture(path), BLACK).convert("L"), stimulus.load().size
    if mask.size != size:
        raise ActstoreError(
            f"The mask {path} is {mask.width} x {mask.height}, but {stimulus.name} is {size[0]} x {size[1]}. "
            "Save the mask at the size of its image."
        )
    return mask
