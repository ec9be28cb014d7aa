"""Part of a layer as a .npy file, reading only the chunks that it needs."""

from __future__ import annotations

import ctypes
import math
import platform
from collections.abc import Sequence

import numpy as np

from actstore.console import size
from actstore.errors import ActstoreError
from actstore.service.errors import OverLimitError
from actstore.service.limits import Limits
from actstore.store.activations import Activations
from actstore.store.arrays import TaggedRow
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
    return found.known(files)


class LayerSlice:
    def __init__(self, found: Activations, layer: str, files: Sequence[str], channels: str, limits: Limits) -> None:
        self._reader = found.reader(layer)
        chosen, dtype = span("channels", channels, self._reader.shape[0]), np.dtype(found.model.dtype)
        shape = (len(files), len(chosen), *self._reader.shape[1:])
        self.header = npy_header(dtype, shape)
        values = math.prod(shape) * dtype.itemsize
        if values > limits.bytes:
            cause = f"This slice is {size(values)}, and the limit is {size(limits.bytes)}"
            raise OverLimitError.of("bytes", cause, "Ask for it in parts with rows= or channels=")
        self.length = len(self.header) + values
        rows, (height, parts) = found.rows(files), self._reader.blocks(chosen, PIECE_BYTES)
        self.pieces = [(rows[top : top + height], part) for top in range(0, len(rows), height) for part in parts]

    def read(self, rows: Sequence[TaggedRow], channels: range) -> memoryview:
        """One of the `pieces`, which follow the header in their order."""
        return np.ascontiguousarray(self._reader.read(rows, channels)).reshape(-1).view(np.uint8).data
