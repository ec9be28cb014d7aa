"""One change to the results: new ones with their inputs, and the withdrawal of those that the change makes stale."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from actstore.console import counted, say
from actstore.errors import ActstoreError, listing
from actstore.store import format_1, large_tables, mirror
from actstore.store.files import delete
from actstore.store.kinds import KINDS, LARGE_TABLES
from actstore.store.layout import lag_mark
from actstore.store.records import Extraction, Model, Set
from actstore.store.root import Store
from actstore.store.staleness import Input, Present, Result, Source
from actstore.store.tables import Tables, columns_in, complete, having_keys, schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

    from actstore.store.tables import Rows


class Dependencies:
    """What a database says of its results' inputs."""

    def __init__(self, store: Store, connection: Connection, tables: Mapping[str, Sequence[str]]) -> None:
        results: list[Result] = []
        sources: list[Source] = []
        if "dependencies" in tables:
            results = [Result.from_row(*row) for row in connection.execute("from results.dependencies").fetchall()]
            sources = [Source(*row) for row in connection.execute("from results.sources").fetchall()]
        elif tables:
            results, sources = format_1.dependencies(store, connection)
        self.results = {result.id: result for result in results}
        self.sources = {source.input: source for source in sources}

    def of_kind(self, kind: str, **keys: object) -> list[Result]:
        return [it for it in self.results.values() if it.kind == kind and keys.items() <= it.keys.items()]


class Update(Tables):
    """Made by `publish`, under the results' lock."""

    def __init__(self, store: Store, connection: Connection) -> None:
        super().__init__(connection)
        self.store, present = store, columns_in(connection)
        self.known = Dependencies(store, connection, present)
        self._before = (dict(self.known.results), dict(self.known.sources)) if "dependencies" in present else ({}, {})
        self._new: list[Result] = []
        self._forgotten: list[str] = []
        # What is to be done once the new database is in place.
        self.afterwards: list[Callable[[], object]] = []
        if present and "dependencies" not in present:
            format_1.migrate(store, connection, self.known.of_kind("matrix"))
            self.afterwards.append(partial(delete, store.folder("spare")))
        for table in schema():
            if table not in LARGE_TABLES:
                complete(connection, table, present.get(table))

    def save(self, record: Model | Set | Extraction) -> None:
        """Write a record now, while no other job can publish. The tables follow it."""
        lag_mark(self.store).touch()
        self.store.save(record)

    def forget_model(self, model: str) -> None:
        """Its record goes last, so that a kill leaves no result without one."""
        self._forgotten.append(model)
        self.afterwards.append(partial(self.store.forget, self.store.record_path("models", model)))

    def use(self, *sources: Source) -> None:
        """These data and definitions now stand for their names, so results from others of those names are stale."""
        self.known.sources |= {source.input: source for source in sources}

    def put(self, results: Sequence[Result], rows: Mapping[str, Rows] | None = None, **part: object) -> None:
        """Enter results of one kind, with their rows by table.

        `part` picks the rows that are replaced, such as `layer=[…]`. A result's other rows stay if they are current.
        """
        present = Present(self.store, self.known.sources)
        earlier = {it.id: old for it in results if part and (old := self.known.results.get(it.id))}
        current = {key: old for key, old in earlier.items() if KINDS[old.kind].costly or not present.changed(old)}
        self._delete_rows([it for it in results if it.id not in current])
        for result in results:
            if result.id in current:
                for table in rows or ():
                    self.delete(table, **result.keys, **part)
                result = Result(result.kind, result.keys, current[result.id].inputs | result.inputs)
            self.known.results[result.id] = result
            self._new.append(result)
        for table, new in (rows or {}).items():
            self.insert(table, new)

    def drop(self, results: Sequence[Result]) -> None:
        self._delete_rows(results)
        for result in results:
            del self.known.results[result.id]
            if folder := arrays_of(self.store, result):
                self.afterwards.append(partial(delete, folder))

    def _delete_rows(self, results: Iterable[Result]) -> None:
        for table, keys in keys_by_table(results).items():
            if table not in LARGE_TABLES:
                self.connection.execute(f"delete from {table} where {having_keys(table, keys)}")

    def log_run(self, command: str, started: datetime, details: Mapping[str, object], **columns: object) -> None:
        """Add a row of provenance to `runs`."""
        seconds = (now() - started).total_seconds()
        row = {"command": command, "started": started, "seconds": seconds, **columns}
        self.insert("runs", [row | {"details": json.dumps(details), "versions": _versions()}])

    def follow_depths(self, model: str, moved: Mapping[str, int]) -> None:
        """Results follow their layers to other depths."""
        for kind in KINDS.values():
            for table, column in ((table, column) for table in kind.tables for column in kind.models if moved):
                side = column.removesuffix("model")
                if f"{side}depth" in schema()[table].columns and not kind.large:
                    statement = f"update {table} set {side}depth = ? where {column} = ? and {side}layer = ?"
                    self.connection.executemany(statement, [[depth, model, name] for name, depth in moved.items()])
        for it in self.known.results.values():
            if KINDS[it.kind].large and it.keys.get("model") == model and it.keys.get("layer") in moved:
                large_tables.copy(self.store, self.connection, it, it, {"depth": moved[it.keys["layer"]]})

    def finish(self) -> None:
        """Apply the rule, and let the tables follow the records."""
        present = Present(self.store, self.known.sources)
        if changed := [what for result in self._new for what in present.changed(result)]:
            raise ActstoreError(f"Another job changed {changed[0]} while this one was at work. Run this one again.")
        results = self.known.results.values()
        stale = [it for it in results if present.changed(it) and not KINDS[it.kind].costly]
        self._withdraw(stale, [what for it in stale for what in present.changed(it)])
        for record in mirror.follow_records(self.store, self):
            self.store.back_up(self.store.record_path(*record))
        for model in self._forgotten:
            mirror.forget_model(self, model)

        before, sources = self._before
        differing = [key for key in before.keys() | self.known.results.keys() if before.get(key) != self._now(key)]
        if gone := [{"kind": kind, "keys": keys} for kind, keys in differing if (kind, keys) in before]:
            self.connection.execute(f"delete from dependencies where {having_keys('dependencies', gone)}")
        new = [result.row for key in differing if (result := self._now(key))]
        self.insert("dependencies", [dict(zip(schema()["dependencies"].columns, row, strict=True)) for row in new])
        used = {what for result in results for what in result.inputs}
        if (wanted := {what: it for what, it in self.known.sources.items() if what in used}) != sources:
            self.replace("sources", [source._asdict() for source in wanted.values()])
        self.afterwards.append(partial(large_tables.clear_unused, self.store, results))

    def _now(self, key: tuple[str, str]) -> Result | None:
        return self.known.results.get(key)

    def _withdraw(self, stale: Sequence[Result], causes: Sequence[Input]) -> None:
        """Their rows are saved first, since the activations that gave them may be gone."""
        if measured := [it for it in stale if not KINDS[it.kind].derived]:
            folder = self.store.folder("withdrawn", f"{now():%Y%m%d-%H%M%S-%f}")
            for table, keys in keys_by_table(measured).items():
                if table not in LARGE_TABLES:
                    query = f"from {table} where {having_keys(table, keys)}"
                    large_tables.save(self.connection, query, folder / f"{table}.parquet")
            self.afterwards.append(partial(say, f"Withdrawn: {why_stale(measured, causes)}"))
        self.drop(stale)


def why_stale(stale: Sequence[Result], causes: Iterable[Input]) -> str:
    commands = " or ".join(f"`actstore {it}`" for it in dict.fromkeys(KINDS[it.kind].remedy for it in stale))
    models = listing(dict.fromkeys(it.keys["model"] for it in stale if "model" in it.keys))
    causes = list(dict.fromkeys(causes))
    first = "`actstore extract` and then " * any(what.kind == "images" for what in causes)
    return (
        f"{counted(len(stale), 'result')}{f' of {models}' * bool(models)}, out of date after a change to "
        f"{listing(causes, 3)}. Run {first}{commands} again."
    )


def keys_by_table(results: Iterable[Result]) -> dict[str, list[Mapping[str, object]]]:
    found: dict[str, list[Mapping[str, object]]] = {}
    for result in results:
        for table in KINDS[result.kind].tables:
            found.setdefault(table, []).append(result.keys)
    return found


def arrays_of(store: Store, result: Result) -> Path | None:
    if not (way := KINDS[result.kind].arrays):
        return None
    return store.folder(way[0], *(result.keys[key] for key in way[1:]))


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


@cache
def _versions() -> str:
    from importlib.metadata import version

    return json.dumps({name: version(name) for name in ("actstore", "numpy", "pillow", "zarr", "dask", "duckdb")})
