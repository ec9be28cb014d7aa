"""Writing whole dissimilarity matrices to the store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from actstore.console import progress, say
from actstore.engine import Engine
from actstore.query.matrices import Band, bands, matrix_array
from actstore.query.metrics import Metric
from actstore.store.activations import Activations
from actstore.store.arrays import Row, RowArray
from actstore.store.files import clear_drafts
from actstore.store.metadata import describe_array, describe_group
from actstore.store.results import now, publish
from actstore.store.shards import ROWS, ShardWriter

# Half a million rows a matrix. Larger ones would slow every later update of the database.
MOST_IMAGES_IN_SQL = 1000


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
            describe_array(writer.array, len(writer.rows), ["unit"])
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
