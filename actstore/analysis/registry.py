"""Studies, effects and properties by name: those that are installed, and the user's own effects."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from actstore.analysis.effect import Effect
from actstore.analysis.properties import Property
from actstore.analysis.statistics import from_distances
from actstore.analysis.study import Experiment, PublishedTraining, Study
from actstore.console import say
from actstore.entry_points import InstalledStudy, installed_studies
from actstore.errors import ActstoreError, listing, unknown
from actstore.plugins import definition_digest, plugin_file
from actstore.stimuli.set_name import SetName
from actstore.store.staleness import Input, Source

OWN_EFFECTS: dict[str, Effect] = {}
_OWN_FUNCTIONS: dict[str, Callable[..., Any]] = {}


@cache
def _loaded() -> tuple[dict[str, Study], dict[str, ActstoreError]]:
    """By name, the studies that can be used, and what is wrong with the others."""
    usable: dict[str, Study] = {}
    faults = {}
    for installed in installed_studies():
        try:
            usable[installed.name] = _load(installed, usable)
        except ActstoreError as error:
            faults[installed.name] = error
            say(f"Left out: {error}")
    return usable, faults


def _load(installed: InstalledStudy, earlier: Mapping[str, Study]) -> Study:
    if installed.name in earlier:
        raise installed.fault("another package has a study of that name")
    digest, study = installed.digest(), installed.load()
    if not isinstance(study, Study):
        raise installed.fault(f"{installed.entry.value} is not an actstore.Study")
    for name, other in earlier.items():
        if taken := [it for it in study.names if it in other.names]:
            raise installed.fault(f"the study {name} has {listing(taken)} already")
    versioned = [replace(it, version=it.version or digest) for it in study.experiments]
    return replace(study, experiments=versioned, properties=[_with_brains(row, study) for row in study.properties])


def _with_brains(row: Property, study: Study) -> Property:
    brains = {it.name: it.brain.by_measure for it in study.experiments if it.brain}
    criteria = [it._replace(brain=it.brain or brains.get(it.effect, {}).get(it.measure)) for it in row.criteria]
    return replace(row, criteria=criteria)


def studies() -> dict[str, Study]:
    """The installed studies. One that cannot be used is left out, with a notice."""
    return _loaded()[0]


def find_study(name: str) -> Study:
    usable, faults = _loaded()
    if name not in usable:
        raise faults.get(name) or unknown("study", name, usable)
    return usable[name]


def experiments() -> dict[str, Experiment]:
    return {it.name: it for study in studies().values() for it in study.experiments}


def properties() -> dict[str, Property]:
    return {row.name: row for study in studies().values() for row in study.properties}


def published_trainings() -> list[PublishedTraining]:
    return [study.training for study in studies().values() if study.training]


def effects() -> dict[str, Effect]:
    return {**experiments(), **OWN_EFFECTS}


def find_effect(name: str) -> Effect:
    if name not in (known := effects()):
        raise unknown("effect", name, known)
    return known[name]


def effect_of_set(stimuli: str) -> Effect | None:
    """The effect after which a set is named, as `NAME` and `builtin:NAME:quick` are."""
    return effects().get(SetName.parse(stimuli).kind.casefold())


def effect(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `function(table, distances)` to make it an effect, under the function's name.

    It is called for each layer and metric with two DataFrames: the set's table, and the distances by file and
    file. It returns a number, or a Series with a value for each item, or a dict of those by measure.
    """
    name = function.__name__
    if name in experiments():
        raise ActstoreError(f"{name} is a built-in effect. Give your function another name.")
    OWN_EFFECTS[name] = Effect(name, (function.__doc__ or "").strip(), from_distances(function))
    _OWN_FUNCTIONS[name] = function
    return function


def source_of_study(name: str) -> Source:
    """Its verdicts and published values depend on all its files."""
    installed = next(it for it in installed_studies() if it.name == name)
    digest = installed.digest()
    return Source("study", name, "", digest, study=installed.entry.value, content=digest)


def source_of_effect(effect: Effect) -> Source:
    """The definition on which its results depend."""
    if OWN_EFFECTS.get(effect.name) is effect:
        function = _OWN_FUNCTIONS[effect.name]
        return Source.in_file(Input("effect", effect.name), definition_digest(function), plugin_file(function))
    for name, study in studies().items():
        if effect.name in study.effect_names:
            return source_of_study(name)._replace(kind="effect", name=effect.name, digest=effect.version)
    return Source("effect", effect.name, "", effect.version)
