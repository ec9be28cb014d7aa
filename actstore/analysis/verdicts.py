"""The tables `verdicts` and `published`: which properties a model shows at its output layer, and what papers found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from actstore.analysis.outputs import OutputRow, output_rows
from actstore.analysis.properties import Property
from actstore.analysis.registry import experiments, properties, source_of_study, studies
from actstore.analysis.study import Study
from actstore.store.records import Model
from actstore.store.results import Snapshot
from actstore.store.root import Store
from actstore.store.staleness import Result, of_output, of_sources
from actstore.store.update import Dependencies, Update

Cells = dict[str, Any]
KEYS = ("model", "battery", "property", "metric", "stimuli")
SHOWN = ("value", "ci_low", "ci_high", "n", "p", "p_corrected")
OUTDATED = "its intervals are from an earlier release: run `actstore analyze`"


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
    rules = {name: of_sources(source_of_study(name)) for name in studies()}
    batteries: dict[tuple[str, str], list[OutputRow]] = defaultdict(list)
    for row in output_rows(store, connection, known, models):
        batteries[row.model.name, row.battery].append(row)
    for ((_, battery), rows), (name, study) in product(batteries.items(), studies().items()):
        model = rows[0].model
        for place, rule in enumerate(study.properties, 1):
            paper = study.table.verdict(rule, _network(model)) if study.table else None
            for verdict, used in _verdicts(rule, rows):
                cells = {"model": model.name, "battery": battery, "property": rule.name} | verdict
                inputs = {what: digest for it in used for what, digest in it.result.inputs.items()}
                result = Result("verdict", {key: cells[key] for key in KEYS}, inputs | of_output(model) | rules[name])
                yield result, cells | {"place": place, "layer": model.output, "paper": paper}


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


def _verdicts(rule: Property, rows: Sequence[OutputRow]) -> Iterator[tuple[Cells, list[OutputRow]]]:
    """One verdict for each metric, and each way of choosing a set for each of the effects; and the rows under it."""
    effects = dict.fromkeys(test.effect for test in rule.tests)
    rows = [row for row in rows if row.cells["effect"] in effects]
    metrics = dict.fromkeys(row.cells["metric"] for row in rows if any(map(row.measures, rule.criteria)))
    for metric in metrics or [None] * bool(rows):  # with none, its effect was analysed and lacks the measure
        own = [row for row in rows if not metrics or row.cells["metric"] in (metric, None)]
        choices = [dict.fromkeys(it.cells["stimuli"] for it in own if it.cells["effect"] == name) for name in effects]
        for sets in product(*(choice or [""] for choice in choices)):
            chosen = dict(zip(effects, sets, strict=True))
            used = [row for row in own if chosen[row.cells["effect"]] == row.cells["stimuli"]]
            yield {"metric": metric, "stimuli": " + ".join(filter(None, sets))} | _judged(rule, used), used


def _judged(rule: Property, rows: Sequence[OutputRow]) -> Cells:
    found = {test: row for test in rule.tests for row in rows if row.measures(test)}
    verdict, reason, by_sign = rule.judge({test: row.measured for test, row in found.items()})
    if any(row.is_outdated for row in found.values()):
        verdict, reason = "undetermined", OUTDATED
    first = rule.criteria[0]
    shown = {column: found[first].cells[column] for column in SHOWN} if first in found else {}
    named = {"effect": first.effect, "measure": first.measure}
    return {"verdict": verdict, "reason": reason or None, "by_sign": by_sign} | named | shown


def _network(model: Model) -> str | None:
    """What a published table calls this model, if its weights are the pretrained ones or random."""
    source, weights = model.request["source"], model.request["weights"]
    return source if weights is None else f"{source} random" if weights.startswith("random:") else None


def _brain_values(study: Study) -> Iterator[tuple[str, list[Cells]]]:
    for experiment in study.experiments:
        values = experiment.brain.by_measure if experiment.brain else {}
        about = {"source": experiment.brain and experiment.brain.source, "subject": "brain", "effect": experiment.name}
        yield experiment.name, [about | {"measure": measure, "value": value} for measure, value in values.items()]
