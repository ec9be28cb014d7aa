"""Images to shards. Each thread takes a batch from file to disk, so that all the stages overlap."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from actstore.extract.plan import Block, Shard
from actstore.models.network import Network
from actstore.models.runners import Runner, open_runner
from actstore.stimuli.sets import Stimulus
from actstore.store.arrays import Row
from actstore.store.shards import ROWS, ShardWriter

# The activations in flight on all threads together.
IN_FLIGHT_BYTES = 1_000_000_000
CPU_BATCH = 4
MOST_THREADS = 8

_RUNNER_LOCK = threading.Lock()
# A cluster's worker keeps its runner from one task to the next.
_worker_runner: dict[tuple[object, ...], Runner] = {}


class Pace(NamedTuple):
    batch: int
    threads: int


def choose_pace(network: Network, layers: Sequence[str], device: str, cores: int, batch: int | None) -> Pace:
    """A core to each batch is faster than all cores on one. A GPU wants large batches, and threads to feed it."""
    sizes = {layer.name: 4 * layer.units for layer in network.description.layers}
    fitting = max(1, IN_FLIGHT_BYTES // (sum(sizes[layer] for layer in layers) + 2 * max(sizes.values())))
    batch = batch or max(1, min(CPU_BATCH if device == "cpu" else ROWS, fitting // 2))
    return Pace(batch, max(1, min(cores, MOST_THREADS, fitting // batch)))


@dataclass
class _OpenBlock:
    files: ExitStack
    writers: list[tuple[Shard, ShardWriter]]
    jobs: list[Future[int]] = field(default_factory=list)


@dataclass(frozen=True)
class Pipeline:
    network: Network
    runner: Runner
    pace: Pace

    def activations(self, images: Sequence[Stimulus]) -> dict[str, np.ndarray]:
        return self.runner(self.network.preprocessing.batch(images))

    def write(self, blocks: Sequence[Block], advance: Callable[[float], None]) -> None:
        """While the threads work on one block, this one waits for the disk to take the block before."""
        remaining = sum(len(block.images) for block in blocks)
        ahead = max(1, math.ceil(self.pace.batch * self.pace.threads / ROWS))
        unfinished: deque[_OpenBlock] = deque()
        pool = ThreadPoolExecutor(self.pace.threads)
        try:
            for block in blocks:
                unfinished.append(opened := _OpenBlock(ExitStack(), []))
                for shard in block.shards:
                    opened.writers.append((shard, opened.files.enter_context(shard.array.writing(block.number))))
                opened.jobs += [pool.submit(_copy, *pair) for pair in opened.writers if pair[0].copied]
                for rows in self._batches(list(block.images), remaining):
                    opened.jobs.append(pool.submit(self._compute, block, rows, opened.writers))
                remaining -= len(block.images)
                if len(unfinished) > ahead:
                    _finish(unfinished, advance)
            while unfinished:
                _finish(unfinished, advance)
        except BaseException as error:
            pool.shutdown(cancel_futures=True)
            for opened in unfinished:
                opened.files.__exit__(type(error), error, error.__traceback__)
            raise
        pool.shutdown()

    def _batches(self, rows: list[Row], remaining: int) -> Iterator[list[Row]]:
        """Batches shrink towards the end, so that the threads finish together."""
        while rows:
            size = min(self.pace.batch, math.ceil(remaining / (2 * self.pace.threads - 1)))
            yield rows[:size]
            rows, remaining = rows[size:], remaining - len(rows[:size])

    def _compute(self, block: Block, rows: list[Row], writers: list[tuple[Shard, ShardWriter]]) -> int:
        values = self.activations([block.images[row] for row in rows])
        reduction = self.network.reduction
        for shard, writer in writers:
            for position, row in enumerate(rows):
                if row in shard.computed:
                    layer = shard.array.name
                    shard.array.add(writer, row, reduction.apply(layer, values[layer][position]))
        return len(rows)


def _copy(shard: Shard, writer: ShardWriter) -> int:
    for row, copy in shard.copied.items():
        shard.array.add(writer, row, copy.array.read([copy.row])[0])
    return 0


def _finish(unfinished: deque[_OpenBlock], advance: Callable[[float], None]) -> None:
    for job in unfinished[0].jobs:
        advance(job.result())
        for _, writer in unfinished[0].writers:
            writer.write_behind()
    unfinished.popleft().files.close()


def write_on_worker(network: Network, layers: Sequence[str], device: str, batch: int, block: Block) -> dict[str, str]:
    """A cluster's task. Returns what ran it."""
    with _RUNNER_LOCK:
        if (key := (network.folder, tuple(layers), device)) not in _worker_runner:
            _worker_runner.clear()
            _worker_runner[key] = open_runner(network, layers, device, threads=1)
        runner = _worker_runner[key]
    Pipeline(network, runner, Pace(batch, 1)).write([block], lambda _: None)
    return runner.about
