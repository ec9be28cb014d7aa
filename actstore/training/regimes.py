"""The two ways of learning: heads alone, from a pool of views, or whole networks from scratch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from actstore.console import progress
from actstore.errors import ActstoreError, listing
from actstore.models.pytorch.precision import seeded
from actstore.models.pytorch.zoo import build
from actstore.models.request import Request
from actstore.store.root import Store
from actstore.training import frozen_features, networks
from actstore.training.checkpoints import Tensors, save_frozen
from actstore.training.networks import Feeder, LinearHeads, behead, with_new_output
from actstore.training.settings import ARCHITECTURES, Architecture, Settings
from actstore.training.splits import Split
from actstore.training.task import Task
from actstore.training.training import Draw, train
from actstore.training.views import View


class Cohort(NamedTuple):
    """Seeds that finish together and share a trunk. `curves` are those of `train`.

    Of the trunk's tensors, `own` go into each seed's file, and any others are in the file `frozen`.
    """

    seeds: Sequence[int]
    trunk: nn.Module
    heads: Sequence[nn.Module]
    curves: np.ndarray
    own: Tensors
    frozen: Path | None = None


@dataclass
class Regime:
    store: Store
    request: Request
    task: Task
    settings: Settings
    feed: Feeder

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.request.source]

    def bytes_a_seed(self) -> int:
        """About what each seed's weights take on disk."""
        raise NotImplementedError

    def cohorts(self, split: Split, seeds: Sequence[int]) -> Iterator[Cohort]:
        raise NotImplementedError

    def _train(self, network: nn.Module, draw: Draw, split: Split, seeds: Sequence[int]) -> np.ndarray:
        title = f"Seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds)} seeds"
        with progress(f"{title}, epochs", len(seeds) * self.settings.epochs) as advance:
            return train(network, draw, self.task.targets, split, seeds, self.settings.epochs, advance)


class Untrained(Regime):
    def bytes_a_seed(self) -> int:
        with torch.device("meta"):
            return _bytes(networks.untrained(self.request.source, len(self.task.classes)))

    def cohorts(self, split: Split, seeds: Sequence[int]) -> Iterator[Cohort]:
        for seed in seeds:
            with seeded(seed, self.feed.device):
                network = self.feed.place(networks.untrained(self.request.source, len(self.task.classes)))
                curves = self._train(network, self._draw, split, [seed])
            head = behead(network, self.architecture.head)
            own = {name: value for name, value in network.state_dict().items() if not re.match(r"aux\d\.", name)}
            yield Cohort([seed], network, [head], curves, own)

    def _draw(self, images: np.ndarray, chances: np.ndarray) -> torch.Tensor:
        pictures = [self.task.examples[position].picture for position in images[0]]
        return self.feed(list(map(View.by_chance, pictures, chances[0])))


class Pretrained(Regime):
    def __init__(self, store: Store, request: Request, task: Task, settings: Settings, feed: Feeder) -> None:
        super().__init__(store, request, task, settings, feed)
        loaded = build(replace(request, size=settings.size))
        last = [path for path, part in loaded.module.named_modules() if isinstance(part, nn.Linear)][-1]
        if absent := [name for name in loaded.absent if not name.startswith(f"{last}.")]:  # that one is replaced
            raise ActstoreError(f"{request.weights} has no weights for {listing(absent)}, from which training starts.")
        self._trunk = loaded.module
        self._head = behead(self._trunk, self.architecture.head)
        features = next(part for part in self._head.modules() if isinstance(part, nn.Linear)).in_features
        frozen_features.check_pool_fits(len(task.examples), settings.views, features)
        feed.place(self._trunk)

    def bytes_a_seed(self) -> int:
        return 0 if isinstance(self._head, nn.Linear) else _bytes(self._head)

    @cached_property
    def _frozen(self) -> Path:
        return save_frozen(self.store, self._trunk)

    def cohorts(self, split: Split, seeds: Sequence[int]) -> Iterator[Cohort]:
        trunk, device = self._trunk, self.feed.device
        frozen_features.fit_batch_norm(
            self.store, trunk, [self.task.examples[it].picture for it in split.training], self.feed
        )
        extract_on = "cpu" if device == "cpu" else "auto"
        features = frozen_features.pooled_features(
            self.store, self.request.source, trunk, self.task, self.settings, extract_on
        )

        def draw(images: np.ndarray, chances: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(features[images, (chances[..., 0] * self.settings.views).astype(int)]).to(device)

        statistics, classes = dict(trunk.named_buffers()), len(self.task.classes)
        if isinstance(self._head, nn.Linear):
            heads = LinearHeads(self._head.in_features, classes, self.architecture.dropout, seeds).to(device)
            curves = self._train(heads, draw, split, seeds)
            yield Cohort(seeds, trunk, heads.apart(), curves, statistics, self._frozen)
            return
        for seed in seeds:
            with seeded(seed, device):
                head = with_new_output(self._head, classes).to(device)
                curves = self._train(head, draw, split, [seed])
            yield Cohort([seed], trunk, [head], curves, statistics, self._frozen)


def _bytes(module: nn.Module) -> int:
    return sum(parameter.nbytes for parameter in module.parameters())
