"""Reading layers a block of units at a time, so that one read serves a stored layer and all that follow from it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from actstore.store.activations import Activations
from actstore.store.arrays import Row, RowArray
from actstore.store.derived import derive
from actstore.store.records import Step

Steps = tuple[Step, ...]

# A block of about this size is still in the processor's cache when it is used.
BLOCK_BYTES = 4_000_000
# A task reads about this much, unless that would make more than MOST_PARTS of one family.
PART_BYTES = 100_000_000
MOST_PARTS = 8


@dataclass(frozen=True)
class Family:
    """A stored array, and the layers that are read from it. Layers with the same steps have the same values."""

    array: RowArray
    members: dict[Steps, list[str]]

    @property
    def chunk_bytes(self) -> int:
        """The memory that one chunk of one image takes, with all that is derived from it."""
        array = self.array
        return array.chunk_channels * array.channel_bytes * (1 + max(map(len, self.members)))

    def parts(self, rows: int) -> list[range]:
        """The array's chunks, shared out among tasks."""
        chunks = len(self.array.chunks)
        count = min(chunks, MOST_PARTS, math.ceil(rows * self.array.row_bytes / PART_BYTES))
        return [range(a, b) for a, b in pairwise(chunks * part // count for part in range(count + 1))]

    def blocks(self, rows: Sequence[Row], span: range) -> Iterator[tuple[Steps, np.ndarray]]:
        """Each member's values within `span`, as (rows, units), a few chunks at a time."""
        chunks = max(1, BLOCK_BYTES // (len(rows) * self.array.chunk_channels * self.array.channel_bytes))
        for start in range(span.start, span.stop, chunks):
            yield from self.read(rows, range(start, min(start + chunks, span.stop)))

    def read(self, rows: Sequence[Row], span: range) -> Iterator[tuple[Steps, np.ndarray]]:
        known: dict[Steps, np.ndarray] = {(): self.array.read(rows, span).astype(np.float32, copy=False)}
        for steps in sorted(self.members, key=len):
            done = max(length for length in range(len(steps) + 1) if steps[:length] in known)
            known[steps] = derive(known[steps[:done]], steps[done:])
            yield steps, known[steps].reshape(len(rows), -1)


def families(activations: Activations, layers: Sequence[str]) -> list[Family]:
    found: dict[str, Family] = {}
    for layer in layers:
        source, steps = activations.recipe(layer)
        found.setdefault(source, Family(activations.array(source), {})).members.setdefault(steps, []).append(layer)
    return list(found.values())


def slabs(block: np.ndarray, values: int = 2**16, narrowest: int = 1024) -> Iterator[np.ndarray]:
    """A block's columns, few enough at a time that float64 copies of them stay small."""
    width = max(narrowest, values // len(block))
    return (block[:, start : start + width] for start in range(0, block.shape[1], width))
