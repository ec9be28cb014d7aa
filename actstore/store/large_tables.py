"""Tables that would make every write copy gigabytes. Each result's rows are a Parquet file beside the database."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actstore.identity import fingerprint
from actstore.store.files import replacing
from actstore.store.kinds import KINDS, LARGE_TABLES
from actstore.store.root import Store
from actstore.store.staleness import Result
from actstore.store.tables import describe, literal, schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Some rows: for each column an Arrow or NumPy array, or one value for all the rows.
Batch = Mapping[str, Any]
PARQUET_MARK = b"PAR1"


def file_of(store: Store, result: Result) -> Path:
    """Named after its keys and inputs, so that a reader never finds another result's rows there."""
    (table,) = KINDS[result.kind].tables
    return store.folder("tables", table, f"{fingerprint(result.row)}.parquet")


def write(store: Store, result: Result, batches: Iterable[Batch]) -> None:
    """Only the holder of the results' lock may call this, since files that no result names are cleared away."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = {"varchar": pa.string(), "integer": pa.int32(), "bigint": pa.int64(), "double": pa.float64()}
    (table,) = KINDS[result.kind].tables
    fields = pa.schema({name: types[kind] for name, (kind, _) in schema()[table].columns.items()})
    text = [field.name for field in fields if field.type != pa.float64()]
    with (
        replacing(file_of(store, result)) as draft,
        ParquetWriter(draft, fields, use_dictionary=text, write_page_checksum=True) as writer,
    ):
        for batch in batches:
            length = max(len(cells) for cells in batch.values() if not isinstance(cells, str | int))
            columns = [
                pa.repeat(pa.scalar(cells, field.type), length)
                if isinstance(cells := batch[field.name], str | int)
                else pa.array(cells, field.type, from_pandas=True)
                for field in fields
            ]
            writer.write_batch(pa.record_batch(columns, schema=fields))


def copy(store: Store, connection: Connection, old: Result, new: Result, changes: Mapping[str, str | int]) -> None:
    """Write a result's file again, with other values in some columns."""
    if (path := file_of(store, old)).exists():
        values = ", ".join(f"{it if isinstance(it, int) else literal(it)} as {name}" for name, it in changes.items())
        save(connection, f"select * replace ({values}) from {_reading([path])}", file_of(store, new))


def save(connection: Connection, query: str, path: Path) -> None:
    with replacing(path) as draft:
        connection.execute(f"copy ({query}) to {literal(draft)} (format parquet)")


def fault(path: Path) -> str | None:
    """What is wrong with a file, if anything, after reading all of it."""
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, page_checksum_verification=True) as file:
            for _ in file.iter_batches():
                pass
    except (OSError, ArrowException, ValueError):
        return "is damaged" if path.exists() else "is missing"
    return None


def is_whole(path: Path) -> bool:
    """Whether it begins and ends as a Parquet file does."""
    with suppress(OSError), path.open("rb") as file:
        first = file.read(4)
        file.seek(-4, 2)
        return first == file.read() == PARQUET_MARK
    return False


def _reading(paths: Sequence[Path]) -> str:
    # DuckDB would take brackets in a folder's name for a pattern, and KEY=VALUE for a column.
    escaped = ("".join(f"[{it}]" if it in "[*?" else it for it in str(path)) for path in paths)
    return f"read_parquet([{', '.join(map(literal, escaped))}], hive_partitioning = false)"


def create_view(connection: Connection, table: str, paths: Sequence[Path]) -> None:
    nulls = ", ".join(f"null::{kind} as {name}" for name, (kind, _) in schema()[table].columns.items())
    rows = f"from {_reading(paths)}" if paths else f"select {nulls} where false"
    connection.execute(f"create view {table} as {rows}")
    describe(connection, table, "view")


def datasets(files: Mapping[str, Sequence[Path]]) -> dict[str, Any]:
    """The same tables as Arrow reads them, for a connection that may open no file itself."""
    if not any(files.values()):
        return {}
    from pyarrow.dataset import dataset

    return {table: dataset(list(map(str, paths)), format="parquet") for table, paths in files.items() if paths}


def clear_unused(store: Store, results: Iterable[Result]) -> None:
    """Only the holder of the results' lock may call this."""
    used = {file_of(store, result) for result in results if KINDS[result.kind].large}
    for table in LARGE_TABLES:
        for path in set(store.folder("tables", table).glob("*")) - used:
            with suppress(OSError):  # on Windows a query may be reading it, and the next write will try again
                path.unlink()
