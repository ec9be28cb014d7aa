"""A query's answer as CSV, JSON, Arrow or Parquet, a batch of rows at a time; and the start of a .npy file."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from duckdb import DuckDBPyConnection as Cursor

Batches = Iterable[Sequence[Sequence[Any]]]
RowWriter = Callable[[Sequence[str], Batches], Iterator[bytes]]

BATCH_ROWS = 10_000
_FORMULA = re.compile(r"(?![+-][\d.]+(e[+-]?\d+)?$)(\s*[=+\-@]|[\t\r])", re.I)


def spreadsheet_safe(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def csv_text(rows: Iterable[Sequence[Any]], *, verbatim: bool = False) -> str:
    """`verbatim` is for names that programs join on, which must not gain an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(rows if verbatim else ([spreadsheet_safe(cell) for cell in row] for row in rows))
    return text.getvalue()


def json_safe(cell: Any) -> Any:
    """JSON has no NaN, infinity, decimal or date."""
    if isinstance(cell, float | Decimal):
        return float(cell) if math.isfinite(cell) else None
    if isinstance(cell, list | tuple):
        return [json_safe(part) for part in cell]
    if isinstance(cell, dict):
        return {str(key): json_safe(part) for key, part in cell.items()}
    return cell if cell is None or isinstance(cell, str | int) else str(cell)


def columns_of(answer: Cursor) -> list[str]:
    """A query may give two columns one name, which a JSON object cannot."""
    names = [column[0] for column in answer.description]
    return [f"{name}:{at}" if name in names[:at] else name for at, name in enumerate(names)]


def _fetched(write: RowWriter, cursor: Cursor, query: str) -> Iterator[bytes]:
    answer = cursor.execute(query)
    return write(columns_of(answer), iter(lambda: answer.fetchmany(BATCH_ROWS), []))


def as_csv(columns: Sequence[str], batches: Batches) -> Iterator[bytes]:
    yield csv_text([columns]).encode()
    for rows in batches:
        yield csv_text(rows).encode()


def as_json(columns: Sequence[str], batches: Batches) -> Iterator[bytes]:
    """A list with an object for each row, one to a line."""
    opening = "["
    for rows in filter(None, batches):
        objects = (json.dumps(dict(zip(columns, json_safe(row), strict=True))) for row in rows)
        yield (opening + ",\n ".join(objects)).encode()
        opening = ",\n "
    yield b"[]\n" if opening == "[" else b"]\n"


def as_parquet(cursor: Cursor, query: str) -> Iterator[bytes]:
    from pyarrow.parquet import ParquetWriter

    return _written_by(ParquetWriter, cursor, query)


def as_arrow(cursor: Cursor, query: str) -> Iterator[bytes]:
    """An Arrow IPC stream."""
    from pyarrow.ipc import new_stream

    return _written_by(new_stream, cursor, query)


def _written_by(open_writer: Callable[..., Any], cursor: Cursor, query: str) -> Iterator[bytes]:
    batches, written = cursor.sql(query).to_arrow_reader(), io.BytesIO()
    with open_writer(written, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield _drained(written)
    yield _drained(written)


def _drained(buffer: io.BytesIO) -> bytes:
    content = buffer.getvalue()
    buffer.seek(0)
    buffer.truncate()
    return content


ROW_WRITERS: dict[str, RowWriter] = {"csv": as_csv, "json": as_json}
FORMATS: dict[str, Callable[[Cursor, str], Iterator[bytes]]] = {
    **{form: partial(_fetched, write) for form, write in ROW_WRITERS.items()},
    "arrow": as_arrow,
    "parquet": as_parquet,
}


def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """What comes before the values, in C order, of a .npy file."""
    from numpy.lib import format as npy

    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})
    return header.getvalue()
