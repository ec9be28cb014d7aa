"""The look that all figures share, and their way out as bytes."""

from __future__ import annotations

import io
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actstore.errors import unknown

MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml", "pdf": "application/pdf"}
# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BRAIN = "#d55e00"
CONTROL = "#777777"
REGION = "#fcf1e6"
# Inches: the full width of a journal's page.
WIDTH = 7.2
LONGEST_LABEL = 40

STYLE: dict[str, Any] = {
    "font.size": 7,
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "figure.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "savefig.dpi": 220,
    # Text stays text, so that a figure can be edited; and equal figures give equal files.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "actstore",
}
UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

_settings = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    """Decorates whatever draws. Matplotlib's settings are global, so threads take turns."""
    with _settings, matplotlib.style.context(["default", STYLE]):
        yield


@styled()
def render(figure: Figure, form: str = "png") -> bytes:
    """The figure as png, svg or pdf."""
    if form not in MEDIA_TYPES:
        raise unknown("figure format", form, MEDIA_TYPES)
    content = io.BytesIO()
    figure.savefig(content, format=form, metadata=UNDATED.get(form))
    return content.getvalue()


def panels(
    count: int, columns: int, height: float, *, margin: float = 0.3, widest: float = 3.6
) -> tuple[Figure, list[Axes]]:
    """`count` panels in rows of `columns`, each `height` inches high, with `margin` inches more for a legend."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((min(WIDTH, widest * columns), height * rows + margin), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[place]) for place in range(count)]


def plain(name: object, longest: int = LONGEST_LABEL) -> str:
    """A name as a figure can hold it: no control characters, which SVG forbids, and not too long."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    start = longest // 3
    return text if len(text) <= longest else f"{text[:start]}…{text[start + 1 - longest :]}"
