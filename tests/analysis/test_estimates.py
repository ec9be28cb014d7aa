"""Intervals and p values: against SciPy, and by how often they cover the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT

from actstore import ActstoreError, Contrast, from_distances, mean_over_items
from actstore.analysis.estimates import difference_of_shares, jackknife
from actstore.analysis.table import Table

SIZES = (3, 6, 20, 100)
DRAWS = 2000


def named(values):
    return [str(number) for number in range(len(values))]


def mean_of(values, groups=None):
    return mean_over_items(named(values), np.array(values), groups)


def assert_is_students(estimate, values):
    test = stats.ttest_1samp(values, 0)
    found = estimate.value, estimate.n, estimate.sem, estimate.ci_low, estimate.ci_high, estimate.p
    assert found == pytest.approx(
        (np.mean(values), len(values), stats.sem(values), *test.confidence_interval(), test.pvalue)
    )


@pytest.mark.parametrize("count", [2, *SIZES])
def test_a_mean_has_students_interval_and_p(count):
    values = np.random.default_rng(count).normal(0.3, 1, count)
    estimate = mean_of([*values, np.nan])
    assert_is_students(estimate, values)
    assert estimate.leave_one_out == pytest.approx({str(n): np.delete(values, n).mean() for n in range(count)})
    assert_is_students(jackknife(estimate.value, estimate.leave_one_out), values)


def test_copies_within_a_group_add_no_evidence():
    values = np.random.default_rng(0).normal(size=5)
    estimate = mean_of(np.repeat(values, 4), np.repeat(list("abcde"), 4).tolist())
    assert_is_students(estimate, values)
    assert (list(estimate.leave_one_out), len(estimate.items)) == (list("abcde"), 20)


def test_one_group_has_a_value_and_no_interval():
    estimate = mean_of([1.0, 2.0], ["a", "a"])
    assert (estimate.value, estimate.n, estimate.leave_one_out) == (1.5, 1, {})
    assert np.isnan([estimate.sem, estimate.ci_low, estimate.ci_high, estimate.p]).all()


def test_items_with_no_spread_have_the_p_of_the_sign_test():
    assert mean_of([0.1] * 3).p == pytest.approx(stats.binomtest(3, 3).pvalue)
    assert mean_of([0.0] * 3).p == 1


@pytest.mark.parametrize("hits", [0, 1, 7, 20])
def test_a_share_has_the_exact_binomial_interval(hits):
    estimate = mean_of(np.arange(20) < hits)
    assert (estimate.ci_low, estimate.ci_high) == pytest.approx(tuple(stats.binomtest(hits, 20).proportion_ci()))


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_copies_of_hits_do_not_narrow_a_share(hits):
    alone = mean_of(np.arange(20) < hits)
    copied = mean_of(np.repeat(np.arange(20) < hits, 3), np.repeat(np.arange(20), 3).astype(str).tolist())
    assert (copied.ci_low, copied.ci_high) == pytest.approx((alone.ci_low, alone.ci_high), abs=0.005)


def test_no_hits_in_either_condition_do_not_prove_that_they_are_equal():
    none = np.zeros(10, bool)
    estimate = difference_of_shares(named(none), none, none)
    reach = stats.t.ppf(0.975, 9) * np.sqrt(2) / 12
    assert (estimate.value, estimate.ci_low, estimate.ci_high, estimate.p) == pytest.approx((0, -reach, reach, 1))


def drop_in_accuracy(rng, count):
    outcome = rng.choice([1, -1, 0], count, p=[0.2, 0.05, 0.75])
    return difference_of_shares(named(outcome), outcome == 1, outcome == -1)


# The manual's row for each: how to draw an estimate, its true value, and whether it must reach 93% at every size.
POPULATIONS = {
    "Normal": (lambda rng, count: mean_of(rng.normal(size=count)), 0, True),
    "Skewed, as an index near its limit (beta 2, 8)": (lambda rng, count: mean_of(rng.beta(2, 8, count)), 0.2, False),
    "Very skewed (exponential)": (lambda rng, count: mean_of(rng.exponential(size=count)), 1, False),
    "Hits, at a rate of 0.1": (lambda rng, count: mean_of(rng.random(count) < 0.1), 0.1, True),
    "A drop in accuracy of 0.15": (drop_in_accuracy, 0.15, True),
}


@pytest.mark.parametrize("population", POPULATIONS)
def test_intervals_cover_as_often_as_the_manual_says(population):
    draw, truth, always = POPULATIONS[population]
    rng, covered = np.random.default_rng(0), []
    for count in SIZES:
        estimates = (draw(rng, count) for _ in range(DRAWS))
        covered.append(100 * np.mean([found.ci_low <= truth <= found.ci_high for found in estimates]))
    assert min(covered if always else covered[-1:]) >= 93
    row = " | ".join([population, *(f"{share:.0f}" for share in covered)])
    assert f"| {row} |" in (ROOT / "docs" / "effects.md").read_text(encoding="utf-8").splitlines()


def contrast_rows(group_of):
    return [
        {"file": f"{n:02}.png", "item": str(n // 4), "condition": "ab"[n % 4 // 2], "group": group_of(n)}
        for n in range(24)
    ]


def test_a_contrast_leaves_out_the_groups_of_a_users_table():
    (design,) = Contrast(index=("a", "b"))(Table("mine", "a_vs_b", contrast_rows(lambda n: str(n // 8))))
    d = np.random.default_rng(0).uniform(1, 2, 12)
    indices = (d[::2] - d[1::2]) / (d[::2] + d[1::2])
    assert_is_students(design.measure(d)["index"], indices.reshape(3, 2).mean(axis=1))


def test_steady_rounding_error_is_not_significant():
    (design,) = Contrast(index=("a", "b"))(Table("mine", "a_vs_b", contrast_rows(lambda n: "")))
    d = np.ones(12)
    d[::2] += np.linspace(1e-8, 2e-8, 6)
    assert design.measure(d)["index"].p == 1


def test_an_item_in_two_groups_is_refused():
    with pytest.raises(ActstoreError, match="are in the groups 0, 1"):
        Contrast(index=("a", "b"))(Table("mine", "a_vs_b", contrast_rows(lambda n: str(n % 2))))


@pytest.mark.parametrize("column", ["item", "file"])
def test_a_users_own_effect_takes_the_groups_of_its_items_or_files(column):
    rows = contrast_rows(lambda n: str(n // 8))
    names = list(dict.fromkeys(row[column] for row in rows))
    values = np.random.default_rng(0).normal(size=len(names))
    (design,) = from_distances(lambda table, distances: pd.Series(values, names))(Table("mine", "own", rows))
    assert_is_students(design.measure(np.ones(len(design.pairs)))["index"], values.reshape(3, -1).mean(axis=1))
