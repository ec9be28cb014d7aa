"""What an extraction still has to do, found from the store alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from actstore.errors import DamagedDataError
from actstore.stimuli.sets import Stimulus, StimulusSet
from actstore.store.activations import Activations, layer_array
from actstore.store.arrays import RowArray, TaggedRow, by_shard
from actstore.store.records import Extraction, Model, Set
from actstore.store.root import Store
from actstore.store.sources import record_of


class Copy(NamedTuple):
    """Where a row's values already are."""

    array: RowArray
    row: TaggedRow


@dataclass(frozen=True)
class Shard:
    """A file to write anew, from rows that are copied and rows that the network must compute."""

    array: RowArray
    copied: dict[TaggedRow, Copy]
    computed: frozenset[TaggedRow]


@dataclass(frozen=True)
class Block:
    """The work on the rows that share a shard number, in all the layers."""

    number: int
    shards: list[Shard]
    images: dict[TaggedRow, Stimulus]


@dataclass(frozen=True)
class Plan:
    stimuli: Set
    # The record as it will be when the blocks are written.
    extraction: Extraction
    arrays: list[RowArray]
    blocks: list[Block]
    # Whether the store already says all that it should.
    recorded: bool

    @property
    def images(self) -> list[Stimulus]:
        """The images that must go through the network."""
        return [image for block in self.blocks for image in block.images.values()]

    @property
    def shards(self) -> Iterator[Shard]:
        return (shard for block in self.blocks for shard in block.shards)

    @property
    def computed_layers(self) -> set[str]:
        return {shard.array.name for shard in self.shards if shard.computed}

    @cached_property
    def new_rows(self) -> dict[RowArray, int]:
        """How many rows each array gains."""
        counts: dict[RowArray, int] = defaultdict(int)
        for shard in self.shards:
            gained = len(shard.computed) + sum(copy.array != shard.array for copy in shard.copied.values())
            counts[shard.array] += gained
        return counts


def make_plan(store: Store, model: Model, stimuli: StimulusSet, layers: Sequence[str], *, temporary: bool) -> Plan:
    """Plan for `layers` and for those extracted before, so that every layer covers every image."""
    record = record_of(stimuli)
    before = store.extraction(model.name, stimuli.name)
    images = {stimulus.digest: stimulus for stimulus in stimuli.stimuli}
    wanted = model.in_order({*before.layers, *layers})
    stored = set(before.stored)
    for layer in wanted:
        if model.recipe(layer, stored) is None:
            stored.add(layer)
    after = replace(before, rows=_place(before.rows, images), layers=wanted, stored=model.in_order(stored), pending=[])
    temporary = temporary and (before.temporary or not (before.stored or before.pending))
    after = replace(after, signature=model.guarantee, temporary=temporary)

    rows = [TaggedRow(number, digest) for number, digest in enumerate(after.rows) if digest]
    arrays = [layer_array(store, model, stimuli.name, layer) for layer in after.stored]
    donors = _Donors(store, model, stimuli.name)
    work: dict[int, list[Shard]] = defaultdict(list)
    for array in arrays:
        copies = {row: Copy(array, row) for row in array.intact(rows)}
        missing = [row for row in rows if row not in copies]
        copies |= donors.find(array.name, missing)
        for number, members in by_shard(rows).items() if missing else ():
            copied = {row: copies[row] for row in members if row in copies}
            if len(copied) < len(members) or any(copy.array != array for copy in copied.values()):
                work[number].append(Shard(array, copied, frozenset(members) - copied.keys()))
    blocks = [
        Block(number, shards, {row: images[row.digest] for row in _computed(shards)})
        for number, shards in sorted(work.items())
    ]
    recorded = (
        after == before
        and (store.model(model.name), store.set(stimuli.name)) == (model, record)
        and Activations(store, model, record, after).is_described()
    )
    return Plan(record, after, arrays, blocks, recorded)


def _computed(shards: Iterable[Shard]) -> list[TaggedRow]:
    return sorted({row for shard in shards for row in shard.computed})


def _place(rows: Sequence[str | None], images: dict[str, Stimulus]) -> list[str | None]:
    """Images keep their rows. New ones take rows that have come free, and then further ones."""
    known = set(rows)
    new = (digest for digest in images if digest not in known)
    return [digest if digest in images else next(new, None) for digest in rows] + list(new)


@dataclass
class _Donors:
    """Other extractions that are known to be by the same network and preprocessing, and may have some of our images."""

    store: Store
    model: Model
    stimuli: str

    @cached_property
    def _extractions(self) -> list[tuple[Model, Extraction]]:
        found = []
        for key in self.store.extracted() if self.model.guarantee else ():
            with suppress(DamagedDataError):  # another's damaged record is no obstacle
                if key != (self.model.name, self.stimuli):
                    other = self.store.extraction(*key)
                    found += [(self.store.model(other.model), other)] if other.signature == self.model.guarantee else []
        return found

    def find(self, layer: str, rows: Sequence[TaggedRow]) -> dict[TaggedRow, Copy]:
        found: dict[TaggedRow, Copy] = {}
        for model, other in self._extractions if rows else ():
            if layer in other.stored:
                array = layer_array(self.store, model, other.stimuli, layer)
                ours = {
                    TaggedRow(other.row_of[row.digest], row.digest): row for row in rows if row.digest in other.row_of
                }
                found |= {ours[theirs]: Copy(array, theirs) for theirs in array.intact(ours)}
        return found
