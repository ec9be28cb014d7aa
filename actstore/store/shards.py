"""The bytes of one file of an array: a Zarr v3 shard, with a tag for each row.

    chunks | a 16-byte tag a row | offset and length of each chunk | CRC32C of those

Zarr ignores the tags. They say which image, layer and weights a row came from, so a shard is its own record of
progress, and a stale or misplaced one cannot pass for the right one.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import google_crc32c
import numpy as np
from numcodecs import blosc

from actstore.store.files import draft_of, put_in_place

ROWS = 32
TAG_BYTES = 16
CRC_BYTES = 4
NO_TAG = bytes(TAG_BYTES)
ABSENT = 2**64 - 1
LZ4_LEVEL = 5
WRITE_BEHIND_BYTES = 8_000_000


class BadShard(Exception):
    """Why a shard cannot be trusted, as the rest of a sentence that begins with its name."""


def _sealed(payload: bytes) -> bytes:
    return payload + google_crc32c.value(payload).to_bytes(CRC_BYTES, "little")


def _opened(sealed: memoryview) -> np.ndarray:
    payload = np.frombuffer(sealed[:-CRC_BYTES], np.uint8)
    if not payload.size or google_crc32c.value(payload) != int.from_bytes(sealed[-CRC_BYTES:], "little"):
        raise BadShard("fails its checksum")
    return payload


def encode(values: np.ndarray) -> bytes:
    return _sealed(blosc.compress(values, b"lz4", LZ4_LEVEL, blosc.NOSHUFFLE))


def decode(chunk: memoryview, out: np.ndarray) -> None:
    payload = _opened(chunk)
    if int.from_bytes(chunk[4:8], "little") != out.nbytes:  # Blosc's header has the decoded length here
        raise BadShard("holds a chunk of the wrong size")
    blosc.decompress(payload, out)


class ShardReader:
    def __init__(self, file: BinaryIO, chunks_per_row: int) -> None:
        self._file = file
        tag_bytes = ROWS * TAG_BYTES
        tail_bytes = tag_bytes + ROWS * chunks_per_row * 16 + CRC_BYTES
        if os.fstat(file.fileno()).st_size < tail_bytes:
            raise BadShard("is cut short")
        file.seek(-tail_bytes, os.SEEK_END)
        tail = file.read(tail_bytes)
        self.tags = [tail[start : start + TAG_BYTES] for start in range(0, tag_bytes, TAG_BYTES)]
        self._index = _opened(memoryview(tail)[tag_bytes:]).view("<u8").reshape(ROWS, chunks_per_row, 2)
        if [tag == NO_TAG for tag in self.tags] != (self._index[:, 0, 0] == ABSENT).tolist():
            raise BadShard("has a damaged tag")

    def chunks(self, row: int, tag: bytes, span: range) -> list[memoryview]:
        """Some of a row's chunks, still encoded. They were written together, so one read fetches them."""
        if self.tags[row] != tag:
            raise BadShard("lacks an image, or holds another's values in its place")
        places = self._index[row, span.start : span.stop].tolist()
        start, stop = min(places)[0], sum(max(places))
        self._file.seek(start)
        found = memoryview(self._file.read(stop - start))
        self._read_ahead(self._index[row, span.stop : span.stop + len(span)])
        return [found[offset - start :][:length] for offset, length in places]

    def _read_ahead(self, chunks: np.ndarray) -> None:
        """A scan comes back for the row's next chunks, which the disk can fetch while it computes."""
        if len(chunks) and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.fileno(), int(chunks[0, 0]), int(chunks[:, 1].sum()), os.POSIX_FADV_WILLNEED)


class ShardWriter:
    """Takes rows in any order and from any thread. The shard appears, synced, on `commit`.

    The file is open only while it is written to, since a model may have more layers than a process may have files.
    """

    def __init__(self, path: Path, chunks_per_row: int) -> None:
        self._path = path
        self._draft = draft_of(path)
        self._draft.touch(exist_ok=False)
        self._tags = [NO_TAG] * ROWS
        self._index = np.full((ROWS, chunks_per_row, 2), ABSENT, "<u8")
        self._turn = threading.Lock()
        self._written = self._synced = 0

    def add(self, row: int, tag: bytes, chunks: Sequence[bytes]) -> None:
        lengths = np.array([len(chunk) for chunk in chunks])
        with self._turn:
            self._index[row] = np.column_stack([self._written + lengths.cumsum() - lengths, lengths])
            self._tags[row] = tag
            self._append(chunks)

    def _append(self, pieces: Sequence[bytes]) -> None:
        with self._draft.open("r+b") as file:
            file.seek(self._written)
            file.writelines(pieces)
            self._written = file.tell()

    def write_behind(self) -> None:
        """Let the disk work while the network does, so that `commit` has little left to wait for."""
        if self._written - self._synced > WRITE_BEHIND_BYTES:
            self._synced = self._written
            with self._draft.open("r+b") as file:
                os.fsync(file.fileno())  # not `sync`: on macOS that also empties the drive's cache, which can wait

    def commit(self) -> None:
        self._append([*self._tags, _sealed(self._index.tobytes())])
        put_in_place(self._draft, self._path)

    def discard(self) -> None:
        """Drop whatever has not been committed."""
        self._draft.unlink(missing_ok=True)
