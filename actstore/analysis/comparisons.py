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
from actstore.store.results import as_stored, now, publish
from actstore.store.staleness import Input, Result, Source, of_sources

# For each pair: what RSA works in for one layer, and what it adds for each further layer or subject.
RSA_BYTES, BYTES_A_ROW = 130, 64
# For each cell of a matrix: itself, and its half in a stack.
MATRIX_BYTES = 16


def _condensed(
    found: Activations,
    layers: Sequence[str],
    name: str,
    metric: Metric,
    engine: Engine,
    files: Sequence[str],
    room: int,
) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """`room` layers at a time, with their distances as (layers, pairs)."""
    for some in (layers[start : start + room] for start in range(0, len(layers), room)):
        square = matrices(found, some, name, metric, engine, files, keep=True)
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
    subjects, pairs = measured.values.shape
    engine.require(needed := pairs * (RSA_BYTES + BYTES_A_ROW * subjects), f"RSA of {len(measured.names):,} stimuli")
    room = 1 + max(0, engine.spare_bytes - needed) // (BYTES_A_ROW * max(1, pairs))
    for name, metric in metrics.items():
        for some, distances in _condensed(found, layers, name, metric, engine, measured.names, room):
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
    started, source = now(), Source.in_file(Input("data", name, found.stimuli.name), "", data)
    measured = read_dissimilarities(data, found.files)
    say(f"{name}: {len(measured.names)} of the {len(found.files)} stimuli; subjects: {len(measured.subjects)}.")
    keys = {"model": found.model.name, "stimuli": found.stimuli.name, "data": name}
    source = source._replace(digest=fingerprint(measured.names, hashlib.sha256(measured.values.tobytes()).hexdigest()))
    with as_stored(found.store) as stored:
        _check_name(source, stored.dependencies.sources)

    rows = []
    with progress("Comparing", len(metrics) * len(methods) * len(layers)) as advance:
        for row in _correlated(found, layers, measured, metrics, methods, resamples, engine):
            rows.append(keys | row)
            advance(1)
    with publish(found.store) as update:
        source = _check_name(source, update.known.sources)
        update.use(source, *(metric.source(it) for it, metric in metrics.items()))
        results = [
            Result("rsa", keys | {"metric": it, "method": method}, found.inputs | of_sources(source, metric.source(it)))
            for it, metric in metrics.items()
            for method in methods
        ]
        update.put(results, {"rsa": rows}, layer=list(layers))
        details, inputs = {"data": name, "file": str(data), "resamples": resamples}, source.digest
        update.log_run("compare", started, details, model=keys["model"], stimuli=keys["stimuli"], fingerprint=inputs)
    return pd.DataFrame(rows)


def _check_name(source: Source, known: Mapping[Input, Source]) -> Source:
    """A name stands for one file's data, whichever models are compared with them. The file may be edited or moved."""
    earlier = known.get(source.input, source)
    if earlier.content == source.content:  # the same bytes, which a sorted table may have put in another order
        return source._replace(digest=earlier.digest)
    if earlier.digest != source.digest and earlier.file != source.file:
        raise ActstoreError(
            f"This store's {source.name} is other data, from {earlier.file}. Give these a name with --name."
        )
    return source


def write_cka(
    found: Activations, layers: Sequence[str], other: Activations, other_layers: Sequence[str], engine: Engine
) -> pd.DataFrame:
    """Linear CKA between each layer of one model and each of another."""
    if len(found.files) < 3:
        raise ActstoreError(f"CKA needs at least three images, and {found.stimuli.name} has {len(found.files)}.")

    if found.stimuli.images != other.stimuli.images:
        raise ActstoreError(f"Another job changed {found.stimuli.name} while this one read it. Run this one again.")
    engine.require(needed := 2 * MATRIX_BYTES * len(found.files) ** 2, f"CKA of {len(found.files):,} images")
    room = max(1, engine.spare_bytes // needed)

    def squared(activations: Activations, names: Sequence[str]) -> Iterator[tuple[Sequence[str], np.ndarray]]:
        groups = _condensed(activations, names, "euclidean", METRICS["euclidean"], engine, found.files, room)
        return ((some, np.square(distances, out=distances)) for some, distances in groups)

    # If they do not all fit, they are read again from their Gram matrices.
    started, theirs = now(), list(squared(other, other_layers)) if len(other_layers) <= room else None
    keys = {"stimuli": found.stimuli.name, "model": found.model.name, "other_model": other.model.name}
    rows = []
    for some, distances in squared(found, layers):
        for others, other_distances in theirs or squared(other, other_layers):
            biased, debiased = cka(distances, other_distances)
            rows += [
                keys
                | {"layer": some[i], "depth": found.model.layer(some[i]).depth}
                | {"other_layer": others[j], "other_depth": other.model.layer(others[j]).depth}
                | {"value": biased[i, j], "debiased": debiased[i, j]}
                for i, j in np.ndindex(biased.shape)
            ]
    with publish(found.store) as update:
        result = Result("cka", keys, found.inputs | other.inputs)
        update.put([result], {"cka": rows}, layer=list(layers), other_layer=list(other_layers))
        inputs = fingerprint(found.fingerprint, other.fingerprint)
        details = {"other_model": other.model.name}
        update.log_run("compare", started, details, model=keys["model"], stimuli=keys["stimuli"], fingerprint=inputs)
    return pd.DataFrame(rows)
