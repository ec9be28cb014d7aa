"""The tables `verdicts` and `published`: which properties a model shows at its output layer, and what papers found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from actstore.analysis.properties import Property
from actstore.analysis.registry import experiments, properties, source_of_study, studies
from actstore.analysis.study import Study
from actstore.errors import DamagedDataError
from actstore.stimuli.set_name import SetName
from actstore.store.records import Model
from actstore.store.results import Snapshot
from actstore.store.root import Store
from actstore.store.staleness import Present, Result, of_output, of_sources
from actstore.store.update import Dependencies, Update

Cells = dict[str, Any]
# Rows of `effects` by effect, set and measure.
Results = Mapping[str, Mapping[str, Mapping[str, Cells]]]
KEYS = ("model", "battery", "property", "metric", "stimuli")


def write_verdicts(update: Update, models: Sequence[str]) -> None:
    """Derive the models' verdicts afresh from their current effects. Those of a study that is not installed stay."""
    update.use(*map(source_of_study, studies()))
    derived = list(_derived(update.store, update.connection, update.known, models))
    # A study may have renamed a property, or the effect on which one rests.
    query = f"select {', '.join(KEYS)} from verdicts where model in ? and (property in ? or effect in ?)"
    earlier = update.connection.execute(query, [list(models), list(properties()), list(experiments())]).fetchall()
    ids = {Result("verdict", dict(zip(KEYS, row, strict=True))).id for row in earlier}
    update.drop([result for key, result in update.known.results.items() if key in ids])
    update.put([result for result, _ in derived], {"verdicts": [row for _, row in derived]})
    if due := [it for it in _published() if update.known.results.get(it[0].id) != it[0]]:
        update.put([result for result, _ in due], {"published": [row for _, rows in due for row in rows]})


def verdicts_are_current(store: Store, stored: Snapshot) -> bool:
    """Whether `write_verdicts` would change nothing, for any model."""
    known = stored.dependencies
    derived = list(_derived(store, stored.connection, known, store.model_names()))
    wanted = [result for result, _ in [*derived, *_published()]] if known.of_kind("effect") else []
    return all(known.results.get(result.id) == result for result in wanted)


def _derived(
    store: Store, connection: Connection, known: Dependencies, models: Sequence[str]
) -> Iterator[tuple[Result, Cells]]:
    """A verdict depends on its study, on which layer is the output, and on all that its effects depend on."""
    present, rules = Present(store, known.sources), {name: of_sources(source_of_study(name)) for name in studies()}
    for model in _readable(store, models):
        cursor = connection.execute("from effects where model = ? and layer = ?", [model.name, model.output])
        columns = [column[0] for column in cursor.description]
        found: dict[tuple[str, str | None], dict[str, dict[str, dict[str, Cells]]]] = {}
        for row in (dict(zip(columns, cells, strict=True)) for cells in cursor.fetchall()):
            keys = {key: row[key] for key in ("model", "stimuli", "effect", "metric")}
            if (effect := known.results.get(Result("effect", keys).id)) and not present.changed(effect):
                by_effect = found.setdefault((SetName.parse(row["stimuli"]).battery, row["metric"]), defaultdict(dict))
                by_effect[row["effect"]].setdefault(row["stimuli"], {})[row["measure"]] = row | {"result": effect}
        for ((battery, metric), by_effect), (name, study) in product(found.items(), studies().items()):
            for place, rule in enumerate(study.properties, 1):
                paper = study.table.verdict(rule, _network(model)) if study.table else None
                for verdict, used in _verdicts(rule, by_effect):
                    cells = {"model": model.name, "battery": battery, "property": rule.name, "metric": metric} | verdict
                    inputs = {what: digest for it in used for what, digest in it["result"].inputs.items()}
                    result = Result(
                        "verdict", {key: cells[key] for key in KEYS}, inputs | of_output(model) | rules[name]
                    )
                    yield result, cells | {"place": place, "layer": model.output, "paper": paper}


def _readable(store: Store, models: Sequence[str]) -> Iterator[Model]:
    for name in models:
        with suppress(DamagedDataError):
            yield store.model(name)


def _published() -> Iterator[tuple[Result, list[Cells]]]:
    for name, study in studies().items():
        inputs = of_sources(source_of_study(name))
        for effect, rows in _brain_values(study):
            yield Result("published", {"subject": "brain", "effect": effect}, inputs), rows
        if table := study.table:
            cells = [
                {"source": table.source, "subject": network, "effect": row.name, "verdict": table.verdict(row, network)}
                for row, network in product(study.properties, table.networks)
            ]
            yield Result("published", {"source": table.source, "measure": None}, inputs), cells


def _verdicts(row: Property, by_effect: Results) -> Iterator[tuple[Cells, list[Cells]]]:
    """One verdict for each way of choosing a set for each of the property's effects, with the rows that it rests on."""
    effects = [name for name in dict.fromkeys(test.effect for test in row.tests) if name in by_effect]
    for sets in product(*(by_effect[name] for name in effects)):
        chosen = {name: by_effect[name][stimuli] for name, stimuli in zip(effects, sets, strict=True)}
        results = {
            test: chosen[test.effect][test.measure] for test in row.tests if test.measure in chosen.get(test.effect, ())
        }
        if any(test in results for test in row.criteria):
            values = {test: result["value"] for test, result in results.items()}
            deciding = results[row.deciding(values)]
            shown = {column: deciding[column] for column in ("effect", "measure", "value", "ci_low", "ci_high")}
            yield {"stimuli": " + ".join(sets), "verdict": row.verdict(values)} | shown, list(results.values())


def _network(model: Model) -> str | None:
    """What a published table calls this model, if its weights are the pretrained ones or random."""
    source, weights = model.request["source"], model.request["weights"]
    return source if weights is None else f"{source} random" if weights.startswith("random:") else None


def _brain_values(study: Study) -> Iterator[tuple[str, list[Cells]]]:
    for experiment in study.experiments:
        values = experiment.brain.by_measure if experiment.brain else {}
        about = {"source": experiment.brain and experiment.brain.source, "subject": "brain", "effect": experiment.name}
        yield experiment.name, [about | {"measure": measure, "value": value} for measure, value in values.items()]
