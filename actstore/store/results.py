"""results.duckdb. It is never written in place, so readers block nobody and see only whole results."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from actstore.console import say
from actstore.errors import ActstoreError, DamagedDataError
from actstore.store.files import WINDOWS, clear_drafts, replacing, when_free
from actstore.store.root import Store

if TYPE_CHECKING:
    import pandas as pd

DATABASE = "results.duckdb"
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
SCHEMA = Path(__file__).with_name("schema")


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def connect(store: Store) -> duckdb.DuckDBPyConnection:
    """A read-only view of the results as they are now."""
    path = store.require().path / DATABASE
    # Attaching, unlike connecting, is not served from DuckDB's cache of a file that has since been replaced.
    connection = duckdb.connect(config=OFFLINE)
    if not path.exists():
        _create_missing_tables(connection)
        return connection
    # On Windows no writer could replace the file for as long as a notebook held one of this connection's answers.
    if WINDOWS or not _attach_in_place(connection, path):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            _attach_copy(connection, path, Path(scratch, DATABASE), "(read_only)")
    connection.execute("use results")
    _create_missing_tables(connection, "temporary")  # those that an earlier release did not have
    return connection


def ask(store: Store, query: str) -> duckdb.DuckDBPyRelation:
    connection = connect(store)
    with sql_errors_explained():
        answer = connection.sql(query)
    # A statement such as COPY has no answer of its own.
    return connection.sql("select true as done") if answer is None else answer


@contextmanager
def sql_errors_explained() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise ActstoreError(str(error).partition("\n\nLINE")[0]) from None


def _log_of(database: Path) -> Path:
    return Path(f"{database}.wal")


def _attach_in_place(connection: duckdb.DuckDBPyConnection, path: Path) -> bool:
    try:
        connection.execute(f"attach {literal(path)} as results (read_only)")
    except duckdb.Error:  # a notebook has it open for writing
        return False
    return True


def _attach_copy(connection: duckdb.DuckDBPyConnection, path: Path, copy: Path, options: str = "") -> bool:
    """Attach a copy of `path`, with what a notebook has committed to it. False if that had to be left out."""
    attach = f"attach {literal(copy)} as results {options}"
    when_free(path, lambda: shutil.copyfile(path, copy))
    if _log_of(path).exists():
        try:
            shutil.copyfile(_log_of(path), _log_of(copy))
            connection.execute(attach)
            return True
        except (duckdb.Error, FileNotFoundError):  # the log belongs to an earlier version of the file
            _log_of(copy).unlink(missing_ok=True)
    try:
        connection.execute(attach)
    except duckdb.Error as error:
        raise DamagedDataError(f"{path} cannot be opened: {error}") from error
    return not _log_of(path).exists()


@contextmanager
def publish(store: Store) -> Iterator[Update]:
    """Change the results: all that the block does appears at once when it ends, or none of it does."""
    path = store.path / DATABASE
    with store.lock("results"):
        clear_drafts(store.path, DATABASE)
        with replacing(path) as draft, duckdb.connect(config=OFFLINE) as connection:
            if not path.exists():  # the older storage version lets DuckDB 1.4 clients open it too
                connection.execute(f"attach {literal(draft)} as results (storage_version 'v1.4.0')")
            elif not _attach_copy(connection, path, draft):
                kept = _log_of(path).rename(f"{path}.{uuid.uuid4().hex[:8]}.orphaned-wal")
                say(f"Another program wrote to an older {DATABASE}. Its changes are set aside in {kept}.")
            connection.execute("use results; begin")
            _create_missing_tables(connection)
            yield Update(connection)
            connection.execute("commit; checkpoint results")
        _log_of(path).unlink(missing_ok=True)


def _create_missing_tables(connection: duckdb.DuckDBPyConnection, kind: str = "") -> None:
    """The comment above each table in the schema files, and beside each column, goes into the database."""
    present = {name for (name,) in connection.execute("show tables").fetchall()}
    schema = "\n".join(path.read_text(encoding="utf-8") for path in sorted(SCHEMA.glob("*.sql")))
    for about, statement, table in re.findall(r"^-- ([^\n]*)\n(create table (\w+) .*?^\);)", schema, re.M | re.S):
        if table not in present:
            connection.execute(statement.replace("create", f"create {kind}", 1))
            connection.execute(f"comment on table {table} is {literal(about)}")
            for column, comment in re.findall(r"^ +(\S+) .*?-- (.*)$", statement, re.M):
                connection.execute(f"comment on column {table}.{column} is {literal(comment)}")


class Update:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    def delete(self, table: str, **keys: object) -> int:
        """Delete the rows whose columns equal `keys`; a list stands for any of its members."""
        tests = [
            f"list_contains(?, {identifier(column)})"
            if isinstance(value, list)
            else f"{identifier(column)} is not distinct from ?"
            for column, value in keys.items()
        ]
        statement = f"delete from {table} where {' and '.join(tests) or 'true'}"
        return self.connection.execute(statement, list(keys.values())).fetchall()[0][0]

    def insert(self, table: str, rows: pd.DataFrame | Sequence[Mapping[str, object]]) -> None:
        """Columns go by name, and NaN becomes NULL."""
        import pandas as pd

        if len(rows):
            self.connection.register("new_rows", pd.DataFrame(rows))
            self.connection.execute(f"insert into {table} by name from new_rows")
            self.connection.unregister("new_rows")

    def replace(self, table: str, rows: pd.DataFrame | Sequence[Mapping[str, object]], **keys: object) -> None:
        self.delete(table, **keys)
        self.insert(table, rows)

    def log_run(self, command: str, started: datetime, details: Mapping[str, object], **columns: object) -> None:
        """Add a row of provenance to `runs`."""
        seconds = (now() - started).total_seconds()
        row = {"command": command, "started": started, "seconds": seconds, **columns}
        self.insert("runs", [row | {"details": json.dumps(details), "versions": _versions()}])


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _versions() -> str:
    from importlib.metadata import version

    return json.dumps({name: version(name) for name in ("actstore", "numpy", "pillow", "zarr", "dask", "duckdb")})
