"""One `analyze`: compute the effects that are not yet in the results, and publish them set by set."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from actstore.analysis.effect import Effect, Measures, OnDistances, OnUnits
from actstore.analysis.table import Table
from actstore.analysis.verdicts import write_verdicts
from actstore.console import counted, progress, say
from actstore.engine import Engine
from actstore.identity import fingerprint
from actstore.query.metrics import Metric
from actstore.query.spare import spare_or_new_distances
from actstore.query.units import Units
from actstore.store.activations import Activations
from actstore.store.results import Update, connect, now, publish


@dataclass
class Question:
    """One effect under one metric (None for an effect on units), for one model and set."""

    effect: str
    metric: str | None
    design: OnDistances | OnUnits
    fingerprint: str
    # Layers whose results are current; those that are to be computed; and, by layer, what they give.
    done: list[str] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    answers: dict[str, Measures] = field(default_factory=dict)


def analyze(
    chosen: Sequence[tuple[Activations, Sequence[Effect]]],
    metrics: Mapping[str, Metric],
    patterns: Sequence[str] | None,
    engine: Engine,
    *,
    force: bool,
) -> int:
    """Returns the number of rows written to `effects`. Every table is checked before anything is computed."""
    jobs = [(found, found.select(patterns), _questions(found, effects, metrics)) for found, effects in chosen]
    written = 0
    with progress("Analysing", sum(len(found.files) for found, _, _ in jobs)) as advance:
        for found, layers, questions in jobs:
            with found.store.lock("analyze", found.model.name, found.stimuli.name, waiting=f"analysing {found}"):
                started = now()
                if due := _due(found, layers, questions, force=force):
                    _answer(found, due, metrics, engine, force=force)
                    with publish(found.store) as update:
                        found.check_current()
                        written += sum(_write(update, found, question, started) for question in due)
                        write_verdicts(update, found.model)
            advance(len(found.files))
    for model in {found.model.name: found.model for found, _ in chosen if not found.model.output}.values():
        say(model.why_no_output)
    say(f"Wrote {counted(written, 'row')} to the table effects." if written else "The results are up to date.")
    return written


def _questions(found: Activations, effects: Sequence[Effect], metrics: Mapping[str, Metric]) -> list[Question]:
    questions = []
    for effect in effects:
        for design in effect.statistic(Table(found.stimuli.name, effect.name, found.stimuli.rows)):
            versions: Mapping[str | None, str] = {None: ""}
            if isinstance(design, OnDistances):
                versions = {name: metric.version for name, metric in metrics.items()}
            for metric, version in versions.items():
                inputs = fingerprint(found.fingerprint, effect.name, effect.version, metric, version)
                questions.append(Question(effect.name, metric, design, inputs))
    return questions


def _due(found: Activations, layers: Sequence[str], questions: Sequence[Question], *, force: bool) -> list[Question]:
    with connect(found.store) as connection:
        runs = "select fingerprint, details from runs where command = 'analyze' and model = ? and stimuli = ?"
        details = dict(connection.execute(runs, [found.model.name, found.stimuli.name]).fetchall())
    for question in questions:
        question.done = json.loads(details.get(question.fingerprint, "{}")).get("layers", [])
        question.layers = [layer for layer in layers if force or layer not in question.done]
    return [question for question in questions if question.layers]


def _answer(
    found: Activations, questions: Sequence[Question], metrics: Mapping[str, Metric], engine: Engine, *, force: bool
) -> None:
    """All the effects and metrics that take distances share one read."""
    layers = found.model.in_order({layer for question in questions for layer in question.layers})
    on_distances = {q.effect: q.design for q in questions if isinstance(q.design, OnDistances)}
    pairs = [pair for design in on_distances.values() for pair in design.pairs]
    ends = dict(zip(on_distances, np.cumsum([len(design.pairs) for design in on_distances.values()]), strict=True))
    used = {question.metric: metrics[question.metric] for question in questions if question.metric}
    distances = spare_or_new_distances(found, layers, pairs, used, engine, force=force) if pairs else {}
    for question in questions:
        design = question.design
        if isinstance(design, OnUnits):
            question.answers = design.measure(Units(found, question.layers, engine))
        elif question.metric:
            own = slice(ends[question.effect] - len(design.pairs), ends[question.effect])
            question.answers = {name: design.measure(distances[question.metric, name][own]) for name in question.layers}


def _write(update: Update, found: Activations, question: Question, started: datetime) -> int:
    keys = {
        "model": found.model.name,
        "stimuli": found.stimuli.name,
        "effect": question.effect,
        "metric": question.metric,
    }
    rows, items = [], []
    for layer, measures in question.answers.items():
        for measure, estimate in measures.items():
            where = keys | {"measure": measure, "layer": layer, "depth": found.model.layer(layer).depth}
            rows.append(where | {name: getattr(estimate, name) for name in ("value", "sem", "ci_low", "ci_high", "n")})
            items += [where | {"item": item, "value": value} for item, value in estimate.items.items()]
    # With nothing current, rows at other layers come from an earlier definition and go too.
    replaced = keys | {"layer": question.layers} if question.done else keys
    update.replace("effects", rows, **replaced)
    update.replace("effect_items", items, **replaced)
    update.delete("runs", command="analyze", **keys)
    covered = found.model.in_order({*question.done, *question.layers})
    update.log_run("analyze", started, {"layers": covered}, fingerprint=question.fingerprint, **keys)
    return len(rows)
