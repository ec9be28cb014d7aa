"""The tables `verdicts` and `published`: which properties a model shows at its output layer, and what papers found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from actstore.analysis.properties import Property
from actstore.analysis.registry import experiments, properties, studies
from actstore.analysis.study import Study
from actstore.stimuli.set_name import SetName
from actstore.store.records import Model
from actstore.store.results import Update

Result = dict[str, Any]
# Rows of `effects` by effect, set and measure.
Results = Mapping[str, Mapping[str, Mapping[str, Result]]]


def write_verdicts(update: Update, model: Model) -> None:
    """Derive the model's verdicts afresh from its rows in `effects`. Those of a study that is not installed stay."""
    cursor = update.connection.execute("from effects where model = ? and layer = ?", [model.name, model.output])
    columns = [column[0] for column in cursor.description]
    found: dict[tuple[str, str | None], dict[str, dict[str, dict[str, Result]]]] = {}
    for row in (dict(zip(columns, cells, strict=True)) for cells in cursor.fetchall()):
        by_effect = found.setdefault((SetName.parse(row["stimuli"]).battery, row["metric"]), defaultdict(dict))
        by_effect[row["effect"]].setdefault(row["stimuli"], {})[row["measure"]] = row
    rows = [
        {"model": model.name, "battery": battery, "property": row.name, "place": place, "metric": metric}
        | {"layer": model.output, "paper": study.table.verdict(row, _network(model)) if study.table else None}
        | verdict
        for (battery, metric), by_effect in found.items()
        for study in studies().values()
        for place, row in enumerate(study.properties, 1)
        for verdict in _verdicts(row, by_effect)
    ]
    # A study may have renamed a property, or the effect on which one rests.
    update.delete("verdicts", model=model.name, effect=list(experiments()))
    update.replace("verdicts", rows, model=model.name, property=list(properties()))
    update.delete("published", subject="brain", effect=list(experiments()))
    for study in studies().values():
        update.insert("published", list(_brain_values(study)))
        if table := study.table:
            cells = [
                {"source": table.source, "subject": network, "effect": row.name, "verdict": table.verdict(row, network)}
                for row, network in product(study.properties, table.networks)
            ]
            update.replace("published", cells, source=table.source, measure=None)


def _verdicts(row: Property, by_effect: Results) -> Iterator[Result]:
    """One verdict for each way of choosing a set for each of the property's effects."""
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
            yield {"stimuli": " + ".join(sets), "verdict": row.verdict(values)} | shown


def _network(model: Model) -> str | None:
    """What a published table calls this model, if its weights are the pretrained ones or random."""
    source, weights = model.request["source"], model.request["weights"]
    return source if weights is None else f"{source} random" if weights.startswith("random:") else None


def _brain_values(study: Study) -> Iterator[Result]:
    for experiment in study.experiments:
        if brain := experiment.brain:
            about = {"source": brain.source, "subject": "brain", "effect": experiment.name}
            yield from (about | {"measure": measure, "value": value} for measure, value in brain.by_measure.items())
