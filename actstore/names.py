"""From what the user calls a set (a path, or a name in the store) to the set."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from actstore.errors import ActstoreError, unknown
from actstore.identity import file_digest
from actstore.store.files import file_name
from actstore.store.root import Store

if TYPE_CHECKING:
    from actstore.stimuli.sets import StimulusSet
    from actstore.store.activations import Activations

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
        file_name(found.name)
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
    known = store.require().set_names()
    if str(stimuli) in known:
        return str(stimuli)
    path = os.path.abspath(Path(stimuli).expanduser())  # noqa: PTH100 - as a set's source is recorded
    if names := [name for name in known if store.set(name).source == path]:
        return Path(path).name if Path(path).name in names else names[0]
    raise unknown("stimulus set in this store", str(stimuli), known)


def check_table_is_current(found: Activations) -> None:
    """Factors edited since the extraction would be passed over. A source that is out of reach is no obstacle."""
    from actstore.stimuli.folders import table_of

    with suppress(OSError):
        if (table := table_of(found.stimuli.source)) and file_digest(table) != found.stimuli.table_digest:
            raise ActstoreError(
                f"{table} has changed since it was extracted. Run `actstore extract --model {found.model.name} "
                f"--stimuli {found.stimuli.name}` first: it costs only what is new."
            )
