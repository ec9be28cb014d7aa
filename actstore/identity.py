"""Digests by which content is recognised, and the cache of what can be made again from it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def fingerprint(*parts: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_digest(package: Path) -> str:
    """Changes whenever the code under `package` does, so that what it cached is made again."""
    return fingerprint([file_digest(path) for path in sorted(package.rglob("*.py"))])


def cache_folder(kind: str, key: str) -> Path:
    import platformdirs

    root = os.environ.get("ACTSTORE_CACHE") or platformdirs.user_cache_dir("actstore")
    return Path(root).absolute() / kind / key


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Fill `folder` by `build` unless that has been done. It appears whole or not at all."""
    if folder.exists():
        return folder
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            draft = Path(f"{folder}.partial")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                build(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder
