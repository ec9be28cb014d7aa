"""The store's folder: its marker, its records with their backups, and its locks."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, is_dataclass
from functools import reduce
from pathlib import Path
from typing import TypeVar

from actstore.console import say
from actstore.errors import ActstoreError, DamagedDataError, unknown
from actstore.identity import fingerprint
from actstore.store.files import PARTIAL, clear_drafts, delete, entry, file_name, name_of, stamp, when_free, write_file
from actstore.store.records import Extraction, Json, Model, Set

FORMAT = 2
MARKER = "actstore.json"
BACKUP = "backup"
REPAIR = "Run `actstore repair`."

Record = TypeVar("Record")
Revision = tuple[tuple[int, ...] | None, ...]


def check_name(name: str) -> None:
    """Refuse a name that cannot be a file's."""
    file_name(name)


@dataclass(frozen=True)
class Store:
    """A store at an absolute path. Nothing is written there until `create`."""

    path: Path
    _told: list[str] = field(default_factory=list, compare=False, repr=False)

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Store:
        store = cls(Path(path).expanduser().resolve())
        store._check_is_ours()
        return store

    def _check_is_ours(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise ActstoreError(f"{self.path} is a file, but a store is a folder. Choose another --store.")
        names = {entry.name for entry in self.path.iterdir() if entry.suffix != PARTIAL} - {".DS_Store"}
        if names and MARKER not in names and not self._backup_of(self.path / MARKER).exists():
            raise ActstoreError(
                f"{self.path} holds other files and is not an actstore store. "
                "Give --store a new or empty folder, or an existing store."
            )
        found = FORMAT
        with suppress(OSError, ValueError, KeyError, TypeError):  # a later format may have other backups
            found = int(json.loads((self.path / MARKER).read_bytes())["format"])
        try:
            if names and found <= FORMAT:
                found = self.read(self.path / MARKER, lambda marker: int(marker["format"]))
        except DamagedDataError as error:  # only format 1 has no backup of it
            self.notice(str(error))
        if found > FORMAT:
            raise ActstoreError(
                f"{self.path} has store format {found}, and this actstore reads format {FORMAT}. Upgrade actstore."
            )

    @property
    def exists(self) -> bool:
        return (self.path / MARKER).exists() or self._backup_of(self.path / MARKER).exists()

    def require(self) -> Store:
        if not self.exists:
            raise ActstoreError(
                f"There is no store at {self.path}. Check --store, or start one with `actstore extract`."
            )
        return self

    def create(self) -> None:
        """Call before writing. A store of an earlier format is marked, so that earlier releases leave it alone."""
        marker, path = json.dumps({"format": FORMAT}).encode(), self.path / MARKER
        if not path.exists() or path.read_bytes() != marker:
            if self.backup(path) != marker:
                delete(self._backup_of(path))
            write_file(path, marker)
        self.back_up(path)

    def notice(self, message: str) -> None:
        """Say something about the store's state, once."""
        if message not in self._told:
            self._told.append(message)
            say(message)

    @contextmanager
    def lock(self, *subject: str, waiting: str = "") -> Iterator[None]:
        """Exclude other threads and processes. The system frees the lock if its holder dies."""
        from filelock import FileLock, Timeout

        (self.path / "locks").mkdir(exist_ok=True)
        lock = FileLock(self.path / "locks" / f"{subject[0]}-{fingerprint(subject)[:16]}")
        try:
            lock.acquire(blocking=not waiting)
        except Timeout:
            say(f"Waiting for another job that is {waiting}.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def folder(self, kind: str, *names: str) -> Path:
        return reduce(entry, names, self.path / kind)

    def record_path(self, kind: str, *names: str) -> Path:
        return Path(f"{self.folder(kind, *names)}.json")

    def names(self, kind: str, *within: str) -> list[str]:
        """Those of the records of one kind, with any of which only the backup is left."""
        folder = self.folder(kind, *within)
        return sorted({name_of(it.stem) for at in (folder, self._backup_of(folder)) for it in at.glob("[!.]*.json")})

    def subfolders(self, kind: str, *within: str) -> list[str]:
        return sorted(name_of(it.name) for it in self.folder(kind, *within).glob("[!.]*") if it.is_dir())

    def model_names(self) -> list[str]:
        return self.names("models")

    def set_names(self) -> list[str]:
        return self.names("sets")

    def model(self, name: str) -> Model:
        if name not in (known := self.model_names()) and not any(key[0] == name for key in self.extracted()):
            raise unknown("model in this store", name, known)
        return self.read(self.record_path("models", name), Model.from_json)

    def request(self, name: str) -> Json | None:
        """How to build the fine-tuned network or the extracted model of this name, if there is one."""
        if name in self.names("networks"):
            return self.read(self.record_path("networks", name), dict)
        return self.model(name).request if name in self.model_names() else None

    def set(self, name: str) -> Set:
        if name not in (known := self.set_names()) and not any(key[1] == name for key in self.extracted()):
            raise unknown("stimulus set in this store", name, known)
        return self.read(self.record_path("sets", name), Set.from_json)

    def extraction(self, model: str, stimuli: str) -> Extraction:
        """The record of an extraction, which is empty if none has begun."""
        path = self.record_path("extractions", model, stimuli)
        if path.exists() or self._backup_of(path).exists():
            return self.read(path, Extraction.from_json)
        return Extraction(model, stimuli)

    def revision(self, model: str, stimuli: str) -> Revision:
        """Changes when an extraction's record does, or that of its model or its set."""
        records = [("models", model), ("sets", stimuli), ("extractions", model, stimuli)]
        return tuple(stamp(self.record_path(*record)) for record in records)

    def extracted(self) -> list[tuple[str, str]]:
        """The model and set of every extraction, finished or not."""
        models = sorted({*self.model_names(), *self.subfolders("extractions")})
        return [(model, name) for model in models for name in self.names("extractions", model)]

    def extracted_or_orphaned(self) -> list[tuple[str, str]]:
        """The same, with any whose arrays have outlived their record."""
        arrays = [(one, name) for one in self.subfolders("activations") for name in self.subfolders("activations", one)]
        return sorted({*self.extracted(), *arrays})

    def save(self, record: Model | Set | Extraction) -> None:
        if isinstance(record, Extraction):
            self.write(self.record_path("extractions", record.model, record.stimuli), record)
        else:
            self.write(self.record_path("models" if isinstance(record, Model) else "sets", record.name), record)

    def read(self, path: Path, parse: Callable[[Json], Record]) -> Record:
        """A record; or, with a notice, its backup."""
        fault, backup = f"{path} is damaged", self.backup(path)
        try:
            content = when_free(path, path.read_bytes)
            # A flipped bit may leave valid JSON. A backup that has changed meanwhile only means that a job wrote it.
            if backup in (None, content) or backup != self.backup(path):
                return parse(json.loads(content))
        except FileNotFoundError:
            fault = f"{path} is missing"
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        if backup is None:
            raise DamagedDataError(f"{fault}. {REPAIR}")
        self.notice(f"{fault}, so its backup is read. {REPAIR}")
        return parse(json.loads(backup))

    def write(self, path: Path, record: object) -> None:
        """The old backup goes first, so that there never is one of an earlier version."""
        self.create()
        content = json.dumps(record, default=_fields).encode()
        with self.lock("records"):
            for file in (self._backup_of(path), path):
                clear_drafts(file.parent, file.name)
            delete(self._backup_of(path))
            write_file(path, content)
            write_file(self._backup_of(path), _checksum(content) + content)

    def forget(self, path: Path) -> None:
        """Delete a record. This needs no room on the disk."""
        delete(self._backup_of(path))
        delete(path)

    def backup(self, path: Path) -> bytes | None:
        """What was last written to a record, if its backup is intact."""
        with suppress(FileNotFoundError):
            checksum, _, content = when_free(path, self._backup_of(path).read_bytes).partition(b"\n")
            return content if checksum + b"\n" == _checksum(content) else None
        return None

    def back_up(self, path: Path) -> None:
        """Give a sound record a backup, if it has none."""
        if self.backup(path) is None:
            with self.lock("records"), suppress(FileNotFoundError):
                content = path.read_bytes()
                write_file(self._backup_of(path), _checksum(content) + content)

    def backed_up(self) -> list[Path]:
        """The records that have backups."""
        folder = self.path / BACKUP
        return [self.path / path.relative_to(folder) for path in sorted(folder.rglob("[!.]*.json"))]

    def _backup_of(self, path: Path) -> Path:
        return self.path / BACKUP / path.relative_to(self.path)


def _checksum(content: bytes) -> bytes:
    return b"%08x\n" % zlib.crc32(content)


def _fields(record: object) -> Json:
    """Unlike `asdict`, this does not copy a large set's table."""
    if not is_dataclass(record):
        raise TypeError(f"A record cannot hold {record!r}")
    return {name: getattr(record, name) for name in record.__dataclass_fields__}
