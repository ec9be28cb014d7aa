"""Results in store format 1, which named no inputs. They are found from the rows, the records and the table `runs`."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actstore.errors import ActstoreError
from actstore.identity import fingerprint
from actstore.store import large_tables, sources
from actstore.store.records import ALL_FACTORS, Model, Set
from actstore.store.root import Store
from actstore.store.staleness import Input, Inputs, Result, Source, of_output
from actstore.store.tables import fetch_dicts, having_keys

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

METRICS = ("euclidean", "cosine", "correlation", "cityblock", "spearman")
# For a plug-in, whose definition was not recorded: its results stand until it is used again.
UNRECORDED = "format 1"
TRAINING_FACTORS = ("file", "label", "item", "split", "roi")


class _Reader:
    def __init__(self, store: Store, connection: Connection) -> None:
        self.store, self.connection = store, connection
        self.model: Callable[[str], Model | None] = cache(lambda name: _or_none(store.model, name))
        self.set: Callable[[str], Set | None] = cache(lambda name: _or_none(store.set, name))
        self.identities = dict(connection.execute("select model, identity from results.models").fetchall())

    def rows(self, query: str) -> list[dict[str, Any]]:
        return fetch_dicts(self.connection.execute(query))

    def of_set(self, name: str, factors: Sequence[str] = ()) -> Inputs:
        stimuli = self.set(name)
        if stimuli is None:  # its record is lost, and the table still says which images these were
            files = self.rows("select distinct stimuli, file, digest from results.stimuli")
            return {
                Input("images", name): fingerprint({it["file"]: it["digest"] for it in files if it["stimuli"] == name})
            }
        columns = {Input("factor", name, it): stimuli.factor_digest(it) for it in factors}
        return {Input("images", name): stimuli.images_digest} | columns

    def inputs(self, keys: dict[str, Any], factors: Sequence[str] = ()) -> Inputs:
        models = [keys[column] for column in ("model", "other_model") if column in keys]
        found = {Input("model", name): self.identities[name] for name in models if name in self.identities}
        found |= {Input("model", name): model.identity for name in models if (model := self.model(name))}
        if metric := keys.get("metric"):
            found[Input("metric", metric)] = "1" if metric in METRICS else UNRECORDED
        return found | self.of_set(keys["stimuli"], factors)

    def effects(self) -> Iterator[Result]:
        runs = {row["fingerprint"] for row in self.rows("select fingerprint from results.runs")}
        for keys in self.rows("select distinct model, stimuli, effect, metric from results.effects"):
            inputs = self.inputs(keys, [ALL_FACTORS])
            if (model := self.model(keys["model"])) and (stimuli := self.set(keys["stimuli"])):
                read = fingerprint(model.identity, stimuli.fingerprint)
                if fingerprint(read, keys["effect"], "1", keys["metric"], "1" if keys["metric"] else "") not in runs:
                    inputs[Input("effect", keys["effect"])] = UNRECORDED
            yield Result("effect", keys, inputs)

    def verdicts(self) -> Iterator[Result]:
        for keys in self.rows("select distinct model, battery, property, metric, stimuli from results.verdicts"):
            sets = (self.inputs(keys | {"stimuli": name}, [ALL_FACTORS]) for name in self._sets_in(keys["stimuli"]))
            inputs = reduce(or_, sets)
            yield Result("verdict", keys, inputs | (of_output(model) if (model := self.model(keys["model"])) else {}))

    def _sets_in(self, joined: str) -> list[str]:
        return [joined] if self.set(joined) else joined.split(" + ")

    def matrices(self) -> Iterator[Result]:
        found = {}
        for run in self.rows("from results.runs where command = 'distances' order by started"):
            details = json.loads(run["details"])
            for layer in details["layers"]:
                keys = {name: run[name] for name in ("model", "stimuli", "metric")} | {"layer": layer}
                result = Result(
                    "matrix", keys, self.inputs(keys) | {Input("metric", run["metric"]): details["version"]}
                )
                found[result.id] = result
        return iter(found.values())

    def rsa(self, data: dict[Input, Source]) -> Iterator[Result]:
        """A model's rows are from the data of its last run, and the last run of all says what the data are now."""
        used, last = {}, {}
        for run in self.rows("from results.runs where command = 'compare' order by started"):
            if name := (details := json.loads(run["details"])).get("data"):
                what = Input("data", name, run["stimuli"])
                used[run["model"], what], last[what] = run["fingerprint"], (run, Path(details["file"]))
        data |= {what: self._data(what, *it) for what, it in last.items()}
        for keys in self.rows("select distinct model, stimuli, data, metric, method from results.rsa"):
            what = Input("data", keys["data"], keys["stimuli"])
            yield Result("rsa", keys, self.inputs(keys) | {what: used.get((keys["model"], what), UNRECORDED)})

    def _data(self, what: Input, run: dict[str, Any], path: Path) -> Source:
        source = Source.in_file(what, run["fingerprint"], path)._replace(file=str(path))
        with suppress(OSError):
            written = max(it.stat().st_mtime for it in [path, *sources.files_of(path)])
            if written > run["started"].replace(tzinfo=UTC).timestamp() and self._digest(what, path) != source.digest:
                return source._replace(content="", stamp="")
        return source

    def _digest(self, what: Input, path: Path) -> str | None:
        from actstore.stimuli.dissimilarities import read_dissimilarities

        with suppress(ActstoreError):
            measured = read_dissimilarities(path, list(self.store.set(what.part).images))
            return fingerprint(measured.names, hashlib.sha256(measured.values.tobytes()).hexdigest())
        return None


def _or_none(read: Callable[[str], Any], name: str) -> Any:
    with suppress(ActstoreError):
        return read(name)
    return None


def dependencies(store: Store, connection: Connection) -> tuple[list[Result], list[Source]]:
    reader = _Reader(store, connection)
    data: dict[Input, Source] = {}
    results = [*reader.effects(), *reader.verdicts(), *reader.matrices(), *reader.rsa(data)]
    for keys in reader.rows("select distinct stimuli, model, other_model from results.cka"):
        results.append(Result("cka", keys, reader.inputs(keys)))
    for keys in reader.rows("select model, stimuli, pretrained from results.finetune_studies"):
        results.append(Result("finetune", keys, reader.of_set(keys["stimuli"], TRAINING_FACTORS)))
    return results, list(data.values())


def migrate(store: Store, connection: Connection, matrices: Sequence[Result]) -> None:
    """Only files that format 1 ignores are added, until the new database takes the place of the old one."""
    from actstore.store.matrices import adopt

    for result in matrices:
        query = f"from distances where {having_keys('distances', [result.keys])}"
        large_tables.save(connection, query, large_tables.file_of(store, result))
        adopt(store, result)
    connection.execute("drop table distances")
    for name in store.names("networks"):
        with suppress(ActstoreError):
            store.request(name)
            store.back_up(store.record_path("networks", name))
