"""The two ends of `run`: the checks before anything is extracted, and the verdicts afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from duckdb import DuckDBPyConnection

from actstore.analysis.registry import effect_of_set, effects, find_study
from actstore.analysis.table import Table
from actstore.errors import ActstoreError, listing
from actstore.report.depths import verdicts_with_depths
from actstore.set_lookup import Names, as_list, open_sets
from actstore.stimuli.builtin import battery
from actstore.store.root import Store

# These share one read of the activations.
METRICS = ("euclidean", "cosine", "correlation")


class Outcome(NamedTuple):
    """The run's rows of `verdicts` under its first metric, with `brain` and `depths`, and the report's path."""

    verdicts: pd.DataFrame
    report: Path


def checked_sources(store: Store, stimuli: Names, study: str | None, *, quick: bool, seed: int) -> list[str]:
    """The sets to run, once each one's table is known to fit the effect after which it is named."""
    if as_list(stimuli) and (quick or seed):
        raise ActstoreError(
            "--quick and --seed are for the whole built-in battery. With --stimuli, write builtin:EFFECT:quick:seed=N."
        )
    if study is not None:
        if as_list(stimuli):
            raise ActstoreError("--study runs a study's own sets. Give either --study or --stimuli.")
        find_study(study)
    sources = as_list(stimuli) or battery(study, quick=quick, seed=seed)
    for found in open_sets(store, sources, None):
        if (effect := effect_of_set(found.name)) is None:
            raise ActstoreError(
                f"{found.name} is not named after an effect ({listing(effects(), 2)}). Rename its folder, or use "
                "`actstore extract` and then `actstore analyze` with --effect or --contrast."
            )
        effect.statistic(Table(found.name, effect.name, found.rows))
    return sources


def verdicts_of(connection: DuckDBPyConnection, model: str, sets: Sequence[str], metric: str) -> pd.DataFrame:
    verdicts = verdicts_with_depths(connection, [model], metric)
    ours = [not set(sets).isdisjoint(stimuli.split(" + ")) for stimuli in verdicts["stimuli"]]
    return verdicts.loc[ours].reset_index(drop=True)
