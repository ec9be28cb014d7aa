"""What a store holds, from its records."""

from typing import NamedTuple

from actstore.errors import DamagedDataError
from actstore.store.files import bytes_under
from actstore.store.records import Set
from actstore.store.root import Store
from actstore.store.sources import at_source


class Holding(NamedTuple):
    model: str
    stimuli: str
    images: int
    layers: int
    stored: int
    bytes: int
    state: str


def holdings(store: Store) -> list[Holding]:
    """An extraction with a damaged record is listed as such, and keeps no other from being listed."""
    sets: dict[str, tuple[Set, Set]] = {}
    found = []
    for model, name in store.require().extracted():
        size = sum(bytes_under(store.folder(kind, model, name)) for kind in ("activations", "gram"))
        try:
            store.read(store.record_path("models", model), lambda record: record["identity"])
            if name not in sets:
                sets[name] = (stored := store.set(name)), at_source(store, stored).record
            extraction, (stored, now) = store.extraction(model, name), sets[name]
        except DamagedDataError as error:
            store.notice(str(error))
            found.append(Holding(model, name, 0, 0, 0, size, "damaged"))
            continue
        if (state := extraction.state(stored)) == "whole":
            state = (
                "out of date" if now.images != stored.images else "matrices only" if extraction.matrices_only else state
            )
        found.append(
            Holding(model, name, len(stored.images), len(extraction.layers), len(extraction.stored), size, state)
        )
    return found
