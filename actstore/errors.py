"""Errors whose message is meant for the user: it names the cause and, where there is one, the fix."""

import errno
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# DuckDB passes on only the system's words. Windows has its own, and calls EDQUOT "Unknown error".
DISK_FULL = {*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "not enough space on the disk"}
DISK_FULL.discard("Unknown error")


class ActstoreError(Exception):
    """Something that the user can put right. The command line prints it without a traceback."""


class DamagedDataError(ActstoreError):
    """Stored data is missing or is not what was written."""


class DiskFullError(ActstoreError):
    """A write failed for want of room."""


class UnknownNameError(ActstoreError):
    """A model, set, layer, column, effect or metric that does not exist."""


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> UnknownNameError:
    """The error for a name that is not among `known`, with the choices or the nearest of them."""
    import difflib

    choices = list(known)
    if len(choices) <= 8:
        advice = f"Choose from: {', '.join(choices)}." if choices else ""
    else:
        nearest = difflib.get_close_matches(name, choices, n=3, cutoff=0.5)
        advice = f"Did you mean {' or '.join(nearest)}?" if nearest else f"There are {listing(choices)}."
    return UnknownNameError(" ".join(filter(None, [f"No {kind} named {name!r}.", advice, hint])))


def listing(names: Iterable[object], most: int = 5) -> str:
    """A few names for a message: 'a, b, c and 7 more'."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


@contextmanager
def disk_errors_explained() -> Iterator[None]:
    """Say what to do about a disk that is full or may not be written."""
    try:
        yield
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC or any(words in str(error) for words in DISK_FULL):
            raise DiskFullError(
                f"The disk is full: {error}\nFinished work is kept. Make room and run the same command again."
            ) from error
        if isinstance(error, OSError) and error.filename:
            raise ActstoreError(f"Cannot use {error.filename}: {error.strerror}.") from error
        raise


@contextmanager
def cleaning_up_when_terminated() -> Iterator[None]:
    """Let SIGTERM unwind a job as Ctrl-C does, so that its drafts and child processes go with it.

    A program that has a handler of its own keeps it.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def as_job() -> Iterator[None]:
    """For work that writes files."""
    with cleaning_up_when_terminated(), disk_errors_explained():
        yield
