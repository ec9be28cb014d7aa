"""Any rows and channels of a layer, stored or derived, from only the chunks that hold them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from actstore.store.arrays import RowArray, TaggedRow
from actstore.store.derived import derive
from actstore.store.records import Step


@dataclass(frozen=True)
class LayerReader:
    """`shape` is that of one row of the layer, which follows from `array` by `steps`."""

    array: RowArray
    steps: tuple[Step, ...]
    shape: tuple[int, ...]

    @property
    def channels(self) -> range:
        return range(self.shape[0])

    @property
    def chunk_channels(self) -> int:
        # A flattened layer has several values along its first axis for each channel of its source.
        return self.array.chunk_channels * self.shape[0] // self.array.shape[0]

    def read(self, rows: Sequence[TaggedRow], channels: range) -> np.ndarray:
        if not rows or not channels:
            return np.empty((len(rows), len(channels), *self.shape[1:]), self.array.dtype)
        values = derive(self.array.read(rows, self._chunks(channels)), self.steps)
        first = channels.start % self.chunk_channels
        return values.reshape(len(rows), -1, *self.shape[1:])[:, first : first + len(channels)]

    def blocks(self, channels: range, size: int) -> tuple[int, list[range]]:
        """How to read `size` bytes at a time: a number of rows, and parts of `channels` if one row is too much."""
        chunks = self._chunks(channels)
        fitting = max(1, size // (self.array.chunk_channels * self.array.channel_bytes))
        cuts = [chunk * self.chunk_channels for chunk in chunks[fitting::fitting]]
        return max(1, fitting // len(chunks)), list(map(range, [channels.start, *cuts], [*cuts, channels.stop]))

    def _chunks(self, channels: range) -> range:
        return range(channels.start // self.chunk_channels, math.ceil(channels.stop / self.chunk_channels))
