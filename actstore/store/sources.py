"""Noticing that a set, a file of data or a plug-in has changed on disk.

Sizes and times come first, and digests only for what those flag. A source that is absent has not changed.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from actstore.errors import ActstoreError
from actstore.identity import file_digest, fingerprint
from actstore.store.records import Set
from actstore.store.root import Store

if TYPE_CHECKING:
    from actstore.stimuli.sets import StimulusSet

# In place of the stamp of a file that was written while it was read. It equals no other, so the file is read again.
UNSURE = "?"
# The share of its time that a `Watch` may spend looking.
WATCH_SHARE = 0.02
ALWAYS_WATCHED = 50


def size_and_time(path: str | Path, before: float = float("inf")) -> str | None:
    try:
        found = os.stat(path)  # noqa: PTH116 - a Path for each of 20,000 files would double the time
    except OSError:
        return None
    return f"{found.st_size} {found.st_mtime_ns}" if found.st_mtime_ns <= before else UNSURE


def record_of(stimuli: StimulusSet) -> Set:
    """The record of a set that has just been read."""
    from actstore.stimuli.folders import table_of, watched_paths

    digests = {stimulus.name: stimulus.digest for stimulus in stimuli.stimuli}
    record = Set(stimuli.name, stimuli.source, digests, list(stimuli.rows))
    if not _is_on_disk(record):
        return record
    root, table = _root(record), table_of(stimuli.source)
    stamps = {
        _relative(path, root): size_and_time(path, stimuli.read_at) or UNSURE
        for path in map(str, watched_paths(stimuli))
    }
    return replace(record, table_digest=file_digest(table) if table else "", stamps=stamps)


def _is_on_disk(record: Set) -> bool:
    """A built-in set is what was drawn when it was extracted, whatever its study would draw now."""
    return Path(record.source).is_absolute()


def _root(record: Set) -> str:
    source = Path(record.source)
    return os.path.join(source if source.is_dir() else source.parent, "")  # noqa: PTH118


def _relative(path: str, root: str) -> str:
    inside = path.removeprefix(root) if path.startswith(root) else os.path.relpath(path, root)
    return inside.replace(os.sep, "/")


def paths_of(record: Set) -> list[str]:
    """Where a change to the set would show."""
    root = _root(record)
    return [record.source, *(root + name for name in record.stamps or record.images)] if _is_on_disk(record) else []


class AtSource(NamedTuple):
    """A set as it is now. If it has changed and cannot be read, `fault` says why and `record` has what is known."""

    record: Set
    fault: str = ""


def at_source(store: Store, stored: Set) -> AtSource:
    if not _is_on_disk(stored) or size_and_time(stored.source) is None:
        return AtSource(stored)
    root = _root(stored)
    if stored.stamps:
        flagged = {name for name, stamp in stored.stamps.items() if size_and_time(root + name) != stamp}
    else:
        flagged = _newer_than_record(store, stored, root)
    if not flagged:
        return AtSource(stored)

    from actstore.stimuli.folders import read_set, table_of

    unflagged = (stored.stamps or stored.images).keys() - flagged
    known = {name: digest for name, digest in stored.images.items() if name in unflagged}
    fault, table = "", None
    try:
        table = table_of(stored.source)
        if table or not stored.table_digest:  # a table that has gone is an absent source too
            return AtSource(record_of(read_set(stored.source, stored.name, known)))
    except (ActstoreError, OSError) as error:
        fault = str(error)
    # Files are missing, which is no error unless others have changed.
    images = {name: known.get(name) or _digest_or(root + name, digest) for name, digest in stored.images.items()}
    if table and _digest_or(table, stored.table_digest) != stored.table_digest:
        return AtSource(replace(stored, images=images, rows=[{"file": name} for name in images]), fault)
    return AtSource(stored if images == stored.images else replace(stored, images=images))


def _newer_than_record(store: Store, stored: Set, root: str) -> set[str]:
    """Format 1 kept no stamps, so whatever was touched after the record was written is flagged."""
    written = 0
    with suppress(OSError):
        written = store.record_path("sets", stored.name).stat().st_mtime_ns
    names = {_relative(stored.source, root), *stored.images, *(name.rpartition("/")[0] for name in stored.images)}
    flagged = {name for name in names if _touched(root + name) > written}
    if stored.table_digest and Path(stored.source).is_dir():
        with suppress(OSError):
            tables = [it for it in Path(root).iterdir() if it.name.lower().startswith("stimuli.")]
            flagged.update(it.name for it in tables if file_digest(it) != stored.table_digest)
    return flagged


def _touched(path: str) -> float:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return float("inf")
    return max(found.st_mtime_ns, found.st_ctime_ns)


def _digest_or(path: str | Path, otherwise: str) -> str:
    try:
        return file_digest(Path(path))
    except OSError:
        return otherwise


def files_of(path: Path) -> list[Path]:
    """The file, or those in the folder."""
    return sorted(it for it in path.glob("[!.~]*") if it.is_file()) if path.is_dir() else [path]


def stamp_of(path: Path) -> str:
    return fingerprint([(it.name, size_and_time(it)) for it in files_of(path)])


def content_of(path: Path) -> str:
    return fingerprint([(it.name, file_digest(it)) for it in files_of(path)])


class Watch:
    """Tells a process that keeps what it has read whether any of some files has changed since."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self._stamps: dict[str | Path, str | None] = {}
        self._next = 0.0
        self.add(paths)

    def add(self, paths: Iterable[str | Path]) -> None:
        """Call this before reading them."""
        self._stamps |= {path: size_and_time(path) for path in paths}

    def changed(self) -> bool:
        """The first few files are looked at every time, and the rest as often as `WATCH_SHARE` allows."""
        stamps, started = iter(self._stamps.items()), time.monotonic()
        if any(size_and_time(path) != stamp for path, stamp in islice(stamps, ALWAYS_WATCHED)):
            return True
        if started < self._next:
            return False
        changed = any(size_and_time(path) != stamp for path, stamp in stamps)
        self._next = 0 if changed else started + (time.monotonic() - started) / WATCH_SHARE
        return changed
