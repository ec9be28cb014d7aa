"""What a stimulus set is, wherever its images come from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from PIL import Image

Colour = tuple[int, int, int]
Row = dict[str, str]

MID_GREY: Colour = (128, 128, 128)


class Stimulus(Protocol):
    """One image, read on demand. It is pickled to reach a cluster's workers."""

    @property
    def name(self) -> str:
        """What the `file` column calls it."""

    @property
    def digest(self) -> str:
        """SHA-256 of its content, in hexadecimal: equal digests mean equal pixels."""

    def check(self) -> None:
        """Raise ActstoreError if `load` would, as cheaply as that can be known."""

    def load(self, background: Colour = MID_GREY) -> Image.Image:
        """The upright 8-bit RGB picture, with any transparency composited on `background`."""


@dataclass(frozen=True)
class StimulusSet:
    """Distinct images, and the table that describes them.

    Every row has the same keys, `file` first, and all cells are text. A stimulus may stand in several rows.
    """

    name: str
    source: str
    stimuli: Sequence[Stimulus]
    rows: Sequence[Row]
    # When the reading of its files began, in nanoseconds since 1970.
    read_at: int = field(default=0, compare=False)
