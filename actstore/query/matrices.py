"""Whole dissimilarity matrices, a band of rows at a time, and their place in the store."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from actstore.engine import Engine
from actstore.identity import fingerprint
from actstore.query.distances import Distances, tile_side, tile_task
from actstore.query.metrics import Metric
from actstore.query.scan import Family, families
from actstore.query.tiles import Tile
from actstore.store.activations import Activations
from actstore.store.arrays import Row, RowArray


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
    activations: Activations,
    layers: Sequence[str],
    metrics: Mapping[str, Metric],
    engine: Engine,
    files: Sequence[str] | None = None,
) -> Iterator[Band]:
    """Each matrix from its first row to its last. As many bands are computed together as memory allows."""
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
    strips: Sequence[_Strip], rows: Sequence[Row], metrics: Mapping[str, Metric], engine: Engine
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


def matrix_array(activations: Activations, layer: str, name: str, version: str) -> tuple[RowArray, list[Row]]:
    """Where a matrix is kept, and its rows. Its tags change with the model, the images and their order."""
    digests = list(activations.stimuli.images.values())
    folder = activations.store.folder("distances", activations.model.name, activations.stimuli.name, name, layer)
    identity = fingerprint(activations.model.identity, digests, name, version)
    rows = [Row(number, f"{number}") for number in range(len(digests))]
    return RowArray(folder, identity, layer, (len(rows),), "float64"), rows


def matrices(
    activations: Activations,
    layers: Sequence[str],
    name: str,
    metric: Metric,
    engine: Engine,
    files: Sequence[str] | None = None,
) -> dict[str, np.ndarray]:
    """Each layer's matrix in memory, for the files (or all of the set's): as stored, or else computed."""
    place = {file: position for position, file in enumerate(activations.files)}
    chosen = [place[file] for file in files or place]
    found = {}
    for layer in layers:
        array, rows = matrix_array(activations, layer, name, metric.version)
        wanted = [rows[position] for position in chosen]
        if array.intact(wanted) == set(wanted):
            found[layer] = array.read(wanted) if files is None else array.read(wanted)[:, chosen]
    missing = [layer for layer in layers if layer not in found]
    found |= {layer: np.empty((len(chosen), len(chosen))) for layer in missing}
    for band in bands(activations, missing, {name: metric}, engine, files):
        found[band.layer][band.start : band.start + len(band.values)] = band.values
    return {layer: found[layer] for layer in layers}
