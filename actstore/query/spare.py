"""Several metrics come from the same sums, so the read for one of them leaves the others' distances for later."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product

import numpy as np

from actstore.engine import Engine
from actstore.errors import DamagedDataError
from actstore.identity import fingerprint
from actstore.query.distances import Distances, pair_distances
from actstore.query.metrics import METRICS, MOMENTS, Metric
from actstore.store.activations import Activations
from actstore.store.arrays import Row, RowArray
from actstore.store.files import clear_drafts, make_folder

SIBLINGS = {name: metric for name, metric in METRICS.items() if metric.summary == MOMENTS}
MOST_VALUES = 2_000_000
ONLY_ROW = Row(0, "")


def spare_or_new_distances(
    found: Activations,
    layers: Sequence[str],
    pairs: Sequence[tuple[Sequence[str], Sequence[str]]],
    metrics: Mapping[str, Metric],
    engine: Engine,
    *,
    force: bool,
) -> Distances:
    """Like `pair_distances`. Only one job at a time may call it for a model and set."""
    keys = list(product(SIBLINGS, layers))
    if SIBLINGS.keys().isdisjoint(metrics) or len(keys) * len(pairs) > MOST_VALUES:
        return pair_distances(found, layers, pairs, metrics, engine)
    identity = fingerprint(found.fingerprint, keys, pairs, [metric.version for metric in SIBLINGS.values()])
    folder = found.store.folder("spare", found.model.name, found.stimuli.name)
    array = RowArray(folder, identity, "spare", (len(keys), len(pairs)), "float64")
    if not force and metrics.keys() <= SIBLINGS.keys() and array.intact([ONLY_ROW]):
        with suppress(DamagedDataError):
            return dict(zip(keys, array.read([ONLY_ROW])[0], strict=True))

    distances = pair_distances(found, layers, pairs, {**metrics, **SIBLINGS}, engine)
    make_folder(folder)
    clear_drafts(folder)
    with array.writing(0) as writer:
        array.add(writer, ONLY_ROW, np.stack([distances[key] for key in keys]))
    return distances
