"""Representational similarity analysis and linear CKA, on condensed matrices in SciPy's order of pairs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from actstore.errors import unknown

Correlation = Callable[[np.ndarray, np.ndarray], float]
Statistic = Callable[[np.ndarray], np.ndarray]

_FEWEST_PAIRS = 3
_NEGLIGIBLE = 1e-12
_BLOCK = 1 << 17  # Pairs x resamples at a time: it stays in the processor's cache.
_LAYER_BLOCK = 1 << 23  # Layers x pairs at a time: it bounds the working copies.


@dataclass(frozen=True)
class Comparison:
    """One layer against the data. Whatever is undefined, or was not asked for, is NaN."""

    value: float
    ci_low: float
    ci_high: float
    p: float
    noise_ceiling_low: float
    noise_ceiling_high: float
    n_pairs: int


def pearson(x: np.ndarray, y: np.ndarray) -> float:
    """cov(x, y) / (sd(x) sd(y)), for two vectors without NaN."""
    return float(np.corrcoef(x, y)[0, 1]) if _varies(x) and _varies(y) else math.nan


def spearman(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's correlation of the ranks, with ties at their mean rank."""
    return pearson(_midranks(x), _midranks(y))


def kendall_tau_a(x: np.ndarray, y: np.ndarray) -> float:
    """(concordant - discordant) / (n (n - 1) / 2), from tau-b by putting the ties back in its denominator."""
    if not (_varies(x) and _varies(y)):
        return math.nan
    total = math.comb(len(x), 2)
    ties = (np.unique(values, return_counts=True)[1] for values in (x, y))
    untied = math.prod(total - int(counts @ (counts - 1)) // 2 for counts in ties)
    return round(stats.kendalltau(x, y, method="asymptotic").statistic * math.sqrt(untied)) / total


METHODS: dict[str, Correlation] = {"pearson": pearson, "spearman": spearman, "kendall_tau_a": kendall_tau_a}


def compare(
    model: np.ndarray, data: np.ndarray, method: str, *, resamples: int = 1000, seed: int = 0
) -> list[Comparison]:
    """Correlate each layer of `model` (layers x pairs) with each subject of `data` (subjects x pairs).

    The value is the mean over subjects, each on the pairs that are NaN on neither side; a subject with fewer
    than three such pairs, or with one value throughout, is left out. The 95% interval is a percentile
    bootstrap over stimuli, and p is one-sided, from permuting the stimulus labels. Every layer meets the same
    resamples, so its result does not depend on which other layers are given.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    correlate = METHODS[method]
    data = np.asarray(data, dtype=np.float64)
    n = _count_stimuli(model, data)
    ceiling = noise_ceiling(data, correlate)
    measured = ~np.isnan(data).all(axis=0)
    data = data[[_varies(subject[~np.isnan(subject)]) for subject in data]]
    comparisons = []
    step = max(1, _LAYER_BLOCK // max(1, data.shape[1]))
    for start in range(0, len(model), step):
        layers = np.asarray(model[start : start + step], dtype=np.float64)
        values = _mean_correlations(layers, data, correlate)
        inference = np.full((len(layers), 3), np.nan)
        if resamples and (defined := ~np.isnan(values)).any():
            inference[defined, :2] = _interval(layers[defined], data, correlate, n, resamples, seed)
            inference[defined, 2] = _p_values(layers[defined], data, correlate, n, resamples, seed)
        for layer, value, (low, high, p) in zip(layers, values.tolist(), inference.tolist(), strict=True):
            n_pairs = int((measured & ~np.isnan(layer)).sum())
            comparisons.append(Comparison(value, low, high, p, *ceiling, n_pairs))
    return comparisons


def noise_ceiling(data: np.ndarray, correlate: Correlation) -> tuple[float, float]:
    """Each subject's correlation with the mean of the others (low) and of all (high), averaged.

    Subjects are z-scored or ranked before they are averaged (Nili et al. 2014).
    """
    if len(data) < 2:
        return math.nan, math.nan
    scores = _standard(data) if correlate is pearson else _ranks(data)
    present, scores = ~np.isnan(scores), np.nan_to_num(scores)
    total, count = scores.sum(axis=0), present.sum(axis=0)
    everyone = _ratio(total, count)
    bounds = [
        [_on_shared_pairs(subject, pool, correlate) for pool in (_ratio(total - own, count - has), everyone)]
        for subject, own, has in zip(data, scores, present, strict=True)
    ]
    low, high = _mean(np.array(bounds)).tolist()
    return low, math.nan if math.isnan(low) else high


def cka(squared_a: np.ndarray, squared_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Biased and debiased linear CKA (layers_a x layers_b) from squared Euclidean distances (layers x pairs).

    Centring a matrix of squared distances gives -2 times the centred Gram matrix, so CKA is the cosine
    between two centred distance matrices. With row sums r and grand sum s, their inner product is

        <A, B> - 2 r_A . r_B / n + s_A s_B / n^2                      double centring (biased)
        <A, B> - 2 r_A . r_B / (n - 2) + s_A s_B / ((n - 1)(n - 2))   U-centring (debiased; n > 3)
    """
    a, b = (np.atleast_2d(np.asarray(squared, dtype=np.float64)) for squared in (squared_a, squared_b))
    n = _count_stimuli(a, b)
    rows_a, rows_b, across = _row_sums(a, n), _row_sums(b, n), 2 * (a @ b.T)

    def cosines(per_row: int, per_cell: int) -> np.ndarray:
        def norms(layers: np.ndarray, rows: np.ndarray) -> np.ndarray:
            raw = 2 * np.vecdot(layers, layers)
            return _root(raw - 2 * np.vecdot(rows, rows) / per_row + rows.sum(axis=1) ** 2 / per_cell, raw)

        grand = np.outer(rows_a.sum(axis=1), rows_b.sum(axis=1))
        inner = across - 2 * rows_a @ rows_b.T / per_row + grand / per_cell
        return inner / np.outer(norms(a, rows_a), norms(b, rows_b))

    return cosines(n, n * n), cosines(n - 2, (n - 1) * (n - 2)) if n > 3 else np.full_like(across, np.nan)


def _row_sums(condensed: np.ndarray, n: int) -> np.ndarray:
    sums = np.zeros((len(condensed), n))
    for row, right in enumerate(np.split(condensed, np.cumsum(np.arange(n - 1, 1, -1)), axis=1)):
        sums[:, row] += right.sum(axis=1)
        sums[:, row + 1 :] += right
    return sums


def _interval(
    layers: np.ndarray, data: np.ndarray, correlate: Correlation, n: int, resamples: int, seed: int
) -> np.ndarray:
    """Layers x 2. Drawing stimuli i and j a and b times gives their pair the weight ab, and no self-pairs."""
    first, second = np.triu_indices(n, 1)
    counts = np.random.default_rng([seed, 0]).multinomial(n, np.full(n, 1 / n), resamples).T.astype(float)
    total, defined = np.zeros((2, len(layers), resamples))
    for members in _by_missing_pairs(layers):
        for subjects in _by_missing_pairs(data):
            pairs = np.flatnonzero(~np.isnan(layers[members[0]] + data[subjects[0]]))
            if len(pairs) < _FEWEST_PAIRS:
                continue
            summed = _weighted(layers[members][:, pairs], data[subjects][:, pairs], correlate)
            i, j = first[pairs], second[pairs]
            for block in _blocks(resamples, len(pairs)):
                drawn = np.ascontiguousarray(counts[:, block])
                sums, terms = summed(drawn[i] * drawn[j])
                total[members, block] += sums
                defined[members, block] += terms
    kept = [means[~np.isnan(means)] for means in _ratio(total, defined)]
    return np.array([np.percentile(k, [2.5, 97.5]) if 2 * len(k) > resamples else [np.nan] * 2 for k in kept])


def _weighted(
    layers: np.ndarray, data: np.ndarray, correlate: Correlation
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """From weights (pairs x resamples) to the sum and number of defined correlations (layers x resamples)."""

    def repeating(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        repeats = [np.repeat(np.arange(len(column)), column.astype(int)) for column in weights.T]
        each = np.array([[[correlate(x[k], y[k]) for k in repeats] for x in layers] for y in data])
        each[..., np.count_nonzero(weights, axis=0) < _FEWEST_PAIRS] = np.nan
        return np.nansum(each, axis=0), (~np.isnan(each)).sum(axis=0)

    if correlate is kendall_tau_a:
        return repeating
    centring = _centred_values if correlate is pearson else _centred_ranks
    centred_layers, centred_subjects = ([centring(row) for row in rows] for rows in (layers, data))

    def linear(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A sum of correlations is one product with the sum of the subjects' unit vectors.
        size = np.where(np.count_nonzero(weights, axis=0) < _FEWEST_PAIRS, np.nan, weights.sum(axis=0))
        pooled, subjects = np.zeros_like(weights), np.zeros(len(size))
        for y in (centred(weights) for centred in centred_subjects):
            norm = _root(np.einsum("pb,pb,pb->b", weights, y, y), size)
            pooled += y * np.nan_to_num(1 / norm)
            subjects += ~np.isnan(norm)
        pooled *= weights
        sums = [
            np.einsum("pb,pb->b", x, pooled) / _root(np.einsum("pb,pb,pb->b", weights, x, x), size)
            for x in (centred(weights) for centred in centred_layers)
        ]
        return np.nan_to_num(sums), subjects * ~np.isnan(sums)

    return linear


def _centred_values(values: np.ndarray) -> Statistic:
    scores = np.nan_to_num(_standard(values[None])[0])
    return lambda weights: scores[:, None] - _ratio(scores @ weights, weights.sum(axis=0))


def _centred_ranks(values: np.ndarray) -> Statistic:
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


def _p_values(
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
    return (1 + (null >= observed - _NEGLIGIBLE).sum(axis=1)) / (1 + (~np.isnan(null)).sum(axis=1))


def _relabelled(layers: np.ndarray, data: np.ndarray, correlate: Correlation) -> Statistic:
    """From new orders of the data's pairs (resamples x pairs) to mean correlations (layers x resamples).

    Ranks are taken once. With missing pairs that is not quite Spearman's value, but the test is still exact,
    because the observed order is scored in the same way.
    """
    if correlate is kendall_tau_a:
        return lambda moved: np.transpose([_mean_correlations(layers, data[:, m], correlate) for m in moved])
    x, y = (_standard(rows if correlate is pearson else _ranks(rows)) for rows in (layers, data))
    if not (np.isnan(x).any() or np.isnan(y).any()):
        pooled = y.mean(axis=0) / y.shape[1]
        return lambda moved: x @ pooled[moved].T
    has_x, x = (~np.isnan(x)).astype(float), np.nan_to_num(x)
    x_squared = x * x

    def masked(y: np.ndarray) -> np.ndarray:
        has_y, y = (~np.isnan(y)).astype(float), np.nan_to_num(y)
        size, sum_x, sum_y = has_x @ has_y, x @ has_y, has_x @ y
        size[size < _FEWEST_PAIRS] = np.nan
        spread_x = _root(x_squared @ has_y - sum_x**2 / size, size)
        spread_y = _root(has_x @ (y * y) - sum_y**2 / size, size)
        return (x @ y - sum_x * sum_y / size) / (spread_x * spread_y)

    return lambda moved: _mean(np.array([masked(subject[moved].T) for subject in y]))


def _mean_correlations(layers: np.ndarray, data: np.ndarray, correlate: Correlation) -> np.ndarray:
    each = [[_on_shared_pairs(layer, subject, correlate) for layer in layers] for subject in data]
    return _mean(np.reshape(each, (len(data), len(layers))))


def _on_shared_pairs(x: np.ndarray, y: np.ndarray, correlate: Correlation) -> float:
    shared = ~np.isnan(x + y)
    return correlate(x[shared], y[shared])


def _by_missing_pairs(rows: np.ndarray) -> Iterable[list[int]]:
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[np.packbits(np.isnan(row)).tobytes()].append(index)
    return groups.values()


def _blocks(resamples: int, pairs: int) -> Iterator[slice]:
    step = max(1, _BLOCK // pairs)
    return (slice(start, start + step) for start in range(0, resamples, step))


def _count_stimuli(a: np.ndarray, b: np.ndarray) -> int:
    n = (1 + math.isqrt(1 + 8 * a.shape[-1])) // 2
    if not a.shape[1:] == b.shape[1:] == (math.comb(n, 2),):
        raise ValueError(f"Expected two stacks of condensed matrices of one size, not {a.shape} and {b.shape}.")
    return n


def _varies(values: np.ndarray) -> bool:
    return len(values) >= _FEWEST_PAIRS and bool(values.min() < values.max())


def _standard(rows: np.ndarray) -> np.ndarray:
    """Each row's z-scores. NaN stays NaN, and a constant row becomes NaN."""
    mean = _mean(rows.T)[:, None]
    variance = _mean(((rows - mean) ** 2).T)[:, None]
    return (rows - mean) / _root(variance, _NEGLIGIBLE * mean**2)


def _ranks(rows: np.ndarray) -> np.ndarray:
    """Each row's centred ranks, stretched to a common range where some rows have fewer values."""
    sizes = (~np.isnan(rows)).sum(axis=1, keepdims=True)
    ranks = np.array([_midranks(row) for row in rows])  # NaN sorts last, so it displaces nothing.
    return np.where(np.isnan(rows), np.nan, ranks - sizes / 2) * _ratio(sizes.max(), sizes)


def _midranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1/2. Several times faster than SciPy's `rankdata`, which needs a stable sort."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[group]


def _mean(values: np.ndarray) -> np.ndarray:
    """The mean along the first axis of what is not NaN, without nanmean's warning when nothing is."""
    return _ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


def _ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count > 0, count, np.nan)


def _root(squares: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The square root, or NaN where `squares` is no more than the rounding error of a sum of size `scale`."""
    return np.sqrt(np.where(squares > _NEGLIGIBLE * scale, squares, np.nan))
