"""At which depths a property shows: the rule of its verdict, applied to every layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from duckdb import DuckDBPyConnection

from actstore.analysis.verdicts import PROPERTIES, Criterion
from actstore.report import queries

CRITERIA = {row.name: row.criteria for row in PROPERTIES}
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
    """`verdict_table` under one metric, with the column `depths`: a Depth for each layer."""
    results = defaultdict(list)
    for row in queries.effect_curves(connection, models=models, metric=metric).itertuples():
        results[row.model, row.stimuli, row.effect, row.measure].append(row)

    def depths(verdict: Any) -> list[Depth]:
        criteria, by_depth = CRITERIA[verdict.property], defaultdict(list)
        for test in criteria:
            for stimuli in {verdict.stimuli, *verdict.stimuli.split(" + ")}:
                for row in results[verdict.model, stimuli, test.effect, test.measure]:
                    by_depth[row.depth, row.label].append((test, row))
        return [Depth(label, _state(found, len(criteria))) for (_, label), found in sorted(by_depth.items())]

    verdicts = queries.verdict_table(connection, models, metric)
    return verdicts.assign(depths=pd.Series([depths(row) for row in verdicts.itertuples()], dtype=object))


def _state(found: Sequence[tuple[Criterion, Any]], needed: int) -> str:
    # An undefined value or a missing interval is NaN, for which neither comparison holds.
    margins = [test.margin(row.value) for test, row in found]
    if any(margin <= ROUNDING for margin in margins):
        return "absent"
    if sum(margin > ROUNDING for margin in margins) < needed:
        return "undefined"
    ends = [test.margin(end) for test, row in found for end in (row.ci_low, row.ci_high)]
    return "clear" if all(margin > ROUNDING for margin in ends) else "shown"


def in_words(depths: Sequence[Depth]) -> str:
    """Such as '14/37: conv4_1 to pool4, fc6 to fc8'. Of many stretches, the longest are named."""
    stretches = [list(stretch) for shows, stretch in groupby(depths, lambda depth: depth.shows) if shows]
    longest = sorted(stretches, key=len)[-MOST_SPANS:]
    names = [" to ".join(dict.fromkeys([it[0].label, it[-1].label])) for it in stretches if it in longest]
    count = f"{sum(map(len, stretches))}/{len(depths)}"
    return f"{count}: {', '.join(names)}{' and others' * (len(stretches) > MOST_SPANS)}" if stretches else count
