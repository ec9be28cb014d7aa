"""The arithmetic that effects share: ratios, correlations, and uncertainty over items.

Every measure with items is a function of sums over those items. So one routine gives the value, the standard
error and the interval of a mean, a slope or a correlation. NaN stands for undefined.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

RESAMPLES = 2000
# A variance below this share of the mean square is rounding error.
FLAT = 1e-12


@dataclass(frozen=True)
class Estimate:
    value: float
    n: int
    sem: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    items: Mapping[str, float] = field(default_factory=dict)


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


def over_items(
    names: Sequence[str],
    sums: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray],
    each: np.ndarray | None = None,
) -> Estimate:
    """`statistic` of the column totals of `sums` (items, k). An item whose row is all 0 is left out.

    The standard error is the jackknife's, which for a mean is the usual s.e.m. Each item's own value is `each`,
    or else the statistic of its row.
    """
    items = dict(zip(names, (statistic(sums) if each is None else each).tolist(), strict=True))
    sums = sums[sums.any(axis=1)]
    count, total = len(sums), sums.sum(axis=0)
    value = float(statistic(total))
    if count < 2 or np.isnan(value):
        return Estimate(value, count, items=items)
    sem = float(np.sqrt((count - 1) * statistic(total - sums).var()))
    resampled = statistic(np.concatenate([draws @ sums for draws in np.split(_draws(count), 10)]))
    low, high = np.percentile(resampled[~np.isnan(resampled)], [2.5, 97.5])
    return Estimate(value, count, sem, float(low), float(high), items)


def mean_over_items(names: Sequence[str], values: np.ndarray) -> Estimate:
    defined = ~np.isnan(values)
    return over_items(names, np.column_stack([np.where(defined, values, 0), defined]), mean)


@lru_cache(maxsize=8)
def _draws(items: int) -> np.ndarray:
    """How often each item is drawn in each resample. The seed is fixed, so intervals are reproducible."""
    rng = np.random.default_rng(0)
    counts = (np.bincount(rng.integers(items, size=items), minlength=items) for _ in range(RESAMPLES))
    return np.stack([count.astype(np.uint8) for count in counts])
