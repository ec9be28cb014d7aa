"""A Zarr array with one row an image, read strictly: a bad chunk is an error that names it."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actstore.errors import ActstoreError, DamagedDataError
from actstore.store import shards
from actstore.store.files import when_free
from actstore.store.shards import ROWS, BadShard, ShardReader, ShardWriter

# Small enough that a chunk of each of a thousand images fits in memory, and that one chunk stays in cache.
CHUNK_BYTES = 128 * 1024
ROW_AXIS = "stimulus"


class TaggedRow(NamedTuple):
    """A row of an array, and the digest of the image that belongs there."""

    number: int
    digest: str


def by_shard(rows: Iterable[TaggedRow]) -> dict[int, list[TaggedRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.number // ROWS].append(row)
    return groups


@dataclass(frozen=True)
class RowArray:
    """`shape` is that of one row, whose first axis (channels, tokens or units) is cut into chunks."""

    folder: Path
    identity: str
    name: str
    shape: tuple[int, ...]
    dtype: str

    @cached_property
    def channel_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    @cached_property
    def chunk_channels(self) -> int:
        most = max(1, CHUNK_BYTES // self.channel_bytes)
        return math.ceil(self.shape[0] / math.ceil(self.shape[0] / most))

    @cached_property
    def chunks(self) -> range:
        return range(math.ceil(self.shape[0] / self.chunk_channels))

    @property
    def row_bytes(self) -> int:
        return self.shape[0] * self.channel_bytes

    def channels(self, span: range) -> int:
        return min(span.stop * self.chunk_channels, self.shape[0]) - span.start * self.chunk_channels

    def path(self, shard: int) -> Path:
        return self.folder / f"c.{shard}{'.0' * len(self.shape)}"

    def tag(self, row: TaggedRow) -> bytes:
        return hashlib.sha256(f"{self.identity}\n{self.name}\n{row.digest}".encode()).digest()[:16]

    def read(self, rows: Sequence[TaggedRow], span: range | None = None) -> np.ndarray:
        """The channels in the chunks `span` (or all) of the given rows, in their order."""
        span = self.chunks if span is None else span
        out = np.empty((len(rows), len(span), self.chunk_channels, *self.shape[1:]), self.dtype)
        places = defaultdict(list)
        for row, place in zip(rows, out, strict=True):
            places[row.number // ROWS].append((row, place))
        for shard, wanted in places.items():
            with self._strictly(shard) as reader:
                for row, place in wanted:
                    for position, chunk in enumerate(reader.chunks(row.number % ROWS, self.tag(row), span)):
                        shards.decode(chunk, place[position])
        padded = out.reshape(len(rows), len(span) * self.chunk_channels, *self.shape[1:])
        return padded[:, : self.channels(span)]

    def encode(self, values: np.ndarray) -> list[bytes]:
        """One row's chunks."""
        if values.shape != self.shape or values.dtype != self.dtype:
            raise ActstoreError(f"Layer {self.name} gave {values.dtype} {values.shape}, not {self.dtype} {self.shape}.")
        if overhang := len(self.chunks) * self.chunk_channels - self.shape[0]:
            values = np.concatenate([values, np.full((overhang, *self.shape[1:]), np.nan, self.dtype)])
        return [shards.encode(chunk) for chunk in np.ascontiguousarray(values).reshape(len(self.chunks), -1)]

    @contextmanager
    def writing(self, shard: int) -> Iterator[ShardWriter]:
        """Write a shard anew. It replaces the old one if the block ends without an error."""
        self._check_visible()
        writer = ShardWriter(self.path(shard), len(self.chunks))
        try:
            yield writer
            writer.commit()
            self._mark(shard).unlink(missing_ok=True)
        finally:
            writer.discard()

    def add(self, writer: ShardWriter, row: TaggedRow, values: np.ndarray) -> None:
        writer.add(row.number % ROWS, self.tag(row), self.encode(values))

    def intact(self, rows: Iterable[TaggedRow]) -> set[TaggedRow]:
        """The rows that are there, going by their tags; and by their chunks too where damage has been met."""
        found: set[TaggedRow] = set()
        for shard, wanted in by_shard(rows).items():
            with suppress(BadShard), self._open(shard) as reader:
                tagged = [row for row in wanted if reader.tags[row.number % ROWS] == self.tag(row)]
                suspect = self._mark(shard).exists()
                found.update(row for row in tagged if not (suspect and self.fault(shard, [row])))
        return found

    def tags(self) -> Iterator[tuple[int, bytes]]:
        """Each row's number and tag, from the shards that can be read."""
        for path in self.folder.glob("c.*.0"):
            shard = int(path.name.split(".")[1])
            with suppress(BadShard), self._open(shard) as reader:
                yield from enumerate(reader.tags, shard * ROWS)

    def fault(self, shard: int, rows: Iterable[TaggedRow]) -> str | None:
        """What is wrong with these rows of a shard, if anything, after reading all of them."""
        try:
            with self._open(shard) as reader:
                for row in rows:
                    self._decode_row(reader, row)
        except BadShard as fault:
            self._note_damage(shard)
            return str(fault)
        return None

    def _decode_row(self, reader: ShardReader, row: TaggedRow) -> None:
        scratch = np.empty((self.chunk_channels, *self.shape[1:]), self.dtype)
        for chunk in reader.chunks(row.number % ROWS, self.tag(row), self.chunks):
            shards.decode(chunk, scratch)

    def _note_damage(self, shard: int) -> None:
        with suppress(OSError):  # the store may be read-only
            self._mark(shard).touch()

    def _mark(self, shard: int) -> Path:
        return Path(f"{self.path(shard)}.damaged")

    def _check_visible(self) -> None:
        if not self.folder.is_dir():
            raise DamagedDataError(
                f"{self.folder} is not there. If it was deleted, run the job that made it again; "
                "on a cluster, every worker must see the store at this path."
            )

    @contextmanager
    def _open(self, shard: int) -> Iterator[ShardReader]:
        path = self.path(shard)
        try:
            file = when_free(path, lambda: path.open("rb", buffering=0))
        except FileNotFoundError:
            raise BadShard("is missing") from None
        with file:
            yield ShardReader(file, len(self.chunks))

    @contextmanager
    def _strictly(self, shard: int) -> Iterator[ShardReader]:
        try:
            with self._open(shard) as reader:
                yield reader
        except BadShard as fault:
            self._check_visible()
            self._note_damage(shard)
            raise DamagedDataError(
                f"Layer {self.name}: the chunk file {self.path(shard)} {fault}.\n"
                "Run `actstore verify`, then the command that wrote it: only what is damaged is redone."
            ) from None
