"""Whole dissimilarity matrices, a band of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from actstore.engine import Engine
from actstore.query import gram
from actstore.query.distances import Distances, tile_side, tile_task
from actstore.query.metrics import Metric
from actstore.query.scan import Family, families
from actstore.query.tiles import Tile
from actstore.store.activations import Activations
from actstore.store.arrays import TaggedRow
from actstore.store.gram import has_whole
from actstore.store.labelled import LabelledArray
from actstore.store.matrices import matrix_array, order_of

CELLS_AT_ONCE = 2**16
ROWS_AT_ONCE = 32


class Band(NamedTuple):
    """Consecutive rows of one matrix, from row `start`."""

    metric: str
    layer: str
    start: int
    values: np.ndarray


class _Strip(NamedTuple):
    """The rows from `start` of the matrices of one family, in tiles of `side` images."""

    family: Family
    side: int
    start: int


def bands(
    found: Activations,
    layers: Sequence[str],
    metrics: Mapping[str, Metric],
    engine: Engine,
    files: Sequence[str],
    *,
    keep: bool,
) -> Iterator[Band]:
    """Each matrix from its first row to its last: from the layer's Gram matrix, or else from its activations.

    With `keep`, the Gram matrices that are missing are added to the store, if `files` are most of a set that fits.
    """
    served = {name: metric for name, metric in metrics.items() if metric.follows_from_gram}
    others = {name: metric for name, metric in metrics.items() if name not in served}
    if served and found.extraction.matrices_only:
        engine.require(gram.BYTES_PER_CELL * len(found.files) ** 2, f"A Gram matrix of {found}")
    usable = bool(served) and (found.extraction.matrices_only or gram.whole_fits(found, layers, engine))
    if usable and keep and 2 * len(files) >= len(found.files) and not found.extraction.matrices_only:
        gram.keep_gram_matrices(found, engine, layers)
    unserved = []
    for layer in layers:
        if not usable or (whole := gram.stored_gram(found, layer)) is None:
            unserved.append(layer)
            continue
        places, height = whole.places(found, files), max(1, CELLS_AT_ONCE // len(files))
        for start in range(0, len(files), height):
            moments = whole.moments(places[start : start + height, None], places)
            yield from (Band(name, layer, start, metric.finish(moments)) for name, metric in served.items())
    yield from _computed_bands(found, unserved, metrics, engine, files)
    yield from _computed_bands(found, [it for it in layers if others and it not in unserved], others, engine, files)


def _computed_bands(
    activations: Activations, layers: Sequence[str], metrics: Mapping[str, Metric], engine: Engine, files: Sequence[str]
) -> Iterator[Band]:
    """As many bands are computed together as memory allows."""
    if not layers:
        return
    rows = activations.rows(files)
    strips: list[_Strip] = []
    held = 0
    for family in families(activations, layers):
        row_bytes = 16 * len(rows) * len(family.members) * len(metrics)
        side = min(
            tile_side(family, metrics.values(), engine.task_bytes),
            max(1, engine.task_bytes // (2 * row_bytes)),
        )
        for start in range(0, len(rows), side):
            cost = row_bytes * min(side, len(rows) - start)
            if strips and held + cost > engine.task_bytes // 2:
                yield from _compute(strips, rows, metrics, engine)
                strips, held = [], 0
            strips.append(_Strip(family, side, start))
            held += cost
    yield from _compute(strips, rows, metrics, engine)


def _compute(
    strips: Sequence[_Strip], rows: Sequence[TaggedRow], metrics: Mapping[str, Metric], engine: Engine
) -> Iterator[Band]:
    # A tile is always computed with its earlier images first, which makes the matrix exactly symmetric.
    tasks = {}
    for family, side, start in strips:
        for other in range(0, len(rows), side):
            first, second = sorted((start, other))
            if (key := (family.array.name, first, second)) not in tasks:
                members = [
                    *rows[first : first + side],
                    *(rows[second : second + side] if second > first else []),
                ]
                tile = Tile([(row,) for row in members], split=side if second > first else 0)
                tasks[key] = tile_task(family, tile, metrics)
    tiles: dict[tuple[str, int, int], Distances] = dict(zip(tasks, engine.compute(list(tasks.values())), strict=True))

    for family, side, start in strips:
        height = min(side, len(rows) - start)
        for metric, layer in tiles[family.array.name, start, start]:
            band = np.zeros((height, len(rows)))
            for other in range(0, len(rows), side):
                values = tiles[family.array.name, min(start, other), max(start, other)][metric, layer]
                place = band[:, other : other + side]
                if other == start:
                    place[np.triu_indices(height, 1)] = values
                    place += place.T.copy()
                else:
                    place[:] = values.reshape(height, -1) if start < other else values.reshape(-1, height).T
            yield Band(metric, layer, start, band)


def stored_matrix(found: Activations, layer: str, name: str, metric: Metric) -> LabelledArray | None:
    order = order_of(found.store, found.model, found.stimuli)
    matrix = matrix_array(found.store, found.model, found.stimuli, order, layer, name, metric.version)
    return matrix if matrix.has_all_rows() else None


def is_at_hand(found: Activations, layer: str, name: str, metric: Metric) -> bool:
    """Whether a matrix can be had without reading activations."""
    return bool(stored_matrix(found, layer, name, metric)) or (metric.follows_from_gram and has_whole(found, layer))


def matrices(
    found: Activations,
    layers: Sequence[str],
    name: str,
    metric: Metric,
    engine: Engine,
    files: Sequence[str] | None = None,
    *,
    keep: bool = False,
) -> dict[str, np.ndarray]:
    """Each layer's matrix in memory, for the files (or all of the set's): as stored, or else computed."""
    files = files or found.files
    whole, missing = {layer: np.empty((len(files), len(files))) for layer in layers}, []
    for layer in layers:
        if (matrix := stored_matrix(found, layer, name, metric)) is None:
            missing.append(layer)
            continue
        row_of = dict(zip(matrix.files, matrix.rows, strict=True))
        rows, height = [row_of[file] for file in files], max(ROWS_AT_ONCE, CELLS_AT_ONCE // len(row_of))
        columns = np.array([row.number for row in rows])
        for start in range(0, len(rows), height):
            whole[layer][start : start + height] = matrix.array.read(rows[start : start + height])[:, columns]
    for band in bands(found, missing, {name: metric}, engine, files, keep=keep) if missing else ():
        whole[band.layer][band.start : band.start + len(band.values)] = band.values
    return whole
