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
from actstore.service.database import out_of_memory
from actstore.service.limits import BusyError, OverLimitError
from actstore.service.spool import Spool
from actstore.service.worker import DATA, FAILED, HEADER, PIECE_BYTES, STATUS, TASK, Desk, Task, WorkerError, framed

WATCH_SECONDS = 0.05
ERRORS = {kind.__name__: kind for kind in STATUS}
Abandoned = Callable[[], Awaitable[bool]]


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process, self.free = process, True
        self._gauge = psutil.Process(process.pid)

    @classmethod
    async def spawn(cls) -> Worker:
        command = [sys.executable, "-P", "-c", "from actstore.service.worker import main; main()"]
        environment = {name: value for name, value in os.environ.items() if name != TOKEN}
        pipe = asyncio.subprocess.PIPE
        # In a session of its own it is spared the terminal's Ctrl-C, and ends when its input does.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, env=environment, limit=PIECE_BYTES, start_new_session=True
        )
        return cls(process)

    async def exchange(self, message: object, write: Callable[[bytes], None]) -> None:
        """The worker is `free` again only if its whole reply was read."""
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
            return self._gauge.memory_info().rss
        return 0

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()


class Pool:
    """Up to `width` tasks start at once. One that outlasts `patience` seconds gives up its place, and goes on
    among up to `width` long ones or is refused. So however many run away, quick tasks keep their turn.
    """

    def __init__(self, desk: Desk, modules: Sequence[str], width: int, patience: float) -> None:
        self._desk, self._modules, self._width, self._patience = desk, modules, width, patience
        self._quick, self._long = asyncio.Semaphore(width), asyncio.Semaphore(width)
        self._idle: list[Worker] = []

    async def run(self, task: Task, arguments: Sequence[Any], spool: Spool, abandoned: Abandoned) -> None:
        """Write to `spool` what `task(desk, *arguments)` yields."""
        try:
            async with asyncio.timeout(self._desk.limits.seconds + self._patience):
                await self._quick.acquire()
        except TimeoutError:
            raise BusyError("The service has more requests than it can answer. Try again in a moment.") from None
        lane, worker, reply = self._quick, None, None
        try:
            await _check_wanted(abandoned)
            worker = await self._worker()
            started = time.monotonic()
            reply = asyncio.create_task(worker.exchange((task, arguments), spool.write))
            while not (await asyncio.wait([reply], timeout=WATCH_SECONDS))[0]:
                elapsed = time.monotonic() - started
                self._check_limits(worker, elapsed)
                if elapsed > self._patience:
                    await _check_wanted(abandoned)
                    lane = await self._make_way(lane)
            reply.result()
        finally:
            if reply:
                reply.cancel()
            if worker:
                self._put_back(worker)
            lane.release()

    def _check_limits(self, worker: Worker, elapsed: float) -> None:
        limits = self._desk.limits
        if worker.memory > limits.memory:
            raise out_of_memory(limits)
        if elapsed > limits.seconds:
            raise OverLimitError.of("seconds", f"The request was stopped after {limits.seconds:g} s", "Ask for less")

    async def _make_way(self, lane: asyncio.Semaphore) -> asyncio.Semaphore:
        if lane is self._quick:
            if self._long.locked():
                raise BusyError(f"{self._width} long requests are running already. Try this one again in a moment.")
            await self._long.acquire()
            self._quick.release()
        return self._long

    async def _worker(self) -> Worker:
        self._idle = [worker for worker in self._idle if worker.process.returncode is None]
        if self._idle:
            return self._idle.pop()
        worker = await Worker.spawn()
        await worker.exchange((self._desk, self._modules), lambda _: None)
        return worker

    def _put_back(self, worker: Worker) -> None:
        # Memory that one task left in the process would count against the next.
        if worker.free and len(self._idle) < self._width and worker.memory < self._desk.limits.memory // 2:
            self._idle.append(worker)
        else:
            worker.kill()

    async def close(self) -> None:
        while self._idle:
            worker = self._idle.pop()
            worker.kill()
            await worker.process.wait()


async def _check_wanted(abandoned: Abandoned) -> None:
    if await abandoned():
        raise BusyError("The client has gone.")
