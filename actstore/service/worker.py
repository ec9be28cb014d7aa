"""A process that does one task at a time for the service, and may be killed at any moment.

Each message is a kind, a length and that many bytes. Tasks arrive pickled; answers go back as plain bytes, so the
service never unpickles what a process that runs users' SQL has written.
"""

from __future__ import annotations

import json
import os
import pickle
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO

from actstore.errors import ActstoreError, DamagedDataError, UnknownNameError
from actstore.lab import Lab
from actstore.service.limits import BusyError, Limits, OverLimitError
from actstore.service.read_only import forbid_writes

if TYPE_CHECKING:
    from actstore.service.database import Database

HEADER = struct.Struct("<cI")
TASK, DATA, DONE, FAILED = b"T", b"D", b".", b"!"
PIECE_BYTES = 1 << 20
# An idle worker lets go of the results, so that a replaced file frees its disk and a notebook can open the new one.
IDLE_SECONDS = 2


class WorkerError(ActstoreError):
    """A fault of the service's own."""


STATUS: dict[type[ActstoreError], int] = {
    ActstoreError: 400,
    UnknownNameError: 404,
    OverLimitError: 422,
    DamagedDataError: 500,
    WorkerError: 500,
    BusyError: 503,
}


def kind_of(error: ActstoreError) -> type[ActstoreError]:
    return next(kind for kind in type(error).__mro__ if kind in STATUS)


@dataclass(frozen=True)
class Desk:
    """What a task has to work with."""

    lab: Lab
    limits: Limits

    @cached_property
    def database(self) -> Database:
        from actstore.service.database import Database

        return Database(self.lab.store, self.limits)


Task = Callable[..., Iterable[bytes]]


def framed(kind: bytes, content: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(content)) + content


def _listen(requests: SimpleQueue[bytes]) -> None:
    while header := sys.stdin.buffer.read(HEADER.size):
        requests.put(sys.stdin.buffer.read(HEADER.unpack(header)[1]))
    os._exit(0)  # the service has gone, and no query may outlive it


def _perform(desk: Desk, task: Task, arguments: tuple[Any, ...], out: BinaryIO) -> None:
    try:
        for content in task(desk, *arguments):
            for start in range(0, len(content), PIECE_BYTES):
                out.write(framed(DATA, content[start : start + PIECE_BYTES]))
        out.write(framed(DONE))
    except Exception as error:
        if not isinstance(error, ActstoreError):
            traceback.print_exc()
        known = error if isinstance(error, ActstoreError) else WorkerError(f"The service failed: {error!r}")
        out.write(framed(FAILED, json.dumps([kind_of(known).__name__, str(known)[:2000]]).encode()))
    out.flush()


def main() -> None:
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library or a plugin prints must not fall among the answers
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    desk, modules = pickle.loads(requests.get())
    forbid_writes(desk.lab.store.path)
    for module in modules:
        import_module(module)
    out.write(framed(DONE))
    out.flush()
    while True:
        try:
            request = requests.get(timeout=IDLE_SECONDS)
        except Empty:
            desk.database.close()
            request = requests.get()
        task, arguments = pickle.loads(request)
        _perform(desk, task, arguments, out)
