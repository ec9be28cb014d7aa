"""One `run`: check the sets and the models, then extract and analyse each model, keeping all or only matrices."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from duckdb import DuckDBPyConnection

from actstore.analysis.job import needs_activations, renew, write_effects
from actstore.analysis.matching import choose
from actstore.analysis.registry import effect_of_set, effects, find_study
from actstore.analysis.table import Table
from actstore.console import progress, say
from actstore.engine import Engine
from actstore.errors import ActstoreError, listing, unknown
from actstore.extract.job import Job, describe_model
from actstore.extract.pictures import pictures
from actstore.models.naming import resolve
from actstore.models.request import ModelOptions, Request
from actstore.query.gram import MOST_IMAGES, keep_gram_matrices
from actstore.query.metrics import Metric
from actstore.report.depths import verdicts_with_depths
from actstore.set_lookup import Names, as_list, open_sets
from actstore.stimuli.builtin import battery
from actstore.stimuli.sets import StimulusSet
from actstore.store.activations import Activations
from actstore.store.gram import has_whole
from actstore.store.pictures import write_pictures
from actstore.store.records import Model
from actstore.store.removal import remove_arrays
from actstore.store.root import Store
from actstore.store.sources import record_of
from actstore.store.staleness import Source

# These share one read of the activations.
METRICS = ("euclidean", "cosine", "correlation")
KEEP = ("all", "matrices")


class Outcome(NamedTuple):
    """The run's rows of `verdicts` under its first metric, with `brain` and `depths`, and the report's path."""

    verdicts: pd.DataFrame
    report: Path


def checked_sets(store: Store, stimuli: Names, study: str | None, *, quick: bool, seed: int) -> list[StimulusSet]:
    """The sets to run, once each one's table is known to fit the effect after which it is named."""
    if as_list(stimuli) and (quick or seed):
        raise ActstoreError(
            "--quick and --seed are for the whole built-in battery. With --stimuli, write builtin:EFFECT:quick:seed=N."
        )
    if study is not None:
        if as_list(stimuli):
            raise ActstoreError("--study runs a study's own sets. Give either --study or --stimuli.")
        find_study(study)
    sets = open_sets(store, as_list(stimuli) or battery(study, quick=quick, seed=seed), None)
    for found in sets:
        if (effect := effect_of_set(found.name)) is None:
            raise ActstoreError(
                f"{found.name} is not named after an effect ({listing(effects(), 2)}). Rename its folder, or use "
                "`actstore extract` and then `actstore analyze` with --effect or --contrast."
            )
        effect.statistic(Table(found.name, effect.name, found.rows))
    return sets


def requests_of(store: Store, models: Any, options: Mapping[str, Any]) -> dict[str, Request]:
    """By name. `models` is one, a list, or a dict by alias; `weights` and `step` may be lists, for checkpoints."""
    named = list(models.items()) if isinstance(models, dict) else [(options.get("alias"), it) for it in _listed(models)]
    weights, steps = _listed(options.get("weights")), _listed(options.get("step"))
    asked = [(alias, model, file) for alias, model in named for file in weights or [None]]
    if not asked:
        raise ActstoreError("Name at least one model.")
    if steps and len(steps) != len(asked):
        raise ActstoreError(f"Give one --step for each of the {len(asked)} models or checkpoints, in their order.")
    requests: dict[str, Request] = {}
    for (alias, model, file), step in zip(asked, steps or [None] * len(asked), strict=True):
        own: ModelOptions = {**options, "alias": alias, "weights": file, "step": step}  # type: ignore[typeddict-item]
        name, request = resolve(store, model, own)
        if name in requests:
            raise ActstoreError(
                f"Two of these would be called {name}. Run them one by one with --as, or in Python pass a dict."
            )
        requests[name] = request
    return requests


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | range) else [value]


@dataclass(frozen=True)
class Run:
    store: Store
    engine: Engine
    sets: Sequence[StimulusSet]
    patterns: Sequence[str]
    metrics: Mapping[str, Metric]
    keep: str
    device: str

    def __post_init__(self) -> None:
        if self.keep not in KEEP:
            raise unknown("choice of what to keep", self.keep, KEEP)
        if self.keep == "matrices" and (large := [it.name for it in self.sets if len(it.stimuli) > MOST_IMAGES]):
            raise ActstoreError(f"--keep matrices takes sets of up to {MOST_IMAGES:,} images, and {large[0]} has more.")

    def all(self, requests: Mapping[str, Request]) -> None:
        """Every model is loaded and checked first, so that a slip in the last does not show after hours."""
        models = [describe_model(self.store, name, request) for name, request in requests.items()]
        for model in models:
            self._layers(model)
        for model in models:
            temporary = self.keep == "matrices"
            job = Job(self.store, model.name, requests[model.name], self.engine, self.device, None, temporary=temporary)
            if temporary:
                sources = [source for stimuli in self.sets for source in self._in_passing(job, model, stimuli)]
            else:
                job.run(self.sets, self._patterns(model), dry_run=False)
                with progress("Analysing", sum(len(it.stimuli) for it in self.sets)) as advance:
                    sources = self._analyse(model, self.sets, advance)
            renew(self.store, sources)

    def _patterns(self, model: Model) -> list[str]:
        return [*(self.patterns or ["default"]), model.require_output()]

    def _layers(self, model: Model) -> list[str]:
        return model.select(self._patterns(model))

    def _analyse(
        self, model: Model, sets: Sequence[StimulusSet], advance: Callable[[float], None] = lambda _: None
    ) -> list[Source]:
        chosen = choose(self.store, [model.name], [stimuli.name for stimuli in sets], [])
        return write_effects(self.store, chosen, self.metrics, self._layers(model), self.engine, advance)[1]

    def _in_passing(self, job: Job, model: Model, stimuli: StimulusSet) -> list[Source]:
        """One set's activations are on disk only until its results, Gram matrices and pictures are."""
        if self._matrices_serve(model, stimuli):
            return self._analyse(model, [stimuli])
        job.run([stimuli], self._patterns(model), dry_run=False)
        found = Activations.open(self.store, model.name, stimuli.name)
        if not found.extraction.temporary:
            say(f"The activations of {found} were in the store before, and are kept.")
            return self._analyse(model, [stimuli])
        keep_gram_matrices(found, self.engine)  # first, so that the effects on distances need no read of their own
        sources = self._analyse(model, [stimuli])
        write_pictures(found, pictures(found, found.files))
        remove_arrays(found)
        return sources

    def _matrices_serve(self, model: Model, stimuli: StimulusSet) -> bool:
        """Whether an earlier run has kept all that this one needs of the set."""
        if not self.store.extraction(model.name, stimuli.name).matrices_only:
            return False
        found, layers = Activations.of(self.store, model.name, stimuli.name), self._layers(model)
        effect = effect_of_set(stimuli.name)
        return (
            effect is not None
            and (found.model.signature, found.model.request) == (model.signature, model.request)
            and found.stimuli.fingerprint == record_of(stimuli).fingerprint
            and found.extraction.state(found.stimuli) == "whole"
            and all(has_whole(found, layer) for layer in layers)
            and not needs_activations(found, effect, self.metrics, layers)
        )


def verdicts_of(
    connection: DuckDBPyConnection, models: Sequence[str], sets: Sequence[str], metric: str
) -> pd.DataFrame:
    verdicts = verdicts_with_depths(connection, models, metric)
    ours = [not set(sets).isdisjoint(stimuli.split(" + ")) for stimuli in verdicts["stimuli"]]
    return verdicts.loc[ours].reset_index(drop=True)
