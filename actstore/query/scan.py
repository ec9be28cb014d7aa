"""Reading layers a block of units at a time, so that one read serves a stored layer and all that follow from it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from actstore.store.activations import Activations
from actstore.store.arrays import RowArray, TaggedRow
from actstore.store.derived import RELU, derive, relu
from actstore.store.records import Step

Steps = tuple[Step, ...]

# A block of about this size is still in the processor's cache when it is used.
BLOCK_BYTES = 8_000_000
# A task reads about this much, unless that would make more than MOST_PARTS of one family.
PART_BYTES = 100_000_000
MOST_PARTS = 8
MOSTLY_VARYING = 0.6


class Block(NamedTuple):
    """Some units of a layer: `values` is (rows, units), and `constant` has those that are the same in all rows."""

    values: np.ndarray
    constant: np.ndarray = np.empty(0, np.float32)

    @classmethod
    def without_constants(cls, values: np.ndarray) -> Block:
        """Most units see only the background of a drawing. Setting them aside pays if they are many."""
        sample = values[:, :: max(1, values.shape[1] // 256) | 1]
        if np.count_nonzero((sample != sample[0]).any(axis=0)) >= MOSTLY_VARYING * sample.shape[1]:
            return cls(values)
        varies = (values[1:] != values[0]).any(axis=0)
        # NumPy's quickest mode; no index is out of range.
        return cls(values.take(np.flatnonzero(varies), axis=1, mode="wrap"), values[0][~varies])

    def rectified(self, as_block: Callable[[np.ndarray], Block]) -> Block:
        """The same units after a ReLU, which makes more of them constant."""
        block = as_block(relu(self.values))
        return Block(block.values, np.concatenate([relu(self.constant[None])[0], block.constant]))


@dataclass(frozen=True)
class Family:
    """A stored array, and the layers that are read from it. Layers with the same steps have the same values."""

    array: RowArray
    members: dict[Steps, list[str]]

    @property
    def chunk_bytes(self) -> int:
        """The memory that one chunk of one image takes: as read, without its constants, and with the chunk before
        still in use. Derived layers take two copies more."""
        return self.array.chunk_channels * self.array.channel_bytes * (5 if any(self.members) else 3)

    def parts(self, rows: int) -> list[range]:
        """The array's chunks, shared out among tasks."""
        chunks = len(self.array.chunks)
        count = min(chunks, MOST_PARTS, math.ceil(rows * self.array.row_bytes / PART_BYTES))
        return [range(a, b) for a, b in pairwise(chunks * part // count for part in range(count + 1))]

    def blocks(self, rows: Sequence[TaggedRow], span: range) -> Iterator[tuple[Steps, Block]]:
        """Each member's values within `span`, a few chunks at a time."""
        chunks = max(1, BLOCK_BYTES // (len(rows) * self.array.chunk_channels * self.array.channel_bytes))
        for start in range(span.start, span.stop, chunks):
            yield from self._read(rows, range(start, min(start + chunks, span.stop)), Block.without_constants)

    def slices(self, rows: Sequence[TaggedRow], span: range, pieces: int) -> Iterator[tuple[Steps, Block]]:
        """Like `blocks`, for so many rows that one chunk of each is too much: chunks are read once for each piece."""
        height = math.ceil(len(rows) / pieces)
        for chunk, piece in product(span, range(pieces)):
            kept = defaultdict(list)
            for start in range(0, len(rows), height):
                for steps, block in self.whole(rows[start : start + height], range(chunk, chunk + 1)):
                    kept[steps].append(np.array_split(block.values, pieces, axis=1)[piece].copy())
            for steps in self.members:
                yield steps, Block(np.concatenate(kept.pop(steps)))

    def whole(self, rows: Sequence[TaggedRow], span: range) -> Iterator[tuple[Steps, Block]]:
        """Each member's values within `span`, at once and with every unit in its place."""
        return self._read(rows, span, Block)

    def _read(
        self, rows: Sequence[TaggedRow], span: range, as_block: Callable[[np.ndarray], Block]
    ) -> Iterator[tuple[Steps, Block]]:
        source = self.array.read(rows, span).astype(np.float32, copy=False)
        # Members that differ only by a ReLU share their pooling.
        by_pooling = defaultdict(list)
        for steps in self.members:
            by_pooling[tuple(step for step in steps if step != RELU)].append(steps)
        for pooling, variants in by_pooling.items():
            block = as_block(derive(source, pooling).reshape(len(rows), -1))
            for steps in variants:
                yield steps, block.rectified(as_block) if RELU in steps else block


def families(activations: Activations, layers: Sequence[str]) -> list[Family]:
    found: dict[str, Family] = {}
    for layer in layers:
        source, steps = activations.recipe(layer)
        found.setdefault(source, Family(activations.array(source), {})).members.setdefault(steps, []).append(layer)
    return list(found.values())


def slabs(block: np.ndarray, values: int = 2**17, narrowest: int = 1024) -> Iterator[np.ndarray]:
    """A block's columns, few enough at a time that float64 copies of them stay small."""
    width = max(narrowest, values // len(block))
    return (block[:, start : start + width] for start in range(0, block.shape[1], width))
