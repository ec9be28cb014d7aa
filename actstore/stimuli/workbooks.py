"""The table in an Excel workbook, with each cell as Excel shows it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from actstore.errors import ActstoreError, listing
from actstore.stimuli.cells import (
    HEADER_WITHIN,
    HeaderTest,
    Limits,
    Line,
    NoHeaderError,
    filled,
    require_within,
    tidy,
    with_decimal_points,
)

_PADDED_FORMAT = re.compile(r"(0+)(?:\.(0+))?")
# In a sheet's XML, two kinds of cell that show a value and that openpyxl streams as empty.
_FALSE_BLANKS = {
    re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'): (
        "is a formula with no saved result. Open the workbook in a spreadsheet program and save it."
    ),
    re.compile(rb'<mergeCell ref="(([A-Z]+)\d+:\2\d+)"'): "is merged. Unmerge it and fill in every row.",
}


def workbook_lines(path: Path, is_header: HeaderTest, limits: Limits) -> Iterator[Line]:
    import zipfile

    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            require_within(path, unpacked / 1e6, limits.megabytes, "MB once unpacked")
            for member in archive.namelist():
                if member.startswith("xl/worksheets/"):
                    _screen_sheet(path, archive.read(member), limits)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield from with_decimal_points(path, _only_table(path, book, is_header, limits), False)
    except (ActstoreError, OSError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise.
        raise ActstoreError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def _screen_sheet(path: Path, xml: bytes, limits: Limits) -> None:
    require_within(path, xml.count(b"</row>") - HEADER_WITHIN, limits.rows, "rows")
    for pattern, fault in _FALSE_BLANKS.items():
        if found := pattern.search(xml):
            raise ActstoreError(f"{path}: cell {found[1].decode()} {fault}")


def _only_table(path: Path, book: Any, is_header: HeaderTest, limits: Limits) -> Iterator[Line]:
    """The lines of the one visible sheet that has the header."""
    tables: dict[str, Iterator[Line]] = {}
    first_line = ""
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        lines = _sheet_lines(path, sheet, limits)
        for number, cells in islice(lines, HEADER_WITHIN):
            first_line = first_line or ",".join(filled(cells))
            if is_header(cells):
                tables[sheet.title] = chain([(number, cells)], lines)
                break
    if not tables:
        raise NoHeaderError(path, first_line)
    if len(tables) > 1:
        raise ActstoreError(f"{path} has a table on several sheets ({listing(tables)}). Keep one to a file.")
    return next(iter(tables.values()))


def _sheet_lines(path: Path, sheet: Any, limits: Limits) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs record too few rows, and openpyxl would stop there.
    width = visited = 0
    for number, row in enumerate(sheet.iter_rows(), start=1):
        visited += len(row) or 1
        require_within(path, visited, limits.megabytes * 100_000, "cells, empty ones included")
        cells = filled(["" if cell.value is None else _text(cell) for cell in row])
        if cells:
            width = max(width, len(cells))
            yield number, cells + [""] * (width - len(cells))


def _text(cell: Any) -> str:
    """A cell as Excel shows it (001, 1.10, TRUE), unless that would round its value."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if cell.is_date:
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, str):
        return tidy(value)
    if padded := _PADDED_FORMAT.fullmatch(cell.number_format):
        shown = f"{value:0{len(padded[0])}.{len(padded[2] or '')}f}"
        if float(shown) == value:
            return shown
    return str(value).removesuffix(".0")
