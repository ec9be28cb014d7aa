"""The current rows of `effects` at each model's output layer, from which verdicts and rankings are derived."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from actstore.analysis.properties import Criterion, Measured
from actstore.errors import DamagedDataError
from actstore.stimuli.set_name import SetName
from actstore.store.records import Model
from actstore.store.root import Store
from actstore.store.staleness import Present, Result, Source
from actstore.store.tables import fetch_dicts
from actstore.store.update import Dependencies

# The routines that all effects share, such as their intervals. Raise the version when a change alters their numbers.
# Effects from store format 1 lack this input. Their values stand, and their intervals are of another kind.
METHODS = Source("methods", "intervals", "", "1")

QUERY = """
    select e.*, groups, leave_one_out from effects as e left join effect_groups as g
        on (e.model, e.stimuli, e.effect, e.measure, e.layer) = (g.model, g.stimuli, g.effect, g.measure, g.layer)
        and e.metric is not distinct from g.metric
    where e.model = ? and e.layer = ? order by e.stimuli, e.effect, e.metric, e.measure
"""


@dataclass(frozen=True)
class OutputRow:
    model: Model
    cells: dict[str, Any]
    result: Result

    @property
    def battery(self) -> str:
        return SetName.parse(self.cells["stimuli"]).battery

    @property
    def is_outdated(self) -> bool:
        return METHODS.input not in self.result.inputs

    @property
    def measured(self) -> Measured:
        columns = ["value"] if self.is_outdated else Measured._fields
        return Measured(*(math.nan if self.cells[name] is None else self.cells[name] for name in columns))

    @property
    def leave_one_out(self) -> dict[str, float]:
        return dict(zip(self.cells["groups"] or (), self.cells["leave_one_out"] or (), strict=True))

    def measures(self, test: Criterion) -> bool:
        return (self.cells["effect"], self.cells["measure"]) == (test.effect, test.measure)


def output_rows(
    store: Store, connection: Connection, known: Dependencies, models: Sequence[str]
) -> Iterator[OutputRow]:
    present = Present(store, known.sources)
    for model in _readable(store, models):
        for cells in fetch_dicts(connection.execute(QUERY, [model.name, model.output])):
            keys = {key: cells[key] for key in ("model", "stimuli", "effect", "metric")}
            if (result := known.results.get(Result("effect", keys).id)) and not present.changed(result):
                yield OutputRow(model, cells, result)


def _readable(store: Store, models: Sequence[str]) -> Iterator[Model]:
    for name in models:
        with suppress(DamagedDataError):
            yield store.model(name)
