"""The pictures of an extraction whose activations are not kept: a zip file of PNGs, named by the images' digests."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from actstore.store.activations import Activations
from actstore.store.files import replacing, when_free


def _path(found: Activations) -> Path:
    return found.store.folder("gram", found.model.name, found.stimuli.name) / "pictures.zip"


def write_pictures(found: Activations, pictures: Iterable[Image.Image]) -> None:
    """One for each of the set's files, in their order."""
    digests = found.stimuli.images.values()
    with replacing(_path(found)) as draft, zipfile.ZipFile(draft, "w") as archive:
        for digest, picture in zip(digests, pictures, strict=True):
            if f"{digest}.png" not in archive.NameToInfo:
                with archive.open(f"{digest}.png", "w") as file:
                    picture.save(file, "png", compress_level=1)


def read_picture(found: Activations, file: str) -> Image.Image | None:
    """None if it is not there, or is damaged."""
    path = _path(found)
    try:
        with when_free(path, lambda: zipfile.ZipFile(path)) as archive:
            return Image.open(io.BytesIO(archive.read(f"{found.stimuli.images[file]}.png")))
    except (FileNotFoundError, KeyError, zipfile.BadZipFile):
        return None
