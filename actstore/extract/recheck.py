"""Making sure that a name in the store still means the network at hand, before anything is added to it or copied.

Equal signatures settle that, except in three cases: the record is from store format 1, whose digests missed hooks,
attributes and a folder's files; the libraries have changed, and the trace with them; or the module has branches that
no trace covers. Then the stored rows themselves are compared with what the network gives now.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from actstore.console import progress
from actstore.errors import ActstoreError, DamagedDataError
from actstore.extract.pipeline import Pipeline
from actstore.models.probes import agrees
from actstore.models.request import Request
from actstore.stimuli.builtin import open_set
from actstore.stimuli.sets import Stimulus, StimulusSet
from actstore.store.activations import layer_array
from actstore.store.arrays import RowArray, TaggedRow, by_shard
from actstore.store.catalogue import name_is_taken
from actstore.store.records import VIEWS, Extraction, Model
from actstore.store.root import Store

# As a share of a row's largest value. Rounding to float16 alone can differ by 0.001.
TOLERANCE = {"float32": 1e-4, "float16": 2e-3}


def recheck(
    store: Store, live: Model, sets: Sequence[StimulusSet], pipeline: Callable[[Sequence[str]], Pipeline]
) -> tuple[Model, list[Extraction]]:
    """The record under which to go on, and the extractions that have been found to be the live network's."""
    if live.name not in store.model_names():
        return live, []
    known = store.model(live.name)
    if known.signature not in ("", live.signature) and not _only_libraries_differ(known, live):
        raise name_is_taken(live.name)
    model = _carried_over(known, live)
    vouched = known.signature == live.signature or _same_origin(known, live)
    extractions = [store.extraction(*key) for key in store.extracted() if key[0] == live.name]
    at_hand = {stimulus.digest: stimulus for stimuli in sets for stimulus in stimuli.stimuli}
    confirmed, compared = [], 0
    for extraction in (it for it in extractions if not live.guarantee or it.signature != live.guarantee):
        in_this_job = any(stimuli.name == extraction.stimuli for stimuli in sets)
        images = at_hand if in_this_job else _images_at_source(store, extraction.stimuli) | at_hand
        rows = [TaggedRow(number, digest) for digest, number in extraction.row_of.items() if digest in images]
        # A named network could only be wrong throughout, but a module's rows may be of several networks.
        chosen = [some[0] for some in by_shard(rows).values()] if vouched and live.conclusive else rows
        compared += _compare(_arrays(store, known, model, extraction), chosen, images, pipeline, known, extraction)
        if live.guarantee and (in_this_job or len(rows) == len(extraction.row_of)):
            confirmed.append(extraction)
    if not (vouched or compared or any(it.signature == live.signature for it in extractions)):
        raise ActstoreError(
            f"Nothing that this store has of {live.name} can be checked against this network, so it may be another. "
            "Give the new one a name with --as."
        )
    return model, confirmed


def _only_libraries_differ(known: Model, live: Model) -> bool:
    upgraded = known.provenance["libraries"] != live.provenance["libraries"]
    return (
        upgraded and known.provenance["weights"] == live.provenance["weights"] and _settings(known) == _settings(live)
    )


def _same_origin(known: Model, live: Model) -> bool:
    """Whether both come from one published architecture or one file, with the same weights and settings."""
    before, now = Request(**known.request), Request(**live.request)
    origins = [(it.source, it.content, it.seed, it.revision if now.is_folder else None) for it in (before, now)]
    return origins[0] == origins[1] and _settings(known) == _settings(live)


def _settings(model: Model) -> tuple[object, ...]:
    return model.preprocessing, model.request["pool"], model.dtype


def _carried_over(known: Model, live: Model) -> Model:
    """The rows keep their tags, and derived layers the parents that were stored for them."""
    links = {layer.name: {"parent": layer.parent, "steps": layer.steps} for layer in known.layers}
    names = {None, *(layer.name for layer in live.layers)}
    kept = {name: link for name, link in links.items() if link["parent"] in names}
    layers = tuple(replace(layer, **kept.get(layer.name, {})) for layer in live.layers)  # type: ignore[arg-type]
    return replace(live, identity=known.identity, layers=layers)


def _images_at_source(store: Store, stimuli: str) -> dict[str, Stimulus]:
    if (source := store.set(stimuli).source) != VIEWS:
        with suppress(ActstoreError, OSError):
            return {stimulus.digest: stimulus for stimulus in open_set(source).stimuli}
    return {}


def _arrays(store: Store, known: Model, model: Model, extraction: Extraction) -> list[RowArray]:
    """Every array with rows that a later job could take for done, a killed job's too."""
    arrays = [layer_array(store, known, extraction.stimuli, layer.name) for layer in known.layers]
    arrays = [array for array in arrays if array.folder.exists()]
    shapes = {layer.name: layer.shape for layer in model.layers}
    for name in [*extraction.layers, *(array.name for array in arrays)]:
        if shapes.get(name) != known.layer(name).shape or known.dtype != model.dtype:
            raise _not_its_own(known, extraction, f"layer {name} has gone or has another shape")
    return arrays


def _compare(
    arrays: Sequence[RowArray],
    rows: Sequence[TaggedRow],
    images: Mapping[str, Stimulus],
    open_pipeline: Callable[[Sequence[str]], Pipeline],
    known: Model,
    extraction: Extraction,
) -> int:
    """Raise at the first stored row that the network does not give. Returns the number of images compared."""
    intact = {array: array.intact(rows) for array in arrays}
    rows = [row for row in rows if any(row in found for found in intact.values())]
    if not rows:
        return 0
    pipeline = open_pipeline([array.name for array in arrays])

    def compare(batch: Sequence[TaggedRow]) -> int:
        values = pipeline.activations([images[row.digest] for row in batch])
        for place, row in enumerate(batch):
            image = images[row.digest]
            for array in (array for array in arrays if row in intact[array]):
                live = pipeline.stored_form(values, array.name, place, image).astype(np.float32)
                with suppress(DamagedDataError):  # that row is marked, and will be computed again
                    if not agrees(array.read([row])[0].astype(np.float32), live, TOLERANCE[array.dtype]):
                        raise _not_its_own(known, extraction, f"layer {array.name} differs for {image.name}")
        return len(batch)

    batches = [rows[start : start + pipeline.pace.batch] for start in range(0, len(rows), pipeline.pace.batch)]
    with (
        progress(f"Checking {known.name} on {extraction.stimuli}", len(rows)) as advance,
        ThreadPoolExecutor(pipeline.pace.batches_at_once) as threads,
    ):
        for done in threads.map(compare, batches):
            advance(done)
    return len(rows)


def _not_its_own(known: Model, extraction: Extraction, evidence: str) -> ActstoreError:
    return ActstoreError(
        f"What this store has as {known.name} on {extraction.stimuli} comes from other weights, code or preprocessing "
        f"than this network's: {evidence}. Give this one a name with --as, or delete the stored one with "
        f"`actstore remove --model {known.name}`."
    )
