"""Many pictures at a glance."""

from __future__ import annotations

import math
from collections.abc import Iterable

from PIL import Image, ImageDraw, ImageFont, ImageOps

from actstore.errors import ActstoreError
from actstore.stimuli.sets import MID_GREY

GAP = 4
CAPTION_HEIGHT = 14
PAPER = (240, 240, 240)


def contact_sheet(
    pictures: Iterable[tuple[str, Image.Image]], *, cell: int = 112, columns: int | None = None
) -> Image.Image:
    """A grid of (caption, picture), each fitted into `cell` pixels, about square unless `columns` is given.

    Only thumbnails are kept, so `pictures` may load each picture as it is asked for.
    """
    tiles = [_tile(caption, picture, cell) for caption, picture in pictures]
    if not tiles:
        raise ActstoreError("A contact sheet needs at least one image.")
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    across, down = tiles[0].width + GAP, tiles[0].height + GAP
    sheet = Image.new("RGB", (GAP + columns * across, GAP + math.ceil(len(tiles) / columns) * down), PAPER)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        sheet.paste(tile, (GAP + column * across, GAP + row * down))
    return sheet


def _tile(caption: str, picture: Image.Image, cell: int) -> Image.Image:
    tile = Image.new("RGB", (cell, cell + CAPTION_HEIGHT), PAPER)
    tile.paste(MID_GREY, (0, 0, cell, cell))
    thumbnail = ImageOps.pad(picture.convert("RGBA"), (cell, cell), color=(*PAPER, 255))
    tile.paste(thumbnail, mask=thumbnail)
    font = ImageFont.load_default(10)
    # Names in a set share their beginnings, so a long one keeps its end.
    while font.getlength(caption) > cell:
        caption = caption[1:]
    ImageDraw.Draw(tile).text((cell / 2, cell + 1), caption, fill="black", font=font, anchor="ma")
    return tile
