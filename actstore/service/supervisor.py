"""Running tasks in workers that are watched, and killed when they pass a limit."""

from __future__ import annotations

import asyncio
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
import psutil

from actstore.service.access import TOKEN
from actstore.service.context import Task, TaskContext
from actstore.service.database import out_of_memory
from actstore.service.errors import STATUS, BusyError, OverLimitError, WorkerError
from actstore.service.messages import DATA, FAILED, HEADER, PIECE_BYTES, TASK, framed
from actstore.service.spool import SpooledAnswer

WATCH_SECONDS = 0.05
ERRORS = {kind.__name__: kind for kind in STATUS}
Abandoned = Callable[[], Awaitable[bool]]


class Worker:
    """The service's end of a worker process."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process, self.free = process, True
        self._interpreter = psutil.Process(process.pid)

    @classmethod
    async def spawn(cls, context: TaskContext, modules: Sequence[str]) -> Worker:
        """Start a worker, and wait until it has imported `modules`."""
        command = [sys.executable, "-P", "-c", "from actstore.service.worker import main; main()"]
        environment = {name: value for name, value in os.environ.items() if name != TOKEN}
        pipe = asyncio.subprocess.PIPE
        # A session of its own spares it the terminal's Ctrl-C even while it starts. Windows has no sessions.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, env=environment, limit=PIECE_BYTES, start_new_session=True
        )
        worker, process_id = cls(process), bytearray()
        await worker.exchange((context, modules), process_id.extend)
        # In a virtual environment on Windows, the process that was started is a launcher, and the worker is its child.
        worker._interpreter = psutil.Process(int(process_id))
        return worker

    async def exchange(self, message: object, write: Callable[[bytes], None]) -> None:
        """Send a message and `write` its reply. The worker is `free` again only if the whole reply was read."""
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        self.free = False
        requests.write(framed(TASK, cloudpickle.dumps(message)))
        try:
            while True:
                kind, length = HEADER.unpack(await replies.readexactly(HEADER.size))
                content = await replies.readexactly(length)
                if kind != DATA:
                    break
                write(content)
        except (asyncio.IncompleteReadError, ConnectionError):
            raise WorkerError("The process that ran this request died, perhaps for want of memory.") from None
        self.free = True
        if kind == FAILED:
            name, cause = json.loads(content)
            raise ERRORS[name](cause)

    @property
    def memory(self) -> int:
        with suppress(psutil.Error):
            return self._interpreter.memory_info().rss
        return 0

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._interpreter.kill()


class Supervisor:
    """Runs tasks in a group of workers, and holds them to the limits.

    Up to `places` tasks start at once. One that outlasts `quick_seconds` gives up its place, and goes on among up to
    `places` long ones or is refused. So however many run away, quick tasks keep their turn.
    """

    def __init__(self, context: TaskContext, modules: Sequence[str], places: int, quick_seconds: float) -> None:
        self._context, self._modules, self._places, self._quick_seconds = context, modules, places, quick_seconds
        self._quick, self._long = asyncio.Semaphore(places), asyncio.Semaphore(places)
        self._idle: list[Worker] = []

    async def run(self, task: Task, arguments: Sequence[Any], spool: SpooledAnswer, abandoned: Abandoned) -> None:
        """Write to `spool` what `task(context, *arguments)` yields."""
        try:
            async with asyncio.timeout(self._context.limits.seconds + self._quick_seconds):
                await self._quick.acquire()
        except TimeoutError:
            raise BusyError("The service has more requests than it can answer. Try again in a moment.") from None
        place, worker, reply = self._quick, None, None
        try:
            await _check_client_waits(abandoned)
            worker = await self._worker()
            started = time.monotonic()
            reply = asyncio.create_task(worker.exchange((task, arguments), spool.write))
            while not (await asyncio.wait([reply], timeout=WATCH_SECONDS))[0]:
                elapsed = time.monotonic() - started
                self._check_limits(worker, elapsed)
                if elapsed > self._quick_seconds:
                    await _check_client_waits(abandoned)
                    place = await self._move_among_long(place)
            reply.result()
        finally:
            if reply:
                reply.cancel()
            if worker:
                self._put_back(worker)
            place.release()

    def _check_limits(self, worker: Worker, elapsed: float) -> None:
        limits = self._context.limits
        if worker.memory > limits.memory:
            raise out_of_memory(limits)
        if elapsed > limits.seconds:
            raise OverLimitError.of("seconds", f"The request was stopped after {limits.seconds:g} s", "Ask for less")

    async def _move_among_long(self, place: asyncio.Semaphore) -> asyncio.Semaphore:
        if place is self._quick:
            if self._long.locked():
                raise BusyError(f"{self._places} long requests are running already. Try this one again in a moment.")
            await self._long.acquire()
            self._quick.release()
        return self._long

    async def _worker(self) -> Worker:
        self._idle = [worker for worker in self._idle if worker.process.returncode is None]
        if self._idle:
            return self._idle.pop()
        return await Worker.spawn(self._context, self._modules)

    def _put_back(self, worker: Worker) -> None:
        # Memory that one task left in the process would count against the next.
        if worker.free and len(self._idle) < self._places and worker.memory < self._context.limits.memory // 2:
            self._idle.append(worker)
        else:
            worker.kill()

    async def close(self) -> None:
        while self._idle:
            worker = self._idle.pop()
            worker.kill()
            await worker.process.wait()


async def _check_client_waits(abandoned: Abandoned) -> None:
    if await abandoned():
        raise BusyError("The client has gone.")
