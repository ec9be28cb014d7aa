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
    """One value for the measure `index`, or a value for each of several measures."""

    value: float | Mapping[str, float]
    source: str

    @property
    def by_measure(self) -> Mapping[str, float]:
        return self.value if isinstance(self.value, Mapping) else {"index": self.value}


@dataclass(frozen=True)
class Effect:
    name: str
    question: str
    statistic: Statistic
    brain: Published | None = None
    # Part of each result's fingerprint: change it when the definition changes.
    version: str = field(default="1", repr=False)
