"""A stimulus set that has been drawn but not saved."""

from __future__ import annotations

import csv
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from actstore.stimuli.sets import Row

if TYPE_CHECKING:
    from PIL import Image


@dataclass
class Design:
    """Images by file name, and the rows of their `stimuli.csv`. Generators fill one and touch no file."""

    images: dict[str, Image.Image] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def add(self, name: str, image: Image.Image, /, **factors: object) -> None:
        """Add a row for the image `name`. Adding a name again gives that image a further row."""
        self.rows.append({"file": self.attach(name, image)} | {k: str(v) for k, v in factors.items()})

    def attach(self, name: str, image: Image.Image) -> str:
        """Keep an image that has no row of its own, such as a mask, and return its file name."""
        file = f"{name}.png"
        self.images[file] = image
        return file

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for file, image in self.images.items():
            image.save(folder / file, compress_level=1)
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        with (folder / "stimuli.csv").open("w", newline="", encoding="utf-8") as table:
            writer = csv.DictWriter(table, columns)
            writer.writeheader()
            writer.writerows(self.rows)
