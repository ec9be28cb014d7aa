"""Digests by which content is recognised, and the cache of what can be made again from it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path


def fingerprint(*parts: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(kind: str, key: str) -> Path:
    import platformdirs

    root = os.environ.get("ACTSTORE_CACHE") or platformdirs.user_cache_dir("actstore")
    return Path(root).absolute() / kind / key


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Fill `folder` by `build`, unless that has been done and is undamaged. It appears whole or not at all."""
    if is_built(folder):
        return folder
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not is_built(folder):
            draft = Path(f"{folder}.partial")
            for leftover in (draft, folder):
                shutil.rmtree(leftover, ignore_errors=True)
            draft.mkdir()
            try:
                build(draft)
                _checksums_of(folder).write_bytes(_checksums(draft))
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def is_built(folder: Path) -> bool:
    try:
        return _checksums_of(folder).read_bytes() == _checksums(folder)
    except OSError:
        return False


def _checksums_of(folder: Path) -> Path:
    return Path(f"{folder}.checksums")


def _checksums(folder: Path) -> bytes:
    """CRC32C keeps up with the page cache, where SHA-256 would add half a second to every job with VGG-16."""
    import google_crc32c

    lines = []
    for path in sorted(path for path in folder.rglob("[!.]*") if path.is_file()):
        with path.open("rb") as file:
            checksum = reduce(google_crc32c.extend, iter(partial(file.read, 2**18), b""), 0)
        lines.append(f"{checksum:08x} {path.relative_to(folder).as_posix()}\n")
    return "".join(lines).encode()
