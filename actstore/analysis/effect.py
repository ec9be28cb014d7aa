"""What an effect is made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from actstore.analysis.estimates import Estimate
from actstore.analysis.table import Table
from actstore.query.units import Units

Measures = dict[str, Estimate]
# Each side is one file, or several that stand for the mean of their activations.
Pair = tuple[Sequence[str], Sequence[str]]


def pair(first: str, second: str) -> Pair:
    return [first], [second]


class OnDistances(NamedTuple):
    """Measures that follow from the distances of some pairs at one layer, under any metric."""

    pairs: Sequence[Pair]
    measure: Callable[[np.ndarray], Measures]


class OnUnits(NamedTuple):
    """Measures that read the units themselves, by layer."""

    measure: Callable[[Units], dict[str, Measures]]


# Checks a set's table, and says what to compute for it.
Statistic = Callable[[Table], Sequence[OnDistances | OnUnits]]


@dataclass(frozen=True)
class Published:
    """A value from the literature: one for the measure `index`, or one for each of several measures."""

    value: float | Mapping[str, float]
    source: str

    @property
    def by_measure(self) -> Mapping[str, float]:
        return self.value if isinstance(self.value, Mapping) else {"index": self.value}


@dataclass(frozen=True)
class Effect:
    """A statistic of a set's activations, which gives a few measures for each layer.

    name: as the table `effects` gives it. A set of this name is analysed for this effect.
    question: what a positive value answers, for the report.
    statistic: checks the set's table, and says what to compute.
    brain: the value found in people or animals.
    version: results are computed again when it changes. If a study gives none, it is a digest of the study's files.
    """

    name: str
    question: str
    statistic: Statistic
    brain: Published | None = None
    version: str = field(default="", repr=False)
