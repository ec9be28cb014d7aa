"""Separating an object from its background, and placing it in a frame."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from PIL import Image, ImageOps

from actstore.errors import ActstoreError, listing
from actstore.stimuli.sets import MID_GREY, Colour, Row

SIZE = 224
BLACK: Colour = (0, 0, 0)
PLAIN = 12
"""How many grey levels a pixel may lie from the border's colour and still be background."""

Pictures = Mapping[str, Image.Image]


def numbered(pictures: Pictures, kind: str) -> Iterator[tuple[str, str, Image.Image]]:
    """Each picture's name, its id and the picture."""
    if not pictures:
        raise ActstoreError(f"There are no {kind} to build a set from.")
    for number, name in enumerate(pictures, start=1):
        yield name, identifier(number, name), pictures[name]


def identifier(number: int, name: str) -> str:
    """An id that is safe as a file name and as a cell, and unique through its number: '03_tabby_cat'."""
    stem = re.sub(r"\.\w{3,4}$", "", name)
    return f"{number:02}_" + re.sub(r"[^A-Za-z0-9]+", "_", stem)[-40:]


def require_columns(rows: Sequence[Row], columns: Sequence[str]) -> None:
    if not rows:
        raise ActstoreError(f"The table has no rows. It needs the columns {', '.join(columns)}.")
    for number, row in enumerate(rows, start=1):
        if missing := [column for column in columns if not row.get(column)]:
            raise ActstoreError(
                f"Row {number} of the table has no {listing(missing)}. Every row needs {', '.join(columns)}."
            )


def backdrop(picture: Image.Image) -> Colour:
    """The colour to extend a picture with: that of its border, or mid-grey if it has transparency."""
    if _is_transparent(picture):
        return MID_GREY
    red, green, blue = np.median(_border(np.asarray(picture.convert("RGB"))), axis=0).astype(int).tolist()
    return red, green, blue


def common_backdrop(colours: Iterable[Colour]) -> Colour:
    """The colour that all pictures have behind them, or mid-grey if they differ."""
    distinct = sorted(set(colours))
    return distinct[0] if np.ptp(distinct, axis=0).max() <= PLAIN else MID_GREY


def cut_out(name: str, picture: Image.Image, extent: int) -> Image.Image:
    """The object alone, as RGBA, cropped and scaled so that its longer side is `extent` pixels."""
    figure = picture.convert("RGBA")
    if not _is_transparent(picture):
        figure.putalpha(_foreground(name, picture))
    bounds = figure.getchannel("A").getbbox()
    if bounds is None:
        raise ActstoreError(f"{name} is blank: it has no object to cut out.")
    return fitted(figure.crop(bounds), extent)


def fitted(picture: Image.Image, extent: int) -> Image.Image:
    """The picture as RGBA, scaled so that its longer side is `extent` pixels."""
    width, height = (max(round(side * extent / max(picture.size)), 1) for side in picture.size)
    return picture.convert("RGBA").resize((width, height), Image.Resampling.LANCZOS)


def filled(picture: Image.Image, extent: int) -> Image.Image:
    """The central square of a picture, as RGBA of `extent` pixels a side."""
    return ImageOps.fit(picture.convert("RGBA"), (extent, extent), Image.Resampling.LANCZOS)


def blank(colour: Colour) -> Image.Image:
    return Image.new("RGB", (SIZE, SIZE), colour)


def pasted(figure: Image.Image, frame: Image.Image, down: int = 0) -> Image.Image:
    """A copy of the frame with an RGBA figure `down` pixels below its centre."""
    result = frame.copy()
    result.paste(figure, ((SIZE - figure.width) // 2, (SIZE - figure.height) // 2 + down), figure)
    return result


def _is_transparent(picture: Image.Image) -> bool:
    return picture.mode == "RGBA" and np.asarray(picture.getchannel("A")).min() < 255


def _border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _foreground(name: str, picture: Image.Image) -> Image.Image:
    """Alpha that clears whatever has the border's colour and is joined to the border."""
    from scipy import ndimage

    departure = np.abs(np.asarray(picture.convert("RGB"), np.int16) - np.array(backdrop(picture), np.int16))
    plain = departure.max(axis=2) <= PLAIN
    if _border(plain).mean() < 0.5:
        raise ActstoreError(
            f"{name} has neither transparency nor a plain background, so its object cannot be cut out. "
            "Save it as a PNG with a transparent background."
        )
    inside = ndimage.binary_fill_holes(~plain)
    # The outermost pixels are mixed with the old background, so they fade.
    softened = ndimage.uniform_filter(inside.astype(np.float32), 3, mode="constant")
    return Image.fromarray(np.rint(255 * inside * softened**2).astype(np.uint8))
