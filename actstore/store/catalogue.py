"""Entering models and sets in the store, under names that mean one thing each."""

from actstore.errors import ActstoreError
from actstore.store.records import Model, Set
from actstore.store.results import publish
from actstore.store.root import Store


def check_model_name(store: Store, model: Model) -> None:
    _check_letter_case(model.name, store.model_names(), "--as")
    if _is_known(store, 0, model.name) and store.model(model.name).identity != model.identity:
        raise name_is_taken(model.name)


def name_is_taken(model: str) -> ActstoreError:
    return ActstoreError(
        f"This store's {model} has other weights, code or preprocessing. Give the new one a name with --as."
    )


def check_set_name(store: Store, stimuli: Set) -> None:
    """Two folders of one name must not replace each other, though one folder may be moved and added to."""
    _check_letter_case(stimuli.name, store.set_names(), "--name")
    if _is_known(store, 1, stimuli.name):
        known = store.set(stimuli.name)
        if known.source != stimuli.source and not known.images.items() <= stimuli.images.items():
            raise ActstoreError(
                f"This store's {stimuli.name} holds other images, from {known.source}. "
                "Give the new set a name with --name."
            )


def _is_known(store: Store, side: int, name: str) -> bool:
    """Whether a model (side 0) or a set (1) has a record, or has extractions and so ought to have one."""
    return name in store.names(("models", "sets")[side]) or any(key[side] == name for key in store.extracted())


def _check_letter_case(name: str, known: list[str], option: str) -> None:
    for other in known:
        if other != name and other.casefold() == name.casefold():  # one folder, on macOS and Windows
            raise ActstoreError(f"{name} differs only in case from this store's {other}. Rename it with {option}.")


def enter(store: Store, model: Model | None, stimuli: Set) -> None:
    """Record the set and any model. Results that were computed from an earlier form of either are withdrawn."""
    with publish(store) as update:
        check_set_name(store, stimuli)
        if model:
            check_model_name(store, model)
            known = store.model(model.name) if model.name in store.model_names() else None
            depths = {layer.name: layer.depth for layer in (known or model).layers}
            moved = {it.name: it.depth for it in model.layers if depths.get(it.name, it.depth) != it.depth}
            update.follow_depths(model.name, moved)
            if known != model:
                update.save(model)
        if stimuli.name not in store.set_names() or store.set(stimuli.name) != stimuli:
            update.save(stimuli)


def take_edited_table(store: Store, stimuli: Set) -> None:
    """Record a set as it is at its source, if the store has the same images. This needs no network."""
    if store.set(stimuli.name) != stimuli:
        with publish(store) as update:
            if store.set(stimuli.name).images == stimuli.images:
                update.save(stimuli)
