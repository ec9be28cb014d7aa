"""Writing whole dissimilarity matrices to the store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from actstore.console import progress, say
from actstore.engine import Engine
from actstore.query.matrices import bands
from actstore.query.metrics import Metric
from actstore.store import matrices
from actstore.store.activations import Activations
from actstore.store.results import now, publish


def write_distances(found: Activations, layers: Sequence[str], metrics: Mapping[str, Metric], engine: Engine) -> None:
    """Keep each layer's matrix under each metric in Zarr, and list its pairs in SQL if they are few enough."""
    store, model, stimuli = found.store, found.model, found.stimuli
    keys = {"model": model.name, "stimuli": stimuli.name}
    with store.lock("distances", *keys.values(), waiting=f"computing the distances of {found}"):
        started, order = now(), matrices.order_of(store, model, stimuli)
        arrays = {
            (name, layer): matrices.matrix_array(store, model, stimuli, order, layer, name, metric.version)
            for name, metric in metrics.items()
            for layer in layers
        }
        due = {key: array for key, array in arrays.items() if not array.is_intact()}
        with ExitStack() as stack, progress("Distances", len(order) * len(due)) as advance:
            add = {key: stack.enter_context(array.writing(["unit"], **keys)) for key, array in due.items()}
            due_layers, due_metrics = {layer for _, layer in due}, {name: metrics[name] for name, _ in due}
            for band in bands(found, model.in_order(due_layers), due_metrics, engine, order, keep=True):
                if (band.metric, band.layer) in due:
                    add[band.metric, band.layer](band.values)
                    advance(len(band.values))

        with publish(store) as update:
            update.use(*(metric.source(name) for name, metric in metrics.items()))
            for (name, layer), array in arrays.items():
                result = matrices.matrix_result(model, stimuli, layer, name, metrics[name].version)
                matrices.list_pairs(store, result, array, model.layer(layer).depth)
                update.put([result])
            for name, metric in metrics.items():
                details = {"layers": layers, "version": metric.version}
                update.log_run("distances", started, details, metric=name, fingerprint=found.fingerprint, **keys)
    listed = " and the table distances" * (len(order) <= matrices.MOST_IMAGES_IN_SQL)
    say(f"The matrices are in {matrices.folder_of(store, *keys.values())}{listed}.")
