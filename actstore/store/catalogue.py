"""Entering models, sets and finished extractions in the records and in the SQL tables that mirror them."""

import json
import shutil
from functools import partial
from itertools import product

from actstore.console import say
from actstore.errors import ActstoreError
from actstore.store.files import bytes_under, when_free
from actstore.store.records import Extraction, Model, Set
from actstore.store.results import Update, identifier, literal, publish
from actstore.store.root import Store

# Results that can be computed again from activations, and would be wrong for a changed set.
DERIVED_TABLES = ("effects", "effect_items", "distances", "rsa", "cka")
OWN_COLUMNS = ("stimuli", "number", "digest")


def check_model_name(store: Store, model: Model) -> None:
    _check_letter_case(model.name, store.model_names(), "--as")
    if model.name in store.model_names() and store.model(model.name).identity != model.identity:
        raise name_is_taken(model.name)


def name_is_taken(model: str) -> ActstoreError:
    return ActstoreError(
        f"This store's {model} has other weights, code or preprocessing. Give the new one a name with --as."
    )


def check_set_name(store: Store, stimuli: Set) -> None:
    """Two folders of one name must not replace each other, though one folder may be moved and added to."""
    _check_letter_case(stimuli.name, store.set_names(), "--name")
    if stimuli.name in store.set_names():
        known = store.set(stimuli.name)
        if known.source != stimuli.source and not known.images.items() <= stimuli.images.items():
            raise ActstoreError(
                f"This store's {stimuli.name} holds other images, from {known.source}. "
                "Give the new set a name with --name."
            )


def _check_letter_case(name: str, known: list[str], option: str) -> None:
    for other in known:
        if other != name and other.casefold() == name.casefold():  # one folder, on macOS and Windows
            raise ActstoreError(f"{name} differs only in case from this store's {other}. Rename it with {option}.")


def enter(store: Store, model: Model | None, stimuli: Set) -> None:
    """Record the set and any model, and withdraw results that were computed for an earlier form of the set."""
    with publish(store) as update:
        if model:
            check_model_name(store, model)
            if model.name in store.model_names():
                _follow_changes(update, store.model(model.name), model)
            list_model(update, model)
        check_set_name(store, stimuli)
        if stimuli.name in store.set_names() and store.set(stimuli.name).fingerprint != stimuli.fingerprint:
            _withdraw_results(store, update, stimuli)
        _list_set(update, stimuli)
    if model:
        store.save(model)
    store.save(stimuli)


def _follow_changes(update: Update, known: Model, model: Model) -> None:
    """Verdicts go with the output at which they were taken, and results follow their layers to other depths."""
    if known.output != model.output:
        update.delete("verdicts", model=model.name)
        update.delete("runs", command="analyze", model=model.name)
    depths = {layer.name: layer.depth for layer in known.layers}
    moved = [[it.depth, model.name, it.name] for it in model.layers if depths.get(it.name, it.depth) != it.depth]
    for table, side in [*((table, "") for table in DERIVED_TABLES), ("cka", "other_")] if moved else ():
        statement = f"update {table} set {side}depth = ? where {side}model = ? and {side}layer = ?"
        update.connection.executemany(statement, moved)


def _withdraw_results(store: Store, update: Update, stimuli: Set) -> None:
    name = stimuli.name
    withdrawn = sum(update.delete(table, stimuli=name) for table in DERIVED_TABLES)
    update.connection.execute("delete from verdicts where contains(split(stimuli, ' + '), ?)", [name])
    update.delete("activations", stimuli=name)
    update.delete("runs", command=["analyze", "distances", "compare"], stimuli=name)
    for model in store.model_names():
        shutil.rmtree(store.folder("distances", model, name), ignore_errors=True)
        if (extraction := store.extraction(model, name)).state(stimuli) == "whole":
            list_activations(update, store.model(model), stimuli, extraction)
    if withdrawn:
        say(f"{name} has changed, so the results for its earlier form are withdrawn. Analyse it again.")


def list_model(update: Update, model: Model) -> None:
    row = {
        "model": model.name,
        "source": model.request["source"],
        "weights": model.request["weights"] or "pretrained",
        "output": model.output,
        "preprocessing": json.dumps(model.preprocessing),
        "pool": model.request["pool"],
        "dtype": model.dtype,
        "identity": model.identity,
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
    update.replace("models", [row], model=model.name)
    update.replace("layers", layers, model=model.name)


def _list_set(update: Update, stimuli: Set) -> None:
    columns = {name: f"factor_{name}" if name in OWN_COLUMNS else name for name in stimuli.rows[0]}
    for factor in sorted(set(columns.values()) - {"file"}):
        update.connection.execute(f"alter table stimuli add column if not exists {identifier(factor)} varchar")
        about = literal("A factor from a set's table; NULL where it is empty or the set lacks it")
        update.connection.execute(f"comment on column stimuli.{identifier(factor)} is {about}")
    rows = [
        {columns[name]: cell or None for name, cell in row.items()}
        | {"stimuli": stimuli.name, "number": number, "digest": stimuli.images[row["file"]]}
        for number, row in enumerate(stimuli.rows, 1)
    ]
    update.replace("stimuli", rows, stimuli=stimuli.name)


def list_activations(update: Update, model: Model, stimuli: Set, extraction: Extraction) -> None:
    keys = {"model": model.name, "stimuli": stimuli.name}
    rows: list[dict[str, object]] = []
    for layer in extraction.layers:
        recipe = model.recipe(layer, extraction.stored)
        source = recipe.source if recipe and recipe.source != layer else None
        rows.append(keys | {"layer": layer, "images": len(stimuli.images), "derived_from": source})
    update.replace("activations", rows, **keys)


def remove(store: Store, model: str | None, stimuli: str | None) -> int:
    """Delete the activations of a model, of a set, or of the one on the other. Returns the bytes freed."""
    if not (model or stimuli):
        raise ActstoreError("Say what to remove, with --model, --stimuli or both.")
    models = [store.model(model).name] if model else store.model_names()
    sets = [store.set(stimuli).name] if stimuli else store.set_names()
    freed = 0
    for names in product(models, sets):
        if (folder := store.folder("activations", *names)).exists() or names in store.extracted():
            with store.lock("extract", *names, waiting=f"extracting {' on '.join(names)}"):
                with publish(store) as update:
                    update.delete("activations", model=names[0], stimuli=names[1])
                record = store.record_path("extractions", *names)
                when_free(record, partial(record.unlink, missing_ok=True))
                freed += bytes_under(folder)
                if folder.exists():
                    when_free(folder, partial(shutil.rmtree, folder))
    return freed
