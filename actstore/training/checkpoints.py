"""Each seed's weights in the store, where `extract` finds them by name. A frozen trunk is written once."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save, save_file
from torch import nn

from actstore.identity import file_digest
from actstore.models.naming import resolve
from actstore.models.pytorch.checkpoints import REST
from actstore.models.pytorch.zoo import build
from actstore.models.request import Request
from actstore.store.records import Json
from actstore.store.root import Store
from actstore.store.training import save_shared
from actstore.training.fine_tuning import FineTuning

Tensors = Mapping[str, torch.Tensor]


def plain(tensors: Tensors) -> dict[str, torch.Tensor]:
    return {name: value.detach().cpu().contiguous() for name, value in tensors.items()}


def save_frozen(store: Store, trunk: nn.Module) -> Path:
    """The trunk's parameters. Its batch-norm statistics go with each seed."""
    return save_shared(store, save(plain(dict(trunk.named_parameters()))))


def save_seed(study: FineTuning, seed: int, history: Json, tensors: Tensors, frozen: Path | None) -> None:
    """`frozen` holds the weights that are not among `tensors`."""
    metadata = {REST: study.files.reference_to(frozen)} if frozen else None
    study.files.save_seed(seed, history, lambda path: save_file(plain(tensors), path, metadata))


def name_network(study: FineTuning, seed: int, request: Request) -> None:
    """`request` gives the architecture and the size."""
    path = study.files.weights(seed)
    named = replace(request, weights=str(path), content=file_digest(path))
    study.files.name_network(seed, named.as_recorded(study.store))


def load_network(study: FineTuning, seed: int) -> nn.Module:
    return build(resolve(study.store, study.network_name(seed), {})[1]).module
