"""The results, locked down for other people's SQL. This runs in a worker."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import duckdb

from actstore.console import size
from actstore.errors import ActstoreError
from actstore.service.limits import Limits, OverLimitError
from actstore.store.files import stamp
from actstore.store.formats import BATCH_ROWS, FORMATS, ROW_WRITERS, columns_of
from actstore.store.results import DATABASE, connect, identifier, sql_errors_explained
from actstore.store.root import Store

if TYPE_CHECKING:
    from actstore.service.worker import Desk

# In this order, since the later settings forbid the earlier ones. An attached file stays readable.
LOCK_DOWN = """
    set threads = 1; set memory_limit = '{memory}B'; set temp_directory = '';
    set autoload_known_extensions = false; set python_enable_replacements = false;
    set enable_external_access = false; set disabled_filesystems = 'LocalFileSystem';
    set lock_configuration = true
"""
# query() takes one SELECT, and unlike a check of the statement's type it refuses a COPY hidden in a WITH.
SELECTED = "from query(?) limit {rows}"
# A SELECT can fill these two registers in spite of the lock, and they outlive its connection.
LEFTOVERS = "select 1 from duckdb_external_resource_types() union all select 1 from duckdb_external_resources()"


class Database:
    """Opening takes ten times as long as a typical query, so it stays open until the file is replaced."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._version: tuple[int, ...] | None = None

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection of its own, so that temporary tables and seeds end with the block."""
        with sql_errors_explained(), self._current().cursor() as cursor:
            try:
                yield cursor.execute(self._use)
            except duckdb.OutOfMemoryException:
                raise out_of_memory(self._limits) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def close_if_altered(self) -> None:
        intact = False
        with suppress(duckdb.Error):  # after an internal error it answers nothing
            intact = self._connection is not None and not self._connection.execute(LEFTOVERS).fetchall()
        if not intact:
            self.close()

    def _current(self) -> duckdb.DuckDBPyConnection:
        version = stamp(self._store.path / DATABASE)
        if self._connection is None or version != self._version:
            self.close()
            connection = connect(self._store)
            # DuckDB counts only part of what it uses; the pool watches the whole process.
            connection.execute(LOCK_DOWN.format(memory=self._limits.memory // 2))
            self._use = f"use {identifier(connection.execute('select current_database()').fetchall()[0][0])}"
            self._connection, self._version = connection, version
        return self._connection


def out_of_memory(limits: Limits) -> OverLimitError:
    return OverLimitError.of(
        "memory", f"The request needs more memory than {size(limits.memory)} allows", "Ask for less"
    )


def answer(desk: Desk, query: str, form: str) -> Iterator[bytes]:
    try:
        with desk.database.cursor() as cursor, _refusals_explained():
            yield from _formatted(cursor, query, form, desk.limits.rows)
    finally:
        desk.database.close_if_altered()


def _formatted(cursor: duckdb.DuckDBPyConnection, query: str, form: str, most: int) -> Iterator[bytes]:
    """The rows are counted before any is formatted, so that too many are refused at once."""
    if form in ROW_WRITERS:  # most answers are short, and take half as long without a table in between
        few = min(most, BATCH_ROWS)
        rows = cursor.execute(SELECTED.format(rows=few + 1), [query]).fetchall()
        if len(rows) <= few:
            return ROW_WRITERS[form](columns_of(cursor), [rows])
    ((count,),) = cursor.execute(f"create temp table answer as {SELECTED.format(rows=most + 1)}", [query]).fetchall()
    if count > most:
        raise OverLimitError.of("rows", f"The answer has more than {most:,} rows", "Add a WHERE or a LIMIT")
    return FORMATS[form](cursor, "from answer")


@contextmanager
def _refusals_explained() -> Iterator[None]:
    try:
        yield
    except duckdb.PermissionException:
        raise ActstoreError("SQL here cannot use files or extensions. `show tables` lists its tables.") from None
    except duckdb.ParserException as error:
        if "single SELECT" in str(error):
            raise ActstoreError("The service only reads. Send one SELECT, DESCRIBE or SHOW.") from None
        raise
