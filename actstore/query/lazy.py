"""Layers and matrices as labelled arrays. A layer is lazy."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
import xarray

from actstore.engine import Engine, task
from actstore.query.matrices import matrices
from actstore.query.metrics import find_metric
from actstore.store.activations import Activations
from actstore.store.arrays import ROW_AXIS

TASK_BYTES = 16_000_000
# With fewer rows in a block, a sum over images passes as much between tasks as it reads.
FEWEST_ROWS = 4


class Indexable:
    """A layer as Dask's source. Dask passes a user's slice down to it, so only that part of a block is read."""

    def __init__(self, activations: Activations, layer: str) -> None:
        self.reader, self._rows = activations.reader(layer), activations.rows()
        self.shape = (len(self._rows), *self.reader.shape)
        self.dtype, self.ndim = np.dtype(activations.model.dtype), len(self.shape)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        (rows, channels), within = zip(*map(_window, key[:2], self.shape), strict=True)
        values = self.reader.read(self._rows[rows.start : rows.stop], channels)
        return np.asarray(values[*within, *key[2:]], order="C")  # a sparse view would keep its whole block alive


def _window(index: Any, length: int) -> tuple[range, Any]:
    """The stretch of an axis that an index reaches, and the same index within that stretch."""
    if isinstance(index, slice):
        start, stop, step = index.indices(length)  # Dask keeps backward steps to itself
        return range(start, stop), slice(None, None, step)
    first = np.min(index)
    return range(first, np.max(index) + 1), index - first


def lazy_layer(activations: Activations, name: str) -> xarray.DataArray:
    """One row for each distinct file of the set. Factors that have one value a file are coordinates too."""
    layer, source = activations.model.layer(name), Indexable(activations, name)
    height, parts = source.reader.blocks(source.reader.channels, TASK_BYTES // FEWEST_ROWS)
    values = dask.array.from_array(
        source,
        chunks=(height * FEWEST_ROWS, tuple(map(len, parts)), *layer.shape[1:]),
        name=f"{layer.name}-{uuid4().hex}",
        meta=np.empty(0, source.dtype),
    )
    dims = (ROW_AXIS, *layer.axes)
    factors = {name: (ROW_AXIS, cells) for name, cells in _factors(activations).items() if name not in dims}
    return xarray.DataArray(
        values,
        dims=dims,
        coords={ROW_AXIS: activations.files, **factors},
        name=layer.name,
        attrs={"model": activations.model.name, "stimuli": activations.stimuli.name},
    )


def _factors(activations: Activations) -> dict[str, list[str]]:
    table = activations.stimuli.rows
    last = {row["file"]: row for row in table}
    constant = [name for name in table[0] if all(row[name] == last[row["file"]][name] for row in table)]
    return {name: [last[file][name] for file in activations.files] for name in constant if name != "file"}


def whole_matrix(found: Activations, layer: str, name: str, files: Sequence[str], engine: Engine) -> xarray.DataArray:
    """Over these files, or with none over the whole set."""
    layer, files = found.model.layer(layer).name, found.known(files) or found.files
    values = matrices(found, [layer], name, find_metric(name), engine, files)[layer]
    return labelled_matrix(found, layer, name, files, values)


def lazy_matrix(activations: Activations, layer: str, name: str, engine: Engine) -> xarray.DataArray:
    """A matrix that is computed when it is needed, so that an export holds one at a time."""
    metric, files = find_metric(name), activations.files
    matrix = task(lambda: matrices(activations, [layer], name, metric, engine)[layer])
    values = dask.array.from_delayed(matrix, (len(files), len(files)), np.float64)
    return labelled_matrix(activations, layer, name, files, values)


def labelled_matrix(
    activations: Activations, layer: str, metric: str, files: Sequence[str], values: np.ndarray | dask.array.Array
) -> xarray.DataArray:
    about = {"model": activations.model.name, "stimuli": activations.stimuli.name, "metric": metric}
    return xarray.DataArray(values, [(ROW_AXIS, list(files)), ("other", list(files))], name=layer, attrs=about)
