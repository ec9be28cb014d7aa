"""RSA and CKA, computed from the store and published to it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from actstore.analysis import correlations, rsa
from actstore.analysis.cka import cka
from actstore.console import progress, say
from actstore.engine import Engine
from actstore.errors import ActstoreError, unknown
from actstore.identity import fingerprint
from actstore.query.matrices import matrices
from actstore.query.metrics import METRICS, Metric
from actstore.stimuli.dissimilarities import Dissimilarities, read_dissimilarities
from actstore.store.activations import Activations
from actstore.store.results import connect, now, publish

MATRIX_BYTES_AT_ONCE = 500_000_000
LAST_COMPARISON = """
    select fingerprint, details ->> 'file' from runs
    where command = 'compare' and model = $model and stimuli = $stimuli and (details ->> 'data') = $data
    order by started desc
"""


def _condensed(
    found: Activations, layers: Sequence[str], name: str, metric: Metric, engine: Engine, files: Sequence[str]
) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """Some layers at a time, with their distances as (layers, pairs)."""
    step = max(1, MATRIX_BYTES_AT_ONCE // (12 * len(files) ** 2))
    for some in (layers[start : start + step] for start in range(0, len(layers), step)):
        square = matrices(found, some, name, metric, engine, files)
        yield some, np.stack([squareform(square.pop(layer), checks=False) for layer in some])


def _correlated(
    found: Activations,
    layers: Sequence[str],
    measured: Dissimilarities,
    metrics: Mapping[str, Metric],
    methods: Sequence[str],
    resamples: int,
    engine: Engine,
) -> Iterator[dict[str, object]]:
    """A result for each metric, method and layer, as it is done."""
    for name, metric in metrics.items():
        for some, distances in _condensed(found, layers, name, metric, engine, measured.names):
            for method in methods:
                results = rsa.compare(distances, measured.values, method, resamples=resamples)
                about = {"metric": name, "method": method, "n_subjects": len(measured.subjects)}
                for layer, result in zip(some, results, strict=True):
                    yield about | {"layer": layer, "depth": found.model.layer(layer).depth} | asdict(result)


def write_rsa(
    found: Activations,
    layers: Sequence[str],
    data: Path,
    name: str,
    metrics: Mapping[str, Metric],
    methods: Sequence[str],
    resamples: int,
    engine: Engine,
) -> pd.DataFrame:
    """Correlate each layer's distances with measured dissimilarities."""
    if strange := [method for method in methods if method not in correlations.METHODS]:
        raise unknown("method", strange[0], correlations.METHODS)
    started, measured = now(), read_dissimilarities(data, found.files)
    say(f"{name}: {len(measured.names)} of the {len(found.files)} stimuli; subjects: {len(measured.subjects)}.")
    keys = {"model": found.model.name, "stimuli": found.stimuli.name, "data": name}
    inputs = fingerprint(measured.names, hashlib.sha256(measured.values.tobytes()).hexdigest())
    with connect(found.store) as connection:
        earlier = connection.execute(LAST_COMPARISON, keys).fetchone() or (inputs, str(data))
    changed = earlier[0] != inputs
    if changed and earlier[1] != str(data):
        raise ActstoreError(f"This store's {name} is other data, from {earlier[1]}. Give these a name with --name.")

    rows = []
    with progress("Comparing", len(metrics) * len(methods) * len(layers)) as advance:
        for row in _correlated(found, layers, measured, metrics, methods, resamples, engine):
            rows.append(keys | row)
            advance(1)
    with publish(found.store) as update:
        found.check_current()
        if changed:
            update.delete("rsa", **keys)
        update.replace("rsa", rows, layer=list(layers), metric=list(metrics), method=list(methods), **keys)
        details = {"data": name, "file": str(data), "resamples": resamples}
        update.log_run("compare", started, details, model=keys["model"], stimuli=keys["stimuli"], fingerprint=inputs)
    return pd.DataFrame(rows)


def write_cka(
    found: Activations, layers: Sequence[str], other: Activations, other_layers: Sequence[str], engine: Engine
) -> pd.DataFrame:
    """Linear CKA between each layer of one model and each of another."""
    if len(found.files) < 3:
        raise ActstoreError(f"CKA needs at least three images, and {found.stimuli.name} has {len(found.files)}.")

    def squared(activations: Activations, names: Sequence[str]) -> Iterator[tuple[Sequence[str], np.ndarray]]:
        groups = _condensed(activations, names, "euclidean", METRICS["euclidean"], engine, found.files)
        return ((some, np.square(distances, out=distances)) for some, distances in groups)

    started, theirs = now(), list(squared(other, other_layers))
    keys = {"stimuli": found.stimuli.name, "model": found.model.name, "other_model": other.model.name}
    rows = []
    for some, distances in squared(found, layers):
        for others, other_distances in theirs:
            biased, debiased = cka(distances, other_distances)
            rows += [
                keys
                | {"layer": some[i], "depth": found.model.layer(some[i]).depth}
                | {"other_layer": others[j], "other_depth": other.model.layer(others[j]).depth}
                | {"value": biased[i, j], "debiased": debiased[i, j]}
                for i, j in np.ndindex(biased.shape)
            ]
    with publish(found.store) as update:
        found.check_current()
        update.replace("cka", rows, layer=list(layers), other_layer=list(other_layers), **keys)
        inputs = fingerprint(found.fingerprint, other.fingerprint)
        details = {"other_model": other.model.name}
        update.log_run("compare", started, details, model=keys["model"], stimuli=keys["stimuli"], fingerprint=inputs)
    return pd.DataFrame(rows)
