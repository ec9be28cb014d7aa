"""Reading and publishing results. The database is never written in place, so readers block nobody."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection as Connection

from actstore.errors import ActstoreError, DamagedDataError
from actstore.store import database, large_tables, mirror
from actstore.store.kinds import KINDS, LARGE_TABLES
from actstore.store.layout import database_of, lag_mark, tables_are_behind
from actstore.store.root import REPAIR, Store
from actstore.store.sources import Watch
from actstore.store.staleness import Present
from actstore.store.tables import Tables, columns_in, complete, describe, having_keys, schema
from actstore.store.update import Dependencies, Update, keys_by_table, why_stale
from actstore.store.update import now as now


class Snapshot(NamedTuple):
    """The results at one moment.

    connection: read-only, and without the rows that are stale.
    notice: what is left out, if anything, and why.
    files: those of each large table.
    watch: tells when this snapshot is out of date.
    """

    connection: Connection
    dependencies: Dependencies
    notice: str
    files: dict[str, list[Path]]
    watch: Watch


def snapshot(store: Store, *, hide_stale: bool = True, watching: bool = False) -> Snapshot:
    """Nothing is written, so what differs from the database stands in front of it, in memory."""
    watch, behind = Watch([lag_mark(store), database_of(store)]), tables_are_behind(store.require())
    connection = database.attached(store)
    stored = columns_in(connection)
    connection.execute(f"set search_path = 'memory.main{',results.main' * bool(stored)}'")
    known = Dependencies(store, connection, stored)
    present = Present(store, known.sources, on_disk=True, watch=watch if watching else None)
    stale = {key: it for key, it in known.results.items() if hide_stale and present.changed(it)}
    for name in store.set_names() if hide_stale else ():
        present.set(name)

    files: dict[str, list[Path]] = {table: [] for table in LARGE_TABLES if table not in stored}
    for key, result in known.results.items():
        if key not in stale and (table := KINDS[result.kind].tables[0]) in files:
            path = large_tables.file_of(store, result)
            if large_tables.is_whole(path):
                files[table].append(path)
            else:
                store.notice(f"{path} is missing or damaged, so the table {table} lacks its rows. {REPAIR}")
    hidden, rewritten = keys_by_table(stale.values()), mirror.TABLES if behind or present.edited else ()
    for table, declared in schema().items():
        if table in files:
            with sql_errors_explained():
                large_tables.create_view(connection, table, files[table])
        elif table not in stored:
            complete(connection, table, None)
        elif table in rewritten:
            connection.execute(f"create table memory.{table} as from results.{table}")
            complete(connection, table, stored[table])
        elif table in hidden or declared.columns.keys() - stored[table]:
            added = [f"null::{it[0]} as {name}" for name, it in declared.columns.items() if name not in stored[table]]
            rows = f"results.{table} where not {having_keys(table, hidden.get(table, []))}"
            connection.execute(f"create view memory.{table} as select {', '.join(['*', *added])} from {rows}")
            describe(connection, table, "view")
    if behind:
        mirror.follow_records(store, Tables(connection))
    for edited in present.edited:
        mirror.list_set(Tables(connection), edited)
        if edited.images != store.set(edited.name).images:
            Tables(connection).delete("activations", stimuli=edited.name)

    causes = [what for result in stale.values() for what in present.changed(result)]
    notice = f"Left out: {why_stale(list(stale.values()), causes)}" if stale else ""
    return Snapshot(connection, known, notice, files, watch)


def connect(store: Store) -> Connection:
    """A read-only connection to the current results. It says what it leaves out."""
    found = snapshot(store)
    if found.notice:
        store.notice(found.notice)
    return found.connection


@contextmanager
def as_stored(store: Store) -> Iterator[Snapshot]:
    """For a job that decides what to compute: all the rows, with those that a change on disk has made stale."""
    found = snapshot(store, hide_stale=False)
    with found.connection:
        yield found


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
        message = str(error).partition("\n\nLINE")[0]
        if "Corrupt database" in message or "TProtocolException" in message:
            raise DamagedDataError(f"The results are damaged ({message}). {REPAIR}") from None
        raise ActstoreError(message) from None


@contextmanager
def publish(store: Store, *, afresh: bool = False) -> Iterator[Update]:
    """Change the results: all that the block does appears at once when it ends, or none of it does.

    `afresh` is for repairs: it starts from nothing if neither the database nor its backup is sound.
    """
    store.create()
    with store.lock("results"):
        with database.replaced(store, afresh=afresh) as connection:
            update = Update(store, connection)
            yield update
            update.finish()
        for action in update.afterwards:
            action()
        lag_mark(store).unlink(missing_ok=True)
