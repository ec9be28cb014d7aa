"""Dissimilarity matrices, RSA and CKA, computed from the store and published to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from actstore.console import progress, say
from actstore.engine import Engine
from actstore.errors import ActstoreError, unknown
from actstore.identity import fingerprint
from actstore.query import rsa
from actstore.query.matrices import Band, bands, matrices, matrix_array
from actstore.query.metrics import METRICS, Metric
from actstore.stimuli.dissimilarities import read_dissimilarities
from actstore.store.activations import Activations
from actstore.store.arrays import Row, RowArray
from actstore.store.files import clear_drafts
from actstore.store.metadata import describe_array, describe_group
from actstore.store.results import now, publish
from actstore.store.shards import ROWS, ShardWriter

# Half a million rows a matrix. Larger ones would slow every later update of the database.
MOST_IMAGES_IN_SQL = 1000
MATRIX_BYTES_AT_ONCE = 500_000_000


@dataclass
class _MatrixWriter:
    """Takes a matrix's rows in order."""

    array: RowArray
    rows: Sequence[Row]
    files: ExitStack = field(default_factory=ExitStack)
    shard: ShardWriter | None = None

    def add(self, band: Band) -> None:
        for row, values in zip(self.rows[band.start :], band.values, strict=False):
            if self.shard is None:
                self.shard = self.files.enter_context(self.array.writing(row.number // ROWS))
            self.array.add(self.shard, row, values)
            if (row.number + 1) % ROWS == 0 or row == self.rows[-1]:
                self.files.close()
                self.shard = None


def write_distances(found: Activations, layers: Sequence[str], metrics: Mapping[str, Metric], engine: Engine) -> None:
    """Keep each layer's matrix under each metric in Zarr, and list its pairs in SQL if they are few enough."""
    store, keys = found.store, {"model": found.model.name, "stimuli": found.stimuli.name}
    with (
        store.lock("distances", *keys.values(), waiting=f"computing the distances of {found}"),
        ExitStack() as stack,
    ):
        started = now()
        writers = {
            (name, layer): _MatrixWriter(*matrix_array(found, layer, name, metric.version))
            for name, metric in metrics.items()
            for layer in layers
        }
        due = {
            key: writer for key, writer in writers.items() if len(writer.array.intact(writer.rows)) < len(writer.rows)
        }
        for folder in {writer.array.folder.parent for writer in due.values()}:
            describe_group(folder, found.files, keys)
        for writer in due.values():
            clear_drafts(writer.array.folder)
            describe_array(writer.array, len(writer.rows))
            stack.enter_context(writer.files)
        due_layers = found.model.in_order({layer for _, layer in due})
        with progress("Distances", len(found.files) * len(due)) as advance:
            for band in bands(found, due_layers, {name: metrics[name] for name, _ in due}, engine):
                if (band.metric, band.layer) in due:
                    due[band.metric, band.layer].add(band)
                    advance(len(band.values))

        with publish(store) as update:
            found.check_current()
            update.delete("distances", metric=list(metrics), layer=list(layers), **keys)
            for (name, layer), writer in writers.items() if len(found.files) <= MOST_IMAGES_IN_SQL else ():
                where = keys | {"layer": layer, "depth": found.model.layer(layer).depth, "metric": name}
                update.insert("distances", _pairs(found.files, writer.array.read(writer.rows)).assign(**where))
            for name, metric in metrics.items():
                details = {"layers": layers, "version": metric.version}
                update.log_run("distances", started, details, metric=name, fingerprint=found.fingerprint, **keys)
    place = store.folder("distances", *keys.values())
    say(
        f"The matrices are in {place}"
        + (" and the table distances." if len(found.files) <= MOST_IMAGES_IN_SQL else ".")
    )


def _pairs(files: Sequence[str], matrix: np.ndarray) -> pd.DataFrame:
    first, second = np.triu_indices(len(files), 1)
    names = {
        column: pd.Categorical.from_codes(codes, files) for column, codes in (("file_a", first), ("file_b", second))
    }
    return pd.DataFrame(names | {"distance": matrix[first, second]})


def _condensed(
    found: Activations, layers: Sequence[str], name: str, metric: Metric, engine: Engine, files: Sequence[str]
) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """Some layers at a time, with their distances as (layers, pairs)."""
    step = max(1, MATRIX_BYTES_AT_ONCE // (12 * len(files) ** 2))
    for some in (layers[start : start + step] for start in range(0, len(layers), step)):
        square = matrices(found, some, name, metric, engine, files)
        yield some, np.stack([squareform(square.pop(layer), checks=False) for layer in some])


def write_rsa(
    found: Activations,
    layers: Sequence[str],
    data: Path,
    name: str,
    metrics: Mapping[str, Metric],
    methods: Iterable[str],
    resamples: int,
    engine: Engine,
) -> pd.DataFrame:
    """Correlate each layer's distances with measured dissimilarities."""
    if strange := [method for method in methods if method not in rsa.METHODS]:
        raise unknown("method", strange[0], rsa.METHODS)
    started, measured = now(), read_dissimilarities(data, found.files)
    say(f"{name}: {len(measured.names)} of the {len(found.files)} stimuli; subjects: {len(measured.subjects)}.")
    keys = {"model": found.model.name, "stimuli": found.stimuli.name, "data": name}
    rows = [
        keys
        | {"layer": layer, "depth": found.model.layer(layer).depth, "metric": metric, "method": method}
        | asdict(comparison)
        | {"n_subjects": len(measured.subjects)}
        for metric in metrics
        for some, distances in _condensed(found, layers, metric, metrics[metric], engine, measured.names)
        for method in dict.fromkeys(methods)
        for layer, comparison in zip(
            some, rsa.compare(distances, measured.values, method, resamples=resamples), strict=True
        )
    ]
    inputs = fingerprint(measured.names, measured.values.tobytes().hex())
    with publish(found.store) as update:
        found.check_current()
        earlier = (
            "select 1 from runs where command = 'compare' and model = ? and stimuli = ? and (details ->> 'data') = ?"
        )
        if not update.connection.execute(f"{earlier} and fingerprint = ?", [*keys.values(), inputs]).fetchall():
            update.delete("rsa", **keys)  # any rows under this name are for other numbers
            update.connection.execute(earlier.replace("select 1", "delete"), list(keys.values()))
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
            biased, debiased = rsa.cka(distances, other_distances)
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
