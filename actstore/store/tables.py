"""The SQL tables: their schema, and changing their rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    from duckdb import DuckDBPyConnection as Connection

    Rows: TypeAlias = pd.DataFrame | Sequence[Mapping[str, object]]


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def fetch_dicts(answer: Connection) -> list[dict[str, Any]]:
    """The rows of the query that has just been executed, each by column."""
    columns = [column[0] for column in answer.description]
    return [dict(zip(columns, row, strict=True)) for row in answer.fetchall()]


def having_keys(table: str, keys: Sequence[Mapping[str, object]]) -> str:
    """The condition that a row of `table` has one of these sets of values."""
    by_columns: dict[tuple[str, ...], list[str]] = {}
    for one in keys:
        cells = ("null" if it is None else str(it) if isinstance(it, int) else literal(it) for it in one.values())
        by_columns.setdefault(tuple(map(identifier, one)), []).append(f"({', '.join(cells)})")
    tests = [
        f"exists (from (values {', '.join(rows)}) as wanted({', '.join(columns)}) where "
        + " and ".join(f"{table}.{it} is not distinct from wanted.{it}" for it in columns)
        + ")"
        for columns, rows in by_columns.items()
    ]
    return f"({' or '.join(tests) or 'false'})"


class Declared(NamedTuple):
    """A table of the schema: its comment, and each column's type and comment."""

    about: str
    columns: dict[str, tuple[str, str]]


@cache
def schema() -> dict[str, Declared]:
    files = sorted(Path(__file__).with_name("schema").glob("*.sql"))
    text = "\n".join(path.read_text(encoding="utf-8") for path in files)
    found = {}
    for about, table, body in re.findall(r"^-- ([^\n]*)\ncreate table (\w+) (.*?)^\);", text, re.M | re.S):
        columns = re.findall(r"^ +(\S+) ([^ ,]+),? *-- (.*)$", body, re.M)
        found[table] = Declared(about, {name: (kind, comment) for name, kind, comment in columns})
    return found


def columns_in(connection: Connection, database: str = "results") -> dict[str, list[str]]:
    """The columns of each table of an attached database."""
    query = f"select table_name, column_name from duckdb_columns() where database_name = {literal(database)}"
    found: dict[str, list[str]] = {}
    for table, column in connection.execute(f"{query} and schema_name = 'main' and not internal").fetchall():
        found.setdefault(table, []).append(column)
    return found


def describe(connection: Connection, table: str, kind: str = "table") -> None:
    """The comment above a table in the schema files, and beside each column, goes into the database."""
    declared = schema()[table]
    comments = [f"comment on column {table}.{name} is {literal(it[1])}" for name, it in declared.columns.items()]
    connection.execute("; ".join([f"comment on {kind} {table} is {literal(declared.about)}", *comments]))


def complete(connection: Connection, table: str, present: Sequence[str] | None) -> None:
    """Create a table, or add the columns that an earlier release did not give it."""
    missing = [f"{name} {it[0]}" for name, it in schema()[table].columns.items() if name not in (present or ())]
    if present is None:
        connection.execute(f"create table {table} ({', '.join(missing)})")
    else:
        for column in missing:
            connection.execute(f"alter table {table} add column {column}")
    if missing:
        describe(connection, table)


class Tables:
    """Changes to the rows of a connection's tables."""

    def __init__(self, connection: Connection) -> None:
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

    def insert(self, table: str, rows: Rows) -> None:
        """Columns go by name, and NaN becomes NULL."""
        if len(rows):
            import pandas as pd

            self.connection.register("new_rows", pd.DataFrame(rows))
            self.connection.execute(f"insert into {table} by name from new_rows")
            self.connection.unregister("new_rows")

    def replace(self, table: str, rows: Rows, **keys: object) -> None:
        self.delete(table, **keys)
        self.insert(table, rows)
