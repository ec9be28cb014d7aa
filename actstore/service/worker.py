"""A process that does one task at a time for the service, and may be killed at any moment."""

import json
import os
import pickle
import signal
import threading
import traceback
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO

from actstore.errors import ActstoreError
from actstore.service.context import Task, TaskContext
from actstore.service.errors import WorkerError, kind_of
from actstore.service.messages import DATA, DONE, FAILED, HEADER, PIECE_BYTES, framed

# An idle worker lets go of the results, so that a replaced file frees its disk and a notebook can open the new one.
IDLE_SECONDS = 2


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes from and to the service off standard input and output, where other code could reach them.

    What a plugin prints would fall among the answers. And on Windows a library that is being loaded asks about
    standard input, and hangs for as long as another thread is reading it.
    """
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return pipes


def _listen(pipe: BinaryIO, requests: SimpleQueue[bytes]) -> None:
    while header := pipe.read(HEADER.size):
        requests.put(pipe.read(HEADER.unpack(header)[1]))
    os._exit(0)  # the service has gone, and no query may outlive it


def _perform(context: TaskContext, task: Task, arguments: tuple[Any, ...], out: BinaryIO) -> None:
    try:
        for content in task(context, *arguments):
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
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service, and a worker ends when its input does
    pipe, out = _private_pipes()
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[pipe, requests], daemon=True).start()
    context, modules = pickle.loads(requests.get())
    for module in modules:
        import_module(module)
    out.write(framed(DATA, str(os.getpid()).encode()) + framed(DONE))
    out.flush()
    while True:
        try:
            request = requests.get(timeout=IDLE_SECONDS)
        except Empty:
            context.database.close()
            request = requests.get()
        task, arguments = pickle.loads(request)
        _perform(context, task, arguments, out)
