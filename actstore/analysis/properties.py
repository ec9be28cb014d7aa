"""Properties that a model may show, and the one rule by which a verdict follows from measures."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple


class Criterion(NamedTuple):
    """A test of one measure of an effect. It is met when `margin` of the value, by default the value, is above 0."""

    effect: str
    measure: str = "index"
    margin: Callable[[float], float] = float

    def is_met(self, value: float) -> bool:
        return self.margin(value) > 0


# The value of each criterion's measure. One that is absent, None or NaN is undefined.
Values = Mapping[Criterion, float | None]


@dataclass(frozen=True)
class Property:
    """Something that people or brains show, and that a model shows if it meets all the `criteria`.

    name: as the table `verdicts` and the report give it, such as "Mirror confusion".
    place: orders a study's properties. Those without one come last.
    found_in: the networks of the study's published table that show it.
    given: a criterion that must be met for there to be any verdict.
    human_like: for the report, where the criteria are met if that is not "above 0".
    """

    name: str
    criteria: Sequence[Criterion]
    _: KW_ONLY
    place: float = math.inf
    found_in: Sequence[str] = ()
    given: Criterion | None = None
    human_like: str = ""

    @property
    def tests(self) -> list[Criterion]:
        """The criteria, and `given`."""
        return [*self.criteria, *filter(None, [self.given])]

    def verdict(self, values: Values) -> str:
        """yes if every criterion is met, no if any fails, and otherwise undetermined."""
        defined = _defined(values)
        if self.given and not (self.given in defined and self.given.is_met(defined[self.given])):
            return "undetermined"
        met = [test.is_met(defined[test]) for test in self.criteria if test in defined]
        return "no" if not all(met) else "yes" if len(met) == len(self.criteria) else "undetermined"

    def deciding(self, values: Values) -> Criterion:
        """Of the criteria in `values`, the one that comes nearest to failing, or fails most."""
        defined = _defined(values)
        measured = [test for test in self.criteria if test in values]
        return min(measured, key=lambda test: test.margin(defined[test]) if test in defined else math.inf)


def _defined(values: Values) -> dict[Criterion, float]:
    return {test: value for test, value in values.items() if value is not None and not math.isnan(value)}
