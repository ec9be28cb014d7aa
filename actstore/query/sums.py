"""The float64 sums over a layer's units from which distances follow: products, and differences for close pairs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from actstore.query.scan import Block, slabs
from actstore.query.tiles import Tile

Summation = Callable[[Block, Tile], Any]
# Reads the layer once more, to take a sum for a tile.
Again = Callable[[Summation, Tile], np.ndarray]

# A squared distance from products has an error of about 1e-15 of the squared lengths. Below this share of
# them it would show, and the pair's differences are summed directly.
CLOSE = 1e-6
# A block whose squared mean is more than this many times its variance is centred before its products are taken.
OFFSET = 100
PAIRS_AT_ONCE = 64


@dataclass
class Products:
    """Over `units` units: each point's mean, and the squares and dot products of the points less their means.

    `dots` is (points, points), or in a tile that is split, (those before, those after).
    """

    units: int
    means: np.ndarray
    squares: np.ndarray
    dots: np.ndarray

    def __iadd__(self, other: Products) -> Products:
        """Chan's rule: the products about the common mean gain those of the gap between the two means."""
        if units := self.units + other.units:
            gap, weight = other.means - self.means, self.units * other.units / units
            self.means = self.means + gap * (other.units / units)
            self.squares = self.squares + other.squares + weight * (gap * gap)
            self.dots += other.dots
            self.dots += weight * _outer(gap, self.dots.shape)
            self.units = units
        return self


def _outer(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.outer(values[: shape[0]], values[-shape[1] :])


@dataclass(frozen=True)
class Moments:
    """For each pair (u, v): their means, the squared lengths of u and v less their means, |u - v|², and the same
    for the centred vectors. The last two are exact however small."""

    units: int
    mean_u: np.ndarray
    mean_v: np.ndarray
    square_u: np.ndarray
    square_v: np.ndarray
    apart: np.ndarray
    centred_apart: np.ndarray

    @classmethod
    def of(
        cls,
        units: int,
        mean_u: np.ndarray,
        mean_v: np.ndarray,
        square_u: np.ndarray,
        square_v: np.ndarray,
        dots: np.ndarray,
    ) -> Moments:
        """|u - v|² = |u|² + |v|² - 2 u·v. Close pairs are yet to be put right."""
        centred = square_u + square_v - 2 * dots
        return cls(units, mean_u, mean_v, square_u, square_v, centred + units * (mean_u - mean_v) ** 2, centred)

    def table(self) -> np.ndarray:
        """(6, pairs), from which `Moments(units, *table)` makes them again."""
        return np.stack([self.mean_u, self.mean_v, self.square_u, self.square_v, self.apart, self.centred_apart])


def products(block: Block, tile: Tile) -> Products:
    total = _about(None, block.values, tile)
    if (total.units * total.means**2 > OFFSET * total.squares).any():
        total = _about(total.means, block.values, tile)
    if len(block.constant):  # these units add the same to every sum
        shared = block.constant.astype(np.float64)
        shared -= (mean := shared.mean())
        square, ones = shared @ shared, np.ones(len(total.means))
        total += Products(len(shared), mean * ones, square * ones, np.full(total.dots.shape, square))
    return total


def _about(shift: np.ndarray | None, block: np.ndarray, tile: Tile) -> Products:
    """The products, summed after taking `shift` from each row so that its mean does not swamp them."""
    (count, units), split = block.shape, tile.split
    sums, squares, dots = np.zeros(count), np.zeros(count), np.zeros((split or count, count - split))
    listed = set(zip(*(side.tolist() for side in tile.pairs), strict=True)) if tile.is_sparse else None
    squares_on_diagonal = not (listed or split)
    ones = np.ones(0)
    for slab in slabs(block):
        values = slab.astype(np.float64) if shift is None else slab - shift[:, None]
        ones = ones if len(ones) == values.shape[1] else np.ones(values.shape[1])
        sums += values @ ones
        if not squares_on_diagonal:
            squares += np.vecdot(values, values)
        if listed:
            for u, v in listed:
                dots[u, v] += values[u] @ values[v]
        else:
            dots += values[: split or count] @ values[split:].T
    means = sums / max(1, units)
    dots -= units * _outer(means, dots.shape)
    squares = dots.diagonal().copy() if squares_on_diagonal else squares - units * means**2
    return Products(units, means if shift is None else means + shift, squares, dots)


def absolute_differences(block: Block, tile: Tile) -> np.ndarray:
    """Σ |u - v| for each pair. A float32 difference is exact for close values, and within 6e-8 for others."""
    left, right = tile.pairs
    total = np.zeros(len(left))
    for slab in slabs(block.values, narrowest=2048):
        ones = np.ones(slab.shape[1])
        for start in range(0, len(left), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            total[some] += np.abs(slab[left[some]] - slab[right[some]]).astype(np.float64) @ ones
    return total


def squared_differences(offsets: np.ndarray, block: Block, tile: Tile) -> np.ndarray:
    """(2, pairs): Σ (u - v)², and Σ (u - v - offset)²."""
    left, right = tile.pairs
    total = np.stack([np.zeros(len(left)), len(block.constant) * offsets**2])
    for slab in slabs(block.values, narrowest=2048):
        for start in range(0, len(left), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            gaps = np.subtract(slab[left[some]], slab[right[some]], dtype=np.float64)
            total[0, some] += np.vecdot(gaps, gaps)
            gaps -= offsets[some, None]
            total[1, some] += np.vecdot(gaps, gaps)
    return total


def close_pairs(total: Products, tile: Tile, again: Again) -> tuple[np.ndarray, np.ndarray]:
    """Which of the tile's pairs would cancel in products; and their `squared_differences`, from a second read."""
    left, right = tile.pairs
    squares = total.squares[left] + total.squares[right]
    close = squares - 2 * total.dots[left, right - tile.split] <= CLOSE * squares
    if not close.any():
        return close, np.empty((2, 0))
    offsets = total.means[left[close]] - total.means[right[close]]
    return close, again(partial(squared_differences, offsets), tile.only(close))


def moments(total: Products, tile: Tile, again: Again) -> Moments:
    left, right = tile.pairs
    sides = total.means[left], total.means[right], total.squares[left], total.squares[right]
    pairs = Moments.of(total.units, *sides, total.dots[left, right - tile.split])
    close, (pairs.apart[close], pairs.centred_apart[close]) = close_pairs(total, tile, again)
    return pairs
