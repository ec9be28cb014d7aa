"""Which effects go with which extractions, given what the user has named."""

from collections.abc import Sequence

from actstore.analysis.effect import Effect
from actstore.analysis.registry import effect_of_set
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.console import say
from actstore.errors import ActstoreError, DamagedDataError, listing
from actstore.store.activations import Activations
from actstore.store.records import Set
from actstore.store.root import Store
from actstore.store.sources import at_source


class NothingToAnalyseError(ActstoreError):
    """No extraction goes with an effect."""


def choose(
    store: Store, models: Sequence[str], sets: Sequence[str], effects: Sequence[Effect]
) -> list[tuple[Activations, list[Effect]]]:
    """Whatever is not named is whatever the store can support. What is named must be there and whole."""
    for model in models:
        store.model(model)
    extracted = [key for key in store.extracted() if not models or key[0] in models]
    records = []
    for name in sets or sorted({name for _, name in extracted}):
        try:
            stored = store.set(name)
            now, fault = at_source(store, stored)
            records.append(stored if fault else now)
        except DamagedDataError as error:
            if sets or len(store.set_names()) < 2:
                raise
            say(f"Left out: {error}")
    by_set = _pair(records, effects, named=bool(sets))
    wanted = [(model, name) for model, name in extracted if name in by_set]
    if sets:
        wanted = [(model, name) for name in by_set for model in models or [m for m, n in wanted if n == name]]

    chosen, refusals = [], []
    for model, name in wanted:
        try:
            chosen.append((Activations.open(store, model, name), by_set[name]))
        except ActstoreError as error:
            refusals.append(error)
    if refusals and ((models and sets) or not chosen):
        raise refusals[0]
    for refusal in refusals:
        say(f"Left out: {refusal}")
    if not chosen:
        raise NothingToAnalyseError(
            "There is nothing to analyse: no extracted set is named after an effect. "
            "Run `actstore extract`, or name an --effect or a --contrast."
        )
    return chosen


def _pair(records: Sequence[Set], effects: Sequence[Effect], *, named: bool) -> dict[str, list[Effect]]:
    own = {record.name: effect_of_set(record.name) for record in records}
    by_set: dict[str, list[Effect]] = {}
    if not effects:
        # A plain folder of images may bear an effect's name by chance.
        designed = [record.name for record in records if named or record.rows[0].keys() - {"file", "folder"}]
        by_set = {name: [effect] for name, effect in own.items() if effect and name in designed}
        if named and (nameless := [name for name in own if name not in by_set]):
            raise ActstoreError(f"{listing(nameless)} is not named after an effect. Name an --effect or a --contrast.")
    for effect in effects:
        free = [record for record in records if own[record.name] is None and (named or _fits(record, effect))]
        takers = [record for record in records if own[record.name] is effect] + free
        if not takers and (named or not isinstance(effect, Experiment)):
            takers = [record for record in records if named or _fits(record, effect)]
        if not takers:
            raise ActstoreError(f"No extracted set fits {effect.name}. Name one with --stimuli to see why.")
        for record in takers:
            by_set.setdefault(record.name, []).append(effect)
    return by_set


def _fits(record: Set, effect: Effect) -> bool:
    try:
        effect.statistic(Table(record.name, effect.name, record.rows))
    except ActstoreError:
        return False
    return True
