"""Distance metrics. Each is a sum that can be taken over blocks of units, and a finishing step.

Sums are in float64, and results mean what `scipy.spatial.distance` means.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from actstore.errors import ActstoreError, unknown
from actstore.plugins import definition_digest, plugin_file
from actstore.query.scan import Block
from actstore.query.sums import Again, Moments, Summation, absolute_differences, moments, products
from actstore.query.tiles import Tile
from actstore.store.staleness import Input, Source

# A variance below this share of the squared mean is rounding error: the vector is constant.
FLAT = 1e-26


def euclidean(pair: Moments) -> np.ndarray:
    return np.sqrt(pair.apart)


def _spreads(pair: Moments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centred lengths a and b, and 2ab times the correlation distance, which keeps its digits for near twins."""
    a, b = (
        np.sqrt(np.where(square <= FLAT * pair.units * mean**2, 0, square))
        for square, mean in ((pair.square_u, pair.mean_u), (pair.square_v, pair.mean_v))
    )
    return a, b, np.where(a * b == 0, 0, pair.centred_apart - (a - b) ** 2)


def correlation(pair: Moments) -> np.ndarray:
    """The cosine distance once each vector's mean is taken from it: (|u - v|² - (|u| - |v|)²) / 2|u||v|."""
    a, b, turned = _spreads(pair)
    distance = turned / np.where(a * b > 0, 2 * a * b, np.nan)
    return np.where(pair.apart == 0, 0, distance.clip(0, 2))


def cosine(pair: Moments) -> np.ndarray:
    """Half the squared gap between the unit vectors, in three parts of which none cancels at a large offset: along
    the constant vector, across it, and around it."""
    a, b, turned = _spreads(pair)
    along_u, along_v = np.sqrt(pair.units) * pair.mean_u, np.sqrt(pair.units) * pair.mean_v
    u, v = (np.where(length > 0, length, np.nan) for length in (np.hypot(a, along_u), np.hypot(b, along_v)))
    distance = ((along_u / u - along_v / v) ** 2 + (a / u - b / v) ** 2 + turned / (u * v)) / 2
    return np.where(pair.apart == 0, 0, distance.clip(0, 2))


def ranks(rows: np.ndarray) -> np.ndarray:
    """Each row's ranks, ties averaged, doubled and centred so that float32 holds them exactly."""
    units = rows.shape[1]
    ranked = np.empty(rows.shape, np.float32 if units <= 2**24 else np.float64)
    for row, out in zip(rows, ranked, strict=True):
        _, places, ties = np.unique(row, return_inverse=True, return_counts=True)
        out[:] = (2 * ties.cumsum() - ties - units)[places] if np.isfinite(row).all() else np.nan
    return ranked


def _unchanged(values: Any, *_: object) -> Any:
    return values


@dataclass(frozen=True)
class Summary:
    """What is gathered from the blocks. Metrics with the same summary share its cost."""

    name: str
    add: Summation = field(compare=False)
    resolve: Callable[[Any, Tile, Again], Any] = field(default=_unchanged, compare=False)
    # Applied first, by a metric that needs each image's whole layer at once.
    whole: Callable[[np.ndarray], np.ndarray] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Metric:
    summary: Summary
    finish: Callable[[Any], np.ndarray] = _unchanged
    # Results are stale once it changes. For the user's own `function`, it is a digest of that.
    version: str = "1"
    function: Callable[..., Any] | None = None

    @property
    def follows_from_gram(self) -> bool:
        """Whether a layer's Gram matrix gives it. All such metrics share one read of the activations."""
        return self.summary == MOMENTS

    def source(self, name: str) -> Source:
        return Source.in_file(
            Input("metric", name), self.version, plugin_file(self.function) if self.function else None
        )


MOMENTS = Summary("moments", products, moments)
METRICS = {
    "euclidean": Metric(MOMENTS, euclidean),
    "cosine": Metric(MOMENTS, cosine),
    "correlation": Metric(MOMENTS, correlation),
    "cityblock": Metric(Summary("differences", absolute_differences)),
    "spearman": Metric(Summary("ranks", products, moments, whole=ranks), correlation),
}
BUILT_IN = tuple(METRICS)


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    found = METRICS[name]
    return replace(found, version=definition_digest(found.function)) if found.function else found


def metric(function: Callable[[np.ndarray, np.ndarray], float]) -> Callable[[np.ndarray, np.ndarray], float]:
    """Decorate a symmetric function of two float64 vectors to make it a metric, under the function's name."""
    if function.__name__ in BUILT_IN:
        raise ActstoreError(f"{function.__name__} is a built-in metric. Give your function another name.")

    def each_pair(block: Block, tile: Tile) -> np.ndarray:
        rows, pairs = block.values, zip(*tile.pairs, strict=True)
        return np.array([function(rows[u].astype(np.float64), rows[v].astype(np.float64)) for u, v in pairs], float)

    name = function.__name__
    METRICS[name] = Metric(Summary(f"own {name}", each_pair, whole=_unchanged), function=function)
    return function
