"""The uncertainty of an RSA correlation: a bootstrap over stimuli, and a permutation test."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from actstore.analysis.correlations import (
    FEWEST_PAIRS,
    NEGLIGIBLE,
    Correlation,
    centred_ranks,
    defined_mean,
    divided,
    kendall_tau_a,
    mean_correlations,
    pearson,
    spread,
    z_scores,
)

Statistic = Callable[[np.ndarray], np.ndarray]
_BLOCK = 1 << 17  # Pairs x resamples at a time: it stays in the processor's cache.


def bootstrap_interval(
    layers: np.ndarray, data: np.ndarray, correlate: Correlation, n: int, resamples: int, seed: int
) -> np.ndarray:
    """Layers x 2. Drawing stimuli i and j a and b times gives their pair the weight ab, and no self-pairs."""
    first, second = np.triu_indices(n, 1)
    counts = np.random.default_rng([seed, 0]).multinomial(n, np.full(n, 1 / n), resamples).T.astype(float)
    total, defined = np.zeros((2, len(layers), resamples))
    for members in _by_missing_pairs(layers):
        for subjects in _by_missing_pairs(data):
            pairs = np.flatnonzero(~np.isnan(layers[members[0]] + data[subjects[0]]))
            if len(pairs) < FEWEST_PAIRS:
                continue
            summed = _weighted(layers[members][:, pairs], data[subjects][:, pairs], correlate)
            i, j = first[pairs], second[pairs]
            for block in _blocks(resamples, len(pairs)):
                drawn = np.ascontiguousarray(counts[:, block])
                sums, terms = summed(drawn[i] * drawn[j])
                total[members, block] += sums
                defined[members, block] += terms
    kept = [means[~np.isnan(means)] for means in divided(total, defined)]
    return np.array([np.percentile(k, [2.5, 97.5]) if 2 * len(k) > resamples else [np.nan] * 2 for k in kept])


def _weighted(
    layers: np.ndarray, data: np.ndarray, correlate: Correlation
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """From weights (pairs x resamples) to the sum and number of defined correlations (layers x resamples)."""

    def repeating(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        repeats = [np.repeat(np.arange(len(column)), column.astype(int)) for column in weights.T]
        each = np.array([[[correlate(x[k], y[k]) for k in repeats] for x in layers] for y in data])
        each[..., np.count_nonzero(weights, axis=0) < FEWEST_PAIRS] = np.nan
        return np.nansum(each, axis=0), (~np.isnan(each)).sum(axis=0)

    if correlate is kendall_tau_a:
        return repeating
    centring = _resampled_values if correlate is pearson else _resampled_ranks
    centred_layers, centred_subjects = ([centring(row) for row in rows] for rows in (layers, data))

    def linear(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A sum of correlations is one product with the sum of the subjects' unit vectors.
        size = np.where(np.count_nonzero(weights, axis=0) < FEWEST_PAIRS, np.nan, weights.sum(axis=0))
        pooled, subjects = np.zeros_like(weights), np.zeros(len(size))
        for y in (centred(weights) for centred in centred_subjects):
            norm = spread(np.einsum("pb,pb,pb->b", weights, y, y), size)
            pooled += y * np.nan_to_num(1 / norm)
            subjects += ~np.isnan(norm)
        pooled *= weights
        sums = [
            np.einsum("pb,pb->b", x, pooled) / spread(np.einsum("pb,pb,pb->b", weights, x, x), size)
            for x in (centred(weights) for centred in centred_layers)
        ]
        return np.nan_to_num(sums), subjects * ~np.isnan(sums)

    return linear


def _resampled_values(values: np.ndarray) -> Statistic:
    scores = np.nan_to_num(z_scores(values[None])[0])
    return lambda weights: scores[:, None] - divided(scores @ weights, weights.sum(axis=0))


def _resampled_ranks(values: np.ndarray) -> Statistic:
    """Twice the centred ranks in any resample, from one sort: the weight below a value less that above it."""
    order = np.argsort(values)
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    through = np.cumsum(sizes)[group]
    before = through - sizes[group]

    def ranks(weights: np.ndarray) -> np.ndarray:
        running = np.zeros((len(weights) + 1, weights.shape[1]))
        np.cumsum(weights.take(order, axis=0), axis=0, out=running[1:])
        running -= running[-1] / 2
        below = running.take(before, axis=0)
        below += running.take(through, axis=0)
        return below

    return ranks


def p_values(
    layers: np.ndarray, data: np.ndarray, correlate: Correlation, n: int, resamples: int, seed: int
) -> np.ndarray:
    """(1 + permutations that correlate at least as well) / (1 + permutations), for each layer."""
    first, second = np.triu_indices(n, 1)
    pair_of = np.zeros((n, n), dtype=np.intp)
    pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
    orders = np.random.default_rng([seed, 1]).permuted(np.tile(np.arange(n), (resamples, 1)), axis=1)
    statistic = _relabelled(layers, data, correlate)
    observed = statistic(np.arange(len(first))[None])
    moves = (pair_of[orders[b][:, first], orders[b][:, second]] for b in _blocks(resamples, len(first)))
    null = np.hstack([statistic(moved) for moved in moves])
    return (1 + (null >= observed - NEGLIGIBLE).sum(axis=1)) / (1 + (~np.isnan(null)).sum(axis=1))


def _relabelled(layers: np.ndarray, data: np.ndarray, correlate: Correlation) -> Statistic:
    """From new orders of the data's pairs (resamples x pairs) to mean correlations (layers x resamples).

    Ranks are taken once. With missing pairs that is not quite Spearman's value, but the test is still exact,
    because the observed order is scored in the same way.
    """
    if correlate is kendall_tau_a:
        return lambda moved: np.transpose([mean_correlations(layers, data[:, m], correlate) for m in moved])
    x, y = (z_scores(rows if correlate is pearson else centred_ranks(rows)) for rows in (layers, data))
    if not (np.isnan(x).any() or np.isnan(y).any()):
        pooled = y.mean(axis=0) / y.shape[1]
        return lambda moved: x @ pooled[moved].T
    has_x, x = (~np.isnan(x)).astype(float), np.nan_to_num(x)
    x_squared = x * x

    def masked(y: np.ndarray) -> np.ndarray:
        has_y, y = (~np.isnan(y)).astype(float), np.nan_to_num(y)
        size, sum_x, sum_y = has_x @ has_y, x @ has_y, has_x @ y
        size[size < FEWEST_PAIRS] = np.nan
        spread_x = spread(x_squared @ has_y - sum_x**2 / size, size)
        spread_y = spread(has_x @ (y * y) - sum_y**2 / size, size)
        return (x @ y - sum_x * sum_y / size) / (spread_x * spread_y)

    return lambda moved: defined_mean(np.array([masked(subject[moved].T) for subject in y]))


def _by_missing_pairs(rows: np.ndarray) -> Iterable[list[int]]:
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[np.packbits(np.isnan(row)).tobytes()].append(index)
    return groups.values()


def _blocks(resamples: int, pairs: int) -> Iterator[slice]:
    step = max(1, _BLOCK // pairs)
    return (slice(start, start + step) for start in range(0, resamples, step))
