"""The results, locked down for other people's SQL. This runs in a worker."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from actstore.console import size
from actstore.service.errors import OverLimitError
from actstore.service.limits import Limits
from actstore.store.large_tables import datasets
from actstore.store.results import snapshot, sql_errors_explained
from actstore.store.root import Store
from actstore.store.sources import Watch
from actstore.store.tables import complete, literal

# In this order, since the later settings forbid the earlier ones. An attached file stays readable.
LOCK_DOWN = """
    set threads = 1; set memory_limit = '{memory}B'; set temp_directory = '';
    set autoload_known_extensions = false; set python_enable_replacements = false;
    set enable_external_access = false; set disabled_filesystems = 'LocalFileSystem';
    set lock_configuration = true
"""
# A SELECT can fill these two registers in spite of the lock, and they outlive its connection.
LEFTOVERS = "select 1 from duckdb_external_resource_types() union all select 1 from duckdb_external_resources()"


class Database:
    """A connection to the results, kept until they or their sources change: opening takes as long as ten queries."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._watch = Watch([])

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection of its own, so that temporary tables and seeds end with the block."""
        with sql_errors_explained(), self._current().cursor() as cursor:
            try:
                # Arrow reads the large tables, since a file that DuckDB may read is one that it may also write.
                for table, dataset in self._large.items():
                    cursor.register(table, dataset)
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
        if self._connection is None or self._watch.changed():
            self.close()
            found = snapshot(self._store, watching=True)
            connection, self._large = found.connection, datasets(found.files)
            ((path,),) = connection.execute("select current_setting('search_path')").fetchall()
            # Each cursor registers the large tables' rows. Their comments stay in a schema off the search path.
            connection.execute("create schema memory.declared; use memory.declared")
            for table in self._large:
                connection.execute(f"drop view memory.main.{table}")
                complete(connection, table, None)
            # DuckDB counts only part of what it uses; the supervisor watches the whole process.
            connection.execute(LOCK_DOWN.format(memory=self._limits.memory // 2))
            self._connection, self._use, self._watch = connection, f"set search_path = {literal(path)}", found.watch
        return self._connection


def out_of_memory(limits: Limits) -> OverLimitError:
    return OverLimitError.of(
        "memory", f"The request needs more memory than {size(limits.memory)} allows", "Ask for less"
    )
