"""Reading every chunk of a store, to find those that are damaged."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from actstore.console import progress, say
from actstore.engine import Engine, task
from actstore.query.matrices import matrix_array
from actstore.store.activations import Activations
from actstore.store.arrays import Row, RowArray, by_shard
from actstore.store.kept import Kept
from actstore.store.records import VIEWS
from actstore.store.results import connect
from actstore.store.root import Store

SHARDS_AT_ONCE = 256


class Damage(NamedTuple):
    path: Path
    fault: str
    # The command that mends it.
    remedy: str


def verify(store: Store, engine: Engine) -> list[Damage]:
    """Damaged files are marked, so that the command that wrote them redoes their bad rows and no others."""
    arrays = list(_arrays(store.require()))
    found = [
        Damage(array.folder / "zarr.json", "is missing", remedy)
        for array, _, remedy in arrays
        if not (array.folder / "zarr.json").exists()
    ]
    shards = [(array, *shard, remedy) for array, rows, remedy in arrays for shard in by_shard(rows).items()]
    with progress("Verifying", len(shards)) as advance:
        for start in range(0, len(shards), SHARDS_AT_ONCE):
            some = shards[start : start + SHARDS_AT_ONCE]
            faults = engine.compute([task(array.fault, shard, rows) for array, shard, rows, _ in some])
            for (array, shard, _, remedy), fault in zip(some, faults, strict=True):
                found += [Damage(array.path(shard), fault, remedy)] if fault else []
            advance(len(some))
    return found


def _arrays(store: Store) -> Iterator[tuple[RowArray, Sequence[Row], str]]:
    for model, name in store.extracted():
        found = Activations.of(store, model, name)
        remedy = f"actstore extract --model {model} --stimuli {name}"
        if found.stimuli.source == VIEWS:  # fine-tuning extracts them again if it needs them
            remedy = f"actstore remove --model {model} --stimuli {name}"
        if found.extraction.pending:
            say(f"{found} is unfinished and is not checked. To finish it: {remedy}")
            continue
        rows = [Row(number, digest) for digest, number in found.extraction.row_of.items()]
        for layer in found.extraction.stored:
            which = "" if found.stimuli.source == VIEWS else f" --layers {found.extraction.layers[0]}"
            yield found.array(layer), rows, remedy + which

    yield from ((it.array, it.rows, it.remedy) for it in Kept.under(store.folder("finetune")))

    with connect(store) as connection:
        runs = "select model, stimuli, metric, details from runs where command = 'distances' order by started"
        kept = {
            (model, name, metric, layer): json.loads(details)["version"]
            for model, name, metric, details in connection.execute(runs).fetchall()
            for layer in json.loads(details)["layers"]
        }
    for (model, name, metric, layer), version in kept.items():
        remedy = f"actstore distances --model {model} --stimuli {name} --layers {layer} --metric {metric}"
        yield *matrix_array(Activations.of(store, model, name), layer, metric, version), remedy
