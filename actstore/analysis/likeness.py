"""How like the brain each model is over a study's properties, and which models differ reliably.

Likeness is actstore's own summary, not a published score: the mean over properties of value / brain, clipped to 0..1,
taking each property's weakest measure.

Clipping and minima defeat the jackknife, so the measures are redrawn from the distribution that their jackknife
implies: value + Σ w_g d_g / sqrt(χ²(n - 1) / (n - 1)) over the n groups g. Here d_g is the centred value without g,
times sqrt((n - 1) / n), and w_g is standard normal. Models share each w_g, so they meet the same redrawn stimuli.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from actstore.analysis.corrections import holm
from actstore.analysis.properties import Criterion, Property

DRAWS = 4000
# A model with a smaller share of the properties that the best covered one has is not ranked, so that one with a
# single set does not take the others' properties away.
LEAST_COVERAGE = 0.5


class AtOutput(NamedTuple):
    """One measure of one model: its set, its value, and its value without each group of stimuli."""

    stimuli: str
    value: float
    leave_one_out: Mapping[str, float]


# By model and criterion.
Results = Mapping[str, Mapping[Criterion, AtOutput]]


class Likeness(NamedTuple):
    model: str
    value: float
    ci_low: float
    ci_high: float


class Difference(NamedTuple):
    """The likeness of `model_a`, which is the higher, less that of `model_b`."""

    model_a: str
    model_b: str
    value: float
    ci_low: float
    ci_high: float
    p: float
    p_corrected: float


class Ranking(NamedTuple):
    """From the most like the brain to the least, on the `properties` that all these models have."""

    properties: list[str]
    likeness: list[Likeness]
    differences: list[Difference]


def rank(properties: Sequence[Property], results: Results) -> Ranking:
    had = {model: {row.name for row in properties if _is_scored(row, found)} for model, found in results.items()}
    most = max(map(len, had.values()), default=0)
    models = [model for model, names in had.items() if names and len(names) >= LEAST_COVERAGE * most]
    shared = [row for row in properties if models and all(row.name in had[model] for model in models)]
    if not shared:
        return Ranking([], [], [])
    # The first of each model's scores is from its values as they are, and the rest from the redrawn ones.
    scores = dict.fromkeys(models, np.zeros(1 + DRAWS))
    for row in shared:
        by_test = [_scores(test, {model: results[model][test] for model in models}) for test in _scored_tests(row)]
        for model in models:
            scores[model] = scores[model] + np.min([it[model] for it in by_test], axis=0).clip(0, 1) / len(shared)
    models.sort(key=lambda model: (-scores[model][0], model))
    likeness = [Likeness(model, *np.clip(_interval(scores[model]), 0, 1).tolist()) for model in models]
    return Ranking([row.name for row in shared], likeness, list(_differences(models, scores)))


def _scored_tests(row: Property) -> list[Criterion]:
    return [test for test in row.criteria if test.is_scored]


def _is_scored(row: Property, found: Mapping[Criterion, AtOutput]) -> bool:
    if row.given and not (row.given in found and row.given.has_sign(found[row.given].value)):
        return False
    tests = _scored_tests(row)
    return bool(tests) and all(test in found and len(found[test].leave_one_out) > 1 for test in tests)


def _scores(test: Criterion, found: Mapping[str, AtOutput]) -> dict[str, np.ndarray]:
    return {model: test.score(_redrawn(own)) for model, own in found.items()}


def _redrawn(found: AtOutput) -> np.ndarray:
    """The value, and then its redrawn values. Seeds follow the names, so that no other model's presence matters."""
    without = np.array(list(found.leave_one_out.values()))
    freedom = len(without) - 1
    weights = np.stack([_rng(found.stimuli, group).standard_normal(DRAWS) for group in found.leave_one_out])
    errors = np.sqrt(freedom / len(without)) * (without - without.mean()) @ weights
    widening = np.sqrt(freedom / _rng(found.stimuli).chisquare(freedom, DRAWS))
    return found.value + np.append(0, errors * widening)


def _rng(*names: str) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode()) for name in names])


def _interval(scores: np.ndarray) -> tuple[float, float, float]:
    """The value, and either side of it the distance within which 95% of the redrawn values lie."""
    reach = float(np.quantile(np.abs(scores[1:] - scores[0]), 0.95))
    return float(scores[0]), float(scores[0]) - reach, float(scores[0]) + reach


def _differences(models: Sequence[str], scores: Mapping[str, np.ndarray]) -> Iterator[Difference]:
    """p is that of a normal distribution with the interval's width, since a count of draws is too coarse to correct."""
    from scipy.special import ndtr, ndtri

    pairs = list(combinations(models, 2))
    intervals = [_interval(scores[a] - scores[b]) for a, b in pairs]
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.array([np.divide(value * ndtri(0.975), high - value) for value, _, high in intervals])
    p = np.nan_to_num(2 * ndtr(-z), nan=1)
    for models_of, interval, own, corrected in zip(pairs, intervals, p.tolist(), holm(p).tolist(), strict=True):
        yield Difference(*models_of, *interval, own, corrected)
