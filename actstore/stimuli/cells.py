"""What text tables and workbooks share: lines of tidy cells, within limits."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from actstore.errors import ActstoreError

HEADER_WITHIN = 50

Line = tuple[int, list[str]]
HeaderTest = Callable[[list[str]], bool]

_DECIMAL_COMMA = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}([. ]\d{3})+),\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NEGATIVE = re.compile(r"\N{MINUS SIGN}[\d.,]+")


class Limits(NamedTuple):
    megabytes: int
    rows: int
    columns: int


class NoHeaderError(ActstoreError):
    """No line near the top of a table is the header that was looked for."""

    def __init__(self, path: Path, first_line: str = "") -> None:
        start = f"starts with {first_line[:80]!r}" if first_line else "is empty"
        super().__init__(f"{path} {start}")


def filled(cells: list[str]) -> list[str]:
    """The cells up to the last that is not empty."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def require_within(path: Path, amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise ActstoreError(f"{path} is over the limit of {limit:,} {unit}. Leave out what is not needed.")


def tidy(cell: str) -> str:
    """Stripped, and with plain forms of the special spaces and minus signs that pasted text brings."""
    if cell.isascii():
        return cell.strip()
    cell = cell.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")
    cell = cell.strip().strip("\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}")
    return "-" + cell[1:] if _NEGATIVE.fullmatch(cell) else cell


def with_decimal_points(path: Path, lines: Iterator[Line], commas_are_decimal: bool) -> Iterator[Line]:
    """Rewrite 1,5 as 1.5, and refuse a number such as 1,234 where its mark may be grouping thousands."""
    with_commas: set[int] = set()
    doubtful: dict[tuple[int, bool], tuple[int, str]] = {}
    for number, cells in lines:
        for column, cell in enumerate(cells):
            if maybe_thousands := _MAYBE_THOUSANDS.fullmatch(cell):
                doubtful.setdefault((column, "," in cell), (number, cell))
            if "," in cell and _DECIMAL_COMMA.fullmatch(cell):
                cells[column] = cell.replace(".", "").replace(" ", "").replace(",", ".")
                with_commas.add(column)
                commas_are_decimal |= not maybe_thousands
        yield number, cells
    for (column, has_comma), (number, cell) in doubtful.items():
        if not commas_are_decimal if has_comma else column in with_commas:
            raise ActstoreError(
                f"{path}, line {number}: {cell} may be a decimal or a number of thousands. "
                "Write numbers with a decimal point and no thousands separator."
            )
