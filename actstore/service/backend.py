"""What the routes work with: the store, the limits, and the workers."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from actstore.engine import INTERPRETER_BYTES, SMALLEST_TASK_BYTES, cores
from actstore.lab import Lab
from actstore.service.context import Task, TaskContext
from actstore.service.limits import Limits
from actstore.service.spool import SpooledAnswer
from actstore.service.supervisor import Supervisor
from actstore.store.activations import Activations
from actstore.store.root import Revision, Store
from actstore.store.sources import Watch, paths_of

Found = TypeVar("Found")

MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "npy": "application/octet-stream",
    "png": "image/png",
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
}


@lru_cache(maxsize=16)
def _opened(store: Store, model: str, stimuli: str, revision: Revision) -> tuple[Watch, Activations]:
    """A cache of open extractions, since parsing a large set's records takes longer than reading a slice."""
    store.model(model)
    return Watch(paths_of(store.set(stimuli))), Activations.open(store, model, stimuli)


class Backend:
    """One for the service, shared by all its requests."""

    def __init__(self, lab: Lab, limits: Limits) -> None:
        self.lab, self.limits = lab, limits
        memory = max(limits.memory // 2, INTERPRETER_BYTES + SMALLEST_TASK_BYTES)
        context = TaskContext(replace(lab, memory=memory), limits)
        # Apart, so that users' SQL shares no process with anything else, and its workers are quick to replace.
        self.sql_workers = Supervisor(context, ["actstore.service.sql"], places=4, quick_seconds=1)
        self.compute_workers = Supervisor(
            context, ["actstore.query.matrices", "dask.delayed"], places=2, quick_seconds=5
        )
        self._readers = ThreadPoolExecutor(4 * cores())  # they wait on the disk too
        self._waiting: set[SpooledAnswer] = set()

    def extraction(self, model: str, stimuli: str) -> Activations:
        """An extraction, found by name alone: `Lab` would also take a path on this machine."""
        store = self.lab.store
        key = store, model, stimuli, store.revision(model, stimuli)
        if _opened(*key)[0].changed():
            _opened.cache_clear()
        return _opened(*key)[1]

    async def read(self, task: Callable[..., Found], *arguments: Any) -> Found:
        """Read a slice on a thread kept for slices, so that no other request waits for one."""
        return await asyncio.wrap_future(self._readers.submit(task, *arguments))

    async def answer(self, request: Request, workers: Supervisor, form: str, task: Task, *arguments: Any) -> Response:
        spool = SpooledAnswer(MEDIA_TYPES[form], self.limits.bytes, self._waiting)
        try:
            await workers.run(task, arguments, spool, request.is_disconnected)
        except BaseException:
            spool.close()
            raise
        return spool

    async def close(self) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
        await self.sql_workers.close()
        await self.compute_workers.close()


def backend_of(request: Request) -> Backend:
    return request.app.state.backend


async def computed(request: Request, form: str, task: Task, *arguments: Any) -> Response:
    """The answer of a task that is not a user's SQL: a matrix, a figure or one of the explorer's tables."""
    backend = backend_of(request)
    return await backend.answer(request, backend.compute_workers, form, task, *arguments)
