"""The report's figures: each is drawn once, for the page and for a file of its own."""

from __future__ import annotations

import base64
import io
import re
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL.Image import Image

from actstore.report.style import MEDIA_TYPES, render

LONGEST_STEM = 150


class Exhibit(NamedTuple):
    file: str
    source: str
    inches: float


@dataclass
class Gallery:
    form: str
    files: dict[str, bytes] = field(default_factory=dict)

    def add(self, figure: Figure, *subject: object) -> Exhibit:
        file = self._free_name(subject)
        self.files[file] = render(figure, self.form)
        # A page cannot show a PDF as a picture.
        form, content = ("svg", render(figure, "svg")) if self.form == "pdf" else (self.form, self.files[file])
        return Exhibit(file, _address(content, MEDIA_TYPES[form]), figure.get_figwidth())

    def _free_name(self, subject: tuple[object, ...]) -> str:
        """Letters, digits and underscores joined by hyphens, numbered if another figure has taken them."""
        words = "-".join(re.findall(r"\w+", " ".join(map(str, subject)).casefold()))
        stem = words.encode()[:LONGEST_STEM].decode(errors="ignore")
        names = (f"{stem}{f'.{number}' * (number > 1)}.{self.form}" for number in count(1))
        return next(name for name in names if name not in self.files)


def inline(picture: Image) -> str:
    content = io.BytesIO()
    picture.save(content, "PNG")
    return _address(content.getvalue(), MEDIA_TYPES["png"])


def _address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
