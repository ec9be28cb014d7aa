"""Tables as people save them, read as text."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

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
from actstore.stimuli.sets import Row
from actstore.stimuli.workbooks import workbook_lines

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
TABLE_LIMITS = Limits(megabytes=50, rows=500_000, columns=200)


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
    read = workbook_lines if path.suffix.lower() == ".xlsx" else _text_lines

    def is_header_or_too_wide(cells: list[str]) -> bool:
        return any(cells[limits.columns :]) or is_header(cells[: limits.columns])

    try:
        require_within(path, path.stat().st_size / 1e6, limits.megabytes, "MB")
        for count, (number, cells) in enumerate(read(path, is_header_or_too_wide, limits)):
            require_within(path, count, limits.rows, "rows")
            if len(cells) > limits.columns:
                require_within(path, len(filled(cells)), limits.columns, "columns")
            yield number, cells[: limits.columns]
    except OSError as error:
        raise ActstoreError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ActstoreError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None


def _text_lines(path: Path, is_header: HeaderTest, limits: Limits) -> Iterator[Line]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEADER_WITHIN))
        skipped, separator = _find_header(path, head, is_header)
        lines = _parse(path, chain(head[skipped:], file), separator, skipped)
        yield from lines if separator == "," else with_decimal_points(path, lines, separator == ";")


def _find_header(path: Path, head: list[str], is_header: HeaderTest) -> tuple[int, str]:
    """How many lines stand above the header, and the separator that splits it into the most cells."""
    found = []
    for separator in ",;\t|":
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        skipped = 0
        try:
            for cells in reader:
                if any(cells) and is_header([tidy(cell) for cell in cells]):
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
            if any(stripped := [tidy(cell) for cell in cells]):
                yield number, stripped
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ActstoreError(f"{path}, line {number}: {error}. Check the quotation marks there.") from None
