"""The store's folder: its marker, its records and its locks."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import reduce
from pathlib import Path
from typing import TypeVar

from actstore.console import say
from actstore.errors import ActstoreError, DamagedDataError, unknown
from actstore.identity import fingerprint
from actstore.store.files import PARTIAL, entry, name_of, stamp, when_free, write_file
from actstore.store.records import Extraction, Json, Model, Set

FORMAT = 2
MARKER = "actstore.json"

Record = TypeVar("Record")
Revision = tuple[tuple[int, ...] | None, ...]


@dataclass(frozen=True)
class Store:
    """A store at an absolute path. Nothing is written there until `create`."""

    path: Path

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
        if names and MARKER not in names:
            raise ActstoreError(
                f"{self.path} holds other files and is not an actstore store. "
                "Give --store a new or empty folder, or an existing store."
            )
        found = _read(self.path / MARKER, lambda marker: int(marker["format"])) if names else FORMAT
        if found > FORMAT:
            raise ActstoreError(
                f"{self.path} has store format {found}, and this actstore reads format {FORMAT}. Upgrade actstore."
            )

    @property
    def exists(self) -> bool:
        return (self.path / MARKER).exists()

    def require(self) -> Store:
        if not self.exists:
            raise ActstoreError(
                f"There is no store at {self.path}. Check --store, or start one with `actstore extract`."
            )
        return self

    def create(self) -> None:
        """Call before writing. A store of an earlier format is marked, so that earlier releases leave it alone."""
        marker = json.dumps({"format": FORMAT}).encode()
        if not self.exists or (self.path / MARKER).read_bytes() != marker:
            write_file(self.path / MARKER, marker)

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

    def _names(self, kind: str, *within: str) -> list[str]:
        return sorted(name_of(path.stem) for path in self.folder(kind, *within).glob("[!.]*.json"))

    def model_names(self) -> list[str]:
        return self._names("models")

    def set_names(self) -> list[str]:
        return self._names("sets")

    def model(self, name: str) -> Model:
        if name not in (known := self.model_names()):
            raise unknown("model in this store", name, known)
        return _read(self.record_path("models", name), Model.from_json)

    def request(self, name: str) -> Json | None:
        """How to build the fine-tuned network or the extracted model of this name, if there is one."""
        if name in self._names("networks"):
            return _read(self.record_path("networks", name), dict)
        return self.model(name).request if name in self.model_names() else None

    def set(self, name: str) -> Set:
        if name not in (known := self.set_names()):
            raise unknown("stimulus set in this store", name, known)
        return _read(self.record_path("sets", name), Set.from_json)

    def extraction(self, model: str, stimuli: str) -> Extraction:
        """The record of an extraction, which is empty if none has begun."""
        path = self.record_path("extractions", model, stimuli)
        return _read(path, Extraction.from_json) if path.exists() else Extraction(model, stimuli)

    def revision(self, model: str, stimuli: str) -> Revision:
        """Changes when an extraction's record does, or that of its model or its set."""
        records = [("models", model), ("sets", stimuli), ("extractions", model, stimuli)]
        return tuple(stamp(self.record_path(*record)) for record in records)

    def extracted(self) -> list[tuple[str, str]]:
        """The model and set of every extraction, finished or not."""
        return [(model, name) for model in self.model_names() for name in self._names("extractions", model)]

    def save(self, record: Model | Set | Extraction) -> None:
        self.create()
        if isinstance(record, Extraction):
            path = self.record_path("extractions", record.model, record.stimuli)
        else:
            path = self.record_path("models" if isinstance(record, Model) else "sets", record.name)
        write_file(path, json.dumps(asdict(record)).encode())


def _read(path: Path, parse: Callable[[Json], Record]) -> Record:
    try:
        return parse(json.loads(when_free(path, path.read_bytes)))
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedDataError(f"{path} is damaged ({error}). Restore it from a copy.") from error
