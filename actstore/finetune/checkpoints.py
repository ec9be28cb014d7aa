"""Each seed's weights in the store, where `extract` finds them by name. A frozen trunk is written once."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save, save_file
from torch import nn

from actstore.finetune.study import Study
from actstore.identity import file_digest
from actstore.models.pytorch.checkpoints import REST
from actstore.models.request import Request
from actstore.store.files import replacing, write_file
from actstore.store.root import Store

Tensors = Mapping[str, torch.Tensor]


def _plain(tensors: Tensors) -> dict[str, torch.Tensor]:
    return {name: value.detach().cpu().contiguous() for name, value in tensors.items()}


def save_tensors(tensors: Tensors, path: Path, metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as draft:
        save_file(_plain(tensors), draft, metadata)


def save_frozen(store: Store, trunk: nn.Module) -> Path:
    """The trunk's parameters, under their digest. Its batch-norm statistics go with each seed."""
    content = save(_plain(dict(trunk.named_parameters())))
    path = store.folder("finetune", "shared", f"{hashlib.sha256(content).hexdigest()}.safetensors")
    if not (path.exists() and file_digest(path) == path.stem):
        write_file(path, content)
    return path


def save_network(study: Study, seed: int, request: Request, tensors: Tensors, frozen: Path | None) -> None:
    """`request` gives the architecture and the size; `frozen` holds the weights that are not among `tensors`."""
    path = study.folder / f"seed={seed}.safetensors"
    save_tensors(tensors, path, {REST: Path(os.path.relpath(frozen, path.parent)).as_posix()} if frozen else None)
    named = replace(request, weights=str(path), content=file_digest(path))
    record = study.store.record_path("networks", study.network_name(seed))
    write_file(record, json.dumps(named.as_recorded(study.store)).encode())
