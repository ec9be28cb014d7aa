"""One model's activations for one set, ready to be read."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from actstore.errors import ActstoreError, listing, unknown
from actstore.identity import fingerprint
from actstore.store.arrays import RowArray, TaggedRow
from actstore.store.reading import LayerReader
from actstore.store.records import Extraction, Model, Recipe, Set
from actstore.store.root import Store
from actstore.store.sources import at_source
from actstore.store.staleness import Inputs, of_model, of_set


def layer_array(store: Store, model: Model, stimuli: str, layer: str) -> RowArray:
    folder = store.folder("activations", model.name, stimuli, layer)
    return RowArray(folder, model.identity, layer, model.layer(layer).shape, model.dtype)


@dataclass(frozen=True)
class Activations:
    store: Store
    model: Model
    stimuli: Set
    extraction: Extraction

    @classmethod
    def of(cls, store: Store, model: str, stimuli: str) -> Activations:
        return cls(store.require(), store.model(model), store.set(stimuli), store.extraction(model, stimuli))

    @classmethod
    def open(cls, store: Store, model: str, stimuli: str) -> Activations:
        """Refuses an extraction that is absent, unfinished or out of date. Factors are as they are at the source."""
        found = cls.of(store, model, stimuli)
        state = found.extraction.state(found.stimuli) if found.extraction.rows else "not in the store"
        now, fault = at_source(store, found.stimuli)
        if state == "whole" and now.images != found.stimuli.images:
            state = f"out of date, since the images in {now.source} have changed"
        if state != "whole":
            raise ActstoreError(f"The extraction of {stimuli} by {model} is {state}. Run `{found.command()}`.")
        if fault:
            raise ActstoreError(f"The table of {stimuli} has changed since it was extracted. {fault}")
        return replace(found, stimuli=now)

    def __str__(self) -> str:
        return f"{self.model.name} on {self.stimuli.name}"

    def command(self, layers: Sequence[str] = ()) -> str:
        """The `extract` that adds these layers; or else that finishes, updates or mends those that were asked for."""
        layers = layers or self.extraction.pending or self.extraction.layers
        words = ["actstore", "extract", "--model", self.model.name, "--stimuli", self.stimuli.name]
        usual = not layers or list(layers) == [layer.name for layer in self.model.layers if layer.default]
        return shlex.join(words if usual else [*words, "--layers", ",".join(layers)])

    @property
    def inputs(self) -> Inputs:
        """What a result that reads no factor depends on."""
        return of_model(self.model) | of_set(self.stimuli)

    @property
    def files(self) -> list[str]:
        return list(self.stimuli.images)

    @property
    def fingerprint(self) -> str:
        """Changes with the weights, the preprocessing, any image or the table."""
        return fingerprint(self.model.identity, self.stimuli.fingerprint)

    def known(self, files: Sequence[str]) -> list[str]:
        """The files that a user named, or an error for one that is not in the set."""
        for file in files:
            if file not in self.stimuli.images:
                raise unknown(f"file in {self.stimuli.name}", file, self.files)
        return list(files)

    def rows(self, files: Iterable[str] | None = None) -> list[TaggedRow]:
        """Where the files (or all of the set's) are stored. Identical files share a row."""
        digests = self.stimuli.images.values() if files is None else map(self.stimuli.images.__getitem__, files)
        return [TaggedRow(self.extraction.row_of[digest], digest) for digest in digests]

    def select(self, patterns: Sequence[str] | None) -> list[str]:
        """The readable layers that the patterns pick out, each at least one. With no patterns, all those extracted."""
        chosen: set[str] = set()
        for pattern in patterns or ["all"]:
            matches = self.model.select([pattern])
            readable = [layer for layer in matches if self._is_readable(layer)]
            if pattern in ("all", "default"):
                readable = [layer for layer in matches if layer in self.extraction.layers] or readable
            if not readable:
                self.recipe(matches[0])  # says how to get it
            chosen.update(readable)
        return self.model.in_order(chosen)

    def _is_readable(self, layer: str) -> bool:
        return layer in self.extraction.layers or self.model.recipe(layer, self.extraction.stored) is not None

    def recipe(self, layer: str) -> Recipe:
        recipe = self.model.recipe(layer, self.extraction.stored)
        if recipe is None and self.model.layer(layer).name in self.extraction.layers:
            raise ActstoreError(
                f"This needs the activations of {self}, and only their Gram matrices are kept. Run `{self.command()}`."
            )
        if recipe is None:
            raise ActstoreError(
                f"Layer {layer} has not been extracted for {self}; there are {listing(self.extraction.layers)}.\n"
                f"Run `{self.command([layer])}`."
            )
        return recipe

    def array(self, stored_layer: str) -> RowArray:
        return layer_array(self.store, self.model, self.stimuli.name, stored_layer)

    def is_described(self) -> bool:
        """Whether other Zarr readers can open every stored layer."""
        return all((self.array(layer).folder / "zarr.json").exists() for layer in self.extraction.stored)

    def reader(self, layer: str) -> LayerReader:
        source, steps = self.recipe(layer)
        return LayerReader(self.array(source), steps, self.model.layer(layer).shape)

    def read(self, layer: str, files: Sequence[str] | None = None) -> np.ndarray:
        """A whole layer, stored or derived, for the files (or all of the set's)."""
        reader = self.reader(layer)
        return reader.read(self.rows(files), reader.channels)
