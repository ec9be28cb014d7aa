"""Where tasks run: on Dask's threads, on a cluster that we start, or on one that the user has."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actstore.console import size
from actstore.errors import ActstoreError, listing

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from distributed import Client

INTERPRETER_BYTES = 300_000_000
DEFAULT_TASK_BYTES = 700_000_000
SMALLEST_TASK_BYTES = 100_000_000


def cores() -> int:
    """The cores that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def task(function: Callable[..., Any], *arguments: Any, after: Sequence[Delayed] = ()) -> Delayed:
    """`function(*arguments, *results of after)`, later. Dask neither searches nor caches the arguments."""
    from dask import delayed

    return delayed(partial(function, *arguments), pure=False, traverse=False)(*after)


@dataclass
class Engine:
    """Runs task graphs. A cluster is reached when first needed, and let go on leaving a `with` block."""

    store: Path
    scheduler: str | Client | None = None
    workers: int | None = None
    memory: str | int | None = None

    def __post_init__(self) -> None:
        self._resources = ExitStack()
        if self.scheduler and self.workers:
            raise ActstoreError("Give --scheduler for an existing cluster or --workers for a local one, not both.")
        self.threads, self.task_bytes = cores(), DEFAULT_TASK_BYTES
        if self.memory is not None:
            self._share(_byte_count(self.memory))

    def _share(self, memory: int) -> None:
        """Run fewer tasks at once rather than give each too little."""
        processes = self.workers or 1
        overhead = INTERPRETER_BYTES * (1 + (self.workers or 0))
        if memory < (least := overhead + processes * SMALLEST_TASK_BYTES):
            raise ActstoreError(f"--memory must be at least {size(least)}.")
        self.threads = max(processes, min(cores(), (memory - overhead) // SMALLEST_TASK_BYTES))
        self.task_bytes = (memory - overhead) // (1 if self.scheduler else self.threads)

    @property
    def spare_bytes(self) -> int:
        """What this process may hold beside its tasks."""
        return self.task_bytes * (1 if self.scheduler else self.threads) // 2

    def require(self, needed: int, what: str) -> None:
        """Refuse to hold more at once than --memory leaves room for."""
        if self.memory is not None and needed > self.spare_bytes:
            enough = _byte_count(self.memory) + 2 * (needed - self.spare_bytes)
            raise ActstoreError(f"{what} must be whole in memory. Raise --memory to {size(1.05 * enough)}.")

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def distributed(self) -> bool:
        return bool(self.scheduler or self.workers)

    def compute(self, tasks: Sequence[Delayed]) -> list[Any]:
        if self.distributed:
            return [result for _, result in sorted(self.as_finished(tasks), key=lambda pair: pair[0])]
        from dask import compute, threaded

        # Given a scheduler's name, Dask would import `distributed` to look for a client.
        with _tuned_for_threads():
            return list(compute(*tasks, scheduler=threaded.get, num_workers=self.threads, optimize_graph=False))

    def as_finished(self, tasks: Sequence[Delayed]) -> Iterator[tuple[int, Any]]:
        """On a cluster: each task's position and result, as they arrive."""
        from distributed import KilledWorker, as_completed

        futures = self._client.compute(list(tasks), optimize_graph=False)
        position = {future.key: index for index, future in enumerate(futures)}
        arrivals = as_completed(futures, loop=self._client.loop)
        try:
            while not arrivals.is_empty():
                self._await_result(arrivals)
                for future in arrivals.next_batch():
                    yield position[future.key], future.result()
        except KilledWorker as error:
            raise ActstoreError(f"Workers keep dying on one task, perhaps for want of memory: {error}") from None
        finally:
            if self._client.status == "running":
                self._client.cancel(futures)

    def _await_result(self, arrivals: Any) -> None:
        checked = time.monotonic()
        while not arrivals.has_ready():
            time.sleep(0.005)
            if time.monotonic() - checked > 1:
                _await_workers(self._client)
                checked = time.monotonic()

    @cached_property
    def _client(self) -> Client:
        client = self._resources.enter_context(self._connected())
        _await_workers(client)
        if blind := [worker for worker, sees in client.run(os.path.isdir, self.store).items() if not sees]:
            raise ActstoreError(
                f"Worker {listing(blind)} cannot see {self.store}. Put the store where all workers see it."
            )
        return client

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        from distributed import Client, LocalCluster

        if isinstance(self.scheduler, Client):
            yield self.scheduler
            return
        with ExitStack() as stack:
            address = self.scheduler or stack.enter_context(
                LocalCluster(
                    n_workers=self.workers,
                    threads_per_worker=max(1, self.threads // (self.workers or 1)),
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    memory_limit=0,
                    silence_logs=50,
                )
            )
            try:
                client = Client(address, set_as_default=False, timeout=min(10, _patience()))
            except (OSError, ValueError) as error:
                raise ActstoreError(f"No Dask scheduler answers at {address}: {error}") from None
            yield stack.enter_context(client)


def _patience() -> float:
    return float(os.environ.get("ACTSTORE_WORKER_TIMEOUT", 30))


def _await_workers(client: Client) -> None:
    """Left to itself, Dask waits for a worker for ever."""
    try:
        client.wait_for_workers(1, timeout=_patience())
    except TimeoutError:
        raise ActstoreError(
            f"The cluster has had no workers for {_patience():g} s. Start some with `dask worker ADDRESS`, "
            "or set ACTSTORE_WORKER_TIMEOUT to wait longer. Finished work is kept."
        ) from None
    except (OSError, RuntimeError) as error:
        raise ActstoreError(f"The scheduler has gone ({error}). Finished work is kept.") from None


def _tuned_for_threads() -> Any:
    import numpy
    from threadpoolctl import threadpool_limits

    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages for each.
    numpy.empty(32_000_000, numpy.uint8)
    return threadpool_limits(1, "blas")  # tasks already fill the cores


def _byte_count(memory: str | int) -> int:
    from dask.utils import parse_bytes

    try:
        return parse_bytes(memory)
    except ValueError:
        raise ActstoreError(f"Cannot read --memory {memory}. Write it like 2GB or 500MB.") from None
