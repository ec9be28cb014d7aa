"""At which depths a property shows: the rule of its verdict, applied to every layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from duckdb import DuckDBPyConnection

from actstore.analysis.properties import Criterion, Measured
from actstore.analysis.registry import properties
from actstore.analysis.verdicts import OUTDATED
from actstore.report import queries

MOST_SPANS = 3


class Depth(NamedTuple):
    """`state` is the verdict's rule applied to one layer: yes, no or undetermined."""

    label: str
    state: str

    @property
    def shows(self) -> bool:
        return self.state == "yes"


def verdicts_with_depths(connection: DuckDBPyConnection, models: queries.Models, metric: str | None) -> pd.DataFrame:
    """`verdict_table` under one metric, with the column `depths`: a Depth for each layer.

    The verdicts of a study that is no longer installed have none, nor do those on the intervals of store format 1.
    """
    results = defaultdict(list)
    for row in queries.effect_curves(connection, models=models, metric=metric).itertuples():
        results[row.model, row.stimuli, row.effect, row.measure].append(row)

    def depths(verdict: Any) -> list[Depth]:
        if (
            (rule := properties().get(verdict.property)) is None
            or pd.isna(verdict.by_sign)
            or verdict.reason == OUTDATED
        ):
            return []
        by_depth: dict[tuple[int, str], dict[Criterion, Measured]] = defaultdict(dict)
        for test in rule.tests:
            for stimuli in {verdict.stimuli, *verdict.stimuli.split(" + ")}:
                for row in results[verdict.model, stimuli, test.effect, test.measure]:
                    by_depth[row.depth, row.label][test] = Measured(row.value, row.ci_low, row.ci_high)
        return [Depth(label, rule.judge(rows).verdict) for (_, label), rows in sorted(by_depth.items())]

    verdicts = queries.verdict_table(connection, models, metric)
    return verdicts.assign(depths=pd.Series([depths(row) for row in verdicts.itertuples()], dtype=object))


def in_words(depths: Sequence[Depth]) -> str:
    """Such as '14/37: conv4_1 to pool4, fc6 to fc8'. Of many stretches, the longest are named."""
    stretches = [list(stretch) for shows, stretch in groupby(depths, lambda depth: depth.shows) if shows]
    longest = sorted(stretches, key=len)[-MOST_SPANS:]
    names = [" to ".join(dict.fromkeys([it[0].label, it[-1].label])) for it in stretches if it in longest]
    count = f"{sum(map(len, stretches))}/{len(depths)}"
    return f"{count}: {', '.join(names)}{' and others' * (len(stretches) > MOST_SPANS)}" if stretches else count
