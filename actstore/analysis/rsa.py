"""Representational similarity analysis: each layer's distances against measured ones."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from actstore.analysis.correlations import (
    METHODS,
    Correlation,
    centred_ranks,
    count_stimuli,
    defined_mean,
    divided,
    kendall_tau_a,
    mean_correlations,
    on_shared_pairs,
    pearson,
    varies,
    z_scores,
)
from actstore.analysis.resampling import bootstrap_interval, p_values
from actstore.errors import unknown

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


def compare(
    model: np.ndarray, data: np.ndarray, method: str, *, resamples: int = 1000, seed: int = 0
) -> Iterator[Comparison]:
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
    n = count_stimuli(model, data)
    ceiling = noise_ceiling(data, correlate)
    measured = ~np.isnan(data).all(axis=0)
    data = data[[varies(subject[~np.isnan(subject)]) for subject in data]]
    # Kendall's tau is slow and shares no work among layers, so each is reported as it is done.
    step = 1 if correlate is kendall_tau_a else max(1, _LAYER_BLOCK // max(1, data.shape[1]))
    for start in range(0, len(model), step):
        layers = np.asarray(model[start : start + step], dtype=np.float64)
        values = mean_correlations(layers, data, correlate)
        inference = np.full((len(layers), 3), np.nan)
        if resamples and (defined := ~np.isnan(values)).any():
            inference[defined, :2] = bootstrap_interval(layers[defined], data, correlate, n, resamples, seed)
            inference[defined, 2] = p_values(layers[defined], data, correlate, n, resamples, seed)
        for layer, value, (low, high, p) in zip(layers, values.tolist(), inference.tolist(), strict=True):
            n_pairs = int((measured & ~np.isnan(layer)).sum())
            yield Comparison(value, low, high, p, *ceiling, n_pairs)


def noise_ceiling(data: np.ndarray, correlate: Correlation) -> tuple[float, float]:
    """Each subject's correlation with the mean of the others (low) and of all (high), averaged.

    Subjects are z-scored or ranked before they are averaged (Nili et al. 2014).
    """
    if len(data) < 2:
        return math.nan, math.nan
    scores = z_scores(data) if correlate is pearson else centred_ranks(data)
    present, scores = ~np.isnan(scores), np.nan_to_num(scores)
    total, count = scores.sum(axis=0), present.sum(axis=0)
    everyone = divided(total, count)
    bounds = [
        [on_shared_pairs(subject, pool, correlate) for pool in (divided(total - own, count - has), everyone)]
        for subject, own, has in zip(data, scores, present, strict=True)
    ]
    low, high = defined_mean(np.array(bounds)).tolist()
    return low, math.nan if math.isnan(low) else high
