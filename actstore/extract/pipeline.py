"""Images to shards. Each thread takes a batch from file to disk, so that all the stages overlap."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from actstore import engine
from actstore.errors import ActstoreError
from actstore.extract.plan import Block, Shard
from actstore.models.devices import choose_device, own_gpu
from actstore.models.network import Network
from actstore.models.preprocess import Spread
from actstore.models.runners import Runner, open_runner
from actstore.stimuli.sets import Stimulus
from actstore.store.arrays import TaggedRow
from actstore.store.records import Layer
from actstore.store.shards import ROWS, ShardWriter

# The activations in flight on all threads together.
IN_FLIGHT_BYTES = 1_000_000_000
CPU_BATCH = 4
MOST_CPU_BATCHES = 8
# One being decoded, one in the network and one being compressed.
GPU_BATCHES = 3

_RUNNER_LOCK = threading.Lock()
# A cluster's worker keeps its runner from one task to the next.
_worker_runner: dict[tuple[object, ...], Runner] = {}


class Pace(NamedTuple):
    """With `feeders`, that many further threads share the decoding and compressing of each batch."""

    batch: int
    batches_at_once: int
    feeders: int = 0


def choose_pace(network: Network, layers: Sequence[str], device: str, cores: int, batch: int | None) -> Pace:
    """On the CPU, a core to each batch is faster than all cores on one. A GPU needs every core to keep it fed."""
    sizes = {layer.name: 4 * layer.units for layer in network.description.layers}
    fitting = max(1, IN_FLIGHT_BYTES // (sum(sizes[layer] for layer in layers) + 2 * max(sizes.values())))
    if device == "cpu":
        batch = batch or max(1, min(CPU_BATCH, fitting // 2))
        return Pace(batch, max(1, min(cores, MOST_CPU_BATCHES, fitting // batch)))
    # A power of two divides a shard, so that only a set's last batch needs padding.
    batch = min(ROWS, batch or 2 ** int(math.log2(max(1, fitting // GPU_BATCHES))))
    return Pace(batch, GPU_BATCHES, feeders=cores)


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

    @classmethod
    def open(cls, network: Network, layers: Sequence[str], device: str, cores: int, batch: int | None) -> Pipeline:
        """The pace is that of the device that turns out to work."""
        paces = {it: choose_pace(network, layers, it, cores, batch) for it in ("cpu", "cuda")}
        # The calling threads work too, so the session's own make up the remaining cores.
        runner = open_runner(network, layers, device, cores - paces["cpu"].batches_at_once + 1, paces["cuda"].batch)
        return cls(network, runner, paces[runner.about["device"]])

    @cached_property
    def _layers(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.network.description.layers}

    def activations(self, images: Sequence[Stimulus], spread: Spread = map) -> dict[str, np.ndarray]:
        return self.runner(self.network.preprocessing.batch(images, spread))

    def stored_form(self, values: dict[str, np.ndarray], layer: str, place: int, image: Stimulus) -> np.ndarray:
        """What is kept of one layer for the image at this place in a batch."""
        if layer not in values:  # a branch passed it by, for some image of the batch
            values, place = self.activations([image]), 0
        if layer not in values:
            raise ActstoreError(f"The model skips layer {layer} for {image.name}. Leave that layer out of --layers.")
        return self.network.reduction.apply(self._layers[layer], values[layer][place], image.name)

    def write(self, blocks: Sequence[Block], advance: Callable[[float], None]) -> None:
        """While the threads work on one block, this one waits for the disk to take the block before."""
        remaining = sum(len(block.images) for block in blocks)
        ahead = max(1, math.ceil(self.pace.batch * self.pace.batches_at_once / ROWS))
        unfinished: deque[_OpenBlock] = deque()
        pool, feeders = ThreadPoolExecutor(self.pace.batches_at_once), ThreadPoolExecutor(self.pace.feeders or 1)
        spread: Spread = feeders.map if self.pace.feeders else map
        try:
            for block in blocks:
                unfinished.append(opened := _OpenBlock(ExitStack(), []))
                for shard in block.shards:
                    opened.writers.append((shard, opened.files.enter_context(shard.array.writing(block.number))))
                opened.jobs += [pool.submit(_copy, *pair) for pair in opened.writers if pair[0].copied]
                for rows in self._batches(list(block.images), remaining):
                    opened.jobs.append(pool.submit(self._compute, block, rows, opened.writers, spread))
                remaining -= len(block.images)
                if len(unfinished) > ahead:
                    _finish(unfinished, advance)
            while unfinished:
                _finish(unfinished, advance)
        except BaseException as error:
            for threads in (pool, feeders):
                threads.shutdown(cancel_futures=True)
            for opened in unfinished:
                opened.files.__exit__(type(error), error, error.__traceback__)
            raise
        for threads in (pool, feeders):
            threads.shutdown()

    def _batches(self, rows: list[TaggedRow], remaining: int) -> Iterator[list[TaggedRow]]:
        """On the CPU, batches shrink towards the end, so that the threads finish together."""
        while rows:
            share = math.ceil(remaining / (2 * self.pace.batches_at_once - 1))
            size = self.pace.batch if self.pace.feeders else min(self.pace.batch, share)
            yield rows[:size]
            rows, remaining = rows[size:], remaining - len(rows[:size])

    def _compute(
        self, block: Block, rows: list[TaggedRow], writers: list[tuple[Shard, ShardWriter]], spread: Spread
    ) -> int:
        values = self.activations([block.images[row] for row in rows], spread)

        def add(shard: Shard, writer: ShardWriter, place: int, row: TaggedRow) -> None:
            shard.array.add(writer, row, self.stored_form(values, shard.array.name, place, block.images[row]))

        due = [(*pair, place, row) for pair in writers for place, row in enumerate(rows) if row in pair[0].computed]
        list(spread(add, *zip(*due, strict=True)))
        return len(rows)


def copy_rows(blocks: Sequence[Block]) -> None:
    """Write blocks whose rows are all in the store already, for which no network need be loaded."""

    def copy(shard: Shard, number: int) -> None:
        with shard.array.writing(number) as writer:
            _copy(shard, writer)

    with ThreadPoolExecutor(engine.cores()) as threads:
        list(threads.map(copy, *zip(*((it, block.number) for block in blocks for it in block.shards), strict=True)))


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


def write_on_worker(
    network: Network, layers: Sequence[str], device: str, batch: int | None, block: Block
) -> dict[str, str]:
    """A cluster's task, which takes one core. Returns what ran it."""
    paces = {it: choose_pace(network, layers, it, 1, batch) for it in ("cpu", "cuda")}
    with _RUNNER_LOCK:
        if (key := (network.folder, tuple(layers), device, paces["cuda"].batch)) not in _worker_runner:
            _worker_runner.clear()
            gpu = 0 if choose_device(device) == "cpu" else own_gpu()
            _worker_runner[key] = open_runner(network, layers, device, 1, paces["cuda"].batch, gpu)
        runner = _worker_runner[key]
    Pipeline(network, runner, paces[runner.about["device"]]).write([block], lambda _: None)
    return runner.about
