"""Dissimilarity matrices in the store: each is a Zarr array, and its pairs are rows of the table `distances`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from actstore.errors import ActstoreError, DamagedDataError
from actstore.identity import fingerprint
from actstore.store import large_tables
from actstore.store.arrays import RowArray
from actstore.store.labelled import LabelledArray
from actstore.store.records import Model, Set
from actstore.store.root import Store
from actstore.store.staleness import Input, Result, of_model, of_set

# Half a million rows a matrix. Larger ones are kept in Zarr alone.
MOST_IMAGES_IN_SQL = 1000
ROWS_AT_ONCE = 128


def folder_of(store: Store, model: str, stimuli: str) -> Path:
    return store.folder("distances", model, stimuli)


def order_of(store: Store, model: Model, stimuli: Set) -> list[str]:
    """The order of the rows of a set's matrices: that of those already there, which outlast a sorting of the table."""
    for metric in store.subfolders("distances", model.name, stimuli.name):
        for layer in store.subfolders("distances", model.name, stimuli.name, metric):
            with suppress(DamagedDataError):
                other = LabelledArray.at(store.folder("distances", model.name, stimuli.name, metric, layer))
                if other.about.get("images") == stimuli.images_digest and stimuli.images.keys() == set(other.files):
                    return list(other.files)
    stored = store.set(stimuli.name)
    return list((stored if stored.images == stimuli.images else stimuli).images)


def matrix_array(
    store: Store, model: Model, stimuli: Set, order: Sequence[str], layer: str, metric: str, version: str
) -> LabelledArray:
    """Where a matrix is kept. Its tags change with the model, the images, their order and the metric."""
    folder = store.folder("distances", model.name, stimuli.name, metric, layer)
    identity = fingerprint(model.identity, [stimuli.images[file] for file in order], metric, version)
    words = ["distances", "--model", model.name, "--stimuli", stimuli.name, "--layers", layer, "--metric", metric]
    array, about = RowArray(folder, identity, layer, (len(order),), "float64"), {"images": stimuli.images_digest}
    return LabelledArray(array, order, f"actstore {shlex.join(words)}", about | {"version": version}, numbered=True)


def matrix_result(model: Model, stimuli: Set, layer: str, metric: str, version: str) -> Result:
    keys = {"model": model.name, "stimuli": stimuli.name, "metric": metric, "layer": layer}
    return Result("matrix", keys, of_model(model) | of_set(stimuli) | {Input("metric", metric): version})


def array_of(store: Store, result: Result) -> LabelledArray:
    model, stimuli, metric = store.model(result.keys["model"]), store.set(result.keys["stimuli"]), result.keys["metric"]
    order, version = order_of(store, model, stimuli), result.inputs[Input("metric", metric)]
    return matrix_array(store, model, stimuli, order, result.keys["layer"], metric, version)


def adopt(store: Store, result: Result) -> None:
    """Give a matrix its record, which format 1 did not."""
    with suppress(ActstoreError):
        if (matrix := array_of(store, result)).array.folder.exists():
            matrix.save_record()


def list_pairs(store: Store, result: Result, matrix: LabelledArray, depth: int) -> None:
    """Write the matrix's file of the table `distances`, a band at a time. Hold the results' lock."""

    def batches() -> Iterator[large_tables.Batch]:
        files, rows = np.array(matrix.files, object), matrix.rows
        for start in range(0, len(rows), ROWS_AT_ONCE) if len(rows) <= MOST_IMAGES_IN_SQL else ():
            band = matrix.array.read(rows[start : start + ROWS_AT_ONCE])
            first, second = np.triu_indices(len(band), start + 1, len(rows))
            pairs = {"file_a": files[start + first], "file_b": files[second], "distance": band[first, second]}
            yield {**result.keys, "depth": depth} | pairs

    large_tables.write(store, result, batches())
