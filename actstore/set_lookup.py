"""From what the user calls a set (a path, or a name in the store) to the set."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from actstore.errors import ActstoreError, DamagedDataError, unknown
from actstore.store.root import Store, check_name

if TYPE_CHECKING:
    from actstore.stimuli.sets import StimulusSet

Names = str | Path | Iterable[str | Path] | None


def as_list(names: Names) -> list[str]:
    several = [names] if isinstance(names, str | Path) else names or []
    return list(dict.fromkeys(map(str, several)))


def open_sets(store: Store, stimuli: Names, name: str | None) -> list[StimulusSet]:
    """The sets as they are now at their sources. With none given, the default study's."""
    from actstore.stimuli.builtin import battery

    sources = as_list(stimuli) or battery()
    if name is not None and len(sources) > 1:
        raise ActstoreError("--name names one set. Give one --stimuli with it.")
    sets: dict[str, StimulusSet] = {}
    for found in (_open_set(store, source, name) for source in sources):
        check_name(found.name)
        if sets.setdefault(found.name.casefold(), found).source != found.source:
            raise ActstoreError(f"Two of these sets are called {found.name}. Extract them one by one, with --name.")
    return list(sets.values())


def _open_set(store: Store, source: str, name: str | None) -> StimulusSet:
    from actstore.stimuli.builtin import is_builtin_kind, open_set
    from actstore.stimuli.set_name import SetName

    if not Path(source).expanduser().exists():
        if source in store.set_names():
            return open_set(store.set(source).source, name or source)
        if source.isidentifier() and is_builtin_kind(source):
            raise ActstoreError(f"There is no folder {source}. For the built-in set, write {SetName.builtin(source)}.")
    return open_set(source, name)


def stored_set(store: Store, stimuli: str | Path) -> str:
    """The store's name for a set that is given by its name or by its path."""
    known = sorted({*store.require().set_names(), *(name for _, name in store.extracted())})
    path = os.path.abspath(Path(stimuli).expanduser())  # noqa: PTH100 - as a set's source is recorded
    if str(stimuli) in known:
        _check_is_not_another(store, str(stimuli), path)
        return str(stimuli)
    if names := [name for name in known if _source(store, name) == path]:
        return Path(path).name if Path(path).name in names else names[0]
    raise unknown("stimulus set in this store", str(stimuli), known)


def _source(store: Store, name: str) -> str | None:
    with suppress(DamagedDataError):
        return store.set(name).source
    return None


def _check_is_not_another(store: Store, name: str, path: str) -> None:
    """A name that is also a folder here could mean either, unless the folder holds the same set."""
    if not Path(path).exists() or (source := _source(store, name)) in (path, None):
        return
    from actstore.stimuli.folders import read_set

    try:
        here, stored = read_set(path), store.set(name)
    except ActstoreError:
        return
    if ({it.name: it.digest for it in here.stimuli}, list(here.rows)) != (stored.images, stored.rows):
        raise ActstoreError(
            f"{name} could be this store's set from {source}, or the other set in {path}. Give the full path of the "
            "one that you mean. To add the second to the store, extract it with --name."
        )
