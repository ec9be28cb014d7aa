"""The arithmetic that effects share: ratios, correlations, and uncertainty over items.

An interval comes from the jackknife: the measure is taken again without each group of items in turn. Most measures
are functions of sums over items, so one routine serves a mean, a slope or a correlation. NaN stands for undefined.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

# The chance that a 95% interval misses on one side.
TAIL = 0.025
# A variance below this share of the mean square is rounding error.
FLAT = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A measure's value at one layer, with its uncertainty. NaN stands for undefined.

    n: how many independent groups it rests on. An item outside any group is a group of its own.
    sem: the jackknife standard error.
    ci_low, ci_high: the 95% confidence interval.
    items: each item's own value.
    p: two-sided, against a value of 0.
    leave_one_out: the value without each group, by the group's name. Two models' values for one name lack the same
        stimuli. A group whose items are all undefined is absent: leaving it out changes nothing.
    """

    value: float
    n: int
    sem: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    items: Mapping[str, float] = field(default_factory=dict)
    p: float = np.nan
    leave_one_out: Mapping[str, float] = field(default_factory=dict)


def quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom == 0, np.nan, bottom)


def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(a - b) / (a + b)."""
    return quotient(a - b, a + b)


def co_moments(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """n, Σx, Σy, Σx², Σy², Σxy over the last axis, which the six replace."""
    count = np.full(x.shape[:-1], float(x.shape[-1]))
    return np.stack([count, x.sum(-1), y.sum(-1), np.vecdot(x, x), np.vecdot(y, y), np.vecdot(x, y)], axis=-1)


def _covariances(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n, x, y, xx, yy, xy = np.moveaxis(moments, -1, 0)
    spread_x, spread_y = n * xx - x * x, n * yy - y * y
    return spread_x * (spread_x > FLAT * n * xx), spread_y * (spread_y > FLAT * n * yy), n * xy - x * y


def pearson(moments: np.ndarray) -> np.ndarray:
    spread_x, spread_y, shared = _covariances(moments)
    return quotient(shared, np.sqrt(spread_x * spread_y))


def slope(moments: np.ndarray) -> np.ndarray:
    """Of y on x, by least squares with an intercept."""
    spread_x, _, shared = _covariances(moments)
    return quotient(shared, spread_x)


def mean(sums: np.ndarray) -> np.ndarray:
    """From (total, count) on the last axis."""
    return quotient(sums[..., 0], sums[..., 1])


def jackknife(value: float, leave_one_out: Mapping[str, float]) -> Estimate:
    """value ± t(n - 1) * sem, where sem² = (n - 1) * the variance of the n values in `leave_one_out`.

    For a mean this is Student's interval. There is none if the value is undefined without some group.
    """
    from scipy.special import stdtr, stdtrit  # Student's distribution function and its inverse

    count, without = len(leave_one_out), np.array(list(leave_one_out.values()))
    if count < 2 or not np.isfinite([value, *without]).all():
        return Estimate(value, count)
    sem = float(np.sqrt((count - 1) * without.var()))
    reach = float(stdtrit(count - 1, 1 - TAIL)) * sem
    if sem > FLAT * abs(value):
        p = 2 * float(stdtr(count - 1, -abs(value) / sem))
    else:  # with no spread t is infinite, but n groups that agree are only the sign test's evidence
        p = 2.0 ** (1 - count) if value else 1.0
    return Estimate(value, count, sem, value - reach, value + reach, p=p, leave_one_out=leave_one_out)


def over_blocks(names: Iterable[str], values: np.ndarray) -> Estimate:
    """From the value for the whole set, followed by the value without each of the named blocks of stimuli."""
    return jackknife(float(values[0]), dict(zip(names, values[1:].tolist(), strict=True)))


def over_items(
    names: Sequence[str],
    sums: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray],
    each: np.ndarray | None = None,
    groups: Sequence[str] | None = None,
) -> Estimate:
    """`statistic` of the column totals of `sums` (items, k). An item whose row is all 0 is left out.

    Each item's own value is `each`, or else the statistic of its row. `groups` names each item's group.
    """
    items = dict(zip(names, (statistic(sums) if each is None else each).tolist(), strict=True))
    defined = sums.any(axis=1)
    labels, places = np.unique(np.array(names if groups is None else groups, str)[defined], return_inverse=True)
    by_group = np.zeros((len(labels), sums.shape[1]))
    np.add.at(by_group, places, sums[defined])
    total = by_group.sum(axis=0)
    without = dict(zip(labels.tolist(), statistic(total - by_group).tolist(), strict=True))
    return replace(jackknife(float(statistic(total)), without), items=items)


def mean_over_items(names: Sequence[str], values: np.ndarray, groups: Sequence[str] | None = None) -> Estimate:
    """The mean of the items' values, leaving out NaN, with its 95% interval.

    `groups` names each item's group, if some items are not independent. Booleans give the share that are true.
    """
    values = np.asarray(values)
    defined = ~np.isnan(values)
    sums = np.column_stack([np.where(defined, values, 0), defined]).astype(float)
    estimate = over_items(names, sums, mean, groups=groups)
    return _as_share(estimate, len(values)) if values.dtype == bool and estimate.leave_one_out else estimate


def _as_share(estimate: Estimate, trials: float) -> Estimate:
    """Clopper and Pearson's interval, since Student's has no width at 0 hits. One hit rules out 0, so there is no p."""
    from scipy.special import betaincinv

    share = estimate.value
    if 0 < share < 1:  # items that agree within their groups count for fewer
        trials /= max(1, estimate.sem**2 * (trials - 1) / (share * (1 - share)))
    else:
        trials = estimate.n
    hits, misses = share * trials, (1 - share) * trials
    low = float(betaincinv(hits, misses + 1, TAIL)) if hits else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - TAIL)) if misses else 1.0
    return replace(estimate, ci_low=low, ci_high=high, p=np.nan)


def difference_of_shares(
    names: Sequence[str], first: np.ndarray, second: np.ndarray, groups: Sequence[str] | None = None
) -> Estimate:
    """The share of hits in `first` minus that in `second`, for the same items.

    The interval and p are taken as if there were one more item that differs each way (Bonett and Price's adjustment).
    Otherwise items that all agree would prove a difference of exactly 0.
    """
    from scipy.special import stdtr, stdtrit

    estimate = mean_over_items(names, first.astype(float) - second, groups)
    if not estimate.leave_one_out:
        return estimate
    count, freedom = len(names), estimate.n - 1
    centre = estimate.value * count / (count + 2)
    error = float(np.sqrt((count * estimate.sem) ** 2 + 2)) / (count + 2)
    reach = float(stdtrit(freedom, 1 - TAIL)) * error
    p = 2 * float(stdtr(freedom, -abs(centre) / error))
    return replace(estimate, ci_low=max(centre - reach, -1.0), ci_high=min(centre + reach, 1.0), p=p)
