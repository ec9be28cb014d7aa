import math

import numpy as np
import pytest
from scipy import stats

from actstore.errors import ActstoreError
from actstore.training.statistics import Humans, crawford_t, detection, paired_t, region_share, welch_t


def test_crawfords_t_is_a_two_sample_test_with_a_sample_of_one():
    people = np.random.default_rng(0).normal(80, 6, 12)
    expected = stats.ttest_ind(people, [70])
    found = crawford_t(70, Humans(people.mean(), people.std(ddof=1), 12))
    assert found == pytest.approx((expected.statistic, expected.df, expected.pvalue))


def test_t_tests_agree_with_scipy():
    first, second, longer = np.split(np.random.default_rng(1).normal(size=30), [8, 16])
    for found, expected in [
        (paired_t(first, second), stats.ttest_rel(first, second)),
        (welch_t(first, 3 * longer), stats.ttest_ind(first, 3 * longer, equal_var=False)),
    ]:
        assert found == pytest.approx((expected.statistic, expected.df, expected.pvalue))


def test_t_tests_without_variance():
    areas = np.array([3.0, 5, 9])
    assert paired_t(areas, areas) == (0, 2, 1)
    assert paired_t(areas - 0.1, areas) == (-math.inf, 2, 0)
    assert welch_t(np.ones(3), np.ones(4)) == (0, 5, 1)
    assert math.isnan(paired_t(areas[:1], areas[:1]).p)
    assert math.isnan(welch_t(areas[:1], areas).p)


@pytest.mark.parametrize(
    ("counts", "rates"),
    [((21, 50, 9, 50), (0.42, 0.18)), ((8, 8, 0, 10), (8.5 / 9, 0.5 / 11)), ((0, 4, 1, 4), (0.1, 0.25))],
)
def test_sensitivity_and_criterion(counts, rates):
    hit, false_alarm = stats.norm.ppf(rates)
    assert detection(*counts) == pytest.approx((hit - false_alarm, -(hit + false_alarm) / 2))


def test_a_regions_share():
    region = np.array([[True, False], [False, True]])
    assert region_share(np.array([[1.0, 2], [4, 1]]), region) == 25
    assert math.isnan(region_share(np.zeros((2, 2)), region))


@pytest.mark.parametrize(
    "numbers", [(0.867, 0.049, 24), (87, 0, 24), (87, 5, 1), (87, 5, 2.5), (87, 5), (math.nan, 5, 9)]
)
def test_impossible_people_are_refused(numbers):
    with pytest.raises(ActstoreError, match="per cent"):
        Humans.of(numbers)
