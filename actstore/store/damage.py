"""What there is to verify in a store, and the checks that are not of an array's chunks."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from actstore.console import say
from actstore.errors import ActstoreError, DamagedDataError
from actstore.identity import file_digest
from actstore.store import database, gram, large_tables, matrices
from actstore.store.activations import Activations
from actstore.store.arrays import RowArray, TaggedRow
from actstore.store.labelled import RECORD, LabelledArray
from actstore.store.layout import backup_of_database, database_of
from actstore.store.records import VIEWS, Extraction, Model, Set
from actstore.store.results import as_stored
from actstore.store.root import MARKER, Store
from actstore.store.training import TrainingFiles

REPAIR = "actstore repair"
PARSERS: dict[str, Any] = {"models": Model.from_json, "sets": Set.from_json, "extractions": Extraction.from_json}


class Damage(NamedTuple):
    """A damaged file, what is wrong with it, and the command that mends it."""

    path: Path
    fault: str
    remedy: str


class ToRead(NamedTuple):
    """Rows of an array that must be intact."""

    array: RowArray
    rows: Sequence[TaggedRow]
    remedy: str


def records(store: Store) -> Iterator[tuple[str, ...]]:
    """The kind and name of each record that the store has or refers to, each after those that it refers to."""
    extracted = store.extracted()
    yield from (("models", name) for name in sorted({*store.model_names(), *(key[0] for key in extracted)}))
    yield from (("sets", name) for name in sorted({*store.set_names(), *(key[1] for key in extracted)}))
    yield from (("extractions", *key) for key in store.extracted_or_orphaned())
    yield from (("networks", name) for name in store.names("networks"))


def record_fault(store: Store, path: Path) -> str | None:
    backup = store.backup(path)
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return "is missing"
    if backup is not None:  # which a job deletes before it writes the record, and writes after
        return "is damaged" if content != backup == store.backup(path) else None
    with suppress(DamagedDataError):
        store.read(path, PARSERS.get(path.relative_to(store.path).parts[0], dict))
        return None
    return "is damaged"


def to_verify(store: Store) -> Iterator[Damage | ToRead]:
    for path in [store.path / MARKER, *(store.record_path(*record) for record in records(store))]:
        if fault := record_fault(store, path):
            yield Damage(path, fault, REPAIR)
    expected = database_of(store).exists() or backup_of_database(store).exists() or store.extracted()
    if expected and (fault := database.fault(store)):
        yield Damage(database_of(store), fault, REPAIR)
    for key in store.extracted():
        with suppress(DamagedDataError):  # a record, which is named above
            yield from _of_extraction(Activations.of(store, *key))
    with suppress(DamagedDataError):
        yield from _of_matrices(store)
    for files in TrainingFiles.all_in(store):
        yield from _of_training(files)


def _described(array: RowArray, rows: Sequence[TaggedRow], remedy: str) -> Iterator[Damage | ToRead]:
    if not (array.folder / "zarr.json").exists():
        yield Damage(array.folder / "zarr.json", "is missing", remedy)
    yield ToRead(array, rows, remedy)


def _of_extraction(found: Activations) -> Iterator[Damage | ToRead]:
    remedy, extraction = found.command(), found.extraction
    if found.stimuli.source == VIEWS:  # fine-tuning extracts them again if it needs them
        remedy = shlex.join(["actstore", "remove", "--model", found.model.name, "--stimuli", found.stimuli.name])
    if extraction.pending:
        say(f"{found} is unfinished and is not checked. To finish it: {remedy}")
        return
    rows = [TaggedRow(number, digest) for digest, number in extraction.row_of.items()]
    for layer in extraction.stored:
        yield from _described(found.array(layer), rows, remedy)
    remedy = remedy if extraction.matrices_only else REPAIR
    for folder in gram.folders(found, extraction.layers if extraction.matrices_only else ()):
        try:
            stored = LabelledArray.at(folder)
            yield ToRead(stored.array, stored.rows, remedy)
        except DamagedDataError:
            yield Damage(folder / RECORD, "is missing or damaged", remedy)


def _of_matrices(store: Store) -> Iterator[Damage | ToRead]:
    with as_stored(store) as stored:
        results, in_files = stored.dependencies.of_kind("matrix"), "distances" in stored.files
    for result in results:
        with suppress(DamagedDataError):
            matrix, path = matrices.array_of(store, result), large_tables.file_of(store, result)
            yield from _described(matrix.array, matrix.rows, matrix.remedy)
            if in_files and (fault := large_tables.fault(path)):
                yield Damage(path, fault, REPAIR)


def _of_training(files: TrainingFiles) -> Iterator[Damage | ToRead]:
    for folder in files.array_folders():
        try:
            stored = LabelledArray.at(folder)
            yield from _described(stored.array, stored.rows, stored.remedy)
        except DamagedDataError:
            yield Damage(folder / RECORD, "is missing or damaged", REPAIR)
    for seed in files.seeds():
        with suppress(ActstoreError):
            request = files.store.request(files.network_name(seed))
            if request and file_digest(files.weights(seed)) != request["content"]:
                remedy = "delete that file, and run the same `actstore finetune` to train its seed again"
                yield Damage(files.weights(seed), "is damaged", remedy)
