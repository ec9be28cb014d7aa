"""Layers and matrices as labelled arrays. A layer is lazy."""

from collections.abc import Sequence
from functools import partial
from uuid import uuid4

import dask.array
import numpy as np
import xarray

from actstore.store.activations import Activations
from actstore.store.arrays import Row, RowArray
from actstore.store.derived import derive
from actstore.store.metadata import ROW_AXIS, axis_names
from actstore.store.records import Step

TASK_BYTES = 16_000_000
# Dask reads a whole block for any part of it, so blocks of a wide layer suit both one image and one channel.
FEWEST_ROWS = 4


def lazy_layer(activations: Activations, name: str) -> xarray.DataArray:
    """One row for each distinct file of the set. Factors that have one value a file are coordinates too."""
    layer = activations.model.layer(name)
    source, steps = activations.recipe(name)
    array, rows = activations.array(source), activations.rows()
    height = max(FEWEST_ROWS, TASK_BYTES // array.row_bytes)
    width = max(1, TASK_BYTES // (height * array.chunk_channels * array.channel_bytes))
    bands = [rows[start : start + height] for start in range(0, len(rows), height)]
    spans = [array.chunks[start : start + width] for start in range(0, len(array.chunks), width)]

    key, inner = f"{layer.name}-{uuid4().hex}", layer.shape[1:]
    graph = {
        (key, i, j, *[0] * len(inner)): (partial(_read, array, band, span, steps, inner),)
        for i, band in enumerate(bands)
        for j, span in enumerate(spans)
    }
    # A flattened layer has several values along its first axis for each channel of its source.
    lengths = tuple(array.channels(span) * layer.shape[0] // array.shape[0] for span in spans)
    chunks = (tuple(map(len, bands)), lengths, *((size,) for size in inner))
    dims = (ROW_AXIS, *axis_names(layer.shape))
    factors = {name: (ROW_AXIS, cells) for name, cells in _factors(activations).items() if name not in dims}
    return xarray.DataArray(
        dask.array.Array(graph, key, chunks, dtype=array.dtype),
        dims=dims,
        coords={ROW_AXIS: activations.files, **factors},
        name=layer.name,
        attrs={"model": activations.model.name, "stimuli": activations.stimuli.name},
    )


def _read(array: RowArray, rows: Sequence[Row], span: range, steps: Sequence[Step], inner: Sequence[int]) -> np.ndarray:
    return derive(array.read(rows, span), steps).reshape(len(rows), -1, *inner)


def _factors(activations: Activations) -> dict[str, list[str]]:
    table = activations.stimuli.rows
    last = {row["file"]: row for row in table}
    constant = [name for name in table[0] if all(row[name] == last[row["file"]][name] for row in table)]
    return {name: [last[file][name] for file in activations.files] for name in constant if name != "file"}


def labelled_matrix(
    activations: Activations, layer: str, metric: str, files: Sequence[str], values: np.ndarray
) -> xarray.DataArray:
    about = {"model": activations.model.name, "stimuli": activations.stimuli.name, "metric": metric}
    return xarray.DataArray(values, [(ROW_AXIS, list(files)), ("other", list(files))], name=layer, attrs=about)
