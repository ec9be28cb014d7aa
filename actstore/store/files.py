"""Files that appear whole and synced, or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from actstore.errors import ActstoreError

PARTIAL = ".partial"
LONGEST_NAME = 180


def file_name(name: str) -> str:
    """The name on disk of a model, set or layer: safe on every file system, and reversible."""
    encoded = quote(name, safe=":=@,").replace(":", "+")
    if encoded.startswith((".", "_")) or encoded.endswith(".") or name in ("zarr.json", "stimulus"):
        encoded = "".join(f"%{byte:02X}" for byte in name.encode())
    if not 0 < len(encoded) <= LONGEST_NAME:
        raise ActstoreError(f"The name {name!r} is empty or too long. Choose a shorter one.")
    return encoded


def name_of(file: str) -> str:
    return unquote(file.replace("+", ":"))


def draft_of(path: Path) -> Path:
    """A name beside `path` that no other writer uses."""
    return path.with_name(f"{path.name}.{uuid.uuid4().hex[:12]}{PARTIAL}")


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder, and journals renames itself
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def put_in_place(draft: Path, path: Path) -> None:
    sync(draft)
    draft.replace(path)
    sync(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` if the block ends without an error."""
    make_folder(path.parent)
    draft = draft_of(path)
    try:
        yield draft
        put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def clear_drafts(folder: Path, of: str = "") -> None:
    """Delete what a killed writer left. Only the holder of the folder's lock may call this."""
    for draft in folder.glob(f"{of}*{PARTIAL}*"):
        draft.unlink(missing_ok=True)


def stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file is replaced."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


def bytes_under(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # a job may be renaming it
                total += bytes_under(Path(entry)) if entry.is_dir() else entry.stat().st_size
    return total
