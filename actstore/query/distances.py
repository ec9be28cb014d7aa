"""Distances between chosen pairs of images, for many layers and metrics from one read."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from actstore.console import size
from actstore.engine import Engine, task
from actstore.errors import ActstoreError
from actstore.query.metrics import MOMENTS, Metric, Summary
from actstore.query.scan import Block, Family, Steps, families
from actstore.query.sums import Moments, Summation
from actstore.query.tiles import Point, Tile, tile_pairs
from actstore.store.activations import Activations

if TYPE_CHECKING:
    from dask.delayed import Delayed

Totals = dict[tuple[Steps, Summary], Any]
# By metric and layer: one distance for each pair.
Distances = dict[tuple[str, str], np.ndarray]

# Each side is one file, or several that stand for the mean of their activations.
Pair = tuple[Sequence[str], Sequence[str]]

LONGEST_SIDE = 512
# Partial sums, indices and temporaries, for each pair of a tile and each member of a family.
BYTES_PER_PAIR = 160


def tile_side(family: Family, metrics: Iterable[Metric], task_bytes: int) -> int:
    """How many images one side of a tile may have. Half of a task's memory is for rows and half for pairs."""
    per_image = family.chunk_bytes
    if any(metric.summary.whole for metric in metrics):  # as read, as ranked, and after each step
        per_image = family.array.row_bytes * (2 + max(map(len, family.members)))
    side = task_bytes // (4 * per_image)
    if side < 1:
        raise ActstoreError(f"Layer {family.array.name} needs {size(4 * per_image)} a core. Raise --memory.")
    return min(side, LONGEST_SIDE, math.isqrt(task_bytes // (2 * BYTES_PER_PAIR * len(family.members))))


def tile_task(family: Family, tile: Tile, metrics: Mapping[str, Metric]) -> Delayed:
    """The task whose result is the tile's `Distances`."""
    summaries = {metric.summary for metric in metrics.values()}
    whole = any(summary.whole for summary in summaries)
    spans = [family.array.chunks] if whole else family.parts(len(tile.rows))
    return task(_finish, family, tile, metrics, after=[task(_sums, family, tile, summaries, s) for s in spans])


def _sums(family: Family, tile: Tile, summaries: Iterable[Summary], span: range) -> Totals:
    totals: Totals = {}
    read = family.whole if any(summary.whole for summary in summaries) else family.blocks
    for steps, block in read(tile.rows, span):
        values = tile.averaged(block.values)
        for summary in summaries:
            prepared = Block(summary.whole(values) if summary.whole else values, block.constant)
            _add(totals, {(steps, summary): summary.add(prepared, tile)})
    return totals


def _add(totals: Totals, more: Totals) -> None:
    for key, value in more.items():
        if key in totals:
            totals[key] += value
        else:
            totals[key] = value


def _again(family: Family, steps: Steps, summary: Summary, add: Summation, tile: Tile) -> np.ndarray:
    member = replace(family, members={steps: []})
    (total,) = _sums(member, tile, [replace(summary, add=add)], family.array.chunks).values()
    return total


def _finish(family: Family, tile: Tile, metrics: Mapping[str, Metric], *parts: Totals) -> Distances:
    totals = deepcopy(parts[0])  # a cluster may run a task twice on the same inputs
    for part in parts[1:]:
        _add(totals, part)
    found: Distances = {}
    for (steps, summary), total in totals.items():
        resolved = summary.resolve(total, tile, partial(_again, family, steps, summary))
        for name, metric in metrics.items():
            if metric.summary == summary:
                distances = metric.finish(resolved)
                found |= {(name, layer): distances for layer in family.members[steps]}
    return found


def pair_distances(
    activations: Activations,
    layers: Sequence[str],
    pairs: Sequence[Pair],
    metrics: Mapping[str, Metric],
    engine: Engine,
) -> Distances:
    """From the activations themselves."""
    points: list[tuple[Point, Point]] = [(tuple(activations.rows(u)), tuple(activations.rows(v))) for u, v in pairs]
    tilings: dict[int, list[tuple[Tile, list[int]]]] = {}
    tasks, places = [], []
    for family in families(activations, layers):
        side = tile_side(family, metrics.values(), engine.task_bytes)
        if side not in tilings:
            tilings[side] = tile_pairs(points, side)
        for tile, positions in tilings[side]:
            tasks.append(tile_task(family, tile, metrics))
            places.append(positions)
    found: Distances = {}
    for positions, distances in zip(places, engine.compute(tasks), strict=True):
        for key, values in distances.items():
            if key not in found:
                found[key] = np.full((*values.shape[:-1], len(pairs)), np.nan)
            found[key][..., positions] = values
    return found


def pair_moments(
    activations: Activations, layers: Sequence[str], pairs: Sequence[Pair], also: Mapping[str, Metric], engine: Engine
) -> tuple[dict[str, np.ndarray], Distances]:
    """Each layer's `Moments.table`; and from the same read, the distances under other metrics."""
    found = pair_distances(activations, layers, pairs, {"": Metric(MOMENTS, Moments.table), **also}, engine)
    return {layer: found.pop(("", layer)) for layer in layers}, found
