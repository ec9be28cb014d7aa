"""Thatcherized faces."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from PIL import Image

from actstore.errors import ActstoreError, listing, unknown
from actstore.stimuli.design import Design
from actstore.stimuli.photographs import framing
from actstore.stimuli.photographs.framing import SIZE, Pictures
from actstore.stimuli.sets import Row

SMALLEST_BOX = 4
SIDES = ("left", "top", "right", "bottom")


class Box(NamedTuple):
    """Pixels from `left` and `top` up to, but without, `right` and `bottom`."""

    part: str
    left: int
    top: int
    right: int
    bottom: int

    def overlaps(self, other: Box) -> bool:
        across = max(self.left, other.left) < min(self.right, other.right)
        return across and max(self.top, other.top) < min(self.bottom, other.bottom)


def thatcherized(faces: Pictures, boxes: Sequence[Row]) -> Design:
    """Each face as it is and with its eyes and mouth flipped in place, both upright and turned over.

    `boxes` has the columns `file, part, left, top, right, bottom`, in the photograph's own pixels. Without
    `file`, the rows are one template for all the faces, which must then be aligned and of one size.
    """
    is_template = not any("file" in row for row in boxes)
    framing.require_columns(boxes, ["part", *SIDES] if is_template else ["file", "part", *SIDES])
    if is_template:
        boxes = [row | {"file": name} for name in faces for row in boxes]
    boxes_of = _by_face(faces, boxes)
    design, sizes = Design(), set()
    for name, item, face in framing.numbered(faces, "faces"):
        sizes.add(face.size)
        if is_template and len(sizes) > 1:
            raise ActstoreError(
                f"{name} differs in size from the faces before it, so one template cannot fit them all. "
                "Align the faces, or give each its own boxes in a `file` column."
            )
        _check(name, face, boxes_of[name])
        frame = framing.blank(framing.backdrop(face))
        for version, image in {"normal": face, "thatcher": _flip_features(face, boxes_of[name])}.items():
            upright = framing.pasted(framing.fitted(image, SIZE), frame)
            design.add(f"{item}_{version}", upright, item=item, condition="upright")
            design.add(f"{item}_{version}_inverted", upright.rotate(180), item=item, condition="inverted")
    return design


def _box(row: Row) -> Box:
    try:
        return Box(row["part"], *(round(float(row[side])) for side in SIDES))
    except (ValueError, OverflowError):
        given = ", ".join(row[side] for side in SIDES)
        raise ActstoreError(f"The box for {row['part']} must be four numbers of pixels, not {given}.") from None


def _by_face(faces: Pictures, rows: Sequence[Row]) -> dict[str, list[Box]]:
    boxes: dict[str, list[Box]] = {name: [] for name in faces}
    for row in rows:
        if row["file"] not in boxes:
            raise unknown("face", row["file"], faces)
        boxes[row["file"]].append(_box(row))
    if missing := [name for name in boxes if not boxes[name]]:
        raise ActstoreError(f"The table has no boxes for {listing(missing)}. Add a row for each eye and mouth.")
    return boxes


def _check(name: str, face: Image.Image, boxes: list[Box]) -> None:
    for box in boxes:
        if min(box.right - box.left, box.bottom - box.top) < SMALLEST_BOX:
            raise ActstoreError(
                f"The box for {box.part} of {name} must be at least {SMALLEST_BOX} pixels each way. "
                "Give left, top, right and bottom in pixels from the top left corner."
            )
        if min(box.left, box.top) < 0 or box.right > face.width or box.bottom > face.height:
            raise ActstoreError(
                f"The box for {box.part} reaches outside {name}, of {face.width} x {face.height} pixels."
            )
    for first, second in combinations(boxes, 2):
        if first.overlaps(second):
            raise ActstoreError(f"The boxes for {first.part} and {second.part} of {name} overlap. Part them.")


def _flip_features(face: Image.Image, boxes: list[Box]) -> Image.Image:
    pixels = np.array(face.convert("RGBA"))
    for box in boxes:
        patch = pixels[box.top : box.bottom, box.left : box.right, :3]
        patch[1:-1, 1:-1] = np.rint(np.clip(_seamless_flip(patch.astype(np.float64)), 0, 255))
    return Image.fromarray(pixels)


def _seamless_flip(patch: np.ndarray) -> np.ndarray:
    """The inside of a patch (height, width, 3) flipped top to bottom, its tone bent to meet the old rim.

    Poisson blending: add the harmonic function that equals `patch - flipped` on the rim. The sine transform
    diagonalises the Laplacian on a rectangle.
    """
    from scipy.fft import dstn, idstn

    flipped = patch[::-1]
    rim = patch - flipped
    rim[1:-1, 1:-1] = 0
    pull = rim[:-2, 1:-1] + rim[2:, 1:-1] + rim[1:-1, :-2] + rim[1:-1, 2:]
    down, across = (2 - 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)) for n in pull.shape[:2])
    spectrum = dstn(pull, type=1, axes=(0, 1)) / np.add.outer(down, across)[..., None]
    return flipped[1:-1, 1:-1] + idstn(spectrum, type=1, axes=(0, 1))
