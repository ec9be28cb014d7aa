"""The file results.duckdb and its backup: attaching a sound version, and putting a new one in its place."""

from __future__ import annotations

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from actstore.console import say
from actstore.errors import DISK_FULL, DamagedDataError
from actstore.store import files
from actstore.store.files import clear_drafts, draft_of, make_folder, replacing, same_bytes, when_free
from actstore.store.kinds import LARGE_TABLES
from actstore.store.layout import backup_of_database, database_of
from actstore.store.root import REPAIR, Store
from actstore.store.tables import columns_in, literal, schema

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
# The older storage version lets DuckDB 1.4 clients open the file too.
NEW = "(storage_version 'v1.4.0')"
# A damaged header can even give DuckDB's message bytes that are not text.
UNREADABLE = (duckdb.Error, UnicodeDecodeError, MemoryError)


def attached(store: Store) -> Connection:
    """A connection with the results as they are now attached read-only, as `results`, if there are any."""
    connection, used = _first_sound(store, _attach_to_read)
    if used != (path := database_of(store)) and (used or (store.extracted() or store.subfolders("finetune"))):
        store.notice(f"{path} {_state(path)}{', so its backup is read' if used else ''}. {REPAIR}")
    return connection


def fault(store: Store) -> str | None:
    """What is wrong with results.duckdb, if anything, after reading all of it."""
    path = database_of(store)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, duckdb.connect(config=OFFLINE) as reader:
        try:
            _attach_copy(reader, path, Path(scratch, path.name), "(read_only)")
            _read_all(reader, large=True)
        except (*UNREADABLE, FileNotFoundError):
            return _state(path)
    return None


def is_lost(store: Store) -> bool:
    """Whether neither the database nor its backup can be read."""
    with suppress(DamagedDataError):
        connection, used = _first_sound(store, _attach_to_read)
        connection.close()
        return used is None
    return True


@contextmanager
def replaced(store: Store, *, afresh: bool = False) -> Iterator[Connection]:
    """A copy to change, which takes the database's place when the block ends. Hold the results' lock.

    With `afresh`, a database that is damaged and has no sound backup is set aside, and the copy starts empty.
    """
    path, backup = database_of(store), backup_of_database(store)
    for file in (path, backup):
        clear_drafts(file.parent, file.name)
    try:
        with replacing(path) as draft:
            with _drafted(store, draft, afresh=afresh) as connection:
                had_large = not LARGE_TABLES.keys().isdisjoint(columns_in(connection))
                connection.execute("use results; begin")
                yield connection
                connection.execute("commit; checkpoint results")
                if had_large:  # a file does not shrink when a table is dropped
                    compact = draft_of(path)
                    connection.execute(f"attach {literal(compact)} as compact {NEW}")
                    connection.execute("copy from database results to compact; checkpoint compact")
            if had_large:
                compact.replace(draft)
            make_folder(backup.parent)
            shutil.copyfile(draft, second := draft_of(backup))
        _log_of(path).unlink(missing_ok=True)
        when_free(backup, lambda: second.replace(backup))  # not synced: only one of the two need survive a power cut
    finally:
        for file in (path, backup):
            clear_drafts(file.parent, file.name)


def _drafted(store: Store, draft: Path, *, afresh: bool) -> Connection:
    path = database_of(store)

    def attach(connection: Connection, source: Path) -> None:
        _log_of(draft).unlink(missing_ok=True)
        if not _attach_copy(connection, source, draft):
            aside = _log_of(source).rename(f"{source}.{uuid.uuid4().hex[:8]}.orphaned-wal")
            say(f"Another program wrote to an older {path.name}. Its changes are set aside in {aside}.")

    connection, used = _first_sound(store, attach, afresh=afresh)
    if used != path and path.exists():
        shutil.copyfile(path, aside := f"{path}.{uuid.uuid4().hex[:8]}.damaged")
        say(f"{path} is damaged, and is set aside as {aside}.")
    if used is None:
        draft.unlink(missing_ok=True)
        connection.execute(f"attach {literal(draft)} as results {NEW}")
        if not afresh and (store.subfolders("distances") or store.subfolders("finetune")):
            store.notice(f"{path} is missing. {REPAIR}")
    elif used != path:
        say(f"{path} is restored from its backup.")
    return connection


def _first_sound(
    store: Store, attach: Callable[[Connection, Path], None], *, afresh: bool = False
) -> tuple[Connection, Path | None]:
    """Attach the database, or else its backup. Two files that are the same need not be read through."""
    path, backup = database_of(store), backup_of_database(store)
    for candidate in (it for it in (path, backup) if it.exists()):
        # Attaching, unlike connecting, is not served from DuckDB's cache of a file that has since been replaced.
        connection = duckdb.connect(config=OFFLINE)
        try:
            attach(connection, candidate)
            if afresh or not same_bytes(path, backup):
                _read_all(connection, large=afresh)
            return connection, candidate
        except UNREADABLE as error:
            connection.close()
            if any(words in str(error) for words in DISK_FULL):
                raise
    if path.exists() and not afresh:
        raise DamagedDataError(f"{path} is damaged. {REPAIR}")
    return duckdb.connect(config=OFFLINE), None


def _read_all(connection: Connection, *, large: bool) -> None:
    """DuckDB checks each block as it reads it."""
    for table in columns_in(connection).keys() & schema().keys():
        if large or table not in LARGE_TABLES:
            connection.execute(f"select max(hash(columns(*))) from results.{table}").fetchall()


def _state(path: Path) -> str:
    return "is damaged" if path.exists() else "is missing"


def _log_of(database: Path) -> Path:
    return Path(f"{database}.wal")


def _attach_to_read(connection: Connection, path: Path) -> None:
    # On Windows no writer could replace the file for as long as a notebook held one of this connection's answers.
    if files.WINDOWS or not _attach_in_place(connection, path):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            _attach_copy(connection, path, Path(scratch, path.name), "(read_only)")


def _attach_in_place(connection: Connection, path: Path) -> bool:
    with suppress(duckdb.Error):  # a notebook has it open for writing
        connection.execute(f"attach {literal(path)} as results (read_only)")
        return True
    return False


def _attach_copy(connection: Connection, path: Path, copy: Path, options: str = "") -> bool:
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
    connection.execute(attach)
    return not _log_of(path).exists()
