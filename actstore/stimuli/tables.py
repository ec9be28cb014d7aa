"""Tables as people save them, read as text."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from actstore.errors import ActstoreError, listing
from actstore.stimuli.sets import Row

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
HEADER_WITHIN = 50

Line = tuple[int, list[str]]
HeaderTest = Callable[[list[str]], bool]

_DECIMAL_COMMA = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}([. ]\d{3})+),\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NEGATIVE = re.compile(r"\N{MINUS SIGN}[\d.,]+")
_PADDED_FORMAT = re.compile(r"(0+)(?:\.(0+))?")

# In a sheet's XML, two kinds of cell that show a value and that openpyxl streams as empty.
_FALSE_BLANKS = {
    re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'): (
        "is a formula with no saved result. Open the workbook in a spreadsheet program and save it."
    ),
    re.compile(rb'<mergeCell ref="(([A-Z]+)\d+:\2\d+)"'): "is merged. Unmerge it and fill in every row.",
}


class Limits(NamedTuple):
    megabytes: int
    rows: int
    columns: int


TABLE_LIMITS = Limits(megabytes=50, rows=500_000, columns=200)


class NoHeaderError(ActstoreError):
    """No line near the top of a table is the header that was looked for."""

    def __init__(self, path: Path, first_line: str = "") -> None:
        start = f"starts with {first_line[:80]!r}" if first_line else "is empty"
        super().__init__(f"{path} {start}")


def read_table(path: str | Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that names all the `required` columns."""
    path = Path(path)
    try:
        lines = read_lines(path, lambda cells: {column_name(cell) for cell in cells} >= set(required))
        columns, body = split_header(path, lines)
    except NoHeaderError as error:
        raise ActstoreError(f"{error}: it needs a header row with {', '.join(required)}.") from None
    rows = [cells for _, cells in body]
    if not rows:
        raise ActstoreError(f"{path} has no rows under its header.")
    kept = {name or f"unnamed_{i + 1}": i for i, name in enumerate(columns) if name or any(r[i] for r in rows)}
    return [{name: cells[i] for name, i in kept.items()} for cells in rows]


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def filled(cells: list[str]) -> list[str]:
    """The cells up to the last that is not empty."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def split_header(path: Path, lines: Iterator[Line]) -> tuple[list[str], Iterator[Line]]:
    """The column names in the first of `lines`, and the other lines, each of which has a cell for them."""
    number, header = next(lines)
    header = filled(header)
    columns = [column_name(cell) for cell in header]
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise ActstoreError(f"{path}, line {number}: two columns are named {listing(repeated)}. Rename one.")

    def body() -> Iterator[Line]:
        for number, cells in lines:
            if len(cells) < len(columns) or any(cells[len(columns) :]):
                raise ActstoreError(
                    f"{path}, line {number}: the header has {len(columns)} cells, this {len(filled(cells))}. "
                    "Give every row one cell a column, and put quotes around a cell that holds the separator."
                )
            if cells[: len(header)] != header:  # Tables joined end to end repeat their header.
                yield number, cells

    return columns, body()


def read_lines(path: Path, is_header: HeaderTest, limits: Limits = TABLE_LIMITS) -> Iterator[Line]:
    """The line number and stripped cells of a table's header, then of each row below that is not blank."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise ActstoreError(f"Cannot read {path} as a table. Save it as .csv or .xlsx.")
    read = _workbook_lines if path.suffix.lower() == ".xlsx" else _text_lines

    def is_header_or_too_wide(cells: list[str]) -> bool:
        return any(cells[limits.columns :]) or is_header(cells[: limits.columns])

    try:
        _require_within(path, path.stat().st_size / 1e6, limits.megabytes, "MB")
        for count, (number, cells) in enumerate(read(path, is_header_or_too_wide, limits)):
            _require_within(path, count, limits.rows, "rows")
            if len(cells) > limits.columns:
                _require_within(path, len(filled(cells)), limits.columns, "columns")
            yield number, cells[: limits.columns]
    except OSError as error:
        raise ActstoreError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ActstoreError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None


def _require_within(path: Path, amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise ActstoreError(f"{path} is over the limit of {limit:,} {unit}. Leave out what is not needed.")


def _tidy(cell: str) -> str:
    """Stripped, and with plain forms of the special spaces and minus signs that pasted text brings."""
    if cell.isascii():
        return cell.strip()
    cell = cell.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")
    cell = cell.strip().strip("\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}")
    return "-" + cell[1:] if _NEGATIVE.fullmatch(cell) else cell


def _text_lines(path: Path, is_header: HeaderTest, limits: Limits) -> Iterator[Line]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEADER_WITHIN))
        skipped, separator = _find_header(path, head, is_header)
        lines = _parse(path, chain(head[skipped:], file), separator, skipped)
        yield from lines if separator == "," else _with_decimal_points(path, lines, separator == ";")


def _find_header(path: Path, head: list[str], is_header: HeaderTest) -> tuple[int, str]:
    """How many lines stand above the header, and the separator that splits it into the most cells."""
    found = []
    for separator in ",;\t|":
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        skipped = 0
        try:
            for cells in reader:
                if any(cells) and is_header([_tidy(cell) for cell in cells]):
                    found.append((skipped, -len(cells), separator))
                    break
                skipped = reader.line_num
        except csv.Error:  # The wrong separator can make one cell of a whole, very long line.
            continue
    if not found:
        raise NoHeaderError(path, next(filter(None, map(str.strip, head)), ""))
    skipped, _, separator = min(found, key=lambda candidate: candidate[:2])
    return skipped, separator


def _parse(path: Path, text: Iterable[str], separator: str, skipped: int) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            if any(stripped := [_tidy(cell) for cell in cells]):
                yield number, stripped
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ActstoreError(f"{path}, line {number}: {error}. Check the quotation marks there.") from None


def _with_decimal_points(path: Path, lines: Iterator[Line], commas_are_decimal: bool) -> Iterator[Line]:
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


def _workbook_lines(path: Path, is_header: HeaderTest, limits: Limits) -> Iterator[Line]:
    import zipfile

    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            _require_within(path, unpacked / 1e6, limits.megabytes, "MB once unpacked")
            for member in archive.namelist():
                if member.startswith("xl/worksheets/"):
                    _screen_sheet(path, archive.read(member), limits)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield from _with_decimal_points(path, _only_table(path, book, is_header, limits), False)
    except (ActstoreError, OSError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise.
        raise ActstoreError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def _screen_sheet(path: Path, xml: bytes, limits: Limits) -> None:
    _require_within(path, xml.count(b"</row>") - HEADER_WITHIN, limits.rows, "rows")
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
        _require_within(path, visited, limits.megabytes * 100_000, "cells, empty ones included")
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
        return _tidy(value)
    if padded := _PADDED_FORMAT.fullmatch(cell.number_format):
        shown = f"{value:0{len(padded[0])}.{len(padded[2] or '')}f}"
        if float(shown) == value:
            return shown
    return str(value).removesuffix(".0")
