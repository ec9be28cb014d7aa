"""The files around a builder of stimuli: the user's photographs in, and a set's folder out."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from PIL import Image

from actstore.errors import ActstoreError
from actstore.stimuli.contact_sheet import contact_sheet
from actstore.stimuli.design import Design
from actstore.stimuli.folders import folded, read_set
from actstore.stimuli.images import ImageFile, read_picture
from actstore.stimuli.sets import Row
from actstore.stimuli.tables import read_table


class Photographs(Mapping[str, Image.Image]):
    """A set's pictures by name, with their transparency, each read when it is asked for."""

    def __init__(self, source: Path) -> None:
        self._stimuli = {stimulus.name: stimulus for stimulus in read_set(source).stimuli}

    def __getitem__(self, name: str) -> Image.Image:
        stimulus = self._stimuli[name]
        return read_picture(stimulus.path) if isinstance(stimulus, ImageFile) else stimulus.load()

    def __contains__(self, name: object) -> bool:
        return name in self._stimuli

    def __iter__(self) -> Iterator[str]:
        return iter(self._stimuli)

    def __len__(self) -> int:
        return len(self._stimuli)


def table_naming(path: Path, required: list[str], **columns: Photographs) -> list[Row]:
    """A table whose `columns` name photographs, with each name spelt as its file is."""
    spellings = {column: {folded(name): name for name in names} for column, names in columns.items()}
    rows = read_table(path, required)
    for row in rows:
        for column in spellings.keys() & row.keys():
            if row[column] not in columns[column]:
                row[column] = spellings[column].get(folded(row[column]), row[column])
    return rows


def save_set(design: Design, folder: Path) -> None:
    """Write the images, their table and a contact sheet."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ActstoreError(f"{folder} is not empty. Choose a new folder for the set.")
    design.save(folder)
    contact_sheet((file, image.convert("RGB")) for file, image in design.images.items()).save(
        folder / "contact-sheet.png"
    )
