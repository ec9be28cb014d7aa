"""The one rule for staleness: a result names the digests of its inputs, and is current while they have them.

Models and sets have the digests of their records. Data and definitions have those with which they were last used,
which the table `sources` holds. An input of which nothing can be known is no obstacle.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from actstore.entry_points import declared_version, study_digest
from actstore.errors import ActstoreError
from actstore.store import sources
from actstore.store.records import Json, Model, Set
from actstore.store.root import Store

# The digest of a file or a study that has changed, until a job uses it again.
CHANGED = "changed"


class Input(NamedTuple):
    """`kind` is model, output, images or factor, for what a record gives; or else that of a `Source`."""

    kind: str
    name: str
    part: str = ""

    def __str__(self) -> str:
        factor = f"the factor {self.part} of" if self.part else "the table of"
        what = {"images": "the images of", "output": "the output layer of", "methods": "the methods for"}
        return f"{(what | {'factor': factor}).get(self.kind, f'the {self.kind}')} {self.name}"


Inputs = dict[Input, str]


def of_model(model: Model) -> Inputs:
    return {Input("model", model.name): model.identity}


def of_output(model: Model) -> Inputs:
    return {Input("output", model.name): model.output or ""}


def of_set(stimuli: Set, factors: Iterable[str] = ()) -> Inputs:
    """The images, and the columns that were read or looked for."""
    columns = {Input("factor", stimuli.name, name): stimuli.factor_digest(name) for name in factors}
    return {Input("images", stimuli.name): stimuli.images_digest} | columns


class Source(NamedTuple):
    """Data or a definition: a row of the table `sources`."""

    kind: str
    name: str
    part: str
    digest: str
    file: str = ""
    study: str = ""
    content: str = ""
    stamp: str = ""

    @classmethod
    def in_file(cls, what: Input, digest: str, path: Path | None) -> Source:
        """What was read from `path`, if that is still there."""
        if path:
            with suppress(OSError):
                stamp = sources.stamp_of(path)
                return cls(*what, digest, file=str(path), content=sources.content_of(path), stamp=stamp)
        return cls(*what, digest)

    @property
    def input(self) -> Input:
        return Input(self.kind, self.name, self.part)

    def digest_on_disk(self) -> str:
        if self.study and study_digest(self.study) not in (None, self.content):
            # Only a version that the study declares can outlast an edit of its files.
            return (self.digest != self.content and declared_version(self.study, self.name)) or CHANGED
        with suppress(OSError):
            path = Path(self.file)
            if self.file and sources.stamp_of(path) != self.stamp and sources.content_of(path) != self.content:
                return CHANGED
        return self.digest


def of_sources(*used: Source) -> Inputs:
    return {source.input: source.digest for source in used}


@dataclass(frozen=True)
class Result:
    """The rows that have `keys` in the tables of one of `KINDS`, and what they were computed from."""

    kind: str
    keys: Mapping[str, Any]
    inputs: Inputs = field(default_factory=dict)

    @cached_property
    def id(self) -> tuple[str, str]:
        return self.kind, json.dumps(self.keys, sort_keys=True)

    @property
    def row(self) -> tuple[str, str, str]:
        """For the table `dependencies`."""
        return *self.id, json.dumps(sorted([*what, digest] for what, digest in self.inputs.items()))

    @classmethod
    def from_row(cls, kind: str, keys: str, inputs: str) -> Result:
        return cls(kind, json.loads(keys), {Input(*it[:3]): it[3] for it in json.loads(inputs)})


class Present:
    """The digests that inputs have now: in the store, or with `on_disk` at their sources where those can be reached."""

    def __init__(
        self, store: Store, known: Mapping[Input, Source], *, on_disk: bool = False, watch: sources.Watch | None = None
    ) -> None:
        self._store, self._known, self._on_disk, self._watch = store, known, on_disk, watch
        self._digests: dict[Input, str | None] = {}
        self._models: dict[str, Json] = {}
        self._sets: dict[str, Set | None] = {}
        # The sets that differ at their sources.
        self.edited: list[Set] = []

    def changed(self, result: Result) -> list[Input]:
        """The inputs that make a result stale: none, if it is current."""
        return [what for what, digest in result.inputs.items() if self.digest(what) not in (None, digest)]

    def digest(self, what: Input) -> str | None:
        if what not in self._digests:
            self._digests[what] = self._find(what)
        return self._digests[what]

    def _find(self, what: Input) -> str | None:
        if what.kind in ("model", "output"):
            model = self._model(what.name)
            return model.get("identity") if what.kind == "model" or not model else model["output"] or ""
        if what.kind in ("images", "factor"):
            if (stimuli := self.set(what.name)) is None:
                return None
            return stimuli.images_digest if what.kind == "images" else stimuli.factor_digest(what.part)
        if (source := self._known.get(what)) and self._on_disk:
            if self._watch and source.file:
                self._watch.add([source.file, *sources.files_of(Path(source.file))])
            return source.digest_on_disk()
        return source.digest if source else None

    def _model(self, name: str) -> Json:
        if name not in self._models:
            self._models[name] = {}
            with suppress(ActstoreError):  # a damaged record must not keep other results from being read
                path = self._store.record_path("models", name)
                self._models[name] = self._store.read(path, lambda it: {key: it[key] for key in ("identity", "output")})
        return self._models[name]

    def set(self, name: str) -> Set | None:
        if name not in self._sets:
            self._sets[name] = None
            with suppress(ActstoreError):
                found = stored = self._store.read(self._store.record_path("sets", name), Set.from_json)
                if self._on_disk:
                    if self._watch:
                        self._watch.add(sources.paths_of(stored))
                    found = sources.at_source(self._store, stored).record
                    self.edited += [found] * ((found.images, found.rows) != (stored.images, stored.rows))
                self._sets[name] = found
        return self._sets[name]
