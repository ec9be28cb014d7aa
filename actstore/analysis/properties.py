"""Properties that a model may show, and the one rule by which a verdict follows from measures."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

# The smallest effect that counts, as a share of the brain's value.
SMALLEST_SHARE = 0.1
# A set that is balanced in its pixels gives 0 at the input, but for rounding.
ROUNDING = 1e-6


class Measured(NamedTuple):
    """A measure's value and its 95% interval. NaN stands for undefined."""

    value: float
    ci_low: float = math.nan
    ci_high: float = math.nan


class Criterion(NamedTuple):
    """A test of one measure of an effect: by default, that it is above a tenth of the brain's value, or else above 0.

    margin: for another test, a rising or falling function of the value that is above 0 where the test is met.
    likeness: how like the brain's an array of values is, with 1 for fully. By default they are divided by the brain's.
    in_paper: False for a test that the study has added to the paper's, and which `by_sign` therefore leaves out.
    brain: the brain's value. By default, that of the study's experiment.
    """

    effect: str
    measure: str = "index"
    margin: Callable[[float], float] | None = None
    likeness: Callable[[np.ndarray], np.ndarray] | None = None
    in_paper: bool = True
    brain: float | None = None

    @property
    def name(self) -> str:
        return self.effect if self.measure == "index" else self.measure

    @property
    def smallest_effect(self) -> float:
        return 0.0 if self.margin else max(0.0, SMALLEST_SHARE * (self.brain or 0))

    def has_sign(self, value: float) -> bool:
        return (self.margin or float)(value) > ROUNDING

    def outcome(self, found: Measured | None) -> tuple[str, str]:
        """yes, no or undetermined by the interval, and the reason unless it is yes."""
        if found is None or math.isnan(found.value):
            return "undetermined", f"{self.name} is {'missing' if found is None else 'undefined'}"
        if math.isnan(found.ci_low):
            return "undetermined", f"{self.name} has no interval"
        low, high = sorted((self.margin or float)(end) for end in (found.ci_low, found.ci_high))
        if low > max(self.smallest_effect, ROUNDING):
            return "yes", ""
        if high < max(self.smallest_effect, ROUNDING):
            how = "misses its threshold" if self.margin else f"is below {self.smallest_effect:.3g}"
            return "no", f"{self.name} {how}"
        return "undetermined", f"the interval of {self.name} is too wide"

    @property
    def is_scored(self) -> bool:
        return bool(self.likeness or (self.brain and not self.margin))

    def score(self, values: np.ndarray) -> np.ndarray:
        return self.likeness(values) if self.likeness else values / (self.brain or math.nan)


class Verdict(NamedTuple):
    """`verdict` goes by the intervals, and `by_sign` by the values alone. Each is yes, no or undetermined."""

    verdict: str
    reason: str
    by_sign: str


@dataclass(frozen=True)
class Property:
    """Something that people or brains show, and that a model shows if it meets all the `criteria`.

    name: as the table `verdicts` and the report give it, such as "Mirror confusion".
    criteria: the measure of the first is the one that is reported with the verdict.
    place: orders a study's properties. Those without one come last.
    found_in: the networks of the study's published table that show it.
    given: a measure whose value must be above 0 for there to be any verdict.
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

    def judge(self, found: Mapping[Criterion, Measured]) -> Verdict:
        """yes if every criterion is met, no if any fails, and otherwise undetermined."""
        values = {test: it.value for test, it in found.items() if not math.isnan(it.value)}
        if (given := self.given) and not given.has_sign(values.get(given, math.nan)):
            reason = f"{given.name} is {'not above 0' if given in values else 'missing'}"
            return Verdict("undetermined", reason, "undetermined")
        outcomes = [test.outcome(found.get(test)) for test in self.criteria]
        verdict = _combined([outcome for outcome, _ in outcomes])
        signs = [
            "undetermined" if test not in values else "yes" if test.has_sign(values[test]) else "no"
            for test in self.criteria
            if test.in_paper
        ]
        reasons = "; ".join(reason for outcome, reason in outcomes if outcome == verdict and reason)
        return Verdict(verdict, reasons, _combined(signs))


def _combined(outcomes: Sequence[str]) -> str:
    return "no" if "no" in outcomes else "yes" if set(outcomes) == {"yes"} else "undetermined"
