"""Pairs of images, grouped so that each group's rows fit in memory and are read once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from actstore.store.arrays import TaggedRow

# One image, or the mean of several.
Point = tuple[TaggedRow, ...]
Pairs = tuple[np.ndarray, np.ndarray]

# The fewer the images in a tile, the more units are constant over them; but each tile costs a task.
SPARSE_ROWS = 8


@dataclass(frozen=True)
class Tile:
    """Some points and pairs of them: those `listed`, or each before `split` with each after, or else all."""

    points: Sequence[Point]
    listed: Pairs | None = None
    split: int = 0

    @property
    def pairs(self) -> Pairs:
        count = len(self.points)
        if self.listed is not None:
            return self.listed
        left, right = np.indices((self.split, count - self.split)) if self.split else np.triu_indices(count, 1)
        return left.ravel(), right.ravel() + self.split

    @property
    def is_sparse(self) -> bool:
        """Whether its pairs are quicker to take one by one than all together."""
        return self.listed is not None and len(self.listed[0]) <= 2 * len(self.points)

    @property
    def rows(self) -> list[TaggedRow]:
        return [row for point in self.points for row in point]

    def averaged(self, block: np.ndarray) -> np.ndarray:
        """From the values of `rows` to those of `points`."""
        if len(block) == len(self.points):
            return block
        ends = np.cumsum([len(point) for point in self.points])
        return np.stack([group.mean(axis=0, dtype=np.float64) for group in np.split(block, ends[:-1])])

    def only(self, chosen: np.ndarray) -> Tile:
        """The tile of some of these pairs, without the points that they do not need."""
        used, places = np.unique(np.stack([side[chosen] for side in self.pairs]), return_inverse=True)
        return Tile([self.points[index] for index in used], (places[0], places[1]))


def tile_pairs(pairs: Sequence[tuple[Point, Point]], side: int) -> list[tuple[Tile, list[int]]]:
    """Tiles of at most twice `side` points, each with the positions in `pairs` of its own pairs."""
    order = {point: index for index, point in enumerate(dict.fromkeys(point for pair in pairs for point in pair))}
    sparse = len(pairs) <= 2 * len(order)
    groups = _runs(pairs, min(SPARSE_ROWS, 2 * side)) if sparse else _squares(pairs, order, side)
    tiles = []
    for group in groups:
        points = sorted({point for position in group for point in pairs[position]}, key=order.__getitem__)
        place = {point: index for index, point in enumerate(points)}
        left, right = np.sort([[place[point] for point in pairs[position]] for position in group]).T
        tiles.append((Tile(points, (left, right)), group))
    return tiles


def _runs(pairs: Sequence[tuple[Point, Point]], most: int) -> Iterator[list[int]]:
    """Neighbouring pairs belong to one item, and so share their images."""
    group: list[int] = []
    points: set[Point] = set()
    for position, pair in enumerate(pairs):
        if len(points.union(pair)) > most:
            yield group
            group, points = [], set()
        group.append(position)
        points.update(pair)
    if group:
        yield group


def _squares(pairs: Sequence[tuple[Point, Point]], order: dict[Point, int], side: int) -> Iterator[list[int]]:
    side = len(order) if len(order) <= 2 * side else side
    groups = defaultdict(list)
    for position, pair in enumerate(pairs):
        groups[frozenset(order[point] // side for point in pair)].append(position)
    return iter(groups.values())
