"""A frozen trunk sees each view once: its batch norm is fitted, and then a pool of views is extracted and kept."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

from actstore.console import size
from actstore.engine import Engine
from actstore.errors import ActstoreError
from actstore.extract.job import Job
from actstore.identity import fingerprint
from actstore.models.pytorch.checkpoints import read_checkpoint
from actstore.models.pytorch.examine import weights_digest
from actstore.models.request import MODULE, Request
from actstore.stimuli.sets import StimulusSet
from actstore.store.activations import Activations
from actstore.store.records import VIEWS
from actstore.store.root import Store
from actstore.store.training import batch_norm_statistics
from actstore.training.checkpoints import plain
from actstore.training.networks import Feeder
from actstore.training.settings import BATCH, FEATURES, Settings
from actstore.training.task import Task
from actstore.training.views import Picture, View

# About as many batches as the running averages of a training loop remember.
NORM_BATCHES = 16
LARGEST_POOL = 8_000_000_000


def check_pool_fits(images: int, views: int, features: int) -> None:
    if (needed := 4 * images * views * features) > LARGEST_POOL:
        raise ActstoreError(
            f"{views} views of {images:,} images would take {size(needed)} of memory, and the limit is "
            f"{size(LARGEST_POOL)}. Give fewer --views."
        )


def fit_batch_norm(store: Store, trunk: nn.Module, training: Sequence[Picture], feed: Feeder) -> None:
    """Replace the trunk's batch-norm statistics by those of random views of the training pictures.

    They are kept, so that later seeds meet the very same trunk, and so find its pool.
    """
    norms = [part for part in trunk.modules() if isinstance(part, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None  # a plain mean over the batches
    key = fingerprint(weights_digest(trunk), [picture.digest for picture in training])

    def fit(path: Path) -> None:
        _show_views(trunk, training, feed)
        save_file(plain(dict(trunk.named_buffers())), path)

    trunk.load_state_dict(trunk.state_dict() | read_checkpoint(batch_norm_statistics(store, key, fit)))


@torch.no_grad()
def _show_views(trunk: nn.Module, pictures: Sequence[Picture], feed: Feeder) -> None:
    rng = np.random.default_rng(0)
    for part in trunk.modules():
        part.training = isinstance(part, nn.BatchNorm2d)
    per_pass = -(-len(pictures) // BATCH)
    for _ in range(0, NORM_BATCHES, per_pass):
        for batch in np.array_split(rng.permutation(len(pictures)), per_pass)[:NORM_BATCHES]:
            trunk(feed([View.by_chance(pictures[position], rng.random(3)) for position in batch]))
    trunk.eval()


def pool_of_views(task: Task, views: int) -> StimulusSet:
    """Each picture's views depend on that picture alone, and a larger pool begins with the smaller one."""
    stimuli = [
        View.by_chance(example.picture, chances, f"{example.file}#{number}")
        for example in task.examples
        for number, chances in enumerate(np.random.default_rng(int(example.picture.digest, 16)).random((views, 3)))
    ]
    digest = fingerprint([(view.name, view.digest) for view in stimuli])
    name = f"{task.stimuli.name}:views={digest[:8]}"
    return StimulusSet(name, VIEWS, stimuli, [{"file": view.name} for view in stimuli])


def pooled_features(
    store: Store, architecture: str, trunk: nn.Module, task: Task, settings: Settings, device: str
) -> np.ndarray:
    """What the head reads, as (examples, views, features). Only what the store lacks is computed."""
    digest, pool = weights_digest(trunk), pool_of_views(task, settings.views)
    name = f"{architecture}:trunk={fingerprint(digest, settings.size)[:8]}"
    request = Request(MODULE, size=settings.size, module=trunk)
    with Engine(store.path) as engine:
        Job(store, name, request, engine, device, None).run([pool], [FEATURES], dry_run=False)
    features = Activations.open(store, name, pool.name).read(FEATURES, [view.name for view in pool.stimuli])
    return features.reshape(len(task.examples), settings.views, -1)
