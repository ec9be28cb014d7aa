"""Small arrays that are written whole, with a record beside them by which they are read and verified."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from actstore.errors import DamagedDataError
from actstore.store.arrays import Row, RowArray, by_shard
from actstore.store.files import clear_drafts, when_free, write_file

RECORD = "rows.json"


@dataclass(frozen=True)
class Kept:
    """An array with a row for each of `files`. `remedy` is the command that writes it again."""

    array: RowArray
    files: Sequence[str]
    remedy: str

    @classmethod
    def at(cls, folder: Path) -> Kept:
        try:
            record = json.loads(when_free(folder / RECORD, (folder / RECORD).read_bytes))
            array = RowArray(folder, record["identity"], record["name"], tuple(record["shape"]), record["dtype"])
            return cls(array, record["files"], record["remedy"])
        except (FileNotFoundError, ValueError, KeyError) as error:
            raise DamagedDataError(
                f"{folder / RECORD} is missing or damaged. Run the command that wrote it."
            ) from error

    @classmethod
    def under(cls, folder: Path) -> Iterator[Kept]:
        return (cls.at(record.parent) for record in sorted(folder.rglob(RECORD)))

    @property
    def rows(self) -> list[Row]:
        return [Row(number, file) for number, file in enumerate(self.files)]

    def is_intact(self) -> bool:
        described = all((self.array.folder / name).exists() for name in (RECORD, "zarr.json"))
        return described and self.array.intact(self.rows) == set(self.rows)

    def write(self, values: Iterable[np.ndarray]) -> None:
        """Only one writer at a time may call this. The record goes last, so it vouches for the rows."""
        from actstore.store.metadata import describe_array, describe_group

        array, remaining = self.array, iter(values)
        describe_group(array.folder.parent, self.files, {})
        describe_array(array, len(self.files), ("channel", "y", "x")[-len(array.shape) :])
        clear_drafts(array.folder)
        for shard, rows in by_shard(self.rows).items():
            with array.writing(shard) as writer:
                for row in rows:
                    array.add(writer, row, next(remaining).astype(array.dtype))
        record = {name: getattr(array, name) for name in ("identity", "name", "shape", "dtype")}
        write_file(array.folder / RECORD, json.dumps(record | {"files": self.files, "remedy": self.remedy}).encode())
