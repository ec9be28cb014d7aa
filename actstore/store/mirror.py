"""The tables that mirror the records: `models`, `layers`, `stimuli` and `activations`."""

from __future__ import annotations

import json
import zlib
from contextlib import suppress

from actstore.errors import DamagedDataError
from actstore.store.files import when_free
from actstore.store.records import Extraction, Model, Set
from actstore.store.root import Store
from actstore.store.tables import Tables, identifier, literal

TABLES = ("models", "layers", "stimuli", "activations", "records")
OWN_COLUMNS = ("stimuli", "number", "digest")


def follow_records(store: Store, tables: Tables) -> list[tuple[str, ...]]:
    """Bring the tables up to date. Returns the records that were entered; a damaged one keeps its rows."""
    listed = dict(tables.connection.execute("select record, checksum from records").fetchall())
    listed = {tuple(json.loads(record)): checksum for record, checksum in listed.items()}
    wanted: dict[tuple[str, ...], str] = {}
    for kind in ("models", "sets"):
        wanted |= {(kind, name): _checksum(store, kind, name) for name in store.names(kind)}
    for model, name in store.extracted():
        referred = wanted.get(("models", model), "") + wanted.get(("sets", name), "")
        wanted["extractions", model, name] = _checksum(store, "extractions", model, name) + referred

    entered, before = [], dict(listed)
    for key in [key for key in listed if key[0] == "extractions" and key not in wanted]:
        tables.delete("activations", model=key[1], stimuli=key[2])
        del listed[key]
    for key, checksum in wanted.items():
        if listed.get(key) != checksum:
            with suppress(DamagedDataError):
                _enter(store, tables, *key)
                listed[key] = checksum
                entered.append(key)
    if listed != before:
        tables.replace("records", [{"record": json.dumps(key), "checksum": it} for key, it in listed.items()])
    return entered


def forget_model(tables: Tables, model: str) -> None:
    for table in ("models", "layers"):
        tables.delete(table, model=model)
    tables.delete("records", record=json.dumps(["models", model]))


def _checksum(store: Store, *record: str) -> str:
    path = store.record_path(*record)
    try:
        return f"{zlib.crc32(when_free(path, path.read_bytes)):08x}"
    except FileNotFoundError:
        return ""


def _enter(store: Store, tables: Tables, kind: str, *names: str) -> None:
    if kind == "models":
        _list_model(tables, store.model(*names))
    elif kind == "sets":
        list_set(tables, store.set(*names))
    else:
        _list_activations(tables, store.model(names[0]), store.set(names[1]), store.extraction(*names))


def _list_model(tables: Tables, model: Model) -> None:
    row = {
        "model": model.name,
        "source": model.request["source"],
        "weights": model.request["weights"] or "pretrained",
        "output": model.output,
        "preprocessing": json.dumps(model.preprocessing),
        "pool": model.request["pool"],
        "dtype": model.dtype,
        "identity": model.identity,
        "step": model.request.get("step"),
    }
    layers = [
        {
            "model": model.name,
            "layer": layer.name,
            "depth": layer.depth,
            "label": layer.label or None,
            "kind": layer.kind,
            "shape": list(layer.shape),
            "units": layer.units,
        }
        for layer in model.layers
    ]
    tables.replace("models", [row], model=model.name)
    tables.replace("layers", layers, model=model.name)


def list_set(tables: Tables, stimuli: Set) -> None:
    columns = {name: f"factor_{name}" if name in OWN_COLUMNS else name for name in stimuli.rows[0]}
    for factor in sorted(set(columns.values()) - {"file"}):
        tables.connection.execute(f"alter table stimuli add column if not exists {identifier(factor)} varchar")
        about = literal("A factor from a set's table; NULL where it is empty or the set lacks it")
        tables.connection.execute(f"comment on column stimuli.{identifier(factor)} is {about}")
    rows = [
        {columns[name]: cell or None for name, cell in row.items()}
        | {"stimuli": stimuli.name, "number": number, "digest": stimuli.images[row["file"]]}
        for number, row in enumerate(stimuli.rows, 1)
    ]
    tables.replace("stimuli", rows, stimuli=stimuli.name)


def _list_activations(tables: Tables, model: Model, stimuli: Set, extraction: Extraction) -> None:
    keys = {"model": model.name, "stimuli": stimuli.name}
    rows: list[dict[str, object]] = []
    for layer in extraction.layers if extraction.state(stimuli) == "whole" else ():
        if recipe := model.recipe(layer, extraction.stored):
            source = recipe.source if recipe.source != layer else None
            rows.append(keys | {"layer": layer, "images": len(stimuli.images), "derived_from": source})
    tables.replace("activations", rows, **keys)
