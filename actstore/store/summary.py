"""What a store holds, from its records."""

from typing import NamedTuple

from actstore.store.files import bytes_under
from actstore.store.root import Store


class Holding(NamedTuple):
    model: str
    stimuli: str
    images: int
    layers: int
    stored: int
    bytes: int
    state: str


def holdings(store: Store) -> list[Holding]:
    sets = {name: store.set(name) for name in store.require().set_names()}
    found = []
    for model, name in store.extracted():
        extraction, size = (
            store.extraction(model, name),
            bytes_under(store.folder("activations", model, name)),
        )
        counts = len(sets[name].images), len(extraction.layers), len(extraction.stored)
        found.append(Holding(model, name, *counts, size, extraction.state(sets[name])))
    return found
