"""One `analyze`: compute the effects that are not yet in the results, and publish them set by set."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from actstore.analysis.corrections import holm
from actstore.analysis.designs import own_effect
from actstore.analysis.effect import Effect, Measures, OnDistances, OnUnits
from actstore.analysis.matching import NothingToAnalyseError, choose
from actstore.analysis.outputs import METHODS
from actstore.analysis.ranking import rankings_are_current, write_rankings
from actstore.analysis.registry import find_effect, source_of_effect
from actstore.analysis.table import Table
from actstore.analysis.verdicts import verdicts_are_current, write_verdicts
from actstore.console import counted, progress, say
from actstore.engine import Engine
from actstore.errors import ActstoreError, listing
from actstore.identity import fingerprint
from actstore.query.gram import distances_of_pairs
from actstore.query.metrics import Metric
from actstore.query.units import Units
from actstore.store import catalogue
from actstore.store.activations import Activations
from actstore.store.layout import version_of_results
from actstore.store.results import as_stored, now, publish
from actstore.store.root import Store
from actstore.store.staleness import Present, Result, Source, of_model, of_set, of_sources
from actstore.store.tables import having_keys
from actstore.store.update import Update

COLUMNS = ("value", "sem", "ci_low", "ci_high", "n", "p")


@dataclass
class Question:
    """One effect under one metric (None for an effect on units), for one model and set."""

    effect: str
    metric: str | None
    design: OnDistances | OnUnits
    table: Table
    sources: list[Source]
    # Layers whose results are current; those that are to be computed; and, by layer, what they give.
    done: list[str] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    answers: dict[str, Measures] = field(default_factory=dict)

    def keys(self, found: Activations) -> dict[str, str | None]:
        return {"model": found.model.name, "stimuli": found.stimuli.name, "effect": self.effect, "metric": self.metric}


def analyze(
    store: Store,
    models: Sequence[str],
    sets: Sequence[str],
    effects: Sequence[str],
    contrasts: Sequence[str],
    metrics: Mapping[str, Metric],
    patterns: Sequence[str] | None,
    engine: Engine,
    *,
    by: str | None = None,
    force: bool = False,
) -> int:
    """Returns the number of rows written to `effects`. Every table is checked before anything is computed."""
    if by and effects and not contrasts:
        raise ActstoreError("--by splits a --contrast, or on its own the pairs' distances. Leave out --effect.")
    own = [own_effect(contrast, by) for contrast in contrasts] or ([own_effect(None, by)] if by else [])
    try:
        chosen = choose(store, models, sets, [*map(find_effect, effects), *own])
    except NothingToAnalyseError:
        if renew(store):  # the activations have been removed, and their effects are still there
            return 0
        raise
    with progress("Analysing", sum(len(found.files) for found, _ in chosen)) as advance:
        written, sources = write_effects(store, chosen, metrics, patterns, engine, advance, force=force)
    renew(store, sources)
    for model in {found.model.name: found.model for found, _ in chosen if not found.model.output}.values():
        say(model.why_no_output)
    say(f"Wrote {counted(written, 'row')} to the table effects." if written else "The results are up to date.")
    return written


def write_effects(
    store: Store,
    chosen: Sequence[tuple[Activations, Sequence[Effect]]],
    metrics: Mapping[str, Metric],
    patterns: Sequence[str] | None,
    engine: Engine,
    advance: Callable[[float], None] = lambda _: None,
    *,
    force: bool = False,
) -> tuple[int, list[Source]]:
    """Returns the number of rows, and the definitions that were used. Follow it with `renew`."""
    # A plug-in's digest is taken before it runs, since it may change the values that it names.
    sources = {effect.name: source_of_effect(effect) for _, them in chosen for effect in them}
    jobs = [(found, found.select(patterns), _questions(found, them, metrics, sources)) for found, them in chosen]
    written, done = 0, _Done(store)
    for found, layers, questions in jobs:
        catalogue.take_edited_table(store, found.stimuli)
        with store.lock("analyze", found.model.name, found.stimuli.name, waiting=f"analysing {found}"):
            started = now()
            if due := _possible(found, done.due(found, layers, questions, force=force), metrics):
                _answer(found, due, metrics, engine, force=force)
                with done.publishing() as update:
                    written += sum(_write(update, found, question, started) for question in due)
                    write_verdicts(update, [found.model.name])
        advance(len(found.files))
    return written, [source for _, _, questions in jobs for question in questions for source in question.sources]


def needs_activations(found: Activations, effect: Effect, metrics: Mapping[str, Metric], layers: Sequence[str]) -> bool:
    """Whether any of the effect's results is still to be computed that Gram matrices cannot give."""
    questions = _questions(found, [effect], metrics, {effect.name: source_of_effect(effect)})
    return not all(_is_served(it, metrics) for it in _Done(found.store).due(found, layers, questions, force=False))


def renew(store: Store, sources: Sequence[Source] = ()) -> bool:
    """What needs no activations: rankings, verdicts under a new rule or output, and definitions whose files moved.

    Returns whether there was any of that to do.
    """
    with as_stored(store) as stored:
        known = stored.dependencies.sources
        moved = [source for source in sources if known.get(source.input, source) != source]
        if not moved and verdicts_are_current(store, stored) and rankings_are_current(store, stored):
            return False
    with publish(store) as update:
        update.use(*moved)
        write_verdicts(update, store.model_names())
        write_rankings(update)
    return True


def _questions(
    found: Activations, effects: Sequence[Effect], metrics: Mapping[str, Metric], sources: Mapping[str, Source]
) -> list[Question]:
    questions = []
    for effect in effects:
        table, shared = Table(found.stimuli.name, effect.name, found.stimuli.rows), [METHODS, sources[effect.name]]
        for design in effect.statistic(table):
            if isinstance(design, OnUnits):
                questions.append(Question(effect.name, None, design, table, shared))
            else:
                for name, metric in metrics.items():
                    questions.append(Question(effect.name, name, design, table, [*shared, metric.source(name)]))
    return questions


class _Done:
    """What is in the results. It is read once, and again only when another job has published."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._version: object = "unread"
        self._layers: dict[tuple[str | None, ...], list[str]] = {}
        self._results: dict[tuple[str, str], Result] = {}

    def due(
        self, found: Activations, layers: Sequence[str], asked: Sequence[Question], *, force: bool
    ) -> list[Question]:
        if (version := version_of_results(self._store)) != self._version:
            with as_stored(self._store) as stored:
                # Not from `effects`, since a statistic may have no rows for a layer that it was asked about.
                query = "select model, stimuli, effect, metric, details from runs where command = 'analyze'"
                runs = stored.connection.execute(query).fetchall()
                self._layers = {row[:-1]: json.loads(row[-1])["layers"] for row in runs}
            self._version, self._results = version, stored.dependencies.results
        present = Present(self._store, {source.input: source for question in asked for source in question.sources})
        for question in asked:
            earlier = self._results.get(Result("effect", keys := question.keys(found)).id)
            if earlier and METHODS.input in earlier.inputs and not present.changed(earlier):
                question.done = self._layers.get(tuple(keys.values()), [])
            question.layers = [layer for layer in layers if force or layer not in question.done]
        return [question for question in asked if question.layers]

    @contextmanager
    def publishing(self) -> Iterator[Update]:
        with publish(self._store) as update:
            if version_of_results(self._store) == self._version:
                update.afterwards.append(self._follow)
                self._results = update.known.results  # without those that this write withdraws
            yield update

    def _follow(self) -> None:
        self._version = version_of_results(self._store)


def _possible(found: Activations, questions: list[Question], metrics: Mapping[str, Metric]) -> list[Question]:
    if not found.extraction.matrices_only:
        return questions
    if rest := [f"{it.effect} ({it.metric or 'on units'})" for it in questions if not _is_served(it, metrics)]:
        say(f"Left out: {listing(rest)}, which the Gram matrices of {found} cannot give. Run `{found.command()}`.")
    return [question for question in questions if _is_served(question, metrics)]


def _is_served(question: Question, metrics: Mapping[str, Metric]) -> bool:
    """Whether Gram matrices are enough for it."""
    return bool(question.metric and metrics[question.metric].follows_from_gram)


def _answer(
    found: Activations, questions: Sequence[Question], metrics: Mapping[str, Metric], engine: Engine, *, force: bool
) -> None:
    """All the effects and metrics that take distances share one read."""
    layers = found.model.in_order({layer for question in questions for layer in question.layers})
    on_distances = {q.effect: q.design for q in questions if isinstance(q.design, OnDistances)}
    pairs = [pair for design in on_distances.values() for pair in design.pairs]
    ends = dict(zip(on_distances, np.cumsum([len(design.pairs) for design in on_distances.values()]), strict=True))
    used = {question.metric: metrics[question.metric] for question in questions if question.metric}
    distances = distances_of_pairs(found, layers, pairs, used, engine, force=force) if pairs else {}
    for question in questions:
        design = question.design
        if isinstance(design, OnUnits):
            question.answers = design.measure(Units(found, question.layers, engine))
        elif question.metric:
            own = slice(ends[question.effect] - len(design.pairs), ends[question.effect])
            question.answers = {name: design.measure(distances[question.metric, name][own]) for name in question.layers}


def _write(update: Update, found: Activations, question: Question, started: datetime) -> int:
    keys = question.keys(found)
    rows, items, groups = [], [], []
    for layer, measures in question.answers.items():
        for measure, estimate in measures.items():
            where: dict[str, object] = {**keys, "measure": measure, "layer": layer}
            if without := estimate.leave_one_out:
                groups.append(where | {"groups": list(without), "leave_one_out": list(without.values())})
            where["depth"] = found.model.layer(layer).depth
            rows.append(where | {name: getattr(estimate, name) for name in COLUMNS})
            items += [where | {"item": item, "value": value} for item, value in estimate.items.items()]
    inputs = of_model(found.model) | of_set(found.stimuli, question.table.used) | of_sources(*question.sources)
    result = Result("effect", keys, inputs)
    update.use(*question.sources)
    # With nothing done, rows at other layers are from other methods, and go too.
    part = {"layer": question.layers} if question.done else {}
    update.put([result], {"effects": rows, "effect_items": items, "effect_groups": groups}, **part)
    _correct_for_layers(update, keys)
    update.delete("runs", command="analyze", **keys)
    covered = found.model.in_order({*question.done, *question.layers})
    update.log_run("analyze", started, {"layers": covered}, fingerprint=fingerprint(result.row), **keys)
    return len(rows)


def _correct_for_layers(update: Update, keys: Mapping[str, str | None]) -> None:
    """Over all the layers that each measure now has, whenever they were analysed."""
    ours = having_keys("effects", [keys])
    tests = update.connection.execute(f"select measure, layer, p from effects where {ours}").df()
    tests["corrected"] = tests.groupby("measure")["p"].transform(lambda p: holm(p.to_numpy(float)))
    update.connection.register("tests", tests)
    same_row = "effects.measure = tests.measure::varchar and effects.layer = tests.layer::varchar"
    update.connection.execute(f"update effects set p_corrected = corrected from tests where {same_row} and {ours}")
    update.connection.unregister("tests")
