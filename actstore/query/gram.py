"""The Gram matrix: one read of a layer gives its images' means and centred dot products, and all else follows.

A whole one takes 4n² bytes on disk and time in n². An effect needs only a few pairs, so for those only their own
entries are computed and kept, unless the whole matrix is there already.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from actstore.engine import Engine
from actstore.errors import ActstoreError
from actstore.identity import fingerprint
from actstore.query.distances import Distances, Pair, pair_distances, pair_moments, tile_side, tile_task
from actstore.query.metrics import Metric, Summary
from actstore.query.scan import Family, families
from actstore.query.sums import CLOSE, Again, Moments, Products, close_pairs, products
from actstore.query.tiles import Tile
from actstore.store import gram as files
from actstore.store.activations import Activations

# A whole matrix is held in memory: 134 MB at this size.
MOST_IMAGES = 4096
# For each cell, while a matrix is put together, written or read.
BYTES_PER_CELL = 24
# Beyond this many pairs times layers, a list of pairs is not kept.
MOST_LISTED = 500_000


@dataclass(frozen=True)
class Gram:
    """For n images, by digest, of a layer of `units` units.

    means: (n,), each image's mean over the units.
    dots: (n, n), (u - mean u) · (v - mean v). The plain dot product is that plus units * mean u * mean v.
    close: (pairs, 4), for pairs i < j in order whose dots would cancel: i, j, |u - v|², and the same once centred.
    """

    images: Sequence[str]
    units: int
    means: np.ndarray
    dots: np.ndarray
    close: np.ndarray

    @classmethod
    def from_numbers(cls, images: Sequence[str], numbers: np.ndarray) -> Gram:
        n = len(images)
        means, triangle, close = np.split(numbers[1:], [n, n + n * (n + 1) // 2])
        dots, start = np.empty((n, n)), 0
        for row in range(n):
            dots[row, row:] = dots[row:, row] = triangle[start : (start := start + n - row)]
        return cls(images, int(numbers[0]), means.copy(), dots, close.reshape(-1, 4).copy())

    def numbers(self) -> np.ndarray:
        """As the store keeps them."""
        triangle = (row[start:] for start, row in enumerate(self.dots))
        return np.concatenate([[self.units], self.means, *triangle, self.close.ravel()])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {digest: place for place, digest in enumerate(self.images)}

    @cached_property
    def _close_keys(self) -> np.ndarray:
        return (self.close[:, 0] * len(self.images) + self.close[:, 1]).astype(np.int64)

    def places(self, found: Activations, names: Sequence[str]) -> np.ndarray:
        return np.array([self._places[found.stimuli.images[name]] for name in names])

    def moments(self, u: np.ndarray, v: np.ndarray) -> Moments:
        """For the images at these places, which broadcast against each other."""
        squares = self.dots.diagonal()
        pairs = Moments.of(self.units, self.means[u], self.means[v], squares[u], squares[v], self.dots[u, v])
        if len(self.close):
            keys = np.minimum(u, v) * len(self.images) + np.maximum(u, v)
            at = np.searchsorted(self._close_keys, keys).clip(max=len(self.close) - 1)
            listed = self._close_keys[at] == keys
            pairs.apart[listed], pairs.centred_apart[listed] = self.close[at[listed], 2:].T
        return pairs

    def moments_of_means(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, bool]:
        """For the mean of the images `u` against that of `v`: a column of `Moments.table`, and whether it is exact.

        With weights w that sum to 0, |Σ w x|² = -½ Σ w_i w_j |x_i - x_j|², which starts from the exact close pairs.
        """
        members, sides = np.unique(np.concatenate([u, v]), return_inverse=True)
        a, b = (np.bincount(side, minlength=len(members)) / len(side) for side in np.split(sides, [len(u)]))
        within, dots, w = self.moments(members[:, None], members), self.dots[np.ix_(members, members)], a - b
        apart, centred = (np.maximum(0, -w @ it @ w / 2) for it in (within.apart, within.centred_apart))
        column = [a @ self.means[members], b @ self.means[members], a @ dots @ a, b @ dots @ b, apart, centred]
        return np.array(column), not centred < CLOSE * (abs(w) @ within.centred_apart @ abs(w))


def stored_gram(found: Activations, layer: str) -> Gram | None:
    stored = files.read_whole(found, layer)
    return stored and Gram.from_numbers(*stored)


def whole_fits(found: Activations, layers: Sequence[str], engine: Engine) -> bool:
    """Whether whole matrices can be made for this set, within the limit and the memory."""
    return len(found.files) <= MOST_IMAGES and _bytes_needed(found, layers) <= engine.spare_bytes


def _bytes_needed(found: Activations, layers: Sequence[str]) -> int:
    members = max((len(family.members) for family in families(found, layers)), default=1)
    return len(found.files) ** 2 * (BYTES_PER_CELL + 8 * (members - 1))


def keep_gram_matrices(found: Activations, engine: Engine, layers: Sequence[str] | None = None) -> None:
    """Keep the whole Gram matrices of these layers, or of all that were extracted, if they are not yet in the store.

    Euclidean, cosine and correlation distances, RSA and CKA then need no activations, which
    `store.removal.remove_arrays` may delete.
    """
    wanted = found.extraction.layers if layers is None else layers
    if due := [layer for layer in wanted if files.read_whole(found, layer) is None]:
        if len(found.files) > MOST_IMAGES:
            raise ActstoreError(f"Gram matrices are kept for up to {MOST_IMAGES:,} images; {found} has more.")
        engine.require(_bytes_needed(found, due), f"A Gram matrix of {found}")
        for names, gram in _computed(found, due, engine):
            numbers = gram.numbers()
            for layer in names:
                files.write_whole(found, layer, gram.images, numbers)
    if all(files.has_whole(found, layer) for layer in found.extraction.layers):
        files.forget_pairs(found)


def _with_close_pairs(total: Products, tile: Tile, again: Again) -> tuple[Products, np.ndarray]:
    left, right = tile.pairs
    close, exact = close_pairs(total, tile, again)
    return total, np.column_stack([left[close], right[close], *exact])


WHOLE = {"gram": Metric(Summary("gram", products, _with_close_pairs))}


def _computed(found: Activations, layers: Sequence[str], engine: Engine) -> Iterator[tuple[list[str], Gram]]:
    """Each matrix with the layers that have it. As many families are computed together as memory allows."""
    group: list[Family] = []
    for family in families(found, layers):
        held = sum(len(it.members) for it in [*group, family]) * BYTES_PER_CELL * len(found.files) ** 2
        if group and held > min(engine.spare_bytes, engine.task_bytes) // 2:
            yield from _assembled(found, group, engine)
            group = []
        group.append(family)
    yield from _assembled(found, group, engine)


def _assembled(found: Activations, group: Sequence[Family], engine: Engine) -> Iterator[tuple[list[str], Gram]]:
    rows = list(dict.fromkeys(found.rows()))
    tasks, places = [], []
    for family in group:
        side = tile_side(family, WHOLE.values(), engine.task_bytes // 2)
        side = math.ceil(len(rows) / math.ceil(len(rows) / side))
        for first, second in combinations_with_replacement(range(0, len(rows), side), 2):
            members = [at for start in sorted({first, second}) for at in range(start, min(start + side, len(rows)))]
            tile = Tile([(rows[at],) for at in members], split=side if second > first else 0)
            tasks.append(tile_task(family, tile, WHOLE))
            places.append((np.array(members), tile.split))
    tiles = engine.compute(tasks)
    for names in (names for family in group for names in family.members.values()):
        means, dots, close = np.empty(len(rows)), np.zeros((len(rows), len(rows))), []
        for (at, split), parts in zip(places, tiles, strict=True):
            if ("gram", names[0]) in parts:
                total, pairs = [parts.pop(("gram", name)) for name in names][-1]
                dots[np.ix_(at[: split or None], at[split:])] = total.dots  # `numbers` takes the upper triangle
                close.append(np.column_stack([at[pairs[:, :2].astype(int)], pairs[:, 2:]]))
                if not split:
                    means[at] = total.means
        listed = np.concatenate(close)
        listed = listed[np.lexsort((listed[:, 1], listed[:, 0]))]
        yield names, Gram([row.digest for row in rows], total.units, means, dots, listed)


def distances_of_pairs(
    found: Activations,
    layers: Sequence[str],
    pairs: Sequence[Pair],
    metrics: Mapping[str, Metric],
    engine: Engine,
    *,
    force: bool,
) -> Distances:
    """Like `pair_distances`, but from the Gram matrices where they serve. With `force`, those are computed anew."""
    served = {name: metric for name, metric in metrics.items() if metric.follows_from_gram}
    others = {name: metric for name, metric in metrics.items() if name not in served}
    if not served:
        return pair_distances(found, layers, pairs, others, engine)
    distances: Distances = {}

    def finish(layer: str, table: np.ndarray) -> None:
        moments = Moments(found.model.layer(layer).units, *table)
        distances.update({(name, layer): metric.finish(moments) for name, metric in served.items()})

    keep, listed, missing = len(layers) * len(pairs) <= MOST_LISTED, {}, []
    key = fingerprint([[[found.stimuli.images[file] for file in side] for side in pair] for pair in pairs])
    use_stored = not force or found.extraction.matrices_only
    if use_stored:
        listed = files.read_pairs(found, key)
        dense = not keep and 4 * len(pairs) > len(found.files) ** 2 and not found.extraction.matrices_only
        if dense and whole_fits(found, layers, engine):
            keep_gram_matrices(found, engine, layers)
    for layer in layers:
        table = listed.get(layer)
        if table is None and use_stored:
            table = _from_whole(found, layer, pairs)
        missing.append(layer) if table is None else finish(layer, table)

    # Other metrics share the read of the layers that need one.
    if missing and keep:
        tables, more = pair_moments(found, missing, pairs, others, engine)
        files.write_pairs(found, key, listed | tables)
        distances |= more
        for layer, table in tables.items():
            finish(layer, table)
    elif missing:
        distances |= pair_distances(found, missing, pairs, metrics, engine)
    if others and (rest := [layer for layer in layers if layer not in missing]):
        distances |= pair_distances(found, rest, pairs, others, engine)
    return distances


def _from_whole(found: Activations, layer: str, pairs: Sequence[Pair]) -> np.ndarray | None:
    if (gram := stored_gram(found, layer)) is None:
        return None
    table = gram.moments(*(gram.places(found, [pair[side][0] for pair in pairs]) for side in (0, 1))).table()
    for position, (u, v) in enumerate(pairs):
        if len(u) + len(v) > 2:
            table[:, position], exact = gram.moments_of_means(gram.places(found, u), gram.places(found, v))
            if not exact and not found.extraction.matrices_only:
                return None
    return table
