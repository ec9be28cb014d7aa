"""Part of a layer as a .npy file, reading only the chunks that it needs."""

from __future__ import annotations

import ctypes
import math
import platform
from collections.abc import Iterator, Sequence

import numpy as np

from actstore.console import size
from actstore.errors import ActstoreError, unknown
from actstore.service.limits import Limits, OverLimitError
from actstore.store.activations import Activations
from actstore.store.derived import derive
from actstore.store.formats import npy_header

# Read at a time for each client: enough to repay a hand-over between threads.
PIECE_BYTES = 4_000_000
# For glibc's mallopt: M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD.
ONE_LASTING_HEAP = {-8: 1, -3: 32 << 20, -1: 256 << 20}


def reuse_memory() -> None:
    """Left alone, glibc gives each piece's memory back to the system, and the next piece pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ONE_LASTING_HEAP.items():
            ctypes.CDLL(None).mallopt(setting, value)


def span(name: str, text: str, length: int) -> range:
    """START:STOP as in Python, except that a span which overshoots is refused and not cut short."""
    start, stop = text.split(":")
    found = range(int(start or 0), int(stop or length))
    if not found or found.stop > length:
        raise ActstoreError(f"{name}={text} is empty or out of range. There are {length:,} {name}: 0:{length}.")
    return found


def chosen_files(found: Activations, rows: str, files: Sequence[str]) -> list[str]:
    if not files:
        chosen = span("rows", rows, len(found.files))
        return found.files[chosen.start : chosen.stop]
    if rows != ":":
        raise ActstoreError("Choose images by rows or by file, not both.")
    for file in files:
        if file not in found.stimuli.images:
            raise unknown(f"file in {found.stimuli.name}", file, found.files)
    return list(files)


class LayerSlice:
    def __init__(self, found: Activations, layer: str, files: Sequence[str], channels: str, limits: Limits) -> None:
        whole = found.model.layer(layer).shape
        source, self._steps = found.recipe(layer)
        self._array, self._rows = found.array(source), found.rows(files)
        self._channels = span("channels", channels, whole[0])
        # A flattened layer has several values along its first axis for each channel of its source.
        self._per_chunk = self._array.chunk_channels * whole[0] // self._array.shape[0]
        self.shape = (len(files), len(self._channels), *whole[1:])
        self.header = npy_header(np.dtype(self._array.dtype), self.shape)
        values = math.prod(self.shape) * np.dtype(self._array.dtype).itemsize
        if values > limits.bytes:
            cause = f"This slice is {size(values)}, and the limit is {size(limits.bytes)}"
            raise OverLimitError.of("bytes", cause, "Ask for it in parts with rows= or channels=")
        self.length = len(self.header) + values

    def pieces(self) -> Iterator[memoryview]:
        """The values in C order: several rows at a time, or part of one row if rows are large."""
        chunks = range(self._channels.start // self._per_chunk, math.ceil(self._channels.stop / self._per_chunk))
        width = max(1, PIECE_BYTES // (self._array.chunk_channels * self._array.channel_bytes))
        height = max(1, width // len(chunks))
        for top in range(0, len(self._rows), height):
            rows = self._rows[top : top + height]
            for left in range(0, len(chunks), width):
                part = chunks[left : left + width]
                values = self._derived(self._array.read(rows, part)).reshape(len(rows), -1, *self.shape[2:])
                offset = part.start * self._per_chunk
                wanted = values[:, max(0, self._channels.start - offset) : self._channels.stop - offset]
                yield np.ascontiguousarray(wanted).reshape(-1).view(np.uint8).data

    def _derived(self, stored: np.ndarray) -> np.ndarray:
        """Steps work within a channel, and are quicker on many short rows than on one long one."""
        by_channel = self._steps and stored.ndim == 4
        return derive(stored.reshape(-1, 1, *stored.shape[2:]) if by_channel else stored, self._steps)
