"""Deleting activations, and freeing the name of a model that has none left."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

from actstore.console import say
from actstore.errors import ActstoreError, DiskFullError, disk_errors_explained, listing, unknown
from actstore.store import gram, large_tables
from actstore.store.activations import Activations
from actstore.store.files import delete
from actstore.store.kinds import KINDS
from actstore.store.layout import lag_mark
from actstore.store.results import publish
from actstore.store.root import Store
from actstore.store.staleness import Result
from actstore.store.update import Update


def remove(store: Store, model: str | None, stimuli: str | None) -> int:
    """Delete the activations of a model, of a set, or of the one on the other. Returns the bytes freed.

    No record is read and nothing is written until they are gone, so neither damage nor a full disk stands in the way.
    """
    if not (model or stimuli):
        raise ActstoreError("Say what to remove, with --model, --stimuli or both.")
    held = store.extracted_or_orphaned()
    if model and model not in (known := sorted({*store.model_names(), *(key[0] for key in held)})):
        raise unknown("model in this store", model, known)
    chosen = [key for key in held if model in (None, "", key[0]) and stimuli in (None, key[1])]
    freed = 0
    for key in chosen:
        with store.lock("extract", *key, waiting=f"extracting {' on '.join(key)}"):
            store.forget(store.record_path("extractions", *key))
            freed += sum(delete(store.folder(kind, *key)) for kind in ("activations", "gram", "spare"))
            with suppress(OSError):
                lag_mark(store).touch()
    if chosen:
        with suppress(DiskFullError), disk_errors_explained(), publish(store):
            pass  # if there is still no room, readers allow for the tables being behind
    return freed


def remove_arrays(found: Activations) -> int:
    """Delete an extraction's activations, but keep it for what its Gram matrices give. Returns the bytes freed."""
    store, key = found.store, (found.model.name, found.stimuli.name)
    with store.lock("extract", *key, waiting=f"extracting {found}"):
        if (extraction := store.extraction(*key)) != found.extraction:  # another job has asked for them meanwhile
            return 0
        if lacking := [layer for layer in extraction.layers if gram.read_whole(found, layer) is None]:
            raise ActstoreError(f"The activations of {found} are kept, since {listing(lacking)} has no Gram matrix.")
        with publish(store) as update:
            update.save(replace(extraction, stored=[]))
        return delete(store.folder("activations", *key))


def is_removed(store: Store, model: str) -> bool:
    """Whether only the model's record and results are left."""
    return model in store.model_names() and not store.names("extractions", model)


def free_name(store: Store, model: str) -> None:
    """Let another model have a removed one's name. Any results are kept under a changed name."""
    with publish(store) as update:
        if not is_removed(store, model):  # another job got here first
            return
        known = store.model(model)
        if own := _results_of(update, model):
            names = (f"{model}:removed{f'={number}' * (number > 1)}" for number in count(1))
            name = next(it for it in names if not _results_of(update, it) and not store.names("extractions", it))
            update.save(replace(known, name=name))
            _rename(update, own, model, name)
            update.afterwards.append(lambda: say(f"The results of the removed {model} are kept as {name}."))
        update.connection.execute("delete from runs where model = ? and command != 'finetune'", [model])
        update.forget_model(model)


def _results_of(update: Update, model: str) -> list[Result]:
    return [it for it in update.known.results.values() if any(it.keys[key] == model for key in KINDS[it.kind].models)]


def _rename(update: Update, results: list[Result], old: str, new: str) -> None:
    store, connection = update.store, update.connection
    for kind in (it for it in KINDS.values() if not it.large):
        for table, column in ((table, column) for table in kind.tables for column in kind.models):
            others = " and command != 'finetune'" * (table == "runs")  # there, `model` is an architecture
            connection.execute(f"update {table} set {column} = ? where {column} = ?{others}", [new, old])
    for result in results:
        keys = {key: new for key in KINDS[result.kind].models if result.keys[key] == old}
        inputs = {
            what._replace(name=new) if what.kind in ("model", "output") and what.name == old else what: digest
            for what, digest in result.inputs.items()
        }
        renamed = Result(result.kind, {**result.keys, **keys}, inputs)
        del update.known.results[result.id]
        update.known.results[renamed.id] = renamed
        if KINDS[result.kind].large:
            large_tables.copy(store, connection, result, renamed, keys)
    if (matrices := store.folder("distances", old)).exists():
        delete(store.folder("distances", new))
        matrices.rename(store.folder("distances", new))
