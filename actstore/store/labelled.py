"""Writing arrays. One that is not an extraction's has a record beside it, by which it is read and verified."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from actstore.errors import DamagedDataError
from actstore.store.arrays import RowArray, TaggedRow
from actstore.store.files import clear_drafts, make_folder, when_free, write_file
from actstore.store.records import Json
from actstore.store.shards import ROWS, ShardWriter

RECORD = "rows.json"


@contextmanager
def opened(
    arrays: Mapping[RowArray, Sequence[str]], labels: Sequence[str], attributes: Mapping[str, str]
) -> Iterator[None]:
    """Make arrays of one group ready for `RowArray.writing`. Only one writer at a time may call this.

    Each array comes with the names of its axes; with none, it is not described for other Zarr readers. Drafts are
    cleared before and after, since a job or a cluster's worker may have been killed.
    """
    if described := [array for array, axes in arrays.items() if axes]:
        from actstore.store.metadata import describe_array, describe_group

        describe_group(described[0].folder.parent, labels, dict(attributes))
        for array in described:
            describe_array(array, len(labels), arrays[array])
    for array in arrays:
        make_folder(array.folder)
        clear_drafts(array.folder)
    yield
    for array in arrays:
        clear_drafts(array.folder)


@dataclass(frozen=True)
class LabelledArray:
    """An array with a row for each of `files`.

    remedy: the command that writes it again.
    about: whatever else its reader needs.
    numbered: whether a row's tag has its number in place of its label.
    """

    array: RowArray
    files: Sequence[str]
    remedy: str
    about: Json = field(default_factory=dict)
    numbered: bool = False

    @classmethod
    def at(cls, folder: Path) -> LabelledArray:
        try:
            record = json.loads(when_free(folder / RECORD, (folder / RECORD).read_bytes))
            array = RowArray(folder, record["identity"], record["name"], tuple(record["shape"]), record["dtype"])
            return cls(array, record["files"], record["remedy"], record.get("about", {}), record.get("numbered", False))
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
            raise DamagedDataError(f"{folder / RECORD} is missing or damaged. Run `actstore verify`.") from error

    @property
    def rows(self) -> list[TaggedRow]:
        return [TaggedRow(number, f"{number}" if self.numbered else file) for number, file in enumerate(self.files)]

    def has_all_rows(self) -> bool:
        return self.array.intact(self.rows) == set(self.rows)

    def is_intact(self) -> bool:
        with suppress(DamagedDataError):
            described = (self.array.folder / "zarr.json").exists() and self.at(self.array.folder).array == self.array
            return described and self.has_all_rows()
        return False

    @contextmanager
    def writing(self, axes: Sequence[str], **attributes: str) -> Iterator[Callable[[Iterable[np.ndarray]], None]]:
        """Give the function that takes the next rows. The record goes last, so it vouches for them."""
        rows, array = iter(self.rows), self.array
        writer: ShardWriter

        def add(values: Iterable[np.ndarray]) -> None:
            nonlocal writer
            for one, row in zip(values, rows, strict=False):
                if row.number % ROWS == 0:
                    shard.close()
                    writer = shard.enter_context(array.writing(row.number // ROWS))
                array.add(writer, row, one.astype(array.dtype, copy=False))

        with opened({array: axes}, self.files, attributes), ExitStack() as shard:
            yield add
        self.save_record()

    def write(self, values: Iterable[np.ndarray], axes: Sequence[str] = ()) -> None:
        with self.writing(axes) as add:
            add(values)

    def save_record(self) -> None:
        record = {name: getattr(self.array, name) for name in ("identity", "name", "shape", "dtype")}
        record |= {name: getattr(self, name) for name in ("files", "remedy", "about", "numbered")}
        write_file(self.array.folder / RECORD, json.dumps(record).encode())
