"""Files that appear whole and synced, or not at all."""

import errno
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from actstore.console import say
from actstore.errors import ActstoreError

PARTIAL = ".partial"
LONGEST_NAME = 180
WINDOWS = sys.platform == "win32"
# Windows takes these for devices, in any case and whatever follows a dot.
DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)
NOTICE_SECONDS = 2
WAIT_SECONDS = 60

Result = TypeVar("Result")


def file_name(name: str) -> str:
    """The name on disk of a model, set or layer: safe on every file system, and reversible."""
    encoded = quote(name, safe=":=@,").replace(":", "+")
    if encoded.startswith((".", "_")) or encoded.endswith(".") or name in ("zarr.json", "stimulus"):
        encoded = "".join(f"%{byte:02X}" for byte in name.encode())
    elif DEVICE_NAME.match(encoded):
        encoded = f"%{ord(encoded[0]):02X}{encoded[1:]}"
    if not 0 < len(encoded) <= LONGEST_NAME:
        raise ActstoreError(f"The name {name!r} is empty or too long. Choose a shorter one.")
    return encoded


def entry(folder: Path, name: str) -> Path:
    """The path of a model, set or layer in `folder`. The first release did not escape Windows' device names."""
    encoded = file_name(name)
    if not WINDOWS and DEVICE_NAME.match(name):
        unescaped = folder / f"{name[0]}{encoded[3:]}"
        if unescaped.exists() or Path(f"{unescaped}.json").exists():
            return unescaped
    return folder / encoded


def name_of(file: str) -> str:
    return unquote(file.replace("+", ":"))


def draft_of(path: Path) -> Path:
    """A name beside `path` that no other writer uses."""
    return path.with_name(f"{path.name}.{uuid.uuid4().hex[:12]}{PARTIAL}")


def when_free(path: Path, action: Callable[[], Result]) -> Result:
    """Do `action` to `path`, waiting on Windows while another program's use of the file forbids it.

    There, a file cannot be replaced while a reader or a virus scanner has it open, nor opened while it is replaced.
    """
    started, told = time.monotonic(), False
    while True:
        try:
            return action()
        except PermissionError as error:
            if not WINDOWS:
                raise
            waited = time.monotonic() - started
            if waited > WAIT_SECONDS:
                raise ActstoreError(
                    f"Cannot use {path}: {error.strerror}. Close any program that has it open, such as a DuckDB "
                    "client, check that the file is not protected, and run the same command again."
                ) from error
            if waited > NOTICE_SECONDS and not told:
                say(f"Waiting for another program to close {path}.")
                told = True
        time.sleep(0.005)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    if not path.is_dir():
        # Not `os.open`: on Windows that opens it as text, and cuts off a last byte of 0x1A as an end-of-file mark.
        with path.open("r+b", buffering=0) as file:
            _flush(file.fileno())
    elif not WINDOWS:  # Windows cannot open a folder, and journals renames itself
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _flush(descriptor)
        finally:
            os.close(descriptor)


def _flush(descriptor: int) -> None:
    if sys.platform == "darwin":  # its fsync leaves the bytes in the drive's cache, to be written in any order
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # a network share offers only fsync
                raise
    os.fsync(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def put_in_place(draft: Path, path: Path) -> None:
    sync(draft)
    when_free(path, lambda: draft.replace(path))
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


def delete(path: Path) -> int:
    """Delete a file or a folder, if it is there. Returns the bytes freed."""
    if path.is_dir():
        freed = bytes_under(path)
        with suppress(FileNotFoundError):  # another job may be deleting it too
            when_free(path, lambda: shutil.rmtree(path))
        return freed
    with suppress(FileNotFoundError):
        freed = path.stat().st_size
        when_free(path, path.unlink)
        return freed
    return 0


def same_bytes(first: Path, second: Path) -> bool:
    with suppress(OSError), first.open("rb") as one, second.open("rb") as other:
        while (block := one.read(2**18)) == other.read(2**18):
            if not block:
                return True
    return False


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
