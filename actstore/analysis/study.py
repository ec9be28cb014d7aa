"""What a study declares: its experiments, sets, properties, published values and text for the report."""

from __future__ import annotations

import pkgutil
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from actstore.analysis.effect import Effect
from actstore.analysis.properties import Property
from actstore.errors import ActstoreError, listing
from actstore.stimuli.builtin import BuiltinSet
from actstore.stimuli.design import Design


@dataclass(frozen=True, kw_only=True)
class Experiment(Effect):
    """An effect of a study, with the stimuli on which it is measured. It takes the fields of an Effect, and:

    stimuli: draws the set `builtin:NAME`, from a NumPy random generator and whether the set is to be quick.
    caveat: a warning that the report prints beside results on that set.
    """

    stimuli: Callable[[np.random.Generator, bool], Design] | None = None
    caveat: str = ""


@dataclass(frozen=True)
class PublishedTable:
    """A paper's own verdicts. Each Property says in which of the `networks` it was found.

    name: what the paper calls the table, such as "Table 1".
    source: for the table `published`.
    networks: each as its model's name, followed by " random" if it was untrained.
    reference: the network to show beside models that the paper did not test.
    """

    name: str
    source: str
    networks: Sequence[str]
    reference: str

    def verdict(self, row: Property, network: str | None) -> str | None:
        return None if network not in self.networks else "yes" if network in row.found_in else "no"


@dataclass(frozen=True, kw_only=True)
class PublishedTraining:
    """What a paper found by fine-tuning networks, to be shown beside a user's own.

    source: for the table `published`.
    classes: those of its task, in lower case.
    people: their per cent correct on that task: the mean, the standard deviation, and their number.
    sets: each of its sets' names in `published`, by the fingerprint of the sorted digests of the set's files.
    values: gives its rows of `published`, each with `subject`, `effect`, `measure` and `value`.
    note: a sentence for the report, on the column Paper.
    """

    source: str
    classes: Sequence[str]
    people: tuple[float, float, int] | None = None
    sets: Mapping[str, str] = field(default_factory=dict)
    values: Callable[[], Iterable[Mapping[str, object]]] = list
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Study:
    """A paper's experiments, or your own. A package offers one through the entry point group `actstore.studies`.

    citation: how the report names the study, after "The properties of".
    experiments: its effects. `actstore run --study` takes those that have stimuli.
    properties: what it gives verdicts on, each from the measures of its experiments.
    sets: built-in sets that belong to no experiment.
    table: the paper's own verdicts.
    training: the paper's results from fine-tuning.
    introduction: a paragraph that the report prints above the verdicts.
    caveat: one footnote under the verdicts, in place of the experiments' own caveats.
    credit: a sentence for the report's provenance.
    default: whether `run` and `extract` take it when nothing is named. Only for a study that comes with actstore.

    >>> Study(citation="our lab", experiments=[CLOSURE], properties=[Property("Closure", [Criterion("closure")])])
    """

    citation: str
    experiments: Sequence[Experiment] = ()
    properties: Sequence[Property] = ()
    sets: Sequence[BuiltinSet] = ()
    table: PublishedTable | None = None
    training: PublishedTraining | None = None
    introduction: str = ""
    caveat: str = ""
    credit: str = ""
    default: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("experiments", Experiment), ("properties", Property), ("sets", BuiltinSet)):
            if not all(isinstance(member, kind) for member in getattr(self, name)):
                raise ActstoreError(f"A study's {name} must each be an actstore.{kind.__name__}.")
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ActstoreError(f"{self.citation} declares {listing(twice)} twice.")
        effects = self.effect_names
        for name in (*effects, *(it.name for it in self.sets)):
            if not re.fullmatch(r"[a-z0-9_-]+", name):
                raise ActstoreError(f"{name!r} cannot name a set. Use lower-case letters, digits and underscores.")
        for row in self.properties:
            if not row.criteria or any(test.effect not in effects for test in row.tests):
                raise ActstoreError(f"{row.name} needs criteria on the study's own experiments: {listing(effects)}.")

    @classmethod
    def from_modules(cls, package: str, **fields: Any) -> Study:
        """The study of every Experiment and Property at the top level of the modules of `package`.

        Modules whose names begin with an underscore are passed over. Experiments take the order of their properties.
        """
        modules = [it.name for it in pkgutil.iter_modules(import_module(package).__path__) if it.name[0] != "_"]
        # By identity, since one module may import what another declares.
        members = {id(it): it for name in modules for it in vars(import_module(f"{package}.{name}")).values()}
        properties = sorted((it for it in members.values() if isinstance(it, Property)), key=lambda row: row.place)
        experiments = [it for it in members.values() if isinstance(it, Experiment)]
        order = [test.effect for row in properties for test in row.criteria] + [it.name for it in experiments]
        return cls(
            experiments=sorted(experiments, key=lambda it: order.index(it.name)), properties=properties, **fields
        )

    @property
    def effect_names(self) -> list[str]:
        return [it.name for it in self.experiments]

    @property
    def names(self) -> list[str]:
        """Those of its effects, other sets and properties, which no other study may also use."""
        sets = self.effect_names + [it.name for it in self.sets]
        return [f"the name {name}" for name in sets] + [f"the property {row.name}" for row in self.properties]

    @property
    def battery(self) -> list[str]:
        """The experiments that have built-in stimuli."""
        return [it.name for it in self.experiments if it.stimuli]

    @property
    def builtin_sets(self) -> list[BuiltinSet]:
        return [*(BuiltinSet(it.name, it.stimuli) for it in self.experiments if it.stimuli), *self.sets]
