"""Restoring records, the database and the table `distances` from whatever is left. No network is needed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from actstore.errors import ActstoreError, DamagedDataError
from actstore.store import damage, gram, large_tables, matrices
from actstore.store.activations import Activations, layer_array
from actstore.store.arrays import TaggedRow, by_shard
from actstore.store.files import delete, write_file
from actstore.store.labelled import LabelledArray
from actstore.store.records import Extraction, Layer, Model, Set
from actstore.store.results import publish
from actstore.store.root import Store
from actstore.store.tables import fetch_dicts
from actstore.store.update import Update


def repair(store: Store) -> list[str]:
    """Returns a line on each record that was restored, or could not be."""
    report = []
    for path in store.backed_up():
        if damage.record_fault(store, path) and (content := store.backup(path)):
            write_file(path, content)
            report.append(f"Restored {path} from its backup.")
    with publish(store, afresh=True) as update:
        for kind, *names in damage.records(store):
            path = store.record_path(kind, *names)
            if not damage.record_fault(store, path):
                store.back_up(path)
            else:
                report.append(_rebuild(update, kind, names))
        update.delete("records")  # so that every record is entered again
        _list_matrices(update)
    for key in store.extracted():
        with suppress(DamagedDataError):
            _clear_damaged_gram_matrices(Activations.of(store, *key))
    return report


def _rebuild(update: Update, kind: str, names: list[str]) -> str:
    """A record without a backup, as in format 1, from the tables and the arrays' tags."""
    store, path = update.store, update.store.record_path(kind, *names)
    record: Model | Set | Extraction | None = None
    with suppress(ActstoreError):
        if kind == "models":
            record = _model(update, *names)
        elif kind == "sets":
            record = _set(update, *names)
        elif kind == "extractions":
            record = _extraction(update, *names)
    if record is None:
        store.forget(path)
        if kind == "networks":  # fine-tuning names its networks again
            return f"Removed the damaged {path}."
        return f"{path} is lost. Run the `actstore extract` that wrote it, which keeps the activations that are intact."
    update.save(record)
    if isinstance(record, Model):
        return f"Rebuilt {path}. To read its derived layers, run the `actstore extract` that wrote it."
    return f"Rebuilt {path}."


def _rows(update: Update, query: str, *parameters: str) -> list[dict[str, Any]]:
    return fetch_dicts(update.connection.execute(query, parameters))


def _model(update: Update, name: str) -> Model | None:
    used = {row["layer"] for row in _rows(update, "from activations where model = ?", name)}
    layers = [
        {"name": it["layer"], "label": it["label"] or "", "default": it["layer"] in used}
        | {key: it[key] for key in ("depth", "kind", "shape")}
        for it in _rows(update, "from layers where model = ? order by depth", name)
    ]
    for row in _rows(update, "from models where model = ?", name):
        settings = json.loads(row["preprocessing"])
        weights = None if row["weights"] == "pretrained" else row["weights"]
        request = {"source": row["source"], "weights": weights, "pool": row["pool"]}
        for option in ("size", "fit", "mean", "std", "channels"):  # as its name shows, where they were chosen
            request |= {option: settings.get(option)} if re.search(f":{option}=", name) else {}
        request |= {"dtype": row["dtype"]} if row["dtype"] != "float32" else {}
        described = tuple(map(Layer.from_json, layers))
        return Model(name, row["identity"], row["dtype"], described, row["output"], settings, request)
    return None


def _set(update: Update, name: str) -> Set | None:
    """Where it was read from is lost, unless it is built in."""
    if not (listed := _rows(update, "from stimuli where stimuli = ? order by number", name)):
        return None
    own = {"factor_stimuli", "factor_number", "factor_digest"}
    columns = [it for it in listed[0] if it not in ("stimuli", "number", "digest") and any(row[it] for row in listed)]
    rows = [{it.removeprefix("factor_") if it in own else it: row[it] or "" for it in columns} for row in listed]
    record = Set(
        name, name if name.startswith("builtin:") else "(unknown)", {row["file"]: row["digest"] for row in listed}, rows
    )
    for result in update.known.results.values():  # an empty column leaves no trace in the table
        for what in (it for it in result.inputs if it.kind == "factor" and it.name == name):
            result.inputs[what] = record.factor_digest(what.part)
    return record


def _extraction(update: Update, name: str, stimuli: str) -> Extraction | None:
    store = update.store
    model, images = store.model(name), set(store.set(stimuli).images.values())
    stored = model.in_order(store.subfolders("activations", name, stimuli))
    placed: dict[int, str] = {}
    for layer in stored:
        array = layer_array(store, model, stimuli, layer)
        digests = {array.tag(TaggedRow(0, digest)): digest for digest in images}
        placed |= {number: digests[tag] for number, tag in array.tags() if tag in digests}
    if not placed:
        return None
    rows = [placed.get(number) for number in range(max(placed) + 1)]
    query = "from activations where model = ? and stimuli = ?"
    asked = {row["layer"] for row in _rows(update, query, name, stimuli)}
    layers = [it.name for it in model.layers if model.recipe(it.name, stored) and (it.name in asked or not asked)]
    return Extraction(name, stimuli, rows, model.in_order({*layers, *stored}), stored)


def _stored_matrices(store: Store) -> Iterator[tuple[Model, Set, str, str]]:
    for model in store.subfolders("distances"):
        for stimuli in store.subfolders("distances", model):
            with suppress(ActstoreError):
                records = store.model(model), store.set(stimuli)
                for metric in store.subfolders("distances", model, stimuli):
                    layers = store.subfolders("distances", model, stimuli, metric)
                    yield from ((*records, metric, layer) for layer in records[0].in_order(layers))


def _list_matrices(update: Update) -> None:
    """Each matrix whose tags show it to be current, and whose rows the table `distances` lacks."""
    store = update.store
    for model, stimuli, metric, layer in _stored_matrices(store):
        version = "1"
        with suppress(DamagedDataError, KeyError):
            folder = store.folder("distances", model.name, stimuli.name, metric, layer)
            version = LabelledArray.at(folder).about["version"]
        result = matrices.matrix_result(model, stimuli, layer, metric, version)
        if result.id not in update.known.results or large_tables.fault(large_tables.file_of(store, result)):
            matrix = matrices.array_of(store, result)
            if matrix.has_all_rows():
                with suppress(DamagedDataError):
                    matrices.list_pairs(store, result, matrix, model.layer(layer).depth)
                    matrix.save_record()
                    update.put([result])


def _clear_damaged_gram_matrices(found: Activations) -> None:
    """The activations give them again when they are next needed."""
    with found.store.lock("gram", found.model.name, found.stimuli.name):
        for folder in gram.folders(found):
            with suppress(DamagedDataError):
                stored = LabelledArray.at(folder)
                if not any(stored.array.fault(*shard) for shard in by_shard(stored.rows).items()):
                    continue
            delete(folder)
