"""Dissimilarity matrices on demand. The work is judged before it is begun, and done in a worker."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from actstore.console import size
from actstore.query.metrics import Metric, find_metric
from actstore.service.limits import Limits, OverLimitError
from actstore.service.worker import Desk
from actstore.store.activations import Activations
from actstore.store.formats import csv_text, json_safe, npy_header


@dataclass(frozen=True)
class Wanted:
    """It carries the metric itself, which may have come from a plugin that the worker has not run."""

    found: Activations
    layer: str
    files: list[str]
    name: str
    metric: Metric

    @classmethod
    def within(cls, limits: Limits, found: Activations, layer: str, files: list[str], metric: str) -> Wanted:
        wanted = cls(found, found.model.layer(layer).name, files, metric, find_metric(metric))
        if len(files) > limits.images:
            cause = f"This matrix has {len(files):,} images, and the limit is {limits.images:,}"
            raise OverLimitError.of("images", cause, "Choose some with rows= or file=")
        read = len(files) * found.reader(layer).array.row_bytes
        if read > limits.bytes and not wanted._is_stored():
            cause = f"This matrix takes {size(read)} of activations, and the limit is {size(limits.bytes)}"
            raise OverLimitError.of("bytes", cause, "Choose fewer images, store it with `actstore distances`")
        return wanted

    def _is_stored(self) -> bool:
        from actstore.query.matrices import matrix_array

        array, rows = matrix_array(self.found, self.layer, self.name, self.metric.version)
        return len(array.intact(rows)) == len(rows)

    def values(self, desk: Desk) -> np.ndarray:
        from actstore.query.matrices import matrices

        with desk.lab.engine() as engine:
            return matrices(self.found, [self.layer], self.name, self.metric, engine, self.files)[self.layer]


def _as_json(files: Sequence[str], values: np.ndarray) -> Iterator[bytes]:
    yield f'{{"files": {json.dumps(files)}, "distances": ['.encode()
    for place, row in enumerate(values):
        yield f"{',' if place else ''}\n{json.dumps(json_safe(row.tolist()))}".encode()
    yield b"]}\n"


def _as_csv(files: Sequence[str], values: np.ndarray) -> Iterator[bytes]:
    yield csv_text([["file", *files]]).encode()
    for file, row in zip(files, values, strict=True):
        yield csv_text([[file, *json_safe(row.tolist())]]).encode()


def _as_npy(_: Sequence[str], values: np.ndarray) -> Iterator[bytes]:
    yield npy_header(values.dtype, values.shape)
    yield values.tobytes()


WRITERS: dict[str, Callable[[Sequence[str], np.ndarray], Iterator[bytes]]] = {
    "json": _as_json,
    "csv": _as_csv,
    "npy": _as_npy,
}


def matrix(desk: Desk, wanted: Wanted, form: str) -> Iterator[bytes]:
    return WRITERS[form](wanted.files, wanted.values(desk))
