"""Stimulus sets on disk: which files are the stimuli, in what order, and under what names."""

from __future__ import annotations

import hashlib
import os
import re
import time
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from actstore.errors import ActstoreError, listing
from actstore.stimuli.images import IMAGE_SUFFIXES, KINDS, ImageFile
from actstore.stimuli.sets import Row, Stimulus, StimulusSet
from actstore.stimuli.tables import TABLE_SUFFIXES, read_table

ARRAY_SUFFIXES = (".mat", ".npy")

# These are noticed only to be refused: passing over them would leave stimuli or factors out unseen.
_OTHER_IMAGE_SUFFIXES = frozenset(
    {".avif", ".heic", ".heif", ".jxl", ".jp2", ".j2k", ".svg", ".eps", ".psd", ".tga", ".pcx", ".pct"}
    | {".exr", ".hdr", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"}
)
_TABLE_NAMES = frozenset(f"stimuli.{kind}" for kind in ("csv", "tsv", "xlsx", "xls", "ods"))
_CONTACT_SHEET = "contact-sheet.png"
_NOT_STIMULI = re.compile(r"\..*|~\$.*|__MACOSX|@eaDir|actstore-data|.*\.actstore")
_WORTH_A_THREAD = 1 << 16  # Bytes. On smaller files, threads only queue for the interpreter.


def read_set(path: str | Path, name: str | None = None, known: Mapping[str, str] | None = None) -> StimulusSet:
    """The set in a folder, a table, an image, a .mat or a .npy file.

    Image files are hashed, not decoded; and not even hashed if their names have digests in `known`.
    """
    source, started = _absolute(Path(path).expanduser()), time.time_ns()
    try:
        stimuli, rows = _contents(source, known or {})
    except OSError as error:
        raise ActstoreError(f"Cannot read {error.filename or source}: {error.strerror}.") from None
    named = source.parent if source.name.lower() in _TABLE_NAMES else source
    default_name = _composed(named.name if named.is_dir() else named.stem)
    return StimulusSet(name or default_name, str(source), stimuli, rows, started)


def watched_paths(stimuli: StimulusSet) -> list[Path]:
    """The files that a set was read from, and the folders in which a new file would join it."""
    source = Path(stimuli.source)
    paths = [it.path for it in stimuli.stimuli if isinstance(it, ImageFile)]
    if table := table_of(stimuli.source):
        return [table, *paths]
    if not source.is_dir():
        return [source]
    folders = dict.fromkeys(it.name.rpartition("/")[0] for it in stimuli.stimuli)  # linked ones too
    for folder, inner, _ in os.walk(source):
        inner[:] = [name for name in inner if not is_clutter(name)]
        paths.append(Path(folder))
    return [*paths, *(source / folder for folder in folders)]


def table_of(source: str) -> Path | None:
    """The table that describes the set at `source`, if there is one."""
    path = Path(source)
    if not path.is_dir():
        return path if path.suffix.lower() in TABLE_SUFFIXES and path.is_file() else None
    tables = sorted(name for name in os.listdir(path) if name.lower() in _TABLE_NAMES)  # noqa: PTH208
    if len(tables) > 1:
        raise ActstoreError(f"{path} has both {' and '.join(tables)}. Remove one, or give its path as the set.")
    return path / tables[0] if tables else None


def find_file(folder: Path, cell: str) -> Path:
    """The file that a table's cell names, whatever its slashes, letter case or way of writing accents."""
    found = folder / cell if (folder / cell).is_file() else _Finder(folder).find(cell)
    if found is None or not found.is_file():
        raise ActstoreError(f"There is no file {cell!r} in {folder}. Correct the table or add the file.")
    return found


def natural_key(name: str) -> tuple[list[list[str | int]], str]:
    """Sorts paths folder by folder, ignoring letter case, with 2 before 10."""
    parts = (re.split(r"(\d+)", part) for part in name.casefold().split("/"))
    return [[int(run) if i % 2 else run for i, run in enumerate(runs)] for runs in parts], name


def folded(name: str) -> str:
    """What two spellings of one file's name have in common."""
    return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system, by Excel or by actstore."""
    return bool(_NOT_STIMULI.fullmatch(name))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would rename a set after a link's target.


def _contents(source: Path, known: Mapping[str, str]) -> tuple[Sequence[Stimulus], list[Row]]:
    if not source.exists():
        raise ActstoreError(f"There is no folder or file {source}.")
    if table := table_of(str(source)):
        return _listed(table, known)
    if source.is_dir():
        return _unlisted(source, known)
    stimuli: Sequence[Stimulus]
    if source.suffix.lower() in ARRAY_SUFFIXES:
        from actstore.stimuli.arrays import read_arrays

        stimuli = read_arrays(source)
    elif source.suffix.lower() in IMAGE_SUFFIXES:
        stimuli = _image_files([(_composed(source.name), source)], known)
    else:
        raise ActstoreError(
            f"Cannot read {source} as a set. Give a folder, a .csv or .xlsx table, a .mat or .npy file, "
            f"or a {KINDS} image."
        )
    return stimuli, [{"file": stimulus.name} for stimulus in stimuli]


def _listed(table: Path, known: Mapping[str, str]) -> tuple[list[ImageFile], list[Row]]:
    rows = read_table(table, ["file"])
    if blank := next((row for row in rows if not row["file"]), None):
        cells = listing(filter(None, blank.values()))
        raise ActstoreError(f"{table} has a row with no file: {cells}. Fill it in or delete the row.")
    finder = _Finder(table.parent)
    found = {cell: finder.find(cell) for cell in dict.fromkeys(row["file"] for row in rows)}
    paths = {cell: path for cell, path in found.items() if path}
    if missing := [repr(cell) for cell in found if cell not in paths]:
        raise ActstoreError(
            f"{table} names files that are not there: {listing(missing)}. "
            "Give each file's path from the table's folder, with its extension."
        )
    names = {path: finder.name_of(path) for path in paths.values()}
    stimuli = _image_files([(name, path) for path, name in names.items()], known)
    return stimuli, [{"file": ""} | row | {"file": names[paths[row["file"]]]} for row in rows]


def _unlisted(folder: Path, known: Mapping[str, str]) -> tuple[list[ImageFile], list[Row]]:
    files = sorted(_walk(folder), key=lambda file: natural_key(file[0]))
    if not files:
        raise ActstoreError(
            f"{folder} holds no {KINDS} images. For a table, a .mat or a .npy file, give the file's own path."
        )
    if unreadable := [name for name, path in files if path.suffix.lower() in _OTHER_IMAGE_SUFFIXES]:
        raise ActstoreError(
            f"{folder} holds images of a kind that cannot be read: {listing(unreadable)}. "
            "Convert them to PNG and move them away, or list the images to use in a stimuli.csv."
        )
    rows = [{"file": name} for name, _ in files]
    if any("/" in name for name, _ in files):
        rows = [row | {"folder": row["file"].rpartition("/")[0]} for row in rows]
    return _image_files(files, known), rows


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    """The name and path of every image under `root`. Each folder is read once, linked ones last."""
    suffixes = IMAGE_SUFFIXES | _OTHER_IMAGE_SUFFIXES
    visited = set(root.resolve().parents)
    waiting = deque([("", root)])
    while waiting:
        prefix, folder = waiting.popleft()
        if (real := folder.resolve()) in visited:
            continue
        visited.add(real)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            name, path = prefix + _composed(entry.name), folder / entry.name
            if is_clutter(entry.name) or name == _CONTACT_SHEET:
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft((f"{name}/", path))
            elif entry.is_symlink() and path.is_dir():
                waiting.append((f"{name}/", path))
            elif path.suffix.lower() in suffixes:
                yield name, path


def _image_files(files: list[tuple[str, Path]], known: Mapping[str, str]) -> list[ImageFile]:
    seen = set()
    for name, path in files:
        if re.search("[\ud800-\udfff]", name):
            raise ActstoreError(f"The name of {str(path)!a} is not UTF-8 text. Rename the file.")
        if name in seen:
            raise ActstoreError(f"Two files are named {path}, with accents written in two ways. Rename one.")
        seen.add(name)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        new = [(name, path) for name, path in files if name not in known]
        large = {name: pool.submit(_digest, path) for name, path in new if _size(path) > _WORTH_A_THREAD}
        digests = {**known, **{name: large[name].result() if name in large else _digest(path) for name, path in new}}
    return [ImageFile(name, path, digests[name]) for name, path in files]


def _size(path: Path) -> int:
    if not path.is_file():
        raise ActstoreError(f"{path} is not a file, or is a link to one that has gone. Replace or remove it.")
    return path.stat().st_size


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.hexdigest()


class _Finder:
    """Looks up files under a folder by loosely spelt names, listing each sub-folder once."""

    def __init__(self, folder: Path) -> None:
        self._folder = _absolute(folder)
        self._prefix = f"{self._folder}{os.sep}"
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, cell: str) -> Path | None:
        spelt = os.path.normpath(self._folder / cell.replace("\\", "/"))
        folder = self._prefix if spelt.startswith(self._prefix) else Path(spelt).anchor
        for part in spelt.removeprefix(folder).split(os.sep):  # noqa: PTH206
            alike = self._listing(folder).get(folded(part), [])
            if part in alike:
                alike = [part]
            alike = [name for name in alike if _composed(name) == _composed(part)] or alike
            if len(alike) > 1:
                raise ActstoreError(f"{cell!r} could be {' or '.join(alike)} in {folder}. Spell it exactly.")
            if not alike:
                return None
            folder += alike[0] + os.sep
        return Path(folder)

    def name_of(self, path: Path) -> str:
        text = str(path)
        inside = text.startswith(self._prefix)
        relative = text.removeprefix(self._prefix) if inside else os.path.relpath(text, self._folder)
        return _composed(relative.replace(os.sep, "/"))

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for name in sorted(os.listdir(folder)) if Path(folder).is_dir() else []:  # noqa: PTH208
                self._listings[folder][folded(name)].append(name)
        return self._listings[folder]
