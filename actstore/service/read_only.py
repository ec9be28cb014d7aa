"""Keeping this process from writing to the store."""

import errno
import os
import sys
from pathlib import Path
from typing import Any

CHANGES = {"os.utime", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.truncate"}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


def forbid_writes(store: Path) -> None:
    """From now on Python sees the store as on a read-only disk. A reader would otherwise mark the damage it meets."""
    inside = f"{store}{os.sep}"

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if (event in CHANGES or (event == "open" and arguments[2] & WRITING)) and str(arguments[0]).startswith(inside):
            raise PermissionError(errno.EROFS, "the service only reads the store", str(arguments[0]))

    sys.addaudithook(check)
