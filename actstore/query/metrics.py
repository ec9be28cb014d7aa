"""Distance metrics. Each is a sum that can be taken over blocks of units, and a finishing step.

Sums are in float64, and results mean what `scipy.spatial.distance` means.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from actstore.errors import ActstoreError, unknown
from actstore.query.scan import Block, slabs
from actstore.query.tiles import Tile

Summation = Callable[[Block, Tile], Any]
# Reads the layer once more, to take a sum for a tile.
Again = Callable[[Summation, Tile], np.ndarray]

# A squared distance from products has an error of about 1e-15 of the squared lengths. Below this share of
# them it would show, and the pair's differences are summed directly.
CLOSE = 1e-6
# A variance below this share of the mean square is rounding error: the vector is constant.
FLAT = 1e-13
PAIRS_AT_ONCE = 64


@dataclass
class Products:
    """Over `units` units: each point's sum and sum of squares, and the dot products between points."""

    units: int
    sums: np.ndarray
    squares: np.ndarray
    dots: np.ndarray

    def __iadd__(self, other: Products) -> Products:
        self.units += other.units
        self.sums += other.sums
        self.squares += other.squares
        self.dots += other.dots
        return self


@dataclass(frozen=True)
class Moments:
    """For each pair (u, v): their sums, their squared lengths, and |u - v|², exact however small."""

    units: int
    sum_u: np.ndarray
    sum_v: np.ndarray
    square_u: np.ndarray
    square_v: np.ndarray
    apart: np.ndarray


def products(block: Block, tile: Tile) -> Products:
    (count, units), split = block.values.shape, tile.split
    # The constant units add the same to every sum.
    shared = block.constant.astype(np.float64)
    square = shared @ shared
    sums, squares = np.full(count, shared.sum()), np.full(count, square)
    dots = np.full((split or count, count - split), square)
    listed = set(zip(*(side.tolist() for side in tile.pairs), strict=True)) if tile.is_sparse else None
    squares_on_diagonal = not (listed or split)
    ones = np.ones(0)
    for slab in slabs(block.values):
        values = slab.astype(np.float64)
        ones = ones if len(ones) == values.shape[1] else np.ones(values.shape[1])
        sums += values @ ones
        if not squares_on_diagonal:
            squares += np.vecdot(values, values)
        if listed:
            for u, v in listed:
                dots[u, v] += values[u] @ values[v]
        else:
            dots += values[: split or count] @ values[split:].T
    return Products(units + len(shared), sums, dots.diagonal().copy() if squares_on_diagonal else squares, dots)


def powered_differences(power: int, block: Block, tile: Tile) -> np.ndarray:
    """Σ |u - v|^power for each pair. A float32 difference is exact for close values, and within 6e-8 for others."""
    left, right = tile.pairs
    total = np.zeros(len(left))
    for slab in slabs(block.values, narrowest=2048):
        ones = np.ones(slab.shape[1])
        for start in range(0, len(left), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            gaps = np.abs(slab[left[some]] - slab[right[some]]).astype(np.float64)
            total[some] += gaps @ ones if power == 1 else np.vecdot(gaps, gaps)
    return total


def moments(total: Products, tile: Tile, again: Again) -> Moments:
    """|u - v|² = |u|² + |v|² - 2 u·v, except where that would cancel."""
    left, right = tile.pairs
    square_u, square_v = total.squares[left], total.squares[right]
    apart = square_u + square_v - 2 * total.dots[left, right - tile.split]
    if (close := apart < CLOSE * (square_u + square_v)).any():
        apart[close] = again(partial(powered_differences, 2), tile.only(close))
    return Moments(total.units, total.sums[left], total.sums[right], square_u, square_v, apart)


def euclidean(pair: Moments) -> np.ndarray:
    return np.sqrt(pair.apart)


def cosine(pair: Moments) -> np.ndarray:
    """1 - u·v / |u||v|, as (|u - v|² - (|u| - |v|)²) / 2|u||v|, which keeps its digits for near twins."""
    length_u, length_v = np.sqrt(pair.square_u), np.sqrt(pair.square_v)
    scale = 2 * length_u * length_v
    distance = (pair.apart - (length_u - length_v) ** 2) / np.where(scale > 0, scale, np.nan)
    return np.where(pair.apart == 0, 0, distance.clip(0, 2))


def correlation(pair: Moments) -> np.ndarray:
    """The cosine distance once each vector's mean is taken from it."""

    def centred(square: np.ndarray, total: np.ndarray) -> np.ndarray:
        spread = square - total**2 / pair.units
        return np.where(spread > FLAT * square, spread, 0)

    apart = pair.apart - (pair.sum_u - pair.sum_v) ** 2 / pair.units
    square_u, square_v = centred(pair.square_u, pair.sum_u), centred(pair.square_v, pair.sum_v)
    distance = cosine(Moments(pair.units, pair.sum_u, pair.sum_v, square_u, square_v, apart))
    return np.where(pair.apart == 0, 0, np.where(square_u * square_v > 0, distance, np.nan))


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
    # Part of each result's fingerprint.
    version: str = "1"


MOMENTS = Summary("moments", products, moments)
METRICS = {
    "euclidean": Metric(MOMENTS, euclidean),
    "cosine": Metric(MOMENTS, cosine),
    "correlation": Metric(MOMENTS, correlation),
    "cityblock": Metric(Summary("differences", partial(powered_differences, 1))),
    "spearman": Metric(Summary("ranks", products, moments, whole=ranks), correlation),
}
BUILT_IN = tuple(METRICS)


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name]


def metric(function: Callable[[np.ndarray, np.ndarray], float]) -> Callable[[np.ndarray, np.ndarray], float]:
    """Decorate a symmetric function of two float64 vectors to make it a metric, under the function's name."""
    if function.__name__ in BUILT_IN:
        raise ActstoreError(f"{function.__name__} is a built-in metric. Give your function another name.")

    def each_pair(block: Block, tile: Tile) -> np.ndarray:
        rows, pairs = block.values, zip(*tile.pairs, strict=True)
        return np.array([function(rows[u].astype(np.float64), rows[v].astype(np.float64)) for u, v in pairs], float)

    # The function may have been edited, so results from an earlier definition of it never count as done.
    version = uuid4().hex
    METRICS[function.__name__] = Metric(Summary(version, each_pair, whole=_unchanged), version=version)
    return function
