"""The rule of a verdict, Holm's correction, likeness and the differences between models."""

import numpy as np
import pytest
from scipy import stats

from actstore.analysis.corrections import holm
from actstore.analysis.estimates import mean_over_items
from actstore.analysis.likeness import AtOutput, rank
from actstore.analysis.properties import Criterion, Measured, Property

FIRST, SECOND = Criterion("a", brain=0.5), Criterion("a", "added", brain=0.5, in_paper=False)
BOTH = Property("Both", [FIRST, SECOND])
CLEAR = Measured(0.3, 0.2, 0.4)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (CLEAR, CLEAR, ("yes", "", "yes")),
        (Measured(0.01, 0.005, 0.015), CLEAR, ("no", "a is below 0.05", "yes")),
        (Measured(0.1, 0.04, 0.16), CLEAR, ("undetermined", "the interval of a is too wide", "yes")),
        (Measured(-0.1, -0.3, 0.1), Measured(-0.1, -0.2, 0), ("no", "added is below 0.05", "no")),
        (CLEAR, Measured(-0.1, -0.2, 0), ("no", "added is below 0.05", "yes")),
        (Measured(1e-9, 1e-9, 1e-9), CLEAR, ("no", "a is below 0.05", "no")),
        (Measured(0.3), CLEAR, ("undetermined", "a has no interval", "yes")),
        (Measured(np.nan), None, ("undetermined", "a is undefined; added is missing", "undetermined")),
    ],
)
def test_a_verdict_goes_by_the_interval_and_by_sign_by_the_value(first, second, expected):
    assert BOTH.judge({test: it for test, it in zip(BOTH.criteria, (first, second), strict=True) if it}) == expected


def test_a_threshold_of_ones_own_and_a_precondition():
    below, given = Criterion("a", "r", lambda r: 0.95 - r, brain=9), Criterion("a", "hits")
    row = Property("Varied", [below], given=given)
    intervals = {"yes": (0.9, 0.8, 0.94), "undetermined": (0.9, 0.8, 0.96), "no": (0.97, 0.96, 0.98)}
    assert [row.judge({below: Measured(*it), given: CLEAR}).verdict for it in intervals.values()] == list(intervals)
    assert row.judge({below: CLEAR, given: Measured(0)}) == ("undetermined", "hits is not above 0", "undetermined")
    assert row.judge({below: CLEAR}) == ("undetermined", "hits is missing", "undetermined")


def test_holms_correction():
    found = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6, 0.005]))
    np.testing.assert_allclose(found, [0.09, np.nan, 0.04, 0.09, 0.6, 0.025])


def at_output(stimuli, items):
    estimate = mean_over_items([str(item) for item in range(len(items))], items)
    return AtOutput(stimuli, estimate.value, estimate.leave_one_out)


def one_each(count):
    tests = [Criterion(str(number), brain=1) for number in range(count)]
    return tests, [Property(test.effect, [test]) for test in tests]


def test_likeness_takes_the_weakest_measure_and_the_properties_that_all_have():
    tests, rows = one_each(4)
    rows.append(BOTH)

    def results(values):
        return {test: at_output(test.effect, value + np.array([-0.01, 0.01])) for test, value in values.items()}

    whole = dict(zip([*tests, FIRST, SECOND], [2, -1, 0.25, 0.9, 0.4, 0.2], strict=True))
    fewer = {test: value / 2 for test, value in whole.items() if test != tests[3]}
    ranking = rank(rows, {"fewer": results(fewer), "whole": results(whole), "one": results({tests[0]: 1})})
    assert ranking.properties == ["0", "1", "2", "Both"]
    expected = [("whole", pytest.approx((1 + 0 + 0.25 + 0.4) / 4)), ("fewer", pytest.approx((1 + 0.125 + 0.2) / 4))]
    assert [row[:2] for row in ranking.likeness] == expected
    assert rank(rows, {}) == rank(rows, {"none": {}}) == ([], [], [])


def test_without_clipping_the_intervals_are_students_and_a_difference_is_paired():
    (test,), rows = one_each(1)
    rng = np.random.default_rng(0)
    first = rng.normal(0.5, 0.1, 10)
    second = first - rng.normal(0.01, 0.01, 10)
    ranking = rank(rows, {"b": {test: at_output("set", second)}, "a": {test: at_output("set", first)}})
    (difference,) = ranking.differences
    for found, expected in [
        (ranking.likeness[0], stats.ttest_1samp(first, 0)),
        (difference, stats.ttest_rel(first, second)),
    ]:
        low, high = expected.confidence_interval()
        assert (found.ci_low, found.ci_high) == pytest.approx((low, high), abs=0.03 * (high - low))
    assert difference[:2] == ("a", "b")
    assert difference.p == pytest.approx(stats.ttest_rel(first, second).pvalue, abs=0.02)


def test_intervals_cover_the_truth_with_measures_near_the_limits_and_equal_models_seldom_differ():
    truth, rng, runs = np.array([-0.3, -0.02, 0.03, 0.4, 0.97, 1.2]), np.random.default_rng(0), 200
    tests, rows = one_each(len(truth))
    covered = differing = 0
    for _ in range(runs):
        shared = rng.normal(truth[:, None], 0.3, (len(truth), 12))
        items = {model: shared + rng.normal(0, 0.2, shared.shape) for model in "ab"}
        ranking = rank(
            rows,
            {m: {t: at_output(t.effect, own) for t, own in zip(tests, it, strict=True)} for m, it in items.items()},
        )
        covered += sum(row.ci_low <= truth.clip(0, 1).mean() <= row.ci_high for row in ranking.likeness)
        differing += ranking.differences[0].p < 0.05
    assert covered / (2 * runs) >= 0.93
    assert differing / runs <= 0.07
