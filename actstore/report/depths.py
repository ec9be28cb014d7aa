"""At which depths a property shows: the rule of its verdict, applied to every layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from duckdb import DuckDBPyConnection

from actstore.analysis.properties import Criterion, Property
from actstore.analysis.registry import properties
from actstore.report import queries

# A set that is balanced in its pixels gives 0 at the input, but for rounding.
ROUNDING = 1e-9
MOST_SPANS = 3


class Depth(NamedTuple):
    """`state` is clear (the whole 95% interval meets the rule), shown (the value does), absent or undefined."""

    label: str
    state: str

    @property
    def shows(self) -> bool:
        return self.state in ("clear", "shown")


def verdicts_with_depths(connection: DuckDBPyConnection, models: queries.Models, metric: str | None) -> pd.DataFrame:
    """`verdict_table` under one metric, with the column `depths`: a Depth for each layer.

    The verdicts of a study that is no longer installed have none, since its rules are unknown.
    """
    results = defaultdict(list)
    for row in queries.effect_curves(connection, models=models, metric=metric).itertuples():
        results[row.model, row.stimuli, row.effect, row.measure].append(row)

    def depths(verdict: Any) -> list[Depth]:
        if (rule := properties().get(verdict.property)) is None:
            return []
        by_depth: dict[tuple[int, str], dict[Criterion, Any]] = defaultdict(dict)
        for test in rule.tests:
            for stimuli in {verdict.stimuli, *verdict.stimuli.split(" + ")}:
                for row in results[verdict.model, stimuli, test.effect, test.measure]:
                    by_depth[row.depth, row.label][test] = row
        return [Depth(label, _state(rule, rows)) for (_, label), rows in sorted(by_depth.items())]

    verdicts = queries.verdict_table(connection, models, metric)
    return verdicts.assign(depths=pd.Series([depths(row) for row in verdicts.itertuples()], dtype=object))


def _state(rule: Property, rows: Mapping[Criterion, Any]) -> str:
    def verdict(column: str) -> str:
        return rule.verdict({test: _cell(row, "value" if test == rule.given else column) for test, row in rows.items()})

    if (by_value := verdict("value")) != "yes":
        return "absent" if by_value == "no" else "undefined"
    return "clear" if verdict("ci_low") == verdict("ci_high") == "yes" else "shown"


def _cell(row: Any, column: str) -> float:
    """Without rounding error, except at the output, where the strip must agree with the stored verdict."""
    value = getattr(row, column)
    return 0.0 if abs(value) <= ROUNDING and not row.is_output else value


def in_words(depths: Sequence[Depth]) -> str:
    """Such as '14/37: conv4_1 to pool4, fc6 to fc8'. Of many stretches, the longest are named."""
    stretches = [list(stretch) for shows, stretch in groupby(depths, lambda depth: depth.shows) if shows]
    longest = sorted(stretches, key=len)[-MOST_SPANS:]
    names = [" to ".join(dict.fromkeys([it[0].label, it[-1].label])) for it in stretches if it in longest]
    count = f"{sum(map(len, stretches))}/{len(depths)}"
    return f"{count}: {', '.join(names)}{' and others' * (len(stretches) > MOST_SPANS)}" if stretches else count
