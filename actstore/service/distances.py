"""Dissimilarity matrices on demand. A request is checked against the limits, then computed in a worker."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from actstore.console import size
from actstore.query.metrics import Metric, find_metric
from actstore.service.context import TaskContext
from actstore.service.errors import OverLimitError
from actstore.service.limits import Limits
from actstore.store.activations import Activations
from actstore.store.formats import csv_text, json_safe, npy_header


@dataclass(frozen=True)
class MatrixRequest:
    """A matrix to compute. It carries the metric itself, which may come from a plugin that the worker has not run."""

    activations: Activations
    layer: str
    files: list[str]
    metric_name: str
    metric: Metric

    @classmethod
    def within(cls, limits: Limits, found: Activations, layer: str, files: list[str], metric: str) -> MatrixRequest:
        wanted = cls(found, found.model.layer(layer).name, files, metric, find_metric(metric))
        if len(files) > limits.images:
            cause = f"This matrix has {len(files):,} images, and the limit is {limits.images:,}"
            raise OverLimitError.of("images", cause, "Choose some with rows= or file=")
        read = 0 if found.extraction.matrices_only else len(files) * found.reader(layer).array.row_bytes
        if read > limits.bytes and not wanted._is_stored():
            cause = f"This matrix takes {size(read)} of activations, and the limit is {size(limits.bytes)}"
            raise OverLimitError.of("bytes", cause, "Choose fewer images, store it with `actstore distances`")
        return wanted

    def _is_stored(self) -> bool:
        from actstore.query.matrices import is_at_hand

        return is_at_hand(self.activations, self.layer, self.metric_name, self.metric)

    def values(self, context: TaskContext) -> np.ndarray:
        from actstore.query.matrices import matrices

        with context.lab.engine() as engine:
            return matrices(self.activations, [self.layer], self.metric_name, self.metric, engine, self.files)[
                self.layer
            ]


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


def matrix(context: TaskContext, wanted: MatrixRequest, form: str) -> Iterator[bytes]:
    return WRITERS[form](wanted.files, wanted.values(context))
