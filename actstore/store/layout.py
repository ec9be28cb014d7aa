"""Where the database and the files that go with it lie. Nothing heavy is imported here."""

from pathlib import Path

from actstore.store.files import stamp
from actstore.store.root import BACKUP, Store

DATABASE = "results.duckdb"


def database_of(store: Store) -> Path:
    return store.path / DATABASE


def backup_of_database(store: Store) -> Path:
    return store.path / BACKUP / DATABASE


def version_of_results(store: Store) -> tuple[int, ...] | None:
    """Changes with every write."""
    return stamp(database_of(store))


def lag_mark(store: Store) -> Path:
    """An empty file that is there from before a record changes until the tables have followed it."""
    return store.path / "tables-behind"


def tables_are_behind(store: Store) -> bool:
    return lag_mark(store).exists() or not database_of(store).exists()
