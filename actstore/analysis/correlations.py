"""Correlations between condensed matrices, in SciPy's order of pairs. NaN stands for a missing pair."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import stats

Correlation = Callable[[np.ndarray, np.ndarray], float]

FEWEST_PAIRS = 3
NEGLIGIBLE = 1e-12


def pearson(x: np.ndarray, y: np.ndarray) -> float:
    """cov(x, y) / (sd(x) sd(y)), for two vectors without NaN."""
    return float(np.corrcoef(x, y)[0, 1]) if varies(x) and varies(y) else math.nan


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's correlation of the ranks, with ties at their mean rank."""
    return pearson(_midranks(x), _midranks(y))


def kendall_tau_a(x: np.ndarray, y: np.ndarray) -> float:
    """(concordant - discordant) / (n (n - 1) / 2), from tau-b by putting the ties back in its denominator."""
    if not (varies(x) and varies(y)):
        return math.nan
    total = math.comb(len(x), 2)
    ties = (np.unique(values, return_counts=True)[1] for values in (x, y))
    untied = math.prod(total - int(counts @ (counts - 1)) // 2 for counts in ties)
    return round(stats.kendalltau(x, y, method="asymptotic").statistic * math.sqrt(untied)) / total


METHODS: dict[str, Correlation] = {"pearson": pearson, "spearman": spearman, "kendall_tau_a": kendall_tau_a}


def mean_correlations(layers: np.ndarray, data: np.ndarray, correlate: Correlation) -> np.ndarray:
    each = [[on_shared_pairs(layer, subject, correlate) for layer in layers] for subject in data]
    return defined_mean(np.reshape(each, (len(data), len(layers))))


def on_shared_pairs(x: np.ndarray, y: np.ndarray, correlate: Correlation) -> float:
    shared = ~np.isnan(x + y)
    return correlate(x[shared], y[shared])


def count_stimuli(a: np.ndarray, b: np.ndarray) -> int:
    n = (1 + math.isqrt(1 + 8 * a.shape[-1])) // 2
    if not a.shape[1:] == b.shape[1:] == (math.comb(n, 2),):
        raise ValueError(f"Expected two stacks of condensed matrices of one size, not {a.shape} and {b.shape}.")
    return n


def varies(values: np.ndarray) -> bool:
    return len(values) >= FEWEST_PAIRS and bool(values.min() < values.max())


def z_scores(rows: np.ndarray) -> np.ndarray:
    """Each row's z-scores. NaN stays NaN, and a constant row becomes NaN."""
    mean = defined_mean(rows.T)[:, None]
    variance = defined_mean(((rows - mean) ** 2).T)[:, None]
    return (rows - mean) / spread(variance, NEGLIGIBLE * mean**2)


def centred_ranks(rows: np.ndarray) -> np.ndarray:
    """Each row's centred ranks, stretched to a common range where some rows have fewer values."""
    sizes = (~np.isnan(rows)).sum(axis=1, keepdims=True)
    ranks = np.array([_midranks(row) for row in rows])  # NaN sorts last, so it displaces nothing.
    return np.where(np.isnan(rows), np.nan, ranks - sizes / 2) * divided(sizes.max(), sizes)


def _midranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1/2. Several times faster than SciPy's `rankdata`, which needs a stable sort."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[group]


def defined_mean(values: np.ndarray) -> np.ndarray:
    """The mean along the first axis of what is not NaN, without nanmean's warning when nothing is."""
    return divided(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


def divided(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count > 0, count, np.nan)


def spread(squares: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The square root, or NaN where `squares` is no more than the rounding error of a sum of size `scale`."""
    return np.sqrt(np.where(squares > NEGLIGIBLE * scale, squares, np.nan))
